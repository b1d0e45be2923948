/* Hands full chunks of events to bina or to the log, and counts the call targets that miss their inline bucket. */
#include "runtime.h"

static void open_segment(thread *self, uint64_t cursor, uint64_t limit, bool after_gap) {
    slot_header *slot = &self->slot;
    slot->segments[slot->closed % RING_CHUNKS] =
        (ring_segment){.start = (uint32_t)(cursor - slot->ring_address), .after_gap = after_gap};
    slot->cursor = cursor;
    self->limit = limit;
    slot->opened = slot->closed;
}

static void open_chunk(thread *self, uint64_t chunk, bool after_gap) {
    uint64_t start = self->slot.ring_address + chunk * CHUNK_BYTES;
    open_segment(self, start, start + (self->process->alone ? CHUNK_ALONE : CHUNK_BYTES) - CHUNK_SLACK, after_gap);
}

void reset_stream(thread *self) {
    self->slot.ring_address = (uint64_t)slot_part(self, SLOT_RING);
    open_chunk(self, 0, false);
}

static void write_segment(thread *self) {
    slot_header *slot = &self->slot;
    control_block *control = self->process->control;
    uint64_t start = slot->ring_address + slot->segments[slot->closed % RING_CHUNKS].start, size = slot->cursor - start;
    if (!size) return;
    if (atomic_fetch_add(&control->traced, size) + size > self->process->trace_limit)
        control->partial = true;
    else
        log_message(self, MESSAGE_EVENTS, 0, (const void *)start, size);
}

/* Waits until bina has at most `allowed` of the closed segments left to read. */
static void await_drain(thread *self, uint32_t allowed) {
    slot_header *slot = &self->slot;
    slot->wanted = slot->closed - allowed;
    for (uint32_t drained; slot->closed - (drained = slot->drained) > allowed;) {
        slot->waiting = true;
        bool listens = await_change(self, &slot->drained, drained);
        slot->waiting = false;
        if (!listens) return;
    }
}

/* Waking a thread costs as much as tracing a tenth of a chunk, so each side wakes the other only for several. */
static void close_segment(thread *self, bool drain_all) {
    slot_header *slot = &self->slot;
    if (self->process->alone) {
        write_segment(self);
        slot->closed++;
        return;
    }
    slot->segments[slot->closed % RING_CHUNKS].end = (uint32_t)(slot->cursor - slot->ring_address);
    uint32_t unread = ++slot->closed - slot->drained;
    if (drain_all || unread >= RING_CHUNKS - SPARE_CHUNKS) ring_bell(self->process->control);
    if (drain_all || unread == RING_CHUNKS) await_drain(self, drain_all ? 0 : SPARE_CHUNKS);
}

void flush_stream(thread *self) {
    slot_header *slot = &self->slot;
    uint64_t chunk = (self->limit - slot->ring_address) / CHUNK_BYTES;
    bool burst_ends = self->process->control->burst_chunks && --slot->burst <= 0;
    if (burst_ends) slot->version = 0;
    close_segment(self, false);
    open_chunk(self, self->process->alone ? 0 : (chunk + 1) % RING_CHUNKS, burst_ends);
}

/* Gives away all that was recorded, and continues at an earlier cursor. */
void rewind_stream(thread *self, uint64_t cursor, uint64_t limit) {
    close_segment(self, true);
    open_segment(self, cursor, limit, false);
}

void on_flush(context *) {
    uint64_t mask = block_signals();
    flush_stream(current_thread());
    restore_signals(mask);
}

/* The operand is the number of the site's first counter, times 16, plus the register that holds the value. */
void on_target(context *saved) {
    thread *self = current_thread();
    uint64_t id = (uint32_t)hook_operand(saved) >> 4, value = saved->r[hook_operand(saved) & 15];
    uint64_t *counters = (uint64_t *)slot_part(self, SLOT_COUNTERS) + id;
    uint64_t *bucket = counters + (value >> 4) % TARGET_BUCKETS * 2;
    /* The newcomer takes the bucket: calls come in runs. */
    uint64_t evicted = bucket[0], count = bucket[1];
    bucket[0] = value;
    bucket[1] = 1;
    if (!count) return;
    spilled_target *table = (spilled_target *)slot_part(self, SLOT_TARGETS);
    uint64_t hash = (evicted ^ id << 32) * 0x9e3779b97f4a7c15u >> 40;
    for (uint64_t tries = 0; tries < 64 && !self->process->records; tries++) {
        spilled_target *entry = &table[(hash + tries) % SPILLED_TARGETS];
        if (entry->count && (entry->id != id || entry->value != evicted)) continue;
        *entry = (spilled_target){.id = id, .value = evicted, .count = entry->count + count};
        return;
    }
    counters[TARGET_BUCKETS * 2] += count;
}
