/* Pairs of accesses that are close in time, looked at in a short window now and then. A load waits for an earlier
 * store with the same low 12 address bits, and on some processors two loads from one bank of L1 take turns. */
#include "memprof.h"

enum { WINDOW = 192, IN_FLIGHT = 4 }; /* a store further back has its whole address compared in time */

typedef struct seen {
    uint64_t address;
    const tally *of;
} seen;

static bool overlaps(uint64_t distance, const seen *earlier, const seen *later, uint64_t modulus) {
    return (distance & (modulus - 1)) < earlier->of->access->size ||
           (-distance & (modulus - 1)) < later->of->access->size;
}

static void compare(const profiler *self, tally *load, uint64_t address, const seen *ring, unsigned count) {
    seen now = {address, load};
    uint64_t banks = self->owner->bank_bytes;
    load->sampled++;
    for (unsigned back = 1; back <= IN_FLIGHT && back <= count; back++) {
        const seen *other = &ring[(count - back) % IN_FLIGHT];
        uint64_t distance = address - other->address;
        bool stores = other->of->access->flags & BINA_ACCESS_STORE;
        if (stores && overlaps(distance, other, &now, 0)) return; /* it is forwarded */
        bool aliased = stores && overlaps(distance, other, &now, PAGE_BYTES);
        bool banked = !stores && back == 1 && banks && (address ^ other->address) >= LINE_BYTES &&
                      address % LINE_BYTES / banks == other->address % LINE_BYTES / banks;
        load->aliased += aliased;
        load->banked += banked;
        if (aliased || banked) load->partner = other->of->access->insn;
        if (aliased) return;
    }
}

void sample_conflicts(profiler *self, const bina_batch *batch) {
    seen ring[IN_FLIGHT];
    unsigned count = 0;
    for (bina_event event = bina_events(batch); count < WINDOW && bina_next_event(batch, &event);) {
        site_state *site = self->sites.at[event.site->index];
        if (event.site->kind != BINA_SITE_CODE) continue;
        for (unsigned i = 0; i < site->count; i++) {
            if (site->slots[i].kind & BINA_ACCESS_LOAD) compare(self, &site->tallies[i], event.values[i], ring, count);
            ring[count++ % IN_FLIGHT] = (seen){event.values[i], &site->tallies[i]};
        }
    }
}
