-- Result folders: a numbered subfolder for each run, and in it a part for each rank. doc/results.md has the layout.
local Part = require("bina.part")

local sys = bina.sys
local results = {}

---@class bina.Run
---@field path string
---@field number integer
---@field parts bina.Part[]
---@field build string?

-- The variables in which launchers give the rank and the size of a job, and those that tell one job from another.
local LAUNCHERS = {
  { "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
  { "PMI_RANK", "PMI_SIZE" },
  { "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE" },
  { "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
}
local JOB_NAMES = "PMIX_NAMESPACE OMPI_MCA_orte_precondition_transports PMI_JOBID SLURM_JOB_ID SLURM_STEP_ID PBS_JOBID"

---@return integer rank
---@return integer ranks
local function place_in_job()
  for _, names in ipairs(LAUNCHERS) do
    local rank, ranks = (os.getenv(names[1]) or ""):match("^%d+$"), (os.getenv(names[2]) or ""):match("^%d+$")
    if rank and ranks then
      return math.tointeger(rank) or 0, math.tointeger(ranks) or 1
    end
  end
  return 0, 1
end

--- The entries of a folder that are numbers, in order.
---@param folder string
---@return integer[]
local function numbers_in(folder)
  local numbers = {}
  for _, name in ipairs(sys.list(folder) or {}) do
    numbers[#numbers + 1] = (name == "0" or name:find("^[1-9]%d*$")) and math.tointeger(name) or nil
  end
  return numbers
end

--- Makes a folder; false if it exists.
---@param path string
---@return boolean
local function claim(path)
  local made, problem = sys.mkdir(path)
  if not made and not sys.stat(path) then
    bina.fail("cannot make the folder %s", problem)
  end
  return made or false
end

--- The run that the ranks of this job share. They agree without talking: a link FOLDER/.jobs/N, which only one can
--- make, names the job that run N belongs to.
---@param folder string
---@param number integer the first that is free
---@param job string
---@param rank integer
---@return integer
local function join_job(folder, number, job, rank)
  local jobs = folder .. "/.jobs/"
  sys.make_folders(jobs)
  for _, taken in ipairs(numbers_in(jobs)) do
    number = sys.readlink(jobs .. taken) == job and math.min(number, taken) or number
  end
  while true do
    local run = folder .. "/" .. number
    if not sys.stat(run) then
      local _, problem = sys.symlink(job, jobs .. number)
      bina.check(sys.readlink(jobs .. number), problem)
    end
    if sys.readlink(jobs .. number) == job then
      claim(run)
      if claim(run .. "/" .. rank) then
        return number
      end
    end
    number = number + 1
  end
end

--- Makes the folders for a run that is about to start.
---@param folder string
---@param module string
---@param command string[]
---@param program string
---@return bina.Run
---@return bina.Part
function results.start(folder, module, command, program)
  sys.make_folders(folder)
  folder = folder:gsub("(.)/+$", "%1")
  local rank, ranks = place_in_job()
  local number = (table.remove(numbers_in(folder)) or 0) + 1
  if ranks > 1 then
    local job = ("%s %d %s"):format(module, ranks, JOB_NAMES:gsub("%S+", os.getenv):gsub("%u+_[%w_]+", "-"))
    number = join_job(folder, number, job, rank)
  else
    while not claim(folder .. "/" .. number) do
      number = number + 1
    end
    claim(("%s/%d/%d"):format(folder, number, rank))
  end
  local run = { path = folder .. "/" .. number, number = number }
  run.parts = { Part.start(run.path .. "/" .. rank, command, program, ranks) }
  return run, run.parts[1]
end

--- Whether this rank is the one to show the run: all have ended, and no other has taken the task.
---@param run bina.Run
---@param part bina.Part
---@return boolean
function results.is_last(run, part)
  for rank = part.ranks - 1, 0, -1 do
    if rank ~= part.rank and not Part.read(run.path .. "/" .. rank).status then
      return false
    end
  end
  return part.ranks == 1 or claim(run.path .. "/.shown")
end

--- Points FOLDER/NAME at a run's file of that name, unless something that bina did not make is there.
---@param run bina.Run
---@param name string
function results.link(run, name)
  local link = sys.dirname(run.path) .. "/" .. name
  local target = sys.readlink(link)
  local linked_run = target and target == target:match("^%d*") .. "/" .. name and tonumber(target:match("^%d*"))
  if not linked_run and (target or sys.stat(link)) then
    bina.warn(("%s is not bina's, and stays as it is; the new one is %s/%s"):format(link, run.path, name))
  elseif (linked_run or 0) < run.number or not sys.stat(link) then
    local draft = run.path .. "/.link"
    bina.check(sys.symlink(run.number .. "/" .. name, draft))
    bina.check(os.rename(draft, link))
  end
end

---@param path string
---@return bina.Run? run nil if it holds nothing
local function read_run(path)
  local run = { path = path, number = math.tointeger(sys.basename(path)) or 0, parts = {} }
  for _, rank in ipairs(numbers_in(path)) do
    local part = Part.read(path .. "/" .. rank)
    if part:holds(nil) then
      run.parts[#run.parts + 1], run.build = part, run.build or part.build
    end
  end
  return run.parts[1] and run or nil
end

--- A run's folder has a number for a name, and so may a result folder; but that has two levels of numbers inside.
---@param folder string
---@return boolean
local function is_run(folder)
  for _, number in ipairs(numbers_in(folder)) do
    if numbers_in(folder .. "/" .. number)[1] then
      return false
    end
  end
  return sys.basename(sys.realpath(folder) or ""):find("^%d+$") ~= nil
end

--- The runs in a result folder, oldest first. The folder of one run gives that run.
---@param folder string
---@param module? string only those that hold this module's data
---@return bina.Run[]
function results.runs(folder, module)
  folder = folder:gsub("(.)/+$", "%1")
  local all = { is_run(folder) and read_run(folder) or nil }
  for _, number in ipairs(all[1] and {} or numbers_in(folder)) do
    all[#all + 1] = read_run(folder .. "/" .. number)
  end
  local runs = {}
  for _, run in ipairs(all) do
    local parts = {}
    for _, part in ipairs(run.parts) do
      parts[#parts + 1] = part:holds(module) and part or nil
    end
    run.parts, runs[#runs + 1] = parts, parts[1] and run or nil
  end
  return runs
end

--- Those of `results.runs` that are of the newest build.
---@param folder string
---@param module? string
---@return bina.Run[]
function results.newest(folder, module)
  local build, runs = (table.remove(results.runs(folder)) or {}).build, {}
  for _, run in ipairs(results.runs(folder, module)) do
    runs[#runs + 1] = (run.build == build or not run.build or not build) and run or nil
  end
  return runs
end

---@param folder string
---@param module? string
local function explain_absence(folder, module)
  local older = table.remove(results.runs(folder, module))
  if older then
    bina.fail(
      "%s has no %s run of the newest build; an older one opens with `bina -m %s %s`",
      folder,
      module,
      module,
      older.path
    )
  elseif not results.runs(folder)[1] then
    bina.fail("%s is a folder, and holds no results of bina", folder)
  end
  bina.fail("%s holds no %s run; make one with `bina -m %s -o %s -- PROGRAM ARGS`", folder, module, module, folder)
end

--- The parts to show: those of the module's newest run of the newest build, or of all its runs of that build.
---@param folder string
---@param module? string
---@param merge? boolean
---@return bina.Part[]
function results.parts(folder, module, merge)
  local runs, parts = results.newest(folder, module), {}
  if #runs == 0 then
    explain_absence(folder, module)
  end
  for _, run in ipairs(merge and runs or { runs[#runs] }) do
    local expected = run.parts[1].ranks or 1
    if #run.parts < expected then
      bina.warn(("%s is partial: %d of %d ranks left results"):format(run.path, #run.parts, expected))
    end
    table.move(run.parts, 1, #run.parts, #parts + 1, parts)
  end
  for _, part in ipairs(parts) do
    part:verify(module)
  end
  return parts
end

return results
