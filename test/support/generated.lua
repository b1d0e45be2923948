-- Object files with one function `f` of any size, to show that the analyses scale.
local support = require("test.support")

local generated = {}

local function assemble(name, body)
  return support.build(
    support.write(name .. ".s", (".type f, @function\nf:\n%s\nret\n.size f, . - f\n"):format(body)),
    "-c"
  )
end

--- One loop around a chain of if statements.
function generated.many_blocks(count)
  local diamond = "cmp %esi, (%rdi)\njl 1f\nadd %edx, %eax\n1:\n"
  return assemble("blocks" .. count, "top:\n" .. diamond:rep(count // 2) .. "add $8, %rdi\ndec %ecx\njnz top")
end

--- A loop in which each of many steps changes %rsi its own way and may go on to the one latch.
function generated.wide_merge(count)
  local steps = {}
  for step = 1, count do
    steps[step] = ("add $%d, %%rsi\ncmp $%d, %%edx\nje latch\n"):format(step, step)
  end
  local latch = "latch: add (%rdi), %eax\nadd (%rsi), %eax\nadd $8, %rdi\ndec %ecx\njnz top"
  return assemble("merge" .. count, "top:\n" .. table.concat(steps) .. latch)
end

function generated.deep_nest(depth)
  local heads, tails = {}, {}
  for level = 1, depth do
    heads[level] = ("head%d: movl $9, -%d(%%rsp)\n"):format(level, 8 * level + 8)
    tails[depth - level + 1] = ("decl -%d(%%rsp)\njnz head%d\n"):format(8 * level, level)
  end
  return assemble("nest" .. depth, table.concat(heads) .. "add (%rdi), %eax\nadd $8, %rdi\n" .. table.concat(tails))
end

return generated
