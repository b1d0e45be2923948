/* The .bina section of a rewritten file: what its counters and events mean, and where its code came from. With it a
 * cached copy is used without analysing anything. Stored runs depend on it: raise ABI_VERSION when it changes. */
#ifndef PATCH_MANIFEST_H
#define PATCH_MANIFEST_H

#include "elf/image.h"
#include "patch/codegen.h"
#include "patch/plan.h"

#define MANIFEST_SECTION ".bina"

typedef enum manifest_table {
    TABLE_GROUPS, /* counter_group, by tag */
    TABLE_SITES,
    TABLE_ACCESSES,
    TABLE_ORIGINS,
    TABLE_SKIPPED,
    TABLE_TEXT, /* starts with the original's path */
    TABLE_COUNT
} manifest_table;

typedef struct manifest {
    uint32_t magic, version;
    uint64_t key;      /* of this rewrite */
    uint64_t original; /* a hash of that file */
    uint64_t low;      /* 32-bit addresses in the tables count from here */
    uint64_t text;     /* the address of the moved code */
    uint64_t text_size;
    uint64_t shift; /* how much higher everything is linked than in the original */
    uint32_t first_id, id_count, counter_count;
    uint32_t open_flags, wraps_signals;
    uint32_t functions, moved, unredirected;
    struct {
        uint64_t offset, size; /* in bytes, from the start of the manifest */
    } tables[TABLE_COUNT];
} manifest;

typedef struct stored_site {
    uint32_t address, block, function, loop; /* BINA_NONE outside loops */
    uint32_t detail;                         /* the first access, or the tag */
    uint16_t size, insn_count;
    uint8_t kind, flags, access_count;
    uint16_t stack_loads, stack_stores;
} stored_site;

typedef struct stored_access {
    uint16_t insn, size; /* the instruction counts from the site */
    uint8_t flags;
    bina_lane_layout lanes;
} stored_access;

/* At `offset` in the text there are `lead` bytes of probes, then `size` bytes as they are at `address`. */
typedef struct stored_origin {
    uint32_t offset, address;
    uint16_t lead, size;
} stored_origin;

typedef struct stored_skip {
    uint64_t address;
    uint32_t name, reason; /* in the text */
} stored_skip;

const manifest *manifest_of(const elf_file *copy); /* nullptr if it has none that is whole */

/* These take a link-time address of the rewritten file, less `shift`. */
uint64_t original_address(const manifest *m, uint64_t address);
bool is_probe_code(const manifest *m, uint64_t address);

#define MANIFEST_TABLE(m, type, table) ((const type *)((const char *)(m) + (m)->tables[table].offset))
#define MANIFEST_COUNT(m, type, table) ((m)->tables[table].size / sizeof(type))

#endif
