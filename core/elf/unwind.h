/* The unwind entries of .eh_frame, and the exception tables that they point to. */
#ifndef ELF_UNWIND_H
#define ELF_UNWIND_H

#include "elf/image.h"

/* A cursor over untrusted bytes. Past the end it gives zeros and sets `failed`. */
typedef struct reader {
    const uint8_t *at, *end;
    uint64_t address; /* of `at` */
    bool failed;
} reader;

enum { POINTER_OMITTED = 0xff, POINTER_INDIRECT = 0x80 }; /* of DW_EH_PE */

reader reader_at(const bina_binary *binary, uint64_t address); /* up to the end of the section */
reader read_span(reader *from, uint64_t size);                 /* the next `size` bytes, which it skips */
uint64_t read_fixed(reader *from, unsigned size);
uint64_t read_uleb(reader *from);
int64_t read_sleb(reader *from);

/* In a DW_EH_PE encoding. An indirect one gives the address of its slot, and a stored 0 gives 0. */
uint64_t read_pointer(reader *from, uint8_t encoding);

typedef struct cie {
    uint64_t address;
    uint64_t code_factor, return_column, personality;
    int64_t data_factor;
    uint8_t pointer_encoding, lsda_encoding, personality_encoding;
    bool augmented, signal_frame;
    reader program;
} cie;

typedef struct fde {
    uint64_t address, size; /* of the code */
    uint64_t entry;         /* the address of the entry itself */
    uint64_t lsda;          /* or 0 */
    const cie *cie;
    const uint8_t *program;
    uint32_t program_size;
} fde;

/* Fills `fdes`. A damaged entry is left out. */
void read_unwind_entries(image *self);

/* Whether the code starts with a frame already made, as a cold part does and a function does not. */
bool fde_starts_in_frame(const image *self, const fde *entry);

/* The head of an exception table, and a row of its call-site table. */
typedef struct lsda {
    uint64_t start, landing_pad_base;
    uint64_t types;   /* the address just past the type table, or 0 */
    uint64_t actions; /* the address of the action table */
    uint8_t type_encoding, site_encoding;
    reader sites;
} lsda;

typedef struct call_site {
    uint64_t address, size;
    uint64_t landing_pad; /* or 0 */
    uint64_t action;      /* 0, or 1 + an offset into the action table */
} call_site;

bool lsda_open(const image *self, const fde *entry, lsda *table);
bool lsda_next(lsda *table, call_site *site);

#endif
