/* The CSV writer. Records need not have the same fields, so rows wait in a spool until the header is known. */
#ifndef HOST_CSV_H
#define HOST_CSV_H

#include "spool.h"

typedef struct csv_column {
    char *name;
    buffer cell; /* of the row under construction */
} csv_column;

typedef struct csv {
    csv_column *columns;
    size_t count, next; /* `next` is where the following field most likely belongs */
    size_t rows;
    spool spool;
} csv;

void csv_cell(csv *c, const char *column, const char *text, size_t size, bool is_text);
void csv_end_row(csv *c);

/* Writes the header and the rows. Returns 0 or an errno. */
int csv_finish(csv *c, FILE *out);

void csv_free(csv *c);

#endif
