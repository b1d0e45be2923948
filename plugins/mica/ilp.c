/* Instruction-level parallelism on an ideal processor: unit latency, true dependences only, and a window of W.
 *
 * MICA keeps a queue. It comes to this: an instruction leaves at the latest finish of it and all before it, and
 * instruction I enters when I - W leaves. That needs no branch, so the four windows go side by side in one vector. */
#include "mica.h"

#include <smmintrin.h>
#include <stdlib.h>
#include <string.h>

enum { GROUP_BITS = 4, RECENT = 1 << 12, ROOM = 4096, LONGEST_PIECE = 2049, LATE = 1 << 30 };

typedef __m128i times;

/* Registers are offsets in bytes into `ready`. */
typedef struct timed_insn {
    uint16_t reads[3], writes[2];
    enum : uint16_t { NO_ACCESS, ONE_ACCESS, GENERAL } kind; /* GENERAL has more registers or accesses */
} timed_insn;

typedef struct ilp {
    times ready[REGISTER_COUNT];
    times *leavings, *next; /* of the latest instructions: at least the widest window's before `next` */
    times *full;
    size_t widest;
    int64_t counted[WINDOWS];
    settings settings;
    struct {
        uint64_t inverted_key;
        times *blocks;
    } recent[RECENT];
    map groups; /* of neighbouring blocks of memory: when each is ready */
    pool memory, code;
} ilp;

ilp *ilp_new(const settings *with) {
    ilp *self = zeroed(1, sizeof *self);
    for (int i = 0; i < WINDOWS; i++) self->widest = with->windows[i] > self->widest ? with->windows[i] : self->widest;
    self->leavings = zeroed(2 * self->widest + ROOM + LONGEST_PIECE, sizeof(times));
    self->next = self->leavings + self->widest;
    self->full = self->leavings + 2 * self->widest + ROOM;
    self->settings = *with;
    return self;
}

static timed_insn *prepare(ilp *self, const piece *code) {
    timed_insn *made = pool_take(&self->code, code->count * sizeof *made);
    for (uint32_t i = 0; i < code->count; i++) {
        const instruction *from = &code->insns[i];
        bool is_general = from->read_count > 3 || from->write_count > 2 || from->accesses > 1 || from->accesses_vary;
        made[i].kind = is_general ? GENERAL : from->accesses ? ONE_ACCESS : NO_ACCESS;
        for (int k = 0; k < 3; k++) made[i].reads[k] = from->reads[k] * sizeof(times);
        for (int k = 0; k < 2; k++) made[i].writes[k] = from->writes[k] * sizeof(times);
    }
    return made;
}

static inline times *block_at(ilp *self, uint64_t block) {
    uint64_t key = block >> GROUP_BITS;
    typeof(&self->recent[0]) known = &self->recent[key % RECENT];
    if (UNLIKELY(known->inverted_key != ~key)) {
        known->inverted_key = ~key;
        known->blocks = map_object(&self->groups, key, &self->memory, sizeof(times) << GROUP_BITS);
    }
    return &known->blocks[block % (1 << GROUP_BITS)];
}

static inline times after(times start) { return _mm_add_epi32(start, _mm_set1_epi32(1)); }

/* When any instruction ends. The loop below does the same for the common ones. */
[[gnu::noinline]] static times run_generally(ilp *self, const instruction *insn, const memory_access *first,
                                             uint32_t count, times time) {
    unsigned bits = self->settings.block_bits;
    for (int i = 0; i < insn->read_count; i++) time = _mm_max_epi32(time, self->ready[insn->reads[i]]);
    for (int kind = BINA_ACCESS_LOAD; kind <= BINA_ACCESS_STORE; kind++) {
        if (kind == BINA_ACCESS_STORE) time = after(time);
        for (const memory_access *each = first; each < first + count; each++) {
            for (uint64_t block = each->address >> bits;
                 each->flags & kind && block <= (each->address + each->size - 1) >> bits; block++) {
                if (kind == BINA_ACCESS_LOAD) time = _mm_max_epi32(time, *block_at(self, block));
                if (kind == BINA_ACCESS_STORE) *block_at(self, block) = time;
            }
        }
    }
    for (int i = 0; i < insn->write_count; i++) self->ready[insn->writes[i]] = time;
    return time;
}

/* `back` are the windows' sizes in bytes, negated. */
static inline times entry_time(const times *next, const ptrdiff_t *back) {
    const char *at = (const char *)next;
    times low = _mm_blend_epi16(*(const times *)(at + back[0]), *(const times *)(at + back[1]), 0x0c);
    low = _mm_blend_epi16(low, *(const times *)(at + back[2]), 0x30);
    return _mm_blend_epi16(low, *(const times *)(at + back[3]), 0xc0);
}

