/* Finds strides, split accesses and dependences through memory, by running the integer code on made-up inputs.
 *
 * Every unknown value is a hash of what it came from, and a multiple of the page size. So addresses that are related
 * in every run are related in this one, unrelated ones lie far apart, and each array starts on a cache line. */
#include "engine.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    GENERAL = 16,
    CELLS = 64,
    RUNS = 4,
    MAX_PRELUDE = 48,
    PERIOD = 16,
    MAX_DISTANCE = 64,
    MAX_OPEN_LINES = 16,
    MAX_STORES_SEARCHED = 256
};

typedef struct machine {
    const bina_isa *isa;
    uint64_t regs[GENERAL];
    struct {
        uint64_t address, value;
    } cells[CELLS];
} machine;

static uint64_t unknown(uint64_t seed) {
    seed = (seed ^ seed >> 29) * 0xbf58476d1ce4e5b9u + 1;
    return ((seed ^ seed >> 32) * 0x94d049bb133111ebu) >> 24 << 12;
}

static uint64_t address_of(const machine *m, const bina_operand *operand) {
    uint64_t address = (uint64_t)operand->value + (operand->segment ? unknown(operand->segment) : 0);
    if (operand->base < GENERAL) address += m->regs[operand->base];
    if (operand->index < GENERAL) address += m->regs[operand->index] * operand->scale;
    return address;
}

static size_t cell_of(uint64_t address) { return (address / 4 + address / 4096) % CELLS; }

static uint64_t get(const machine *m, const bina_operand *operand) {
    if (operand->kind == BINA_REGISTER) return operand->reg < GENERAL ? m->regs[operand->reg] : 0;
    if (operand->kind != BINA_MEMORY && operand->kind != BINA_ADDRESS) return (uint64_t)operand->value;
    uint64_t address = address_of(m, operand);
    if (operand->kind == BINA_ADDRESS) return address;
    return m->cells[cell_of(address)].address == address ? m->cells[cell_of(address)].value : unknown(address);
}

static void put(machine *m, const bina_operand *operand, uint64_t value) {
    if (operand->kind == BINA_REGISTER && operand->reg < GENERAL) m->regs[operand->reg] = value;
    if (operand->kind != BINA_MEMORY) return;
    uint64_t address = address_of(m, operand);
    m->cells[cell_of(address)].address = address;
    m->cells[cell_of(address)].value = value;
}

/* The result of the instructions that compute addresses. Widths are ignored, since counters do not wrap. */
static bool compute(const machine *m, const bina_op *op, const char *name, uint64_t *result) {
    const bina_operand *o = op->operands;
    int last = op->visible_count ? op->visible_count - 1 : op->operand_count - 1;
    if (last < 0 || op->flags & BINA_OP_SIMD) return false;
    uint64_t right = get(m, &o[last]), left = last ? get(m, &o[last - 1]) : right;
    switch (op->class_) {
    case BINA_CLASS_MOVE: *result = right; return !strncmp(name, "mov", 3) || !strcmp(name, "cdqe");
    case BINA_CLASS_MUL: *result = left * right; return op->visible_count > 1 && name[0] == 'i';
    case BINA_CLASS_SHIFT: *result = left << (right & 63); return !strncmp(name, "shl", 3) && name[3] != 'd';
    case BINA_CLASS_LOGIC: *result = left & right; return !strcmp(name, "and") && (int64_t)right < 0;
    case BINA_CLASS_ADD: break;
    default: return false;
    }
    switch (name[0]) {
    case 'l': *result = right; return true;
    case 'a': *result = left + right; return !strcmp(name, "add");
    case 's': *result = left - right; return !strcmp(name, "sub");
    case 'i': *result = right + 1; return true;
    case 'd': *result = right - 1; return true;
    case 'n': *result = -right; return true;
    default: return false;
    }
}

static void move_stack(machine *m, const bina_op *op, const char *name) {
    uint64_t *top = &m->regs[m->isa->stack_pointer];
    if (name[1] == 'u') {
        *top -= 8;
    } else if (name[1] == 'o') {
        if (op->visible_count) put(m, &op->operands[0], unknown(*top));
        *top += 8;
    }
}

