/* One record under construction. Its JSON text is the only form that it takes: every writer starts from that. */
#ifndef HOST_RECORD_H
#define HOST_RECORD_H

#include "buffer.h"
#include "csv.h"

#include <lua.h>
#include <stdint.h>

enum { RECORD_DEPTH = 64 };

typedef struct record {
    buffer json;
    int depth;
    char closers[RECORD_DEPTH];
    bool malformed; /* too deep, unbalanced, or a field without a key */

    const char *sort_key; /* the top-level field whose number goes to sort_value */
    double sort_value;

    csv *csv;          /* if set, also gets each field: objects flattened to `outer.inner`, lists as JSON text */
    buffer path;       /* the flattened name of the open object */
    int list_depth;    /* the depth inside the outermost open list, or 0 */
    size_t list_start; /* where that list starts in `json` */
    size_t path_sizes[RECORD_DEPTH];
} record;

void record_reset(record *r);
void record_free(record *r);

/* `key` is ignored in a list and at the top. */
void record_null(record *r, const char *key);
void record_boolean(record *r, const char *key, bool value);
void record_integer(record *r, const char *key, int64_t value);
void record_number(record *r, const char *key, double value);
void record_address(record *r, const char *key, uint64_t value);
void record_text(record *r, const char *key, const char *text, size_t size);
void record_open(record *r, const char *key, bool list);
void record_close(record *r);

/* Adds the Lua value at `index`; raises an error on one that JSON cannot hold. */
void record_lua_value(record *r, lua_State *L, const char *key, int index);

/* Pushes the value that a JSON text holds, or returns false and pushes the reason. */
bool json_push(lua_State *L, const char *text, size_t size);

void json_add_string(buffer *b, const char *text, size_t size);

#endif
