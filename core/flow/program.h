/* A binary with its functions, and what the analyses have learnt of each so far. */
#ifndef FLOW_PROGRAM_H
#define FLOW_PROGRAM_H

#include "elf/unwind.h"

/* A graph and what is derived from it. */
typedef struct body {
    bina_cfg cfg; /* first, so that one converts to the other */
    arena memory;
    pthread_mutex_t lock;              /* guards `memory` and the results that come on first use */
    const struct dominance *dominance; /* for each block */
    const uint32_t *post_dominators;
    const bina_regs *live;
    struct values *values;
    struct loop_facts **loop_facts;
    struct path_counts *path_counts; /* for each loop */
} body;

typedef struct function_state {
    body *_Atomic body;
    _Atomic uint8_t returns_up_to, never_from; /* depths of search: see returns.c */
    bool shares_name;
} function_state;

typedef struct owned_range {
    uint64_t address, size;
    uint32_t function;
} owned_range;

typedef struct unwind_place {
    uint64_t address;
    const fde *entry;
} unwind_place;

typedef struct program {
    image image; /* first, so that one converts to the other */
    function_state *states;
    VEC(owned_range) ranges;                    /* every part of every function, by address */
    VEC(unwind_place) handlers;                 /* the unwind entries that have an exception table, by address */
    _Atomic uint8_t *stub_verdicts;             /* whether each stub returns, once known */
    struct side_entries *_Atomic *side_entries; /* for each group of functions */
    atomic_bool names_compared;
} program;

static inline program *program_of(const bina_binary *binary) { return (program *)binary; }
static inline body *body_of(const bina_cfg *cfg) { return (body *)cfg; }

static inline function_state *state_of(const bina_function *function) {
    return &program_of(function->binary)->states[function->index];
}

/* Where an address lies when a function's parts are put end to end; BINA_NONE outside them. */
static inline uint32_t offset_in(const bina_function *function, uint64_t address) {
    uint64_t before = 0;
    for (const bina_range *part = function->parts; part < function->parts + function->part_count; part++) {
        if (address - part->address < part->size) return (uint32_t)(before + address - part->address);
        before += part->size;
    }
    return BINA_NONE;
}

static inline uint32_t total_size(const bina_function *function) {
    uint64_t size = 0;
    for (uint32_t i = 0; i < function->part_count; i++) size += function->parts[i].size;
    return (uint32_t)size;
}

/* Reads instructions, without looking the section up for each. */
typedef struct stepper {
    const image *image;
    const bina_section *section;
} stepper;

static inline arch_step step_at(stepper *self, uint64_t address) {
    const bina_section *in = self->section;
    if (!in || address - in->address >= in->size) in = self->section = bina_section_at(&self->image->binary, address);
    arch_step step = {.size = 1, .flow = BINA_FLOW_INVALID};
    if (in && in->executable)
        self->image->arch->step(in->bytes + (address - in->address), in->address + in->size - address, address, &step);
    return step;
}

static inline bool is_direct(uint8_t flow) {
    return flow == BINA_FLOW_BRANCH || flow == BINA_FLOW_JUMP || flow == BINA_FLOW_CALL;
}

static inline bool is_call(uint8_t flow) { return flow == BINA_FLOW_CALL || flow == BINA_FLOW_CALL_INDIRECT; }
static inline bool goes_on(uint8_t flow) { return flow == BINA_FLOW_NEXT || flow == BINA_FLOW_BRANCH || is_call(flow); }

/* The first address from `address` on that is not filler, or `end`. */
uint64_t skip_padding(stepper *code, uint64_t address, uint64_t end);

/* functions.c */
void find_functions(program *self);

/* returns.c: whether control comes back from a call or a jump out of the function. Before the functions are listed, it
 * goes by names alone. */
bool target_returns(program *self, const arch_step *step);

/* Whether only padding follows in the function's part: a compiler ends one so only with a call that never returns. */
bool ends_part(stepper *code, const bina_function *function, uint64_t address, const arch_step *step);

typedef VEC(call_site) site_vec;

/* handlers.c: the function's call sites that have a landing pad, by address. */
site_vec handlers_of(const bina_function *function, arena *memory);

/* side_entries.c: the addresses inside a function at which symbols or its neighbours enter it. */
void make_side_entry_table(program *self);
void free_side_entries(program *self);
address_vec side_entries_of(const bina_function *function, arena *memory);

typedef void analysis(const bina_cfg *cfg, arena *scratch, void *data);

/* Both free `scratch` afterwards, and return false if memory ran out. `derive` holds the graph's lock meanwhile. */
bool with_scratch(const bina_cfg *cfg, analysis *work, void *data);
bool derive(const bina_cfg *cfg, analysis *work, void *data);

#endif
