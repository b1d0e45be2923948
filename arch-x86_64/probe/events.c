/* The code that appends events to a thread's stream. Only the look at the limit changes the flags. */
#include "arch-x86_64/probe/encode.h"

#include <string.h>

enum { STORE_IMMEDIATE = WIDE | 0xc7, PREFETCH_FOR_WRITE = 0x0f0d };

static bool is_narrow(uint16_t alias) { return ZydisRegisterGetClass(alias) == ZYDIS_REGCLASS_GPR32; }

probe_value x86_address(const bina_operand *operand, value_kind kind) {
    return (probe_value){.kind = kind,
                         .base = operand->flags & BINA_PC_RELATIVE ? LOAD_BIAS : operand->base,
                         .index =
                             operand->index < ZMM0 && ZydisRegisterGetClass(operand->index_alias) != ZYDIS_REGCLASS_GPR8
                                 ? operand->index
                                 : NO_REGISTER,
                         .scale = operand->scale,
                         .per_thread = operand->segment == 'f',
                         .narrow = is_narrow(operand->base_alias) || is_narrow(operand->index_alias),
                         .constant = (uint64_t)operand->value};
}

static void load_constant(emitter *e, uint64_t value, bina_reg to) {
    EMIT(e, 0x48 | to >> 3, 0xb8 | (to & 7));
    emit_bytes(e, &value, sizeof value);
}

static void load_address(emitter *e, const probe_value *value, bina_reg to) {
    int64_t constant = (int64_t)value->constant + (value->base == RSP ? e->depth : 0);
    memory place = {value->base, value->index, value->scale, 0, (int32_t)constant};
    if (value->base == LOAD_BIAS) {
        place = at_location((location){AREA_OLD, value->constant});
    } else if (value->per_thread) {
        emit_memory_form(e, LOAD, to, (memory){NONE, NONE, .segment = FS});
        if (place.base != NONE) emit_memory_form(e, LEA, to, (memory){place.base, to, 1});
        place.base = to;
    } else if (constant != place.displacement && !value->narrow) {
        load_constant(e, value->constant, to);
        return;
    }
    emit_memory_form(e, value->narrow ? LEA_32 : LEA, to, place);
}

static void load_outcome(emitter *e, uint8_t condition, bina_reg to) {
    static const char *const tests[] = {"\xe3", "\x67\xe3", "\xe2", "\xe1", "\xe0"};
    emit_register_form(e, 0xc7, 0, to);
    emit_32(e, condition >= IF_RCX_ZERO);
    if (condition < IF_RCX_ZERO) {
        EMIT(e, 0x40 | to >> 3, 0x0f, 0x90 | condition, 0xc0 | (to & 7));
        return;
    }
    /* Try the instruction itself, over a move of 0, and undo its count. */
    emit_bytes(e, tests[condition - IF_RCX_ZERO], strlen(tests[condition - IF_RCX_ZERO]));
    EMIT(e, 6, 0x40 | to >> 3, 0xb8 | (to & 7), 0, 0, 0, 0);
    if (condition >= IF_LOOP) emit_memory_form(e, LEA, RCX, at(RCX, 1));
}

static void load_flags(emitter *e, bina_reg to) {
    move_stack(e, RED_ZONE);
    EMIT(e, 0x9c); /* pushf */
    emit_depth(e, e->depth + 8);
    emit_memory_form(e, LOAD, to, at(RSP, 0));
    move_stack(e, -RED_ZONE - 8);
}

void x86_load_value(emitter *e, const probe_value *value, bina_reg to) {
    switch ((value_kind)value->kind) {
    case VALUE_REGISTER:
        emit_memory_form(e, LEA, to, at(value->base, value->base == RSP ? (int32_t)e->depth : 0));
        break;
    case VALUE_MASK: load_mask(e, K0 + value->base, to, true); break;
    case VALUE_FLAGS: load_flags(e, to); break;
    case VALUE_ADDRESS: load_address(e, value, to); break;
    case VALUE_CONTENTS:
        load_address(e, value, to);
        emit_memory_form(e, LOAD, to, at(to, 0));
        break;
    case VALUE_TAKEN: load_outcome(e, value->base, to); break;
    case VALUE_THREAD: emit_memory_form(e, LOAD_32, to, in_slot(offsetof(slot_header, thread.number))); break;
    default: load_constant(e, value->constant, to);
    }
}

static void begin_event(emitter *e, bina_reg cursor, uint32_t site, unsigned count) {
    emit_memory_form(e, STORE_IMMEDIATE, 0, at(cursor, 0));
    emit_32(e, (uint32_t)event_word(site, count));
    emit_fixup(e, 4, FIX_32, (location){AREA_IDS, 6});
}

static void commit(emitter *e, bina_reg cursor, unsigned words) {
    emit_memory_form(e, LEA, cursor, at(cursor, 8 * (int32_t)words));
    emit_memory_form(e, STORE, cursor, CURSOR);
}

