/* All that the rewriter needs from an architecture: how to move its instructions, the code of each probe, and its
 * runtime. A probe keeps every register and flag in the emitter's `live`. */
#ifndef PATCH_CODEGEN_H
#define PATCH_CODEGEN_H

#include "base/arch.h"
#include "patch/emitter.h"
#include "run/abi.h"

#include <bina/events.h>

typedef struct blob {
    const uint8_t *start, *end;
} blob;

/* Indices are stored as half a 64-byte register, or a whole one. */
static inline unsigned index_words(bina_lane_layout lanes) {
    return !lanes.index_size ? 0 : lanes.count * lanes.index_size > 32 ? 8 : 4;
}

typedef struct codegen {
    /* Encoding. Distances count from the start of the branch. */
    uint8_t short_jump_size, long_jump_size;
    unsigned (*branch_size)(uint8_t condition, int64_t distance);
    void (*put_branch)(uint8_t *to, uint8_t condition, unsigned size, int64_t distance);
    void (*put_padding)(uint8_t *to, size_t size);

    /* Reading. */
    uint8_t (*condition)(const bina_op *op, const uint8_t *bytes); /* ALWAYS if it has none */
    probe_value (*address)(const bina_operand *memory, value_kind kind);
    uint8_t (*register_of_column)(uint64_t dwarf_column);
    bool (*is_syscall)(const uint8_t *bytes, size_t size);
    const char *(*obstacle)(const bina_cfg *cfg, uint32_t insn); /* why its function must stay, or nullptr */
    bool (*can_clone)(const bina_cfg *cfg, const bina_table *table);
    bool (*lanes)(const bina_op *op, const bina_operand *memory,
                  bina_lane_layout *layout); /* false for a plain access */

    /* Moving. `copy` takes anything but a branch within the function. */
    void (*copy)(emitter *e, const bina_op *op, const uint8_t *bytes);
    void (*branch)(emitter *e, const bina_op *op, const uint8_t *bytes, label to);
    void (*leave)(emitter *e, location to);
    /* Where a table holds addresses that the loader fills in, its clone holds distances back from each entry. */
    void (*load_from_clone)(emitter *e, const bina_op *op, const uint8_t *bytes, const bina_table *table, size_t clone);
    void (*syscall)(emitter *e, const bina_op *op, const uint8_t *bytes);

    /* For a file that runs on its own: at a way in from old code, and after a call that may have forked. */
    void (*guard_entry)(emitter *e, size_t ready_distance, bool signals);
    void (*guard_return)(emitter *e);

    /* Probes. */
    void (*count)(emitter *e, uint32_t counter);
    void (*sum)(emitter *e, uint32_t counter, bina_reg reg);
    void (*trips)(emitter *e, uint32_t first);
    void (*targets)(emitter *e, uint32_t first, const probe_value *value);
    void (*record)(emitter *e, uint32_t site, const probe_value *values, unsigned count, bool stamp);
    void (*call)(emitter *e, size_t description, uint32_t countdown); /* a counter, or BINA_NONE */
    void (*if_version)(emitter *e, unsigned version, label to);

    /* Tracing, while the emitter's cursor register is held. Words count from the start of the event. */
    bina_regs cursor_choices, temporary_choices;
    void (*spill)(emitter *e, bina_reg reg);
    void (*unspill)(emitter *e, bina_reg reg);
    void (*load_cursor)(emitter *e);
    void (*make_room)(emitter *e, label burst_over); /* BINA_NONE: there are no bursts */
    void (*write_ahead)(emitter *e, unsigned bytes); /* fetches the line that is due so much later than usual */
    void (*begin_event)(emitter *e, uint32_t site, unsigned count);
    void (*load_value)(emitter *e, const probe_value *value, bina_reg to);
    void (*store_word)(emitter *e, unsigned word, bina_reg from);
    void (*store_lanes)(emitter *e, unsigned word, const bina_op *op, const bina_operand *memory, bina_reg temporary);
    void (*commit)(emitter *e, unsigned words);

    /* The runtime. The embedded one starts with its settings, and goes at the start of the text; without it, `head`
     * does. */
    blob head, embedded, audit, audit_with_libc;
    uint32_t start_offset, frames_offset;
    bina_reg syscall_number;
} codegen;

/* nullptr if the binary cannot be rewritten. */
static inline const codegen *codegen_of(const bina_binary *binary) { return arch_of(binary->isa)->codegen; }

#endif
