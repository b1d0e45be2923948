-- Whether one thread first touched the memory that several then work on, from samples of the page faults.
local categories = require("common.categories")
local stacks = require("sample.stacks")
local store = require("diagnose.store")

local first_touch = {}

local FEWEST_SAMPLES, SERIAL, LEAST_SHARE = 32, 0.9, 0.1
local REMOTE_COST = 1.3 -- how much longer a streaming loop usually takes with all of its pages on one node

---@param sums table<any, number>
---@return any key, number value
local function largest(sums)
  local best, most = nil, 0
  for key, value in pairs(sums) do
    if value > most then
      best, most = key, value
    end
  end
  return best, most
end

---@param part bina.Part
---@return sample.Place? where most faults were, if one thread took nearly all
---@return sample.Thread?
---@return number? its share
local function serial_toucher(part)
  local by_thread, by_code, places, total = {}, {}, {}, 0
  for stack in stacks.resolve(bina.each({ require("sample.stored").load(part, "diagnose.faults") })) do
    local _, position = categories.of_stack(stack.places)
    local place = stack.places[position]
    local code = place and (place.loop or place.instruction)
    if code then
      by_thread[stack.thread], by_code[code] =
        (by_thread[stack.thread] or 0) + stack.count, (by_code[code] or 0) + stack.count
      places[code], total = place, total + stack.count
    end
  end
  local thread, most = largest(by_thread)
  if total >= FEWEST_SAMPLES and most >= SERIAL * total then
    return places[largest(by_code)], thread, most / total
  end
end

---@param ctx bina.Context
---@param loops diagnose.Loop[]
---@return bina.Finding?
function first_touch.finding(ctx, loops)
  local share, hottest = 0, nil
  for _, each in ipairs(loops) do
    if each.threads >= 1.5 and each.level == "L3" then
      share, hottest = share + each.share, hottest or each
    end
  end
  if not hottest or share < LEAST_SHARE or not store.load(ctx.parts[1]).has_faults then
    return nil
  end
  local place, thread, touched = serial_toucher(ctx.parts[1])
  return place
    and thread
    and touched
    and {
      id = "serial-first-touch",
      at = place.loop or place.instruction,
      object = place.owner.object,
      title = "one thread first touches the memory that several use",
      why = ("thread %d takes %s of the page faults, mostly here; %.0f threads then sweep memory in %s"):format(
        thread.thread,
        bina.text.percent(touched),
        hottest.threads,
        bina.text.source(hottest.loop) or hottest.loop.id
      ),
      fix = "fill the arrays in a parallel loop, with the same static schedule as the loops that use them; "
        .. "`bina -m numa` names each array",
      share = share,
      saves = share * (1 - 1 / REMOTE_COST),
      gain = REMOTE_COST,
      basis = "typical",
    }
end

return first_touch
