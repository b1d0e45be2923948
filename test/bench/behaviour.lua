-- Every program of test/fixtures/behaviour, or those that are named, in every configuration and under every probe.
local behaviour = require("test.support.behaviour")

local passed, failed = 0, 0
for _, name in ipairs(arg[1] and arg or behaviour.programs()) do
  for _, config in ipairs(behaviour.configurations(name)) do
    local differences = behaviour.differences(name, config, behaviour.WAYS)
    for _, difference in ipairs(differences) do
      print(("FAIL %s [%s] %s"):format(name, table.concat(config, " "), difference))
    end
    passed, failed = passed + #behaviour.WAYS - #differences, failed + #differences
  end
end
print(("%d passed, %d failed"):format(passed, failed))
require("test.support").clean_up()
os.exit(failed == 0)
