/* The little of libc that the runtime needs. */
#include "runtime.h"

#include <linux/mman.h>

enum { SET_MASK = 2 };

void *memcpy(void *to, const void *from, size_t size) {
    void *start = to;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return start;
}

void *memset(void *to, int byte, size_t size) {
    void *start = to;
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
    return start;
}

size_t text_length(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

const char *after_prefix(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return nullptr;
    return text;
}

char *put_text(char *to, const char *end, const char *text) {
    while (*text && to + 1 < end) *to++ = *text++;
    *to = 0;
    return to;
}

char *put_number(char *to, const char *end, uint64_t number) {
    char digits[21], *first = digits + sizeof digits - 1;
    *first = 0;
    do *--first = (char)('0' + number % 10);
    while (number /= 10);
    return put_text(to, end, first);
}

uint64_t read_number(const char **text) {
    uint64_t number = 0;
    for (; **text >= '0' && **text <= '9'; ++*text) number = number * 10 + (uint64_t)(**text - '0');
    return number;
}

void *allocate(size_t size) {
    long address = SYS(SYS_mmap, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
    if (address < 0) die("no address space is left for the probes; raise `ulimit -v`", "");
    return (void *)address;
}

uint64_t block_signals() {
    uint64_t all = ~0ull, old = 0;
    SYS(SYS_rt_sigprocmask, SET_MASK, &all, &old, sizeof all);
    return old;
}

void restore_signals(uint64_t mask) { SYS(SYS_rt_sigprocmask, SET_MASK, &mask, 0, sizeof mask); }

void warn(const char *what, const char *name) {
    char line[512], *end = line + sizeof line;
    char *at = put_text(put_text(put_text(line, end, "bina: "), end, what), end, name);
    *at++ = '\n';
    SYS(SYS_write, 2, line, at - line);
}

void die(const char *what, const char *name) {
    warn(what, name);
    for (;;) SYS(SYS_exit_group, 1);
}
