#include "record.h"
#include "plain.h"

#include <bina/text.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_ESCAPE = 6, LONGEST_NUMBER = 32 };

void json_add_string(buffer *b, const char *text, size_t size) {
    char *start = buffer_room(b, LONGEST_ESCAPE * size + 2), *out = start;
    *out++ = '"';
    size_t i = size && is_plain(text, size) ? size : 0;
    if (i) out = mempcpy(out, text, size);
    while (i < size) {
        unsigned char c = (unsigned char)text[i];
        size_t length = c < 0x80 ? 1 : bina_utf8_length(text + i, size - i);
        if (c == '"' || c == '\\') *out++ = '\\';
        if (c < 0x20) {
            out += sprintf(out, c == '\n' ? "\\n" : "\\u%04x", c);
        } else if (length == 1) {
            *out++ = (char)c;
        } else if (length) {
            out = mempcpy(out, text + i, length);
        } else {
            out = stpcpy(out, "\xef\xbf\xbd"); /* JSON is Unicode, so a stray byte becomes U+FFFD */
        }
        i += length ? length : 1;
    }
    *out++ = '"';
    b->size += (size_t)(out - start);
}

void record_reset(record *r) {
    r->json.size = r->path.size = 0;
    r->depth = r->list_depth = 0;
    r->malformed = false;
    r->sort_value = NAN;
}

void record_free(record *r) {
    buffer_free(&r->json);
    buffer_free(&r->path);
}

/* Writes what comes before a value, and returns where the value starts. */
static size_t start_value(record *r, const char *key) {
    if (r->depth == 0) return r->json.size;
    char last = r->json.bytes[r->json.size - 1];
    if (last != '{' && last != '[') buffer_add_char(&r->json, ',');
    if (r->closers[r->depth - 1] == '}') {
        r->malformed |= !key;
        json_add_string(&r->json, key, key ? strlen(key) : 0);
        buffer_add_char(&r->json, ':');
    }
    return r->json.size;
}

static bool flattening(const record *r) { return r->csv && !r->list_depth; }

static void add_cell(record *r, const char *key, const char *text, size_t size, bool is_text) {
    size_t outer = r->path.size;
    if (key) buffer_add_string(&r->path, key);
    *buffer_room(&r->path, 1) = '\0';
    csv_cell(r->csv, r->path.bytes, text, size, is_text);
    r->path.size = outer;
}

static void add_plain(record *r, const char *key, const char *text, size_t size) {
    start_value(r, key);
    buffer_add(&r->json, text, size);
    if (flattening(r)) add_cell(r, key, text, size, false);
}

static void note_sort_value(record *r, const char *key, double value) {
    if (r->sort_key && r->depth == 1 && key && strcmp(key, r->sort_key) == 0) r->sort_value = value;
}

void record_null(record *r, const char *key) {
    start_value(r, key);
    buffer_add_string(&r->json, "null");
    if (flattening(r)) add_cell(r, key, "", 0, false);
}

void record_boolean(record *r, const char *key, bool value) {
    add_plain(r, key, value ? "true" : "false", value ? 4 : 5);
}

void record_integer(record *r, const char *key, int64_t value) {
    char digits[LONGEST_NUMBER], *end = digits + sizeof digits, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0) *--first = '-';
    add_plain(r, key, first, (size_t)(end - first));
    note_sort_value(r, key, (double)value);
}

void record_number(record *r, const char *key, double value) {
    if (!isfinite(value)) {
        record_null(r, key);
        return;
    }
    char digits[LONGEST_NUMBER];
    int size = snprintf(digits, sizeof digits, "%.15g", value);
    if (strtod(digits, nullptr) != value) size = snprintf(digits, sizeof digits, "%.17g", value);
    /* Stay a float for a reader that tells them from integers, as Lua does. */
    if (!strpbrk(digits, ".e")) size += snprintf(digits + size, 3, ".0");
    add_plain(r, key, digits, (size_t)size);
    note_sort_value(r, key, value);
}

void record_address(record *r, const char *key, uint64_t value) {
    char digits[LONGEST_NUMBER] = "0x";
    record_text(r, key, digits, (size_t)(bina_format_hex(digits + 2, value) - digits));
}

void record_text(record *r, const char *key, const char *text, size_t size) {
    start_value(r, key);
    json_add_string(&r->json, text, size);
    if (flattening(r)) add_cell(r, key, text, size, true);
}

void record_open(record *r, const char *key, bool list) {
    r->malformed |= r->depth == RECORD_DEPTH;
    if (r->malformed) return;
    size_t start = start_value(r, key);
    buffer_add_char(&r->json, list ? '[' : '{');
    r->path_sizes[r->depth] = r->path.size;
    r->closers[r->depth++] = list ? ']' : '}';
    if (!flattening(r) || !key) return;
    buffer_add_string(&r->path, key);
    if (list) {
        r->list_depth = r->depth;
        r->list_start = start;
    } else {
        buffer_add_char(&r->path, '.');
    }
}

void record_close(record *r) {
    r->malformed |= r->depth == 0;
    if (r->malformed) return;
    buffer_add_char(&r->json, r->closers[r->depth - 1]);
    if (r->depth == r->list_depth) {
        r->list_depth = 0;
        add_cell(r, nullptr, r->json.bytes + r->list_start, r->json.size - r->list_start, true);
    }
    r->path.size = r->path_sizes[--r->depth];
}
