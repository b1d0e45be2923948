-- What -v adds to a record: the listing, port pressure, the critical chain, rates and what-ifs.
local rounded = require("cqa.analysis").rounded

local detail = {}

local NOTES = { "fused", "paired", "eliminated", "idiom", "unlaminated", "stalls", "estimated" }

---@param analyst cqa.Analyst
---@param row cqa.Row
---@return string
local function uops_text(analyst, row)
  local terms = {}
  for i, uop in ipairs(row.uops) do
    local count, hold = ("%.3g*"):format(uop.count), (":%.3g"):format(uop.hold)
    terms[i] = (uop.count == 1 and "" or count) .. analyst:port_names(uop.ports) .. (uop.hold == 1 and "" or hold)
  end
  return table.concat(terms, "+")
end

---@param analyst cqa.Analyst
---@param path cqa.Path
---@param binary? bina.Binary
---@return table[]
local function listing(analyst, path, binary)
  local rows, critical = {}, {}
  for _, link in ipairs(path.chain) do
    critical[link.address] = true
  end
  for i, row in ipairs(path.listing) do
    local notes, insn = {}, binary and binary:instruction_at(row.address)
    for _, note in ipairs(NOTES) do
      notes[#notes + 1] = row[note] and note or nil
    end
    notes[#notes + 1] = row.split and "split" or nil
    notes[#notes + 1] = row.forwarded_from and "from the store at " .. bina.hex(row.forwarded_from) or nil
    rows[i] = {
      address = bina.hex(row.address),
      text = insn and insn.text or row.form,
      line = insn and insn.line,
      form = row.form,
      slots = row.slots,
      uops = uops_text(analyst, row),
      latency = row.latency,
      load_latency = row.load_latency,
      critical = critical[row.address] or false,
      notes = table.concat(notes, ", "),
    }
  end
  return rows
end

---@param path cqa.Path
---@return table[] in the order in which values flow, from the start of an iteration
local function chain(path)
  local links, first = {}, 1
  for i, link in ipairs(path.chain) do
    first = link.distance > 0 and i or first
  end
  for step = 0, #path.chain - 1 do
    local link = path.chain[(first - 1 - step) % #path.chain + 1]
    links[step + 1] = { address = bina.hex(link.address), mnemonic = link.mnemonic, latency = link.latency }
    links[step + 1].through, links[step + 1].distance = link.through, link.distance
  end
  return links
end

---FLOP per cycle with nothing but full-width FMAs.
---@param model cqa.Model
---@param element integer bytes
---@return number
function detail.peak_flop(model, element)
  local bits = model.settings["vector-bits"]
  local register = ({ [128] = "x", [256] = "y" })[bits] or "z"
  local cycles = 0
  for _, uop in ipairs(model:cost("vfmadd231pd", ("R,R,R"):gsub("R", register)).uops or {}) do
    local ports = 0
    for bit = 0, #model.ports - 1 do
      ports = ports + (uop.ports >> bit & 1)
    end
    cycles = math.max(cycles, uop.count * uop.hold / ports)
  end
  return 2 * bits / 8 / element / (cycles > 0 and cycles or 1)
end

---@param record table
---@param analyst cqa.Analyst
---@param path cqa.Path
---@param counts cqa.Counts
---@param binary? bina.Binary
function detail.add(record, analyst, path, counts, binary)
  record.listing, record.chain, record.pressure, record.counts = listing(analyst, path, binary), chain(path), {}, {}
  for i, port in ipairs(analyst.model.ports) do
    record.pressure[port] = rounded(path.pressure[i])
  end
  for key, count in pairs(counts) do
    record.counts[key] = rounded(count)
  end
  local bytes = counts.bytes_loaded + counts.bytes_stored
  record.intensity = bytes > 0 and rounded(counts.flop / bytes) or nil
  if counts.element > 0 and record.cycles > 0 then
    record.peak_share =
      rounded(counts.flop / record.cycles / detail.peak_flop(analyst.model, math.min(counts.element, 8)))
  end
end

---@param estimate cqa.Estimate
---@return table<string, number> cycles for the work of one present iteration
function detail.what_ifs(estimate)
  local width = estimate.analyst.model.settings["vector-bits"] // 8
  local edits = {
    clean = { clean = true },
    fp_vectorized = { widen = width },
    fully_vectorized = { widen = width, integers = true },
    no_recurrence = { independent = true },
  }
  local cycles = { next_bottleneck = rounded(estimate:next_bottleneck()) }
  for name, edit in pairs(edits) do
    cycles[name] = rounded(math.min(estimate:what_if(edit), estimate.cycles))
  end
  return cycles
end

return detail
