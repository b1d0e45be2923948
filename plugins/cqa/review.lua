-- Runs the hints over a loop. doc/hints.md tells how to add one.
local Site = require("cqa.site")
local standing = require("cqa.standing")

local review = {}

---@class cqa.Advice
---@field why string the evidence in the binary
---@field fix string the edit, pragma or flag
---@field cycles? number after the change, by the model
---@field before? number the cycles to compare that with, if not those in L1
---@field basis? string what the two figures assume
---@field gain? number for a gain that the model cannot compute
---@field gain_text? string
---@field results? string how the program's results may change
---@field level? string in place of the hint's
---@field at? bina.Instruction|bina.Loop|bina.Function
---@field data? string

---@class cqa.Example C code that defines `f(int n, ...)`, whose other arguments are arrays and doubles
---@field before string
---@field after? string the same code if nil
---@field flags? string "-O3" by default
---@field fixed_flags? string
---@field uarch? string a processor on which the fault shows
---@field fill? "float"|"int" what the arrays hold, if not doubles
---@field n? integer

---@class cqa.Hint
---@field id string
---@field level "gain"|"potential"|"hint"|"expert"
---@field title string
---@field explain string
---@field check fun(site: cqa.Site): cqa.Advice|false|nil
---@field example? cqa.Example
---@field once? boolean for each compilation unit
---@field everywhere? boolean also on remainders and on unoptimized code

---@class cqa.Wanted
---@field hints cqa.Hint[]
---@field levels table<string, true>
---@field min_gain number
---@field said table<string, true>
---@field builds table<string, integer> how many loops each kind of build has

local LEVELS = { gain = 1, potential = 2, hint = 3, expert = 4 }

---@type cqa.Hint[]
review.hints = {}

---Adds hints to those that every review runs.
---@param hints cqa.Hint|cqa.Hint[]
---@param origin? string for the message about a bad one
function review.add(hints, origin)
  for _, hint in ipairs(type(hints) == "table" and not hints.id and hints or { hints }) do
    local valid = type(hint) == "table" and type(hint.id) == "string" and type(hint.check) == "function"
    if not (valid and LEVELS[hint.level]) then
      bina.fail(
        "%s: a hint needs an id, a check, and a level of gain, potential, hint or expert",
        origin or "review.add"
      )
    end
    table.insert(review.hints, hint)
  end
end

for _, group in ipairs({ "build", "scalar", "layout", "arithmetic", "calls", "overhead", "pipeline" }) do
  review.add(require("cqa.hints." .. group))
end

