/* A binary and its functions, blocks and loops. All of it is immutable, and may be read from any thread.
 * Addresses are link-time addresses; the sections of an object file are laid out one after another from 0. */
#ifndef BINA_BINARY_H
#define BINA_BINARY_H

#include <bina/insn.h>

#pragma GCC visibility push(default)

#define BINA_NONE UINT32_MAX /* in place of an index */

typedef struct bina_error {
    char text[512]; /* one line that names the cause */
} bina_error;

typedef struct bina_range {
    uint64_t address, size;
} bina_range;

typedef struct bina_section {
    const char *name;
    uint64_t address, size;
    const uint8_t *bytes; /* nullptr for .bss */
    bool executable, writable;
    bool stubs; /* holds PLT entries */
} bina_section;

typedef enum bina_symbol_kind {
    BINA_SYMBOL_FUNCTION,
    BINA_SYMBOL_IFUNC, /* the address is its resolver's */
    BINA_SYMBOL_STUB,  /* a PLT entry, named after the function that it leads to */
    BINA_SYMBOL_DATA,
    BINA_SYMBOL_LABEL
} bina_symbol_kind;

typedef struct bina_symbol {
    const char *name;
    uint64_t address, size;
    uint8_t kind;
    bool global;
} bina_symbol;

typedef struct bina_binary bina_binary;

typedef struct bina_function {
    const bina_binary *binary;
    const char *name;        /* as in the file, or sub_ADDRESS */
    uint64_t address;        /* of the main entry */
    uint64_t size;           /* of the first part */
    const bina_range *parts; /* the body, then its cold parts */
    uint32_t part_count;
    uint32_t index;
    bool named;   /* by a symbol */
    bool guessed; /* found by a sweep alone: no symbol, unwind entry or call vouches for it, so it may be data */
} bina_function;

typedef enum bina_binary_kind { BINA_EXECUTABLE, BINA_LIBRARY, BINA_OBJECT } bina_binary_kind;

struct bina_binary {
    const char *path;
    const bina_isa *isa;
    bina_binary_kind kind;
    bool position_independent;
    bool has_symbols;        /* beyond the exported ones */
    const char *build_id;    /* in hexadecimal, or nullptr */
    const char *soname;      /* or nullptr */
    const char *interpreter; /* nullptr in a static program */
    uint64_t entry;
    const bina_section *sections;   /* those that are loaded; these three arrays are sorted by address */
    const bina_symbol *symbols;     /* of several at one address, the best name comes first */
    const bina_function *functions; /* without PLT stubs */
    uint32_t section_count, symbol_count, function_count;
};

enum bina_open_flags { BINA_NO_DEBUG = 1 /* read no debug information, and no separate debug file */ };

/* Lists the functions, and analyses none until it is asked for. nullptr with `error` set on failure. */
bina_binary *bina_open(const char *path, unsigned flags, bina_error *error);
void bina_close(bina_binary *binary);

/* These give what holds the address, or nullptr. A symbol without a size holds its own address alone. */
const bina_section *bina_section_at(const bina_binary *binary, uint64_t address);
const bina_symbol *bina_symbol_at(const bina_binary *binary, uint64_t address);
const bina_function *bina_function_at(const bina_binary *binary, uint64_t address);

/* By any of its symbols; of several functions with one name, the first. */
const bina_function *bina_function_named(const bina_binary *binary, const char *name);

/* The name of the symbol whose address the loader puts in the GOT slot at `address`, or nullptr. */
const char *bina_slot_name(const bina_binary *binary, uint64_t address);

/* The file's bytes at an address, and how many follow in the section; nullptr where it has none. */
const uint8_t *bina_bytes(const bina_binary *binary, uint64_t address, size_t *available);
bool bina_decode_at(const bina_binary *binary, uint64_t address, bina_op *op);

/* False if no path through the function comes back to its caller. */
bool bina_returns(const bina_function *function);

/* The control-flow graph of a function. Its parts refer to each other by index. */

typedef struct bina_insn {
    uint64_t address;
    uint32_t block;
    uint16_t mnemonic;
    uint8_t size, flow;
} bina_insn;

typedef enum bina_edge_kind {
    BINA_EDGE_NEXT,     /* falls through */
    BINA_EDGE_JUMP,     /* a jump, or a branch taken */
    BINA_EDGE_TABLE,    /* through a jump table */
    BINA_EDGE_COMPUTED, /* from a computed goto to a label whose address is taken */
    BINA_EDGE_THROW     /* from a call to its landing pad */
} bina_edge_kind;

typedef struct bina_edge {
    uint32_t from, to;
    uint8_t kind;
    bool back; /* to the header of a loop, from inside it */
} bina_edge;

