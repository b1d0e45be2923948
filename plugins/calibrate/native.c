/* Times generated machine code in core cycles, without hardware counters.
 *
 * A chain of multiplies, whose latency is 3 on every supported core, turns clock ticks into cycles. A loop of NOPs
 * shows whether another thread shares the core: a sample counts only if the NOPs ran at full speed on both sides. */
#include <bina/plugin.h>
#include <lauxlib.h>
#include <lua.h>
#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

enum { CODE_BYTES = 1 << 16, LINE = 64, MAX_SAMPLES = 31, PROBES = 12000, PEAK = 40 };
enum { FLUSH_DENORMALS = 0x8040, CYCLES_A_PASS = 20 * 3 };
#define TIMER "calibrate.timer"

typedef void kernel(uint64_t count, void *data);

typedef struct timer {
    uint8_t *code, *data;
    size_t data_bytes;
    double tick_cost; /* of reading the clock */
    double quiet;     /* what the probe reads on a core of our own */
} timer;

typedef struct probe {
    double ticks_per_cycle, ticks_per_nop_loop;
} probe;

static uint64_t ticks() {
    _mm_lfence();
    uint64_t now = __rdtsc();
    _mm_lfence();
    return now;
}

static double seconds() {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static double ticks_since(const timer *t, uint64_t start) { return (double)(ticks() - start) - t->tick_cost; }

static void multiply(uint64_t passes) {
    uint64_t value = 3;
    __asm__ volatile("1: .rept 20\n imul %0, %0\n .endr\n dec %1\n jnz 1b" : "+r"(value), "+r"(passes) : : "cc");
}

[[gnu::noinline]] static probe run_probe(const timer *t) {
    uint64_t left = 1000, start = ticks();
    multiply(100);
    double clock = ticks_since(t, start) / (100 * CYCLES_A_PASS);
    start = ticks();
    __asm__ volatile(".p2align 6\n1: .rept 47\n nop\n .endr\n dec %0\n jnz 1b" : "+r"(left) : : "cc");
    return (probe){clock, ticks_since(t, start) / 1000};
}

/* Cycles per pass of the NOP loop. No disturbance of one of the four times can lower it. */
static double reading(probe p, probe q) {
    return fmax(p.ticks_per_nop_loop, q.ticks_per_nop_loop) / fmin(p.ticks_per_cycle, q.ticks_per_cycle);
}

static bool is_quiet(const timer *t, probe p, probe q) { return fabs(reading(p, q) / t->quiet - 1) < 0.05; }

static int ascending(const void *p, const void *q) {
    return (*(const double *)p > *(const double *)q) - (*(const double *)p < *(const double *)q);
}

/* timer:settle() looks for the lowest reading that repeats, and keeps the lowest so far. Returns it, or nil. */
static int settle(lua_State *L) {
    timer *t = luaL_checkudata(L, 1, TIMER);
    double *readings = lua_newuserdatauv(L, PROBES * sizeof *readings, 0);
    for (int i = 0; i < PROBES; i++) readings[i] = reading(run_probe(t), run_probe(t));
    qsort(readings, PROBES, sizeof *readings, ascending);
    int i = PEAK;
    while (i < PROBES && readings[i] > 1.01 * readings[i - PEAK]) i++;
    if (i < PROBES) t->quiet = fmin(t->quiet, readings[i]);
    if (isinf(t->quiet)) return 0;
    lua_pushnumber(L, t->quiet);
    return 1;
}

static kernel *load(lua_State *L, timer *t) {
    size_t size;
    const char *code = luaL_checklstring(L, 2, &size);
    luaL_argcheck(L, size <= CODE_BYTES, 2, "too much code");
    if (mprotect(t->code, CODE_BYTES, PROT_READ | PROT_WRITE)) luaL_error(L, "cannot write code");
    memcpy(t->code, code, size);
    if (mprotect(t->code, CODE_BYTES, PROT_READ | PROT_EXEC)) luaL_error(L, "this system forbids generated code");
    return (kernel *)t->code;
}

static sigjmp_buf recovery;

static void on_fault(int signal) { siglongjmp(recovery, signal); }

/* timer:runs(code) tells whether this processor executes the code without a fault. */
static int runs(lua_State *L) {
    static const int faults[] = {SIGILL, SIGSEGV, SIGFPE, SIGBUS};
    timer *t = luaL_checkudata(L, 1, TIMER);
    kernel *volatile code = load(L, t);
    struct sigaction action = {.sa_handler = on_fault}, before[4];
    for (int i = 0; i < 4; i++) sigaction(faults[i], &action, &before[i]);
    volatile bool survived = false;
    if (!sigsetjmp(recovery, 1)) {
        code(2, t->data);
        survived = true;
    }
    for (int i = 0; i < 4; i++) sigaction(faults[i], &before[i], nullptr);
    lua_pushboolean(L, survived);
    return 1;
}

static double time_call(const timer *t, kernel *code, uint64_t count) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | FLUSH_DENORMALS);
    uint64_t start = ticks();
    code(count, t->data);
    double spent = ticks_since(t, start);
    _mm_setcsr(mode);
    return spent;
}

