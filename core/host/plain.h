/* Most text needs no escape in any format, and can be copied whole. */
#ifndef HOST_PLAIN_H
#define HOST_PLAIN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Whether all is printable ASCII other than a quote or a backslash. It tests eight bytes at once: a byte that is too
 * small, or zero after the xor, borrows and so gets its top bit set. */
static inline bool is_plain(const char *text, size_t size) {
    constexpr uint64_t ONES = 0x0101010101010101;
    uint64_t odd = 0;
    for (size_t at = 0; at < size; at += sizeof odd) {
        uint64_t word = ONES * 'a';
        if (size >= sizeof word) {
            memcpy(&word, text + (size - at < sizeof word ? size - sizeof word : at), sizeof word);
        } else {
            for (size_t i = 0; i < size; i++) word = word << 8 | (uint8_t)text[i];
        }
        odd |=
            word | (word + ONES) | (word - ONES * ' ') | ((word ^ ONES * '"') - ONES) | ((word ^ ONES * '\\') - ONES);
    }
    return !(odd & ONES * 0x80);
}

#endif
