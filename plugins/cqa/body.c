/* Fills the engine with the instructions of one iteration. */
#include "engine.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

void *reserve(engine *e, int which, size_t bytes) {
    buffer *b = &e->buffers[which];
    if (bytes > b->capacity || !b->data) {
        void *larger = realloc(b->data, 2 * bytes + 1);
        if (!larger) luaL_error(e->core.lua, "out of memory");
        *b = (buffer){larger, 2 * bytes};
    }
    return b->data;
}

void clear_body(engine *e) {
    e->step_count = 0;
    e->independent = e->aligned = false;
}

static int lanes_of(const step *s) {
    if (s->op.class_ != BINA_CLASS_GATHER && s->op.class_ != BINA_CLASS_SCATTER) return 1;
    int widest = strstr(s->name, "erq") || s->op.element_size == 8 ? 8 : 4; /* "vgatherqps" has 8-byte indices */
    return s->op.width / widest;
}

static reference find_reference(const step *s, unsigned action) {
    for (int i = 0; i < s->op.operand_count; i++) {
        const bina_operand *operand = &s->op.operands[i];
        if (operand->kind != BINA_MEMORY || !(operand->flags & action)) continue;
        access_width width = operand->size < 4 ? WIDTH_NARROW : WIDTH_GENERAL;
        if (s->op.flags & (BINA_OP_SIMD | BINA_OP_X87)) width = WIDTH_X + (operand->size > 16) + (operand->size > 32);
        return (reference){.operand = i, .size = operand->size, .lanes = lanes_of(s), .width = width};
    }
    return (reference){.operand = -1};
}

void add_step(engine *e, const bina_op *op, bool taken) {
    const cost *price = cost_of(&e->core, e->isa, op);
    e->steps = reserve(e, STEPS, (size_t)(e->step_count + 1) * sizeof(step));
    step *s = &e->steps[e->step_count++];
    s->op = *op;
    s->name = bina_mnemonic_name(e->isa, op->mnemonic);
    s->cost = price;
    s->fresh = false;
    s->taken = taken || (op->flow != BINA_FLOW_NEXT && op->flow != BINA_FLOW_BRANCH && op->flow != BINA_FLOW_INVALID);
    s->load = op->flags & BINA_OP_LOAD ? find_reference(s, BINA_READ) : (reference){.operand = -1};
    s->store = op->flags & BINA_OP_STORE ? find_reference(s, BINA_WRITE) : (reference){.operand = -1};
}

void add_block(engine *e, const bina_cfg *cfg, uint32_t block, uint32_t next) {
    const bina_block *b = &cfg->blocks[block];
    bool leaves = next != BINA_NONE && cfg->blocks[next].address != b->address + b->size;
    size_t available;
    const uint8_t *bytes = bina_bytes(cfg->function->binary, b->address, &available);
    for (uint32_t i = 0; bytes && i < b->insn_count; i++) {
        uint64_t offset = cfg->insns[b->first_insn + i].address - b->address;
        bina_op op;
        bina_decode(e->isa, bytes + offset, available - offset, b->address + offset, &op);
        add_step(e, &op, leaves && i + 1 == b->insn_count);
    }
}

bina_regs address_registers(const step *s, const reference *r) {
    if (r->operand < 0) return 0;
    return BINA_REG(s->op.operands[r->operand].base) | BINA_REG(s->op.operands[r->operand].index);
}

/* The inputs of the computation, as opposed to those of its addresses. */
bina_regs value_registers(const step *s) {
    bina_regs regs = s->op.reads;
    for (int i = 0; i < s->op.operand_count; i++)
        if (s->op.operands[i].kind == BINA_MEMORY)
            regs &= ~(BINA_REG(s->op.operands[i].base) | BINA_REG(s->op.operands[i].index));
    for (int i = 0; i < s->op.operand_count; i++)
        if (s->op.operands[i].kind == BINA_REGISTER && s->op.operands[i].flags & BINA_READ)
            regs |= BINA_REG(s->op.operands[i].reg) & s->op.reads;
    return regs;
}
