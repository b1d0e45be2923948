local behaviour = require("test.support.behaviour")

describe("an instrumented program behaves as the original", function()
  for number, name in ipairs(behaviour.programs()) do
    local all = behaviour.configurations(name)
    -- The whole matrix is `make bench BENCH=behaviour`.
    local config = all[1 + number * 7 % math.max(#all, 1)]
    if config then
      it(("%s, %s"):format(name, table.concat(config, " ")), function()
        assert.same({}, behaviour.differences(name, config, behaviour.WAYS))
      end)
    end
  end
end)
