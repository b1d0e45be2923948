/* Hands the threads' events to the consumers. Any number of bina's threads may do so, each for one stream at a time.
 *
 * In an ordered run a stream is cut at its time stamps, and a piece that starts with one waits until no other stream
 * has an earlier one left. A stamp is written before the release that it precedes, so whoever acquired sees it. */
#include "run/run.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STAMP_WORDS = 3, RING_BYTES = RING_CHUNKS * CHUNK_BYTES };

typedef struct {
    bina_run *run;
    const thread_identity *identity;
    stream *stream;
} addition;

static void create_stream(void *data) {
    addition *a = data;
    arena *memory = &a->run->memory;
    stream *s = NEW(memory, stream, 1);
    s->thread = add_thread(a->run, a->identity);
    s->states = NEW(memory, void *, a->run->options.consumer_count);
    PUSH(memory, a->run->streams, s);
    a->stream = s;
}

stream *add_stream(bina_run *run, const thread_identity *identity) {
    addition a = {run, identity};
    with_lock(run, create_stream, &a);
    return a.stream;
}

static span ring_span(const slot_header *header, uint32_t number, uint64_t end) {
    const ring_segment *segment = &header->segments[number % RING_CHUNKS];
    const uint64_t *ring = (const uint64_t *)((const char *)header + SLOT_RING);
    uint32_t start = segment->start;
    return start <= end && end <= RING_BYTES ? (span){ring + start / 8, ring + end / 8, segment->after_gap}
                                             : (span){ring, ring};
}

/* The end of what the thread has written so far. */
static position written(const stream *s) {
    if (s->ended) return s->last;
    const slot_header *header = s->slot;
    for (;;) {
        uint32_t closed = header->closed;
        if (header->opened != closed) return (position){closed, 0};
        span open =
            ring_span(header, closed, __atomic_load_n(&header->cursor, __ATOMIC_ACQUIRE) - header->ring_address);
        if (header->closed == closed) return (position){closed, (uint32_t)(open.end - open.at)};
    }
}

void end_stream(stream *s) {
    s->last = s->slot ? written(s) : (position){s->stored.count, 0};
    s->ended = true;
}

/* The events from a position to the end of its segment, or to `end` if that is in it. */
static span events_at(const stream *s, position from, position end) {
    bool open = from.segment == end.segment;
    if (open && from.words >= end.words) return (span){};
    span all = !s->slot ? s->stored.at[from.segment]
                        : ring_span(s->slot, from.segment,
                                    open ? RING_BYTES : s->slot->segments[from.segment % RING_CHUNKS].end);
    if (open) all.end = all.at + end.words;
    return (span){all.at + from.words, all.end, all.after_gap && !from.words};
}

static const uint64_t *find_stamp(const uint64_t *at, const uint64_t *end) {
    enum { STRIDE = 16 };
    for (; end - at >= STRIDE; at += STRIDE) { /* the compiler makes vector code of this */
        uint32_t found = 0;
        for (int i = 0; i < 2 * STRIDE; i++) found |= ((const uint32_t *)at)[i] == STAMP_HALF;
        if (found) break;
    }
    for (; at < end; at++)
        if (*at >> 32 == STAMP_HALF && (*at & (1u << 31 | 63)) == (1u << 31 | (STAMP_WORDS - 1)) && at + 1 < end) break;
    return at;
}

/* The earliest time stamp that is not consumed yet, or UINT64_MAX. */
static uint64_t first_stamp(stream *s) {
    if (s->stamp) return s->stamp;
    const position end = written(s);
    for (;; s->searched = (position){s->searched.segment + 1, 0}) {
        span rest = events_at(s, s->searched, end);
        const uint64_t *stamp = rest.at < rest.end ? find_stamp(rest.at, rest.end) : rest.at;
        s->searched.words += (uint32_t)(stamp - rest.at);
        if (stamp < rest.end) return s->stamp = stamp[1];
        if (s->searched.segment == end.segment) return UINT64_MAX;
    }
}