enum bina_block_flags {
    BINA_BLOCK_ENTRY = 1 << 0, /* the main entry, a further symbol, or the target of another function's jump */
    BINA_BLOCK_LANDING_PAD = 1 << 1,
    BINA_BLOCK_LABEL = 1 << 2,      /* its address is taken */
    BINA_BLOCK_UNREACHED = 1 << 3,  /* found by a sweep: no known path leads here, and it may even be data */
    BINA_BLOCK_EXIT = 1 << 4,       /* may leave the function, by a return or a tail call or by running off its end */
    BINA_BLOCK_NO_RETURN = 1 << 5,  /* ends in a trap, or a call that never returns */
    BINA_BLOCK_UNRESOLVED = 1 << 6, /* ends in an indirect jump whose targets are not known */
    BINA_BLOCK_INVALID = 1 << 7,    /* ends in bytes that do not decode */
    BINA_BLOCK_OVERLAPS = 1 << 8    /* shares bytes with another block */
};

/* A call does not end a block, unless it has a landing pad or never returns. */
typedef struct bina_block {
    uint64_t address;
    uint32_t size;
    uint32_t first_insn, insn_count;
    uint32_t first_out, out_count; /* in `edges`; the one that falls through comes first */
    uint32_t first_in, in_count;   /* in `incoming` */
    uint32_t idom;                 /* BINA_NONE if no block dominates it */
    uint32_t loop;                 /* the innermost around it, or BINA_NONE */
    uint32_t flags;
} bina_block;

typedef struct bina_cfg bina_cfg;

/* Loops are listed outer before inner, so the loops inside one follow it directly. */
typedef struct bina_loop {
    const bina_cfg *cfg;
    const uint32_t *blocks; /* its own by address, then those of the loops inside it */
    uint32_t block_count;
    uint32_t index, header, parent;
    uint32_t nested;  /* how many loops lie inside it, at any depth: 0 in an innermost loop */
    uint32_t depth;   /* 1 for an outermost loop */
    bool irreducible; /* it can be entered past its header */
} bina_loop;

typedef enum bina_call_kind {
    BINA_CALL_DIRECT,
    BINA_CALL_STUB, /* through the PLT, or to an undefined symbol of an object file */
    BINA_CALL_SLOT, /* through the GOT, as with -fno-plt */
    BINA_CALL_INDIRECT
} bina_call_kind;

/* A call, or a jump out of the function. */
typedef struct bina_call {
    const bina_function *callee; /* nullptr if unknown or in another object; for an IFUNC, its resolver */
    const char *name;            /* nullptr if unknown */
    uint64_t target;             /* where a direct one goes, which may be inside the callee; or the GOT slot */
    uint32_t insn;
    uint8_t kind;
    bool tail, ifunc, returns;
} bina_call;

/* A jump to `base` plus one of `count` entries. One jump may have several tables. */
typedef struct bina_table {
    uint64_t address, base;
    const uint64_t *targets; /* one for each entry; 0 for an entry that leads to no code */
    uint32_t count;
    uint32_t jump, load; /* instructions */
    uint8_t entry_size;  /* 0 where there is no table in memory: the targets are evenly spaced from `base` */
    bool bounded;        /* by a check in the code; else the length was inferred from the entries */
} bina_table;

struct bina_cfg {
    const bina_function *function;
    const bina_insn *insns;   /* block after block; padding that nothing reaches is left out */
    const bina_block *blocks; /* part after part, by address; block 0 is the main entry */
    const bina_edge *edges;   /* sorted by `from` */
    const uint32_t *incoming; /* indices of edges, sorted by `to` */
    const uint32_t *order;    /* the blocks in reverse postorder, unreached ones last */
    const bina_loop *loops;
    const bina_call *calls; /* sorted by `insn` */
    const bina_table *tables;
    uint32_t insn_count, block_count, edge_count, loop_count, call_count, table_count;
    uint32_t flags; /* those of all blocks together */
};

/* Analyses the function on first use. nullptr if memory runs out. */
const bina_cfg *bina_cfg_of(const bina_function *function);

/* Frees the graph and all that was derived from it, to keep a pass over a huge binary small. Pointers into it die, and
 * no other thread may be using them. Indices stay good: the next bina_cfg_of gives the same graph. */
void bina_release(const bina_function *function);

/* The index of the instruction that starts at, or the block that holds, an address; or BINA_NONE. */
uint32_t bina_insn_at(const bina_cfg *cfg, uint64_t address);
uint32_t bina_block_at(const bina_cfg *cfg, uint64_t address);

bool bina_dominates(const bina_cfg *cfg, uint32_t above, uint32_t below);

/* Each block's immediate post-dominator, or BINA_NONE. nullptr if memory runs out. */
const uint32_t *bina_post_dominators(const bina_cfg *cfg);

static inline bool bina_loop_has(const bina_loop *loop, uint32_t block) {
    return loop->cfg->blocks[block].loop - loop->index <= loop->nested;
}

/* Writes the id as snprintf would: "smooth.2". Functions that share a name get their address too ("init@0x1a40.1"),
 * and a library's loops its short name ("libm:exp.1"). */
size_t bina_loop_id(const bina_loop *loop, char *text, size_t capacity);

/* Calls work(0, data) to work(count - 1, data) on up to bina_threads() threads, and returns when all are done. */
void bina_parallel(size_t count, void (*work)(size_t index, void *data), void *data);
unsigned bina_threads();
void bina_set_threads(unsigned count); /* 0, the default: one for each processor that bina may use */

#pragma GCC visibility pop
#endif
