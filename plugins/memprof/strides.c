/* An instruction's strides, and its addresses as a nest of runs. Only an access that breaks the present run comes here.
 * An instruction whose runs break all the time is given up, and its first accesses stand for the rest. */
#include "memprof.h"

enum { MIN_BREAKS = 4096, MIN_RUN = 4 };

static void count_stride(stride_history *self, int64_t stride, uint64_t count) {
    for (run_level *each = self->common; count && each < self->common + STRIDES; each++) {
        if (each->count && each->stride != stride) continue;
        *each = (run_level){stride, each->count + count};
        return;
    }
    self->others += count;
}

static void widen(stride_history *self, uint64_t address) {
    if (!self->high || address < self->low) self->low = address;
    if (address > self->high) self->high = address;
}

static void keep_if_longest(stride_history *self, int level, run_level run) {
    if (run.count > self->longest[level].count) self->longest[level] = run;
}

/* A run of the level below starts at `address`. */
static void add_start(stride_history *self, int level, uint64_t address) {
    if (level == PATTERN_DEPTH) return;
    run_level *run = &self->open[level];
    int64_t difference = (int64_t)(address - self->previous[level]);
    self->previous[level] = address;
    if (run->count == 1) run->stride = difference;
    if (!run->count || difference != run->stride) {
        *run = (run_level){};
        add_start(self, level + 1, address);
    }
    run->count++;
    keep_if_longest(self, level, *run);
}

static void end_run(stride_history *self, const slot *at, uint64_t count) {
    count_stride(self, (int64_t)at->stride, count - self->counted);
    keep_if_longest(self, 0, (run_level){(int64_t)at->stride, count - self->run_first});
    widen(self, at->last);
}

void break_run(slot *at, stride_history *self, uint64_t count, uint64_t address) {
    uint64_t difference = address - at->last;
    widen(self, address);
    if (count) {
        end_run(self, at, count);
        count_stride(self, (int64_t)difference, 1);
    }
    bool after_break = count == self->counted;
    self->counted = count + 1;
    /* The second access gives the first stride; later, a difference must come twice in a row to become the stride. */
    if (count == 1 || (count && after_break && (int64_t)difference == self->jump)) {
        at->stride = difference;
        self->run_first = count == 1 ? 0 : count - 2;
    } else {
        self->jump = (int64_t)difference;
        self->run_first = count;
        add_start(self, 1, address);
    }
    self->given_up = ++self->breaks > MIN_BREAKS && self->breaks * MIN_RUN > count;
    if (self->given_up) at->mask = 0;
}

void finish_runs(const slot *at, stride_history *self, uint64_t count) {
    if (!self->given_up && count) end_run(self, at, count);
}

void merge_strides(stride_history *into, const stride_history *from) {
    for (int i = 0; i < STRIDES; i++) count_stride(into, from->common[i].stride, from->common[i].count);
    for (int level = 0; level < PATTERN_DEPTH; level++) keep_if_longest(into, level, from->longest[level]);
    into->others += from->others;
    into->given_up |= from->given_up;
    if (from->high) widen(into, from->low), widen(into, from->high);
}
