-- SimPoint's choice of phases: k-means for each k, scored by the Bayesian information criterion.
--
-- That score is relative, so with one real phase it would split the noise. Three guards keep it from that: a floor
-- under the variance, and the merging of clusters that lie close together or hold next to nothing.
local native = require("phases.native")

local clustering = {}

local RESTARTS, THRESHOLD = 5, 0.9
local NOISE, NEAR = 0.03, 0.2 -- of the vectors' length
local STRAYS, STRAY_SHARE = 2, 0.035 -- intervals that make no phase: a start, or the step from one phase to the next

---@class phases.Clustering
---@field k integer
---@field labels integer[] from 0, in the order of first appearance
---@field centres number[][]
---@field sizes integer[]
---@field points integer[] each cluster's interval nearest its centre, from 0
---@field distances number[] of each interval from its centre
---@field bic number[] for k = 1, 2, ...

---@param a number[]
---@param b? number[] the origin by default
---@return number
function clustering.distance(a, b)
  local sum = 0
  for k = 1, #a do
    sum = sum + (a[k] - (b and b[k] or 0)) ^ 2
  end
  return math.sqrt(sum)
end

---@param vectors number[][]
---@param labels any[]
---@return phases.Clustering
function clustering.of_labels(vectors, labels)
  local made, numbers = { k = 0, labels = {}, centres = {}, sizes = {}, points = {}, distances = {}, bic = {} }, {}
  for i, vector in ipairs(vectors) do
    if not numbers[labels[i]] then
      made.k = made.k + 1
      numbers[labels[i]], made.centres[made.k], made.sizes[made.k] = made.k, {}, 0
    end
    local at = numbers[labels[i]]
    made.labels[i], made.sizes[at] = at - 1, made.sizes[at] + 1
    for k, value in ipairs(vector) do
      made.centres[at][k] = (made.centres[at][k] or 0) + (value - (made.centres[at][k] or 0)) / made.sizes[at]
    end
  end
  for i, vector in ipairs(vectors) do
    local at = made.labels[i] + 1
    made.distances[i] = clustering.distance(vector, made.centres[at])
    made.points[at] = (not made.points[at] or made.distances[i] < made.distances[made.points[at] + 1]) and i - 1
      or made.points[at]
  end
  return made
end

---@param vectors number[][]
---@param labels integer[]
---@param squares number
---@return number
local function bic(vectors, labels, squares)
  local n, d, sizes, k = #vectors, #vectors[1], {}, 0
  for _, label in ipairs(labels) do
    k, sizes[label] = k + (sizes[label] and 0 or 1), (sizes[label] or 0) + 1
  end
  local score = -(n * d / 2) * (math.log(2 * math.pi * squares / (n * d)) + 1) - k * (d + 1) / 2 * math.log(n)
  for _, label in ipairs(bina.keys(sizes)) do
    score = score + sizes[label] * math.log(sizes[label] / n)
  end
  return score
end

--- A cluster that should join another, and that other; both from 0.
---@param found phases.Clustering
---@return integer?
---@return integer?
local function needless(found)
  local from, into, least = nil, nil, math.huge
  for a, centre in ipairs(found.centres) do
    local is_stray = found.sizes[a] <= STRAYS and found.sizes[a] <= STRAY_SHARE * #found.labels
    for b, other in ipairs(found.centres) do
      local apart = clustering.distance(centre, other)
      local is_near = apart <= NEAR * math.min(clustering.distance(centre), clustering.distance(other))
      if a ~= b and found.sizes[a] <= found.sizes[b] and (is_stray or is_near) and apart < least then
        from, into, least = a - 1, b - 1, apart
      end
    end
  end
  return from, into
end

---@param vectors number[][]
---@param found phases.Clustering
---@return phases.Clustering
local function simplify(vectors, found)
  local from, into = needless(found)
  for i, label in ipairs(from and found.labels or {}) do
    found.labels[i] = label == from and into or label
  end
  return from and simplify(vectors, clustering.of_labels(vectors, found.labels)) or found
end

---@param vectors number[][]
---@param most integer clusters to try
---@param exactly? integer
---@return phases.Clustering
function clustering.choose(vectors, most, exactly)
  if exactly then
    return clustering.of_labels(vectors, (native.cluster(vectors, math.min(exactly, #vectors), RESTARTS)))
  end
  local floor, tried, scores = 1e-300, {}, {}
  for _, vector in ipairs(vectors) do
    floor = floor + (NOISE * clustering.distance(vector)) ^ 2
  end
  for k = 1, math.max(math.min(most, #vectors // 2), 1) do
    local labels, squares = native.cluster(vectors, k, RESTARTS)
    tried[k], scores[k] = labels, bic(vectors, labels, math.max(squares, floor))
  end
  local low, high, k = math.min(table.unpack(scores)), math.max(table.unpack(scores)), 1
  while scores[k] < math.min(low + THRESHOLD * (high - low), high) do
    k = k + 1
  end
  local found = simplify(vectors, clustering.of_labels(vectors, tried[k]))
  found.bic = scores
  return found
end

return clustering