/* timer:cycles(code, count, samples, patience) gives the median cycles of code(count), or nil if the core is not
 * quiet often enough within `patience` seconds. */
static int cycles(lua_State *L) {
    timer *t = luaL_checkudata(L, 1, TIMER);
    kernel *code = load(L, t);
    lua_Integer count = luaL_checkinteger(L, 3), wanted = luaL_checkinteger(L, 4);
    luaL_argcheck(L, count > 0, 3, "out of range");
    luaL_argcheck(L, wanted > 0 && wanted <= MAX_SAMPLES, 4, "out of range");
    double samples[MAX_SAMPLES], deadline = seconds() + luaL_checknumber(L, 5);
    for (int kept = 0; kept < wanted;) {
        if (seconds() > deadline) return 0;
        probe before = run_probe(t);
        if (!is_quiet(t, before, before)) continue;
        time_call(t, code, (uint64_t)count); /* warms the caches, the predictors and the wide vector units */
        double spent = time_call(t, code, (uint64_t)count);
        probe after = run_probe(t);
        if (is_quiet(t, before, after)) samples[kept++] = 2 * spent / (before.ticks_per_cycle + after.ticks_per_cycle);
    }
    qsort(samples, (size_t)wanted, sizeof *samples, ascending);
    lua_pushnumber(L, samples[wanted / 2]);
    return 1;
}

/* timer:fill(bytes, pattern) repeats a pattern over the start of the data. */
static int fill(lua_State *L) {
    timer *t = luaL_checkudata(L, 1, TIMER);
    size_t size, bytes = (size_t)luaL_checkinteger(L, 2);
    const char *pattern = luaL_checklstring(L, 3, &size);
    luaL_argcheck(L, size && bytes <= t->data_bytes, 2, "out of range");
    for (size_t at = 0; at + size <= bytes; at += size) memcpy(t->data + at, pattern, size);
    return 0;
}

/* timer:link(bytes) makes the lines at the start of the data one cycle of pointers, in random order (Sattolo). */
static int link_lines(lua_State *L) {
    timer *t = luaL_checkudata(L, 1, TIMER);
    size_t lines = (size_t)luaL_checkinteger(L, 2) / LINE;
    luaL_argcheck(L, lines && lines <= t->data_bytes / LINE, 2, "out of range");
    void *(*line)[LINE / sizeof(void *)] = (void *)t->data;
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < lines; i++) line[i][0] = line[i];
    for (size_t i = lines - 1; i > 0; i--) {
        size_t j = (size_t)nrand48(seed) % i;
        void *next = line[i][0];
        line[i][0] = line[j][0];
        line[j][0] = next;
    }
    line[0][1] = line[0]; /* where a walk resumes */
    return 0;
}

/* native.frequency() gives this core's cycles in a second, from the fastest of many short chains of multiplies. */
static int frequency(lua_State *L) {
    enum { CHAINS = 40, PASSES = 3000 };
    double least = INFINITY;
    for (int i = 0; i < CHAINS; i++) {
        double start = seconds();
        multiply(PASSES);
        least = fmin(least, seconds() - start);
    }
    lua_pushnumber(L, (double)PASSES * CYCLES_A_PASS / least);
    return 1;
}

static int close_timer(lua_State *L) {
    timer *t = luaL_checkudata(L, 1, TIMER);
    if (t->code != MAP_FAILED) munmap(t->code, CODE_BYTES);
    if (t->data != MAP_FAILED) munmap(t->data, t->data_bytes);
    return 0;
}

static void stay_on_this_cpu() {
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET((size_t)sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here); /* without it a move to another core only costs samples */
}

/* native.timer(bytes) gives a timer whose kernels get that much data, or nil if memory is short. */
static int new_timer(lua_State *L) {
    size_t bytes = (size_t)luaL_checkinteger(L, 1);
    timer *t = lua_newuserdatauv(L, sizeof *t, 0);
    *t = (timer){.data_bytes = bytes, .tick_cost = INFINITY, .quiet = INFINITY};
    t->code = mmap(nullptr, CODE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    t->data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    luaL_setmetatable(L, TIMER);
    if (t->code == MAP_FAILED || t->data == MAP_FAILED) return 0;
    stay_on_this_cpu();
    for (int i = 0; i < 100; i++) {
        uint64_t start = ticks();
        for (int j = 0; j < 99; j++) ticks();
        t->tick_cost = fmin(t->tick_cost, (double)(ticks() - start) / 100);
    }
    return 1;
}

BINA_EXPORT int luaopen_calibrate_native(lua_State *L) {
    static const luaL_Reg methods[] = {{"settle", settle}, {"runs", runs},       {"cycles", cycles},
                                       {"fill", fill},     {"link", link_lines}, {}};
    static const luaL_Reg functions[] = {{"timer", new_timer}, {"frequency", frequency}, {}};
    luaL_newmetatable(L, TIMER);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, close_timer);
    lua_setfield(L, -2, "__gc");
    luaL_newlib(L, functions);
    return 1;
}
