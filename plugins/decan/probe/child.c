/* Runs one variant in a child that the program cannot see. The first pass only takes the page faults and fills the
 * caches; the passes after it are timed.
 *
 * A sibling thread can slow a loop by half, and on a shared machine rests only for microseconds. So a variant that
 * needs no data then goes over the end of the window alone, many times, to meet such a moment. */
#include "probe.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { MOST_PASSES = 200, FEWEST_PASSES = 3, ENOUGH_TICKS = 10000000, PAGE = 4096 };
enum { RSP = 4, RBP = 5, REGISTER_WORDS = 18, RED_ZONE = 128, LARGEST_FRAME = 1 << 20 };
enum { MXCSR_WORD = 6, FLUSH_AND_MASK = 0x9fc0, DENORMAL_FLAGS = 0x12, CELL_WORDS = 64 };
enum { ACCESSES_SEEN = 1024, LINE = 64 };
enum { BURST_TICKS = 10000, FEWEST_IN_BURST = 256, LEAST_PATIENCE = 100000000, MOST_PATIENCE = 2000000000 };
enum { CONFIRMATIONS = 20 };

bool in_child;

static struct {
    trial what;
    sample *result; /* shared with the parent */
    uint64_t registers[REGISTER_WORDS], frame_bytes;
    char *saved; /* the rest of the machine, then the stack */
    uint64_t passes, times[MOST_PASSES], total;
    uint64_t left_at, elsewhere;
    uint64_t bursts_began;  /* or 0 */
    uint64_t confirmations; /* the bursts that came within 3% of the best */
} child;

static void *map(size_t size, int kind) {
    long address = kernel(SYS_mmap, 0, (long)size, PROT_READ | PROT_WRITE, kind | MAP_ANONYMOUS, -1);
    return address < 0 ? nullptr : (void *)address;
}

[[noreturn]] static void finish(outcome how) {
    child.result->variants[child.what.variant].outcome = how;
    for (;;) kernel(SYS_exit_group, 0, 0, 0, 0, 0);
}

/* A multiply takes 3 cycles on every core, whatever its sibling thread does. */
static uint64_t ticks_of_megacycle() {
    uint64_t best = UINT64_MAX;
    for (int attempt = 0; attempt < 50; attempt++) {
        uint64_t value = 3, left = 500, start = ticks();
        __asm__ volatile("1: .rept 20\n imul %0, %0\n .endr\n dec %1\n jnz 1b" : "+r"(value), "+r"(left) : : "cc");
        uint64_t time = ticks() - start;
        if (time < best) best = time;
    }
    return best * 1000000 / (500 * 20 * 3);
}

static char *frame_start() { return (char *)child.registers[RSP] - RED_ZONE; }

static void begin_pass() {
    ledger *book = child.what.ledger;
    *child.what.version = (uint8_t)(child.what.settings.first_version + child.what.variant);
    book->iterations = child.left_at = child.elsewhere = 0;
    book->mark_countdown = UINT64_MAX;
    open_window(book, child.what.length);
}

static void save_machine(const bina_machine *machine, size_t words) {
    copy_bytes(child.registers, machine->registers, words * sizeof *child.registers);
    copy_bytes(child.saved, machine->rest, machine->rest_size);
    copy_bytes(child.saved + machine->rest_size, frame_start(), child.frame_bytes);
}

static void repeat_pass(const bina_machine *machine) {
    copy_bytes(machine->registers, child.registers, sizeof child.registers);
    copy_bytes(machine->rest, child.saved, machine->rest_size);
    copy_bytes(frame_start(), child.saved + machine->rest_size, child.frame_bytes);
    begin_pass();
}

/* Loads that were sent to the cells find 1.0 there, as a float and as a double. */
static void fill_cells(uint64_t *cells) {
    if (kernel(SYS_mprotect, (long)cells, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, 0, 0) < 0)
        kernel(SYS_mprotect, (long)cells, PAGE, PROT_READ | PROT_WRITE, 0, 0);
    for (int i = 0; i < CELL_WORDS; i++) ((volatile uint64_t *)cells)[i] = 0x3ff000003f800000;
}

static void start_child() {
    const bina_machine *machine = child.what.machine;
    if (!isolate(child.what.microseconds, child.result)) finish(NO_CHILD);
    fill_cells(child.what.cells);
    /* Garbage must not be slow, nor trap. The unchanged loop keeps the program's ways. */
    if (child.what.variant > REFERENCE) ((uint32_t *)machine->rest)[MXCSR_WORD] |= FLUSH_AND_MASK;
    ((uint32_t *)machine->rest)[MXCSR_WORD] &= ~(uint32_t)DENORMAL_FLAGS;
    uint64_t to_frame_pointer = machine->registers[RBP] - machine->registers[RSP], above = child.what.settings.frame;
    child.frame_bytes =
        RED_ZONE + (to_frame_pointer < LARGEST_FRAME && to_frame_pointer > above ? to_frame_pointer : above);
    if (!(child.saved = map(machine->rest_size + child.frame_bytes, MAP_PRIVATE))) finish(NO_CHILD);
    save_machine(machine, REGISTER_WORDS);
    child.what.ledger->access_countdown = child.what.variant == COUNTING ? 0 : UINT64_MAX;
    begin_pass();
}

