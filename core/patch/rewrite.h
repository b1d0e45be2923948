/* One rewrite of one file, from a plan to the bytes on disk. The steps have a file each, and run in this order. */
#ifndef PATCH_REWRITE_H
#define PATCH_REWRITE_H

#include "patch/frames.h"
#include "patch/manifest.h"

typedef struct rewrite_options {
    const char *path;   /* of the new file */
    const char *module; /* for a file that runs on its own; nullptr for a copy that is part of a run */
    uint64_t key;
    /* Chooses the first of `count` ids; BINA_NONE if there is no room. */
    uint32_t (*place_ids)(void *data, uint32_t count);
    void *data;
} rewrite_options;

/* What the survey found out about a function. */
typedef struct function_facts {
    const char *obstacle;
    uint32_t first_probe, probe_count;
    bool wanted, moved, has_syscall;
    _Atomic bool passes_flags;  /* across a call or a return, against the ABI */
    _Atomic bool runs_in_place; /* some of its old code may still run */
} function_facts;

/* An old address from which a jump must lead to moved code. */
typedef struct way_in {
    uint64_t address;
    uint32_t offset, function;
    bool entry;
} way_in;

enum { ADDRESS_TAKEN = 1, BYTES_READ = 2 };

typedef struct moved_symbol {
    uint32_t function, offset, size;
} moved_symbol;

typedef struct rewrite {
    bina_plan *plan;
    const rewrite_options *options;
    image *file;
    const codegen *target;
    bina_error *error;
    arena memory;

    bool has_runtime, embeds_runtime, guards;
    bool holds_v8; /* the JavaScript engine, whose built-ins alone have no unwind entries */
    function_facts *facts;
    probe *probes;               /* sorted */
    address_vec inner_targets;   /* where other functions jump into the middle of one */
    _Atomic uint8_t *references; /* by file offset: how instructions refer to a byte of code, other than by jumping */
    VEC(way_in) ways_in;
    VEC(moved_symbol) symbols;

    output out;
    emitter emitter;
    frame_writer frames;
    manifest manifest;
    buffer tables[TABLE_COUNT];
    size_t ready_distance;               /* in the data: the way from there to the byte that says "registered" */
    size_t library_paths[MAX_LIBRARIES]; /* in the data */

    buffer bytes;                   /* the original file, being changed */
    uint64_t segment, segment_size; /* the new one */
    uint64_t ready;
    size_t new_strings, new_strings_size; /* a longer .dynstr in the data, if any */
} rewrite;

/* Why bina must leave a file alone, or nullptr. */
const char *refusal(const elf_file *file, bool in_run);

/* The length of the $ORIGIN that a text starts with, or 0. */
size_t origin_length(const char *text);

void survey(rewrite *job);
void move_function(rewrite *job, const bina_function *function);
void expand_origin(rewrite *job);
bool place_segment(rewrite *job);
void redirect_old_code(rewrite *job);
bool write_elf(rewrite *job);
void shift_image(rewrite *job, uint64_t shift); /* for write_elf */

uint32_t add_site(rewrite *job, stored_site site, const bina_cfg *cfg, uint32_t insn);
size_t add_call_description(rewrite *job, const probe_detail *detail);

/* Does all of that. The coverage lives in the plan's memory. */
bool rewrite_file(bina_plan *plan, const rewrite_options *options, bina_coverage *coverage, bina_error *error);

static inline Elf64_Ehdr *header_of(const rewrite *job) { return (Elf64_Ehdr *)job->bytes.at; }
static inline Elf64_Phdr *segments_of(const rewrite *job) {
    return (Elf64_Phdr *)(job->bytes.at + header_of(job)->e_phoff);
}

/* The bytes of the new file at an old address, or nullptr if fewer than `size` follow in its segment. */
void *loaded_bytes(const rewrite *job, uint64_t address, size_t size);

/* The entries of the dynamic section before DT_NULL. */
Elf64_Dyn *dynamic_entries(const rewrite *job, size_t *count);

#endif
