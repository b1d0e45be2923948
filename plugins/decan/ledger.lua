-- Reads what the probes left in a loop's counters. plugins/decan/probe/probe.h has the layout.
local ledger = { ENTRY = 0, STOP = 1, GAP = 2, ITERATIONS = 3, MARK = 4, ACCESS = 5, MOST_VARIANTS = 48 }

local TIME, SAMPLE_COUNT, FIRST_SAMPLE, SAMPLES, STATE_WORDS = 6, 7, 8, 3, 17
local SAMPLE_FIELDS = {
  "entries",
  "iterations",
  "elsewhere",
  "real_before",
  "real_after",
  "megacycle",
  "denormals",
  "burst_iterations",
  "wide_accesses",
  "split_accesses",
}
local TIMING_WORDS = 4
local SAMPLE_WORDS = #SAMPLE_FIELDS + TIMING_WORDS * ledger.MOST_VARIANTS
local OUTCOMES = { "timed", "it crashed", "it took too long", "it went another way", "no child could be made" }

ledger.WORDS = FIRST_SAMPLE + SAMPLES * SAMPLE_WORDS + STATE_WORDS

---@alias decan.Timing { outcome: string?, best: integer, median: integer, burst: integer }

--- Times are ticks of the time-stamp counter.
---@class decan.Sample
---@field entries integer
---@field iterations integer
---@field elsewhere integer
---@field real_before integer
---@field real_after integer
---@field megacycle integer
---@field denormals integer
---@field burst_iterations integer
---@field wide_accesses integer
---@field split_accesses integer
---@field timings decan.Timing[] the counting version's, then each variant's

---@param word fun(index: integer): integer
---@param first integer
---@param variant_count integer
---@return decan.Sample
local function read_sample(word, first, variant_count)
  ---@type table<string, any>
  local sample = {}
  for i, field in ipairs(SAMPLE_FIELDS) do
    sample[field] = word(first + i - 1)
  end
  sample.timings = {}
  for i = 0, variant_count do
    local at = first + #SAMPLE_FIELDS + TIMING_WORDS * i
    sample.timings[i + 1] =
      { outcome = OUTCOMES[word(at)], best = word(at + 1), median = word(at + 2), burst = word(at + 3) }
  end
  return sample
end

--- A sample from the very first entry counts only where no later one was taken.
---@param run bina.PatchRun
---@param counters bina.Counters
---@param variant_count integer
---@return { samples: decan.Sample[], time: integer, threads: integer }
function ledger.read(run, counters, variant_count)
  local result = { samples = {}, time = run:total(counters, TIME), threads = 0 }
  for _, thread in ipairs(result.time + run:total(counters, FIRST_SAMPLE + #SAMPLE_FIELDS) > 0 and run.threads or {}) do
    local function word(index)
      return run:total(counters, index, thread.number)
    end
    result.threads = result.threads + (word(TIME) > 0 and 1 or 0)
    for i = 0, math.max(word(SAMPLE_COUNT), 1) - 1 do
      local sample = read_sample(word, FIRST_SAMPLE + i * SAMPLE_WORDS, variant_count)
      result.samples[#result.samples + 1] = sample.timings[1].outcome and sample or nil
    end
  end
  return result
end

return ledger