/* `salt` differs from run to run, for values that come from registers that are not followed. */
static void execute(machine *m, const bina_op *op, const char *name, uint64_t salt) {
    bina_regs written = op->writes & m->isa->general;
    uint64_t result = 0;
    if (op->class_ == BINA_CLASS_CALL) written = BINA_REG(m->isa->result); /* code reads no other that it clobbers */
    if (!written && (!(op->flags & BINA_OP_STORE) || op->flags & BINA_OP_SIMD)) return;
    if (op->class_ == BINA_CLASS_STACK) return move_stack(m, op, name);
    if (op->flags & BINA_OP_ZERO_IDIOM || compute(m, op, name, &result)) return put(m, &op->operands[0], result);
    uint64_t seed = op->mnemonic + (op->reads & ~m->isa->general || op->class_ == BINA_CLASS_CALL ? salt : 0);
    for (int i = 0; i < op->operand_count; i++)
        if (op->operands[i].flags & BINA_READ || op->operands[i].kind == BINA_IMMEDIATE)
            seed = unknown(seed + get(m, &op->operands[i]));
    if (op->flags & BINA_OP_STORE) put(m, &op->operands[0], unknown(seed));
    for (; written; written &= written - 1)
        m->regs[__builtin_ctzll(written)] = unknown(seed + (uint64_t)__builtin_ctzll(written));
}

/* The first run only settles registers that trail others. The next three give the stride. */
static void observe(const machine *m, const step *s, reference *r, int run) {
    if (r->operand < 0 || !run) return;
    uint64_t address = address_of(m, &s->op.operands[r->operand]);
    if (run == 1) r->address = address;
    if (run == 2) r->stride = (int64_t)(address - r->address);
    if (run < 3) return;
    r->regular = address == r->address + 2 * (uint64_t)r->stride && r->lanes == 1;
    if (r->regular) r->address -= (uint64_t)r->stride;
}

/* Runs the loop's dominators, which tell how its pointers relate and how they are aligned. It starts no earlier than
 * the loop around it, whose first iteration would make values look equal that are not. */
static void run_prelude(const engine *e, machine *m) {
    const bina_cfg *cfg = e->loop->cfg;
    uint32_t insns[MAX_PRELUDE], count = 0;
    for (uint32_t block = cfg->blocks[e->loop->header].idom;
         block != BINA_NONE && cfg->blocks[block].loop == e->loop->parent && count < MAX_PRELUDE;
         block = cfg->blocks[block].idom)
        for (uint32_t i = cfg->blocks[block].insn_count; i-- && count < MAX_PRELUDE;) {
            const bina_insn *insn = &cfg->insns[cfg->blocks[block].first_insn + i];
            if (insn->flow != BINA_FLOW_BRANCH && insn->flow != BINA_FLOW_JUMP)
                insns[count++] = (uint32_t)(insn - cfg->insns);
        }
    while (count--) {
        bina_op op;
        bina_decode_at(cfg->function->binary, cfg->insns[insns[count]].address, &op);
        execute(m, &op, bina_mnemonic_name(e->isa, op.mnemonic), op.address);
    }
}

static machine entry_state(engine *e) {
    machine *kept = reserve(e, ENTRY, sizeof *kept), m = {.isa = e->isa};
    bool needed = e->loop && !e->aligned;
    if (needed && e->entered) return *kept;
    for (int i = 0; i < GENERAL; i++) m.regs[i] = unknown((uint64_t)i + 1);
    if (!needed) return m;
    run_prelude(e, &m);
    e->entered = true;
    return *kept = m;
}

static void run_body(engine *e) {
    machine m = entry_state(e);
    uint64_t salt = GENERAL + 1;
    for (int run = 0; run < RUNS; run++)
        for (step *s = e->steps; s < e->steps + e->step_count; s++) {
            observe(&m, s, &s->load, run);
            observe(&m, s, &s->store, run);
            execute(&m, &s->op, s->name, salt++);
        }
}

/* Frames and unknown places are taken to be aligned as the access needs. */
static void judge_alignment(const engine *e, const step *s, reference *r) {
    bool trusted = r->regular && !e->aligned && r->size >= 16 && (r->stride || e->unrolled);
    r->alignment = r->size & (r->size - 1) || !r->size ? LINE : (uint64_t)r->size;
    if (trusted && (r->address | (uint64_t)r->stride) % r->alignment && !strstr(s->name, "mova") &&
        !strstr(s->name, "dqa"))
        r->alignment = 1;
}

static uint64_t placed(const reference *r, int iteration) {
    uint64_t address = r->address + (uint64_t)r->stride * (uint64_t)iteration;
    return (r->regular ? address : unknown(address + (uint64_t)iteration)) & -r->alignment;
}

static float split_share(const reference *r) {
    int splits = 0;
    for (int i = 0; r->alignment == 1 && r->size > 1 && r->size <= LINE && i < PERIOD; i++)
        splits += (int)(placed(r, i) % LINE) + r->size > LINE;
    return (float)splits / PERIOD;
}

