-- Principal components, by Jacobi's rotations.
local SWEEPS = 30

---@param matrix number[][] symmetric
---@param vectors number[][]
---@param p integer
---@param q integer
local function rotate(matrix, vectors, p, q)
  local angle = math.atan(2 * matrix[p][q], matrix[q][q] - matrix[p][p]) / 2
  local c, s = math.cos(angle), math.sin(angle)
  for _, row in ipairs(matrix) do
    row[p], row[q] = c * row[p] - s * row[q], s * row[p] + c * row[q]
  end
  for _, rows in ipairs({ matrix, vectors }) do
    local first, second = rows[p], rows[q]
    for k = 1, #first do
      first[k], second[k] = c * first[k] - s * second[k], s * first[k] + c * second[k]
    end
  end
end

--- The eigenvectors of a symmetric matrix, largest value first, each with its largest coefficient positive.
---@param matrix number[][]
---@return { value: number, [integer]: number }[]
local function eigenvectors(matrix)
  local vectors, trace = {}, 0
  for i = 1, #matrix do
    vectors[i], trace = {}, trace + matrix[i][i]
    for k = 1, #matrix do
      vectors[i][k] = i == k and 1 or 0
    end
  end
  for _ = 1, SWEEPS do
    for p = 1, #matrix do
      for q = p + 1, #matrix do
        local _ = math.abs(matrix[p][q]) > 1e-13 * trace and rotate(matrix, vectors, p, q)
      end
    end
  end
  for i, vector in ipairs(vectors) do
    local sign = math.max(table.unpack(vector)) >= -math.min(table.unpack(vector)) and 1 or -1
    for k = 1, #vector do
      vector[k] = sign * vector[k]
    end
    vector.value, vector.position = trace > 0 and math.max(matrix[i][i], 0) / trace or 0, i
  end
  table.sort(vectors, function(a, b)
    return a.value ~= b.value and a.value > b.value or a.value == b.value and a.position < b.position
  end)
  return vectors
end

---@param points number[][]
---@return number[][]
local function centred(points)
  local means, moved = {}, {}
  for _, point in ipairs(points) do
    for k, value in ipairs(point) do
      means[k] = (means[k] or 0) + value / #points
    end
  end
  for i, point in ipairs(points) do
    moved[i] = {}
    for k, value in ipairs(point) do
      moved[i][k] = value - means[k]
    end
  end
  return moved
end

--- The points on their first `count` principal axes, and the share of the variance that each axis explains.
---@param points number[][]
---@param count integer
---@return number[][] coordinates
---@return number[] explained
---@return number[][] axes
return function(points, count)
  local moved, covariance, coordinates, explained = centred(points), {}, {}, {}
  for p = 1, #(points[1] or {}) do
    covariance[p] = {}
    for q = 1, #points[1] do
      local sum = 0
      for _, point in ipairs(moved) do
        sum = sum + point[p] * point[q]
      end
      covariance[p][q] = sum
    end
  end
  local axes = eigenvectors(covariance)
  for axis = 1, count do
    explained[axis] = axes[axis] and axes[axis].value or 0
    for i, point in ipairs(moved) do
      local sum = 0
      for k, weight in ipairs(axes[axis] or {}) do
        sum = sum + weight * point[k]
      end
      coordinates[i] = coordinates[i] or {}
      coordinates[i][axis] = sum
    end
  end
  return coordinates, explained, axes
end
