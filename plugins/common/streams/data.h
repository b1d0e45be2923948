/* The program's data by name: static variables, thread stacks, and heap blocks by the calls that allocated them. */
#ifndef STREAMS_DATA_H
#define STREAMS_DATA_H

#include "calls.h"
#include "space.h"

#include <pthread.h>

enum { MAX_DATA = 1 << 18, MAX_FRAMES = 8 };

typedef enum data_kind { DATA_OTHER, DATA_STATIC, DATA_STACK, DATA_HEAP, DATA_MAPPED } data_kind;

/* A large block is one of its own, and takes the place of one that the same calls made and freed before. Small blocks,
 * and large ones past a limit, are grouped by their calls. Number 0 stands for all that has no name. */
typedef struct datum {
    data_kind kind;
    bool grouped, live;
    uint32_t thread;      /* that it is the stack of, or that allocated it */
    uint32_t next;        /* the next large block from the same calls */
    uint64_t start, size; /* of the latest block; the size of the largest */
    uint64_t blocks, bytes;
    uint64_t born, died; /* time stamps */
    const bina_object *object;
    uint64_t address; /* of a static variable, at link time */
    const bina_site *frames[MAX_FRAMES];
} datum;

typedef struct data_map {
    pthread_mutex_t lock;
    uint64_t smallest; /* of the blocks and variables that are told apart */
    call_roles roles;
    datum *all; /* MAX_DATA of them, so that they never move */
    _Atomic uint32_t count;
    map by_calls, by_symbol;
    LIST(space *) spaces; /* by process */
    uint64_t first_time, last_time;
} data_map;

/* One thread's way into the map. */
typedef struct tracker {
    data_map *map;
    const bina_thread *thread;
    space *space;
    calls calls;
} tracker;

void data_map_begin(data_map *self, struct lua_State *L, uint64_t smallest);
void data_map_load(data_map *self, const bina_process *process, const bina_object *object, uint64_t bias);
void data_map_free(data_map *self);

tracker tracker_begin(data_map *owner, const bina_thread *thread);
page *tracker_page(tracker *self, uint64_t number);

/* For an event from BINA_SITE_RECORD on. Follows the allocations, and returns what calls_follow does. */
watched_call *tracker_follow(tracker *self, const bina_event *event);

/* How far an address lies into its variable or block. */
uint64_t tracker_offset(tracker *self, uint32_t id, uint64_t address);

/* Pushes a table that common/data_names.lua can name. */
void push_data(struct lua_State *L, const data_map *self, uint32_t id);

#endif
