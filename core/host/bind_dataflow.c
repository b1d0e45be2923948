/* Liveness, and the data flow of loops. */
#include "handle.h"

static void push_live(lua_State *L, handle *h, const field *self) {
    const bina_regs *live = bina_live(h->cfg);
    host_require(L, live);
    host_push_registers(L, h->binary->isa, live[h->index]);
}

static const bina_loop_flow *flow_of(lua_State *L, const handle *loop) {
    const bina_loop_flow *flow = bina_loop_flow_of(loop->item);
    host_require(L, flow);
    return flow;
}

static void push_trips(lua_State *L, handle *h, const field *self) {
    uint64_t trips = flow_of(L, h)->trips;
    lua_pushnil(L);
    if (trips) lua_pushinteger(L, (lua_Integer)trips);
}

static void push_registers(lua_State *L, handle *h, const field *self) {
    const bina_loop_flow *flow = flow_of(L, h);
    host_push_registers(L, h->binary->isa, self->detail == BINA_READ ? flow->reads : flow->writes);
}

static void push_path_count(lua_State *L, handle *h, const field *self) {
    uint64_t count = bina_path_count(h->item);
    lua_pushinteger(L, count > LUA_MAXINTEGER ? LUA_MAXINTEGER : (lua_Integer)count);
}

/* A number of bytes, or the word for why there is none. */
static void push_stride(lua_State *L, bina_stride stride) {
    static const char *const kinds[] = {nullptr, "symbolic", "irregular", "indirect"};
    if (stride.kind == BINA_STRIDE_CONSTANT) {
        lua_pushinteger(L, stride.bytes);
    } else {
        lua_pushstring(L, kinds[stride.kind]);
    }
}

static bool next_induction(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_loop_flow *flow = flow_of(L, h);
    if (*cursor >= flow->induction_count) return false;
    const bina_induction *induction = &flow->inductions[(*cursor)++];
    lua_createtable(L, 0, 3);
    host_set_register(L, "register", h->binary->isa, induction->reg);
    host_set_handle(L, "instruction", h, HANDLE_INSN, induction->insn);
    push_stride(L, induction->step);
    lua_setfield(L, -2, "step");
    return true;
}

static bool next_invariant(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_loop_flow *flow = flow_of(L, h);
    if (*cursor >= flow->invariant_count) return false;
    host_push(L, h, HANDLE_INSN, flow->invariants[(*cursor)++]);
    return true;
}

static void push_stream(lua_State *L, const handle *h, const bina_stream *stream, uint32_t index) {
    static const char *const origins[] = {"unknown", "stack", "static", "argument", "loaded"};
    lua_createtable(L, 0, 9);
    host_set_handle(L, "loop", h, HANDLE_LOOP, h->index);
    host_set_string(L, "origin", origins[stream->origin]);
    if (stream->origin == BINA_ORIGIN_ARGUMENT) host_set_integer(L, "argument", (lua_Integer)stream->source + 1);
    if (stream->origin == BINA_ORIGIN_STATIC || stream->origin == BINA_ORIGIN_LOADED)
        host_set_integer(L, "address", (lua_Integer)stream->source);
    host_set_integer(L, "span", stream->span);
    host_set_integer(L, "loads", stream->loads);
    host_set_integer(L, "stores", stream->stores);
    push_stride(L, stream->stride);
    lua_setfield(L, -2, "stride");
    lua_newtable(L);
    for (uint32_t outer = h->index; outer != BINA_NONE; outer = h->cfg->loops[outer].parent) {
        push_stride(L, bina_stride_in(h->item, index, &h->cfg->loops[outer]));
        host_append(L);
    }
    lua_setfield(L, -2, "strides");
}

