-- Hints about the order in which a loop walks its data.
local Site = require("cqa.site")
local levels = require("cqa.levels")

local PAGE = 4096

---The cycles at a level of the cache if some streams moved only the bytes given.
---@param site cqa.Site
---@param level string
---@param core number
---@param bytes_of fun(stream: bina.Stream): number
---@return number
local function cycles_moving(site, level, core, bytes_of)
  local moved = { read = 0, updated = 0, written = 0, streamed = 0, far_lines = 0 }
  for _, stream in ipairs(site.arrays) do
    local kind = stream.stores == 0 and "read" or stream.loads == 0 and "written" or "updated"
    moved[kind] = moved[kind] + bytes_of(stream)
  end
  local blocking = levels.blocking(site.settings, site.counts) * core / site.cycles
  return levels.cycles(site.estimate.analyst, level, core, moved --[[@as cqa.Traffic]], blocking)
end

---@param loop bina.Loop
---@return boolean whether Fortran's run time allocates and frees around its inner loops
local function holds_temporary(loop)
  local called = {}
  for _, call in ipairs(Site.calls_in(loop)) do
    called[call.name or ""] = true
  end
  return called.malloc and called.free or false
end

---@param site cqa.Site
---@return boolean
local function only_copies(site)
  return site.counts.flop == 0 and site.counts.stores > 0 and site.counts.loads > 0 and #site.arrays == 2
end

