#ifndef PATCH_WHOLE_FILE_H
#define PATCH_WHOLE_FILE_H

#include <bina/binary.h>
#include <sys/types.h>

/* Makes or replaces a file in one step: after any failure or kill the path holds what it held before. */
bool write_whole_file(const char *path, const uint8_t *bytes, size_t size, mode_t mode, bina_error *error);

#endif
