-- The commonest instructions of a binary: bina mnemonics.lua BINARY [HOW MANY]
local counts = {}
for fn in bina.open(arg[1]):functions() do
  for insn in fn:instructions() do
    local mnemonic = insn.mnemonic
    counts[mnemonic] = (counts[mnemonic] or 0) + 1
  end
  fn:release() -- keeps memory small on a huge binary
end

local names = bina.keys(counts)
table.sort(names, function(a, b)
  return counts[a] > counts[b] or counts[a] == counts[b] and a < b
end)
for i = 1, math.min(#names, tonumber(arg[2]) or 20) do
  print(("%12s  %s"):format(bina.text.count(counts[names[i]]), names[i]))
end
