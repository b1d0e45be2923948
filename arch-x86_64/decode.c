/* Decoding, with a memo in front of Zydis. A program of millions of instructions has some ten thousand forms: strings
 * of prefixes, opcode, ModRM and SIB. Zydis sees each form once; after that, only the displacement and the immediate
 * are read from the bytes. Threads share the memo without a lock. */
#include "arch-x86_64/x86.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { MEMO_BITS = 18, MAX_PROBES = 8, KEY_BYTES = 8 };

/* A number in the encoding, which is 1 in the form's sample. */
typedef struct field {
    uint8_t offset, size;
    bool is_signed;
} field;

typedef struct form {
    uint64_t key;
    arch_step step; /* with the size for a target, if it has one */
    field displacement, immediate;
    bool jumps;              /* the target comes from the immediate, and not the displacement */
    bool plain;              /* the numbers are only numbers: none picks a register, say */
    bina_op *_Atomic sample; /* made on first use, with only the operands that it has */
} form;

struct x86_memo {
    form *_Atomic forms[1 << MEMO_BITS];
};

static int64_t read_field(const uint8_t *bytes, field from) {
    int64_t wide;
    int32_t narrow;
    const uint8_t *at = bytes + from.offset;
    switch (from.size) {
    case 1: return from.is_signed ? (int8_t)*at : *at;
    case 2: return from.is_signed ? (int16_t)(at[0] | at[1] << 8) : at[0] | at[1] << 8;
    case 4: memcpy(&narrow, at, 4); return from.is_signed ? narrow : (int64_t)(uint32_t)narrow;
    default: memcpy(&wide, at, 8); return wide;
    }
}

/* How many bytes make up the form. It is only a guess: one that is too short just keeps the form out of the memo. */
static unsigned key_length(const uint8_t *bytes) {
    static const uint64_t prefixes[] = {0x4040404000000000, 0x000000f00000ffff, 0, 0x000d000000000000};
    static const uint64_t with_modrm[2][4] = {
        {0x0f0f0f0f0f0f0f0f, 0x00000a0800000000, 0x000000000000ffff, 0xc0c00000ff0f00c3},
        {0x0000ff0fffffa00f, 0xff7fffffffffffff, 0xfffff838ffff0000, 0xffffffffffff00ff}};
    unsigned at = 0;
    while (at < KEY_BYTES && prefixes[bytes[at] / 64] >> bytes[at] % 64 & 1) at++;
    uint8_t first = bytes[at++];
    if (first == 0xc5 || first == 0xc4 || first == 0x62) {
        at += first == 0xc5 ? 2 : first == 0xc4 ? 3 : 4;
        if (first == 0xc5 && bytes[at - 1] == 0x77) return at; /* vzeroupper */
    } else {
        uint8_t opcode = first == 0x0f ? bytes[at++] : first;
        bool escaped = first == 0x0f && (opcode == 0x38 || opcode == 0x3a);
        at += escaped;
        if (!escaped && !(with_modrm[first == 0x0f][opcode / 64] >> opcode % 64 & 1)) return at;
    }
    return at + 1 + (bytes[at] < 0xc0 && bytes[at] % 8 == 4);
}

static bool is_odd(const ZydisDecodedInstruction *insn) {
    bool zeros = insn->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && !insn->opcode && !insn->raw.modrm.mod &&
                 !insn->raw.modrm.reg && !insn->raw.modrm.rm;
    return zeros || insn->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR || insn->meta.category == ZYDIS_CATEGORY_IO ||
           insn->meta.category == ZYDIS_CATEGORY_IOSTRINGOP;
}

static form form_of(const x86_insn *from) {
    const ZydisDecodedInstruction *insn = &from->insn;
    const ZydisDecodedInstructionRaw *raw = &insn->raw;
    form made = {.displacement = {raw->disp.offset, raw->disp.size / 8, true},
                 .immediate = {raw->imm[0].offset, raw->imm[0].size / 8, raw->imm[0].is_signed},
                 .jumps = raw->imm[0].is_relative,
                 .plain = !raw->imm[1].size};
    made.step = (arch_step){.target = insn->attributes & ZYDIS_ATTRIB_IS_RELATIVE ? insn->length : 0,
                            .mnemonic = insn->mnemonic,
                            .size = insn->length,
                            .flow = x86_flow(insn),
                            .padding = insn->mnemonic == ZYDIS_MNEMONIC_NOP || insn->mnemonic == ZYDIS_MNEMONIC_INT3,
                            .odd = is_odd(insn),
                            .takes_address = insn->mnemonic == ZYDIS_MNEMONIC_LEA};
    if (made.step.padding) made.step.target = 0;
    for (int i = 0; i < insn->operand_count; i++)
        if (from->operands[i].encoding == ZYDIS_OPERAND_ENCODING_IS4) made.plain = false;
    return made;
}

static bool key_covers(const x86_insn *from, unsigned length) {
    const ZydisDecodedInstructionRaw *raw = &from->insn.raw;
    unsigned needed = raw->disp.size ? raw->disp.offset : raw->imm[0].size ? raw->imm[0].offset : from->insn.length;
    return needed <= length && from->insn.encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW;
}

/* Sets an empty place to `made`, or frees that if another thread was first. Gives what the place then holds. */
static void *publish(void *_Atomic *place, void *made) {
    void *present = nullptr;
    if (!made || atomic_compare_exchange_strong(place, &present, made)) return made;
    free(made);
    return present;
}

