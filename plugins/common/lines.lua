--- Iterates over the lines of a text file that a person saved: trimmed, and without blank ones or `#` comments. With
--- each comes a function that ends the run with a complaint about that line.
---@param path string
---@return fun(): string?, fun(problem: string)
return function(path)
  local content, problem = bina.sys.read(path)
  bina.check(content, ("cannot read %s"):format(problem or path))
  assert(content)
  if content:find("\0", 1, true) then
    bina.fail("%s is not plain text; if it is UTF-16, save it as UTF-8", path)
  end
  local lines, number =
    (content:gsub("^\239\187\191", ""):gsub("\194\160", " "):gsub("\r\n?", "\n") .. "\n"):gmatch("([^\n]*)\n"), 0
  local function complain(what)
    bina.fail("%s:%d: %s", path, number, what)
  end
  return function()
    for line in lines do
      number = number + 1
      local first = line:find("%S")
      if first and line:sub(first, first) ~= "#" then
        return line:match(".*%S", first), complain
      end
    end
    return nil, complain
  end
end
