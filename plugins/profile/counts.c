/* Reads profile.counts into arrays that follow each function's graph. */
#include "profile.h"

#include <stdlib.h>
#include <string.h>

void *allocate(lua_State *L, size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) luaL_error(L, "out of memory");
    return memory;
}

void *grow(lua_State *L, void *items, size_t count, size_t size) {
    if (count & (count - 1)) return items; /* it doubles at each power of two */
    void *larger = reallocarray(items, count ? 2 * count : 1, size);
    if (!larger) luaL_error(L, "out of memory");
    return larger;
}

const bina_cfg *graph(lua_State *L, const bina_function *function) {
    const bina_cfg *cfg = bina_cfg_of(function);
    if (!cfg) luaL_error(L, "out of memory");
    return cfg;
}

object_counts *object_for(const counts *all, const bina_binary *binary) {
    for (size_t i = 0; i < all->object_count; i++)
        if (all->objects[i].binary == binary) return &all->objects[i];
    return nullptr;
}

function_counts *counts_of(lua_State *L, counts *all, const bina_function *function) {
    const object_counts *object = object_for(all, function->binary);
    if (!object) return luaL_error(L, "%s is not part of this profile", function->name), nullptr;
    function_counts *f = object->functions[function->index];
    if (f) return f;
    const bina_cfg *cfg = graph(L, function);
    size_t words = cfg->insn_count + cfg->edge_count + 4 * (size_t)cfg->block_count + BUCKETS * (size_t)cfg->loop_count;
    f = object->functions[function->index] = allocate(L, 0, sizeof *f + words * sizeof(uint64_t));
    *f = (function_counts){function, object->path, .insns = (uint64_t *)(f + 1)};
    f->edges = f->insns + cfg->insn_count;
    f->arrivals = f->edges + cfg->edge_count;
    f->leavings = f->arrivals + cfg->block_count;
    f->branches = (branch_count *)(f->leavings + cfg->block_count);
    f->trips = (uint64_t (*)[BUCKETS])(f->branches + cfg->block_count);
    return f;
}

int counts_free(lua_State *L) {
    counts *all = luaL_checkudata(L, 1, COUNTS_TYPE);
    for (size_t i = 0; i < all->object_count; i++) {
        const object_counts *object = &all->objects[i];
        for (uint32_t f = 0; f < object->function_count; f++) {
            if (object->functions[f]) free(object->functions[f]->targets);
            free(object->functions[f]);
        }
        free(object->functions);
        free(object->path);
    }
    free(all->objects);
    *all = (counts){};
    return 0;
}

typedef struct {
    lua_State *L;
    counts *all;
    const bina_binary **binaries; /* by the part's numbers; nullptr for an object that did not run */
    size_t binary_count;
    function_counts *f; /* nullptr while entries are to be skipped */
    const bina_cfg *cfg;
    uint32_t hint; /* the block of the last entry */
} reader;

static const bina_function *function_in(const reader *r, uint64_t object, uint64_t address) {
    return object < r->binary_count && r->binaries[object] ? bina_function_at(r->binaries[object], address) : nullptr;
}

/* Entries come block after block. */
static uint32_t block_at(reader *r, uint64_t address) {
    for (uint32_t block = r->hint; block < r->hint + 4 && block < r->cfg->block_count; block++)
        if (r->cfg->blocks[block].address == address) return r->hint = block;
    uint32_t insn = bina_insn_at(r->cfg, address);
    uint32_t block = insn != BINA_NONE ? r->cfg->insns[insn].block : bina_block_at(r->cfg, address);
    return block == BINA_NONE ? block : (r->hint = block);
}

static uint64_t add_run(const reader *r, const bina_block *block, uint64_t address, entry e) {
    uint32_t first = block->address == address ? block->first_insn : bina_insn_at(r->cfg, address);
    if (first == BINA_NONE || e.other > r->cfg->insn_count - first) return 0;
    for (uint32_t i = first; i < first + e.other; i++) r->f->insns[i] += e.count;
    return e.count * e.other;
}

static void add_edge(const reader *r, const bina_block *block, entry e) {
    for (uint32_t i = block->first_out; i < block->first_out + block->out_count; i++) {
        const bina_edge *edge = &r->cfg->edges[i];
        if (r->cfg->blocks[edge->to].address != r->f->function->address + e.other || edge->kind != e.object) continue;
        uint64_t *count = &r->f->edges[i];
        *count = e.kind == ENTRY_UNKNOWN || *count == BINA_UNKNOWN_COUNT ? BINA_UNKNOWN_COUNT : *count + e.count;
    }
}

static void add_target(const reader *r, uint32_t insn, entry e) {
    function_counts *f = r->f;
    const bina_function *callee = function_in(r, e.object - 1, e.other);
    size_t i = 0;
    while (i < f->target_count && (f->targets[i].insn != insn || f->targets[i].callee != callee)) i++;
    if (i == f->target_count) {
        f->targets = grow(r->L, f->targets, f->target_count, sizeof *f->targets);
        f->targets[f->target_count++] = (call_target){insn, callee};
    }
    f->targets[i].count += e.count;
}

