/* The handle of an instruction. What the graph does not keep is decoded again on each use. */
#include "handle.h"

static const uint8_t *bytes_of(const handle *h) {
    size_t available;
    return bina_bytes(h->binary, h->cfg->insns[h->index].address, &available);
}

/* Scripts ask several things of one instruction in a row, so the last one stays decoded. */
static const bina_op *op_of(lua_State *L, const handle *h) {
    static const void *last;
    static bina_op op;
    const void *packed = lua_touserdata(L, 1);
    if (packed != last) bina_decode_at(h->binary, h->cfg->insns[h->index].address, &op);
    last = packed;
    return &op;
}

static void push_mnemonic(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, bina_mnemonic_name(h->binary->isa, h->cfg->insns[h->index].mnemonic));
}

static void push_text(lua_State *L, handle *h, const field *self) {
    const bina_insn *insn = h->item;
    char text[256];
    bina_print(h->binary->isa, bytes_of(h), insn->size, insn->address, (bina_syntax)self->detail, text, sizeof text);
    lua_pushstring(L, text);
}

static void push_bytes(lua_State *L, handle *h, const field *self) {
    lua_pushlstring(L, (const char *)bytes_of(h), h->cfg->insns[h->index].size);
}

static void push_flow(lua_State *L, handle *h, const field *self) {
    static const char *const names[] = {"next",          "branch", "jump", "indirect-jump", "call",
                                        "indirect-call", "return", "trap", "invalid"};
    lua_pushstring(L, names[h->cfg->insns[h->index].flow]);
}

static void push_loop(lua_State *L, handle *h, const field *self) {
    host_push(L, h, HANDLE_LOOP, h->cfg->blocks[h->cfg->insns[h->index].block].loop);
}

static void push_class(lua_State *L, handle *h, const field *self) {
    lua_pushstring(L, bina_class_name(op_of(L, h)->class_));
}

static void push_extension(lua_State *L, handle *h, const field *self) { lua_pushstring(L, op_of(L, h)->extension); }

static void push_op_integer(lua_State *L, handle *h, const field *self) {
    h->item = op_of(L, h);
    push_integer_member(L, h, self);
}

static void push_op_flag(lua_State *L, handle *h, const field *self) {
    lua_pushboolean(L, (op_of(L, h)->flags & self->detail) != 0);
}

static void push_registers(lua_State *L, handle *h, const field *self) {
    const bina_op *op = op_of(L, h);
    host_push_registers(L, h->binary->isa, self->detail == BINA_READ ? op->reads : op->writes);
}

static void push_target(lua_State *L, handle *h, const field *self) {
    const bina_op *op = op_of(L, h);
    lua_pushnil(L);
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].kind == BINA_TARGET) lua_pushinteger(L, op->operands[i].value);
}

static void set_address_fields(lua_State *L, const bina_isa *isa, const bina_operand *operand) {
    host_set_register(L, "base", isa, operand->base);
    host_set_register(L, "index", isa, operand->index);
    if (operand->index != BINA_NO_REG) host_set_integer(L, "scale", operand->scale);
    if (operand->segment) host_set_string(L, "segment", operand->segment == 'f' ? "fs" : "gs");
    host_set_integer(L, operand->flags & BINA_PC_RELATIVE ? "address" : "displacement", operand->value);
}

static void push_operand(lua_State *L, const handle *h, const bina_operand *operand, int position) {
    static const char *const kinds[] = {"register", "memory", "address", "immediate", "target"};
    const bina_isa *isa = h->binary->isa;
    lua_createtable(L, 0, 12);
    host_set_handle(L, "instruction", h, HANDLE_INSN, h->index);
    host_set_integer(L, "position", position);
    host_set_string(L, "kind", kinds[operand->kind]);
    host_set_integer(L, "size", operand->size);
    host_set_boolean(L, "read", operand->flags & BINA_READ);
    host_set_boolean(L, "written", operand->flags & BINA_WRITE);
    host_set_boolean(L, "hidden", operand->flags & BINA_HIDDEN);
    if (operand->kind == BINA_REGISTER) {
        host_set_register(L, "register", isa, operand->reg);
        host_set_string(L, "name", bina_alias_name(isa, operand->alias));
    } else if (operand->kind == BINA_MEMORY || operand->kind == BINA_ADDRESS) {
        set_address_fields(L, isa, operand);
    } else {
        host_set_integer(L, "value", operand->value);
    }
}

static void push_operands(lua_State *L, handle *h, const field *self) {
    bina_op op = *op_of(L, h);
    lua_createtable(L, op.operand_count, 0);
    for (int i = 0; i < op.operand_count; i++) {
        push_operand(L, h, &op.operands[i], i + 1);
        host_append(L);
    }
}

void bind_insn(lua_State *L) {
    static const field fields[] = {
        INTEGER_FIELD("address", bina_insn, address),
        INTEGER_FIELD("size", bina_insn, size),
        LINK_FIELD("block", bina_insn, block, HANDLE_BLOCK),
        {"loop", push_loop},
        {"mnemonic", push_mnemonic},
        {"text", push_text, .detail = BINA_ATT},
        {"intel", push_text, .detail = BINA_INTEL},
        {"bytes", push_bytes},
        {"flow", push_flow},
        {"class", push_class},
        {"extension", push_extension},
        {"target", push_target},
        {"operands", push_operands},
        {"reads", push_registers, .detail = BINA_READ},
        {"writes", push_registers, .detail = BINA_WRITE},
        {"width", push_op_integer, MEMBER(bina_op, width)},
        {"element_size", push_op_integer, MEMBER(bina_op, element_size)},
        {"loads", push_op_flag, .detail = BINA_OP_LOAD},
        {"stores", push_op_flag, .detail = BINA_OP_STORE},
        {"float", push_op_flag, .detail = BINA_OP_FLOAT},
        {"simd", push_op_flag, .detail = BINA_OP_SIMD},
        {"packed", push_op_flag, .detail = BINA_OP_PACKED},
        {"x87", push_op_flag, .detail = BINA_OP_X87},
        {"atomic", push_op_flag, .detail = BINA_OP_ATOMIC},
        {"repeated", push_op_flag, .detail = BINA_OP_REPEATED},
        {"masked", push_op_flag, .detail = BINA_OP_MASKED},
        {"nontemporal", push_op_flag, .detail = BINA_OP_NONTEMPORAL},
        {},
    };
    host_add_fields(L, HANDLE_INSN, fields);
}
