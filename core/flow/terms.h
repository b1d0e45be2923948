/* Integer values as sums of multiples of symbols. Symbols and sums are interned, so equal ones have one index. Widths
 * are ignored: a value is taken not to wrap. */
#ifndef FLOW_TERMS_H
#define FLOW_TERMS_H

#include "base/arena.h"

#include <bina/binary.h>

/* The sum with index 0 is empty, so a value whose `sum` is 0 is a constant. */
typedef struct value {
    uint32_t sum;
    int32_t constant;
} value;

typedef enum symbol_kind {
    SYMBOL_ENTRY,    /* what location `key` held when control came in */
    SYMBOL_IMAGE,    /* the binary's load address */
    SYMBOL_STACK,    /* the stack pointer, after instruction `key` aligned or moved it by an unknown amount */
    SYMBOL_CARRIED,  /* what location `key` holds at the loop's header: `a` on entry, and `b` when it comes round */
    SYMBOL_STEPS,    /* the number of the loop's iteration, times `a` */
    SYMBOL_MERGE,    /* `a` or `b`, by the path taken to block `key` */
    SYMBOL_LOAD,     /* from address `a`; `b.constant` is the size */
    SYMBOL_CALL,     /* left behind by the call at instruction `key` */
    SYMBOL_SUM,      /* a + b, which has too many terms */
    SYMBOL_PRODUCT,  /* a * b */
    SYMBOL_REGISTER, /* comes from register `key`, whose value is not followed */
    SYMBOL_OPAQUE    /* some function of `a` and `b` */
} symbol_kind;

typedef struct symbol {
    uint32_t kind, key;
    uint32_t loop; /* the innermost in which it is defined, or BINA_NONE */
    value a, b;    /* of SYMBOL_CARRIED, these are no part of its identity */
    uint32_t insn; /* the first that made it; no part of its identity */
} symbol;

enum { MAX_TERMS = 6 };

typedef struct term {
    uint32_t symbol;
    int32_t factor;
} term;

typedef struct sum {
    uint32_t count;
    term terms[MAX_TERMS]; /* sorted by symbol */
} sum;

typedef struct intern_table {
    uint32_t *entries, size;
} intern_table;

typedef struct algebra {
    arena *memory;
    VEC(symbol) symbols;
    VEC(sum) sums;
    intern_table symbol_index, sum_index;
} algebra;

algebra algebra_begin(arena *memory);
value value_of_symbol(algebra *self, symbol made);
value value_of_number(algebra *self, int64_t number);

/* a + factor * b */
value value_add(algebra *self, value a, value b, int64_t factor);

static inline bool value_equal(value a, value b) { return a.sum == b.sum && a.constant == b.constant; }

#endif
