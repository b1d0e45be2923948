/* An ELF file in memory: its sections, symbols, relocations and unwind entries. */
#ifndef ELF_IMAGE_H
#define ELF_IMAGE_H

#include "base/arch.h"
#include "base/arena.h"

#include <bina/binary.h>
#include <libelf.h>
#include <pthread.h>
#include <stdatomic.h>

/* A whole ELF file, mapped. */
typedef struct elf_file {
    const char *path;
    int fd; /* for an object file, of a copy in memory that has been laid out and relocated */
    uint8_t *bytes;
    size_t size;
    Elf *elf;
} elf_file;

/* A word that the loader fills. */
typedef struct slot {
    uint64_t address;
    const char *name; /* of the symbol, or nullptr */
    uint64_t value;   /* the address in this binary that it gets, or its resolver's; 0 if it comes from outside */
    uint32_t size;    /* of a stub */
    bool ifunc;
} slot;

typedef VEC(slot) slot_vec;

typedef struct image {
    bina_binary binary; /* first, so that one converts to the other */
    const arch *arch;
    unsigned flags; /* of bina_open */
    arena memory;
    elf_file file;
    elf_file debug;       /* the separate debug file; its `elf` is nullptr if there is none */
    slot_vec slots;       /* of the GOT, by address */
    slot_vec stubs;       /* each PLT entry's address, with what its slot gets */
    VEC(struct fde) fdes; /* in the order of the file */
    pthread_mutex_t lock; /* guards what is read on first use, and `memory` once the file is open */
    atomic_bool pointers_read;
    address_vec code_pointers;
    slot_vec unstored;     /* pointers whose value is in their relocation alone */
    struct source *source; /* debug information, read on first use */
} image;

static inline image *image_of(const bina_binary *binary) { return (image *)binary; }

/* Fills a zeroed image; image_close frees it, after a failure too. Must run within an `attempt`. */
bool image_open(image *self, const char *path, unsigned flags, bina_error *error);
void image_close(image *self);

/* Runs work(self) under the lock, unless it is done. False if memory ran out. */
bool image_once(image *self, atomic_bool *done, void (*work)(void *image));

/* Opens a 64-bit little-endian ELF file whose headers lie within it. */
bool elf_file_open(elf_file *file, const char *path, bina_error *error);
bool elf_file_map(elf_file *file, bina_error *error); /* the same, given `path` and `fd` */
void elf_file_close(elf_file *file);

/* A section's bytes as stored, or nullptr if it has none in the file. */
const uint8_t *elf_section_bytes(const elf_file *file, const Elf64_Shdr *section);
const Elf64_Shdr *elf_section_named(const elf_file *file, const char *name);
const char *elf_section_name(const elf_file *file, const Elf64_Shdr *section);
const Elf64_Phdr *elf_segments(const elf_file *file, size_t *count);
const uint8_t *elf_segment_bytes(const elf_file *file, const Elf64_Phdr *segment);

/* The entries of a section. It has none if the section is nullptr or of another type. */
typedef struct elf_table {
    const void *entries;
    size_t count;
    const Elf64_Shdr *header;
} elf_table;

elf_table elf_table_of(Elf_Scn *section, uint32_t type, size_t entry_size);
elf_table elf_symbols_of(Elf_Scn *section); /* static or dynamic */

/* The slot at an address, or the one behind the stub there; nullptr if there is none. */
const slot *image_slot(const image *self, uint64_t address);
const slot *image_stub(const image *self, uint64_t address);

/* A pointer in the data, as the loader would leave it at load address 0. False if the file has no such bytes. */
bool image_pointer(image *self, uint64_t address, uint64_t *value);

/* Every address in code that the data points to, sorted. Without relocations, that is whatever looks like one. */
const address_vec *image_code_pointers(image *self);

#endif
