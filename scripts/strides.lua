-- Each array that an innermost loop walks, with its stride at each level of the nest: bina strides.lua BINARY [GLOB]
local rows = {}
for fn in bina.open(arg[1]):functions({ demangled = arg[2] or "*" }) do
  for loop in fn:loops({ innermost = true }) do
    for stream in loop:streams() do
      if stream.stride ~= 0 then
        local variable = loop:variable_of(stream)
        table.insert(
          rows,
          bina.describe(loop, {
            data = variable and variable.name,
            loads = stream.loads,
            stores = stream.stores,
            strides = table.concat(stream.strides, ", "),
          })
        )
      end
    end
  end
end
local columns =
  { { "id", "LOOP" }, { "source" }, { "data" }, { "loads" }, { "stores" }, { "strides", "BYTES, INNER FIRST" } }
print(table.concat(bina.text.table(columns, rows), "\n"))
