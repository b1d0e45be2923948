/* Puts a jump to the moved code at each old way in. All other old bytes stay, unless they are known never to run. */
#include "patch/rewrite.h"
#include "patch/shape.h"

#include <stdlib.h>

/* What may happen to a byte of old code. */
enum {
    COVERABLE = 1, /* it runs only if the byte before it does */
    DEAD = 2,      /* it never runs */
    TAKEN = 4,
    LANDING = 8 /* a jump may still come here */
};
enum { HOP_REACH = 120, PADDING_ALIGNMENT = 8, LONGEST_READ = 16 };

typedef struct {
    rewrite *job;
    uint8_t *map; /* by file offset */
} redirection;

/* The map from an address to the end of its section. */
static uint8_t *map_at(const redirection *r, uint64_t address, size_t *available) {
    const uint8_t *bytes = bina_bytes(&r->job->file->binary, address, available);
    if (!bytes) *available = 0;
    return bytes ? r->map + (bytes - r->job->file->file.bytes) : nullptr;
}

static void change(const redirection *r, uint64_t address, size_t size, uint8_t clear, uint8_t set) {
    size_t available;
    uint8_t *map = map_at(r, address, &available);
    for (size_t i = 0; i < size && i < available; i++) map[i] = (map[i] & ~clear) | set;
}

/* Bytes after a function are free if they are all filler that nothing refers to, and lead up to an aligned function. */
static void mark_padding(const redirection *r, const bina_range *part) {
    const bina_binary *binary = &r->job->file->binary;
    uint64_t start = part->address + part->size, end = start;
    uint8_t filler = 0;
    while (!bina_function_at(binary, end)) {
        size_t available;
        const uint8_t *bytes = bina_bytes(binary, end, &available);
        arch_step step = {};
        if (bytes) r->job->file->arch->step(bytes, available, end, &step);
        if (!step.padding || end - start > 64 || r->job->references[bytes - r->job->file->file.bytes]) return;
        if (step.size == 1 && filler && *bytes != filler) return; /* a linker uses one kind */
        if (step.size == 1) filler = *bytes;
        end += step.size;
    }
    if (end % PADDING_ALIGNMENT == 0) change(r, start, end - start, 0, COVERABLE | DEAD);
}

static void mark_landings(const redirection *r, const bina_cfg *cfg) {
    for (const bina_block *block = cfg->blocks; block < cfg->blocks + cfg->block_count; block++) {
        bool only_falls_in =
            block->in_count == 1 && !block->flags && cfg->edges[cfg->incoming[block->first_in]].kind == BINA_EDGE_NEXT;
        if (!only_falls_in) change(r, block->address, 1, 0, LANDING);
    }
}

static void mark_function(const redirection *r, const bina_cfg *cfg, uint8_t clear, uint8_t set) {
    const shape form = shape_of(cfg);
    for (uint32_t i = 0; i < cfg->block_count; i++)
        if (!set || block_is_moved(&form, i)) change(r, cfg->blocks[i].address, cfg->blocks[i].size, clear, set);
}

static bool runs_off_its_end(const bina_cfg *cfg) {
    const bina_block *last = &cfg->blocks[cfg->block_count - 1];
    uint8_t flow = cfg->insns[last_insn(last)].flow;
    return last->flags & BINA_BLOCK_EXIT && flow != BINA_FLOW_RETURN && flow != BINA_FLOW_JUMP &&
           flow != BINA_FLOW_JUMP_INDIRECT;
}

static void draw_map(const redirection *r) {
    const rewrite *job = r->job;
    const bina_binary *binary = &job->file->binary;
    for (uint32_t i = 0; i < binary->function_count; i++) {
        const bina_function *function = &binary->functions[i];
        if (!job->facts[i].moved) continue;
        mark_function(r, graph_of(function), 0, COVERABLE | DEAD);
        if (!runs_off_its_end(graph_of(function))) mark_padding(r, &function->parts[0]);
    }
    for (uint32_t i = 0; i < binary->function_count; i++) { /* second, since functions may share bytes */
        const bina_cfg *cfg = graph_of(&binary->functions[i]);
        if (job->facts[i].moved && !job->facts[i].runs_in_place) continue;
        mark_function(r, cfg, job->facts[i].moved ? DEAD : DEAD | COVERABLE, 0);
        mark_landings(r, cfg);
    }
    for (size_t at = 0; at < job->file->file.size; at++) /* the program may read a vector's worth of its code */
        if (job->references[at] & BYTES_READ)
            memset(r->map + at, 0, at + LONGEST_READ < job->file->file.size ? LONGEST_READ : 1);
    for (uint32_t i = 0; i < job->inner_targets.count; i++) change(r, job->inner_targets.at[i], 1, 0, LANDING);
    for (uint32_t i = 0; i < job->ways_in.count; i++) change(r, job->ways_in.at[i].address, 1, 0, LANDING);
}

static size_t room_at(const redirection *r, uint64_t address, uint8_t need) {
    size_t available, room = 0;
    const uint8_t *map = map_at(r, address, &available);
    while (room < available && room < r->job->target->long_jump_size && map[room] & need && !(map[room] & TAKEN) &&
           (!(map[room] & LANDING) || (room == 0 && need == COVERABLE)))
        room++;
    return room;
}

static void put_jump(const redirection *r, uint64_t from, unsigned size, uint64_t to) {
    r->job->target->put_branch(loaded_bytes(r->job, from, size), ALWAYS, size, (int64_t)(to - from));
    change(r, from, size, 0, TAKEN);
}

static uint64_t destination(const redirection *r, const way_in *way) {
    return r->job->out.addresses[AREA_TEXT] + way->offset;
}

/* A short jump to a long one in dead bytes nearby. */
static bool put_hop(const redirection *r, const way_in *way) {
    const codegen *target = r->job->target;
    if (room_at(r, way->address, COVERABLE) < target->short_jump_size) return false;
    for (uint64_t island = way->address - HOP_REACH; island != way->address + HOP_REACH; island++) {
        bool overlaps = island + target->long_jump_size - 1 - way->address < target->long_jump_size + 1u;
        if (overlaps || room_at(r, island, DEAD) < target->long_jump_size) continue;
        put_jump(r, island, target->long_jump_size, destination(r, way));
        put_jump(r, way->address, target->short_jump_size, island);
        return true;
    }
    return false;
}

void redirect_old_code(rewrite *job) {
    const redirection r = {job, NEW(&job->memory, uint8_t, job->file->file.size)};
    const unsigned size = job->target->long_jump_size;
    const way_in *ways = job->ways_in.at, *end = ways + job->ways_in.count;
    draw_map(&r);
    /* A way in without room may stay as it is, and then all of its function may run. */
    for (const way_in *way = ways; way < end; way++) {
        if (room_at(&r, way->address, COVERABLE) >= size || job->facts[way->function].runs_in_place) continue;
        const bina_cfg *cfg = graph_of(&job->file->binary.functions[way->function]);
        job->facts[way->function].runs_in_place = true;
        mark_function(&r, cfg, DEAD, 0);
        mark_landings(&r, cfg);
    }
    VEC(const way_in *) narrow = {};
    for (const way_in *way = ways; way < end; way++) {
        if (room_at(&r, way->address, COVERABLE) >= size)
            put_jump(&r, way->address, size, destination(&r, way));
        else
            PUSH(&job->memory, narrow, way);
    }
    for (uint32_t i = 0; i < narrow.count; i++)
        job->manifest.unredirected += !put_hop(&r, narrow.at[i]) && narrow.at[i]->entry;
}
