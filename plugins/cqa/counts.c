/* Counts what a body does. A loop's counts are the weighted mean over its paths. */
#include "engine.h"

static int flop_of(const bina_op *op) {
    int lanes = op->flags & BINA_OP_PACKED && op->element_size ? op->width / op->element_size : 1;
    switch (op->flags & BINA_OP_FLOAT ? op->class_ : BINA_CLASS_OTHER) {
    case BINA_CLASS_FMA: return 2 * lanes;
    case BINA_CLASS_ADD:
    case BINA_CLASS_MUL:
    case BINA_CLASS_DIV:
    case BINA_CLASS_SQRT:
    case BINA_CLASS_RECIPROCAL: return lanes;
    default: return 0;
    }
}

/* Logic, shuffles and copies between registers serve scalar code too, and say nothing of how it is vectorized. */
static void count_vectors(const step *s, double w, counts *c) {
    const bina_op *op = &s->op;
    bool packed = op->flags & BINA_OP_PACKED, moves = op->class_ == BINA_CLASS_MOVE;
    bool helps = op->class_ == BINA_CLASS_SHUFFLE || op->class_ == BINA_CLASS_OTHER || s->idiom ||
                 (op->flags & BINA_OP_FLOAT && (op->class_ == BINA_CLASS_LOGIC || op->class_ == BINA_CLASS_SELECT));
    if (helps || (moves && !step_loads(s) && !step_stores(s))) return;
    int bytes = packed ? op->width : op->element_size;
    if (moves) bytes = step_loads(s) ? s->load.size : s->store.size;
    if (moves) packed = packed && (bytes >= 16 || op->width > bytes);
    c->vectorizable += w;
    c->packed += w * packed;
    c->vector_bytes += w * bytes;
    if (packed && op->width > c->width) c->width = op->width;
    if (packed &&
        (!c->lane || (!moves && op->class_ != BINA_CLASS_LOGIC && (!c->packed_float || op->element_size < c->lane))))
        c->lane = op->element_size;
    if (moves || op->class_ == BINA_CLASS_GATHER || op->class_ == BINA_CLASS_SCATTER) return;
    if (op->flags & BINA_OP_FLOAT && op->element_size > c->element) c->element = op->element_size;
    if (op->flags & BINA_OP_FLOAT)
        *(packed ? &c->packed_float : &c->scalar_float) += w;
    else
        c->packed_integer += w * packed;
}

static void count_memory(const engine *e, const step *s, const reference *r, double w, counts *c) {
    const bina_operand *operand = &s->op.operands[r->operand];
    bool in_frame = operand->base == e->isa->stack_pointer || operand->base == e->isa->frame_pointer;
    bool stack = in_frame && r->regular && !r->stride && !(operand->flags & BINA_HIDDEN);
    bool load = r == &s->load;
    *(load ? &c->loads : &c->stores) += w;
    c->irregular += w * !r->regular;
    *(load ? &c->bytes_loaded : &c->bytes_stored) += w * r->size * r->lanes;
    *(load ? &c->stack_loads : &c->stack_stores) += w * stack;
}

static void count_class(const bina_op *op, double w, counts *c) {
    double if_float = op->flags & BINA_OP_FLOAT ? w : 0;
    switch (op->class_) {
    case BINA_CLASS_ADD: c->adds += if_float; break;
    case BINA_CLASS_MUL: c->multiplies += if_float; break;
    case BINA_CLASS_FMA: c->fmas += if_float; break;
    case BINA_CLASS_DIV: c->divides += w; break;
    case BINA_CLASS_SQRT: c->roots += w; break;
    case BINA_CLASS_CONVERT: c->conversions += w; break;
    case BINA_CLASS_SHUFFLE: c->shuffles += w; break;
    case BINA_CLASS_GATHER:
    case BINA_CLASS_SCATTER: c->gathers += w; break;
    case BINA_CLASS_CALL: c->calls += w; break;
    case BINA_CLASS_BRANCH: c->branches += w * (op->flow != BINA_FLOW_JUMP); break;
    case BINA_CLASS_PREFETCH: c->prefetches += w; break;
    default: break;
    }
}

void count_body(const engine *e, double w, counts *c) {
    c->split_stores += w * e->split_stores;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        const bina_op *op = &s->op;
        c->instructions += w;
        c->bytes += w * op->size;
        c->slots += w * s->slots;
        c->flop += w * flop_of(op);
        count_class(op, w, c);
        if (step_loads(s)) count_memory(e, s, &s->load, w, c);
        if (step_stores(s)) count_memory(e, s, &s->store, w, c);
        if (op->flags & (BINA_OP_SIMD | BINA_OP_X87)) count_vectors(s, w, c);
        if (op->flags & BINA_OP_X87) c->x87 += w;
        if (op->flags & BINA_OP_SIMD && op->encoding == BINA_LEGACY) c->legacy_simd += w;
        if (op->flags & BINA_OP_SIMD && op->width > 16) c->wide_simd += w;
        if (op->flags & BINA_OP_ATOMIC) c->atomics += w;
        if (op->flags & BINA_OP_LCP) c->lcp += w;
        if (s->slots > s->decoded && step_loads(s)) c->unlaminated += w;
        if (s->decoded > 4) c->microcoded += w;
        if (s->stalls && s->distance <= 1) c->stalls += w;
        c->split_loads += w * s->load.split;
    }
}
