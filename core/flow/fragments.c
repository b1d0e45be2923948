/* Assembly may end its unwind entry before its last instruction, as clone does ahead of its system call, and then open
 * another. Without a symbol's size to hold them together, the fragments would each count as a function. */
#include "flow/seeds.h"

static bool runs_past_end(const program *self, const seed *from) {
    stepper code = {&self->image};
    arch_step step = {};
    for (uint64_t at = from->address; at - from->address < from->size; at += step.size) step = step_at(&code, at);
    return step.flow == BINA_FLOW_NEXT && !step.padding;
}

static bool branches_past_end(const program *self, const seed *from) {
    stepper code = {&self->image};
    arch_step step;
    for (uint64_t at = from->address; at - from->address < from->size; at += step.size) {
        step = step_at(&code, at);
        if (step.flow == BINA_FLOW_BRANCH && step.target == from->address + from->size) return true;
    }
    return false;
}

static bool may_continue(const seed *first, const seed *next) {
    return first->unwind && !first->sized_by_symbol && !first->cold && next->address == first->address + first->size &&
           !next->name && !next->cold && !next->has_parts;
}

void join_fragments(program *self, seed_vec *seeds) {
    uint32_t kept = 0;
    bool joining = false; /* else a branch to the next function is a tail call */
    for (uint32_t i = 0; i < seeds->count; i++) {
        seed next = seeds->at[i], *last = kept ? &seeds->at[kept - 1] : nullptr;
        joining = last && may_continue(last, &next) &&
                  (joining ? branches_past_end(self, last) : !next.unwind && runs_past_end(self, last));
        if (joining) {
            last->size += next.size;
        } else {
            seeds->at[kept++] = next;
        }
    }
    seeds->count = kept;
}
