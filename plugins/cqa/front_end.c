/* How fast the front end delivers a body: from the loop buffer, the uop cache, or the predecoder and decoders. */
#include "engine.h"

#include <math.h>
#include <string.h>

enum { ERRATUM_BLOCK = 32, MICROCODE_ABOVE = 4, MAX_DECODERS = 16, CROWDED_LINE_CYCLES = 3 };
enum { RSP = 4, POP_RSP_UOPS = 3 };

static int ceiling(int count, int width) { return (count + width - 1) / width; }

static uint64_t end_of(const step *s) { return s->op.address + s->op.size; }

/* One aligned window of bytes, as the predecoder sees it. */
typedef struct window {
    uint64_t index;
    int load, prefixes; /* instructions; and those with a length-changing prefix */
    int previous;       /* cycles of the window before, which hide some of the stall */
    int total;
} window;

static void enter_window(const core *c, window *w, uint64_t index) {
    if (index == w->index) return;
    int cycles = ceiling(w->load, c->predecode_width);
    int stall = w->prefixes * c->lcp_stall - (w->previous ? w->previous - 1 : 0);
    *w = (window){index, 0, 0, cycles, w->total + cycles + (w->prefixes && stall > 0 ? stall : 0)};
}

/* A window pays for the instructions that end in it, and for one whose opcode is in it but that ends in the next. */
static double predecoder(const engine *e) {
    const core *c = &e->core;
    uint64_t size = (uint64_t)c->predecode_bytes,
             length = end_of(&e->steps[e->step_count - 1]) - e->steps[0].op.address;
    int copies = 1;
    while (e->unrolled && length * (uint64_t)copies % size) copies++;
    window w = {.index = UINT64_MAX};
    for (int copy = 0; copy < copies; copy++)
        for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
            uint64_t start = s->op.address + length * (uint64_t)copy;
            enter_window(c, &w, (start + s->op.opcode_offset) / size);
            w.prefixes += !!(s->op.flags & BINA_OP_LCP);
            w.load += w.index != (start + s->op.size - 1) / size;
            enter_window(c, &w, (start + s->op.size - 1) / size);
            w.load++;
            if (s->taken && !e->unrolled) enter_window(c, &w, UINT64_MAX);
        }
    enter_window(c, &w, UINT64_MAX);
    return (double)w.total / copies;
}

typedef struct decoders {
    int used, limit, cycles;
} decoders;

/* Intel's decoders are dealt their work by the opcode alone, and that of `pop r12` is that of `pop rsp`. */
static int apparent_uops(const core *c, const step *s) {
    const bina_operand *first = s->op.operands;
    bool is_pop = s->op.class_ == BINA_CLASS_STACK && !strcmp(s->name, "pop") && first->kind == BINA_REGISTER;
    return !c->macro_ops && is_pop && first->reg % 8 == RSP ? POP_RSP_UOPS : s->decoded;
}

static void decode(const core *c, const step *s, decoders *d) {
    bool fusible = s->cost->traits & (FUSES | FUSES_ARITHMETIC | FUSES_COUNT);
    int uops = apparent_uops(c, s);
    bool complex = uops > (c->macro_ops ? 2 : 1) || s->cost->traits & COMPLEX_DECODER;
    if (complex || d->used >= d->limit || (fusible && !c->last_decoder_fuses && d->used == c->decoders - 1))
        *d = (decoders){0, c->decoders, d->cycles + 1};
    d->used++;
    if (uops > 2) d->limit = c->decoders - (uops - 2);
    if (complex && c->narrow_complex) d->limit = uops > 2 ? 0 : c->decoders - 1;
    if (s->decoded > MICROCODE_ABOVE) {
        d->cycles += c->microcode_stall / 2 + ceiling(s->decoded - MICROCODE_ABOVE, MICROCODE_ABOVE);
        d->limit = 0;
    }
    if (s->taken || s->fused || s->op.flow != BINA_FLOW_NEXT) d->limit = 0;
}

/* Repeats the body until its first instruction meets a decoder that it has had before. */
static double decoder(const engine *e) {
    struct {
        int iteration, cycles;
    } seen[MAX_DECODERS + 1] = {{}};
    decoders d = {};
    for (int iteration = 1;; iteration++)
        for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
            if (s->decoded || s == e->steps) decode(&e->core, s, &d);
            if (s > e->steps) continue;
            if (seen[d.used].iteration)
                return (double)(d.cycles - seen[d.used].cycles) / (iteration - seen[d.used].iteration);
            seen[d.used].iteration = iteration;
            seen[d.used].cycles = d.cycles;
        }
}

