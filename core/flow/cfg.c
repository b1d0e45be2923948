/* The life of a function's graph, and look-ups in it. */
#include "base/sorted.h"
#include "flow/structure.h"

#include <stdlib.h>

typedef struct job {
    const bina_cfg *cfg;
    analysis *work;
    void *data;
    arena scratch;
} job;

static void run_job(void *data) {
    job *self = data;
    self->work(self->cfg, &self->scratch, self->data);
}

bool with_scratch(const bina_cfg *cfg, analysis *work, void *data) {
    job self = {cfg, work, data};
    bool whole = attempt(run_job, &self);
    arena_free(&self.scratch);
    return whole;
}

bool derive(const bina_cfg *cfg, analysis *work, void *data) {
    pthread_mutex_lock(&body_of(cfg)->lock);
    bool whole = with_scratch(cfg, work, data);
    pthread_mutex_unlock(&body_of(cfg)->lock);
    return whole;
}

static void build(const bina_cfg *cfg, arena *scratch, void *) {
    walk path = walk_begin(cfg->function, NEW(scratch, uint32_t, total_size(cfg->function)), scratch);
    walk_function(&path);
    index_vec roots = make_blocks(&path, body_of(cfg));
    find_structure(body_of(cfg), &roots, scratch);
}

static void free_body(body *self) {
    if (!self) return;
    pthread_mutex_destroy(&self->lock);
    arena_free(&self->memory);
    free(self);
}

const bina_cfg *bina_cfg_of(const bina_function *function) {
    function_state *state = state_of(function);
    body *present = state->body, *made = present ? nullptr : calloc(1, sizeof *made);
    if (!made) return (bina_cfg *)present;
    pthread_mutex_init(&made->lock, nullptr);
    made->cfg.function = function;
    if (with_scratch(&made->cfg, build, nullptr) && atomic_compare_exchange_strong(&state->body, &present, made))
        return &made->cfg;
    free_body(made);
    return (bina_cfg *)present;
}

void bina_release(const bina_function *function) { free_body(atomic_exchange(&state_of(function)->body, nullptr)); }

/* How many blocks start at or before an address. */
static uint32_t blocks_up_to(const bina_cfg *cfg, uint64_t address) {
    uint32_t offset = offset_in(cfg->function, address), low = 0, high = offset == BINA_NONE ? 0 : cfg->block_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (offset_in(cfg->function, cfg->blocks[middle].address) <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

uint32_t bina_block_at(const bina_cfg *cfg, uint64_t address) {
    for (uint32_t i = blocks_up_to(cfg, address); i--;) {
        if (address - cfg->blocks[i].address < cfg->blocks[i].size) return i;
        if (!(cfg->blocks[i].flags & BINA_BLOCK_OVERLAPS)) break;
    }
    return BINA_NONE;
}

uint32_t bina_insn_at(const bina_cfg *cfg, uint64_t address) {
    for (uint32_t i = blocks_up_to(cfg, address); i--;) {
        const bina_block *block = &cfg->blocks[i];
        const bina_insn *found = FLOOR(cfg->insns + block->first_insn, block->insn_count, address, address);
        if (found && found->address == address) return (uint32_t)(found - cfg->insns);
        if (!(block->flags & BINA_BLOCK_OVERLAPS)) break;
    }
    return BINA_NONE;
}
