#include "csv.h"
#include "plain.h"

#include <bina/text.h>
#include <errno.h>
#include <stdlib.h>

/* What comes before each row in the spool. */
typedef struct row_header {
    size_t size, cells;
} row_header;

static void add_escaped(buffer *b, const char *text, size_t size) {
    size_t line = b->size;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"') buffer_add_char(b, '"');
        buffer_add_char(b, text[i]);
        if (text[i] != '\n' && i + 1 < size) continue;
        bina_clean_text(b->bytes + line, b->size - line - (text[i] == '\n'));
        line = b->size;
    }
}

static void add_text(buffer *b, const char *text, size_t size) {
    bool plain = is_plain(text, size);
    bool quoted = memchr(text, ',', size) || (!plain && (memchr(text, '"', size) || memchr(text, '\n', size)));
    if (quoted) buffer_add_char(b, '"');
    /* A spreadsheet would run such a cell as a formula. */
    if (size && text[0] && strchr("=+-@\t", text[0])) buffer_add_char(b, '\'');
    if (plain) {
        buffer_add(b, text, size);
    } else {
        add_escaped(b, text, size);
    }
    if (quoted) buffer_add_char(b, '"');
}

static csv_column *find_column(csv *c, const char *name) {
    for (size_t i = 0; i < c->count; i++) {
        size_t index = c->next + i < c->count ? c->next + i : c->next + i - c->count;
        if (strcmp(c->columns[index].name, name) != 0) continue;
        c->next = index + 1;
        return &c->columns[index];
    }
    size_t size = strlen(name) + 1;
    c->columns = host_resize(c->columns, (c->count + 1) * sizeof *c->columns);
    c->columns[c->count] = (csv_column){.name = memcpy(host_resize(nullptr, size), name, size)};
    return &c->columns[c->count++];
}

void csv_cell(csv *c, const char *column, const char *text, size_t size, bool is_text) {
    buffer *cell = &find_column(c, column)->cell;
    cell->size = 0;
    if (is_text) {
        add_text(cell, text, size);
    } else {
        buffer_add(cell, text, size);
    }
}

void csv_end_row(csv *c) {
    row_header header = {.cells = c->count};
    for (size_t i = 0; i < c->count; i++) header.size += c->columns[i].cell.size + (i > 0);
    buffer *out = &c->spool.pending;
    buffer_add(out, &header, sizeof header);
    for (size_t i = 0; i < c->count; i++) {
        if (i) buffer_add_char(out, ',');
        buffer_add(out, c->columns[i].cell.bytes, c->columns[i].cell.size);
        c->columns[i].cell.size = 0;
    }
    c->rows++;
    spool_spill(&c->spool);
}

/* Reads a row back, with empty cells for the columns that came after it. */
static bool read_row(const csv *c, FILE *in, buffer *line) {
    row_header header;
    if (fread(&header, sizeof header, 1, in) != 1) return false;
    line->size = 0;
    line->size = fread(buffer_room(line, header.size), 1, header.size, in);
    for (size_t i = header.cells ? header.cells : 1; i < c->count; i++) buffer_add_char(line, ',');
    return line->size >= header.size;
}

static bool write_line(buffer *line, FILE *out) {
    buffer_add_char(line, '\n');
    return fwrite(line->bytes, 1, line->size, out) == line->size;
}

int csv_finish(csv *c, FILE *out) {
    FILE *in = c->rows ? spool_rewind(&c->spool) : nullptr;
    if (c->spool.error || !c->count) return c->spool.error;
    buffer line = {};
    for (size_t i = 0; i < c->count; i++) {
        if (i) buffer_add_char(&line, ',');
        add_text(&line, c->columns[i].name, strlen(c->columns[i].name));
    }
    bool ok = write_line(&line, out);
    for (size_t row = 0; ok && row < c->rows; row++) ok = read_row(c, in, &line) && write_line(&line, out);
    int error = ok ? 0 : errno;
    buffer_free(&line);
    return error;
}

void csv_free(csv *c) {
    for (size_t i = 0; i < c->count; i++) {
        free(c->columns[i].name);
        buffer_free(&c->columns[i].cell);
    }
    free(c->columns);
    spool_free(&c->spool);
    *c = (csv){};
}