/* Cuts the piece at the first stamp that must wait for another stream. Returns false if that leaves nothing. */
static bool keep_order(bina_run *run, stream *s, span *piece) {
    discover_slots(run); /* after the piece was fixed, so that no earlier stamp can hide in a new thread */
    if (run->streams.count == 1) return true;
    const uint64_t *stamp = find_stamp(piece->at, piece->end);
    if (stamp > piece->at) {
        piece->end = stamp;
        return true;
    }
    uint32_t first = 0;
    uint64_t bound = UINT64_MAX;
    for (uint32_t i = 0; i < run->streams.count; i++) {
        uint64_t time = run->streams.at[i] == s ? UINT64_MAX : first_stamp(run->streams.at[i]);
        if (time < bound) bound = time, first = i;
    }
    if (stamp[1] > bound) {
        stream *earliest = run->streams.at[first];
        run->retry |= !earliest->wanted;
        earliest->wanted = true;
        if (!earliest->busy) run->turn = first;
        return false;
    }
    do stamp = find_stamp(stamp + STAMP_WORDS, piece->end);
    while (stamp < piece->end && stamp[1] <= bound);
    if (stamp < piece->end) piece->end = stamp;
    return true;
}

static void start_thread(const bina_run *run, stream *s) {
    for (unsigned i = 0; i < run->options.consumer_count && !s->started; i++) {
        const bina_consumer *c = &run->options.consumers[i];
        if (c->thread_start) s->states[i] = c->thread_start(c->self, &s->thread->public);
    }
    s->started = true;
}

static void deliver(bina_run *run, stream *s, span piece) {
    const bina_batch batch = {&s->thread->public, piece.at, piece.end, run->sites, run, piece.after_gap};
    s->busy = true;
    pthread_mutex_unlock(&run->schedule);
    start_thread(run, s);
    for (unsigned i = 0; i < run->options.consumer_count; i++) {
        const bina_consumer *c = &run->options.consumers[i];
        if (c->batch) c->batch(c->self, s->states[i], &batch);
    }
    pthread_mutex_lock(&run->schedule);
    s->busy = s->wanted = false;
    s->next.words += (uint32_t)(piece.end - piece.at);
    run->outcome.event_bytes += 8 * (uint64_t)(piece.end - piece.at);
}

static void advance(stream *s, position end) {
    if (s->next.segment != end.segment) {
        span rest = events_at(s, s->next, end);
        if (rest.at >= rest.end) s->next = (position){s->next.segment + 1, 0};
    }
    int32_t ahead = (int32_t)(s->searched.segment - s->next.segment);
    if (ahead < 0 || (!ahead && s->searched.words < s->next.words)) s->searched = s->next, s->stamp = 0;
    if (!s->slot || s->slot->drained == s->next.segment) return;
    s->slot->drained = s->next.segment;
    if (s->slot->waiting && (int32_t)(s->next.segment - s->slot->wanted) >= 0)
        syscall(SYS_futex, &s->slot->drained, FUTEX_WAKE, 1);
}

static void retire(bina_run *run, stream *s) {
    s->busy = true;
    pthread_mutex_unlock(&run->schedule);
    s->thread->withdrawn = !s->started && s->slot && s->slot->withdrawn;
    if (!s->thread->withdrawn) start_thread(run, s);
    for (unsigned i = 0; i < run->options.consumer_count && s->started; i++) {
        const bina_consumer *c = &run->options.consumers[i];
        if (c->thread_end) c->thread_end(c->self, s->states[i], &s->thread->public);
    }
    pthread_mutex_lock(&run->schedule);
    uint32_t i = 0;
    while (run->streams.at[i] != s) i++;
    run->streams.at[i] = run->streams.at[--run->streams.count];
    if (s->slot) release_slot(run, s);
}

static bool serve_stream(bina_run *run, stream *s) {
    if (s->slot && !s->ended && run->control->states[s->slot_index] == SLOT_ENDED) end_stream(s);
    const position end = written(s);
    bool open = s->next.segment == end.segment;
    if (open && !s->ended && !s->wanted) return false;
    span piece = events_at(s, s->next, end);
    if (piece.at < piece.end && run->error.text[0]) {
        s->next = end; /* the program no longer waits, so its ring may be torn */
    } else if (piece.at < piece.end) {
        if (run->options.ordered && !keep_order(run, s, &piece)) return false;
        deliver(run, s, piece);
    } else if (open) {
        if (!s->ended || s->asking) return false;
        retire(run, s);
        return true;
    }
    advance(s, end);
    return true;
}

bool consume_some(bina_run *run) {
    run->retry = false;
    for (uint32_t tries = 0; tries < run->streams.count; tries++) {
        stream *s = run->streams.at[run->turn++ % run->streams.count];
        if (!s->busy && serve_stream(run, s)) return true;
    }
    return run->retry;
}
