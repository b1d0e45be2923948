/* In the program's own threads: times a window now and then, and decides when the variants are worth a try. */
#include "probe.h"

#include <stdatomic.h>

enum {
    MOST_LOOPS = 1 << 13,
    MOST_UNNAMED = 8,
    FIRST_TARGET = 6000000,   /* ticks: how long a window should be, at first */
    LONGEST_TARGET = 1 << 29, /* it grows while the children seem to find the data in the caches */
    FIRST_THRESHOLD = 15000000,
    BRIEF = 1000, /* such a window gives no verdict, and one sample is enough to say so */
    SHORTEST_PAUSE = 400000,
    PATIENCE = 2000000000, /* beyond this, further samples may only double the run */
    WINDOWS_IN_A_ROW = 3,  /* the first may start in the middle of the nest */
};

static _Atomic uint64_t began, paused, epoch; /* `epoch` is odd while children run */
static _Atomic uint32_t owners[MOST_LOOPS], unnamed_count;

static uint64_t least(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void close_window(ledger *book, uint64_t now, bool at_entry) {
    uint64_t entries = entries_of_window(book, book->length, at_entry), time = time_of_window(book, now);
    book->is_open = false;
    book->stop_countdown = UINT64_MAX;
    book->entry_countdown = 0;
    book->entries += entries;
    if (book->epoch != epoch) return; /* another loop's children ran meanwhile */
    if (book->follows_sample) {
        sample *last = &book->samples[book->follows_sample - 1];
        last->real_after = time * last->entries / entries;
        book->follows_sample = 0;
        return;
    }
    book->per_entry = book->in_a_row > 1 ? least(book->per_entry, 256 * time / entries) : 256 * time / entries;
    book->was_cut = at_entry;
    book->time = book->entries * book->per_entry / 256;
    book->in_a_row = time >= 20 * book->target               ? WINDOWS_IN_A_ROW
                     : !at_entry || 2 * time >= book->target ? book->in_a_row + 1
                                                             : 0;
    if (at_entry) book->length = least(8 * book->length, 256 * book->target / (book->per_entry + 1)) + 1;
}

static bool agrees(uint64_t child, uint64_t real) { return 100 * child > 85 * real && 100 * child < 115 * real; }

/* Returns true in a child. With `insists` it goes on even if the unchanged loop does not take its real time. */
static bool take_sample(trial *what, sample *into, bool insists) {
    ledger *book = what->ledger;
    for (what->variant = 0; what->variant < what->settings.variant_count; what->variant++) {
        if (what->variant == SPLIT && what->settings.bursts > 1 && !into->split_accesses) continue;
        if (run_in_child(what, into)) return true;
        if (what->variant > REFERENCE) continue;
        into->real_before = into->entries * book->per_entry / 256;
        if (into->variants[what->variant].outcome != TIMED) break;
        if (what->variant == REFERENCE && !insists && !agrees(into->variants[REFERENCE].best, into->real_before)) {
            into->variants[REFERENCE].outcome = NOT_RUN;
            break;
        }
    }
    return false;
}

/* A loop that the user named may be entered only once. Nothing is known of it yet, so the window shrinks to fit. */
static bool take_first_sample(trial *what) {
    sample *into = &what->ledger->samples[0];
    for (what->length = 1024; what->length; what->length /= 32) {
        what->microseconds = what->length > 1 ? 100000 : 60000000;
        what->variant = COUNTING;
        if (run_in_child(what, into)) return true;
        if (into->variants[COUNTING].outcome != TIMED_OUT) break;
    }
    what->microseconds += 2000000;
    if (what->length && take_sample(what, into, true)) return true;
    what->ledger->length = what->length ? what->length : 1;
    what->ledger->follows_sample = 1;
    return false;
}

static bool take_next_sample(trial *what) {
    ledger *book = what->ledger;
    sample fresh;
    for (size_t i = 0; i < sizeof fresh / sizeof(uint64_t); i++) ((volatile uint64_t *)&fresh)[i] = 0;
    what->length = book->length;
    what->microseconds = 2000000 + least(book->length * book->per_entry / 256, 1ull << 36) / 10;
    bool can_grow = book->was_cut && book->per_entry / 256 < book->target;
    if (take_sample(what, &fresh, ++book->attempts > 3 || !can_grow)) return true;
    book->in_a_row = 0;
    if (fresh.variants[COUNTING].outcome == TIMED && fresh.variants[REFERENCE].outcome == NOT_RUN) {
        book->target = least(4 * book->target, LONGEST_TARGET);
        return false;
    }
    copy_bytes(&book->samples[book->sample_count++], &fresh, sizeof fresh);
    book->follows_sample = book->sample_count;
    if (agrees(fresh.variants[REFERENCE].best, fresh.real_before)) book->threshold = 3 * book->time;
    book->attempts = 2;
    return false;
}

static bool is_due(const ledger *book, settings how, uint64_t now) {
    bool matters = how.is_named || (book->time >= FIRST_THRESHOLD && 50 * book->time >= now - began - paused);
    bool affordable = !book->threshold || paused < PATIENCE + (now - began - paused);
    bool adds = !book->sample_count || book->last_time >= BRIEF;
    return matters && affordable && adds && book->sample_count < SAMPLES && book->time >= book->threshold;
}

/* One thread speaks for a loop, and only a few loops that the user did not name are tried. */
static bool may_try(settings how, uint32_t thread) {
    uint32_t owner = 0;
    if (!owners[how.loop] && !how.is_named && unnamed_count >= MOST_UNNAMED) return false;
    if (atomic_compare_exchange_strong(&owners[how.loop], &owner, thread + 1)) unnamed_count += !how.is_named;
    return owners[how.loop] == thread + 1;
}

/* Returns true in a child. */
static bool try_variants(trial *what, bool (*how)(trial *what)) {
    uint64_t quiet = epoch & ~1ull, start = ticks();
    if (!atomic_compare_exchange_strong(&epoch, &quiet, quiet + 1)) return false;
    if (how(what)) return true;
    paused += ticks() - start;
    epoch++;
    return false;
}

PROBE void on_entry(ledger *book, const bina_machine *machine, uint8_t *version, uint64_t *cells, settings how,
                    uint32_t thread) {
    uint64_t now = ticks(), never = 0;
    if (in_child) {
        end_pass(book, machine, now, true);
        return;
    }
    trial what = {book, machine, version, cells, how};
    if (book->is_open) close_window(book, now, true);
    book->entries += book->skipped;
    book->skipped = 0;
    if (!book->length) {
        atomic_compare_exchange_strong(&began, &never, now);
        book->length = 1;
        book->target = FIRST_TARGET;
        if (how.is_named && may_try(how, thread) && try_variants(&what, take_first_sample)) return;
    } else if (book->in_a_row >= WINDOWS_IN_A_ROW && is_due(book, how, now) && may_try(how, thread)) {
        if (try_variants(&what, take_next_sample)) return;
    } else if (book->in_a_row >= WINDOWS_IN_A_ROW) {
        book->entry_countdown = book->entries / 8 + 256 * (uint64_t)SHORTEST_PAUSE / (book->per_entry + 256);
        book->skipped = book->entry_countdown + 1;
        book->in_a_row = 0;
        return;
    }
    book->epoch = epoch & ~1ull;
    open_window(book, book->length);
}

/* Runs twice right after on_entry, and so learns what the way from one such probe to the next costs. */
PROBE void on_gap(uint64_t *countdown, const bina_machine *) {
    uint64_t now = ticks();
    ledger *book = (ledger *)(countdown - offsetof(ledger, gap_countdown) / sizeof *countdown);
    if (!book->is_open) return;
    if (book->is_open++ == 1)
        book->gap_countdown = 0;
    else
        book->gap = book->gap ? least(book->gap, now - book->start) : now - book->start;
    book->start = ticks();
}

PROBE void on_stop(uint64_t *countdown, const bina_machine *machine) {
    uint64_t now = ticks();
    ledger *book = (ledger *)(countdown - offsetof(ledger, stop_countdown) / sizeof *countdown);
    if (in_child)
        end_pass(book, machine, now, false);
    else if (book->is_open)
        close_window(book, now, false);
}
