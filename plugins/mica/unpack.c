/* From a thread's events to stretches of instructions, cut into intervals. */
#include "mica.h"

#include <stdlib.h>
#include <string.h>

enum { OBJECT_BITS = 40 };

typedef struct site_code {
    instruction *insns;
    uint64_t runs;  /* whole ones, in this interval */
    bool is_active; /* it has run in this interval, if only in part */
    uint32_t count;
    uint32_t branch; /* the number of the conditional branch that ends it, or BINA_NONE */
    uint64_t next;   /* the address after it */
    step steps[];
} site_code;

typedef struct unpacker {
    mica *owner;
    const bina_thread *thread;
    stretch part;
    LIST(site_code *) sites;
    LIST(site_code *) active;
    const site_code *undecided; /* its branch's outcome shows at the next event */
    uint32_t branch_count;
    uint64_t once; /* instructions in this interval, with a rep as one */
    struct ilp *ilp;
    struct ppm *ppm;
    struct registers *registers;
    struct memory *memory;
    pool pool;
} unpacker;

static site_code *prepare(unpacker *self, const bina_site *site) {
    const bina_binary *binary = bina_object_binary(site->object);
    site_code *code = pool_take(&self->pool, sizeof *code + site->insn_count * sizeof(step));
    instruction *insns = pool_take(&self->pool, site->insn_count * sizeof *insns);
    *code = (site_code){insns, .count = binary ? site->insn_count : 0, .branch = BINA_NONE,
                        .next = site->address + site->size};
    bina_op op = {.address = site->address};
    pthread_mutex_lock(&self->owner->lock);
    for (uint32_t i = 0; i < code->count; i++) {
        bina_decode_at(binary, op.address + op.size, &op);
        insns[i] = describe(&self->owner->classifier, &self->owner->settings, binary->isa, &op);
        insns[i].address = ((uint64_t)site->object->index << OBJECT_BITS) + op.address;
        code->steps[i].insn = &insns[i];
        for (unsigned k = 0; k < site->access_count; k++)
            code->steps[i].accesses += site->accesses[k].insn == op.address;
    }
    pthread_mutex_unlock(&self->owner->lock);
    if (code->count && insns[code->count - 1].is_branch) code->branch = self->branch_count++;
    RESERVE(self->sites, site->index + (size_t)1);
    return self->sites.at[site->index] = code;
}

static void analyse(unpacker *self) {
    unsigned wanted = self->owner->settings.analyses;
    if (wanted & ILP) ilp_run(self->ilp, &self->part);
    if (wanted & PPM) ppm_run(self->ppm, &self->part);
    if (wanted & REGISTERS) registers_run(self->registers, &self->part);
    memory_run(self->memory, &self->part);
    self->part.step_count = self->part.access_count = self->part.branch_count = 0;
}

static void count_code(unpacker *self, row *into) {
    EACH(each, self->active) {
        for (instruction *insn = (*each)->insns; insn < (*each)->insns + (*each)->count; insn++) {
            insn->runs += (*each)->runs;
            if (insn->runs) count_mix(self->owner, insn, into);
            if (insn->runs) memory_note_code(self->memory, insn);
            insn->runs = 0;
        }
        (*each)->runs = (*each)->is_active = 0;
    }
    self->active.count = 0;
}

static void end_interval(unpacker *self) {
    interval made = {self->thread->number, self->thread->process->pid, {.once = self->once}};
    analyse(self);
    ilp_finish(self->ilp, &made.row);
    ppm_finish(self->ppm, &made.row);
    registers_finish(self->registers, &made.row);
    pthread_mutex_lock(&self->owner->lock);
    count_code(self, &made.row);
    memory_finish(self->memory, &made.row, self->owner->ever);
    APPEND(self->owner->intervals, made);
    pthread_mutex_unlock(&self->owner->lock);
    self->once = 0;
}

static inline void activate(unpacker *self, site_code *code) {
    if (UNLIKELY(!code->is_active)) APPEND(self->active, code);
    code->is_active = true;
}

