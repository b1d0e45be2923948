/* Lines that several threads use. A segment is a thread's work between two synchronizations. When one ends, each line
 * that it touched is compared with the other threads' latest segments on that line. Where those are not ordered before
 * it, the line can change hands as often as the less busy of the two touches it, whatever this run's schedule was. */
#include "memprof.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A thread keeps one for its even phases and one for its odd: it may be a phase ahead of one that has yet to report. */
typedef struct line_use {
    struct line_use *next;
    uint32_t thread, phase, time;
    uint32_t version;  /* of the line, as the thread last saw it */
    uint64_t partners; /* the threads, modulo 64, that it has had the line from */
    uint64_t read, written, accesses, writes;
    const bina_site_access *any, *writer;
    const bina_object *any_object, *writer_object;
} line_use;

typedef struct shared_line {
    line_use *uses;
    uint32_t writer, version;
    bool reported[2];
} shared_line;

typedef struct shared_page {
    _Atomic bool locked;
    shared_line lines[LINES_PER_PAGE];
} shared_page;

typedef struct side {
    uint32_t thread;
    uint64_t bytes, address;
    const bina_object *object;
} side;

/* All the lines of one data on which two instructions meet, with the worst of them. */
typedef struct conflict {
    uint32_t data;
    bool is_true;
    uint64_t weight, lines, threads;
    uint64_t worst, line, offset; /* of that line's first byte in the data; it may wrap below 0 */
    side writer, other;
} conflict;

typedef struct traffic {
    uint64_t lines, transfers;
} traffic;

enum { MAX_USES = 512 };

line_touch *touch_of(profiler *self, uint64_t address) {
    own_page *in = page_of(self, address);
    const unsigned line = (address >> LINE_BITS) % LINES_PER_PAGE;
    if (in->touched >> line & 1) return &in->touches[line];
    if (!in->touches) in->touches = pool_take(&self->memory, LINES_PER_PAGE * sizeof *in->touches);
    if (!in->touched) APPEND(self->touched, in);
    in->touched |= (uint64_t)1 << line;
    in->touches[line] = (line_touch){};
    return &in->touches[line];
}

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void report(profiler *self, own_page *in, shared_line *line, uint64_t address, const line_use *writer,
                   const line_use *other) {
    uint64_t weight = least(writer->writes, other->accesses), used = other->read | other->written;
    bool is_true = writer->written & used || other->written & writer->read;
    uint64_t first_written = address + (uint64_t)__builtin_ctzll(writer->written);
    uint32_t data = owner_at(in->shared, first_written);
    const bina_site_access *theirs = other->writer ? other->writer : other->any;
    uint64_t key = (uint64_t)writer->writer->index << 21 ^ (uint64_t)theirs->index << 42 ^ data << 1 ^ is_true;
    conflict *found = map_object(&self->conflicts, key & INT64_MAX, &self->memory, sizeof *found);
    found->weight += weight;
    found->lines += !line->reported[is_true];
    found->threads |= (uint64_t)1 << writer->thread % 64 | (uint64_t)1 << other->thread % 64;
    line->reported[is_true] = true;
    if (weight <= found->worst) return;
    *found = (conflict){data,
                        is_true,
                        found->weight,
                        found->lines,
                        found->threads,
                        weight,
                        address,
                        tracker_offset(&self->tracker, data, first_written) - (first_written - address),
                        {writer->thread, writer->written, writer->writer->insn, writer->writer_object},
                        {other->thread, used, theirs->insn, other->writer ? other->writer_object : other->any_object}};
}

static bool is_unordered(const profiler *self, const line_use *other) {
    return other->phase == self->phase &&
           (other->thread >= self->clock.count || other->time > self->clock.at[other->thread]);
}

static void note_transfer(profiler *self, shared_line *line, line_use *own, uint32_t seen, uint64_t partners) {
    uint64_t bit = (uint64_t)1 << line->writer % 64;
    if (line->version == seen || line->writer == own->thread) return;
    traffic *between =
        map_object(&self->traffic, (uint64_t)line->writer << 32 | own->thread, &self->memory, sizeof *between);
    between->transfers++;
    between->lines += !(partners & bit);
    own->partners |= bit;
}

/* The entry that the segment goes into. With very many threads, it takes the place of the oldest. */
static line_use *own_use(profiler *self, shared_line *line, uint32_t *seen, uint64_t *partners) {
    uint32_t thread = self->tracker.thread->number, count = 0;
    line_use *own = nullptr, **last = &line->uses;
    for (line_use **link = &line->uses; *link; last = link, link = &(*link)->next, count++) {
        if ((*link)->thread != thread) continue;
        if ((*link)->version > *seen) *seen = (*link)->version;
        *partners |= (*link)->partners;
        if ((*link)->phase % 2 == self->phase % 2) own = *link;
    }
    if (own) return own;
    own = count < MAX_USES ? pool_take(&self->lasting, sizeof *own) : *last;
    if (count == MAX_USES) *last = nullptr;
    *own = (line_use){line->uses, thread};
    return line->uses = own;
}

