#include "output.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static char *copy_bytes(const char *bytes, size_t size) {
    char *copy = memcpy(host_resize(nullptr, size + 1), bytes, size);
    copy[size] = '\0';
    return copy;
}

char *host_copy(const char *text) { return text ? copy_bytes(text, strlen(text)) : nullptr; }

static const char JSON_START[] = "{\"schema\":1";

static void start_json(output *o, output_table *table) {
    spool *json = &table->json;
    if (table == o->tables) { /* only the first table can stream: the others follow it */
        *json = (spool){.file = o->json_file, .direct = true};
        buffer_add_string(&json->pending, JSON_START);
    }
    buffer_add_string(&json->pending, ",\n");
    json_add_string(&json->pending, table->name, strlen(table->name));
    buffer_add_string(&json->pending, ":[");
}

output_table *output_table_named(output *o, const char *name) {
    for (size_t i = 0; i < o->table_count; i++)
        if (strcmp(o->tables[i].name, name) == 0) return &o->tables[i];
    o->tables = host_resize(o->tables, (o->table_count + 1) * sizeof *o->tables);
    output_table *table = &o->tables[o->table_count++];
    *table = (output_table){.name = host_copy(name), .limit = o->limit};
    if (o->json_file) start_json(o, table);
    return table;
}

void output_begin(output *o, const char *name) {
    output_table *table = output_table_named(o, name);
    o->current = (size_t)(table - o->tables);
    bool for_csv = o->csv_file && (o->csv_table ? strcmp(o->csv_table, name) == 0 : o->current == 0);
    record_reset(&o->record);
    o->record.sort_key = table->sort_key;
    o->record.csv = for_csv ? &o->csv : nullptr;
}

static int by_rank(const void *left, const void *right) {
    const kept_record *a = left, *b = right;
    if (a->rank != b->rank) return a->rank > b->rank ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

void output_rank(output_table *table) {
    if (table->sort_key && table->kept) qsort(table->kept, table->kept_count, sizeof *table->kept, by_rank);
    while (table->kept_count > table->limit) free(table->kept[--table->kept_count].json);
}

static void keep(output_table *table, const record *r) {
    if (table->kept_count >= table->limit && !(table->sort_key && table->limit)) return;
    if (table->kept_count / 2 > table->limit) output_rank(table);
    if (table->kept_count == table->kept_capacity) {
        table->kept_capacity = 2 * table->kept_capacity + 16;
        table->kept = host_resize(table->kept, table->kept_capacity * sizeof *table->kept);
    }
    double rank = isnan(r->sort_value) ? -INFINITY : table->ascending ? -r->sort_value : r->sort_value;
    table->kept[table->kept_count++] = (kept_record){rank, table->total, copy_bytes(r->json.bytes, r->json.size)};
}

bool output_end(output *o) {
    record *r = &o->record;
    if (r->malformed || r->depth || !r->json.size || !o->tables) return false;
    output_table *table = &o->tables[o->current];
    if (o->json_file) {
        buffer_add_string(&table->json.pending, table->total ? ",\n" : "\n");
        buffer_add(&table->json.pending, r->json.bytes, r->json.size);
        spool_spill(&table->json);
    }
    if (r->csv) csv_end_row(r->csv);
    keep(table, r);
    table->total++;
    record_reset(r);
    return true;
}

static int finish_json(output *o, const buffer *fields) {
    if (!o->table_count) fputs(JSON_START, o->json_file);
    for (size_t i = 0; i < o->table_count; i++) {
        buffer_add_char(&o->tables[i].json.pending, ']');
        int error = spool_drain(&o->tables[i].json, o->json_file);
        if (error) return error;
    }
    if (fields->size > strlen("{}")) {
        fputs(",\n", o->json_file);
        fwrite(fields->bytes + 1, 1, fields->size - 2, o->json_file);
    }
    return fputs("}\n", o->json_file) < 0 || ferror(o->json_file) ? errno : 0;
}

int output_finish(output *o, const buffer *fields) {
    int error = o->json_file ? finish_json(o, fields) : 0;
    return !error && o->csv_file ? csv_finish(&o->csv, o->csv_file) : error;
}

void output_free(output *o) {
    for (size_t i = 0; i < o->table_count; i++) {
        output_table *table = &o->tables[i];
        while (table->kept_count) free(table->kept[--table->kept_count].json);
        free(table->kept);
        free(table->name);
        free(table->sort_key);
        spool_free(&table->json);
    }
    free(o->tables);
    free(o->csv_table);
    csv_free(&o->csv);
    record_free(&o->record);
    *o = (output){};
}
