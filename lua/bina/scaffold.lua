-- bina --new-plugin: writes a small plugin that works, to start from.
local scaffold = {}

local sys = bina.sys

local LUA = [[
-- bina -m ./NAME.lua BINARY
return {
  summary = "the size of each loop",
  options = { max = { default = 200, help = "the most instructions that a loop should have" } },
  tables = {
    { "loops", sort = "instructions", columns = { { "id", "LOOP" }, { "source" }, { "instructions" } } },
  },
  findings = { ["large-loop"] = "The loop has so many instructions that it may not fit the uop cache." },
  run = function(ctx)
    for loop in ctx:loops() do
      local count = loop.instruction_count
      ctx:emit("loops", bina.describe(loop, { instructions = count }))
      if loop.innermost and count > ctx.options.max then
        ctx:finding({ id = "large-loop", at = loop, why = count .. " instructions", fix = "split the loop" })
      end
    end
  end,
}
]]

local C = [[
/* make && bina -m ./NAME.so BINARY */
#include <bina.h>
#include <stdlib.h>

static int run(bina_ctx *ctx) {
    long least = atol(bina_option_value(ctx, "min"));
    size_t count;
    const bina_loop *const *loops = bina_selected_loops(ctx, &count);
    for (size_t i = 0; i < count; i++) {
        if (loops[i]->block_count < least) continue;
        char id[1024];
        bina_loop_id(loops[i], id, sizeof id);
        bina_begin(ctx, "loops");
        bina_put_text(ctx, "id", id);
        bina_put_integer(ctx, "blocks", loops[i]->block_count);
        bina_end(ctx);
    }
    return 0;
}

static const bina_option options[] = {{"min", "the fewest blocks to report", "1"}, {}};

const bina_plugin bina_plugin_entry = {
    .abi = BINA_ABI, .summary = "the blocks of each loop", .options = options, .run = run};
]]

local MAKEFILE = [[
CFLAGS ?= -O2 -g -Wall

NAME.so: NAME.c
	$(CC) -std=c23 $(CFLAGS) -I HEADERS -shared -fPIC -o $@ $<
]]

---@param path string
---@param language string
function scaffold.write(path, language)
  local name = sys.basename(path)
  if not name:find("^[%w_][%w_-]*$") then
    bina.misuse("--new-plugin takes a name of letters, digits, '_' and '-'")
  elseif language ~= "lua" and language ~= "c" then
    bina.misuse("--lang is lua or c, not '%s'", language)
  end
  local target = language == "lua" and path .. ".lua" or path
  if sys.stat(target) or sys.readlink(target) then
    bina.fail("%s exists already; choose another name", target)
  end
  local words = { NAME = name, HEADERS = sys.quote(bina.home .. "/include"):gsub("%$", "$$") }
  local shown = sys.quote(target:find("/") and target or "./" .. target)
  if language == "lua" then
    sys.write(target, (LUA:gsub("%u+", words)))
    print(("Wrote %s. Try it:\n  bina -m %s BINARY"):format(target, shown))
    return
  end
  sys.make_folders(target)
  sys.write(("%s/%s.c"):format(target, name), (C:gsub("%u+", words)))
  sys.write(target .. "/Makefile", (MAKEFILE:gsub("%u+", words)))
  print(("Wrote %s/. Try it:\n  make -C %s && bina -m %s/%s.so BINARY"):format(target, shown, shown, name))
end

return scaffold
