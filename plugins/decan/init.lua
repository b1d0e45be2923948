local find_subjects = require("decan.subjects")
local ledger = require("decan.ledger")
local native = require("decan.native")
local plan = require("decan.plan")
local text = require("decan.text")
local variants = require("decan.variants")
local verdict = require("decan.verdict")

local FORMAT = 1

---@param ctx bina.Context
---@return decan.Rule[]
local function own_rules(ctx)
  return ctx.options.rules and variants.load(ctx.options.rules) or {}
end

---@param run bina.PatchRun
---@param subject decan.Subject
---@return table
local function stored_loop(run, subject)
  ---@type table
  local stored = subject.counters and ledger.read(run, subject.counters, #subject.variants)
    or { samples = {}, time = 0 }
  stored.object, stored.header, stored.refused = subject.loop.binary.path, subject.loop.address, subject.refused
  stored.is_named, stored.variants = subject.is_named, {}
  for i, variant in ipairs(stored.samples[1] and subject.variants or {}) do
    stored.variants[i] =
      { name = variant.name, address = variant.instruction and variant.instruction.address, array = variant.array }
  end
  return stored
end

---@param ctx bina.Context
---@param part bina.Part
---@param given? decan.Subject[] from another module; if none can be varied, the program is not run
---@return integer status
local function record(ctx, part, given)
  local subjects = given or find_subjects(ctx)
  local patches = plan.make(subjects, own_rules(ctx))
  if given and not patches[1] then
    part:store("decan.samples", { format = FORMAT, loops = {} })
    return 0
  elseif not patches[1] then
    local first = subjects[1]
    bina.fail(
      "%s",
      first and ("%s cannot be varied: %s"):format(first.loop.id, first.refused) or "there is no innermost loop to try"
    )
  end
  local arguments = { program = ctx.command[1], with = { table.unpack(patches, 2) }, table.unpack(ctx.command, 2) }
  local run = bina.check(patches[1]:run(arguments))
  local loops = {}
  for _, subject in ipairs(subjects) do
    local stored = stored_loop(run, subject)
    local matters = stored.is_named or stored.refused or stored.time > 0
    loops[#loops + 1] = matters and part:keep(stored.object) and stored or nil
  end
  part.seconds = run.seconds
  part:store("decan.samples", { format = FORMAT, loops = loops, partial = run.partial })
  return run.status
end

--- The loops of all parts, with the samples of each together.
---@param ctx bina.Context
---@return table[] loops each with its handle as `loop`
---@return integer time of all
local function load(ctx)
  local loops, by_handle, total = {}, {}, 0
  for _, part in ipairs(ctx.parts) do
    local stored = part:load("decan.samples")
    if not stored or stored.format > FORMAT then
      bina.fail("%s is %s", part:file("decan.samples.json"), stored and "from a newer bina" or "missing")
    end
    ctx:set("partial", stored.partial or false)
    for _, each in ipairs(stored.loops) do
      local block = part:open(each.object):block_at(each.header)
      local known = block and by_handle[block.loop]
      total = total + each.time
      ctx:add_work(part.rank, each.time, "time in the loops that were watched")
      if known and (#known.variants == #each.variants or not each.samples[1]) then
        table.move(each.samples, 1, #each.samples, #known.samples + 1, known.samples)
        known.time = known.time + each.time
      elseif known then
        known.samples, known.variants, known.time = each.samples, each.variants, known.time + each.time
      elseif block and block.loop then
        each.loop, by_handle[block.loop], loops[#loops + 1] = block.loop, each, each
      end
    end
  end
  return loops, total
end

---@param ctx bina.Context
local function run(ctx)
  local loops, total = load(ctx)
  for _, stored in ipairs(loops) do
    local loop = stored.loop
    local row = ctx:selects(loop)
      and bina.describe(loop, { object = stored.object, weight = stored.time / math.max(total, 1) })
    if row and stored.samples[1] then
      verdict.fill(row, stored, loop.binary)
      row.verdict, row.threads = row.verdict or bina.null, math.max(stored.threads, 1)
      ctx:emit("loops", row)
    elseif row and (stored.refused or stored.is_named or row.weight >= 0.05) then
      row.named, row.reason =
        stored.is_named,
        stored.refused
          or stored.time == 0 and "it did not run"
          or "it did not run often enough to be chosen; name it with -l"
      ctx:emit("refused", row)
    end
  end
end

--- The variant that --variant names, of each selected loop of a file.
---@param ctx bina.Context
---@return fun(): bina.Loop?, decan.Variant?
local function chosen_variants(ctx)
  local loops, name = ctx:loops({ innermost = true }), ctx.options.variant
  if not ctx.selection:narrows() then
    bina.misuse("name the loop with -l")
  end
  return function()
    local loop = loops()
    if not loop then
      return nil
    end
    local names, list, obstacle = {}, variants.of(loop, plan.nest_of(loop), own_rules(ctx))
    for i, variant in ipairs(list or {}) do
      if variant.name:lower() == name:lower() then
        return loop, variant
      end
      names[i] = variant.name
    end
    bina.fail("%s has no variant %s: %s", loop.id, name, obstacle or ("it has " .. table.concat(names, ", ")))
  end
end

--- With --variant: lists it, and with --write makes a copy of the file in which it takes the loop's place.
---@param ctx bina.Context
local function show_variant(ctx)
  local binary = ctx.folder and ctx.binary or bina.open(ctx.operands[1])
  local patch = binary:patch()
  ctx.binary = binary
  for loop, variant in chosen_variants(ctx) do
    for insn in loop:instructions() do
      local bytes = assert(variant).edits[insn]
      local becomes = bytes and table.concat(native.text(insn.address, bytes), "; ") or insn.text
      ctx:emit(
        "listing",
        { loop = loop, address = insn, original = insn.text, variant = becomes, changed = bytes ~= nil }
      )
      if bytes then
        patch:replace(insn, bytes)
      end
    end
  end
  if ctx.options.write then
    patch:write(ctx.options.write)
    ctx:warn(ctx.options.write .. " computes garbage: it is for reading and timing only")
  end
end

---@type bina.Plugin
return {
  summary = "time variants of hot loops inside the run, to see what bounds each and which instruction is to blame",
  examples = {
    "bina -m decan -- ./app 100",
    "bina -m decan -l smooth.2 -- ./app 100",
    "bina -m decan -l smooth.2 --variant DL1 app",
  },
  options = {
    rules = { value = "FILE", help = "add the variants of this Lua file" },
    library = {
      value = "FILE",
      many = true,
      help = "try the loops of this library too, such as one that is opened later",
    },
    variant = { value = "NAME", help = "on a file: list the assembly of this variant" },
    write = { value = "FILE", help = "with --variant: write a copy of the file that has it in place of the loop" },
  },
  tables = text.tables,
  record = record,
  run = function(ctx)
    if ctx.options.write and not ctx.options.variant then
      bina.misuse("--write needs --variant")
    end
    local work = ctx.options.variant and show_variant or run
    work(ctx)
  end,
  text = text.show,
}
