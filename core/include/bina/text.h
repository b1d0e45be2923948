/* Turning what a binary holds into text that is safe to show. */
#ifndef BINA_TEXT_H
#define BINA_TEXT_H

#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* The length of the well-formed UTF-8 character that starts `text`, or 0 if there is none. */
size_t bina_utf8_length(const char *text, size_t size);

/* Replaces, in place, each byte that could command a terminal by '?'. Tabs stay. */
void bina_clean_text(char *text, size_t size);

#pragma GCC visibility pop

/* Writes up to 16 lowercase digits, with no prefix or terminator, and returns their end. */
static inline char *bina_format_hex(char *out, uint64_t value) {
    int digits = (67 - __builtin_clzll(value | 1)) / 4;
    for (int i = digits - 1; i >= 0; i--, value >>= 4) out[i] = "0123456789abcdef"[value & 15];
    return out + digits;
}

#endif
