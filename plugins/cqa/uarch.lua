-- Chooses the processor model: the one that the user names, this machine's calibration, or the nearest built-in one.
local model = require("cqa.model")
local native = require("cqa.native")

local uarch = {}

uarch.names =
  { "haswell", "skylake", "skylake-sp", "icelake-sp", "sapphirerapids", "zen2", "zen3", "zen4", "zen5", "knc" }

-- CPUID models of Intel's family 6. The second list of each core is only near it.
local INTEL = {
  haswell = { "3C 3F 45 46", "3D 47 4F 56" },
  skylake = { "4E 5E 8E 9E A5 A6", "" },
  ["skylake-sp"] = { "55", "66" },
  ["icelake-sp"] = { "6A 6C", "7D 7E 8C 8D A7" },
  sapphirerapids = { "8F CF", "AD AE" },
}

---@param vendor string
---@param family integer
---@param number integer the CPUID model
---@return string name, boolean exact
function uarch.identify(vendor, family, number)
  if vendor == "AuthenticAMD" or vendor == "HygonGenuine" then
    if family == 0x19 then
      return (number < 0x10 or number >= 0x20 and number < 0x60) and "zen3" or "zen4", true
    end
    return family > 0x19 and "zen5" or "zen2", family == 0x1a and number < 0x50 or family == 0x17 and number >= 0x30
  end
  for name, models in pairs(vendor == "GenuineIntel" and family == 6 and INTEL or {}) do
    for i, list in ipairs(models) do
      if list:find(("%02X"):format(number), 1, true) then
        return name, i == 1
      end
    end
  end
  return vendor == "GenuineIntel" and (family == 6 and number > 0x8f or family > 15) and "sapphirerapids" or "haswell",
    false
end

---This machine's vendor, family and model, as one word.
---@return string
function uarch.host_key()
  local vendor, family, number = native.host()
  return ("%s-%d-%d"):format(vendor:gsub("%W", ""), family, number)
end

---Where `calibrate` keeps this kind of machine's model; nil if the user has no home folder.
---@return string?
function uarch.calibrated_path()
  local config, home = os.getenv("XDG_CONFIG_HOME") or "", os.getenv("HOME") or ""
  config = config:find("^/") and config or home ~= "" and home .. "/.config" or ""
  return config ~= "" and ("%s/bina/cpus/%s.cpu"):format(config, uarch.host_key()) or nil
end

---The built-in model of this machine, or the nearest one.
---@return cqa.Model
function uarch.built_in_host()
  local vendor, family, number, vector_bits = native.host()
  local name, exact = uarch.identify(vendor, family, number)
  local chosen = model.read(model.built_in(name))
  chosen.note = exact and "this machine"
    or ("the nearest to this machine, %s; `bina -m calibrate` fits it"):format(uarch.host_key())
  if vector_bits < chosen.settings["vector-bits"] then
    chosen:add(("vector-bits %d"):format(vector_bits))
  end
  return chosen
end

---@param choice? string what `--uarch` gave
---@param isa? string that of the binary
---@return cqa.Model
function uarch.load(choice, isa)
  choice = choice or isa == "knc" and "knc" or nil
  local calibrated = not choice and uarch.calibrated_path()
  if calibrated and bina.sys.type(calibrated) then
    local chosen = model.read(calibrated)
    chosen.note = "this machine, from " .. calibrated
    return chosen
  elseif not choice then
    return uarch.built_in_host()
  end
  for _, name in ipairs(uarch.names) do
    if name == choice:lower() then
      return model.read(model.built_in(name))
    end
  end
  if not bina.sys.type(choice) then
    bina.misuse("--uarch %s: no such model or file; the models are %s", choice, table.concat(uarch.names, ", "))
  end
  return model.read(choice)
end

local STORED = "processor.cpu"

---Stores the model with a run, so that the run shows the same on any machine.
---@param ctx bina.Context
---@param part bina.Part
function uarch.keep(ctx, part)
  bina.sys.write(part:file(STORED), table.concat(uarch.load(ctx.options.uarch).source, "\n") .. "\n")
end

---The model for a module's input: `--uarch`, else the one stored with the run, else this machine's.
---@param ctx bina.Context
---@param isa? string
---@return cqa.Model
function uarch.of(ctx, isa)
  local stored = not ctx.options.uarch and ctx.folder and ctx.parts[1]:files(STORED)[1]
  local chosen = uarch.load(stored or ctx.options.uarch, isa)
  chosen.note = stored and "stored with the run" or chosen.note
  return chosen
end

return uarch
