local support = require("test.support")

--- What is left of an instruction's text once the notes and the spacing that the two tools differ in are gone.
local function essence(text)
  text = text:gsub("%s*#.*", ""):gsub("%s+", " "):gsub(" $", "")
  local branch, target = text:match("^(.-) 0?x?(%x+) <")
  text = branch and ("%s 0x%s"):format(branch, target) or text
  -- objdump writes a negative offset from rip as a huge one in Intel syntax.
  return (text:gsub("rip%+(0xffff%x+)", function(offset)
    return ("rip-0x%x"):format(-tonumber(offset))
  end))
end

local function listing(command)
  local texts = {}
  for address, text in support.output(command):gmatch("\n *(%x+):\t([^\n]*)") do
    texts[address] = text
  end
  return texts
end

--- Returns how many instructions agree, and the first difference for each mnemonic.
local function compare(path, syntax)
  local theirs = listing({ "objdump", "-d", "-z", "--no-show-raw-insn", "-M", syntax, path })
  local ours = listing({ support.bina, "-m", "disasm", "--no-bytes", "--no-debug", "--syntax", syntax, path })
  local same, differences = 0, {}
  for address, text in pairs(theirs) do
    local mine = ours[address] or "(missing)"
    if mine == "fwait" and text ~= mine then -- objdump merges it with the instruction that follows
      mine = ours[("%x"):format(tonumber(address, 16) + 1)]:gsub("^fn", "f")
    end
    if mine == text or essence(mine) == essence(text) then
      same = same + 1
    else
      differences[text:match("%S+")] = ("%s: %s  |  %s"):format(address, text, mine)
    end
  end
  return same, differences
end

describe("the listing", function()
  for _, syntax in ipairs({ "att", "intel" }) do
    for _, path in ipairs({ "libc.so.6", "libm.so.6", "libmvec.so.1" }) do
      it(("equals objdump's on %s in %s syntax"):format(path, syntax), function()
        local same, differences = compare(support.library(path), syntax)
        assert.same({}, differences)
        assert.is_true(same > 10000)
      end)
    end
  end

  it("equals objdump's on rarer forms", function()
    for _, syntax in ipairs({ "att", "intel" }) do
      local same, differences = compare(support.build("forms.S", "-shared -nostdlib"), syntax)
      assert.same({}, differences)
      assert.is_true(same > 40)
    end
  end)

  it("interleaves source lines, and names targets", function()
    local out = support.output({ support.bina, "-m", "disasm", "-f", "main", support.build("nests.c") })
    assert.matches("<main>:", out, 1, true)
    assert.matches("nests.c:%d+:  printf", out)
    assert.matches("call   0x%x+ <printf@plt>", out)
  end)

  it("gives the same text on any number of threads", function()
    local library = support.library("libm.so.6")
    local function on(threads)
      return support.output({ support.bina, "-m", "disasm", "--no-debug", "-j", threads, library })
    end
    assert.is_true(on(1) == on(5))
  end)

  it("gives a loop's instructions as records", function()
    local program = support.build("nests.c")
    local binary <close> = bina.open(program)
    local loop = binary:func("scale"):loops()()
    local records = support.json({ "-m", "disasm", "-l", loop.id, program }).instructions
    assert.same(support.list(loop:instructions(), "text"), support.list(bina.each(records), "text"))
  end)
end)
