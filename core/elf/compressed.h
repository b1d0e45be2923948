/* Compressed sections. */
#ifndef ELF_COMPRESSED_H
#define ELF_COMPRESSED_H

#include "elf/unwind.h"

/* A section's bytes, inflated into `memory` if need be. The reader has failed if there are none. */
reader section_contents(const elf_file *file, const char *name, arena *memory);

bool has_compressed_sections(const elf_file *file, bool only_zstd);

/* Opens a copy in memory of a file, with every section inflated and `hidden`, if any, left without its name. Close it
 * after a failure too. */
bool open_inflated(elf_file *copy, const elf_file *file, const char *hidden);

#endif
