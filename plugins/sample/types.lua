---@meta sample.native

---@class sample.Sampler
---@field run fun(self: sample.Sampler, program: string?, command: string[]): integer?, any status and seconds
---@field finish fun(self: sample.Sampler): sample.Recording?, string?

---@alias sample.Options { frequency: integer?, stack_size: integer?, timer: boolean?, faults: integer? }

---@class sample.native
---@field new fun(options: sample.Options): sample.Sampler
---@field address_of_offset fun(binary: bina.Binary, offset: integer): integer?
local native = {}

return native
