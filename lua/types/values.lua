---@meta
-- The plain tables that handles give.

---@class bina.Symbol
---@field name string
---@field address integer
---@field size integer
---@field kind "function"|"ifunc"|"stub"|"data"|"label"
---@field global boolean

---@class bina.Section
---@field name string
---@field address integer
---@field size integer
---@field executable boolean
---@field writable boolean

---@class bina.Edge
---@field from bina.Block
---@field to bina.Block
---@field kind "next"|"jump"|"table"|"computed"|"throw"
---@field back boolean to the header of a loop, from inside it

--- A call, or a jump out of the function.
---@class bina.Call
---@field instruction bina.Instruction
---@field callee bina.Function? nil if unknown or in another object
---@field name string?
---@field kind "direct"|"plt"|"got"|"indirect"
---@field tail boolean
---@field ifunc boolean
---@field returns boolean

---@class bina.JumpTable
---@field jump bina.Instruction
---@field address integer
---@field entry_size integer
---@field targets integer[]
---@field bounded boolean by a check in the code

---@class bina.Operand
---@field instruction bina.Instruction
---@field position integer in `operands`
---@field kind "register"|"memory"|"address"|"immediate"|"target" an `address` moves no data, as in lea
---@field size integer bytes
---@field read boolean
---@field written boolean
---@field hidden boolean not spelt in assembly
---@field register string? its widest name
---@field name string? the register as spelt
---@field base string?
---@field index string?
---@field scale integer?
---@field displacement integer?
---@field address integer? where it is relative to the program counter
---@field segment "fs"|"gs"|nil
---@field value integer? of an immediate or a target

--- Bytes for each iteration, or why there is no such number.
---@alias bina.Stride integer|"symbolic"|"irregular"|"indirect"

---@class bina.Induction
---@field register string? nil for a stack slot
---@field instruction bina.Instruction
---@field step bina.Stride

--- Accesses whose addresses differ by constants.
---@class bina.Stream
---@field loop bina.Loop
---@field stride bina.Stride
---@field strides bina.Stride[] in this loop, then in each around it
---@field origin "unknown"|"stack"|"static"|"argument"|"loaded"
---@field argument integer? which of the function's integer arguments, from 1
---@field address integer? of static data, or of the instruction that loaded the pointer
---@field span integer bytes, within one iteration
---@field loads integer
---@field stores integer
---@field accesses { instruction: bina.Instruction, offset: integer, size: integer, load: boolean, store: boolean }[]

---@class bina.Dependence
---@field from bina.Instruction
---@field to bina.Instruction
---@field distance integer in iterations
---@field register string? nil if through memory

---@class bina.Frame
---@field name string? the function, without its scope
---@field file string?
---@field line integer?
---@field column integer?

---@class bina.Unit
---@field name string
---@field producer string? the compiler, and for GCC its flags
---@field language "c"|"c++"|"fortran"|"rust"|"assembly"|"other"

---@class bina.Variable
---@field name string
---@field type integer? for `binary:type` and `binary:member_path`
---@field size integer?
---@field parameter boolean?
---@field place "register"|"memory"|"frame"|"static"|nil
---@field register string? holds it, or with `offset` its address
---@field offset integer? in a `frame`, from the stack pointer as it was before the call
---@field address integer? of a static one
---@field file string? where it is declared
---@field line integer?

---@class bina.Type
---@field kind "other"|"integer"|"float"|"pointer"|"array"|"struct"
---@field name string?
---@field size integer?
---@field target integer? what a pointer points to, or an array's element
---@field members { name: string?, offset: integer, type: integer }[]

---@class bina.Stat
---@field type "file"|"folder"|"other"
---@field size integer
---@field modified number seconds since 1970
---@field executable boolean
---@field identity string the same for two paths to one file
