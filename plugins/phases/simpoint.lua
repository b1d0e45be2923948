-- SimPoint's files: .bb for vectors, .simpoints and .weights for the chosen intervals.
local clustering = require("phases.clustering")
local lines_of = require("common.lines")
local native = require("phases.native")

local simpoint = {}

local MOST_UNPROJECTED = 4096

---@param all table<integer, number>[]
---@return number[][]
local function unprojected(all)
  local columns, vectors = {}, {}
  for _, counts in ipairs(all) do
    for id in pairs(counts) do
      columns[id] = true
    end
  end
  local ids = bina.keys(columns)
  bina.check(
    #ids <= MOST_UNPROJECTED,
    ("--no-projection takes at most %d blocks, not %d"):format(MOST_UNPROJECTED, #ids)
  )
  for i, counts in ipairs(all) do
    local total = 0
    for _, count in pairs(counts) do
      total = total + count
    end
    vectors[i] = {}
    for k, id in ipairs(ids) do
      vectors[i][k] = (counts[id] or 0) / math.max(total, 1)
    end
  end
  return vectors
end

--- Like every reader of the format, it skips the lines that do not start with T.
---@param path string
---@param as_they_are boolean
---@return phases.Interval[]
function simpoint.read_vectors(path, as_they_are)
  local intervals, all = {}, {}
  for text, complain in lines_of(path) do
    local counts, total = {}, 0
    local rest = text:find("^T%s*:")
      and text:sub(2):gsub(":%s*(%d+)%s*:%s*(%d+)", function(id, count)
        id, count = math.tointeger(tonumber(id)) or 0, tonumber(count)
        counts[id], total = (counts[id] or 0) + count, total + count
        return ""
      end)
    if rest and rest:find("%S") then
      complain(("expected pairs such as :12:340, but found '%s'"):format(rest:match("%S+"):sub(1, 40)))
    elseif rest then
      intervals[#intervals + 1] = { instructions = total, bbv = native.project(counts), thread = 0, code = {} }
      all[#intervals] = as_they_are and counts or nil
    end
  end
  bina.check(#intervals > 0, path .. " is neither a result folder nor a .bb file; to run a program, put `--` before it")
  for i, vector in ipairs(as_they_are and unprojected(all) or {}) do
    intervals[i].bbv = vector
  end
  return intervals
end

--- Lines of a value and a cluster.
---@param path string
---@param is_valid fun(value: number): boolean
---@param what string
---@return table<integer, number>
local function read_pairs(path, is_valid, what)
  local values = {}
  for text, complain in lines_of(path) do
    local value, cluster = text:match("^(%S+)%s+(%d+)$")
    local number = tonumber(value or "")
    if not (number and is_valid(number)) then
      complain(("expected %s, then a cluster's number"):format(what))
    end
    values[tonumber(cluster)] = number
  end
  bina.check(next(values), path .. " is empty")
  return values
end

--- The clustering around intervals that SimPoint has chosen.
---@param vectors number[][]
---@param points_path string
---@param weights_path string?
---@return phases.Clustering
---@return number[]? weights
function simpoint.read_choice(vectors, points_path, weights_path)
  local points, labels =
    read_pairs(points_path, function(value)
      return vectors[value + 1] ~= nil
    end, ("an interval from 0 to %d"):format(#vectors - 1)), {}
  local given = weights_path
    and read_pairs(weights_path, function(value)
      return value >= 0 and value <= 1
    end, "a weight from 0 to 1")
  for i, vector in ipairs(vectors) do
    local least = math.huge
    for _, cluster in ipairs(bina.keys(points)) do
      local distance = points[cluster] == i - 1 and -1 or clustering.distance(vector, vectors[points[cluster] + 1])
      labels[i], least = distance < least and cluster or labels[i], math.min(distance, least)
    end
  end
  local found, weights = clustering.of_labels(vectors, labels), {}
  for cluster, point in pairs(points) do
    local at = found.labels[point + 1] + 1
    found.points[at] = point
    weights[at] = given
      and bina.check(given[cluster], ("%s has no weight for cluster %d"):format(weights_path, cluster))
  end
  return found, given and weights or nil
end

--- The texts of the two files.
---@param points integer[]
---@param weights number[]
---@return { simpoints: string, weights: string }
function simpoint.spell(points, weights)
  local texts = { simpoints = "", weights = "" }
  for at, point in ipairs(points) do
    texts.simpoints = texts.simpoints .. ("%d %d\n"):format(point, at - 1)
    texts.weights = texts.weights .. ("%g %d\n"):format(weights[at], at - 1)
  end
  return texts
end

return simpoint
