/* The intervals as Lua tables, and their Basic Block Vectors as SimPoint's .bb file. */
#include "phases.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TOP = 8 };

/* A loop, or a function's code outside its loops. */
typedef struct code_place {
    const bina_object *object;
    uint64_t address;
    bool is_loop;
} code_place;

typedef struct block {
    uint64_t key, count; /* in the present interval */
    uint32_t place;
} block;

typedef struct writer {
    phases *owner;
    uint32_t *block_of; /* by site, from 1 */
    LIST(block) blocks; /* in the order of first use */
    LIST(code_place) places;
    map block_index, place_index, named_places, named_data;
    tally_list present;
    FILE *bb;
} writer;

/* A block's key is its function's name and its offset there, which hold across builds that leave the function alone. */
static uint32_t block_for(writer *self, const bina_site *site) {
    map_entry *known = map_at(&self->block_index, (uint64_t)site->object->index << 48 ^ site->block);
    if (known->number) return (uint32_t)known->number;
    const bina_binary *binary = bina_object_binary(site->object);
    const bina_function *function = binary ? bina_function_at(binary, site->function) : nullptr;
    code_place place = {site->object, site->loop ? site->loop : site->function, site->loop};
    map_entry *listed =
        map_at(&self->place_index, (uint64_t)site->object->index << 49 ^ place.address << 1 ^ place.is_loop);
    if (!listed->number) APPEND(self->places, place);
    if (!listed->number) listed->number = self->places.count;
    uint64_t key = hash_text(function ? function->name : "", site->object->main) + site->block - site->function;
    APPEND(self->blocks, {key, .place = (uint32_t)listed->number});
    return (uint32_t)(known->number = self->blocks.count);
}

/* Fills `present` with the interval's blocks. */
static void gather_blocks(writer *self, const interval *from) {
    self->present.count = 0;
    EACH(each, from->sites) {
        uint32_t *id = &self->block_of[each->index];
        if (!*id) *id = block_for(self, self->owner->sites.at[each->index]);
        if (!self->blocks.at[*id - 1].count) APPEND(self->present, {*id});
        self->blocks.at[*id - 1].count += each->count;
    }
    EACH(each, self->present) {
        each->count = self->blocks.at[each->index - 1].count;
        self->blocks.at[each->index - 1].count = 0;
    }
}

/* printf would take most of the time of a large program's run. */
static char *put_backward(char *end, uint64_t number) {
    do *--end = (char)('0' + number % 10);
    while (number /= 10);
    *--end = ':';
    return end;
}

static void write_vector(writer *self) {
    putc('T', self->bb);
    EACH(each, self->present) {
        char text[48], *end = text + sizeof text - 1,
                       *start = put_backward(put_backward(end, each->count), each->index);
        *end = ' ';
        fwrite_unlocked(start, 1, (size_t)(end + 1 - start), self->bb);
    }
    putc('\n', self->bb);
}

static void set_vector(lua_State *L, const char *key, const double sum[DIMENSIONS], uint64_t total) {
    lua_createtable(L, DIMENSIONS, 0);
    for (int k = 0; k < DIMENSIONS; k++) {
        lua_pushnumber(L, total ? sum[k] / (double)total : 0);
        append(L);
    }
    lua_setfield(L, -2, key);
}

/* The largest few, flat as index, count, ...; they are also entered in `listed`. */
static void set_top(lua_State *L, const char *key, const tally_list *all, map *listed) {
    tally top[TOP + 1] = {{}};
    EACH(each, *all) {
        int at = TOP;
        for (; at && (top[at - 1].count < each->count ||
                      (top[at - 1].count == each->count && top[at - 1].index > each->index));
             at--)
            top[at] = top[at - 1];
        top[at] = *each;
    }
    uint64_t flat[2 * TOP];
    size_t count = 0;
    for (const tally *each = top; each < top + TOP && each->count; each++) {
        flat[count++] = each->index;
        flat[count++] = each->count;
        map_at(listed, each->index);
    }
    set_integers(L, key, flat, count);
}