static void turn_back(times *first, size_t count, times by) {
    for (times *each = first; each < first + count; each++)
        *each = _mm_max_epi32(_mm_sub_epi32(*each, by), _mm_setzero_si128());
}

/* Keeps the widest window, and the times within 31 bits: those before the present entry no longer matter. */
static times *make_room(ilp *self, times *next) {
    next = (times *)memmove(self->leavings, next - self->widest, self->widest * sizeof(times)) + self->widest;
    int32_t oldest[WINDOWS];
    memcpy(oldest, self->leavings, sizeof oldest);
    if ((oldest[0] | oldest[1] | oldest[2] | oldest[3]) < LATE) return next;
    times by = self->leavings[0];
    turn_back(self->ready, REGISTER_COUNT, by);
    turn_back(self->leavings, self->widest, by);
    EACH_ENTRY(group, self->groups) turn_back(group->pointer, 1 << GROUP_BITS, by);
    for (int i = 0; i < WINDOWS; i++) self->counted[i] -= oldest[i];
    return next;
}

/* Where an access finds when its block is ready, and where it leaves that. `from` is nullptr if it has two blocks. */
typedef struct timed_access {
    const times *from;
    times *to;
} timed_access;

/* Apart from the timing, so that the blocks of a stretch are fetched side by side. */
static void find_blocks(ilp *self, const stretch *part, timed_access *found) {
    const unsigned bits = self->settings.block_bits;
    for (const memory_access *each = part->accesses, *end = each + part->access_count; each < end; each++, found++) {
        times *block = block_at(self, each->address >> bits);
        times *const from[] = {&self->ready[NO_INPUT], block}, *const to[] = {&self->ready[NO_OUTPUT], block};
        __builtin_prefetch(block);
        *found = (timed_access){from[each->flags & BINA_ACCESS_LOAD], to[each->flags / BINA_ACCESS_STORE]};
        if (UNLIKELY((each->address ^ (each->address + each->size - 1)) >> bits)) found->from = nullptr;
    }
}

static inline times *ready_at(ilp *self, uint16_t offset) { return (times *)((char *)self->ready + offset); }

void ilp_run(ilp *self, const stretch *part) {
    timed_access blocks[STRETCH_ACCESSES], *block = blocks;
    ptrdiff_t back[WINDOWS];
    for (int i = 0; i < WINDOWS; i++) back[i] = -(ptrdiff_t)(self->settings.windows[i] * sizeof(times));
    find_blocks(self, part, blocks);
    times *next = self->next, left = next[-1];
    for (const step *each = part->steps, *last = each + part->step_count; each < last; each++) {
        piece *code = each->piece;
        if (UNLIKELY(!code->timed)) code->timed = prepare(self, code);
        if (UNLIKELY(next > self->full)) left = (next = make_room(self, next))[-1];
        const timed_insn *insn = code->timed, *end = insn + code->count;
        do {
            times time = entry_time(next, back);
            time = _mm_max_epi32(_mm_max_epi32(time, *ready_at(self, insn->reads[2])), *ready_at(self, insn->reads[1]));
            time = _mm_max_epi32(time, *ready_at(self, insn->reads[0]));
            if (insn->kind == NO_ACCESS) {
                time = after(time);
            } else if (LIKELY(insn->kind == ONE_ACCESS && block->from)) {
                *block->to = time = after(_mm_max_epi32(time, *block->from));
                block++;
            } else {
                const instruction *whole = &code->insns[insn - code->timed];
                const uint32_t count = whole->accesses_vary ? each->accesses : whole->accesses;
                time = run_generally(self, whole, &part->accesses[block - blocks], count, time);
                block += count;
            }
            *ready_at(self, insn->writes[0]) = *ready_at(self, insn->writes[1]) = time;
            *next++ = left = _mm_max_epi32(left, time);
        } while (++insn < end);
    }
    self->next = next;
}

/* An interval forgets when memory is ready. */
void ilp_finish(ilp *self, row *into) {
    for (int i = 0; i < WINDOWS; i++) {
        int32_t clocks[WINDOWS];
        memcpy(clocks, self->next - self->settings.windows[i], sizeof clocks);
        into->cycles[i] = (uint64_t)(clocks[i] - self->counted[i]);
        self->counted[i] = clocks[i];
    }
    if (self->groups.count) memset(self->recent, 0, sizeof self->recent);
    map_clear(&self->groups);
    pool_free(&self->memory);
}

void ilp_free(ilp *self) {
    map_free(&self->groups);
    pool_free(&self->memory);
    pool_free(&self->code);
    free(self->leavings);
    free(self);
}