bool run_in_child(const trial *what, sample *into) {
    static sample *shared;
    static long owner; /* a child of fork needs a page of its own */
    long self = kernel(SYS_getpid, 0, 0, 0, 0, 0);
    if (owner != self) shared = map(sizeof *shared, MAP_SHARED), owner = self;
    into->variants[what->variant].outcome = NO_CHILD;
    if (!shared) return false;
    copy_bytes(shared, into, sizeof *into);
    shared->variants[what->variant].outcome = CRASHED;
    /* With no exit signal, only a wait that asks for such children finds it. */
    long id = kernel(SYS_clone, 0, 0, 0, 0, 0);
    if (id == 0) {
        in_child = true;
        copy_bytes(&child.what, what, sizeof *what);
        child.result = shared;
        start_child();
        return true;
    }
    int status = 0;
    while (id > 0 && kernel(SYS_wait4, id, (long)&status, (int)__WCLONE, 0, 0) == -EINTR) continue;
    if (id > 0) copy_bytes(into, shared, sizeof *into);
    uint64_t *how = &into->variants[what->variant].outcome;
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM && *how != TIMED) *how = TIMED_OUT;
    return false;
}

static void keep_time(uint64_t time) {
    uint64_t at = child.passes - 1;
    for (; at && child.times[at - 1] > time; at--) child.times[at] = child.times[at - 1];
    child.times[at] = time;
    child.total += time;
}

/* Every pass of every variant must go the way that the first of all went. */
static void check_course(uint64_t entries, uint64_t now) {
    const ledger *book = child.what.ledger;
    sample *result = child.result;
    if (child.what.variant == COUNTING) {
        if (!child.passes) result->entries = entries, result->iterations = book->iterations;
        if (child.left_at && now - child.left_at > book->gap) child.elsewhere += now - child.left_at - book->gap;
        if (child.passes < 2 || child.elsewhere < result->elsewhere) result->elsewhere = child.elsewhere;
        if (result->iterations != book->iterations) finish(DIVERGED);
    }
    if (result->entries != entries || child.what.machine->registers[RSP] != child.registers[RSP]) finish(DIVERGED);
}

/* One pass of the counting version stops where the bursts are to start. */
static void seek_mark(const bina_machine *machine) {
    sample *result = child.result;
    result->variants[child.what.variant].outcome = TIMED;
    uint64_t wanted = FEWEST_IN_BURST + result->iterations * BURST_TICKS / result->variants[IN_L1].best;
    result->burst_iterations = wanted < result->iterations ? wanted : result->iterations;
    repeat_pass(machine);
    *child.what.version = (uint8_t)child.what.settings.first_version;
    child.what.ledger->mark_countdown = result->iterations - result->burst_iterations;
}

/* The state at the loop's header will do for an entry, so only the program counter stays. */
PROBE void on_mark(uint64_t *, const bina_machine *machine) {
    ledger *book = child.what.ledger;
    if (machine->registers[RSP] != child.registers[RSP]) finish(TIMED);
    save_machine(machine, REGISTER_WORDS - 1);
    child.what.length = book->entry_countdown + 1;
    child.bursts_began = ticks();
    book->last_time = 0;
    repeat_pass(machine);
}

/* Quiet bursts all take the same time. A best that few others come near was only less disturbed than they. */
static void end_burst(uint64_t time, uint64_t now) {
    uint64_t *best = &child.result->variants[child.what.variant].burst;
    if (!*best || 103 * time < 100 * *best) child.confirmations = 0;
    if (!*best || time < *best) *best = time;
    child.confirmations += 100 * time <= 103 * *best;
    uint64_t patience = child.confirmations < CONFIRMATIONS ? MOST_PATIENCE : LEAST_PATIENCE;
    if (now - child.bursts_began < patience) return repeat_pass(child.what.machine);
    uint64_t megacycle = ticks_of_megacycle();
    if (megacycle < child.result->megacycle) child.result->megacycle = megacycle;
    finish(TIMED);
}

static void end_passes(const bina_machine *machine) {
    sample *result = child.result;
    const uint64_t variant = child.what.variant;
    result->variants[variant].best = child.times[0];
    result->variants[variant].median = child.times[child.passes / 2];
    if (variant == REFERENCE) {
        result->megacycle = ticks_of_megacycle();
        result->denormals = ((const uint32_t *)machine->rest)[MXCSR_WORD] & DENORMAL_FLAGS;
    }
    bool needs_no_data = variant >= IN_L1 && variant < (uint64_t)IN_L1 + child.what.settings.bursts;
    if (!needs_no_data || result->elsewhere || !result->variants[IN_L1].best) finish(TIMED);
    seek_mark(machine);
}

void end_pass(ledger *book, const bina_machine *machine, uint64_t now, bool at_entry) {
    if (book != child.what.ledger) return;
    child.what.machine = machine;
    const uint64_t time = time_of_window(book, now);
    if (child.bursts_began) return end_burst(time, now);
    if (child.result->variants[child.what.variant].outcome == TIMED) finish(TIMED); /* it has missed the mark */
    check_course(entries_of_window(book, child.what.length, at_entry), now);
    if (child.passes) keep_time(time);
    bool enough = child.total >= ENOUGH_TICKS && (child.passes >= FEWEST_PASSES || child.total >= 10ull * ENOUGH_TICKS);
    if (child.passes == MOST_PASSES || enough || (child.passes == FEWEST_PASSES && child.what.variant == COUNTING))
        return end_passes(machine);
    child.passes++;
    repeat_pass(machine);
}

PROBE void on_access(uint64_t *countdown, uint64_t address, uint64_t size) {
    child.result->split_accesses += address % LINE + size > LINE;
    *countdown = ++child.result->wide_accesses < ACCESSES_SEEN ? 0 : UINT64_MAX;
}

/* These two are in the counting version alone, where the nest has other loops. */
PROBE void on_leave() { child.left_at = ticks(); }

PROBE void on_return() {
    uint64_t away = ticks() - child.left_at, gap = child.what.ledger->gap;
    if (child.left_at && away > gap) child.elsewhere += away - gap;
    child.left_at = 0;
}
