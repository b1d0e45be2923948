-- Why a loop is scalar: the first thing that stands in the way of vector code, from the hardest to mend to the easiest.

local MOST_CHECKS = 8 -- for overlap, that every compiler is willing to make
local NO_VECTOR_FORM = { bits = true, string = true, stack = true, crypto = true, system = true, fence = true }

---Only AVX-512 converts vectors of 64-bit integers.
---@param insn bina.Instruction
---@return boolean
local function converts_long(insn)
  local operands = insn.operands
  local integer = insn.mnemonic:find("si2") and operands[#operands] or insn.mnemonic:find("2u?si$") and operands[1]
  return integer and integer.size == 8 or false
end

---@param site cqa.Site
---@return boolean
local function lacks_vector_form(site)
  return site.counts.atomics + site.counts.x87 > 0
    or site.those(site.instructions, function(insn)
        local class = insn.class
        local wide_product = class == "mul" and not insn.simd and (insn.element_size == 8 or #insn.writes > 7)
        return NO_VECTOR_FORM[class]
          or wide_product
          or class == "div" and not insn.float
          or class == "convert" and converts_long(insn)
      end)[1]
      ~= nil
end

---@param site cqa.Site
---@return string?
local function access_cause(site)
  local cause = nil
  for _, stream in ipairs(site.arrays) do
    if stream.stride == "indirect" or stream.stride == "irregular" then
      return "indirection"
    end
    cause = stream.stride == "symbolic" and "unknown-stride" or cause or not site.is_dense(stream) and "stride" or nil
  end
  return cause
end

---Whether an element that one iteration loads serves the next too. A compiler that keeps it so, past the stores, knows
---that they do not touch it.
---@param site cqa.Site
---@return boolean
local function keeps_elements(site)
  for link in site.loop:dependences() do
    local from, to = link.from, link.to
    if link.distance > 0 and link.register and from.class == "move" and from.loads and from.simd and to.float then
      return true
    end
  end
  return false
end

---@param site cqa.Site
---@return boolean
local function fears_overlap(site)
  return not site.build.fortran
    and (site.reloads[1] ~= nil or site:overlap_checks() > MOST_CHECKS and not keeps_elements(site))
end

---@param site cqa.Site
---@return string
return function(site)
  local traffic = site.estimate.traffic
  if site.vector then
    return "vector"
  elseif site.calling then
    return "call"
  elseif traffic.read + traffic.updated + traffic.written + traffic.indirect == 0 or site.short then
    return "no-arrays"
  elseif site:carried(function(carried)
    return carried.kind == "recurrence"
  end) then
    return "recurrence"
  elseif not site.shape.countable then
    return "early-exit"
  end
  return site.misorder and "loop-order"
    or access_cause(site)
    or lacks_vector_form(site) and "instruction"
    or #site.shape.data_branches + #site.shape.counted_branches > 0 and "branch"
    or not site.shape.single_exit and "early-exit"
    or site:carried(function(carried)
      return carried.memory
    end) and "accumulator"
    or site:carried(function(carried)
      return carried.float
    end) and "reduction"
    or site.inner_sums[1] and "inner-sum"
    or fears_overlap(site) and "alias"
    or "flags"
end
