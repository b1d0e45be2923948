/* From a thread's events to stretches of code, cut into intervals. */
#include "mica.h"

#include <stdlib.h>

enum { OBJECT_BITS = 40 };

typedef struct site_code {
    piece whole;
    piece *singles;  /* each instruction alone, for when an interval ends among them */
    uint32_t branch; /* the number of the conditional branch that ends it, or BINA_NONE */
    uint64_t next;   /* the address after it */
} site_code;

typedef struct unpacker {
    mica *owner;
    const bina_thread *thread;
    stretch part;
    LIST(site_code *) sites;
    LIST(piece *) active;       /* in this interval */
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
    uint32_t count = binary ? site->insn_count : 0;
    site_code *code = pool_take(&self->pool, sizeof *code);
    instruction *insns = pool_take(&self->pool, count * sizeof *insns);
    bina_op op = {.address = site->address};
    pthread_mutex_lock(&self->owner->lock);
    for (uint32_t i = 0; i < count; i++) {
        bina_decode_at(binary, op.address + op.size, &op);
        insns[i] = describe(&self->owner->classifier, &self->owner->settings, binary->isa, &op);
        insns[i].address = ((uint64_t)site->object->index << OBJECT_BITS) + op.address;
        insns[i].accesses_vary = site->kind != BINA_SITE_CODE;
        for (unsigned k = 0; k < site->access_count; k++) insns[i].accesses += site->accesses[k].insn == op.address;
    }
    pthread_mutex_unlock(&self->owner->lock);
    *code = (site_code){{insns, count},
                        nullptr,
                        count && insns[count - 1].is_branch ? self->branch_count++ : BINA_NONE,
                        site->address + site->size};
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
        piece *ran = *each;
        for (const instruction *insn = ran->insns; insn < ran->insns + ran->count; insn++) {
            count_mix(self->owner, insn, ran->runs, into);
            memory_note_code(self->memory, insn);
        }
        registers_count(ran, into);
        ran->runs = 0;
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

static inline void add_access(stretch *part, const bina_site_access *from, uint64_t address) {
    part->accesses[part->access_count++] =
        (memory_access){address, from->index, from->size ? from->size : 1, from->flags % 4};
}

/* The caller adds its accesses next. `counted` of its instructions count toward the interval. */
static inline void add_step(unpacker *self, piece *ran, uint32_t accesses, uint32_t counted) {
    if (UNLIKELY(counted && self->once == self->owner->settings.interval)) end_interval(self);
    if (UNLIKELY(self->part.step_count == STRETCH || self->part.access_count > 3 * (size_t)STRETCH)) analyse(self);
    if (UNLIKELY(!ran->runs++)) APPEND(self->active, ran);
    self->once += counted;
    self->part.steps[self->part.step_count++] = (step){ran, accesses};
}

static void add_one_by_one(unpacker *self, site_code *code, const bina_event *event) {
    if (!code->singles) code->singles = pool_take(&self->pool, code->whole.count * sizeof(piece));
    for (uint32_t i = 0, next = 0; i < code->whole.count; i++) {
        piece *single = &code->singles[i];
        single->insns = &code->whole.insns[i];
        single->count = 1;
        add_step(self, single, single->insns->accesses, 1);
        for (uint32_t k = 0; k < single->insns->accesses; k++, next++)
            add_access(&self->part, &event->site->accesses[next], event->values[next]);
    }
}

static inline void add_code(unpacker *self, site_code *code, const bina_event *event) {
    if (UNLIKELY(self->owner->settings.interval - self->once < code->whole.count))
        return add_one_by_one(self, code, event);
    add_step(self, &code->whole, event->count, code->whole.count);
    for (unsigned i = 0; i < event->count; i++) add_access(&self->part, &event->site->accesses[i], event->values[i]);
}

/* Every turn of a rep is an instruction. A gather is one, with an access for each lane. */
static void add_spans(unpacker *self, site_code *code, const bina_event *event) {
    bina_span spans[BINA_MAX_SPANS];
    unsigned count = bina_spans(event, spans);
    bool repeats = event->site->kind == BINA_SITE_STRING;
    uint64_t turns = repeats && count ? spans[0].size / spans[0].access->size : 1;
    for (uint64_t turn = 0; turn < turns; turn++) {
        add_step(self, &code->whole, count, !turn && (count || !repeats));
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
        site_code *code = LIKELY(site->index < self->sites.capacity) ? self->sites.at[site->index] : nullptr;
        if (UNLIKELY(!code)) code = prepare(self, site);
        if (UNLIKELY(!code->whole.count)) continue;
        if (self->undecided)
            self->part.branches[self->part.branch_count++] =
                (branch){self->undecided->branch, site->address != self->undecided->next};
        if (LIKELY(site->kind == BINA_SITE_CODE)) {
            add_code(self, code, &event);
        } else {
            add_spans(self, code, &event);
        }
        self->undecided = code->branch != BINA_NONE ? code : nullptr;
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
    registers_free(self->registers);
    free(self->sites.at);
    free(self->active.at);
    pool_free(&self->pool);
    free(self);
}
