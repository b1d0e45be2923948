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
    LIST(frame) frames;
    LIST(watched_call) open;
    watched_call returned;
    watched_call *due;
} calls;

struct lua_State;
call_roles read_roles(struct lua_State *L);

/* posix_memalign gives its result through memory, so its stores are recorded. */
void plan_pointers(bina_plan *plan);

/* For an event whose site has BINA_SITE_CALLS. A return needs no event: the next call at its level ends its frame, as
 * does the next from the same function, which may have pushed arguments. Direct recursion thus shows as one frame. */
static inline void calls_push(calls *self, const bina_event *event) {
    frame made = {event->site, event->values[event->count - 1]};
    while (self->frames.count && self->frames.at[self->frames.count - 1].stack <= made.stack) self->frames.count--;
    const bina_site *top = self->frames.count ? self->frames.at[self->frames.count - 1].site : NULL;
    self->frames.count -= top && top->function == made.site->function && top->object == made.site->object;
    APPEND(self->frames, made);
}

/* For an event from BINA_SITE_RECORD on. An entry or a return comes out at the time stamp that follows it, since only
 * that is ordered among the threads; otherwise it gives NULL. */
watched_call *calls_follow(calls *self, const call_roles *roles, const bina_event *event);

/* Whether a file is the C, C++, Fortran or OpenMP runtime, or the loader. */
bool is_runtime(const char *path);

/* The innermost call from outside the runtime libraries, or NULL. */
const bina_site *outside_caller(const calls *self);

/* The address of the call instruction. */
static inline uint64_t call_address(const bina_site *site) { return site->accesses[site->access_count - 1].insn; }

void calls_free(calls *self);

#endif
