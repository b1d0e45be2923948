/* The few instruction forms that probes are made of, and the registers that they borrow. */
#ifndef X86_PROBE_ENCODE_H
#define X86_PROBE_ENCODE_H

#include "arch-x86_64/x86.h"

#include "arch-x86_64/runtime/block.h"
#include "patch/codegen.h"

enum { NONE = BINA_NO_REG, FS = 0x64, GS = 0x65 };
enum { IF_BORROW = 2, IF_ABOVE_OR_EQUAL = 3, IF_ZERO = 4, IF_NOT_ZERO = 5 };

/* One or two bytes of opcode; WIDE adds REX.W. */
enum {
    WIDE = 1 << 16,
    ADD_TO = WIDE | 0x01,
    ADD_FROM = WIDE | 0x03,
    SUB_FROM = WIDE | 0x2b,
    COMPARE = WIDE | 0x3b,
    STORE = WIDE | 0x89,
    STORE_32 = 0x89,
    LOAD = WIDE | 0x8b,
    LOAD_32 = 0x8b,
    LEA = WIDE | 0x8d,
    LEA_32 = 0x8d,
    BSR = WIDE | 0x0fbd,
};

typedef struct memory {
    bina_reg base, index;
    uint8_t scale, segment;
    int32_t displacement;
    bool counter;  /* the displacement is that of a counter, and grows with the object's first id */
    bool relative; /* it is `target`, counted from the next instruction */
    location target;
} memory;

static inline memory at(bina_reg base, int32_t displacement) {
    return (memory){base, NONE, .displacement = displacement};
}
static inline memory in_block(size_t offset) { return (memory){NONE, NONE, 1, GS, (int32_t)offset}; }
static inline memory in_slot(size_t offset) { return in_block(GS_SLOT + offset); }
static inline memory at_location(location target) { return (memory){NONE, NONE, .relative = true, .target = target}; }

#define CURSOR in_slot(offsetof(slot_header, cursor))
#define EMIT(e, ...) emit_bytes(e, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

void emit_32(emitter *e, uint32_t value);

/* `reg` may be an opcode's extension. An immediate may follow, unless the memory is relative. */
void emit_memory_form(emitter *e, unsigned opcode, unsigned reg, memory operand);
void emit_register_form(emitter *e, unsigned opcode, unsigned reg, bina_reg other);

/* ModRM, SIB and displacement alone. `always_32` keeps EVEX from scaling the displacement. */
void emit_operand(emitter *e, unsigned reg, memory operand, bool always_32);

void move_stack(emitter *e, int bytes_down);
void call_hook(emitter *e, hook which);
void emit_hook_operand(emitter *e, uint32_t value, fixup_kind kind, location target);

/* Scratch registers for one probe: dead ones, or else live ones that wait on the stack, beyond the red zone. */
typedef struct loan {
    bina_reg regs[2];
    bina_reg saved[3];
    unsigned saved_count, frame;
    bool flags; /* they wait there too */
} loan;

/* The registers are not among `avoid`, which all keep their values. */
loan borrow(emitter *e, unsigned count, bina_regs avoid, bool flags);
void give_back(emitter *e, const loan *taken);

/* Where a borrowed register's own value waits; false if it is not borrowed. */
bool saved_copy(const loan *taken, bina_reg reg, memory *copy);

/* move.c */
unsigned x86_branch_size(uint8_t condition, int64_t distance);
void x86_put_branch(uint8_t *to, uint8_t condition, unsigned size, int64_t distance);
void x86_put_padding(uint8_t *to, size_t size);
uint8_t x86_branch_condition(const bina_op *op, const uint8_t *bytes);
bool x86_is_syscall(const uint8_t *bytes, size_t size);
const char *x86_obstacle(const bina_cfg *cfg, uint32_t insn);
bool x86_can_clone(const bina_cfg *cfg, const bina_table *table);
void x86_copy(emitter *e, const bina_op *op, const uint8_t *bytes);
void x86_branch(emitter *e, const bina_op *op, const uint8_t *bytes, label to);
void x86_leave(emitter *e, location to);
void x86_load_from_clone(emitter *e, const bina_op *op, const uint8_t *bytes, const bina_table *table, size_t clone);
void x86_syscall(emitter *e, const bina_op *op, const uint8_t *bytes);

/* counts.c */
void x86_guard_entry(emitter *e, size_t ready_distance, bool signals);
void x86_guard_return(emitter *e);
void x86_count(emitter *e, uint32_t counter);
void x86_sum(emitter *e, uint32_t counter, bina_reg reg);
void x86_trips(emitter *e, uint32_t first);
void x86_targets(emitter *e, uint32_t first, const probe_value *value);
void x86_call(emitter *e, size_t description, uint32_t countdown);
void x86_if_version(emitter *e, unsigned version, label to);

/* events.c */
probe_value x86_address(const bina_operand *operand, value_kind kind);
void x86_load_value(emitter *e, const probe_value *value, bina_reg to);
void x86_record(emitter *e, uint32_t site, const probe_value *values, unsigned count, bool stamp);
void x86_spill(emitter *e, bina_reg reg);
void x86_unspill(emitter *e, bina_reg reg);
void x86_load_cursor(emitter *e);
void x86_write_ahead(emitter *e, unsigned bytes);
void x86_make_room(emitter *e, label burst_over);
void x86_begin_event(emitter *e, uint32_t site, unsigned count);
void x86_store_word(emitter *e, unsigned word, bina_reg from);
void x86_commit(emitter *e, unsigned words);

/* lanes.c */
bool x86_lanes(const bina_op *op, const bina_operand *operand, bina_lane_layout *layout);
void x86_store_lanes(emitter *e, unsigned word, const bina_op *op, const bina_operand *operand, bina_reg temporary);
void store_vector(emitter *e, bina_reg reg, unsigned size, memory to);
void load_mask(emitter *e, bina_reg mask, bina_reg to, bool wide);

#endif
