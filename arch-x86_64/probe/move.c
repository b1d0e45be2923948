/* Moves the program's own instructions. Their bytes are kept, and only fields that count from the address change. */
#include "arch-x86_64/probe/encode.h"
#include "patch/shape.h"

#include <bina/flow.h>
#include <string.h>

enum { SHORT_JUMP = 2, LONG_JUMP = 5, LONG_BRANCH = 6, SIGRETURN = 15, LONGEST_NOP = 9 };

unsigned x86_branch_size(uint8_t condition, int64_t distance) {
    return distance - SHORT_JUMP == (int8_t)(distance - SHORT_JUMP) ? SHORT_JUMP
           : condition == ALWAYS                                    ? LONG_JUMP
                                                                    : LONG_BRANCH;
}

void x86_put_branch(uint8_t *to, uint8_t condition, unsigned size, int64_t distance) {
    int32_t field = (int32_t)(distance - size);
    if (size == LONG_BRANCH) *to++ = 0x0f;
    if (size == SHORT_JUMP)
        *to++ = condition == ALWAYS ? 0xeb : 0x70 | condition;
    else
        *to++ = condition == ALWAYS ? 0xe9 : 0x80 | condition;
    memcpy(to, &field, size == SHORT_JUMP ? 1 : 4);
}

void x86_put_padding(uint8_t *to, size_t size) {
    static const char *const nops[LONGEST_NOP + 1] = {"",
                                                      "\x90",
                                                      "\x66\x90",
                                                      "\x0f\x1f\0",
                                                      "\x0f\x1f\x40\0",
                                                      "\x0f\x1f\x44\0\0",
                                                      "\x66\x0f\x1f\x44\0\0",
                                                      "\x0f\x1f\x80\0\0\0\0",
                                                      "\x0f\x1f\x84\0\0\0\0\0",
                                                      "\x66\x0f\x1f\x84\0\0\0\0\0"};
    for (size_t piece; size; to += piece, size -= piece) {
        piece = size < LONGEST_NOP ? size : LONGEST_NOP;
        memcpy(to, nops[piece], piece);
    }
}

uint8_t x86_branch_condition(const bina_op *op, const uint8_t *bytes) {
    switch (op->mnemonic) {
    case ZYDIS_MNEMONIC_JRCXZ: return IF_RCX_ZERO;
    case ZYDIS_MNEMONIC_JECXZ: return IF_ECX_ZERO;
    case ZYDIS_MNEMONIC_LOOP: return IF_LOOP;
    case ZYDIS_MNEMONIC_LOOPE: return IF_LOOP_EQUAL;
    case ZYDIS_MNEMONIC_LOOPNE: return IF_LOOP_UNEQUAL;
    case ZYDIS_MNEMONIC_XBEGIN: return ALWAYS;
    default: break;
    }
    bool is_long = op->size >= LONG_BRANCH && bytes[op->size - 6] == 0x0f && bytes[op->size - 5] >> 4 == 8;
    return op->flow == BINA_FLOW_BRANCH ? bytes[op->size - (is_long ? 5 : 2)] & 15 : ALWAYS;
}

bool x86_is_syscall(const uint8_t *bytes, size_t size) { return size == 2 && bytes[0] == 0x0f && bytes[1] == 0x05; }

const char *x86_obstacle(const bina_cfg *cfg, uint32_t index) {
    const bina_binary *binary = cfg->function->binary;
    const bina_insn *insn = &cfg->insns[index];
    bina_op op;
    if (insn->mnemonic == ZYDIS_MNEMONIC_SYSCALL && index && bina_decode_at(binary, insn[-1].address, &op) &&
        op.mnemonic == ZYDIS_MNEMONIC_MOV && op.operands[0].kind == BINA_REGISTER && op.operands[0].reg == RAX &&
        op.operands[1].kind == BINA_IMMEDIATE && op.operands[1].value == SIGRETURN)
        return "it returns from a signal, and unwinders know it by its bytes";
    if (insn->flow != BINA_FLOW_CALL || memcmp(bytes_at(binary, insn->address), "\xe8\0\0\0\0", LONG_JUMP) != 0)
        return nullptr;
    bool pops = bina_decode_at(binary, insn->address + insn->size, &op) && op.mnemonic == ZYDIS_MNEMONIC_POP;
    return pops ? "it calls its next instruction to learn its own address" : nullptr;
}

/* The GOT slot that a PLT entry jumps through, or 0. */
static uint64_t slot_behind(const bina_binary *binary, uint64_t address) {
    const bina_section *section = bina_section_at(binary, address);
    bina_op op;
    if (!section || !section->stubs || !bina_decode_at(binary, address, &op)) return 0;
    if (op.mnemonic == ZYDIS_MNEMONIC_ENDBR64 && !bina_decode_at(binary, address + op.size, &op)) return 0;
    bool through_slot = op.flow == BINA_FLOW_JUMP_INDIRECT && op.operands[0].flags & BINA_PC_RELATIVE;
    return through_slot ? (uint64_t)op.operands[0].value : 0;
}

/* Going straight through the slot makes up for the jump at the callee's old entry. */
static void transfer(emitter *e, bool call, location to) {
    uint64_t slot = to.area == AREA_MOVED ? slot_behind(e->binary, to.value) : 0;
    if (slot) {
        emit_memory_form(e, 0xff, call ? 2 : 4, at_location((location){AREA_OLD, slot}));
        return;
    }
    EMIT(e, call ? 0xe8 : 0xe9);
    emit_32(e, (uint32_t)-4);
    emit_fixup(e, 4, FIX_RELATIVE, to);
}

void x86_leave(emitter *e, location to) { transfer(e, false, to); }