---The members of a structure that a stream uses, where the code shows how far each lies from a parameter.
---@param site cqa.Site
---@param stream bina.Stream
---@return string
local function members_text(site, stream)
  local loop, offsets, names = site.loop, {}, {}
  local is_near_entry = loop.depth == 1 and loop.address - loop.func.address < 128
  local variable = is_near_entry and stream.origin == "argument" and loop:variable_of(stream)
  for _, row in ipairs(variable and site.estimate.analyst:loop(loop, true).main.listing or {}) do
    offsets[row.address] = row.offset
  end
  for _, access in ipairs(stream.accesses) do
    local offset = variable and offsets[access.instruction.address]
    local name = variable
      and offset
      and offset < PAGE / 2
      and loop.binary:member_path(variable.type, offset):match("%.([%w_]+)$")
    if name and not names[name] then
      names[#names + 1], names[name] = "`" .. name .. "`", true
    end
  end
  return names[1] and (" (%s)"):format(table.concat(names, ", ")) or ""
end

---@type cqa.Hint[]
return {
  {
    id = "loop-order",
    level = "gain",
    title = "the inner loop walks across the rows of its arrays",
    explain = "C keeps the last index of an array together in memory, and Fortran the first. An inner loop over "
      .. "another index uses one element of each cache line that it fetches, and cannot be vectorized.",
    example = {
      before = [[
void f(int n, double (*y)[520], double (*x)[520]) {
    for (int j = 0; j < n; j++)
        for (int i = 0; i < n; i++) y[i][j] = 0.5 * y[i][j] + x[i][j];
}]],
      after = [[
void f(int n, double (*y)[520], double (*x)[520]) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) y[i][j] = 0.5 * y[i][j] + x[i][j];
}]],
      flags = "-O2",
    },
    check = function(site)
      local swap = not site.calling and site.misorder
      if not swap or site.short or not site.shape.countable or #Site.calls_in(swap.outer) > 0 then
        return nil
      elseif site.counts.width >= 32 and site.shape.carried[1] then
        return nil -- a tile of registers that sweeps a panel, on purpose
      end
      local stream, outer = swap.streams[1], swap.outer
      local names, first = site:names(swap.streams)
      local stride = stream.stride == "symbolic" and "a whole row" or ("%d B"):format(stream.stride)
      local conflict = type(stream.stride) == "number" and stream.stride % PAGE == 0
      local carries = site.cause == "recurrence"
      return {
        why = ("%s by %s in each iteration, and by %d B in the loop around it%s"):format(
          names and names .. (names:find(" and ") and " advance" or " advances") or "its accesses advance",
          stride,
          stream.strides[swap.level],
          conflict and "; at that stride all the lines also share one set of the cache" or ""
        ),
        fix = ("if no iteration needs a later one, swap it with the loop %s, so the %s index varies fastest"):format(
          outer.file and "at line " .. outer.line or "at " .. bina.hex(outer.address),
          site.build.fortran and "first" or site.build.language == "unknown" and "contiguous" or "last"
        ),
        before = site.estimate.levels.L3,
        cycles = cycles_moving(site, "L3", site.estimate:what_if({ independent = true }), function(each)
          local there = each.strides[swap.level]
          return type(there) == "number" and math.min(math.abs(there), 64) or 64
        end),
        basis = "data in L3",
        level = carries and "potential" or nil,
        data = first,
      }
    end,
  },
  {
    id = "strided-access",
    level = "gain",
    title = "the loop uses a small part of each element",
    explain = "A loop over an array of structures fetches whole cache lines for the few fields that it uses, and its "
      .. "values do not lie side by side as vectors need.",
    example = {
      before = [[
struct ion { double x, y, z, vx, vy, vz, charge, mass; };
void f(int n, struct ion *ions, double dt) {
    for (int i = 0; i < n; i++) ions[i].x += dt * ions[i].vx;
}]],
      after = [[
void f(int n, double *restrict x, const double *restrict vx, double dt) {
    for (int i = 0; i < n; i++) x[i] += dt * vx[i];
}]],
      n = 4096,
    },
    check = function(site)
      local traffic = site.estimate.traffic
      local sparse = site.counts.flop > 0
        and traffic.read + traffic.updated + traffic.written >= 24
        and not site.calling
        and traffic.indirect == 0
        and not site.short
        and not site.misorder
        and Site.those(site.arrays, function(stream)
          local stride = stream.stride
          local is_sparse = type(stride) == "number" and math.abs(stride) >= 3 * Site.used_bytes(stream)
          return is_sparse and site:always(stream.accesses[1].instruction)
        end)
      if not (sparse and sparse[1] and site.shape.countable) then
        return nil
      end
      local stream, names, first = sparse[1], site:names(sparse)
      local stride = math.abs(stream.stride --[[@as integer]])
      local is_column = stride / #stream.accesses > 512
      local widens = site.cause == "stride" and not site.shape.carried[1]
      local core = widens and site:cycles_vectorized() or site.cycles
      local flag = widens and not site.build:vectorizes() and site.build:clause("; then build with %s", { gcc = "-O3" })
      return {
        why = ("%s by %d B in each iteration, of which it uses %d%s"):format(
          names and names .. " advances" or "its accesses advance",
          stride,
          Site.used_bytes(stream),
          members_text(site, stream)
        ),
        fix = (
          is_column
            and "store the array with its indices in the other order, or copy the column once if it is used often"
          or site.build.fortran and "make this loop's index the array's first, or keep one array for each component"
          or "keep one array for each field (a structure of arrays), or move the fields "
            .. "that it uses to an array of their own"
        ) .. (flag or ""),
        before = site.estimate.levels.L2,
        cycles = cycles_moving(site, "L2", core, function(each)
          return type(each.stride) == "number" and Site.used_bytes(each) or 64
        end),
        basis = "data in L2",
        level = is_column and "potential" or nil,
        data = first,
      }
    end,
  },
  {
    id = "unknown-stride",
    level = "hint",
    title = "the stride is known only at run time",
    explain = "The compiler must make code for any stride. If it is mostly 1, a copy of the loop for that case is "
      .. "faster.",
    example = {
      before = [[
void f(int n, double *restrict y, const double *restrict x, double step) {
    for (long i = 0, s = (long)step; i < n; i++) y[i] = 2 * x[i * s] + 1;
}]],
      after = [[
void f(int n, double *restrict y, const double *restrict x) {
    for (long i = 0; i < n; i++) y[i] = 2 * x[i] + 1;
}]],
      flags = "-O2 -fno-tree-vectorize",
      fixed_flags = "-O3",
    },
    check = function(site)
      return site.cause == "unknown-stride"
        and {
          why = "an access advances by an amount that is in a register",
          fix = site.build.fortran and "if the array is contiguous, give the dummy argument the `contiguous` attribute"
            or "if the stride is mostly 1, test for that and write a loop for it",
          cycles = site:cycles_vectorized(),
          basis = "at stride 1",
        }
    end,
  },
  {
    id = "indirect-access",
    level = "hint",
    title = "addresses come from another array",
    explain = "Each element behind an index needs a load of its own, in a gather too, and no prefetcher foresees it.",
    example = {
      before = [[
void f(int n, float *restrict y, const float *restrict x, const int *restrict k) {
    for (int pass = 0; pass < 8; pass++)
        for (int i = 0; i < n; i++) y[i] += pass * x[k[i] & 255];
}]],
      after = [[
void f(int n, float *restrict y, const float *restrict x, const int *restrict k) {
    float near[n];
    for (int i = 0; i < n; i++) near[i] = x[k[i] & 255];
    for (int pass = 0; pass < 8; pass++)
        for (int i = 0; i < n; i++) y[i] += pass * near[i];
}]],
      fill = "float",
    },
    check = function(site)
      if site.estimate.traffic.indirect == 0 or site.counts.flop == 0 or site.calling or not site.shape.countable then
        return nil
      end
      local indirect = Site.those(site.arrays, function(stream)
        return stream.stride == "indirect"
      end)
      local indices = Site.those(site.arrays, function(stream)
        return stream.stride ~= "indirect" and stream.loads > 0
      end)
      local names, first = site:names(indirect)
      local worst = site.estimate:worst_levels()
      return indirect[1]
        and indices[1]
        and worst
        and {
          why = ("%s at an address that the loop loads (%s)"):format(
            names and "it reaches " .. names or "it works",
            bina.hex(indirect[1].accesses[1].instruction.address)
          ),
          fix = "copy the elements to a dense array if they are used more than once, "
            .. "or order the data as the indices go",
          gain_text = ("an iteration takes %.1f cycles if they are in L1, and %.0f if in RAM"):format(
            site.cycles,
            worst.RAM
          ),
          data = first,
        }
    end,
  },
  {
    id = "array-temporary",
    level = "potential",
    title = "an array section is copied for a call",
    explain = "Fortran copies a section that is not contiguous to the heap, and back, when it is passed to a dummy "
      .. "argument of explicit shape or assumed size.\n\nBefore:\n    call cool(n, t(i, :))    ! real :: edge(n)\n\n"
      .. "After:\n    call cool(t(i, :))       ! real :: edge(:)",
    check = function(site)
      if not site.build.fortran then
        return nil
      end
      local packs = Site.those(site.calling and site.calls or {}, function(call)
        return (call.name or ""):find("internal_pack$")
      end)[1]
      local parent = site.loop.parent
      local copies_in = parent
        and only_copies(site)
        and site.arrays[1].stores + site.arrays[2].stores > 0
        and #Site.those(site.arrays, function(stream)
          return stream.stores > 0 and Site.is_dense(stream) or stream.loads > 0 and not Site.is_dense(stream)
        end) == 2
        and holds_temporary(parent)
      return (packs or copies_in)
        and {
          why = packs and ("each iteration calls %s"):format(packs.name)
            or "each pass of the loop around it calls malloc, copies a strided section in this loop, and calls free",
          fix = "give the dummy argument an assumed shape, as in `x(:)`, or work on the array in place"
            .. site.build:clause(
              "; %s lists such copies",
              { gcc = "-Warray-temporaries", intel = "-check=arg_temp_created" }
            ),
          at = packs and packs.instruction or nil,
        }
    end,
  },
  {
    id = "misaligned",
    level = "hint",
    title = "vector stores cross cache lines",
    explain = "A vector access that crosses a line takes two turns at the cache. Start the loop where the array that "
      .. "it writes is aligned. bina takes each array to start on a line, as aligned_alloc(64, size) makes it.",
    example = {
      before = [[
void f(int n, float *restrict y, const float *restrict x) {
    for (int i = 1; i < n; i++) y[i] = 2 * x[i];
}]],
      after = [[
void f(int n, float *restrict y, const float *restrict x) {
    float first = y[0];
    for (int i = 0; i < n; i++) y[i] = 2 * x[i];
    y[0] = first;
}]],
      flags = "-O3 -march=x86-64-v4 -mprefer-vector-width=512",
      uarch = "skylake-sp",
      fill = "float",
    },
    check = function(site)
      return site.counts.split_stores > 0
        and not site.short
        and {
          why = ("in each iteration %.2g stores and %.2g loads are split"):format(
            site.counts.split_stores,
            site.counts.split_loads
          ),
          fix = "allocate on 64 bytes, and pad the array or peel iterations so that the first store is aligned",
          cycles = site.estimate:what_if({ aligned = true }),
        }
    end,
  },
}
