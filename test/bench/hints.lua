-- Does following each hint speed its example up? Times both versions with gcc and with clang. An example that is for
-- another processor is judged by that processor's model. make bench BENCH=hints [ARGS=ID]
local examples = require("test.support.examples")
local review = require("cqa.review")
local support = require("test.support")

local driver = support.path("driver.o")
support.output("gcc -O2 -c test/bench/cycles/driver.c -o " .. driver)

local function time_of(hint, object)
  support.output(("gcc %s %s -o %s.run -lm"):format(object, driver, object))
  return function()
    return tonumber(
      support.output(("%s.run %d %s"):format(object, hint.example.n or 512, hint.example.fill or "double"))
    )
  end
end

local function measured_gain(hint, before, after)
  local slow, fast, least_slow, least_fast = time_of(hint, before), time_of(hint, after), math.huge, math.huge
  for _ = 1, 3 do
    least_slow, least_fast = math.min(least_slow, slow()), math.min(least_fast, fast())
  end
  return least_slow / least_fast
end

local function per_element(path, model)
  local least = math.huge
  for _, estimate in ipairs(select(2, examples.review(path, model))) do
    least = math.min(least, estimate.cycles / estimate.elements)
  end
  return least
end

local host = require("cqa.uarch").built_in_host().name
print(("%-24s %-6s %9s %9s"):format("HINT", "", "PREDICTED", "FOUND"))
for _, hint in ipairs(review.hints) do
  for _, compiler in ipairs(hint.example and (arg[1] or hint.id) == hint.id and examples.compilers or {}) do
    local before, after, other =
      examples.build(hint, compiler), examples.build(hint, compiler, true), hint.example.uarch
    local finding = support.find(examples.review(before, other or host), "id", hint.id) or {}
    local gain = other and per_element(before, other) / per_element(after, other) or measured_gain(hint, before, after)
    local predicted = finding.gain and ("%.2f"):format(finding.gain) or "-"
    print(
      ("%-24s %-6s %9s %9.2f  %s"):format(
        hint.id,
        compiler,
        predicted,
        gain,
        other and "by the model of " .. other or ""
      )
    )
  end
end
support.clean_up()
