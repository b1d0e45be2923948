-- Fuzzes the readers of result folders and model files. FUZZ_RUNS=N FUZZ_SEED=S tries more than the usual few.
local support = require("test.support")

local RUNS, SEED = tonumber(os.getenv("FUZZ_RUNS")) or 8, tonumber(os.getenv("FUZZ_SEED")) or 1
local trap = support.path("executed")
local CODE = { ("os.execute('touch %s')"):format(trap), ("$(touch %s)"):format(trap), "%s%n", "../../..", "" }
local NUMBERS = { 0, -1, 1, 2, 0.5, 255, 65536, 1 << 31, 1 << 32, 1 << 53, math.maxinteger, math.mininteger, 1e300 }

local function any_of(list)
  return list[math.random(#list)]
end

local function changed_bytes(content)
  local at, how = math.random(#content + 1), math.random(4)
  local new = how == 1 and string.char(math.random(0, 255)) or how == 2 and ("\255"):rep(math.random(9)) or "\0"
  return content:sub(1, at - 1) .. (how < 4 and new .. content:sub(at + #new) or "")
end

--- Goes down at random, so that a short list is hit as often as a long one.
local function change_within(value)
  local keys = bina.keys(value)
  local key = keys[1] and any_of(keys) or 1
  if type(value[key]) == "table" and math.random(6) > 1 then
    return change_within(value[key])
  end
  local is_alike = type(value[key]) == "number" and math.random(4) > 1
  value[key] = any_of(is_alike and NUMBERS or any_of({ NUMBERS, CODE, { {}, { {} }, true, bina.null } }))
end

local function changed_json(content)
  local value = bina.json.decode(content)
  change_within(value)
  return bina.json.encode(value)
end

local function changed_word(content)
  local starts = support.list(content:gmatch("%f[%w]()"))
  local at = starts[math.random(math.random(2) == 1 and #starts or math.min(#starts, 300))]
  return content:sub(1, at - 1)
    .. any_of(any_of({ NUMBERS, NUMBERS, CODE }))
    .. content:sub(content:match("[%w.]*()", at))
end

local function changed(path, content)
  local is_text = path:find("%.cpu$") or path:find("%.bb$")
  return (path:find("%.json$") and changed_json or is_text and math.random(8) > 1 and changed_word or changed_bytes)(
    content
  )
end

--- Runs bina with one file changed. It never crashes, hangs or executes what it reads.
local function with_damage(path, arguments)
  local whole = support.read(path)
  local damaged = changed(path, whole)
  bina.sys.write(path, damaged)
  local result = support.run({ "timeout", "60", support.bina, table.unpack(arguments) })
  bina.sys.write(path, whole)
  local at = 1
  while at <= #whole and whole:byte(at) == damaged:byte(at) do
    at = at + 1
  end
  result.story = ("%s, near %q: status %d, %s"):format(
    path,
    damaged:sub(math.max(at - 60, 1), at + 40),
    result.status,
    result.err
  )
  assert(result.status <= 2 and not result.err:find("Sanitizer") and not result.err:find("runtime error"), result.story)
  assert.is_nil(bina.sys.stat(trap))
  return result
end

local function assert_clear(result)
  assert(result.status == 0 or result.err:find("^bina: [^\n]*\n$"), result.story)
end

describe("a damaged", function()
  local archive = support.output("ls test/fixtures/stored/*.tar.gz | tail -1"):match("[^\n]+")
  support.output({ "tar", "-C", support.path(""), "-xzf", archive })
  local folder = support.path("results")

  before_each(function()
    math.randomseed(SEED)
  end)

  for _, name in ipairs(bina.sys.list(folder)) do
    local module = name:match("^(.*)%.json$")
    if module then
      local run = folder .. "/" .. bina.sys.dirname(bina.sys.readlink(folder .. "/" .. name))
      local part, show = run .. "/0/part.json", { "-m", module, "-v", run }

      it("description of a " .. module .. " run gives a result or one line", function()
        for _ = 1, RUNS do
          assert_clear(with_damage(part, show))
        end
      end)

      -- The checksums would refuse every change, so they are taken away, as a forger would.
      it("file of a " .. module .. " run does no harm", function()
        local stored, files = bina.json.decode(support.read(part)), {}
        for _, file in ipairs(bina.keys(stored.checksums)) do
          files[#files + 1] = not file:find("%.csv$") and run .. "/0/" .. file or nil
        end
        stored.checksums = nil
        bina.sys.write(part, bina.json.encode(stored))
        for _ = 1, 2 * RUNS do
          with_damage(any_of(files), show)
        end
      end)
    end
  end

  it("model file gives a result or one line", function()
    local model =
      support.write("model.cpu", support.read(support.output("ls " .. folder .. "/*/0/*.cpu"):match("[^\n]+")))
    local program = support.build("cqa/pic.c", "-O3 -g -fopenmp -lm")
    for _ = 1, 5 * RUNS do
      assert_clear(with_damage(model, { "-m", "cqa", "--uarch", model, program }))
    end
  end)
end)