/* %rax waits in the word after the value, and %rdx in the temporary. */
static void store_time(emitter *e, memory to, bina_reg temporary) {
    const memory high = at(to.base, to.displacement + 4), next = at(to.base, to.displacement + 8);
    emit_memory_form(e, STORE, RAX, next);
    emit_register_form(e, LOAD, temporary, RDX);
    EMIT(e, 0x0f, 0xae, 0xe8, 0x0f, 0x31); /* lfence, so that it follows what came before; rdtsc */
    emit_memory_form(e, STORE_32, RAX, to);
    emit_memory_form(e, STORE_32, RDX, high);
    emit_register_form(e, LOAD, RDX, temporary);
    emit_memory_form(e, LOAD, RAX, next);
}

static void store_value(emitter *e, const loan *taken, const probe_value *value, memory to) {
    const bina_reg temporary = taken->regs[1];
    memory copy;
    if (value->kind == VALUE_TIME) {
        store_time(e, to, temporary);
    } else if (value->kind == VALUE_VECTOR) {
        store_vector(e, ZMM0 + value->base, 16, to); /* the next value covers the upper half */
    } else {
        if (value->kind == VALUE_REGISTER && saved_copy(taken, value->base, &copy))
            emit_memory_form(e, LOAD, temporary, copy);
        else
            x86_load_value(e, value, temporary);
        emit_memory_form(e, STORE, temporary, to);
    }
}

/* Compares `cursor` with the limit, and has the runtime flush the stream if it is past. */
static void check_limit(emitter *e, bina_reg cursor, const loan *taken, label burst_over) {
    const label full = new_labels(e, 2), done = full + 1;
    emit_memory_form(e, COMPARE, cursor, in_block(GS_LIMIT));
    emit_branch(e, IF_ABOVE_OR_EQUAL, full);
    begin_aside(e);
    emit_label(e, full);
    call_hook(e, HOOK_FLUSH);
    emit_memory_form(e, LOAD, cursor, CURSOR);
    if (burst_over == BINA_NONE) {
        emit_branch(e, ALWAYS, done);
    } else {
        emit_memory_form(e, 0x80, 7, in_slot(offsetof(slot_header, version)));
        EMIT(e, 0);
        emit_branch(e, IF_NOT_ZERO, done);
        give_back(e, taken);
        x86_unspill(e, cursor);
        emit_branch(e, ALWAYS, burst_over);
    }
    end_aside(e);
    emit_label(e, done);
    give_back(e, taken);
}

/* The limit is looked at afterwards, when the flags no longer count as a value. */
void x86_record(emitter *e, uint32_t site, const probe_value *values, unsigned count, bool stamp) {
    bina_regs avoid = BINA_REG(RAX) | BINA_REG(RCX) | BINA_REG(RDX);
    const bina_regs live = e->live;
    for (const probe_value *value = values; value < values + count; value++) {
        if (value->kind == VALUE_REGISTER) e->live |= BINA_REG(value->base);
        if (value->kind == VALUE_ADDRESS || value->kind == VALUE_CONTENTS)
            avoid |= BINA_REG(value->base) | BINA_REG(value->index);
    }
    loan taken = borrow(e, 2, avoid, false);
    emit_memory_form(e, LOAD, taken.regs[0], CURSOR);
    begin_event(e, taken.regs[0], site, count);
    if (stamp) {
        emit_memory_form(e, 0xc7, 0, at(taken.regs[0], 4));
        emit_32(e, STAMP_HALF);
    }
    for (unsigned i = 0; i < count; i++) store_value(e, &taken, &values[i], at(taken.regs[0], 8 * (int32_t)(i + 1)));
    commit(e, taken.regs[0], count + 1);
    if (live & X86_FLAGS) {
        give_back(e, &taken);
        taken = borrow(e, 1, 0, true);
        emit_memory_form(e, LOAD, taken.regs[0], CURSOR);
    }
    check_limit(e, taken.regs[0], &taken, BINA_NONE);
    e->live = live;
}

void x86_spill(emitter *e, bina_reg reg) { emit_memory_form(e, STORE, reg, in_block(GS_SPILLS + 8u * reg)); }
void x86_unspill(emitter *e, bina_reg reg) { emit_memory_form(e, LOAD, reg, in_block(GS_SPILLS + 8u * reg)); }
void x86_load_cursor(emitter *e) { emit_memory_form(e, LOAD, e->cursor, CURSOR); }

void x86_write_ahead(emitter *e, unsigned bytes) {
    emit_memory_form(e, PREFETCH_FOR_WRITE, 1, at(e->cursor, 2048 + (int32_t)bytes));
}

void x86_make_room(emitter *e, label burst_over) {
    const loan taken = borrow(e, 0, 0, true);
    check_limit(e, e->cursor, &taken, burst_over);
}

void x86_begin_event(emitter *e, uint32_t site, unsigned count) { begin_event(e, e->cursor, site, count); }
void x86_commit(emitter *e, unsigned words) { commit(e, e->cursor, words); }

void x86_store_word(emitter *e, unsigned word, bina_reg from) {
    emit_memory_form(e, STORE, from, at(e->cursor, 8 * (int32_t)word));
}
