-- Builds and reviews the examples that `bina --explain` shows.
local analysis = require("cqa.analysis")
local review = require("cqa.review")
local support = require("test.support")
local uarch = require("cqa.uarch")

local examples = { compilers = { "gcc", "clang", "clang-22" } }

local analysts = {}

--- The object file of a hint's example, or of its fixed twin.
function examples.build(hint, compiler, fixed)
  local example = hint.example
  local flags = fixed and example.fixed_flags or example.flags or "-O3"
  if compiler:find("clang") then
    flags = flags:gsub("%-%-param%S+", "") .. (fixed and hint.id == "libm-call" and " -fveclib=libmvec" or "")
  end
  local name = ("%s-%s-%s"):format(hint.id, compiler, fixed and "after" or "before")
  local source = support.write(name .. ".c", (fixed and example.after or example.before) .. "\n")
  support.output(("%s -w -g %s -c %s -o %s.o"):format(compiler, flags, source, support.path(name)))
  return support.path(name .. ".o")
end

--- The findings of every level about an object's loops, and the estimates of those loops.
function examples.review(path, model)
  analysts[model] = analysts[model] or analysis.new(uarch.load(model))
  local binary <close> = bina.open(path)
  local wanted, findings, estimates = review.wanted({ confidence_levels = "all" }), {}, {}
  for loop in binary:loops({ innermost = true }) do
    local estimate = analysts[model]:loop(loop)
    estimates[#estimates + 1] = { cycles = estimate.cycles, elements = estimate.traffic.elements }
    for _, finding in ipairs((review.findings(estimate, wanted))) do
      findings[#findings + 1], finding.at = finding, nil
    end
  end
  return findings, estimates
end

return examples
