-- The compilers and flags behind a binary, and the files that each built: bina compilers.lua BINARY
local files = {}
for fn in bina.open(arg[1]):functions() do
  local unit = fn.unit
  if unit then
    local producer = unit.producer or "(unknown)"
    files[producer] = files[producer] or {}
    files[producer][unit.name] = true
  end
end
if not next(files) then
  bina.fail("%s has no debug information; build it with -g", arg[1])
end
for _, producer in ipairs(bina.keys(files)) do
  print(bina.text.clean(producer))
  for _, name in ipairs(bina.keys(files[producer])) do
    print("    " .. bina.text.clean(name))
  end
end