static form *learn(x86_dialect *dialect, const uint8_t *bytes, unsigned length, uint64_t key) {
    x86_insn insn;
    if (!dialect->read(bytes, ZYDIS_MAX_INSTRUCTION_LENGTH, &insn) || !key_covers(&insn, length)) return nullptr;
    form *made = malloc(sizeof *made);
    if (!made) return nullptr;
    *made = form_of(&insn);
    made->key = key;
    return made;
}

/* nullptr where the memo is no help: near the end of the bytes, for a long or invalid form, or when it is full. */
static form *recall(x86_dialect *dialect, const uint8_t *bytes, size_t size) {
    if (size < ZYDIS_MAX_INSTRUCTION_LENGTH) return nullptr;
    struct x86_memo *memo = dialect->memo;
    if (!memo) memo = publish((void *_Atomic *)&dialect->memo, calloc(1, sizeof *memo));
    unsigned length = key_length(bytes);
    if (!memo || length > KEY_BYTES) return nullptr;
    uint64_t key;
    memcpy(&key, bytes, sizeof key);
    key &= UINT64_MAX >> 8 * (KEY_BYTES - length);
    size_t home = key * 0x9e3779b97f4a7c15 >> (64 - MEMO_BITS);
    for (size_t probe = 0; probe < MAX_PROBES; probe++) {
        form *_Atomic *place = &memo->forms[home ^ probe];
        form *found = *place;
        if (!found) found = publish((void *_Atomic *)place, learn(dialect, bytes, length, key));
        if (!found || found->key == key) return found;
    }
    return nullptr;
}

static void take_step(const form *from, const uint8_t *bytes, uint64_t address, arch_step *step) {
    *step = from->step;
    if (step->target) step->target += address + read_field(bytes, from->jumps ? from->immediate : from->displacement);
}

void x86_step(x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, arch_step *step) {
    const form *known = recall(dialect, bytes, size);
    x86_insn insn;
    if (known) {
        take_step(known, bytes, address, step);
    } else if (dialect->read(bytes, size, &insn)) {
        form once = form_of(&insn);
        take_step(&once, bytes, address, step);
    } else {
        *step = (arch_step){.size = 1, .flow = BINA_FLOW_INVALID};
    }
}

static size_t used_size(const bina_op *op) {
    return offsetof(bina_op, operands) + op->operand_count * sizeof *op->operands;
}

static void set_to_one(uint8_t *bytes, field number) {
    memset(bytes + number.offset, 0, number.size);
    if (number.size) bytes[number.offset] = 1;
}

static const bina_op *sample_of(x86_dialect *dialect, form *known, const uint8_t *bytes) {
    if (known->sample) return known->sample;
    uint8_t ones[ZYDIS_MAX_INSTRUCTION_LENGTH];
    memcpy(ones, bytes, sizeof ones);
    set_to_one(ones, known->displacement);
    set_to_one(ones, known->immediate);
    x86_insn insn;
    bina_op op;
    dialect->read(ones, sizeof ones, &insn);
    x86_describe(&insn, &op);
    bina_op *copy = malloc(used_size(&op));
    return copy ? publish((void *_Atomic *)&known->sample, memcpy(copy, &op, used_size(&op))) : nullptr;
}

static bool decode_from_memo(x86_dialect *dialect, const uint8_t *bytes, size_t size, bina_op *op) {
    form *known = recall(dialect, bytes, size);
    const bina_op *sample = known && known->plain ? sample_of(dialect, known, bytes) : nullptr;
    if (!sample) return false;
    int64_t immediate = known->immediate.size ? read_field(bytes, known->immediate) : 1;
    if (sample->class_ == BINA_CLASS_SHIFT && immediate % 32 == 0) return false; /* it may leave the flags */
    /* Copies of a fixed size compile to a few moves; one of a varying size, to a slow `rep movs`. */
    memcpy(op, sample, offsetof(bina_op, operands));
    for (int i = 0; i < sample->operand_count; i++) op->operands[i] = sample->operands[i];
    for (bina_operand *operand = op->operands; operand < op->operands + op->visible_count; operand++) {
        if (operand->kind == BINA_IMMEDIATE || operand->kind == BINA_TARGET) {
            operand->value = (int64_t)((uint64_t)operand->value - 1 + (uint64_t)immediate);
        } else if (operand->kind != BINA_REGISTER && known->displacement.size) {
            int64_t displacement = read_field(bytes, known->displacement);
            /* The sample's displacement of 1 shows by how much EVEX scales it. */
            operand->value =
                operand->flags & BINA_PC_RELATIVE ? op->size + displacement : operand->value * displacement;
        }
    }
    return true;
}

bool x86_decode(x86_dialect *dialect, const uint8_t *bytes, size_t size, uint64_t address, bina_op *op) {
    x86_insn insn;
    if (!decode_from_memo(dialect, bytes, size, op)) {
        if (!dialect->read(bytes, size, &insn)) {
            *op = (bina_op){.address = address, .extension = "", .category = "", .size = 1, .flow = BINA_FLOW_INVALID};
            return false;
        }
        x86_describe(&insn, op);
    }
    op->address = address;
    for (bina_operand *operand = op->operands; operand < op->operands + op->visible_count; operand++)
        if (operand->kind == BINA_TARGET || operand->flags & BINA_PC_RELATIVE)
            operand->value = (int64_t)((uint64_t)operand->value + address);
    return true;
}
