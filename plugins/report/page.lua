-- Writes the report: the page's script and style, an index that loads at once, and chunks of code that load on demand.
local code = require("report.code")
local gather = require("report.gather")
local native = require("report.native")

local page = {}

local CHUNK_SIZE = 1 << 17

-- The policy keeps the page off the network, whatever a name in the binary holds.
local HEAD = [[<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="bina">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:">
<link rel="icon" href="data:,">
<title>bina</title>
]]

--- Whether a file is a report that may be replaced.
---@param path string
---@return boolean
function page.is_report(path)
  local file <close> = io.open(path)
  return file ~= nil and (file:read(#HEAD) or ""):find('content="bina"', 1, true) ~= nil
end

---@param name string
---@return string
local function asset(name)
  local content = bina.sys.read(("%s/plugins/report/%s"):format(bina.home, name))
  return bina.check(content, "this bina was built without the browser report; install npm, and build it again")
end

---@class report.Chunks
---@field file bina.NewFile
---@field pending string[]
---@field size integer
---@field count integer
local Chunks = {}
Chunks.__index = Chunks

---@param id string
---@param json string
function Chunks:write(id, json)
  self.file:write('<script type="text/plain" id="', id, '">', native.pack(json), "</script>\n")
end

function Chunks:flush()
  if #self.pending > 0 then
    self:write("chunk" .. self.count, "[" .. table.concat(self.pending, ",") .. "]")
    self.pending, self.size, self.count = {}, 0, self.count + 1
  end
end

--- Stores a value, and returns its chunk and its position there, both from 0.
---@param value any
---@return integer[]
function Chunks:add(value)
  local json, place = bina.json.encode(value), { self.count, #self.pending }
  self.pending[#self.pending + 1], self.size = json, self.size + #json
  if self.size > CHUNK_SIZE then
    self:flush()
  end
  return place
end

--- Writes the report on a module's input.
---@param ctx bina.Context
---@param path string
---@param given? table<string, table> the records of modules that the caller has already
---@return { bytes: integer, left_out: string[] }
function page.write(ctx, path, given)
  local script, style = asset("page.js"), asset("page.css")
  local index = gather.index(ctx, given or {})
  local file <close> = bina.sys.create(path)
  local chunks = setmetatable({ file = file, pending = {}, size = 0, count = 0 }, Chunks)
  file:write(HEAD, "<style>", style, "</style>\n<body><noscript>This report needs JavaScript.</noscript>\n")
  code.add(ctx, index, chunks)
  gather.trim(ctx, index)
  chunks:flush()
  chunks:write("index", bina.json.encode(index))
  file:write("<script>", script, "</script>\n")
  local bytes = file.file:seek() or 0
  file:commit()
  return { bytes = bytes, left_out = index.left_out }
end

return page
