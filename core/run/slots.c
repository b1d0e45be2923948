/* Follows the slots of a live run: a stream for each that a thread takes, and a clean slot when it is consumed. */
#include "base/error.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

static off_t offset_of(uint32_t index) { return CONTROL_BYTES + (off_t)index * SLOT_BYTES; }

static void open_slot(bina_run *run, uint32_t index) {
    slot_header *header =
        mmap(nullptr, SLOT_COUNTERS, PROT_READ | PROT_WRITE, MAP_SHARED, run->shared, offset_of(index));
    if (header == MAP_FAILED) {
        fail(&run->error, "cannot map the memory of another thread: %s", strerror(errno));
        return;
    }
    stream *s = add_stream(run, &header->thread);
    if (!s) return;
    s->slot = header;
    s->slot_index = index;
    run->is_known[index] = true;
    /* After an exec the threads of the earlier image are gone, though one of their ids lives on. */
    for (uint32_t i = 0; i < run->streams.count; i++) {
        stream *other = run->streams.at[i], *earlier = other->slot->thread.process < header->thread.process ? other : s;
        bool same_image = other->slot->thread.process == header->thread.process;
        if (other->slot->thread.pid == header->thread.pid && !same_image && !earlier->ended) end_stream(earlier);
    }
}

void discover_slots(bina_run *run) {
    if (!run->control || run->over) return;
    uint32_t count = run->control->slots;
    for (uint32_t index = 0; index < count && index < MAX_SLOTS; index++)
        if (!run->is_known[index] && run->control->states[index] >= SLOT_LIVE) open_slot(run, index);
}

void release_slot(bina_run *run, stream *s) {
    harvest(run, s->thread, run->shared, offset_of(s->slot_index));
    munmap(s->slot, SLOT_COUNTERS);
    if (run->over) return; /* its thread may still be running */
    fallocate(run->shared, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset_of(s->slot_index), SLOT_BYTES);
    run->control->states[s->slot_index] = SLOT_FREE;
    run->is_known[s->slot_index] = false;
}
