-- The text of `sample`, and its folded stacks.
local categories = require("common.categories")

local text = {}

local ANNOTATED = 3

text.TITLES = { program = "program", math = "math", openmp = "OpenMP", mpi = "MPI", io = "I/O", system = "system" }

---@param ctx bina.Context
---@param records bina.Records
function text.summary(ctx, records)
  local amount = records.event and "events " .. records.event or ("%.2f s of CPU"):format(records.cpu_seconds)
  local ranks = records.totals.ranks > 1 and " of " .. bina.text.plural(records.totals.ranks, "rank") or ""
  local threads = bina.text.plural(records.totals.threads, "thread")
  ctx:say("%s in %s%s; %s by %s.", amount, threads, ranks, bina.text.plural(records.samples, "sample"), records.method)
  local shares = {}
  for _, name in ipairs(categories.NAMES) do
    local share = records.categories[name]
    shares[#shares + 1] = share > 0 and ("%s %s"):format(text.TITLES[name], bina.text.percent(share)) or nil
  end
  if #shares > 0 then
    ctx:say(table.concat(shares, ", ") .. ".")
  end
  for _, note in ipairs(records.notes) do
    ctx:say("Note: %s.", note)
  end
end

--- The source and assembly of the selected functions, or else of the hottest.
---@param ctx bina.Context
---@param tally sample.Tally
function text.annotate(ctx, tally)
  local shares = {}
  for _, sum in ipairs(tally.places.list) do
    local insn = sum.key.instruction
    shares[insn or sum] = (shares[insn or sum] or 0) + sum.total / tally.weight
  end
  local figure = { title = "TIME", format = bina.text.percent }
  function figure.value(insn)
    return shares[insn] or 0
  end
  local left = ctx.selection:narrows() and math.huge or ANNOTATED
  for _, sum in ipairs(tally.functions:ranked()) do
    local fn = sum.key.func
    if fn and left > 0 and ctx:selects(fn) then
      ctx:say()
      ctx:say(
        "%s: %s, and %s with its callees",
        fn.demangled,
        figure.format(sum.own / tally.weight),
        figure.format(sum.total / tally.weight)
      )
      require("common.annotate")(ctx, fn, { figure })
      left = left - 1
    end
  end
end

---@param ctx bina.Context
---@param records bina.Records
function text.tables(ctx, records)
  local wanted = { loops = true, functions = true, lines = ctx.options.verbose, ranks = records.totals.ranks > 1 }
  wanted.threads = records.totals.threads > 1 and (ctx.options.verbose or not wanted.ranks)
  for _, name in ipairs({ "loops", "functions", "lines", "ranks", "threads" }) do
    -- The callers of everything, such as _start, have no time of their own and would fill a short table.
    local rows = records[name]
    while not ctx.options.all and not ctx.selection:narrows() and #rows > 0 and (rows[#rows].charged or 1) < 0.005 do
      table.remove(rows)
    end
    if wanted[name] and #rows > 0 then
      ctx:say()
      ctx:show(records, name)
    end
  end
end

--- One line for each stack, from the outermost frame in, with loops as frames of their own: flame graphs read this.
---@param ctx bina.Context
---@param stacks fun(): sample.Stack?
function text.folded(ctx, stacks)
  local labels, weights, total, count = {}, {}, 0, 0
  for stack in stacks do
    local frames, selected = {}, not ctx.selection:narrows()
    for _, place in ipairs(stack.places) do
      if not labels[place] then
        local names, loop = {}, place.loop
        while loop do
          table.insert(names, 1, ("loop %s"):format(bina.text.source(loop) or bina.hex(loop.address)))
          loop = loop.parent
        end
        table.insert(names, 1, bina.demangle(place.owner.name))
        labels[place] = bina.text.clean(table.concat(names, "\0"):gsub(";", ":"):gsub("\0", ";"))
      end
      table.insert(frames, 1, labels[place])
      selected = selected or place.block and ctx:selects(place.block) or false
    end
    local line = selected and table.concat(frames, ";")
    weights[line or ""] = (weights[line or ""] or 0) + stack.weight
    total, count = total + stack.weight, count + stack.count
  end
  weights[""] = nil
  for _, line in ipairs(bina.keys(weights)) do
    ctx:write(("%s %.0f\n"):format(line, math.max(1, weights[line] * count / total)))
  end
end

return text
