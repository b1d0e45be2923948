---@meta sample.native

---@class sample.Sampler
---@field run fun(self: sample.Sampler, program: string?, command: string[]): integer?, any status and seconds
---@field finish fun(self: sample.Sampler): sample.Recording?, string?

---@class sample.native
---@field new fun(options: { frequency: integer?, stack_size: integer?, timer: boolean? }): sample.Sampler
---@field address_of_offset fun(binary: bina.Binary, offset: integer): integer?
local native = {}

return native
