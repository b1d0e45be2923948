/* Compilers move a function's unlikely blocks to a far place, and name them NAME.cold. Without the name, the unwind
 * entries tell: the cold part's comes right after its function's in the file. */
#include "base/sorted.h"
#include "flow/seeds.h"

static seed *seed_at(const seed_vec *seeds, uint64_t address) {
    seed *found = FLOOR(seeds->at, seeds->count, address, address);
    return found && found->address == address && found->size ? found : nullptr;
}

static seed *described_before(const program *self, const seed_vec *seeds, const seed *part) {
    return part->unwind && part->unwind > self->image.fdes.at ? seed_at(seeds, part->unwind[-1].address) : nullptr;
}

/* Whether `from` jumps into `to` as only a part of the same function would: anywhere but to its start, or, if
 * `to_start`, there too. An indirect jump may do so through a table. */
static bool jumps_into(const program *self, const seed *from, const seed *to, bool to_start) {
    stepper code = {&self->image};
    arch_step step;
    for (uint64_t at = from->address; at - from->address < from->size; at += step.size) {
        step = step_at(&code, at);
        if (!is_direct(step.flow) || step.target - to->address >= to->size) continue;
        if (step.flow == BINA_FLOW_CALL && step.target == to->address && to_start) return false;
        if (step.flow != BINA_FLOW_CALL && (to_start || step.target != to->address)) return true;
    }
    return false;
}

static bool is_unnamed_part(const program *self, const seed *part, const seed *owner) {
    bool follows = part->address - (owner->address + owner->size) < 4 * (uint64_t)self->image.arch->function_alignment;
    if (part->unwind->cie->signal_frame || part->address == self->image.binary.entry) return false;
    if (fde_starts_in_frame(&self->image, part->unwind)) return !follows || jumps_into(self, owner, part, true);
    if (follows || part->address > owner->address) return false;
    return jumps_into(self, owner, part, true) || jumps_into(self, part, owner, false);
}

static bool is_named_after(const seed *part, size_t length, const seed *owner) {
    return owner->name && !strncmp(owner->name, part->name, length) && !owner->name[length];
}

/* For code without unwind entries. Static functions may share a name, so the owner must also jump there. */
static seed *find_by_name(const program *self, const seed_vec *seeds, const seed *part, size_t length) {
    for (seed *each = seeds->at; each < seeds->at + seeds->count; each++)
        if (each->size && is_named_after(part, length, each) && jumps_into(self, each, part, true)) return each;
    return nullptr;
}

static seed *owner_of(const program *self, const seed_vec *seeds, const seed *part) {
    const char *suffix = part->name ? strstr(part->name, ".cold") : nullptr;
    if (part->name && !suffix) return nullptr;
    /* clang's NAME.cold.1 is a real function that is called, while gcc 8's is a part. */
    bool certain = suffix && !suffix[strlen(".cold")];
    seed *before = described_before(self, seeds, part);
    if (before && !before->cold && (certain || is_unnamed_part(self, part, before))) return before;
    return certain ? find_by_name(self, seeds, part, (size_t)(suffix - part->name)) : nullptr;
}

void find_cold_parts(program *self, seed_vec *seeds) {
    for (seed *part = seeds->at; part < seeds->at + seeds->count; part++) {
        seed *owner = part->size && !part->has_parts ? owner_of(self, seeds, part) : nullptr;
        if (!owner || owner == part || owner->cold) continue;
        part->cold = owner->has_parts = true;
        part->owner = owner->address;
    }
}
