/* The machine's, or a described one's, nodes, cores and caches, from hwloc. */
#include "topology.h"

#include "streams/analysis.h"

#include <hwloc.h>

static uint64_t node_of(hwloc_topology_t topology, hwloc_obj_t unit) {
    for (hwloc_obj_t node = nullptr; (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));)
        if (hwloc_bitmap_intersects(node->cpuset, unit->cpuset)) return node->logical_index;
    return 0;
}

static void push_core(lua_State *L, hwloc_topology_t topology, hwloc_obj_t core) {
    hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, core);
    lua_newtable(L);
    set_integer(L, "node", node_of(topology, core));
    set_integer(L, "package", package ? package->logical_index : 0);
    lua_newtable(L);
    for (int cpu = hwloc_bitmap_first(core->cpuset); cpu >= 0; cpu = hwloc_bitmap_next(core->cpuset, cpu)) {
        lua_pushinteger(L, cpu);
        append(L);
    }
    lua_setfield(L, -2, "cpus");
}

static void push_caches(lua_State *L, hwloc_topology_t topology) {
    lua_newtable(L);
    for (hwloc_obj_t each = hwloc_get_obj_by_type(topology, HWLOC_OBJ_PU, 0); each; each = each->parent) {
        if (!hwloc_obj_type_is_dcache(each->type)) continue;
        int cores = hwloc_get_nbobjs_inside_cpuset_by_type(topology, each->cpuset, HWLOC_OBJ_CORE);
        lua_newtable(L);
        set_integer(L, "level", each->attr->cache.depth);
        set_integer(L, "size", each->attr->cache.size);
        set_integer(L, "ways", each->attr->cache.associativity > 0 ? (uint64_t)each->attr->cache.associativity : 0);
        set_integer(L, "cores", cores > 0 ? (uint64_t)cores : 1);
        append(L);
    }
}

static void push_topology(lua_State *L, hwloc_topology_t topology) {
    int cores = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    lua_newtable(L);
    set_integer(L, "nodes", (uint64_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE));
    set_boolean(L, "this_machine", hwloc_topology_is_thissystem(topology));
    push_caches(L, topology);
    lua_setfield(L, -2, "caches");
    lua_newtable(L);
    for (hwloc_obj_t core = nullptr; (core = hwloc_get_next_obj_by_depth(topology, cores, core));) {
        push_core(L, topology, core);
        append(L);
    }
    lua_setfield(L, -2, "cores");
}

int read_topology(lua_State *L) {
    const char *description = luaL_optstring(L, 1, nullptr);
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology)) return 0;
    bool refused = description && (lua_toboolean(L, 2) ? hwloc_topology_set_xml(topology, description)
                                                       : hwloc_topology_set_synthetic(topology, description));
    /* The whole machine, and not only what a launcher lets this process use. */
    hwloc_topology_set_flags(topology,
                             HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    bool loaded = !refused && !hwloc_topology_load(topology);
    if (loaded) push_topology(L, topology);
    hwloc_topology_destroy(topology);
    return loaded;
}
