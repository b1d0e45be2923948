/* Induction variables, and how any value moves from one iteration of a loop to the next. */
#include "base/sorted.h"
#include "flow/values.h"

#include <stdckdint.h>

enum { MAX_DEPTH = 96, MAX_ROUNDS = 12, MAX_STORES = 64 };

static const bina_stride still = {BINA_STRIDE_CONSTANT, 0}, symbolic = {BINA_STRIDE_SYMBOLIC},
                         irregular = {BINA_STRIDE_IRREGULAR}, indirect = {BINA_STRIDE_INDIRECT};

static symbol_facts *facts(values *self, uint32_t index) {
    while (self->facts.count <= index) PUSH(self->algebra.memory, self->facts, {});
    return &self->facts.at[index];
}

static bool is_still(bina_stride stride) { return stride.kind == BINA_STRIDE_CONSTANT && !stride.bytes; }

static bina_stride add(bina_stride a, bina_stride b, int64_t factor) {
    bina_stride total = {a.kind > b.kind ? a.kind : b.kind};
    if (total.kind != BINA_STRIDE_CONSTANT) return total;
    bool overflows = ckd_mul(&total.bytes, b.bytes, factor) || ckd_add(&total.bytes, a.bytes, total.bytes);
    return overflows ? symbolic : total;
}

/* Of something that depends on two values in a way that is not linear. */
static bina_stride scrambled(bina_stride a, bina_stride b) {
    return is_still(a) && is_still(b) ? still : add(add(irregular, a, 1), b, 1);
}

static bool is_stored_in(const values *self, value address, const bina_loop *loop) {
    size_t end = COUNT_UP_TO(self->stores.at, self->stores.count, address, address_key(address));
    for (size_t i = end; i-- && self->stores.at[i].address == address_key(address);)
        if (end - i > MAX_STORES || loop_within(loop, self->stores.at[i].loop)) return true;
    return false;
}

static bina_stride stride_at(values *self, value moving, const bina_loop *loop, unsigned depth);

static bina_stride stride_of_pair(const symbol *of, bina_stride a, bina_stride b, const bina_loop *loop) {
    switch (of->kind) {
    case SYMBOL_SUM: return add(a, b, 1);
    case SYMBOL_PRODUCT:
        if (!of->b.sum) return add(still, a, of->b.constant);
        return is_still(a) != is_still(b) ? add(add(symbolic, a, 1), b, 1) : scrambled(a, b);
    case SYMBOL_MERGE:
        /* In an outer loop, the paths that merge are as a rule those around a peeled or a vector version. */
        return loop->nested && a.kind == b.kind && a.bytes == b.bytes ? a : add(add(irregular, a, 1), b, 1);
    default: return scrambled(a, b);
    }
}

static bina_stride derive_stride(values *self, uint32_t index, const bina_loop *loop, unsigned depth) {
    symbol of = self->algebra.symbols.at[index];
    const bina_isa *isa = self->cfg->function->binary->isa;
    switch (of.kind) {
    case SYMBOL_STEPS: return of.loop != loop->index ? still : of.a.sum ? symbolic : (bina_stride){.bytes = 1};
    case SYMBOL_CALL: return irregular;
    case SYMBOL_CARRIED:
        if (facts(self, index)->is_closed) return stride_at(self, facts(self, index)->closed, loop, depth);
        return add(irregular, stride_at(self, of.b, loop, depth), 1);
    case SYMBOL_LOAD:
        if (!is_still(stride_at(self, of.a, loop, depth))) return indirect;
        return is_stored_in(self, of.a, loop) ? irregular : still;
    case SYMBOL_REGISTER:
        if (!(self->loops[loop->index].writes & BINA_REG(of.key))) return still;
        return isa->flags & BINA_REG(of.key) ? irregular : indirect;
    default: {
        bina_stride a = stride_at(self, of.a, loop, depth);
        return stride_of_pair(&of, a, stride_at(self, of.b, loop, depth), loop);
    }
    }
}