static uint64_t count_lines(const uint8_t *sketch) {
    double sum = 0, empty = 0;
    for (int i = 0; i < SKETCH; i++) {
        sum += ldexp(1, -sketch[i]);
        empty += !sketch[i];
    }
    double estimate = 0.7213 / (1 + 1.079 / SKETCH) * SKETCH * SKETCH / sum;
    return (uint64_t)round(estimate < 2.5 * SKETCH && empty > 0 ? SKETCH * log(SKETCH / empty) : estimate);
}

static void push_interval(writer *self, lua_State *L, const interval *from) {
    double code[DIMENSIONS] = {};
    tally_list places = {};
    gather_blocks(self, from);
    write_vector(self);
    RESERVE(places, self->places.count + 1);
    places.count = self->places.count + 1;
    EACH(each, self->present) {
        const block *of = &self->blocks.at[each->index - 1];
        project(of->key, (double)each->count, code);
        places.at[of->place] = (tally){of->place, places.at[of->place].count + each->count};
    }
    lua_newtable(L);
    set_integer(L, "instructions", from->instructions);
    set_vector(L, "bbv", code, from->instructions);
    set_top(L, "code", &places, &self->named_places);
    free(places.at);
    if (!self->owner->with_memory) return;
    set_integer(L, "accesses", from->accesses);
    set_integer(L, "working_set", count_lines(from->sketch) << self->owner->grain_bits);
    set_vector(L, "mv", from->memory, from->accesses);
    set_top(L, "data", &from->data, &self->named_data);
}

static int by_thread(const void *a, const void *b) {
    return (int)((const timeline *)a)->thread - (int)((const timeline *)b)->thread;
}

/* All threads get the longest interval of any. A last, shorter one counts only if the run has no other. */
static void push_intervals(writer *self, lua_State *L) {
    phases *owner = self->owner;
    uint64_t length = 0, longest = 0;
    if (owner->timelines.count) qsort(owner->timelines.at, owner->timelines.count, sizeof(timeline), by_thread);
    EACH(line, owner->timelines) length = line->length > length ? line->length : length;
    EACH(line, owner->timelines) {
        while (line->length < length) halve(line);
        if (line->intervals.count && line->intervals.at[0].instructions > longest)
            longest = line->intervals.at[0].instructions;
    }
    set_integer(L, "length", length);
    lua_newtable(L);
    EACH(line, owner->timelines) {
        for (size_t i = 0; i < line->intervals.count && line->intervals.at[i].instructions == longest; i++) {
            push_interval(self, L, &line->intervals.at[i]);
            set_integer(L, "thread", line->thread);
            set_integer(L, "start", i * length);
            append(L);
        }
    }
    lua_setfield(L, -2, "intervals");
}

static void push_names(const writer *self, lua_State *L) {
    lua_newtable(L);
    EACH_ENTRY(each, self->named_places) {
        const code_place *place = &self->places.at[key_of(each) - 1];
        lua_newtable(L);
        set_integer(L, "id", key_of(each));
        set_place(L, place->object, place->address);
        set_boolean(L, "is_loop", place->is_loop);
        append(L);
    }
    lua_setfield(L, -2, "code");
    lua_newtable(L);
    EACH_ENTRY(each, self->named_data) {
        push_data(L, &self->owner->map, (uint32_t)key_of(each));
        append(L);
    }
    lua_setfield(L, -2, "data");
}

void push_results(void *owner, lua_State *L, const bina_run *run) {
    writer self = {owner};
    lua_newtable(L);
    self.bb = fopen(self.owner->bb_path, "we");
    if (!self.bb) return set_text(L, "problem", strerror(errno));
    self.block_of = zeroed(self.owner->sites.capacity, sizeof *self.block_of);
    push_intervals(&self, L);
    push_names(&self, L);
    if (ferror(self.bb) | fclose(self.bb)) set_text(L, "problem", strerror(errno));
    map *maps[] = {&self.block_index, &self.place_index, &self.named_places, &self.named_data};
    void *arrays[] = {self.block_of, self.blocks.at, self.places.at, self.present.at};
    for (size_t i = 0; i < 4; i++) {
        map_free(maps[i]);
        free(arrays[i]);
    }
}