/* Stores reach the cache in order, a chunk at a time. Two in a row may go together if they share a chunk. */
static double commit_in_pairs(const engine *e, const int *stores, int count) {
    uint64_t chunk = (uint64_t)e->core.store_chunk > 32 ? LINE : 32, open = 1;
    int cycles = 0;
    for (int i = 0; i < PERIOD; i++)
        for (int k = 0; k < count; k++) {
            const reference *r = &e->steps[stores[k]].store;
            uint64_t address = placed(r, i), size = (uint64_t)(r->size < LINE ? r->size : LINE);
            uint64_t first = address & -chunk, last = (address + size - 1) & -chunk;
            bool whole = first == last, joins = first == open && (whole || e->core.joins_split_stores);
            bool stays_open = whole ? !joins : e->core.joins_split_stores;
            cycles += (1 + !whole + (last - first > chunk) - joins) * r->lanes;
            open = stays_open && e->core.stores_per_cycle > 1 ? last : 1;
        }
    return (double)cycles / PERIOD;
}

/* Zen 5 keeps its latest lines open, and any two stores to them go together. It opens one more each cycle. */
static double commit_to_open_lines(const engine *e, const int *stores, int count) {
    uint64_t open[MAX_OPEN_LINES] = {};
    int pieces = 0, opened = 0;
    for (int i = 0; i < PERIOD; i++)
        for (int k = 0; k < count; k++) {
            const reference *r = &e->steps[stores[k]].store;
            uint64_t address = placed(r, i), last = (address + (uint64_t)(r->size < LINE ? r->size : LINE) - 1) / LINE;
            for (uint64_t line = address / LINE; line <= last; line++, pieces += r->lanes) {
                int at = 0;
                while (at < e->core.open_lines && open[at] != line) at++;
                if (at == e->core.open_lines) open[opened++ % e->core.open_lines] = line;
            }
        }
    return fmax(opened, (double)pieces / e->core.stores_per_cycle) / PERIOD;
}

static bool overlaps(int64_t gap, const reference *load, const reference *store) {
    return gap > -load->size && gap < store->size;
}

/* The least number of iterations after which a load reads what a store wrote, or -1. Sets the load's offset in it. */
static int distance_between(const reference *load, const reference *store, int least, int64_t *offset) {
    int64_t gap = (int64_t)(load->address - store->address), stride = load->stride;
    if (stride != store->stride || load->regular != store->regular || load->lanes > 1 || store->lanes > 1) return -1;
    if (!load->regular || !stride) {
        *offset = gap;
        return overlaps(gap, load, store) && (load->regular || !least) ? least : -1;
    }
    if (gap < -(1 << 24) || gap > 1 << 24 || stride < -(1 << 24) || stride > 1 << 24) {
        *offset = (int64_t)((uint64_t)gap + (uint64_t)stride * (uint64_t)least);
        return overlaps(*offset, load, store) ? least : -1;
    }
    int64_t first = (stride > 0 ? -load->size - gap : store->size - gap) / stride;
    for (int64_t d = first > least ? first : least, tries = 0; tries < 2 && d <= MAX_DISTANCE; d++, tries++)
        if (overlaps(*offset = gap + d * stride, load, store)) return (int)d;
    return -1;
}

/* Looks back from a load for the latest store that it overlaps. `next` counts the stores that come before it. */
static void find_source(engine *e, step *s, const int *stores, int count, int next) {
    for (int back = 1; back <= count && back <= MAX_STORES_SEARCHED && s->distance; back++) {
        const step *store = &e->steps[stores[(next - back + count) % count]];
        int64_t offset;
        int distance = distance_between(&s->load, &store->store, back > next, &offset);
        int age = distance - (back > next); /* in whole iterations, so that the nearest store wins a tie */
        if (distance < 0 || (s->source >= 0 && age >= s->distance - (&e->steps[s->source] >= s))) continue;
        s->source = (int)(store - e->steps);
        s->distance = distance;
        s->stalls = offset < 0 || offset + s->load.size > store->store.size;
    }
}

void trace_addresses(engine *e) {
    run_body(e);
    int *stores = reserve(e, SCRATCH, (size_t)e->step_count * sizeof *stores), count = 0, next = 0;
    for (int i = 0; i < e->step_count; i++)
        if (step_stores(&e->steps[i])) stores[count++] = i;
    for (step *s = e->steps; s < e->steps + e->step_count; s++) {
        s->source = s->distance = -1;
        s->stalls = false;
        if (step_loads(s)) judge_alignment(e, s, &s->load);
        if (step_stores(s)) judge_alignment(e, s, &s->store);
        s->load.split = step_loads(s) ? split_share(&s->load) : 0;
        e->split_stores += step_stores(s) ? split_share(&s->store) : 0;
        if (step_loads(s) && !e->aligned) find_source(e, s, stores, count, next);
        next += step_stores(s);
    }
    e->commit_cycles = (e->core.open_lines ? commit_to_open_lines : commit_in_pairs)(e, stores, count);
}