static bina_stride stride_of_symbol(values *self, uint32_t index, const bina_loop *loop, unsigned depth) {
    const symbol *of = &self->algebra.symbols.at[index];
    bool anywhere =
        of->kind == SYMBOL_SUM || of->kind == SYMBOL_PRODUCT; /* the algebra makes these, outside any loop */
    if (!anywhere && !loop_within(loop, of->loop)) return still;
    if (facts(self, index)->asked == self->question) return facts(self, index)->stride;
    if (depth == MAX_DEPTH) return irregular;
    facts(self, index)->asked = self->question;
    facts(self, index)->stride = irregular; /* the answer for a value that depends on itself */
    bina_stride found = derive_stride(self, index, loop, depth + 1);
    return facts(self, index)->stride = found;
}

static bina_stride stride_at(values *self, value moving, const bina_loop *loop, unsigned depth) {
    const sum *terms = &self->algebra.sums.at[moving.sum];
    bina_stride total = still;
    for (const term *each = terms->terms; each < terms->terms + terms->count; each++)
        total = add(total, stride_of_symbol(self, each->symbol, loop, depth), each->factor);
    return total;
}

bina_stride stride_of(values *self, value moving, const bina_loop *loop) {
    if (!self->question || self->question_loop != loop->index) self->question++;
    self->question_loop = loop->index;
    return stride_at(self, moving, loop, 0);
}

/* Replaces the induction variables of the loops within `loop` (all, if nullptr) by their closed forms. */
static value substitute(values *self, value open, const bina_loop *loop) {
    for (unsigned round = 0; round < MAX_ROUNDS; round++) {
        sum terms = self->algebra.sums.at[open.sum];
        value closed = open;
        for (const term *each = terms.terms; each < terms.terms + terms.count; each++) {
            symbol of = self->algebra.symbols.at[each->symbol];
            if (!facts(self, each->symbol)->is_closed || (loop && !loop_within(loop, of.loop))) continue;
            closed = value_add(&self->algebra, closed, value_of_symbol(&self->algebra, of), -(int64_t)each->factor);
            closed = value_add(&self->algebra, closed, facts(self, each->symbol)->closed, each->factor);
        }
        if (value_equal(closed, open)) break;
        open = closed;
    }
    return open;
}

value in_closed_form(values *self, value open) { return substitute(self, open, nullptr); }

static value steps_of(values *self, const bina_loop *loop, value step) {
    value each = step.sum ? (value){step.sum} : (value){0, 1};
    value steps = value_of_symbol(&self->algebra, (symbol){SYMBOL_STEPS, 0, loop->index, each});
    if (!step.sum) return value_add(&self->algebra, (value){}, steps, step.constant);
    return value_add(&self->algebra, steps, steps_of(self, loop, (value){0, step.constant}), 1);
}

static void close_symbol(values *self, uint32_t index, const bina_loop *loop) {
    symbol carried = self->algebra.symbols.at[index];
    value round = substitute(self, carried.b, loop), start = carried.a;
    value step = value_add(&self->algebra, round, value_of_symbol(&self->algebra, carried), -1);
    self->question++;
    if (!is_still(stride_of(self, step, loop))) {
        /* A copy of another induction variable, one iteration late. */
        bina_stride stride = stride_of(self, round, loop);
        if (stride.kind != BINA_STRIDE_CONSTANT || !stride.bytes || stride.bytes != (int32_t)stride.bytes) return;
        step = (value){0, (int32_t)stride.bytes};
    }
    value closed = value_add(&self->algebra, start, steps_of(self, loop, step), 1);
    *facts(self, index) = (symbol_facts){closed, step, true};
}

/* Inner loops first, since an outer step may be what an inner loop leaves behind. */
void close_inductions(values *self) {
    for (uint32_t i = self->cfg->loop_count; i--;) {
        const loop_summary *summary = &self->loops[i];
        for (int pass = 0; pass < 2; pass++)
            for (uint32_t index = summary->first_carried; index < summary->first_carried + summary->carried_count;
                 index++)
                if (!facts(self, index)->is_closed) close_symbol(self, index, &self->cfg->loops[i]);
    }
    self->question++;
}