static inline void add_access(stretch *part, const bina_site_access *from, uint64_t address) {
    part->accesses[part->access_count++] =
        (memory_access){address, from->index, from->size ? from->size : 1, from->flags % 4};
}

/* One instruction, whose accesses the caller adds next. `counts` is false for the later turns of a rep. */
static void add_step(unpacker *self, site_code *code, uint32_t index, uint32_t accesses, bool counts) {
    if (counts && self->once == self->owner->settings.interval) end_interval(self);
    if (self->part.step_count == STRETCH || self->part.access_count > 3 * (size_t)STRETCH) analyse(self);
    activate(self, code);
    code->insns[index].runs++;
    self->once += counts;
    self->part.steps[self->part.step_count++] = (step){&code->insns[index], accesses};
}

static void add_code(unpacker *self, site_code *code, const bina_event *event) {
    stretch *part = &self->part;
    const bina_site_access *accesses = event->site->accesses;
    if (UNLIKELY(part->step_count + code->count > STRETCH || part->access_count > 3 * (size_t)STRETCH)) analyse(self);
    if (UNLIKELY(code->count > STRETCH || self->owner->settings.interval - self->once < code->count)) {
        for (uint32_t i = 0, next = 0; i < code->count; i++) {
            add_step(self, code, i, code->steps[i].accesses, true);
            for (uint32_t k = 0; k < code->steps[i].accesses; k++, next++)
                add_access(part, &accesses[next], event->values[next]);
        }
        return;
    }
    activate(self, code);
    code->runs++;
    self->once += code->count;
    memcpy(part->steps + part->step_count, code->steps, code->count * sizeof(step));
    part->step_count += code->count;
    for (unsigned i = 0; i < event->count; i++) add_access(part, &accesses[i], event->values[i]);
}

/* Every turn of a rep is an instruction. A gather is one, with an access for each lane. */
static void add_spans(unpacker *self, site_code *code, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    unsigned count = bina_spans(event, spans);
    bool repeats = event->site->kind == BINA_SITE_STRING;
    uint64_t turns = repeats && count ? spans[0].size / spans[0].access->size : 1;
    for (uint64_t turn = 0; turn < turns; turn++) {
        add_step(self, code, 0, count, !turn && (count || !repeats));
        for (const bina_span *each = spans; each < spans + count; each++)
            add_access(&self->part, each->access,
                       each->address + (each->descending ? turns - 1 - turn : turn) * each->access->size);
    }
}

void unpack_batch(void *owner, void *state, const bina_batch *batch) {
    unpacker *self = state;
    for (bina_event event = bina_events(batch); bina_next_event(batch, &event);) {
        const bina_site *site = event.site;
        if (UNLIKELY(site->kind >= BINA_SITE_RECORD)) continue;
        site_code *code = LIKELY(site->index < self->sites.capacity) ? self->sites.at[site->index] : NULL;
        if (UNLIKELY(!code)) code = prepare(self, site);
        if (UNLIKELY(!code->count)) continue;
        if (self->undecided)
            self->part.branches[self->part.branch_count++] =
                (branch){self->undecided->branch, site->address != self->undecided->next};
        if (LIKELY(site->kind == BINA_SITE_CODE)) {
            add_code(self, code, &event);
        } else {
            add_spans(self, code, &event);
        }
        self->undecided = code->branch != BINA_NONE ? code : NULL;
    }
}

void *start_thread(void *owner, const bina_thread *thread) {
    unpacker *self = zeroed(1, sizeof *self);
    self->owner = owner;
    self->thread = thread;
    self->ilp = ilp_new(&self->owner->settings);
    self->ppm = ppm_new();
    self->registers = registers_new();
    self->memory = memory_new(&self->owner->settings);
    return self;
}

void end_thread(void *owner, void *state, const bina_thread *thread) {
    unpacker *self = state;
    end_interval(self);
    ilp_free(self->ilp);
    ppm_free(self->ppm);
    memory_free(self->memory);
    free(self->registers);
    free(self->sites.at);
    free(self->active.at);
    pool_free(&self->pool);
    free(self);
}
