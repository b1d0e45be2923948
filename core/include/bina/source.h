/* What debug information says about the code: lines, inlined calls, compilers, variables and types. It is read one
 * compilation unit at a time, on first use, from any thread. Results live as long as the binary. */
#ifndef BINA_SOURCE_H
#define BINA_SOURCE_H

#include <bina/binary.h>

#pragma GCC visibility push(default)

bool bina_has_source(const bina_binary *binary);

/* Why some debug information read so far was of no use, or nullptr. */
const char *bina_source_problem(const bina_binary *binary);

/* The path of the separate debug file in use, or nullptr. */
const char *bina_debug_file(const bina_binary *binary);

typedef struct bina_location {
    const char *file; /* a full path, where the compiler gave one; nullptr if unknown */
    uint32_t line, column;
} bina_location;

/* The innermost source line of the instruction at an address. */
bina_location bina_location_at(const bina_binary *binary, uint64_t address);

/* Where a function is defined. */
bina_location bina_function_location(const bina_function *function);

typedef struct bina_frame {
    const char *function; /* as the source spells it, without its scope; nullptr if unknown */
    bina_location location;
} bina_frame;

/* The line at an address, then the call that it was inlined into, and so on outwards. Returns how many it wrote. */
uint32_t bina_frames_at(const bina_binary *binary, uint64_t address, bina_frame *frames, uint32_t capacity);

typedef struct bina_unit {
    const char *name;     /* the main source file */
    const char *producer; /* the compiler, and for GCC its flags; or nullptr */
    const char *language; /* "c", "c++", "fortran", "rust", "assembly" or "other" */
} bina_unit;

const bina_unit *bina_unit_at(const bina_binary *binary, uint64_t address);

/* The address of the branch that best stands for the loop statement. */
uint64_t bina_loop_statement(const bina_loop *loop);

/* That branch's line; or if it was inlined from the language's own library, the user's line that led there. */
bina_location bina_loop_location(const bina_loop *loop);

typedef enum bina_type_kind {
    BINA_TYPE_OTHER,
    BINA_TYPE_INTEGER,
    BINA_TYPE_FLOAT,
    BINA_TYPE_POINTER, /* or reference */
    BINA_TYPE_ARRAY,   /* of one dimension: more make arrays of arrays, in the order of memory */
    BINA_TYPE_STRUCT   /* or class, or union */
} bina_type_kind;

typedef struct bina_type bina_type;

typedef struct bina_member {
    const char *name; /* nullptr for a base class or an unnamed member */
    uint64_t offset;
    uint64_t type;
} bina_member;

/* Types refer to each other by a number for bina_type_of, since they form cycles. Qualifiers are left out. */
struct bina_type {
    bina_type_kind kind;
    const char *name; /* or nullptr */
    uint64_t size;    /* 0 if only a run can tell */
    uint64_t target;  /* what a pointer points to, or an array's element */
    const bina_member *members;
    uint32_t member_count;
};

/* nullptr for 0, which stands for void or unknown. */
const bina_type *bina_type_of(const bina_binary *binary, uint64_t type);

/* Spells the part of a type that lies at an offset, as in "[3].velocity.x", cut to `capacity`. A pointer is taken as
 * the array that it points to. */
void bina_member_path(const bina_binary *binary, uint64_t type, uint64_t offset, char *text, size_t capacity);

typedef enum bina_place {
    BINA_IN_REGISTER, /* `reg` holds the value */
    BINA_IN_MEMORY,   /* at `offset` from the address in `reg` */
    BINA_IN_FRAME,    /* at `offset` from the stack pointer as it was before the call */
    BINA_IN_STATIC    /* at the address `offset` */
} bina_place;

typedef struct bina_variable {
    const char *name;
    uint64_t type;
    bina_location declared;
    bina_place place;
    bina_reg reg;
    int64_t offset;
    bool parameter;
} bina_variable;

/* The local variables that have a simple place at an address, outermost scope first. Returns how many it wrote. */
uint32_t bina_variables_at(const bina_binary *binary, uint64_t address, bina_variable *variables, uint32_t capacity);

/* The global or static variable that holds a data address, or nullptr. The first call reads every unit. */
const bina_variable *bina_static_at(const bina_binary *binary, uint64_t address);

/* A C++, Rust or Fortran symbol as the source spells it, for the caller to free; nullptr for any other name. */
char *bina_demangle(const char *name, bool with_parameters);

#pragma GCC visibility pop
#endif