/* Returns how many instructions the entry stands for. */
static uint64_t add_entry(reader *r, entry e) {
    function_counts *f = r->f;
    const uint64_t address = f->function->address + e.address;
    const uint32_t index = block_at(r, address);
    if (index == BINA_NONE) return 0;
    const bina_block *block = &r->cfg->blocks[index];
    switch (e.kind) {
    case ENTRY_RUN: return add_run(r, block, address, e);
    case ENTRY_STUBS: f->stub_instructions += e.count; return e.count;
    case ENTRY_EDGE:
    case ENTRY_UNKNOWN: add_edge(r, block, e); break;
    case ENTRY_ARRIVAL: f->arrivals[index] += e.count; break;
    case ENTRY_LEAVING: f->leavings[index] += e.count; break;
    case ENTRY_TRIPS:
        if (block->loop != BINA_NONE && e.other < BUCKETS) f->trips[block->loop][e.other] += e.count;
        break;
    case ENTRY_TARGET: add_target(r, bina_insn_at(r->cfg, address), e); break;
    case ENTRY_BRANCH:
        f->branches[index].sampled += e.count;
        f->branches[index].missed += e.other;
        break;
    default: break;
    }
    return 0;
}

static bool read_entry(const char **at, const char *end, entry *e) {
    uint64_t *fields[] = {&e->kind, &e->address, &e->other, &e->object, &e->count};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        *fields[i] = 0;
        for (unsigned shift = 0;; shift += 7) {
            if (*at == end || shift > 63) return false;
            uint8_t byte = (uint8_t)*(*at)++;
            *fields[i] |= (uint64_t)(byte & 0x7f) << shift;
            if (byte < 0x80) break;
        }
    }
    return true;
}

static void read_objects(reader *r, int list) {
    lua_State *L = r->L;
    counts *all = r->all;
    r->binary_count = (size_t)luaL_len(L, list);
    r->binaries = lua_newuserdatauv(L, r->binary_count * sizeof(bina_binary *), 0);
    for (size_t i = 0; i < r->binary_count; i++, lua_pop(L, 1)) {
        const bina_binary *binary = r->binaries[i] =
            lua_geti(L, list, (lua_Integer)i + 1) == LUA_TBOOLEAN ? nullptr : bina_check_binary(L, -1);
        if (!binary || object_for(all, binary)) continue;
        lua_getfield(L, -1, "path");
        all->objects = grow(L, all->objects, all->object_count, sizeof *all->objects);
        object_counts *object = &all->objects[all->object_count++];
        *object = (object_counts){binary};
        object->path = strcpy(allocate(L, lua_rawlen(L, -1), 1), lua_tostring(L, -1));
        object->functions = allocate(L, binary->function_count, sizeof(function_counts *));
        object->function_count = binary->function_count;
        lua_pop(L, 1);
    }
}

static void add_to_thread(lua_State *L, uint64_t thread, uint64_t instructions) {
    if (!instructions) return;
    lua_geti(L, -1, (lua_Integer)thread);
    lua_pushinteger(L, (lua_Integer)((uint64_t)lua_tointeger(L, -1) + instructions));
    lua_seti(L, -3, (lua_Integer)thread);
    lua_pop(L, 1);
}

/* counts:add(bytes, binaries, thread) adds one part, or one thread of it. It gives the instructions of each thread by
 * number, or nil if the bytes are damaged. */
int counts_add(lua_State *L) {
    size_t size;
    reader r = {L, luaL_checkudata(L, 1, COUNTS_TYPE)};
    const char *at = luaL_checklstring(L, 2, &size), *end = at + size;
    const lua_Integer only = luaL_optinteger(L, 4, -1);
    if (strncmp(at, COUNTS_MAGIC, strlen(COUNTS_MAGIC)) != 0) return 0;
    read_objects(&r, 3);
    lua_newtable(L);
    uint64_t thread = 0, instructions = 0;
    for (at += strlen(COUNTS_MAGIC); at < end;) {
        entry e;
        if (!read_entry(&at, end, &e)) return 0;
        if (e.kind == ENTRY_FUNCTION) {
            add_to_thread(L, thread, instructions);
            thread = e.other, instructions = r.hint = 0;
            const bina_function *function =
                only < 0 || thread == (uint64_t)only ? function_in(&r, e.object, e.address) : nullptr;
            r.f = function && function->address == e.address ? counts_of(L, r.all, function) : nullptr;
            r.cfg = r.f ? graph(L, function) : nullptr;
        } else if (r.f) {
            uint64_t added = add_entry(&r, e);
            instructions += added, r.f->instructions += added, r.all->instructions += added;
        }
    }
    add_to_thread(L, thread, instructions);
    return 1;
}
