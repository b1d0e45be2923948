-- Knights Corner's decoding against tables of bytes and text from XED and Zydis.
-- make bench BENCH=knc ARGS="FILE.tsv..."; a row that a fourth column calls "rejected" is left out.
local bench = require("test.support.bench")
local support = require("test.support")

--- The mnemonic, registers, displacement, swizzle and conversion, which are the same in any syntax.
local function essence(text)
  local parts = { (text:match("%w+"):gsub("^(vp?cmp).*", "%1"):gsub("^kortestd", "kortest")) }
  for _, pattern in ipairs({ "zmm%d+", "%f[%w]k[1-7]", "[+-]0x%x+%]", "{[abcd]+}", "{[su]?[if]%a+%d+}" }) do
    for part in text:gmatch(pattern) do
      parts[#parts + 1] = part ~= "{dcba}" and part:lower():gsub("sint", "int") or nil
    end
  end
  -- XED prints no swizzle beside an immediate, though the encoding has one.
  if text:find("^vgetmantpd") or text:find("^vrndfxpntpd") or text:find("^vcvtfxpntpd2udq") then
    parts[#parts] = parts[#parts]:find("^{[abcd]+}") and "" or parts[#parts]
    return (table.concat(parts, " "):gsub(" $", ""))
  end
  -- A prefetch ignores its mask and its conversion.
  return (parts[1]:find("prefetch") or parts[1]:find("pf%d") or parts[1]:find("clevict")) and parts[1]
    or table.concat(parts, " ")
end

for _, path in ipairs(arg) do
  local rows, source = {}, { ".type f, @function\nf:" }
  for line in io.lines(path) do
    local hex, text = line:match("^(%x+)\t([^\t]*)")
    if hex and not line:find("\trejected") then
      rows[#rows + 1], source[#source + 1] = { hex, text }, ".byte " .. hex:gsub("..", "0x%0,"):sub(1, -2)
    end
  end
  local object =
    support.build(support.write(#rows .. ".s", table.concat(source, "\n") .. "\nret\n.size f, . - f\n"), "-c")
  support.output("elfedit --output-mach k1om " .. object)
  local binary <close> = bina.open(object)
  local address, wrong = 0, 0
  for _, row in ipairs(rows) do
    local insn = binary:instruction_at(address)
    if not (insn and 2 * insn.size == #row[1] and essence(insn.intel) == essence(row[2])) then
      wrong = wrong + 1
      print(row[1], row[2], insn and insn.intel)
    end
    address = address + #row[1] // 2
  end
  bench.report(("%s: of %d rows, these differ"):format(bina.sys.basename(path), #rows), wrong, 0)
end
support.clean_up()
