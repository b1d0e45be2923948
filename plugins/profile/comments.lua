-- Performance comments on the code that ran: FDPR's findings where x86 has them. A rule looks at one hot function or
-- loop, and names the instructions that its advice would save.
local rules = { require("profile.call_rules"), (require("profile.loop_rules")) }

local HOT = 0.005 -- of all instructions: a function or loop below this is not looked at
local WORTH = 0.005 -- likewise, for what a comment would save
local FEWEST = 1000 -- executions

---@class profile.Comment: bina.Finding
---@field at bina.Instruction
---@field count integer how often that ran
---@field saved number instructions, or their worth in lost cycles

---@alias profile.Rule fun(counts: profile.Counts, code: any, report: fun(comment: table))

---@class profile.Rules
---@field explanations table<string, string>
---@field on_function profile.Rule[]
---@field on_loop profile.Rule[] innermost loops

local comments = { explanations = {} }
for _, set in ipairs(rules) do
  for id, explanation in pairs(set.explanations) do
    comments.explanations[id] = explanation
  end
end

--- The comments on one function, in the order of their instructions.
---@param profile profile.Profile
---@param fn bina.Function
---@return profile.Comment[]
function comments.on(profile, fn)
  local counts, found = profile.counts, {}
  local function report(comment)
    comment.count = comment.count or counts:of_instruction(comment.at)
    comment.share, comment.saved = profile:share(comment.saved), nil
    found[#found + 1] = comment.count >= FEWEST and comment.share >= WORTH and comment or nil
  end
  for _, set in ipairs(profile:share((counts:of_function(fn))) >= HOT and rules or {}) do
    for _, rule in ipairs(set.on_function) do
      rule(counts, fn, report)
    end
    for loop in fn:loops({ innermost = true }) do
      for _, rule in ipairs(profile:share((counts:of_loop(loop))) >= HOT and set.on_loop or {}) do
        rule(counts, loop, report)
      end
    end
  end
  table.sort(found, function(a, b)
    return a.at.address < b.at.address or a.at == b.at and a.id < b.id
  end)
  return found
end

return comments