static void merge_line(profiler *self, own_page *in, shared_line *line, unsigned index) {
    const line_touch *touch = &in->touches[index];
    uint64_t partners = 0, address = in->number << PAGE_BITS | (uint64_t)index << LINE_BITS;
    uint32_t seen = 0;
    line_use *own = own_use(self, line, &seen, &partners);
    note_transfer(self, line, own, seen, partners);
    if (touch->writes) line->writer = own->thread, line->version++;
    *own = (line_use){own->next,
                      own->thread,
                      self->phase,
                      self->clock.at[own->thread],
                      line->version,
                      own->partners,
                      touch->read,
                      touch->written,
                      touch->accesses,
                      touch->writes,
                      touch->any->access,
                      touch->writer ? touch->writer->access : nullptr,
                      touch->any->site->object,
                      touch->writer ? touch->writer->site->object : nullptr};
    for (const line_use *other = line->uses; other; other = other->next) {
        if (other->thread == own->thread || !(own->writes + other->writes) || !is_unordered(self, other)) continue;
        bool writes_more = least(own->writes, other->accesses) >= least(other->writes, own->accesses);
        report(self, in, line, address, writes_more ? own : other, writes_more ? other : own);
    }
}

static shared_page *shared_state(profiler *self, page *in) {
    void *present = in->own;
    if (present) return present;
    void *made = pool_take(&self->lasting, sizeof(shared_page));
    return atomic_compare_exchange_strong(&in->own, &present, made) ? made : present;
}

void end_segment(profiler *self) {
    EACH(each, self->touched) {
        own_page *in = *each;
        shared_page *shared = shared_state(self, in->shared);
        while (atomic_exchange_explicit(&shared->locked, true, memory_order_acquire)) sched_yield();
        for (; in->touched; in->touched &= in->touched - 1) {
            unsigned index = (unsigned)__builtin_ctzll(in->touched);
            merge_line(self, in, &shared->lines[index], index);
            self->near_touches[(in->number * LINES_PER_PAGE + index) % NEAR_LINES] = nullptr;
        }
        atomic_store_explicit(&shared->locked, false, memory_order_release);
    }
    self->touched.count = 0;
}

void merge_sharing(profiler *self) {
    memprof *owner = self->owner;
    EACH_ENTRY(each, self->traffic) {
        traffic *total = map_object(&owner->traffic, key_of(each), &owner->memory, sizeof *total), *own = each->pointer;
        *total = (traffic){total->lines + own->lines, total->transfers + own->transfers};
    }
    EACH_ENTRY(each, self->conflicts) {
        conflict *total = map_object(&owner->conflicts, key_of(each), &owner->memory, sizeof *total),
                 *own = each->pointer;
        conflict both = own->worst > total->worst ? *own : *total;
        both.weight = own->weight + total->weight;
        both.lines = own->lines + total->lines;
        both.threads = own->threads | total->threads;
        *total = both;
    }
}

static void set_side(lua_State *L, const char *key, const side *from) {
    lua_newtable(L);
    set_place(L, from->object, from->address);
    set_integer(L, "thread", from->thread);
    set_integer(L, "first", (uint64_t)__builtin_ctzll(from->bytes));
    set_integer(L, "last", 63 - (uint64_t)__builtin_clzll(from->bytes));
    set_boolean(L, "runtime", is_runtime(from->object->path));
    lua_setfield(L, -2, key);
}

void push_sharing(const memprof *self, lua_State *L, bool *wanted_data) {
    lua_newtable(L);
    EACH_ENTRY(each, self->conflicts) {
        const conflict *from = each->pointer;
        lua_newtable(L);
        set_integer(L, "data", from->data);
        wanted_data[from->data] = true;
        set_text(L, "kind", from->is_true ? "true" : "false");
        set_integer(L, "accesses", from->weight);
        set_integer(L, "worst", from->worst);
        set_integer(L, "lines", from->lines);
        set_integer(L, "threads", from->threads);
        set_integer(L, "line", from->line);
        set_integer(L, "offset", from->offset);
        set_side(L, "writer", &from->writer);
        set_side(L, "other", &from->other);
        append(L);
    }
    lua_setfield(L, -2, "sharing");
    lua_newtable(L);
    EACH_ENTRY(each, self->traffic) {
        const traffic *from = each->pointer;
        lua_newtable(L);
        set_integer(L, "from", key_of(each) >> 32);
        set_integer(L, "to", (uint32_t)key_of(each));
        set_integer(L, "lines", from->lines);
        set_integer(L, "transfers", from->transfers);
        append(L);
    }
    lua_setfield(L, -2, "traffic");
}
