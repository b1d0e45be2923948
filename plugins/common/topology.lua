-- The machine that a run is judged for: this one, or one that --topology describes.
local native = require("common.native")

---@class common.Topology
---@field nodes integer
---@field this_machine boolean
---@field caches { level: integer, size: integer, ways: integer, cores: integer }[] of the first core; 0 ways if unknown
---@field cores { node: integer, package: integer, cpus: integer[] }[] neighbours side by side

local topology = {}

topology.option = {
  value = "TEXT",
  help = "the machine to judge for: an hwloc XML file, or a description such as 'pack:2 numa:2 core:8 pu:2'",
}

---@param description string? nil for this machine
---@return common.Topology
function topology.read(description)
  -- hwloc would quietly give this machine for a bad value in its own variables.
  description = description or os.getenv("HWLOC_SYNTHETIC") or os.getenv("HWLOC_XMLFILE")
  if not description then
    return (bina.check(native.topology(), "hwloc cannot read this machine's topology; give --topology"))
  end
  local is_file = bina.sys.type(description) == "file"
  local found = description:find("%S") and native.topology(description, is_file)
  if not found then
    bina.misuse(
      "--topology: %s is %s; try 'pack:2 numa:2 core:8 pu:2', or a file from `lstopo FILE.xml`",
      description,
      is_file and "not an hwloc XML file" or "neither a file nor an hwloc description"
    )
  end
  ---@cast found common.Topology
  found.this_machine = false
  return found
end

return topology
