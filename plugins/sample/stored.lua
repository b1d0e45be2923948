-- What a sampled run keeps in its part of a result folder.
local stored = {}

local FORMAT = 1

--- A stack is { thread, samples, nanoseconds, object, address, object, address, ... }, the innermost frame first.
--- Threads and objects count from 1; object 0 is outside all.
---@class sample.Recording
---@field format integer?
---@field method string
---@field kernel boolean time in the kernel was sampled too
---@field lost integer
---@field in_probes integer nanoseconds
---@field objects string[]
---@field threads integer[][] the process id and the thread id of each
---@field stacks integer[][]
---@field event string? what perf counted, if it was not time
---@field rank integer?
---@field status integer?
---@field seconds number? of wall time
---@field signal integer? the one that ended the program
---@field open (fun(path: string): bina.Binary?)?

---@param part bina.Part
---@param recording sample.Recording?
---@param problem string?
function stored.save(part, recording, problem)
  stored.save_as("sample", part, (bina.check(recording, problem and "cannot sample: " .. problem)))
end

---@param name string
---@param part bina.Part
---@param recording sample.Recording
function stored.save_as(name, part, recording)
  for _, path in ipairs(recording.objects) do
    if path:find("^/") then
      part:keep(path)
    end
  end
  recording.format = FORMAT
  part:store(name, recording)
end

---@param part bina.Part
---@param name? string
---@return sample.Recording
function stored.load(part, name)
  name = name or "sample"
  local recording = part:load(name)
  if type(recording) ~= "table" or recording.format ~= FORMAT then
    bina.fail("%s is not in a format that this bina knows; a newer one may", part:file(name .. ".json"))
  end
  recording.rank, recording.seconds = part.rank, part.seconds
  recording.status = part.status
  recording.signal = part.status and part.status > 128 and part.status - 128 or nil
  recording.open = function(path)
    return part:has_copy(path) and part:open(path) or nil
  end
  return recording
end

return stored
