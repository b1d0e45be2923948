/* The probes that count, call and switch, and the checks that a thread has its own block. */
#include "arch-x86_64/probe/encode.h"

enum { GROUP_1 = 0x81, GROUP_1_BYTE = 0x80, GROUP_1_SHORT = WIDE | 0x83, AND = 4, SUB = 5, CMP = 7 };

static memory counter_at(uint32_t counter) {
    memory place = in_slot(SLOT_COUNTERS + 8ull * counter);
    place.counter = true;
    return place;
}

static void increment(emitter *e, memory place) { emit_memory_form(e, WIDE | 0xff, 0, place); }

static void compare_byte(emitter *e, memory place, uint8_t value) {
    emit_memory_form(e, GROUP_1_BYTE, CMP, place);
    EMIT(e, value);
}

/* Sets aside: at `slow`, give the loan back, have the runtime attach the thread, and go on at `done`. */
static void attach_aside(emitter *e, const loan *taken, label slow, label done) {
    begin_aside(e);
    emit_label(e, slow);
    give_back(e, taken);
    move_stack(e, RED_ZONE);
    EMIT(e, 0xe8);
    emit_32(e, (uint32_t)-4);
    emit_fixup(e, 4, FIX_RELATIVE, (location){AREA_TEXT, BLOB_ENTER});
    emit_depth(e, e->depth - RED_ZONE);
    emit_branch(e, ALWAYS, done);
    end_aside(e);
    give_back(e, taken);
    emit_label(e, done);
}

void x86_guard_entry(emitter *e, size_t ready_distance, bool signals) {
    const loan taken = borrow(e, 1, BINA_REG(RDX), true);
    const bina_reg reg = taken.regs[0];
    const label slow = new_labels(e, 2);
    emit_memory_form(e, LEA, reg, at_location((location){AREA_DATA, ready_distance}));
    emit_memory_form(e, ADD_FROM, reg, at(reg, 0));
    compare_byte(e, at(reg, 0), 0);
    emit_branch(e, IF_ZERO, slow);
    emit_memory_form(e, LOAD, reg, (memory){NONE, NONE, .segment = FS});
    emit_memory_form(e, COMPARE, reg, in_block(GS_OWNER));
    emit_branch(e, IF_NOT_ZERO, slow);
    if (signals) { /* the kernel points a handler's third argument just past its return address */
        emit_memory_form(e, LEA, reg, at(RSP, (int32_t)e->depth + 8));
        emit_register_form(e, COMPARE, reg, RDX);
        emit_branch(e, IF_ZERO, slow);
    }
    attach_aside(e, &taken, slow, slow + 1);
}

void x86_guard_return(emitter *e) {
    const loan taken = borrow(e, 0, 0, true);
    const label slow = new_labels(e, 2);
    emit_memory_form(e, GROUP_1_SHORT, CMP, in_block(GS_OWNER));
    EMIT(e, 0);
    emit_branch(e, IF_ZERO, slow);
    attach_aside(e, &taken, slow, slow + 1);
}

/* One instruction, so a signal cannot land in the middle. */
void x86_count(emitter *e, uint32_t counter) {
    const bina_regs live = e->live;
    e->live &= ~BINA_REG(CF); /* inc leaves it alone */
    const loan taken = borrow(e, 0, 0, true);
    increment(e, counter_at(counter));
    give_back(e, &taken);
    e->live = live;
}

void x86_sum(emitter *e, uint32_t counter, bina_reg reg) {
    const loan taken = borrow(e, 0, BINA_REG(reg), true);
    emit_memory_form(e, ADD_TO, reg, counter_at(counter));
    give_back(e, &taken);
}

/* The counters are the iterations so far, those of the visits already closed, and the buckets. */
void x86_trips(emitter *e, uint32_t first) {
    const loan taken = borrow(e, 1, 0, true);
    const bina_reg reg = taken.regs[0];
    memory bucket = counter_at(first + 2);
    bucket.index = reg;
    bucket.scale = 8;
    emit_memory_form(e, LOAD, reg, counter_at(first));
    emit_memory_form(e, SUB_FROM, reg, counter_at(first + 1));
    emit_memory_form(e, ADD_TO, reg, counter_at(first + 1));
    emit_memory_form(e, LEA, reg, (memory){reg, reg, 1, .displacement = 1});
    emit_register_form(e, BSR, reg, reg);
    increment(e, bucket);
    give_back(e, &taken);
}

void x86_targets(emitter *e, uint32_t first, const probe_value *value) {
    bool in_register = value->kind == VALUE_REGISTER;
    const loan taken =
        borrow(e, in_register ? 1 : 2, BINA_REG(value->base) | (in_register ? 0 : BINA_REG(value->index)), true);
    const bina_reg offset = taken.regs[0], target = in_register ? value->base : taken.regs[1];
    const label miss = new_labels(e, 2), done = miss + 1;
    if (!in_register) x86_load_value(e, value, target);
    emit_register_form(e, LOAD_32, offset, target);
    emit_register_form(e, GROUP_1, AND, offset);
    emit_32(e, (TARGET_BUCKETS - 1) << 4);
    memory bucket = counter_at(first);
    bucket.base = offset;
    emit_memory_form(e, COMPARE, target, bucket);
    emit_branch(e, IF_NOT_ZERO, miss);
    bucket.displacement += 8;
    increment(e, bucket);
    begin_aside(e);
    emit_label(e, miss);
    call_hook(e, HOOK_TARGET);
    emit_hook_operand(e, first << 4 | target, FIX_32, (location){AREA_IDS, 4});
    emit_branch(e, ALWAYS, done);
    end_aside(e);
    emit_label(e, done);
    give_back(e, &taken);
}

static void emit_call(emitter *e, size_t description) {
    call_hook(e, HOOK_CALL);
    emit_hook_operand(e, (uint32_t)-4, FIX_RELATIVE, (location){AREA_DATA, description});
}

void x86_call(emitter *e, size_t description, uint32_t countdown) {
    if (countdown == BINA_NONE) {
        emit_call(e, description);
        return;
    }
    const loan taken = borrow(e, 0, 0, true);
    const label due = new_labels(e, 2), done = due + 1;
    emit_memory_form(e, GROUP_1_SHORT, SUB, counter_at(countdown));
    EMIT(e, 1);
    emit_branch(e, IF_BORROW, due);
    begin_aside(e);
    emit_label(e, due);
    give_back(e, &taken);
    emit_call(e, description);
    emit_branch(e, ALWAYS, done);
    end_aside(e);
    give_back(e, &taken);
    emit_label(e, done);
}

void x86_if_version(emitter *e, unsigned version, label to) {
    const loan taken = borrow(e, 0, 0, true);
    const label aside = taken.saved_count ? new_labels(e, 1) : to;
    compare_byte(e, in_slot(offsetof(slot_header, version)), (uint8_t)version);
    emit_branch(e, IF_ZERO, aside);
    if (!taken.saved_count) return;
    begin_aside(e);
    emit_label(e, aside);
    give_back(e, &taken);
    emit_branch(e, ALWAYS, to);
    end_aside(e);
    give_back(e, &taken);
}