void x86_copy(emitter *e, const bina_op *op, const uint8_t *bytes) {
    if (op->flow == BINA_FLOW_CALL) {
        transfer(e, true, (location){AREA_MOVED, (uint64_t)op->operands[0].value});
        return;
    }
    for (const bina_operand *operand = op->operands; operand < op->operands + op->operand_count; operand++) {
        bool is_target = operand->kind == BINA_TARGET;
        if (!is_target && !(operand->flags & BINA_PC_RELATIVE)) continue;
        unsigned field = is_target ? op->size - 4u : op->displacement_offset;
        emit_bytes(e, bytes, field);
        emit_32(e, field - op->size);
        emit_fixup(e, 4, FIX_RELATIVE, (location){AREA_OLD, (uint64_t)operand->value});
        emit_bytes(e, bytes + field + 4, op->size - field - 4);
        return;
    }
    emit_bytes(e, bytes, op->size);
}

void x86_branch(emitter *e, const bina_op *op, const uint8_t *bytes, label to) {
    uint8_t condition = x86_branch_condition(op, bytes);
    if (condition < IF_RCX_ZERO) {
        emit_branch(e, condition, to);
        return;
    }
    /* These have one form only: they hop over a short jump, which hops over the jump that can go anywhere. */
    const uint32_t hop = SHORT_JUMP;
    size_t field = op->mnemonic == ZYDIS_MNEMONIC_XBEGIN ? 4 : 1;
    label past = new_labels(e, 1);
    emit_bytes(e, bytes, op->size - field);
    emit_bytes(e, &hop, field);
    emit_branch(e, ALWAYS, past);
    emit_branch(e, ALWAYS, to);
    emit_label(e, past);
}

static const bina_operand *table_operand(const bina_op *op) {
    const bina_operand *operand = &op->operands[op->flow == BINA_FLOW_JUMP_INDIRECT ? 0 : 1];
    bool fits = operand->kind == BINA_MEMORY && !(operand->flags & BINA_PC_RELATIVE) && !operand->segment;
    return fits && op->encoding == BINA_LEGACY ? operand : nullptr;
}

/* A jump through a relocated table computes its target in the index register, so nothing may need that afterwards. */
static bool index_is_spent(const bina_cfg *cfg, const bina_block *block, const bina_regs *live, bina_reg index) {
    for (uint32_t edge = block->first_out; edge < block->first_out + block->out_count; edge++)
        if (live[cfg->blocks[cfg->edges[edge].to].first_insn] & (BINA_REG(index) | X86_FLAGS)) return false;
    bina_op op;
    for (uint32_t i = block->first_insn; i < last_insn(block); i++)
        if (bina_decode_at(cfg->function->binary, cfg->insns[i].address, &op) && op.kills & BINA_REG(index))
            return true;
    return false;
}

bool x86_can_clone(const bina_cfg *cfg, const bina_table *table) {
    const bina_binary *binary = cfg->function->binary;
    bina_op op;
    if (table->entry_size < 4 || !bina_decode_at(binary, cfg->insns[table->load].address, &op)) return false;
    const bina_operand *operand = table_operand(&op);
    bool loads = op.mnemonic == ZYDIS_MNEMONIC_MOV || op.mnemonic == ZYDIS_MNEMONIC_MOVSXD;
    if (!operand || (!loads && op.mnemonic != ZYDIS_MNEMONIC_ADD && op.mnemonic != ZYDIS_MNEMONIC_JMP)) return false;
    if (!table_is_relocated(binary, table)) return true;
    const bina_regs *live = bina_live(cfg);
    if (!live || table->entry_size != 8) return false;
    if (loads)
        return table->load + 1 < cfg->insn_count && cfg->insns[table->load].block == cfg->insns[table->jump].block &&
               !(live[table->load + 1] & X86_FLAGS);
    return op.mnemonic == ZYDIS_MNEMONIC_JMP && operand->index != NONE &&
           index_is_spent(cfg, &cfg->blocks[cfg->insns[table->jump].block], live, operand->index);
}

void x86_load_from_clone(emitter *e, const bina_op *op, const uint8_t *bytes, const bina_table *table, size_t clone) {
    const bina_operand *operand = table_operand(op);
    const memory entry = {operand->base, operand->index, operand->scale, 0, (int32_t)operand->value};
    const location distance = {AREA_DATA, clone - table->address};
    bool jumps = op->flow == BINA_FLOW_JUMP_INDIRECT;
    if (!table_is_relocated(e->binary, table)) {
        emit_bytes(e, bytes, op->opcode_offset + 1u);
        emit_operand(e, bytes[op->opcode_offset + 1] >> 3, entry, true);
        emit_fixup(e, 4, FIX_32, distance);
        return;
    }
    bina_reg to = jumps ? operand->index : op->operands[0].reg;
    memory far_entry = entry;
    far_entry.displacement += 1 << 30; /* so that it has 32 bits */
    emit_memory_form(e, LEA, to, far_entry);
    emit_fixup(e, 4, FIX_32, (location){distance.area, distance.value - (1 << 30)});
    emit_memory_form(e, SUB_FROM, to, at(to, 0));
    if (jumps) emit_register_form(e, 0xff, 4, to);
}

/* The first hook may skip the instruction, so only its operand comes between them. */
void x86_syscall(emitter *e, const bina_op *op, const uint8_t *bytes) {
    call_hook(e, HOOK_BEFORE_SYSCALL);
    emit_hook_operand(e, (uint32_t)-4, FIX_RELATIVE, (location){AREA_TEXT, BLOB_CALL_HANDLER});
    emit_origin(e, op->address, op->size);
    emit_bytes(e, bytes, op->size);
    emit_origin(e, op->address, 0);
    call_hook(e, HOOK_AFTER_SYSCALL);
}
