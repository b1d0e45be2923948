-- Runs busted inside bina, so that specs have the Lua API: bina test/busted.lua SPEC [busted's options]
package.path = "./?.lua;./?/init.lua;" .. package.path
table.insert(arg, 1, "--output=TAP")

local exit = os.exit
function os.exit(status) -- luacheck: ignore
  require("test.support").clean_up()
  exit(status, true)
end

require("busted.runner")({ standalone = false })
os.exit(0)