/* A jump, or a fused pair, that crosses or ends at a 32-byte boundary is never cached. */
static bool meets_erratum(const engine *e) {
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        uint64_t start = s > e->steps && s[-1].fused ? s[-1].op.address : s->op.address;
        if (s->op.flow != BINA_FLOW_NEXT && start / ERRATUM_BLOCK != end_of(s) / ERRATUM_BLOCK) return true;
    }
    return false;
}

static int cache_entries(const step *s) {
    bool wide = s->op.immediate_size == 8 || (s->op.immediate_size == 4 && s->op.displacement_size == 4);
    return s->decoded > MICROCODE_ABOVE ? MICROCODE_ABOVE : s->decoded + wide;
}

static bool fits_uop_cache(const engine *e) {
    uint64_t block = UINT64_MAX;
    int in_block = 0, total = 0;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        if (s->op.address / (uint64_t)e->core.uop_cache_block != block) in_block = 0;
        block = s->op.address / (uint64_t)e->core.uop_cache_block;
        in_block += cache_entries(s);
        total += cache_entries(s);
        if (in_block > e->core.uop_cache_block_uops) return false;
    }
    return total <= e->core.uop_cache;
}

static double run_cycles(const core *c, int uops, uint64_t start, uint64_t end) {
    uint64_t blocks = (end - 1) / (uint64_t)c->uop_cache_block - start / (uint64_t)c->uop_cache_block + 1;
    double exact = (double)uops / c->uop_cache_width;
    if (c->fetches_by_line) return fmax(ceil(exact), (double)blocks);
    return blocks == 1 ? ceil(exact) : exact;
}

/* A cycle's delivery ends at a taken branch. On some cores it ends with the cache line too. */
static double uop_cache(const engine *e) {
    const core *c = &e->core;
    int last = e->step_count - 1, uops = 0, bytes = 0;
    while (last > 0 && !e->steps[last].taken) last--;
    const step *first = nullptr;
    double cycles = 0;
    for (int i = 1; i <= e->step_count; i++) {
        const step *s = &e->steps[(last + i) % e->step_count];
        if (!first) first = s;
        uops += c->macro_ops ? s->decoded > 0 : cache_entries(s);
        bytes += s->cost->slots ? s->op.size : 0; /* a what-if may have taken it out */
        if (s->decoded > MICROCODE_ABOVE) cycles += c->microcode_stall + (double)s->decoded / c->issue_width - 1;
        if (!s->taken && i < e->step_count) continue;
        cycles += run_cycles(c, uops, first->op.address, first->op.address + (uint64_t)(bytes ? bytes : 1));
        uops = bytes = 0;
        first = nullptr;
    }
    return cycles;
}

/* Zen 5's two pipes each read one entry of a line in a cycle, also past a taken branch. A line with more uops than both
 * can give at once holds them up. If the first line needs both pipes, the second waits for it. */
static double piped_uop_cache(const engine *e) {
    const core *c = &e->core;
    int entries = 0, crowded = 0, uops = 0, start = 0;
    for (const step *s = e->steps, *end = s + e->step_count; s < end; s++) {
        uops += s->decoded > 0 || !uops;
        if (s + 1 < end && !s->taken && (end_of(s + 1) - 1) / LINE == (end_of(s) - 1) / LINE) continue;
        int needed = ceiling(uops, c->uop_cache_width);
        crowded += needed > c->uop_cache_pipes;
        if (!entries && needed > 1 && s + 1 < end) start = 1 + (crowded ? CROWDED_LINE_CYCLES : 1);
        entries += needed;
        uops = 0;
    }
    return fmax((double)entries / c->uop_cache_pipes, fmax(start, crowded * CROWDED_LINE_CYCLES));
}

void bound_front_end(const engine *e, estimate *out) {
    const core *c = &e->core;
    int taken = 0, microcoded = 0;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        taken += s->taken;
        microcoded += s->decoded > MICROCODE_ABOVE;
    }
    out->bounds[BOUND_ISSUE] = (double)e->slots / c->issue_width;
    out->bounds[BOUND_BRANCHES] = taken / c->taken_branches;
    out->erratum = c->jcc_erratum && e->placed && !e->aligned && meets_erratum(e);
    if (!e->unrolled && !out->erratum && !microcoded && e->slots <= c->loop_buffer) {
        int copies = e->slots <= MAX_UNROLLED ? c->unroll[e->slots] : 1;
        out->bounds[BOUND_LOOP_BUFFER] = (double)ceiling(e->slots * copies, c->issue_width) / copies;
    } else if (!e->unrolled && !out->erratum && (e->aligned || fits_uop_cache(e))) {
        out->bounds[BOUND_UOP_CACHE] = c->uop_cache_pipes > 1 ? piped_uop_cache(e) : uop_cache(e);
    } else {
        out->bounds[BOUND_PREDECODER] = predecoder(e);
        out->bounds[BOUND_DECODER] = decoder(e);
    }
}
