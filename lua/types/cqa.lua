---@meta cqa.native
-- What the C part of cqa gives and takes.

---@class cqa.Link one instruction of a recurrence
---@field address integer
---@field mnemonic string
---@field class string
---@field through string the register that the value comes in, or "memory"
---@field distance integer how many iterations earlier that value was made
---@field latency number
---@field chases? true the value is the address of a load

---@class cqa.Row
---@field address integer
---@field form string
---@field slots integer
---@field latency number
---@field load_latency? number
---@field uops { ports: integer, count: number, hold: number }[]
---@field forwarded_from? integer
---@field split? number
---@field offset? integer of its first access in a page, if its array starts on one
---@field [string] any the notes of the listing

---@class cqa.Path
---@field cycles number
---@field bound string
---@field bounds table<string, number>
---@field busiest integer the set of ports behind the port bound
---@field erratum? true
---@field groups? number issue groups of an in-order core
---@field weight number
---@field blocks integer[] if the loop has several paths
---@field chain cqa.Link[] if detailed, or bound by it; against the flow of values
---@field listing cqa.Row[] if detailed
---@field pressure number[] if detailed

---@alias cqa.Counts table<string, number> the names are those of COUNTS in engine.h, `width` and `element`

---@class cqa.Traffic bytes for each iteration
---@field read number
---@field updated number
---@field written number
---@field streamed number
---@field far_lines number lines that no prefetcher foresees
---@field indirect number accesses
---@field elements integer of the densest array

---@class cqa.Result
---@field counts cqa.Counts
---@field unknown table<string, true> forms that the model lacks

---@class cqa.BodyResult: cqa.Result, cqa.Path

---@class cqa.LoopResult: cqa.Result
---@field paths cqa.Path[]
---@field path_count number
---@field traffic cqa.Traffic

---@class cqa.Edit
---@field change? table<integer, string> by address, the form that takes an instruction's place ("vmulpd y,y,y"), or:
---"drop"; "free" (it passes its inputs on at no cost); "unload" (its memory operand becomes a register that is always
---ready); "fresh" (it needs only its last operand)
---@field clean? boolean drop the scalar integer work that does not steer the loop
---@field widen? integer make floating-point work this many bytes wide
---@field integers? boolean with `widen`: integer work too
---@field independent? boolean cut every recurrence but those of counters
---@field aligned? boolean no access is split or forwarded, no jump meets an erratum, and SSE mixes freely with AVX

---@class cqa.Carried a cycle of dependences, other than a counter's
---@field kind "reduction"|"recurrence"
---@field class string of its arithmetic
---@field float boolean
---@field packed boolean
---@field memory boolean it passes through memory
---@field operations integer
---@field addresses integer[]

---@class cqa.Shape
---@field countable boolean a counter ends it, and no exit depends on data
---@field single_exit boolean
---@field carried cqa.Carried[]
---@field data_branches integer[] branches inside the loop that depend on data
---@field counted_branches integer[] those that depend on a counter
---@field fixed_branches integer[] those that go the same way in every iteration

---@class cqa.Engine
local Engine = {}

---@param loop bina.Loop
---@param detailed? boolean
---@param odds? cqa.Odds
---@return cqa.LoopResult
function Engine:loop(loop, detailed, odds) end

---@param loop bina.Loop
---@param edit cqa.Edit
---@param odds? cqa.Odds
---@return number cycles for the work of one present iteration
function Engine:what_if(loop, edit, odds) end

---@param loop bina.Loop
---@return cqa.Shape
function Engine:shape(loop) end

---@param isa string
---@param bytes string a loop body, or with `unrolled` a block that is repeated back to back
---@param unrolled? boolean
---@param detailed? boolean
---@return cqa.BodyResult? nil if the bytes do not decode
function Engine:code(isa, bytes, unrolled, detailed) end

---The blocks outside all loops, one after another.
---@param func bina.Function
---@param detailed? boolean
---@return cqa.BodyResult
function Engine:body(func, detailed) end

local native = {}

---@param model cqa.Model
---@return cqa.Engine
function native.engine(model) end

---Names the first instruction of some bytes; gives nothing if they do not decode.
---@param isa string
---@param bytes string
---@return string mnemonic, string operands, integer size, string class, string extension
function native.form(isa, bytes) end

---@return string vendor, integer family, integer model, integer vector_bits
function native.host() end

return native

---By the addresses of a block and its successor: the part of the block's runs that go there. Gaps are guessed.
---@alias cqa.Odds table<integer, table<integer, number>>
