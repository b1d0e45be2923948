/* One thread's call stack, and its calls of the functions in common/watched.lua. */
#ifndef STREAMS_CALLS_H
#define STREAMS_CALLS_H

#include "containers.h"

#include <bina.h>

typedef enum call_role {
    ROLE_ALLOCATE,         /* (size) */
    ROLE_ALLOCATE_ARRAY,   /* (count, size) */
    ROLE_ALLOCATE_ALIGNED, /* (alignment, size) */
    ROLE_ALLOCATE_THROUGH, /* (where the pointer goes, alignment, size) */
    ROLE_REALLOCATE,       /* (old, size) */
    ROLE_FREE,
    ROLE_MAP,    /* (hint, size) */
    ROLE_REMAP,  /* (old, old size, size) */
    ROLE_UNMAP,  /* (start, size) */
    ROLE_CREATE, /* of a thread; up to here, what such a call allocates inside is its own business */
    ROLE_JOIN,
    ROLE_BARRIER,
    ROLE_SIGNAL,
    ROLE_WAIT,
    ROLE_PARALLEL,
    ROLE_TEAM_BARRIER,
    ROLE_COUNT
} call_role;

enum { MAX_WATCHED = 256, POINTER_TAG = 1 }; /* of the records that plan_pointers adds */

typedef struct call_roles {
    uint8_t of[MAX_WATCHED]; /* by tag */
} call_roles;

enum { LATEST_CALLS = 256 };

typedef struct frame {
    const bina_site *site; /* whose last instruction is the call */
    uint64_t stack;        /* where its return address lies */
} frame;

typedef struct watched_call {
    call_role role;
    bool returned, nested;
    size_t depth; /* of the call stack at its entry */
    uint64_t stack, arguments[3], result;
    void *memo; /* the analysis's own, from the entry to the return */
} watched_call;

typedef struct calls {
    LIST(frame) frames;         /* as they stood before `latest` */
    frame latest[LATEST_CALLS]; /* most have returned before anyone asks for the stack */
    size_t latest_count;
    LIST(watched_call) open;
    watched_call returned;
    watched_call *due;
} calls;

struct lua_State;
call_roles read_roles(struct lua_State *L);

/* posix_memalign gives its result through memory, so its stores are recorded. */
void plan_pointers(bina_plan *plan);

/* Brings `frames` up to date. */
void calls_settle(calls *self);

/* For a site with BINA_SITE_CALLS, and the last value of its event. A return needs no event. */
static inline void calls_push(calls *self, const bina_site *site, uint64_t stack) {
    self->latest[self->latest_count++] = (frame){site, stack};
    if (UNLIKELY(self->latest_count == LATEST_CALLS)) calls_settle(self);
}

/* For an event from BINA_SITE_RECORD on. An entry or a return comes out at the time stamp that follows it, since only
 * that is ordered among the threads; otherwise it gives nullptr. */
watched_call *calls_follow(calls *self, const call_roles *roles, const bina_event *event);

/* Whether a file's name has one of these starts, which end with nullptr. */
bool is_named(const char *path, const char *const *starts);

/* Whether a file is the C, C++, Fortran or OpenMP runtime, or the loader. */
bool is_runtime(const char *path);

/* The innermost call from outside the runtime libraries, or nullptr. */
const bina_site *outside_caller(calls *self);

/* The address of the call instruction. */
static inline uint64_t call_address(const bina_site *site) { return site->accesses[site->access_count - 1].insn; }

void calls_free(calls *self);

#endif
