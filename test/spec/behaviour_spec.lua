local behaviour = require("test.support.behaviour")

describe("an instrumented program behaves as the original", function()
  it("where no known path reaches a return, so that preserved registers look dead", function()
    local config = { "gcc", "O2", "pie", "symbols", "ld" }
    assert.same({}, behaviour.differences("label_differences.c", config, { "--probe memory" }))
  end)
  for number, name in ipairs(behaviour.programs()) do
    local all = behaviour.configurations(name)
    -- The whole matrix is `make bench BENCH=behaviour`.
    local config = all[1 + number * 7 % math.max(#all, 1)]
    if config then
      it(("%s, %s"):format(name, table.concat(config, " ")), function()
        local ways = { behaviour.WAYS[1 + number % 2], "--probe memory", behaviour.WAYS[4 + number % 3] }
        assert.same({}, behaviour.differences(name, config, ways))
      end)
    end
  end
end)
