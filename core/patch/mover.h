/* The state of one function while it is moved, shared by move.c, probes.c, sites.c and tables.c. */
#ifndef PATCH_MOVER_H
#define PATCH_MOVER_H

#include "patch/rewrite.h"
#include "patch/shape.h"

/* The ways into a moved block, outermost first. */
typedef enum door {
    DOOR_GUARD,   /* from old code, in a file that runs on its own */
    DOOR_ARRIVAL, /* runs the probes of AT_ARRIVAL */
    DOOR_BARE,    /* the last at which all registers are the program's */
    DOOR_INNER,   /* traced code holds its cursor here */
    DOOR_COUNT
} door;

typedef struct clone_entry {
    uint32_t offset; /* in the data */
    label target;
    const bina_table *table;
} clone_entry;

typedef struct mover {
    rewrite *job;
    emitter *e;
    const codegen *target;
    const bina_cfg *cfg;
    shape shape;
    arena memory;

    const probe *probes, *probes_end;
    uint32_t *first_probe[PLACE_COUNT]; /* for each index, 1 + the position in `probes`, or 0 */
    bina_regs *live;                    /* before each instruction; nullptr if no probe needs it */
    bool *direct;                       /* for each edge */
    bool *switched;                     /* for each block: another version may jump here */

    unsigned version, version_count;
    label doors, edge_stubs;
    VEC(clone_entry) clone_entries;
    const bina_table *last_cloned;
    size_t last_clone;
    uint32_t last_entries;

    /* While tracing. */
    bool traced, holding;
    bina_reg temporary;     /* spilled for the present event, or BINA_NO_REG */
    uint32_t unchecked;     /* at most this many bytes were written since the limit was looked at */
    uint32_t *unchecked_at; /* the same at the start of each block */
    bina_op *ops;           /* of the present block */
    struct {
        uint32_t end;         /* its instructions stop here */
        unsigned word, words; /* the next value, and the length of the event */
        bina_site_kind kind;
    } site;
} mover;

static inline label door_of(const mover *m, unsigned version, uint32_t block, door which) {
    return m->doors + (version * m->cfg->block_count + block) * DOOR_COUNT + which;
}

static inline bina_regs live_before(const mover *m, uint32_t insn) { return m->live ? m->live[insn] : ~(bina_regs)0; }

/* move.c */
label edge_label(const mover *m, uint32_t edge);

/* probes.c */
void index_probes(mover *m);
bool has_probes(const mover *m, place at, uint32_t index, probe_kind least); /* in the present version */

/* `insn` is the instruction that an event there belongs to, and `next` the block that a switch goes on with. */
void emit_probes(mover *m, place at, uint32_t index, uint32_t insn, uint32_t next);
bool emit_replacement(mover *m, uint32_t insn);
void emit_record(mover *m, stored_site site, uint32_t insn, const probe_value *values, unsigned count);

/* tables.c */
bool emit_table_load(mover *m, uint32_t insn);
void fill_clones(mover *m);

/* sites.c: these do nothing in code that is not traced. */
void start_tracing(mover *m);
void hold_cursor(mover *m);
void release_cursor(mover *m);
void trace_block_start(mover *m, uint32_t block);
void trace_before(mover *m, uint32_t insn);
void trace_after(mover *m, uint32_t insn);
void trace_block_end(mover *m, uint32_t block);

#endif
