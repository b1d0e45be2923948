-- Puts a run's counts into its part: profile.counts, and profile.run.json with the objects and threads that it names.
local native = require("profile.native")

local store = {}

---@class profile.Stored
---@field objects (bina.RunObject|{ ran: boolean? })[]
---@field threads { number: integer, tid: integer, pid: integer }[]
---@field partial string?

---@param part bina.Part
---@param recording any
---@param outcome bina.Outcome
local function keep(part, recording, outcome)
  local pieces = { native.magic }
  ---@type profile.Stored
  local stored = { objects = outcome.objects, threads = outcome.threads, partial = outcome.partial }
  for position, object in ipairs(stored.objects) do
    object.ran = recording:ran(position) and part:keep(object.path)
    if object.ran then
      local entries, lost = recording:encode(position, part:open(object.path))
      pieces[#pieces + 1] = entries
      stored.partial = stored.partial or lost > 0 and object.path .. " has changed since it was rewritten" or nil
    end
  end
  bina.sys.write(part:file("profile.counts"), table.concat(pieces))
  part:store("profile.run", stored)
end

--- Runs the program once.
---@param ctx bina.Context
---@param part bina.Part
---@return integer status
function store.record(ctx, part)
  local options, path = ctx.options, bina.sys.which(ctx.command[1])
  local only = options.only and options.only[1] and "@(" .. table.concat(options.only, "|") .. ")"
  local recording <close>, outcome = native.record(ctx.command, path, only, options.no_debug, options.counts_only)
  bina.check(recording, outcome)
  part.seconds = outcome.seconds
  keep(part, recording, outcome)
  return outcome.status
end

--- Turns what a program from `instrument` left into stored counts, which then outlive both files.
---@param part bina.Part
---@return string? problem
local function convert(part)
  local recording <close>, outcome = native.open(part:file("profile"))
  if not recording then
    return outcome
  end
  for position, object in ipairs(outcome.objects) do
    if not recording:is_current(position) then
      return ("%s is gone, or is another build than the one that %s counted"):format(object.path, part.path)
    end
  end
  local main = outcome.objects[1]
  if main and part:keep(main.path) then
    part:take_program(main.path)
    part:save()
  end
  keep(part, recording, outcome)
end

---@param part bina.Part
---@return profile.Stored
---@return string counts
function store.load(part)
  local problem = bina.sys.stat(part:file("profile.control")) and convert(part) -- anew: it may have run on
  local stored, counts = part:load("profile.run"), bina.sys.read(part:file("profile.counts"))
  if not (stored and counts) then
    bina.fail("%s", problem or part.path .. " holds no whole profile; run the program again")
  end
  return stored, counts --[[@as string]]
end

return store
