/* What the bindings of plans and of runs share. */
#ifndef HOST_BIND_PATCH_H
#define HOST_BIND_PATCH_H

#include "handle.h"

void bind_run(lua_State *L);
bina_plan *host_check_plan(lua_State *L, int index);
void host_push_coverage(lua_State *L, const bina_coverage *coverage);

/* A list of strings, or nil, as an array that ends with nullptr. Pushes the memory that holds it. */
const char **host_check_words(lua_State *L, int index);

#endif
