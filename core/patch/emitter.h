/* Assembles one function: bytes, labels, branches that grow as they must, and for each byte the original instruction
 * that it stands for. Code that seldom runs is set aside, and follows the rest. */
#ifndef PATCH_EMITTER_H
#define PATCH_EMITTER_H

#include "patch/output.h"

#include <bina/insn.h>

typedef uint32_t label;

enum { ALWAYS = 0xff /* in place of a branch's condition */, ASIDE_LEVELS = 4 };

/* From `offset` in the text on, the program is in the state that it has before the instruction at `origin`, except
 * that the stack pointer is `depth` lower. */
typedef struct mark {
    uint64_t origin;
    uint32_t offset;
    uint16_t depth;
    uint8_t size; /* if the instruction itself follows; else 0 */
} mark;

typedef struct emitter {
    const struct codegen *target;
    const struct bina_binary *binary;
    output *out;

    /* What the probe that is being emitted may rely on. */
    bina_regs live;
    bool red_zone_free;
    bina_reg cursor; /* holds the address of the next event, in traced code */

    uint64_t origin;
    unsigned depth, level;
    struct {
        buffer bytes, items;
        uint64_t outer_origin;
        unsigned outer_depth;
    } sections[ASIDE_LEVELS];
    buffer labels; /* offsets in the text, once the function is finished */
    buffer marks;  /* likewise */
} emitter;

label new_labels(emitter *e, uint32_t count);
void emit_label(emitter *e, label name);
void emit_bytes(emitter *e, const void *bytes, size_t size);
void emit_branch(emitter *e, uint8_t condition, label to);
void emit_alignment(emitter *e, unsigned alignment, unsigned remainder);

/* The field starts `back` bytes before the end of what has been emitted. */
void emit_fixup(emitter *e, unsigned back, fixup_kind kind, location target);

void emit_origin(emitter *e, uint64_t address, unsigned size);
void emit_depth(emitter *e, unsigned depth);

void begin_aside(emitter *e);
void end_aside(emitter *e);

/* Appends the function to the text. Its labels and marks are good until the next emitter_start. */
void emitter_start(emitter *e);
void emitter_finish(emitter *e);
void emitter_free(emitter *e);

static inline uint32_t label_offset(const emitter *e, label name) { return ((const uint32_t *)e->labels.at)[name]; }

#endif
