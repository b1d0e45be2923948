/* Functions that have neither a size nor an unwind entry. Calls within such code mark some starts; from each, recursive
 * descent finds the function's end, and the next function begins after the padding. */
#include "base/sorted.h"
#include "flow/seeds.h"
#include "flow/walk.h"

typedef struct filler {
    program *program;
    arena *memory;
    arena scratch; /* of one function's walk */
    stepper code;
    seed_vec gaps, found; /* a gap is a seed with the size of all its room */
    uint32_t *map;        /* for walks, as long as the longest gap */
} filler;

static void add_gap(filler *self, seed start, uint64_t end) {
    if (start.guessed) start.address = skip_padding(&self->code, start.address, end);
    start.size = end - start.address;
    if (start.address < end) PUSH(self->memory, self->gaps, start);
}

static void list_gaps(filler *self, const seed_vec *seeds) {
    const bina_binary *binary = &self->program->image.binary;
    const seed *next = seeds->at, *end = seeds->at + seeds->count;
    for (const bina_section *in = binary->sections; in < binary->sections + binary->section_count; in++) {
        if (!holds_functions(in)) continue;
        bool only_code = *in->name; /* a whole segment may hold anything */
        seed open = {in->address, .guessed = true};
        for (; next < end && next->address - in->address < in->size; next++) {
            /* Compilers align a function by less than this, and a look at each such gap would touch every page. */
            bool small = next->address - open.address < self->program->image.arch->function_alignment &&
                         next->address % self->program->image.arch->function_alignment == 0;
            if (!open.guessed || (only_code && !small)) add_gap(self, open, next->address);
            open = next->size ? (seed){next->address + next->size, .guessed = true} : *next;
        }
        if (!open.guessed || only_code) add_gap(self, open, in->address + in->size);
    }
}

typedef struct reference {
    uint64_t from, to;
} reference;

/* Finds the starts that calls and labels vouch for, and those that they or a far pointer suggest. A near pointer may
 * be to a label. */
static void find_starts(filler *self, address_vec *vouched, address_vec *all) {
    const bina_binary *binary = &self->program->image.binary;
    VEC(reference) pointers = {};
    for (const seed *gap = self->gaps.at; gap < self->gaps.at + self->gaps.count; gap++) {
        arch_step step;
        for (uint64_t at = gap->address; at - gap->address < gap->size; at += step.size) {
            step = step_at(&self->code, at);
            if (step.flow == BINA_FLOW_CALL && step.target != at + step.size) PUSH(self->memory, *vouched, step.target);
            if (step.takes_address && step.target && step.target % self->program->image.arch->function_alignment == 0)
                PUSH(self->memory, pointers, {at, step.target});
        }
    }
    for (const bina_symbol *each = binary->symbols; each < binary->symbols + binary->symbol_count; each++)
        if (each->kind == BINA_SYMBOL_LABEL && each->global) PUSH(self->memory, *vouched, each->address);
    sort_addresses(vouched);
    for (uint32_t i = 0; i < vouched->count; i++) PUSH(self->memory, *all, vouched->at[i]);
    for (uint32_t i = 0; i < pointers.count; i++)
        if (first_from(vouched, pointers.at[i].from + 1) != first_from(vouched, pointers.at[i].to + 1))
            PUSH(self->memory, *all, pointers.at[i].to);
    sort_addresses(all);
}

/* Padding after a call aligns either a loop or, if the call never returns, the next function. */
static bool next_function_follows(filler *self, const walk *path, uint64_t address) {
    const bina_function *function = path->function;
    uint64_t next = skip_padding(&self->code, address, function->address + function->size);
    if (next == address || next - function->address == function->size) return false;
    uint32_t entry = path->map[next - function->address];
    return entry && entry < MAP_INSIDE && !path->nodes.at[entry].first_link &&
           next % self->program->image.arch->function_alignment == 0;
}

/* Where the code that was reached from `start` on has its first break: bytes that are neither that code nor padding, or
 * the next function. */
static uint64_t first_break(filler *self, const walk *path, uint64_t start) {
    const bina_function *function = path->function;
    uint64_t end = start, limit = function->address + function->size;
    for (uint64_t at = start; at < limit;) {
        uint32_t entry = path->map[at - function->address];
        if (!entry) {
            at = skip_padding(&self->code, at, limit);
            if (at == limit || !path->map[at - function->address]) break;
            continue;
        }
        const node *here = entry < MAP_INSIDE ? &path->nodes.at[entry] : nullptr;
        at += here ? here->step.size : 1;
        if (!here || !here->step.padding) end = at;
        if (here && is_call(here->step.flow) && next_function_follows(self, path, at)) break;
    }
    return end < limit ? end : limit;
}

