-- From a loop's samples to its record: cycles, saturations, the verdict and the instructions to blame.
local verdict = {}

local MOST_DEVIATION = 0.25 -- of REF from the loop's time in the program
local FEWEST_CYCLES = 500 -- of a window, or the probes' own noise is too much of it
local MOST_ELSEWHERE = 0.8 -- of a window, in other loops
local RELIEF, SATURATED, LEAST_IMPACT = 0.75, 0.85, 0.05

---@param values number[]
---@return number
local function median(values)
  table.sort(values)
  return (values[(#values + 1) // 2] + values[#values // 2 + 1]) / 2
end

--- Cycles for each iteration.
---@param sample decan.Sample
---@param ticks number
---@return number
local function cycles_of(sample, ticks)
  return math.max(ticks - sample.elsewhere, 0) * 1e6 / sample.megacycle / math.max(sample.iterations, 1)
end

--- The loop's time in the program, just before or just after the children, whichever is nearer to REF. The first was
--- taken on other entries, and the second pays for the page faults that a fork leaves behind.
---@param sample decan.Sample
---@return number? ticks
---@return number deviation
local function real_time(sample)
  local reference, best, least = sample.timings[2].best, nil, math.huge
  for _, real in ipairs({ sample.real_before, sample.real_after }) do
    local deviation = real > 0 and math.abs(cycles_of(sample, reference) / math.max(cycles_of(sample, real), 1e-9) - 1)
    if deviation and deviation < least then
      best, least = real, deviation
    end
  end
  return best, least
end

--- Whether the loop's own time stands clear of the probes' noise, and of the nest's other loops.
---@param sample decan.Sample
---@return boolean
local function is_long(sample)
  local best = sample.timings[2].best
  return cycles_of(sample, best) * sample.iterations >= FEWEST_CYCLES and sample.elsewhere <= MOST_ELSEWHERE * best
end

--- The samples in which REF behaved as the program does, or else all in which it ran long enough.
---@param samples decan.Sample[]
---@return decan.Sample[]
local function usable(samples)
  local timed, faithful = {}, {}
  for _, sample in ipairs(samples) do
    if sample.timings[2].outcome == "timed" and is_long(sample) then
      timed[#timed + 1] = sample
      faithful[#faithful + 1] = select(2, real_time(sample)) <= MOST_DEVIATION and sample or nil
    end
  end
  return faithful[1] and faithful or timed
end

---@class decan.Result
---@field cycles? number
---@field spread? number
---@field quiet? number the cycles of its best burst
---@field failed? string

--- Noise only adds time, so the best pass of all counts. The spread is how far the typical pass lies above that.
---@param samples decan.Sample[]
---@param index integer
---@return decan.Result
local function measure(samples, index)
  local best, quiet, typical, failure = math.huge, math.huge, {}, nil
  for _, sample in ipairs(samples) do
    local timing = sample.timings[index]
    if timing.outcome == "timed" then
      best, typical[#typical + 1] = math.min(best, cycles_of(sample, timing.best)), cycles_of(sample, timing.median)
      quiet = timing.burst > 0 and math.min(quiet, timing.burst * 1e6 / sample.megacycle / sample.burst_iterations)
        or quiet
    else
      failure = timing.outcome
    end
  end
  if not typical[1] then
    return { failed = failure }
  end
  return { cycles = best, quiet = math.min(best, quiet), spread = best > 0 and median(typical) / best - 1 or nil }
end

--- The cells of DL1 are aligned and those of SPLIT are not. Real data lies between, by the share of its accesses that
--- cross a line. Gives the result on aligned cells, where that differs.
---@param samples decan.Sample[]
---@param results table<string, decan.Result>
---@return decan.Result?
local function weigh_splits(samples, results)
  local aligned, split, wide, crossing = results.DL1, results.SPLIT, 0, 0
  results.SPLIT = nil
  if not (aligned and split and aligned.cycles and split.cycles) then
    return nil
  end
  for _, sample in ipairs(samples) do
    wide, crossing = wide + sample.wide_accesses, crossing + sample.split_accesses
  end
  results.DL1 = { spread = aligned.spread }
  for _, key in ipairs({ "cycles", "quiet" }) do
    results.DL1[key] = aligned[key] + math.max(split[key] - aligned[key], 0) * crossing / math.max(wide, 1)
  end
  return aligned
end

local CAUSES = {
  { "FTZ", "denormals", "slowed by denormal numbers: flushing them to zero makes it %.1fx faster" },
  { "DL1", "memory", "bound by memory: with its data in L1 it would be %.1fx faster" },
  { "NO_DIV", "divide", "bound by the divider: without divides and square roots it would be %.1fx faster" },
  { "NO_RED", "reduction", "bound by a chain from one iteration to the next: without it, it would be %.1fx faster" },
}

---@param saturation fun(name: string): number
---@return string bound
---@return string words
local function explain(saturation)
  local cause, least = nil, RELIEF
  for _, each in ipairs(CAUSES) do
    if saturation(each[1]) <= least and not (cause and cause[1] == "FTZ") then
      cause, least = each, saturation(each[1])
    end
  end
  if not cause and saturation("ALIGNED") <= RELIEF then
    local words = "bound by vectors that cross cache lines: with its arrays aligned it would be %.1fx faster"
    return "alignment", words:format(1 / math.max(saturation("ALIGNED"), 0.01))
  elseif cause then
    local stores = cause[1] == "DL1" and saturation("S2L") <= RELIEF and "; its stores cost most" or ""
    return cause[2], cause[3]:format(1 / math.max(least, 0.01)) .. stores
  end
  local accesses, arithmetic = saturation("LS") >= SATURATED, saturation("FP") >= SATURATED
  if saturation("CTRL") >= SATURATED then
    return "control", "bound by its branches, its addresses, or the loads that they need"
  elseif accesses and arithmetic and saturation("FES") >= SATURATED then
    return "front-end", "bound by the front end: as many nops take as long"
  elseif accesses and arithmetic then
    return "balanced", "its accesses and its arithmetic each take all the time: both must improve"
  elseif accesses or arithmetic then
    local words = accesses and "the number of its loads and stores, not by where the data is" or "its arithmetic"
    return accesses and "accesses" or "arithmetic", "bound by " .. words
  end
  return "overlap", "its accesses and its arithmetic overlap badly: each alone is much faster than both"
end

---@param record table
---@return string?
local function reason_to_withhold(record)
  for _, name in ipairs({ "LS", "FP", "DL1", "CTRL" }) do
    if (record.variants[name] or {}).failed then
      return ("%s could not be timed: %s"):format(name, record.variants[name].failed)
    end
  end
  if not record.real_cycles then
    return "its time in the program itself could not be taken"
  elseif math.abs(record.cycles / math.max(record.real_cycles, 1e-9) - 1) > MOST_DEVIATION then
    local is_noise = (record.variants.REF.spread or 0) > MOST_DEVIATION
    return ("it takes %.2f cycles in the program but %.2f on its own, %s"):format(
      record.real_cycles,
      record.cycles,
      is_noise and "and other work on this machine disturbs it" or "where it finds other data in the caches"
    )
  end
end

---@param list table[]
local function worst_first(list)
  table.sort(list, function(a, b)
    return a.impact > b.impact or a.impact == b.impact and (a.address or a.name) < (b.address or b.name)
  end)
end

--- A disturbed chain of multiplies makes cycles look long, so the shortest counts for all samples.
---@param samples decan.Sample[]
local function share_clock(samples)
  local least = math.maxinteger
  for _, sample in ipairs(samples) do
    least = sample.megacycle > 0 and math.min(least, sample.megacycle) or least
  end
  for _, sample in ipairs(samples) do
    sample.megacycle = least
  end
end

--- Where the loop meets no denormals, FTZ is a second timing of REF. Gives whether it met any.
---@param samples decan.Sample[]
---@param variants { name: string }[]
---@return boolean
local function merge_references(samples, variants)
  local any = false
  for _, sample in ipairs(samples) do
    any = any or sample.denormals > 0
    for i, variant in ipairs(sample.denormals == 0 and variants or {}) do
      local first, second = sample.timings[2], sample.timings[i + 1]
      if variant.name == "FTZ" and second.outcome == "timed" and second.best < first.best then
        sample.timings[2] = second
      end
    end
  end
  return any
end

---@param record table
---@param variant { name: string, address: integer?, array: string? }
---@param result decan.Result
---@param noise number the least impact that counts
---@param binary bina.Binary
local function add_variant(record, variant, result, noise, binary)
  local saturation = result.cycles and result.cycles / record.cycles
  local insn = variant.address and binary:instruction_at(variant.address)
  if not (insn or variant.array) then
    record.variants[variant.name] = {
      cycles = result.quiet or bina.null,
      saturation = saturation or bina.null,
      spread = result.spread,
      failed = result.failed,
    }
  elseif saturation and 1 - saturation >= noise then
    local blamed = insn and { address = bina.hex(insn.address), text = insn.text, file = insn.file, line = insn.line }
      or { name = variant.array }
    blamed.impact, blamed.cycles = 1 - saturation, result.cycles
    table.insert(insn and record.delinquent or record.arrays, blamed)
  end
end

--- Adds the measurements to a loop's record.
---@param record table
---@param stored { samples: decan.Sample[], variants: { name: string, address: integer?, array: string? }[] }
---@param binary bina.Binary
function verdict.fill(record, stored, binary)
  share_clock(stored.samples)
  local has_denormals = merge_references(stored.samples, stored.variants)
  local samples = usable(stored.samples)
  record.variants, record.delinquent, record.arrays = bina.json.object({}), {}, {}
  if not samples[1] then
    local timings = stored.samples[1].timings
    local outcome = timings[2].outcome or timings[1].outcome
    record.withheld = outcome == "timed" and "it runs too briefly at a time, alone or beside its nest's other loops"
      or "the unchanged loop could not be run again: " .. outcome
    return
  end
  local reference = measure(samples, 2)
  local noise = math.max(LEAST_IMPACT, math.min(reference.spread or 0, 3 * LEAST_IMPACT))
  record.cycles, record.samples = reference.cycles, #samples
  local results = {}
  for i, variant in ipairs(stored.variants) do
    results[variant.name] = measure(samples, i + 1)
  end
  results.ALIGNED = weigh_splits(samples, results)
  for _, variant in ipairs({ { name = "ALIGNED" }, table.unpack(stored.variants) }) do
    if results[variant.name] then
      add_variant(record, variant, results[variant.name], noise, binary)
    end
  end
  record.variants.FTZ = has_denormals and record.variants.FTZ or nil
  worst_first(record.delinquent)
  worst_first(record.arrays)
  for _, sample in ipairs(samples) do
    local real = real_time(sample)
    record.real_cycles = real and math.min(cycles_of(sample, real), record.real_cycles or math.huge)
      or record.real_cycles
  end
  record.withheld = reason_to_withhold(record)
  if not record.withheld then
    record.bound, record.verdict = explain(function(name)
      local saturation = (record.variants[name] or {}).saturation
      return type(saturation) == "number" and saturation or 1
    end)
  end
end

return verdict