static void append_access(lua_State *L, const handle *h, const bina_access *access) {
    lua_rawgeti(L, -1, (lua_Integer)access->stream + 1);
    luaL_getsubtable(L, -1, "accesses");
    lua_createtable(L, 0, 5);
    host_set_handle(L, "instruction", h, HANDLE_INSN, access->insn);
    host_set_integer(L, "offset", access->offset);
    host_set_integer(L, "size", access->size);
    host_set_boolean(L, "load", access->load);
    host_set_boolean(L, "store", access->store);
    host_append(L);
    lua_pop(L, 2);
}

static int streams(lua_State *L) {
    handle h = host_check(L, 1, HANDLE_LOOP);
    const bina_loop_flow *flow = flow_of(L, &h);
    lua_createtable(L, (int)flow->stream_count, 0);
    for (uint32_t i = 0; i < flow->stream_count; i++) {
        push_stream(L, &h, &flow->streams[i], i);
        host_append(L);
    }
    for (uint32_t i = 0; i < flow->access_count; i++) append_access(L, &h, &flow->accesses[i]);
    return host_iterate_list(L);
}

static int dependences(lua_State *L) {
    handle h = host_check(L, 1, HANDLE_LOOP);
    uint32_t count = 0;
    const bina_dependence *all = bina_dependences(h.item, &count);
    host_require(L, all);
    lua_createtable(L, (int)count, 0);
    for (uint32_t i = 0; i < count; i++) {
        lua_createtable(L, 0, 4);
        host_set_handle(L, "from", &h, HANDLE_INSN, all[i].from);
        host_set_handle(L, "to", &h, HANDLE_INSN, all[i].to);
        host_set_integer(L, "distance", all[i].distance);
        host_set_register(L, "register", h.binary->isa, all[i].reg);
        host_append(L);
    }
    return host_iterate_list(L);
}

static bool next_path(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_loop *loop = h->item;
    uint32_t *blocks = lua_newuserdatauv(L, loop->block_count * sizeof *blocks, 0);
    uint32_t length = bina_path(loop, (*cursor)++, blocks);
    lua_createtable(L, (int)length, 0);
    for (uint32_t i = 0; i < length; i++) {
        host_push(L, h, HANDLE_BLOCK, blocks[i]);
        host_append(L);
    }
    return length;
}

static int inductions(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_induction); }
static int invariants(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_invariant); }
static int paths(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_path); }

static int invariant(lua_State *L) {
    handle loop = host_check(L, 1, HANDLE_LOOP);
    luaL_argexpected(L, lua_istable(L, 2), 2, "operand");
    lua_settop(L, 2);
    lua_getfield(L, 2, "instruction");
    lua_getfield(L, 2, "position");
    handle insn = host_check(L, 3, HANDLE_INSN);
    lua_Integer position = lua_tointeger(L, 4);
    bool inside = insn.cfg == loop.cfg && bina_loop_has(loop.item, insn.cfg->insns[insn.index].block);
    bina_op op;
    bina_decode_at(insn.binary, insn.cfg->insns[insn.index].address, &op);
    luaL_argcheck(L, inside && position >= 1 && position <= op.operand_count, 2, "not an operand in this loop");
    lua_pushboolean(L, bina_invariant(loop.item, insn.index, (uint8_t)(position - 1)));
    return 1;
}

void bind_dataflow(lua_State *L) {
    static const field insn_fields[] = {{"live", push_live}, {}};
    static const field loop_fields[] = {{"trips", push_trips},
                                        {"path_count", push_path_count},
                                        {"reads", push_registers, .detail = BINA_READ},
                                        {"writes", push_registers, .detail = BINA_WRITE},
                                        {}};
    static const luaL_Reg methods[] = {{"inductions", inductions},
                                       {"invariants", invariants},
                                       {"invariant", invariant},
                                       {"streams", streams},
                                       {"dependences", dependences},
                                       {"paths", paths},
                                       {}};
    host_add_fields(L, HANDLE_INSN, insn_fields);
    host_add_fields(L, HANDLE_LOOP, loop_fields);
    host_extend(L, HANDLE_LOOP, methods);
}
