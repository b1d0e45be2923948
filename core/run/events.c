/* Turns the manifest's sites into the ones that consumers see, and reads the events whose values are no addresses. */
#include "run/run.h"

typedef struct {
    bina_run *run;
    uint32_t id;
} request;

/* What a VECTOR site needs beyond its one access lies right after it. */
static lane_layout *lanes_of(const bina_site *site) { return (lane_layout *)(uintptr_t)&site->accesses[1]; }

static void make_site(void *data) {
    const request *r = data;
    bina_run *run = r->run;
    const object *owner = run->owners[r->id / UNIT_IDS];
    const manifest *m = owner ? owner->manifest : nullptr;
    if (run->sites[r->id] || !m || r->id - m->first_id >= MANIFEST_COUNT(m, stored_site, TABLE_SITES)) return;
    const stored_site *stored = MANIFEST_TABLE(m, stored_site, TABLE_SITES) + (r->id - m->first_id);
    if (stored->access_count &&
        stored->detail + (size_t)stored->access_count > MANIFEST_COUNT(m, stored_access, TABLE_ACCESSES))
        return;
    size_t accesses = stored->access_count + (stored->kind == BINA_SITE_VECTOR);
    bina_site *site = arena_alloc(&run->site_memory, 1, sizeof *site + accesses * sizeof *site->accesses);
    *site = (bina_site){run->site_count++,
                        stored->kind,
                        stored->flags,
                        stored->access_count,
                        stored->insn_count,
                        stored->size,
                        stored->kind >= BINA_SITE_RECORD ? stored->detail : 0,
                        stored->stack_loads,
                        stored->stack_stores,
                        m->low + stored->address,
                        m->low + stored->block,
                        m->low + stored->function,
                        stored->loop == BINA_NONE ? 0 : m->low + stored->loop,
                        &owner->public};
    for (unsigned i = 0; i < stored->access_count; i++) {
        const stored_access *access = MANIFEST_TABLE(m, stored_access, TABLE_ACCESSES) + stored->detail + i;
        site->accesses[i] =
            (bina_site_access){site->address + access->insn, run->access_count++, access->size, access->flags};
        if (stored->kind == BINA_SITE_VECTOR) *lanes_of(site) = access->lanes;
    }
    __atomic_store_n(&run->sites[r->id], site, __ATOMIC_RELEASE);
}

const bina_site *bina_make_site(const bina_batch *batch, const uint64_t *word) {
    request r = {batch->run, (uint32_t)*word << 1 >> 7};
    with_lock(r.run, make_site, &r);
    if (!r.run->sites[r.id]) note_partial(r.run, "some events were damaged");
    return r.run->sites[r.id];
}

unsigned bina_lanes(const bina_event *event, uint64_t addresses[BINA_MAX_SPANS]) {
    const lane_layout lanes = *lanes_of(event->site);
    const unsigned size = event->site->accesses->size;
    const uint64_t base = event->values[0], *indices = event->values + 2;
    uint64_t bits = event->values[1] & UINT64_MAX >> (64u - lanes.count) % 64, *next = addresses;
    if (lanes.packed) {
        for (uint64_t address = base; bits; bits &= bits - 1, address += size) *next++ = address;
    } else if (!lanes.index_size) {
        for (; bits; bits &= bits - 1) *next++ = base + (uint64_t)__builtin_ctzll(bits) * size;
    } else if (lanes.index_size == 8) {
        for (; bits; bits &= bits - 1) *next++ = base + indices[__builtin_ctzll(bits)] * lanes.scale;
    } else {
        for (; bits; bits &= bits - 1)
            *next++ = base + (uint64_t)((const int32_t *)indices)[__builtin_ctzll(bits)] * lanes.scale;
    }
    return (unsigned)(next - addresses);
}

static unsigned vector_spans(const bina_event *event, bina_span *spans) {
    uint64_t addresses[BINA_MAX_SPANS];
    const bina_site_access *access = event->site->accesses;
    const unsigned count = bina_lanes(event, addresses);
    for (unsigned i = 0; i < count; i++) spans[i] = (bina_span){addresses[i], access->size, access};
    return count;
}

/* The values are each operand's address before the instruction, then each one's after it. */
static unsigned string_spans(const bina_event *event, bina_span *spans) {
    const bina_site *site = event->site;
    unsigned count = 0;
    for (unsigned i = 0; i < site->access_count; i++) {
        uint64_t before = event->values[i], after = event->values[site->access_count + i];
        if (after > before) spans[count++] = (bina_span){before, after - before, &site->accesses[i]};
        if (after < before)
            spans[count++] = (bina_span){after + site->accesses[i].size, before - after, &site->accesses[i], true};
    }
    return count;
}

unsigned bina_spans(const bina_event *event, bina_span spans[BINA_MAX_SPANS]) {
    const bina_site *site = event->site;
    if (site->kind == BINA_SITE_VECTOR) return vector_spans(event, spans);
    if (site->kind == BINA_SITE_STRING) return string_spans(event, spans);
    for (unsigned i = 0; i < site->access_count; i++)
        spans[i] = (bina_span){event->values[i], site->accesses[i].size, &site->accesses[i]};
    return site->access_count;
}
