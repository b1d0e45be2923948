#ifndef COMMON_TOPOLOGY_H
#define COMMON_TOPOLOGY_H

#include <lua.h>

/* topology(description?, is_file) gives the table that common/topology.lua describes, or nil if hwloc refuses it. */
int read_topology(lua_State *L);

#endif
