#include "arch-x86_64/probe/encode.h"

/* The builds of the runtime. */
alignas(16) static const uint8_t head[] = {
#embed "head.bin"
};
alignas(16) static const uint8_t embedded[] = {
#embed "embedded.bin"
};
alignas(16) static const uint8_t audit[] = {
#embed "audit.so"
};
alignas(16) static const uint8_t audit_with_libc[] = {
#embed "audit-libc.so"
};

static uint8_t register_of_column(uint64_t column) {
    static const uint8_t first[] = {RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP};
    return column < LENGTH(first) ? first[column] : column & 15;
}

/* No unwinder needs these restored, and no branch reads them. */
static constexpr bina_regs CURSOR_CHOICES = (bina_regs)(1 << RSI | 1 << RDI | 1 << R8 | 1 << R9 | 1 << R10 | 1 << R11);

const codegen x86_codegen = {
    .short_jump_size = 2,
    .long_jump_size = 5,
    .branch_size = x86_branch_size,
    .put_branch = x86_put_branch,
    .put_padding = x86_put_padding,

    .condition = x86_branch_condition,
    .address = x86_address,
    .register_of_column = register_of_column,
    .is_syscall = x86_is_syscall,
    .obstacle = x86_obstacle,
    .can_clone = x86_can_clone,
    .lanes = x86_lanes,

    .copy = x86_copy,
    .branch = x86_branch,
    .leave = x86_leave,
    .load_from_clone = x86_load_from_clone,
    .syscall = x86_syscall,
    .guard_entry = x86_guard_entry,
    .guard_return = x86_guard_return,

    .count = x86_count,
    .sum = x86_sum,
    .trips = x86_trips,
    .targets = x86_targets,
    .record = x86_record,
    .call = x86_call,
    .if_version = x86_if_version,

    .cursor_choices = CURSOR_CHOICES,
    .temporary_choices = CURSOR_CHOICES | 1 << RAX | 1 << RCX | 1 << RDX,
    .spill = x86_spill,
    .unspill = x86_unspill,
    .load_cursor = x86_load_cursor,
    .make_room = x86_make_room,
    .write_ahead = x86_write_ahead,
    .begin_event = x86_begin_event,
    .load_value = x86_load_value,
    .store_word = x86_store_word,
    .store_lanes = x86_store_lanes,
    .commit = x86_commit,

    .head = {head, head + sizeof head},
    .embedded = {embedded, embedded + sizeof embedded},
    .audit = {audit, audit + sizeof audit},
    .audit_with_libc = {audit_with_libc, audit_with_libc + sizeof audit_with_libc},
    .start_offset = BLOB_START,
    .frames_offset = BLOB_FRAMES,
    .syscall_number = RAX,
};
