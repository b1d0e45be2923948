-- What other tools know of a binary's control flow, for the specs and benchmarks that compare bina with them.
local support = require("test.support")

local truth = {}

--- The addresses of a file's function symbols, as a set. A cold part is no function.
function truth.function_starts(path)
  local starts = {}
  local symbols = support.output({ "readelf", "-sW", path })
  for address, kind, section, name in symbols:gmatch(": (%x+) +%w+ (%u+) +%u+ +%u+ +(%w+) (%S+)") do
    if (kind == "FUNC" or kind == "IFUNC") and section ~= "UND" and not name:find("%.cold$") then
      starts[tonumber(address, 16)] = name
    end
  end
  return starts
end

--- Builds a source file by way of its assembly. Gives the program, and the compiler's own jump tables: for each
--- table's address, the list of its targets.
function truth.jump_tables(source, compiler, flags)
  local listing, program = support.path("tables.s"), support.path("tables-" .. (compiler .. flags):gsub("%W", ""))
  compiler = compiler:find("clang") and compiler .. " -fno-integrated-as" or compiler -- GNU as can keep the labels
  support.output(("%s %s -fjump-tables -S %s -o %s"):format(compiler, flags, source, listing))
  local link = flags:find("no%-pie") and "-no-pie" or flags:find("PIC") and "-shared" or ""
  support.output(
    ("%s -w %s -Wa,-L -Wl,--discard-none,--unresolved-symbols=ignore-all %s -o %s -lm"):format(
      compiler,
      link,
      listing,
      program
    )
  )
  local labels, tables = {}, {}
  for address, name in support.output({ "nm", "--special-syms", program }):gmatch("(%x+) %a (%S+)") do
    labels[name] = tonumber(address, 16)
  end
  local current
  for line in io.lines(listing) do
    local target = line:match("^%s*%.long%s+(%.L[%w_]+)%-%.L[%w_]+") or line:match("^%s*%.quad%s+(%.L[%dB][%w_]*)$")
    if target and current then
      tables[current] = tables[current] or {}
      table.insert(tables[current], labels[target])
    else
      current = labels[line:match("^(%.L%d+):") or line:match("^(%.LJTI[%d_]+):") or ""]
    end
  end
  return program, tables
end

--- Of bina's table targets, how many are the compiler's; how many it has; and how many the compiler has in code.
function truth.score_tables(program, tables)
  local binary <close> = bina.open(program)
  local right, found, wanted, seen = 0, 0, 0, {}
  for fn in binary:functions() do
    for each in fn:jump_tables() do
      local own = tables[each.address]
      if own and not seen[each.address] then
        seen[each.address] = each
        for index, target in ipairs(each.targets) do
          found, right = found + (target ~= 0 and 1 or 0), right + (own[index] == target and 1 or 0)
        end
      end
    end
  end
  for address, targets in pairs(tables) do
    for index, target in ipairs(targets) do
      local owner = binary:func(target)
      local impossible = not owner or owner.address == target -- a label past the end of its function
      wanted = wanted + ((not impossible or seen[address] and seen[address].targets[index] == target) and 1 or 0)
    end
  end
  return right, found, wanted
end

return truth