/* A forward jump over a break is a tail call. Any other link across it shows that the function goes on. */
static uint64_t function_end(filler *self, walk *path) {
    const bina_function *function = path->function;
    for (uint32_t i = 0; i < path->jumps.count; i++)
        if (!(path->nodes.at[path->jumps.at[i]].flags & NODE_TABLES_ONLY) &&
            frame_at(path, path->jumps.at[i]) == FRAME_LIVE)
            return function->address + function->size;
    uint64_t end = first_break(self, path, function->address);
    for (uint64_t before = 0; before < end;) {
        before = end;
        for (const link *each = path->links.at + 1; each < path->links.at + path->links.count; each++) {
            const node *from = &path->nodes.at[each->from], *to = &path->nodes.at[each->to];
            bool forward = from->address < to->address;
            uint64_t low = forward ? from->address : to->address, high = forward ? to->address : from->address;
            if (low < end && high >= end && !(forward && from->step.flow == BINA_FLOW_JUMP))
                end = first_break(self, path, high);
        }
    }
    return end;
}

static bool is_plausible(const walk *path, uint64_t end) {
    for (const node *each = path->nodes.at + 1; each < path->nodes.at + path->nodes.count; each++) {
        if (each->address >= end) continue;
        if (each->step.odd || each->step.flow == BINA_FLOW_INVALID) return false;
        if (goes_on(each->step.flow) && !each->next && !(each->flags & BINA_BLOCK_NO_RETURN)) return false;
        const bina_section *section = bina_section_at(path->function->binary, each->step.target);
        if (is_direct(each->step.flow) && !(section && section->executable)) return false;
    }
    return !path->overlaps;
}

static void clear_map(const walk *path) {
    uint64_t start = path->function->address, size = path->function->size;
    for (const node *each = path->nodes.at + 1; each < path->nodes.at + path->nodes.count; each++) {
        for (uint64_t at = each->address - start; at < each->address - start + each->step.size && at < size; at++)
            path->map[at] = 0;
        for (uint64_t at = each->step.target - start; at < size && path->map[at] == MAP_DATA; at++) path->map[at] = 0;
    }
    for (const bina_table *each = path->tables.at; each < path->tables.at + path->tables.count; each++)
        for (uint64_t i = 0; i < (uint64_t)each->count * each->entry_size && each->address - start + i < size; i++)
            path->map[each->address - start + i] = 0;
}

/* Lists the functions between a start and the next one that is vouched for. */
static void split(filler *self, seed next, uint64_t limit) {
    while (next.address < limit) {
        bina_range room = {next.address, limit - next.address};
        bina_function function = {&self->program->image.binary, "", room.address, room.size, &room, 1};
        walk path = walk_begin(&function, self->map, &self->scratch);
        walk_from(&path, next.address, 0);
        uint64_t end = function_end(self, &path);
        if (end == next.address) end = limit; /* nothing but padding */
        bool plausible = !next.guessed || is_plausible(&path, end);
        clear_map(&path);
        arena_free(&self->scratch);
        if (!plausible) return;
        next.size = end - next.address;
        PUSH(self->memory, self->found, next);
        next = (seed){skip_padding(&self->code, end, limit), .guessed = true};
    }
}

static void split_gaps(void *data) {
    filler *self = data;
    address_vec vouched = {}, starts = {};
    find_starts(self, &vouched, &starts);
    uint64_t longest = 0;
    for (uint32_t i = 0; i < self->gaps.count; i++)
        if (self->gaps.at[i].size > longest) longest = self->gaps.at[i].size;
    self->map = NEW(self->memory, uint32_t, longest);
    for (const seed *gap = self->gaps.at; gap < self->gaps.at + self->gaps.count; gap++) {
        seed next = *gap;
        uint64_t end = gap->address + gap->size;
        for (uint32_t i = first_from(&starts, gap->address); i < starts.count && starts.at[i] < end; i++) {
            split(self, next, starts.at[i]);
            if (starts.at[i] != next.address) next = (seed){starts.at[i], .guessed = true};
            next.guessed &= first_from(&vouched, next.address) == first_from(&vouched, next.address + 1);
        }
        split(self, next, end);
    }
}

void fill_gaps(program *owner, seed_vec *seeds, arena *memory) {
    filler self = {owner, memory, .code = {&owner->image}};
    list_gaps(&self, seeds);
    bool whole = attempt(split_gaps, &self);
    arena_free(&self.scratch);
    if (!whole) out_of_memory();
    uint32_t kept = 0;
    for (uint32_t i = 0; i < seeds->count; i++)
        if (seeds->at[i].size) seeds->at[kept++] = seeds->at[i];
    seeds->count = kept;
    for (uint32_t i = 0; i < self.found.count; i++) PUSH(memory, *seeds, self.found.at[i]);
    /* Merged from the back, since both lists are sorted. */
    for (uint32_t to = seeds->count, added = self.found.count; added;) {
        bool old = kept && seeds->at[kept - 1].address > self.found.at[added - 1].address;
        seeds->at[--to] = old ? seeds->at[--kept] : self.found.at[--added];
    }
}
