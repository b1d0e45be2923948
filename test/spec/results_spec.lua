local support = require("test.support")
local cli = support.cli

-- A module on a run that stores its program's arguments.
local MODULE = [[return {
  findings = { seen = "It ran." },
  record = function(ctx, part)
    local _, _, status = os.execute(table.concat(ctx.command, " "))
    part:store("tally", { word = ctx.command[3] })
    return status
  end,
  run = function(ctx)
    for _, part in ipairs(ctx.parts) do
      ctx:emit("parts", { rank = part.rank, word = part:load("tally").word, functions = ctx.binary.function_count })
    end
    ctx:finding({ id = "seen" })
  end,
}]]

describe("a result folder", function()
  local module, program, count, folder = support.write("tally.lua", MODULE), support.path("app"), 0, nil

  local function run(word, env)
    return cli({ "-m", module, "-o", folder, "--", program, "0", word, env = env })
  end

  local function shown(...)
    return support.list(bina.each(support.json({ "-m", module, ... }).parts), "word")
  end

  before_each(function()
    count = count + 1
    folder = support.path("results" .. count)
    support.output({ "cp", support.build("nests.c"), program })
  end)

  it("gets a numbered run each time, and a link to the newest records", function()
    local result = run("first")
    assert.matches("^%S+ %d+\n$", result.out)
    assert.matches("first", result.err)
    run("second")
    assert.equal("2/tally.json", bina.sys.readlink(folder .. "/tally.json"))
    assert.same(support.json({ "-m", module, folder }), bina.json.decode(support.read(folder .. "/tally.json")))
    assert.same(
      { { "second" }, { "first" }, { "first", "second" } },
      { shown(folder), shown(folder .. "/1/"), shown("--merge", folder) }
    )
  end)

  it("passes the program's status on, and gives 1 for --fail-on", function()
    assert.equal(5, cli({ "-m", module, "-o", folder, "--fail-on", "seen", "--", program, "5" }).status)
    assert.equal(1, cli({ "-m", module, "-o", folder, "--fail-on", "seen", "--", program, "0" }).status)
    assert.equal(1, cli({ "-m", module, "-o", folder, "--", program .. "-missing" }).status)
  end)

  it("keeps each build apart, and opens after a rebuild", function()
    run("old")
    local before = support.json({ "-m", module, folder })
    support.output({ "cp", support.build("spin.c", "-O1 -fopenmp -lm"), program })
    assert.same(before, support.json({ "-m", module, folder }))
    run("new")
    assert.same({ "new" }, shown("--merge", folder))
    assert.same(before, support.json({ "-m", module, folder .. "/1" }))
  end)

  it("touches no file that bina did not write", function()
    bina.sys.make_folders(folder .. "/1")
    bina.sys.write(folder .. "/1/notes.txt", "mine")
    bina.sys.write(folder .. "/tally.json", "mine")
    assert.matches("not bina's", run("word").err)
    assert.same({ "mine", { "notes.txt" } }, { support.read(folder .. "/tally.json"), bina.sys.list(folder .. "/1") })
    assert.same({ "word" }, shown(folder))
  end)

  it("refuses a newer format, and names a module that has no run", function()
    run("word")
    assert.matches("holds no sample run", cli({ "-m", "sample", folder }).err)
    bina.sys.write(folder .. "/1/0/part.json", '{"format":99}')
    assert.matches("newer bina", cli({ "-m", module, folder }).err)
  end)

  it("gives the right result or one line, whichever byte of it is damaged", function()
    run("word")
    math.randomseed(5)
    for _, name in ipairs({ "part.json", "tally.json" }) do
      local path = folder .. "/1/0/" .. name
      local whole = support.read(path)
      for _ = 1, 25 do
        local at = math.random(#whole)
        bina.sys.write(path, whole:sub(1, at - 1) .. string.char(math.random(32, 126)) .. whole:sub(at + 1))
        local result = cli({ "-m", module, "--json", folder })
        assert(
          result.status == 0 and result.out:find('"word":"word"') or result.err:find("^bina: [^\n]*\n$"),
          result.err
        )
      end
      bina.sys.write(path, whole)
    end
  end)

  it("gives the ranks of a job one run, however they race", function()
    local rank = "PMI_SIZE=6 PMI_RANK=$r PMI_JOBID=$j %s -m %s -o %s -- %s 0 job$j"
    local result = support.run(
      ("for r in 0 1 2 3 4 5; do for j in 1 2; do " .. rank .. " & done; done; wait"):format(
        support.bina,
        module,
        folder,
        program
      )
    )
    assert.equal(2, select(2, result.err:gsub("RANK", "")))
    for number = 1, 2 do
      local words = shown(folder .. "/" .. number)
      assert.equal(words[1]:rep(6), table.concat(words))
    end
  end)

  it("says when ranks are missing", function()
    run("alone", { OMPI_COMM_WORLD_RANK = 1, OMPI_COMM_WORLD_SIZE = 4 })
    assert.matches("1 of 4 ranks", cli({ "-m", module, folder }).err)
  end)
end)
