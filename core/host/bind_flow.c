/* The handles of functions, loops and blocks. */
#include "handle.h"

static void push_binary(lua_State *L, handle *h, const field *self) { host_push_own_binary(L, h); }
static void push_function(lua_State *L, handle *h, const field *self) { host_push_function(L, h, h->function); }

/* Pushes the item at the cursor among `count` that start at `first`. */
static bool next_in_run(lua_State *L, handle *h, uint64_t *cursor, handle_kind kind, uint32_t first, uint32_t count) {
    if (*cursor >= count) return false;
    host_push(L, h, kind, first + (uint32_t)(*cursor)++);
    return true;
}

static bool next_function_block(lua_State *L, handle *h, uint64_t *cursor) {
    return next_in_run(L, h, cursor, HANDLE_BLOCK, 0, host_cfg(L, h)->block_count);
}

static bool next_function_loop(lua_State *L, handle *h, uint64_t *cursor) {
    return next_in_run(L, h, cursor, HANDLE_LOOP, 0, host_cfg(L, h)->loop_count);
}

static bool next_function_insn(lua_State *L, handle *h, uint64_t *cursor) {
    return next_in_run(L, h, cursor, HANDLE_INSN, 0, host_cfg(L, h)->insn_count);
}

static bool next_call(lua_State *L, handle *h, uint64_t *cursor) {
    static const char *const kinds[] = {"direct", "plt", "got", "indirect"};
    if (*cursor >= host_cfg(L, h)->call_count) return false;
    const bina_call *call = &h->cfg->calls[(*cursor)++];
    lua_createtable(L, 0, 7);
    host_set_handle(L, "instruction", h, HANDLE_INSN, call->insn);
    host_push_function(L, h, call->callee);
    lua_setfield(L, -2, "callee");
    host_set_string(L, "name", call->name);
    host_set_string(L, "kind", kinds[call->kind]);
    host_set_boolean(L, "tail", call->tail);
    host_set_boolean(L, "ifunc", call->ifunc);
    host_set_boolean(L, "returns", call->returns);
    return true;
}

static bool next_table(lua_State *L, handle *h, uint64_t *cursor) {
    if (*cursor >= host_cfg(L, h)->table_count) return false;
    const bina_table *table = &h->cfg->tables[(*cursor)++];
    lua_createtable(L, 0, 5);
    host_set_handle(L, "jump", h, HANDLE_INSN, table->jump);
    host_set_integer(L, "address", (lua_Integer)table->address);
    host_set_integer(L, "entry_size", table->entry_size);
    host_set_boolean(L, "bounded", table->bounded);
    lua_createtable(L, (int)table->count, 0);
    for (uint32_t i = 0; i < table->count; i++) {
        lua_pushinteger(L, (lua_Integer)table->targets[i]);
        host_append(L);
    }
    lua_setfield(L, -2, "targets");
    return true;
}

static int function_blocks(lua_State *L) { return host_iterate(L, HANDLE_FUNCTION, next_function_block); }
static int function_loops(lua_State *L) { return host_iterate(L, HANDLE_FUNCTION, next_function_loop); }
static int function_insns(lua_State *L) { return host_iterate(L, HANDLE_FUNCTION, next_function_insn); }
static int function_calls(lua_State *L) { return host_iterate(L, HANDLE_FUNCTION, next_call); }
static int function_tables(lua_State *L) { return host_iterate(L, HANDLE_FUNCTION, next_table); }

static int release(lua_State *L) {
    bina_release(bina_check_function(L, 1));
    return 0;
}

static void push_parts(lua_State *L, handle *h, const field *self) {
    lua_createtable(L, (int)h->function->part_count, 0);
    for (uint32_t i = 0; i < h->function->part_count; i++) {
        lua_createtable(L, 0, 2);
        host_set_integer(L, "address", (lua_Integer)h->function->parts[i].address);
        host_set_integer(L, "size", (lua_Integer)h->function->parts[i].size);
        host_append(L);
    }
}

static void push_returns(lua_State *L, handle *h, const field *self) { lua_pushboolean(L, bina_returns(h->function)); }

static void push_graph_count(lua_State *L, handle *h, const field *self) {
    h->item = host_cfg(L, h);
    push_integer_member(L, h, self);
}

