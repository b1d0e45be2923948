/* MICA's microarchitecture-independent characteristics. A thread's events are unpacked into a stretch of code,
 * accesses and branches, and each analysis then makes one tight pass over what it needs of that. */
#ifndef MICA_H
#define MICA_H

#include "common/streams/analysis.h"
#include "common/streams/containers.h"
#include "common/streams/reuse.h"

#include <pthread.h>

enum { WINDOWS = 4, MAX_GROUPS = 63, UNMATCHED = MAX_GROUPS, AGES = 7, STRIDE_LIMITS = 7, DISTANCES = 19 };
enum { HISTORIES = 3, PREDICTORS = 4 };

/* Registers have numbers below these two, which pad an instruction's lists: one is never written, one never read. */
enum { NO_INPUT = 510, NO_OUTPUT = 511, REGISTER_COUNT = 512, MAX_READS = 8, MAX_WRITES = 4 };

enum analysis_bits { ILP = 1, MIX = 2, PPM = 4, REGISTERS = 8, STRIDES = 16, FOOTPRINT = 32, STACK_DISTANCE = 64 };

typedef struct instruction {
    uint16_t reads[MAX_READS], writes[MAX_WRITES];
    uint8_t read_count, write_count, operand_count, size;
    uint8_t accesses;
    bool accesses_vary; /* as those of a gather or a rep */
    bool is_branch;
    uint64_t groups, address;
    const char *category;
} instruction;

/* Instructions that always run together. The analyses work out once what is the same in each run. */
typedef struct piece {
    const instruction *insns;
    uint32_t count;
    uint64_t runs;             /* in this interval */
    struct timed_insn *timed;  /* ilp.c */
    struct register_use *uses; /* registers.c */
} piece;

typedef struct step {
    piece *piece;
    uint32_t accesses; /* how many of the stretch's are its own */
} step;

typedef struct memory_access {
    uint64_t address;
    uint32_t operand; /* dense: the static memory operand */
    uint16_t size;
    uint8_t flags; /* BINA_ACCESS_LOAD, BINA_ACCESS_STORE */
} memory_access;

typedef struct branch {
    uint32_t id; /* dense */
    bool taken;
} branch;

enum { STRETCH = 256, STRETCH_ACCESSES = 4 * STRETCH };

typedef struct stretch {
    step steps[STRETCH];
    memory_access accesses[STRETCH_ACCESSES];
    branch branches[STRETCH + 1];
    size_t step_count, access_count, branch_count;
} stretch;

/* One interval's results, in the order of MICA's columns. */
typedef struct row {
    uint64_t instructions, once; /* with each turn of a rep, and with a rep as one */
    uint64_t cycles[WINDOWS];
    uint64_t groups[MAX_GROUPS + 1];
    struct {
        uint64_t mispredictions[HISTORIES * PREDICTORS], branches, transitions, taken;
    } ppm;
    struct {
        uint64_t operands, values, uses, reads, ages[AGES];
    } reg;
    uint64_t strides[2][1 + 2 * STRIDE_LIMITS]; /* for reads and writes: the count, local strides, global ones */
    uint64_t footprint[4];                      /* data blocks and pages, code blocks and pages */
    struct {
        uint64_t references, cold, distances[DISTANCES];
    } stack;
} row;

typedef struct settings {
    unsigned analyses, block_bits, page_bits;
    uint32_t windows[WINDOWS];
    uint64_t interval;
    bool aliases_apart; /* eax and rax are two registers, as in MICA */
} settings;

/* Each analysis: a state made by `_new`, a pass over a stretch, and the end of an interval, which fills its part of
 * the row. */
struct ilp *ilp_new(const settings *with);
void ilp_run(struct ilp *self, const stretch *part);
void ilp_finish(struct ilp *self, row *into);
void ilp_free(struct ilp *self);

struct ppm *ppm_new();
void ppm_run(struct ppm *self, const stretch *part);
void ppm_finish(struct ppm *self, row *into);
void ppm_free(struct ppm *self);

struct registers *registers_new();
void registers_run(struct registers *self, const stretch *part);
void registers_count(const piece *ran, row *into); /* what follows from the number of its runs */
void registers_finish(struct registers *self, row *into);
void registers_free(struct registers *self);

/* Strides, stack distances and the footprint. `ever` gets the four sets of the footprint, for the whole run's. */
struct memory *memory_new(const settings *with);
void memory_run(struct memory *self, const stretch *part);
void memory_note_code(struct memory *self, const instruction *insn);
void memory_finish(struct memory *self, row *into, map ever[4]);
void memory_free(struct memory *self);

/* strides.c, for memory.c. A read-modify-write is in both lists. */
typedef struct access_lists {
    const memory_access *at[2][STRETCH_ACCESSES + 1]; /* the reads, and the writes */
    size_t counts[2];
    uint32_t last_operand;
} access_lists;

struct strides *strides_new();
void strides_run(struct strides *self, const access_lists *lists);
void strides_finish(struct strides *self, row *into);
void strides_free(struct strides *self);

/* groups.c */
typedef enum member_kind { BY_CATEGORY, BY_OPCODE, BY_SPECIAL, BY_EXTENSION, BY_CLASS } member_kind;

typedef struct member {
    unsigned group;
    member_kind kind;
    char name[64];
} member;

typedef struct classifier {
    LIST(member) members;
    map known; /* the groups of each kind of instruction met so far */
} classifier;

/* `address` is left for the caller. */
instruction describe(classifier *groups, const settings *with, const bina_isa *isa, const bina_op *op);

typedef struct interval {
    uint32_t thread;
    int pid;
    row row;
} interval;

typedef struct mica {
    settings settings;
    bool from_counters;
    pthread_mutex_t lock; /* guards all below */
    classifier classifier;
    LIST(interval) intervals;
    map ever[4];
    map unmatched; /* the categories of the instructions in no group */
} mica;

/* Adds an instruction to a row. Needs the lock. */
void count_mix(mica *owner, const instruction *insn, uint64_t runs, row *into);

/* unpack.c */
void *start_thread(void *owner, const bina_thread *thread);
void unpack_batch(void *owner, void *state, const bina_batch *batch);
void end_thread(void *owner, void *state, const bina_thread *thread);

#endif
