#include "arch-x86_64/probe/encode.h"

enum { NO_INDEX = 4, NO_BASE = 5, SLOTS = 4, FLAG_SLOT = 3 };

void emit_32(emitter *e, uint32_t value) { emit_bytes(e, &value, sizeof value); }

static void emit_opcode(emitter *e, unsigned opcode, unsigned reg, bina_reg index, bina_reg base) {
    uint8_t rex = (opcode & WIDE ? 8 : 0) | (reg & 8) >> 1 | (index != NONE ? (index & 8) >> 2 : 0) |
                  (base != NONE ? (base & 8) >> 3 : 0);
    if (rex) EMIT(e, 0x40 | rex);
    if (opcode & 0xff00) EMIT(e, (uint8_t)(opcode >> 8));
    EMIT(e, (uint8_t)opcode);
}

void emit_operand(emitter *e, unsigned reg, memory m, bool always_32) {
    uint8_t field = (uint8_t)((reg & 7) << 3);
    if (m.relative) {
        EMIT(e, field | NO_BASE);
        emit_32(e, (uint32_t)-4);
        emit_fixup(e, 4, FIX_RELATIVE, m.target);
        return;
    }
    bool wide = always_32 || m.counter || m.base == NONE || m.displacement != (int8_t)m.displacement;
    uint8_t mode = m.base == NONE ? 0 : wide ? 0x80 : m.displacement || (m.base & 7) == RBP ? 0x40 : 0;
    if (m.index == NONE && m.base != NONE && (m.base & 7) != RSP) {
        EMIT(e, mode | field | (m.base & 7));
    } else {
        uint8_t index = m.index == NONE ? NO_INDEX << 3 : (uint8_t)(__builtin_ctz(m.scale) << 6 | (m.index & 7) << 3);
        EMIT(e, mode | field | RSP, index | (m.base == NONE ? NO_BASE : m.base & 7));
    }
    if (wide)
        emit_32(e, (uint32_t)m.displacement);
    else if (mode)
        EMIT(e, (uint8_t)m.displacement);
    if (m.counter) emit_fixup(e, 4, FIX_32, (location){AREA_IDS, 3});
}

void emit_memory_form(emitter *e, unsigned opcode, unsigned reg, memory operand) {
    if (operand.segment) EMIT(e, operand.segment);
    emit_opcode(e, opcode, reg, operand.index, operand.base);
    emit_operand(e, reg, operand, false);
}

void emit_register_form(emitter *e, unsigned opcode, unsigned reg, bina_reg other) {
    emit_opcode(e, opcode, reg, NONE, other);
    EMIT(e, (uint8_t)(0xc0 | (reg & 7) << 3 | (other & 7)));
}

void move_stack(emitter *e, int bytes_down) {
    emit_memory_form(e, LEA, RSP, at(RSP, -bytes_down));
    emit_depth(e, e->depth + (unsigned)bytes_down);
}

void call_hook(emitter *e, hook which) {
    move_stack(e, RED_ZONE);
    emit_memory_form(e, 0xff, 2, in_block(GS_HOOKS + 8 * which));
    emit_depth(e, e->depth - RED_ZONE);
}

void emit_hook_operand(emitter *e, uint32_t value, fixup_kind kind, location target) {
    EMIT(e, 0x0f, 0x1f, 0x80); /* nopl VALUE(%rax) */
    emit_32(e, value);
    emit_fixup(e, 4, kind, target);
}

static memory stack_slot(const loan *taken, unsigned index) {
    return at(RSP, taken->frame ? (int32_t)(8 * index) : -8 * (int32_t)(index + 1));
}

static bina_reg pick(bina_regs choices) { return (bina_reg)__builtin_ctzll(choices); }

loan borrow(emitter *e, unsigned count, bina_regs avoid, bool flags) {
    loan taken = {.flags = flags && e->live & X86_FLAGS};
    bina_regs free = X86_GENERAL & ~(avoid | BINA_REG(RSP) | BINA_REG(RBP) | BINA_REG(e->cursor));
    if (taken.flags) {
        free &= ~BINA_REG(RAX);
        taken.saved[taken.saved_count++] = RAX;
    }
    for (unsigned i = 0; i < count; i++) {
        bina_regs dead = free & ~e->live, scratch = free & ~X86_PRESERVED;
        taken.regs[i] = pick(dead ? dead : scratch ? scratch : free);
        free &= ~BINA_REG(taken.regs[i]);
        if (!dead) taken.saved[taken.saved_count++] = taken.regs[i];
    }
    if (taken.saved_count && !e->red_zone_free) move_stack(e, (int)(taken.frame = RED_ZONE + 8 * SLOTS));
    for (unsigned i = 0; i < taken.saved_count; i++) emit_memory_form(e, STORE, taken.saved[i], stack_slot(&taken, i));
    if (taken.flags) {
        EMIT(e, 0x9f, 0x0f, 0x90, 0xc0); /* lahf; seto %al */
        emit_memory_form(e, STORE_32, RAX, stack_slot(&taken, FLAG_SLOT));
        if (avoid & BINA_REG(RAX)) emit_memory_form(e, LOAD, RAX, stack_slot(&taken, 0));
    }
    return taken;
}

void give_back(emitter *e, const loan *taken) {
    if (taken->flags) {
        emit_memory_form(e, LOAD_32, RAX, stack_slot(taken, FLAG_SLOT));
        EMIT(e, 0x04, 0x7f, 0x9e); /* add $127, %al, which overflows if it is 1; sahf */
    }
    for (unsigned i = 0; i < taken->saved_count; i++) emit_memory_form(e, LOAD, taken->saved[i], stack_slot(taken, i));
    if (taken->frame) move_stack(e, -(int)taken->frame);
}

bool saved_copy(const loan *taken, bina_reg reg, memory *copy) {
    for (unsigned i = 0; i < taken->saved_count; i++) {
        *copy = stack_slot(taken, i);
        if (taken->saved[i] == reg) return true;
    }
    return false;
}