static void bind_functions(lua_State *L) {
    static const field fields[] = {
        {"binary", push_binary},
        {"parts", push_parts},
        {"returns", push_returns},
        {"block_count", push_graph_count, MEMBER(bina_cfg, block_count)},
        {"loop_count", push_graph_count, MEMBER(bina_cfg, loop_count)},
        {"instruction_count", push_graph_count, MEMBER(bina_cfg, insn_count)},
        STRING_FIELD("name", bina_function, name),
        INTEGER_FIELD("address", bina_function, address),
        INTEGER_FIELD("size", bina_function, size),
        FLAG_FIELD("guessed", bina_function, guessed, 1),
        FLAG_FIELD("named", bina_function, named, 1),
        {},
    };
    static const luaL_Reg methods[] = {{"blocks", function_blocks},
                                       {"loops", function_loops},
                                       {"instructions", function_insns},
                                       {"calls", function_calls},
                                       {"jump_tables", function_tables},
                                       {"release", release},
                                       {}};
    host_add_fields(L, HANDLE_FUNCTION, fields);
    host_extend(L, HANDLE_FUNCTION, methods);
}

static void push_id(lua_State *L, handle *h, const field *self) {
    char short_id[256];
    size_t size = bina_loop_id(h->item, short_id, sizeof short_id);
    if (size < sizeof short_id) {
        lua_pushlstring(L, short_id, size);
        return;
    }
    luaL_Buffer id;
    bina_loop_id(h->item, luaL_buffinitsize(L, &id, size + 1), size + 1);
    luaL_pushresultsize(&id, size);
}

static void push_innermost(lua_State *L, handle *h, const field *self) {
    lua_pushboolean(L, !h->cfg->loops[h->index].nested);
}

static void push_loop_address(lua_State *L, handle *h, const field *self) {
    lua_pushinteger(L, (lua_Integer)h->cfg->blocks[h->cfg->loops[h->index].header].address);
}

static void push_loop_total(lua_State *L, handle *h, const field *self) {
    const bina_loop *loop = h->item;
    lua_Integer total = 0;
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &h->cfg->blocks[loop->blocks[i]];
        total += self->detail ? block->size : block->insn_count;
    }
    lua_pushinteger(L, total);
}

static bool next_loop_block(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_loop *loop = h->item;
    if (*cursor >= loop->block_count) return false;
    host_push(L, h, HANDLE_BLOCK, loop->blocks[(*cursor)++]);
    return true;
}

/* The cursor's high half counts blocks, and its low half instructions. */
static bool next_loop_insn(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_loop *loop = h->item;
    uint32_t position = (uint32_t)(*cursor >> 32), offset = (uint32_t)*cursor;
    if (position >= loop->block_count) return false;
    const bina_block *block = &h->cfg->blocks[loop->blocks[position]];
    host_push(L, h, HANDLE_INSN, block->first_insn + offset);
    *cursor = offset + 1 < block->insn_count ? *cursor + 1 : (uint64_t)(position + 1) << 32;
    return true;
}

static bool next_child(lua_State *L, handle *h, uint64_t *cursor) {
    if (*cursor >= h->cfg->loops[h->index].nested) return false;
    uint32_t child = h->index + 1 + (uint32_t)*cursor;
    host_push(L, h, HANDLE_LOOP, child);
    *cursor += 1 + h->cfg->loops[child].nested;
    return true;
}

static int loop_blocks(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_loop_block); }
static int loop_insns(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_loop_insn); }
static int loop_children(lua_State *L) { return host_iterate(L, HANDLE_LOOP, next_child); }

static int contains(lua_State *L) {
    handle loop = host_check(L, 1, HANDLE_LOOP), other = host_check_handle(L, 2);
    uint32_t block = other.index;
    if (other.kind == HANDLE_INSN) block = other.cfg->insns[other.index].block;
    if (other.kind == HANDLE_LOOP) block = other.cfg->loops[other.index].header;
    lua_pushboolean(L, other.cfg == loop.cfg && bina_loop_has(loop.item, block));
    return 1;
}

static void bind_loops(lua_State *L) {
    static const field fields[] = {
        {"func", push_function},
        {"id", push_id},
        {"innermost", push_innermost},
        {"address", push_loop_address},
        {"instruction_count", push_loop_total},
        {"size", push_loop_total, .detail = true},
        LINK_FIELD("header", bina_loop, header, HANDLE_BLOCK),
        LINK_FIELD("parent", bina_loop, parent, HANDLE_LOOP),
        INTEGER_FIELD("depth", bina_loop, depth),
        INTEGER_FIELD("block_count", bina_loop, block_count),
        FLAG_FIELD("irreducible", bina_loop, irreducible, 1),
        {},
    };
    static const luaL_Reg methods[] = {
        {"blocks", loop_blocks}, {"instructions", loop_insns}, {"children", loop_children}, {"contains", contains}, {}};
    host_add_fields(L, HANDLE_LOOP, fields);
    host_extend(L, HANDLE_LOOP, methods);
}

static void push_last(lua_State *L, handle *h, const field *self) {
    const bina_block *block = h->item;
    host_push(L, h, HANDLE_INSN, block->first_insn + block->insn_count - 1);
}

