-- What a processor model may say. doc/models.md explains each entry.
local settings = {}

---@class cqa.Range
---@field name string
---@field least number
---@field most number
---@field default? number nil for a setting that every model must give

---@type cqa.Range[]
settings.list = {}
---@type table<string, cqa.Range>
settings.ranges = {}

for _, row in ipairs({
  { "vector-bits", 128, 512 },
  { "issue-width", 1, 32 },
  { "retire-width", 1, 32, 8 },
  { "rob", 8, 2048 },
  { "load-buffer", 4, 2048, 2048 },
  { "store-buffer", 4, 2048, 2048 },
  { "vector-registers", 4, 2048, 2048 },
  { "general-registers", 4, 2048, 2048 },
  { "issue-delay", 0, 32, 3 },
  { "binds-ports", 0, 1, 0 },
  { "dealt-integer", 0, 100, 0 },
  { "dealt-vector", 0, 100, 0 },
  { "bank-conflicts", 0, 100, 0 },
  { "adder-conflicts", 0, 100, 0 },
  { "divider-conflicts", 0, 100, 0 },
  { "store-conflicts", 0, 100, 0 },
  { "fma-conflicts", 0, 100, 0 },
  { "in-order", 0, 1, 0 },
  { "predecode-bytes", 16, 64, 16 },
  { "predecode-width", 1, 32, 5 },
  { "lcp-stall", 0, 32, 0 },
  { "decoders", 1, 16, 4 },
  { "last-decoder-fuses", 0, 1, 1 },
  { "narrow-complex", 0, 1, 0 },
  { "microcode-stall", 0, 32, 0 },
  { "uop-cache", 0, 65536, 0 },
  { "uop-cache-width", 1, 32, 6 },
  { "uop-cache-pipes", 1, 2, 1 },
  { "uop-cache-block", 32, 64, 64 },
  { "uop-cache-block-uops", 1, 1024, 1024 },
  { "fetches-by-line", 0, 1, 0 },
  { "loop-buffer", 0, 1024, 0 },
  { "taken-branches", 0.25, 4, 1 },
  { "jcc-erratum", 0, 1, 0 },
  { "macro-ops", 0, 1, 0 },
  { "complex-address", 0, 8, 0 },
  { "pointer-chase", 0, 1, 0 },
  { "least-vector-latency", 0, 8, 0 },
  { "bypass", 0, 8, 0 },
  { "renames-memory", 0, 1, 0 },
  { "forwarding-stall", 0, 64, 11 },
  { "sse-transition", 0, 256, 0 },
  { "store-chunk", 32, 64, 64 },
  { "stores-per-cycle", 1, 2, 1 },
  { "joins-split-stores", 0, 1, 0 },
  { "open-lines", 0, 16, 0 },
  { "mispredict", 1, 64, 16 },
  { "l1-size", 1, 1 << 30 },
  { "l2-size", 1, 1 << 30 },
  { "l3-size", 0, 1 << 30 },
  { "l2-read", 0.01, 512 },
  { "l2-update", 0.01, 512 },
  { "l2-write", 0.01, 512 },
  { "l2-latency", 1, 10000 },
  { "l3-read", 0.01, 512 },
  { "l3-update", 0.01, 512 },
  { "l3-write", 0.01, 512 },
  { "l3-latency", 1, 10000 },
  { "ram-read", 0.01, 512 },
  { "ram-update", 0.01, 512 },
  { "ram-write", 0.01, 512 },
  { "ram-latency", 1, 10000 },
  { "misses-in-flight", 1, 256, 10 },
  { "transfers-add", 0, 1, 0 },
}) do
  local range = { name = row[1], least = row[2], most = row[3], default = row[4] }
  settings.list[#settings.list + 1], settings.ranges[range.name] = range, range
end

-- The numeric fields of a rule, with their limits.
settings.fields = { latency = 2000, slots = 999, from1 = 2000, from2 = 2000, from3 = 2000 }

settings.traits = {}
for trait in
  ([[eliminated zero-idiom ones-idiom false-dependence fuses fuses-arithmetic fuses-count folds
  complex-decoder float-unit integer-unit pairs-first pairs-second chains]]):gmatch("%S+")
do
  settings.traits[trait] = true
end

-- The forms that the engine itself asks for.
settings.needed = { { "@address", "simple" }, { "@address", "indexed" }, { "@unknown", "r" }, { "@unknown", "x" } }
for _, width in ipairs({ "r8", "r", "x", "y", "z" }) do
  table.insert(settings.needed, { "@load", width })
  table.insert(settings.needed, { "@store", width })
end
for _, name in ipairs({ "@branch", "@taken-branch", "@stack-sync", "@lock" }) do
  table.insert(settings.needed, { name, "-" })
end

return settings
