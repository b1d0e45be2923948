/* Gathers, scatters and masked accesses: the event holds a bit for each lane, and the indices. */
#include "arch-x86_64/probe/encode.h"

#include <string.h>

void store_vector(emitter *e, bina_reg reg, unsigned size, memory to) {
    unsigned number = reg - ZMM0, inverted = ~((number & 8) << 4 | (to.base & 8) << 2) & 0xe0;
    if (size == 64 || number >= 16) { /* vmovdqu64 */
        EMIT(e, 0x62, (uint8_t)(inverted | (~number & 16) | 1), 0xfe, (uint8_t)(size / 32 << 5 | 8), 0x7f);
        emit_operand(e, number, to, true);
    } else if (size == 32) { /* vmovdqu */
        EMIT(e, 0xc4, (uint8_t)(inverted | 1), 0x7e, 0x7f);
        emit_operand(e, number, to, false);
    } else {
        emit_memory_form(e, 0x0f11, number, to); /* movups */
    }
}

/* kmovq needs AVX512BW, and so does a mask of over 16 lanes. */
void load_mask(emitter *e, bina_reg mask, bina_reg to, bool wide) {
    EMIT(e, 0xc4, to & 8 ? 0x61 : 0xe1, wide ? 0xfb : 0x78, 0x93, (uint8_t)(0xc0 | (to & 7) << 3 | (mask - K0)));
}

/* The sign of each element of `size` bytes. The VEX form avoids a stall on Intel's cores; bytes need no AVX. */
static void load_signs(emitter *e, bina_reg vector, unsigned size, bina_reg to) {
    const unsigned number = vector - ZMM0, extensions = (to & 8) >> 1 | number >> 3;
    if (size == 1)
        EMIT(e, 0x66, (uint8_t)(0x40 | extensions), 0x0f, 0xd7); /* pmovmskb */
    else
        EMIT(e, 0xc4, (uint8_t)((~extensions & 7) << 5 | 1), 0x7c | (size == 8), 0x50); /* vmovmskps, vmovmskpd */
    EMIT(e, (uint8_t)(0xc0 | (to & 7) << 3 | (number & 7)));
}

static bool has_indices(const bina_operand *operand) { return BINA_REG(operand->index) & X86_VECTORS; }

static unsigned register_size(uint16_t alias) { return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, alias) / 8u; }

/* The mask register, or else the vector of signs: a gather's last visible operand, a masked move's second. */
static const bina_operand *mask_of(const bina_op *op) {
    for (const bina_operand *operand = op->operands; operand < op->operands + op->operand_count; operand++)
        if (operand->flags & BINA_WRITEMASK) return operand;
    return &op->operands[op->class_ == BINA_CLASS_GATHER ? 2 : 1];
}

static const bina_operand *data_of(const bina_op *op) {
    const bina_operand *operand = op->operands;
    while (operand->kind != BINA_REGISTER || !(BINA_REG(operand->reg) & X86_VECTORS)) operand++;
    return operand;
}

bool x86_lanes(const bina_op *op, const bina_operand *operand, bina_lane_layout *layout) {
    if (!has_indices(operand) && !(op->flags & BINA_OP_MASKED)) return false;
    const char *name = x86_mnemonic_name(op->mnemonic);
    const bina_operand *mask = mask_of(op);
    bina_lane_layout lanes = {};
    if (mask->kind != BINA_REGISTER || !(BINA_REG(mask->reg) & (X86_VECTORS | X86_MASKS))) return false;
    if (has_indices(operand)) { /* the letter after "gather" or "scatter" gives the size of an index */
        lanes.index_size = strstr(name, "erq") ? 8 : 4;
        lanes.scale = operand->scale;
        unsigned indices = register_size(operand->index_alias) / lanes.index_size;
        unsigned elements = register_size(data_of(op)->alias) / operand->size;
        lanes.count = (uint8_t)(indices < elements ? indices : elements);
    } else {
        if (strstr(name, "compress") || strstr(name, "expand")) lanes.packed = true;
        /* Under these the mask chooses among results, and all of the memory is read. */
        else if (mask->flags & BINA_WRITEMASK && (op->flags & BINA_OP_BROADCAST || op->class_ == BINA_CLASS_SHUFFLE))
            return false;
        if (!operand->element_size) return false;
        lanes.count = (uint8_t)(operand->size / operand->element_size);
    }
    *layout = lanes;
    return true;
}

void x86_store_lanes(emitter *e, unsigned word, const bina_op *op, const bina_operand *operand, bina_reg temporary) {
    bina_lane_layout lanes = {};
    x86_lanes(op, operand, &lanes);
    const bina_operand *mask = mask_of(op);
    if (mask->flags & BINA_WRITEMASK)
        load_mask(e, mask->reg, temporary, lanes.count > 16);
    else
        load_signs(e, mask->reg, lanes.index_size ? operand->size : operand->element_size, temporary);
    x86_store_word(e, word, temporary);
    if (lanes.index_size)
        store_vector(e, operand->index, 8 * index_words(lanes), at(e->cursor, 8 * (int32_t)(word + 1)));
}