static void push_post_dominator(lua_State *L, handle *h, const field *self) {
    const uint32_t *post_dominators = bina_post_dominators(h->cfg);
    host_require(L, post_dominators);
    host_push(L, h, HANDLE_BLOCK, post_dominators[h->index]);
}

static bool next_block_insn(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_block *block = h->item;
    return next_in_run(L, h, cursor, HANDLE_INSN, block->first_insn, block->insn_count);
}

static const bina_edge *next_out(const handle *h, uint64_t *cursor) {
    const bina_block *block = h->item;
    return *cursor < block->out_count ? &h->cfg->edges[block->first_out + (*cursor)++] : nullptr;
}

static bool next_successor(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_edge *edge = next_out(h, cursor);
    if (edge) host_push(L, h, HANDLE_BLOCK, edge->to);
    return edge;
}

static bool next_edge(lua_State *L, handle *h, uint64_t *cursor) {
    static const char *const kinds[] = {"next", "jump", "table", "computed", "throw"};
    const bina_edge *edge = next_out(h, cursor);
    if (!edge) return false;
    lua_createtable(L, 0, 4);
    host_set_handle(L, "from", h, HANDLE_BLOCK, edge->from);
    host_set_handle(L, "to", h, HANDLE_BLOCK, edge->to);
    host_set_string(L, "kind", kinds[edge->kind]);
    host_set_boolean(L, "back", edge->back);
    return true;
}

static bool next_predecessor(lua_State *L, handle *h, uint64_t *cursor) {
    const bina_block *block = h->item;
    if (*cursor >= block->in_count) return false;
    host_push(L, h, HANDLE_BLOCK, h->cfg->edges[h->cfg->incoming[block->first_in + (*cursor)++]].from);
    return true;
}

static int block_insns(lua_State *L) { return host_iterate(L, HANDLE_BLOCK, next_block_insn); }
static int successors(lua_State *L) { return host_iterate(L, HANDLE_BLOCK, next_successor); }
static int predecessors(lua_State *L) { return host_iterate(L, HANDLE_BLOCK, next_predecessor); }
static int edges(lua_State *L) { return host_iterate(L, HANDLE_BLOCK, next_edge); }

static int dominates(lua_State *L) {
    handle above = host_check(L, 1, HANDLE_BLOCK), below = host_check(L, 2, HANDLE_BLOCK);
    lua_pushboolean(L, above.cfg == below.cfg && bina_dominates(above.cfg, above.index, below.index));
    return 1;
}

static void bind_blocks(lua_State *L) {
    static const field fields[] = {
        {"func", push_function},
        {"last", push_last},
        {"ipdom", push_post_dominator},
        INTEGER_FIELD("address", bina_block, address),
        INTEGER_FIELD("size", bina_block, size),
        INTEGER_FIELD("instruction_count", bina_block, insn_count),
        LINK_FIELD("first", bina_block, first_insn, HANDLE_INSN),
        LINK_FIELD("idom", bina_block, idom, HANDLE_BLOCK),
        LINK_FIELD("loop", bina_block, loop, HANDLE_LOOP),
        FLAG_FIELD("entry", bina_block, flags, BINA_BLOCK_ENTRY),
        FLAG_FIELD("exit", bina_block, flags, BINA_BLOCK_EXIT),
        FLAG_FIELD("landing_pad", bina_block, flags, BINA_BLOCK_LANDING_PAD),
        FLAG_FIELD("address_taken", bina_block, flags, BINA_BLOCK_LABEL),
        FLAG_FIELD("unreached", bina_block, flags, BINA_BLOCK_UNREACHED),
        FLAG_FIELD("no_return", bina_block, flags, BINA_BLOCK_NO_RETURN),
        FLAG_FIELD("unresolved", bina_block, flags, BINA_BLOCK_UNRESOLVED),
        FLAG_FIELD("invalid", bina_block, flags, BINA_BLOCK_INVALID),
        FLAG_FIELD("overlaps", bina_block, flags, BINA_BLOCK_OVERLAPS),
        {},
    };
    static const luaL_Reg methods[] = {{"instructions", block_insns},  {"successors", successors},
                                       {"predecessors", predecessors}, {"edges", edges},
                                       {"dominates", dominates},       {}};
    host_add_fields(L, HANDLE_BLOCK, fields);
    host_extend(L, HANDLE_BLOCK, methods);
}

void bind_flow(lua_State *L) {
    static const field insn_fields[] = {{"func", push_function}, {}};
    bind_functions(L);
    bind_loops(L);
    bind_blocks(L);
    host_add_fields(L, HANDLE_INSN, insn_fields);
}
