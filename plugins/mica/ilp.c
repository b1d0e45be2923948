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

typedef struct timed_insn {
    uint16_t reads[3], writes[2];
    uint8_t accesses;
    bool has_more; /* registers than these */
} timed_insn;

typedef struct ilp {
    times ready[REGISTER_COUNT];
    times *leavings, *next; /* of the latest instructions: at least the widest window's before `next` */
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
    self->settings = *with;
    return self;
}

static timed_insn *prepare(ilp *self, const piece *code) {
    timed_insn *made = pool_take(&self->code, code->count * sizeof *made);
    for (uint32_t i = 0; i < code->count; i++) {
        const instruction *from = &code->insns[i];
        made[i] = (timed_insn){{from->reads[0], from->reads[1], from->reads[2]},
                               {from->writes[0], from->writes[1]},
                               from->accesses,
                               from->read_count > 3 || from->write_count > 2};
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

static inline times entry_time(const times *next, const size_t *windows) {
    times low = _mm_blend_epi16(*(next - windows[0]), *(next - windows[1]), 0x0c);
    return _mm_blend_epi16(low, _mm_blend_epi16(*(next - windows[2]), *(next - windows[3]), 0xc0), 0xf0);
}

static void turn_back(times *first, size_t count, times by) {
    for (times *each = first; each < first + count; each++)
        *each = _mm_max_epi32(_mm_sub_epi32(*each, by), _mm_setzero_si128());
}

/* Keeps the widest window, and the times within 31 bits: those before the present entry no longer matter. */
static void make_room(ilp *self) {
    self->next =
        (times *)memmove(self->leavings, self->next - self->widest, self->widest * sizeof(times)) + self->widest;
    int32_t oldest[WINDOWS];
    memcpy(oldest, self->leavings, sizeof oldest);
    if ((oldest[0] | oldest[1] | oldest[2] | oldest[3]) < LATE) return;
    times by = self->leavings[0];
    turn_back(self->ready, REGISTER_COUNT, by);
    turn_back(self->leavings, self->widest, by);
    EACH_ENTRY(group, self->groups) turn_back(group->pointer, 1 << GROUP_BITS, by);
    for (int i = 0; i < WINDOWS; i++) self->counted[i] -= oldest[i];
}

static inline void run_piece(ilp *self, const step *run, const memory_access *access, const size_t *windows) {
    const piece *code = run->piece;
    unsigned bits = self->settings.block_bits;
    times *next = self->next, left = next[-1];
    for (const timed_insn *insn = code->timed, *end = insn + code->count; insn < end; insn++) {
        times time = entry_time(next, windows);
        uint32_t count = code->count == 1 ? run->accesses : insn->accesses;
        if (UNLIKELY(insn->has_more || count > 1 ||
                     (count && (access->address ^ (access->address + access->size - 1)) >> bits))) {
            time = run_generally(self, &code->insns[insn - code->timed], access, count, time);
        } else {
            time = _mm_max_epi32(_mm_max_epi32(time, self->ready[insn->reads[2]]),
                                 _mm_max_epi32(self->ready[insn->reads[0]], self->ready[insn->reads[1]]));
            times *block = count ? block_at(self, access->address >> bits) : nullptr;
            time = after(count && access->flags & BINA_ACCESS_LOAD ? _mm_max_epi32(time, *block) : time);
            if (count && access->flags & BINA_ACCESS_STORE) *block = time;
            self->ready[insn->writes[0]] = self->ready[insn->writes[1]] = time;
        }
        access += count;
        *next++ = left = _mm_max_epi32(left, time);
    }
    self->next = next;
}

void ilp_run(ilp *self, const stretch *part) {
    const memory_access *access = part->accesses;
    const uint32_t *sizes = self->settings.windows;
    const size_t windows[] = {sizes[0], sizes[1], sizes[2], sizes[3]};
    for (const step *each = part->steps, *end = each + part->step_count; each < end; access += each++->accesses) {
        if (UNLIKELY(!each->piece->timed)) each->piece->timed = prepare(self, each->piece);
        if (UNLIKELY(self->next > self->leavings + 2 * self->widest + ROOM)) make_room(self);
        run_piece(self, each, access, windows);
    }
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
