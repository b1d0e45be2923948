/* Which source line a binary loop came from. */
#include <bina/source.h>
#include <string.h>

enum { MOST_FRAMES = 128, MOST_GUARDS = 8, NEAR_LINES = 8 };

typedef struct candidate {
    uint64_t address;
    bina_location location;
    uint32_t inlined; /* how deep in inlined calls it lies */
    bool decides;     /* it may leave the loop, and does not just jump back */
} candidate;

/* The test of a loop statement lies in the outermost of the functions that were merged into the loop, and before any
 * `break` in its body. */
static bool is_better(const candidate *a, const candidate *b) {
    if (!a->location.file || !b->location.file) return a->location.file;
    if (a->decides != b->decides) return a->decides;
    if (a->inlined != b->inlined) return a->inlined < b->inlined;
    return a->location.file == b->location.file && a->location.line < b->location.line;
}

/* Where the inline parts of C++'s and Rust's libraries live. */
static bool is_library(const char *file) {
    return !file || strstr(file, "/include/c++/") || strstr(file, "/usr/include/") == file ||
           strstr(file, "/rustc/") == file;
}

static candidate candidate_at(const bina_binary *binary, uint64_t address, bool decides) {
    bina_frame frames[MOST_FRAMES];
    uint32_t count = bina_frames_at(binary, address, frames, MOST_FRAMES), own = 0;
    while (own < count && is_library(frames[own].location.file)) own++;
    if (own == count || !frames[0].location.file) own = 0;
    return (candidate){address, count ? frames[own].location : (bina_location){}, count - own, decides};
}

/* The first line of a loop's packed instructions, if one of them has the line of its test; else 0. */
static uint32_t vector_body_line(const bina_loop *loop, bina_location test) {
    const bina_binary *binary = loop->cfg->function->binary;
    uint32_t first = test.line;
    bool shares = false;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &loop->cfg->blocks[loop->blocks[i]];
        for (uint32_t k = block->first_insn; k < block->first_insn + block->insn_count; k++) {
            bina_op op;
            if (!bina_decode_at(binary, loop->cfg->insns[k].address, &op) || !(op.flags & BINA_OP_PACKED)) continue;
            bina_location at = bina_location_at(binary, loop->cfg->insns[k].address);
            shares |= at.file == test.file && at.line == test.line;
            if (at.file == test.file && at.line < first && at.line + NEAR_LINES >= first) first = at.line;
        }
    }
    return shares ? first : 0;
}

/* gfortran gives the counter of a vectorized loop no line, so it inherits one from the body. The branches before the
 * loop, which check its number of iterations, still have the line of the DO. */
static candidate guard_of(const bina_loop *loop, candidate test) {
    const bina_cfg *cfg = loop->cfg;
    const bina_binary *binary = cfg->function->binary;
    const bina_unit *unit = loop->nested || !test.location.file ? nullptr : bina_unit_at(binary, test.address);
    uint32_t first = unit && !strcmp(unit->language, "fortran") ? vector_body_line(loop, test.location) : 0;
    uint32_t index = cfg->blocks[loop->header].idom;
    for (int i = 0, passed = 0; first && i < MOST_GUARDS && index != BINA_NONE; i++, index = cfg->blocks[index].idom) {
        const bina_block *block = &cfg->blocks[index];
        if (block->loop != loop->parent) break;
        candidate guard = candidate_at(binary, cfg->insns[block->first_insn + block->insn_count - 1].address, true);
        if (block->out_count == 2 && guard.location.file == test.location.file && guard.location.line < first)
            return guard.location.line + NEAR_LINES >= first ? guard : test;
        /* The nearest check may inherit a line too. A second with a line of the body is an array statement's. */
        if (block->in_count != 1 || (block->out_count > 1 && passed++)) break;
    }
    return test;
}

static candidate statement_of(const bina_loop *loop) {
    const bina_cfg *cfg = loop->cfg;
    const bina_binary *binary = cfg->function->binary;
    candidate best = {.address = cfg->blocks[loop->header].address};
    if (!bina_has_source(binary)) return best;
    /* Its own blocks come first. Those of inner loops count only if none of its own has a line. */
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &cfg->blocks[loop->blocks[i]];
        if (block->loop != loop->index && best.location.file) break;
        bool leaves = false, repeats = false;
        for (const bina_edge *edge = &cfg->edges[block->first_out];
             edge < &cfg->edges[block->first_out + block->out_count]; edge++) {
            leaves |= edge->kind != BINA_EDGE_THROW && !bina_loop_has(loop, edge->to);
            repeats |= edge->to == loop->header;
        }
        if (!leaves && !repeats) continue;
        candidate next = candidate_at(binary, cfg->insns[block->first_insn + block->insn_count - 1].address, leaves);
        if (is_better(&next, &best)) best = next;
    }
    return guard_of(loop, best);
}

uint64_t bina_loop_statement(const bina_loop *loop) { return statement_of(loop).address; }

bina_location bina_loop_location(const bina_loop *loop) {
    candidate best = statement_of(loop);
    return best.location.file ? best.location : bina_location_at(loop->cfg->function->binary, best.address);
}
