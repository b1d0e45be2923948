/* The steps of image_open. */
#ifndef ELF_PARTS_H
#define ELF_PARTS_H

#include "elf/image.h"

bool link_object(image *self, bina_error *error);
void find_debug_file(image *self);
void read_slots(image *self);
void read_symbols(image *self);

/* In hexadecimal, or nullptr. */
const char *read_build_id(const elf_file *file, arena *memory);

#endif
