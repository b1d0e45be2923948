/* The C half of a module's context. It is the `output` field of the Lua half (lua/bina/context.lua). */
#ifndef HOST_CONTEXT_H
#define HOST_CONTEXT_H

#include "handle.h"
#include "output.h"

#define CONTEXT_TYPE "bina.output"

struct bina_ctx {
    output output;
    lua_State *L;    /* the thread that called into C */
    int lua_half;    /* a reference */
    int first_error; /* a reference to what a C plugin failed with, or 0 */
    int pinned;      /* a reference to a table of all that C code was given */
};

#endif
