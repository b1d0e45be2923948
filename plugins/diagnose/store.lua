-- The one run behind a diagnosis: sampled, with loop trips counted, and traced in bursts.
local native = require("diagnose.native")
local ran = require("cqa.ran")
local streams = require("common.streams")

local store = {}

local FORMAT, BURST_PERIOD, BURST_BYTES = 1, 0.04, 512 << 10
local FAULTS = { faults = 8, stack_size = 2048 }

-- Libraries for networks, secrets, text, compression, images and scripts, of which large programs pull in dozens.
local UTILITIES = "crypto.* ssl.* gnutls* nettle* hogweed* gcrypt* gpg-* p11-* tasn1* krb5* k5* gssapi* sasl2* ssh* "
  .. "curl* nghttp* rtmp* ldap* lber* idn2* psl.* unistring* icu* xml2.* expat* X11.* xcb* jpeg.* png* tiff.* "
  .. "z.so* zstd.* lzma.* bz2.* brotli* gmp.* python* ibverbs* rdmacm* nl-* mlx* efa.* infinipath* udev.*"

---Rewriting takes seconds for a large library, so those that get no advice are sampled as they are.
---@return string a glob for the names of all other objects
local function objects_to_probe()
  local kinds = require("common.categories").LIBRARIES
  return ("!(mca_*.so|lib@(%s))"):format(
    (table.concat({ kinds.mpi, kinds.math, kinds.io, UTILITIES }, " "):gsub(" ", "|"))
  )
end

---@class diagnose.Stored
---@field format integer
---@field frequency number of the core, in cycles a second
---@field trips table<string, diagnose.Trips> by object and header
---@field branches table<string, diagnose.Branch> by object and block, in the objects that were sampled
---@field threads integer
---@field nodes integer of the machine
---@field has_faults boolean page faults were sampled, in several threads

---@param record { object: string, header: string } a row of a table of loops
---@return string
function store.key_of(record)
  return record.object .. " " .. record.header
end

---Only loops that were sampled can matter, so only their counts are kept.
---@param ctx bina.Context
---@param part bina.Part
---@param run userdata
---@param outcome bina.Outcome
---@return table<string, diagnose.Trips>
local function sampled_trips(ctx, part, run, outcome)
  local trips, positions = bina.json.object({}), {}
  for position, object in ipairs(outcome.objects) do
    positions[object.path] = position
  end
  for _, record in ipairs(ctx:call("sample", { options = { ["function"] = false, loop = false } }).loops) do
    local loop = positions[record.object] and ran.loop_of({ part }, record)
    trips[store.key_of(record)] = loop and native.trips(run, positions[record.object], loop) or nil
  end
  return trips
end

---@param samples { object: integer, address: integer, executed: integer, taken: integer, missed: integer }[]
---@param outcome bina.Outcome
---@param part bina.Part
---@return table<string, diagnose.Branch> added up over the threads
local function branches_of(samples, outcome, part)
  local sums = bina.json.object({})
  for _, sample in ipairs(samples) do
    local object = outcome.objects[sample.object].path
    if part:has_copy(object) then
      local key = store.key_of({ object = object, header = bina.hex(sample.address) })
      sums[key] = sums[key] or {}
      streams.add(sums[key], sample, { "executed", "taken", "missed" })
    end
  end
  return sums
end

---@param message string
local function progress(message)
  if bina.sys.isatty(io.stderr) then
    io.stderr:write("bina: ", message, "\n")
  end
end

---@param ctx bina.Context
---@param part bina.Part
---@return integer status
function store.record(ctx, part)
  require("cqa.uarch").keep(ctx, part)
  local memory <close>, finish_memory = require("memprof.store").begin(ctx, { reuse = "sampled", bank_bytes = 0 })
  local sampler <close> = require("sample.native").new({})
  local faults <close> = require("sample.native").new(FAULTS)
  local stored = { format = FORMAT, frequency = require("calibrate.native").frequency() }
  stored.nodes = require("common.topology").read().nodes
  progress("running " .. bina.text.clean(ctx.command[1]) .. " once: sampled, with loops counted and bursts traced")
  local outcome, results, branches = streams.run(ctx, part, {
    analyses = { memory, native.counter() },
    addresses = true,
    follows_data = true,
    only = objects_to_probe(),
    key = "diagnose",
    samplers = { sampler, faults },
    burst_period = BURST_PERIOD,
    burst_bytes = BURST_BYTES,
    inspect = function(run, ended)
      progress("modelling the loops that took time")
      require("sample.stored").save(part, sampler:finish())
      stored.trips, stored.threads = sampled_trips(ctx, part, run, ended), #ended.threads
    end,
  })
  finish_memory(part, outcome, results)
  local faulted = stored.threads > 1 and faults:finish()
  if faulted then
    require("sample.stored").save_as("diagnose.faults", part, faulted)
  end
  stored.branches, stored.has_faults = branches_of(branches, outcome, part), faulted and true or false
  part:store("diagnose.run", stored)
  return outcome.status
end

---@param part bina.Part
---@return diagnose.Stored
function store.load(part)
  local stored = part:load("diagnose.run")
  if type(stored) ~= "table" or stored.format ~= FORMAT then
    bina.fail("%s is not in a format that this bina knows; a newer one may", part:file("diagnose.run.json"))
  end
  return stored
end

return store
