-- What each release stored must open in this one. scripts/dev/freeze-results adds a release.
local support = require("test.support")

for archive in support.output("ls test/fixtures/stored/*.tar.gz"):gmatch("[^\n]+") do
  describe("the results of " .. bina.sys.basename(archive), function()
    local root = support.path(bina.sys.basename(archive))
    support.output(("mkdir %s && tar -C %s -xzf %s"):format(root, root, archive))
    local folder = root .. "/results"

    for _, name in ipairs(bina.sys.list(folder)) do
      local module = name:match("^(.*)%.json$")
      if module then
        it("show the same loops and totals in " .. module, function()
          local stored, shown =
            bina.json.decode(support.read(folder .. "/" .. name)), support.json({ "-m", module, folder })
          for _, key in ipairs({ "instructions", "samples", "total", "threads", "cpu_seconds" }) do
            assert.same(stored[key], shown[key])
          end
          assert.same(
            support.list(bina.each(stored.loops or {}), "id"),
            support.list(bina.each(shown.loops or {}), "id")
          )
          for key in pairs(stored) do
            assert(shown[key] ~= nil or key == "report", key)
          end
        end)
      end
    end

    it("make a whole report", function()
      assert.same({}, support.json({ "-m", "report", "-o", root .. "/report.html", folder }).left_out)
    end)

    it("hold a processor model that still loads", function()
      local model = support.output(("ls %s/*/0/*.cpu"):format(folder)):match("[^\n]+")
      assert.is_true(support.json({ "-m", "cqa", "--uarch", model, "-f", "walk", folder }).loops[1].cycles >= 1)
    end)
  end)
end
