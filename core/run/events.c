/* Turns the manifest's sites into the ones that consumers see, and reads the events whose values are no addresses. */
#include "run/run.h"

typedef struct {
    bina_run *run;
    uint32_t id;
} request;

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
    bina_site *site = arena_alloc(&run->site_memory, 1, sizeof *site + stored->access_count * sizeof *site->accesses);
    *site = (bina_site){run->site_count++,
                        stored->kind,
                        stored->flags,
                        stored->access_count,
                        stored->insn_count,
                        stored->size,
                        stored->kind >= BINA_SITE_RECORD ? stored->detail : 0,
                        stored->stack_loads,
                        stored->stack_stores,
                        {},
                        m->low + stored->address,
                        m->low + stored->block,
                        m->low + stored->function,
                        stored->loop == BINA_NONE ? 0 : m->low + stored->loop,
                        &owner->public};
    for (unsigned i = 0; i < stored->access_count; i++) {
        const stored_access *access = MANIFEST_TABLE(m, stored_access, TABLE_ACCESSES) + stored->detail + i;
        site->accesses[i] =
            (bina_site_access){site->address + access->insn, run->access_count++, access->size, access->flags};
        site->lanes = access->lanes;
    }
    __atomic_store_n(&run->sites[r->id], site, __ATOMIC_RELEASE);
}

const bina_site *bina_make_site(const bina_batch *batch, const uint64_t *word) {
    request r = {batch->run, (uint32_t)*word << 1 >> 7};
    with_lock(r.run, make_site, &r);
    if (!r.run->sites[r.id]) note_partial(r.run, "some events were damaged");
    return r.run->sites[r.id];
}

static unsigned vector_spans(const bina_event *event, bina_span *spans) {
    const bina_site_access *access = event->site->accesses;
    unsigned count = 0;
    uint64_t address;
    for (bina_lanes lanes = bina_lanes_of(event); bina_next_lane(&lanes, &address);)
        spans[count++] = (bina_span){address, access->size, access};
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
