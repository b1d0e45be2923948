#include "patch/digest.h"

#define XXH_INLINE_ALL
#include <string.h>
#include <xxhash.h>

uint64_t digest(const void *bytes, size_t size, uint64_t before) { return XXH3_64bits_withSeed(bytes, size, before); }

uint64_t digest_text(const char *text, uint64_t before) { return digest(text, text ? strlen(text) + 1 : 0, before); }
