/* Hashes that name files and plans. Each takes the hash of what came before. */
#ifndef PATCH_DIGEST_H
#define PATCH_DIGEST_H

#include <stddef.h>
#include <stdint.h>

uint64_t digest(const void *bytes, size_t size, uint64_t before);
uint64_t digest_text(const char *text, uint64_t before); /* nullptr differs from "" */

#endif
