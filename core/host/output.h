/* Where a module's records go: to a JSON stream, to a CSV stream, and into memory for the text format or for another
 * module. Any of these can be on at once. */
#ifndef HOST_OUTPUT_H
#define HOST_OUTPUT_H

#include "record.h"

typedef struct kept_record {
    double rank; /* the largest come first */
    size_t order;
    char *json;
} kept_record;

typedef struct output_table {
    char *name;
    size_t total;
    spool json;
    char *sort_key;
    bool ascending;
    size_t limit; /* how many records to keep */
    kept_record *kept;
    size_t kept_count, kept_capacity;
} output_table;

typedef struct output {
    FILE *json_file, *csv_file;
    char *csv_table; /* the table that CSV gives; nullptr for the first */
    size_t limit;    /* for tables that were not declared */
    csv csv;
    output_table *tables;
    size_t table_count, current;
    record record;
} output;

char *host_copy(const char *text);

/* Finds or adds a table. The pointer is good until another is added. */
output_table *output_table_named(output *o, const char *name);

/* A record is one value built in `o->record` between these calls. output_end refuses a malformed one. */
void output_begin(output *o, const char *table);
bool output_end(output *o);

/* Puts the kept records in order, and drops those past the limit. */
void output_rank(output_table *table);

/* Completes the streams; `fields` is the JSON object of the top-level fields. Returns 0 or an errno. */
int output_finish(output *o, const buffer *fields);

void output_free(output *o);

#endif