---The files in a folder `cqa-hints` of any folder on the plugin path.
---@return string[]
local function plugged_in()
  local paths = {}
  for _, folder in ipairs(bina.plugin_path) do
    for _, name in ipairs(bina.sys.list(folder .. "/cqa-hints") or {}) do
      paths[#paths + 1] = name:find("%.lua$") and folder .. "/cqa-hints/" .. name or nil
    end
  end
  return paths
end

local loaded = {}

---@param paths string[]
local function add_files(paths)
  for _, path in ipairs(paths) do
    local chunk, problem = loadfile(path, "t")
    if not chunk then
      bina.fail("%s", problem)
    elseif not loaded[path] then
      loaded[path] = true
      review.add(chunk() or false --[[@as any]], path)
    end
  end
end

add_files(plugged_in())

---@param options? { confidence_levels: string?, min_gain: number?, hints: string[]? }
---@return cqa.Wanted
function review.wanted(options)
  options = options or {}
  add_files(options.hints or {})
  local wanted = { levels = {}, min_gain = options.min_gain or 1.1, said = {}, builds = {}, hints = {} }
  for word in (options.confidence_levels or "gain,potential"):lower():gmatch("[^,%s]+") do
    if not LEVELS[word] and word ~= "all" then
      bina.misuse("--confidence-levels %s: the levels are gain, potential, hint, expert and all", word)
    end
    for level in pairs(word == "all" and LEVELS or { [word] = true }) do
      wanted.levels[level] = true
    end
  end
  local least = 0
  for level in pairs(wanted.levels) do
    least = math.max(least, LEVELS[level])
  end
  for _, hint in ipairs(review.hints) do
    wanted.hints[#wanted.hints + 1] = LEVELS[hint.level] <= least and hint or nil
  end
  return wanted
end

---@param site cqa.Site
---@param hint cqa.Hint
---@param advice cqa.Advice
---@return bina.Finding
local function finding_of(site, hint, advice)
  local before, gain, gain_text = advice.before or site.cycles, advice.gain, advice.gain_text
  if advice.cycles then
    gain = before / math.max(advice.cycles, 0.001)
    local basis = advice.basis and ", " .. advice.basis or ""
    gain_text = ("%.1fx: %.2f -> %.2f cycles per iteration (model%s)"):format(gain, before, advice.cycles, basis)
  end
  return {
    id = hint.id,
    title = hint.title,
    level = advice.level or hint.level,
    at = advice.at or site.loop,
    why = advice.why,
    fix = advice.fix .. (advice.results and "; " .. advice.results or ""),
    changes_results = advice.results ~= nil,
    gain = gain and (gain * 100 + 0.5) // 1 / 100,
    gain_text = gain_text,
    data = advice.data,
    cycles_after = advice.cycles and (advice.cycles * 1000 + 0.5) // 1 / 1000,
  }
end

---The findings about a loop, the largest gain first; and for a loop without any, the reason if there is one.
---@param estimate cqa.Estimate
---@param wanted? cqa.Wanted
---@return bina.Finding[] findings, string? verdict
function review.findings(estimate, wanted)
  wanted = wanted or review.wanted()
  local site, findings = Site.new(estimate), {}
  local excuse, summary = standing.excuse(site) or site.unoptimized and "unoptimized", site.build.summary or ""
  if excuse == "hand-tuned" then
    return findings, excuse
  end
  wanted.builds[summary] = (wanted.builds[summary] or 0) + 1
  for _, hint in ipairs(wanted.hints) do
    local advice = (hint.everywhere or not excuse) and hint.check(site)
    local finding = advice and finding_of(site, hint, advice)
    if finding and wanted.levels[finding.level] and (finding.gain or math.huge) >= wanted.min_gain then
      local key = hint.once and hint.id .. " " .. (site.loop.unit and site.loop.unit.name or "")
      findings[#findings + 1] = not wanted.said[key] and finding or nil
      wanted.said[key or ""] = key and true or nil
    end
  end
  table.sort(findings, function(a, b)
    return (a.gain or 0) > (b.gain or 0) or a.gain == b.gain and a.id < b.id
  end)
  local stuck = not excuse and not findings[1] and estimate.bound == "recurrence" and site.cause == "recurrence"
  return findings, excuse or stuck and "nothing to do" or nil
end

---How most of the loops reviewed so far were built.
---@param wanted cqa.Wanted
---@return string?
function review.build_summary(wanted)
  local commonest = nil
  for _, summary in ipairs(bina.keys(wanted.builds)) do
    commonest = wanted.builds[summary] > (wanted.builds[commonest] or 0) and summary or commonest
  end
  return commonest ~= "" and commonest or nil
end

---@param title string
---@param flags string
---@param code? string
---@return string
local function shown(title, flags, code)
  return ("\n\n%s (%s):\n%s"):format(title, flags, ((code or "the same code"):gsub("[^\n]+", "    %0"):gsub("\n$", "")))
end

---The texts of `bina --explain`.
---@return table<string, string>
function review.explanations()
  local texts = {}
  for _, hint in ipairs(review.hints) do
    local example, text = hint.example, hint.explain or hint.title or ""
    local flags = example and example.flags or "-O3"
    texts[hint.id] = example
        and text .. shown("Before", flags, example.before) .. shown(
          "After",
          example.fixed_flags or flags,
          example.after
        )
      or text
  end
  return texts
end

return review
