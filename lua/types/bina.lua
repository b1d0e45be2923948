---@meta
-- The part of the global `bina` that is written in C. The rest is annotated where it is defined, in lua/bina.

---@class bina
---@field version string
---@field executable string the path of this program
---@field home string the folder that holds its library, plugins and processor models
---@field plugin_path string[] where modules are looked for
---@field null any JSON's null, for records
---@field hex fun(address: integer): string as records spell an address
---@field demangle fun(name: string, with_parameters?: boolean): string a C++, Rust or Fortran name; any other as it is
---@field type fun(value: any): "binary"|"function"|"loop"|"block"|"instruction"|nil the kind of a handle
---@field threads fun(count?: integer): integer sets or tells how many threads analyses use
---@field sys bina.sys
---@field text bina.text
---@field json bina.json
---@field ffi bina.ffi
---@field _host table what only lua/bina may use
bina = {}

---@class bina.json
---@field encode fun(value: any): string with keys in a fixed order
---@field decode fun(text: string): any, string? nil and the reason if it is not JSON; null fields are left out
---@field object fun(map: table): table marks a table, so that it is `{}` and not `[]` while it is empty

--- Calls that fail return nil, a message and errno, as those of `io` do.
---@class bina.sys
---@field now fun(): number seconds, for measuring
---@field sleep fun(seconds: number)
---@field stat fun(path: string): bina.Stat?, string?
---@field list fun(folder: string): string[]?, string? the names in it, in order
---@field mkdir fun(path: string, mode?: integer): boolean?, string?
---@field symlink fun(target: string, path: string): boolean?, string?
---@field readlink fun(path: string): string?, string?
---@field realpath fun(path: string): string?, string?
---@field checksum fun(path: string): integer?, string? the CRC-32 of a file
---@field match fun(glob: string, text: string): boolean
---@field isatty fun(file: file*): boolean
---@field process fun(): { id: integer, host: string }

---@class bina.text
---@field clean fun(text: string): string with `?` for each byte that could command a terminal

---@class bina.ffi
---@field buffer fun(content: integer|string): userdata memory for C to write in: so many zeros, or a copy of a string
---@field read fun(pointer: userdata|integer, size?: integer): string the bytes there; by default a whole buffer, or a C string

---@class bina.Output
---@field declare fun(self: bina.Output, name: string, limit: integer, sort?: string)
---@field emit fun(self: bina.Output, name: string, record: table)
---@field totals fun(self: bina.Output): { name: string, total: integer }[]
---@field kept fun(self: bina.Output, name: string): table[]
---@field check fun(self: bina.Output)
---@field finish fun(self: bina.Output, fields: string): boolean?, string?
