/* Turns instructions into uops and dependences, as the decoders and the renamer do. */
#include "engine.h"

#include <string.h>

enum { X87_FILE = 62, OTHER_STATE = 63, X87_DEPTH = 8, MAX_NODES_PER_STEP = 8, FOLD_LIMIT = 1024, MAX_STORE_RUN = 64 };
enum { BYPASS_REACH = 12 };

static bool has_operand(const bina_op *op, bina_operand_kind kind) {
    for (int i = 0; i < op->visible_count; i++)
        if (op->operands[i].kind == kind) return true;
    return false;
}

static const bina_operand *memory_of(const step *s) {
    return step_loads(s)    ? &s->op.operands[s->load.operand]
           : step_stores(s) ? &s->op.operands[s->store.operand]
                            : nullptr;
}

/* One uop has no room for both an immediate and an address that is relative to the program counter. */
static bool is_crowded(const step *s) {
    return memory_of(s) && memory_of(s)->flags & BINA_PC_RELATIVE && s->op.immediate_size;
}

static bool fuses(const engine *e, const step *first, const step *jump) {
    unsigned traits = first->cost->traits;
    if (jump->op.flow != BINA_FLOW_BRANCH || !(jump->op.reads & e->isa->flags) || step_stores(first)) return false;
    if (step_loads(first) && (has_operand(&first->op, BINA_IMMEDIATE) || memory_of(first)->flags & BINA_PC_RELATIVE))
        return false;
    if (!e->unrolled && jump->op.address % LINE == 0) return false;
    char condition = jump->name[1 + (jump->name[1] == 'n')];
    return traits & FUSES || (traits & FUSES_ARITHMETIC && strchr("zlb", condition)) ||
           (traits & FUSES_COUNT && strchr("zl", condition));
}

static bool is_eliminated(const step *s) {
    const bina_operand *o = s->op.operands;
    if (step_loads(s) || step_stores(s) || s->op.flags & BINA_OP_MASKED) return false;
    int last = s->op.visible_count - 1;
    if (s->cost->traits & FOLDS && last >= 0)
        return o[last].kind == BINA_REGISTER || (o[last].value > -FOLD_LIMIT && o[last].value < FOLD_LIMIT);
    return s->cost->traits & ELIMINATED && last > 0 && o[0].reg != o[last].reg;
}

/* With an indexed address, only a two-operand instruction that updates its first keeps its load fused at issue. */
static bool unlaminates(const step *s) {
    const bina_operand *memory = memory_of(s), *first = &s->op.operands[0];
    if (!step_loads(s) || memory->index == BINA_NO_REG || !s->cost->issued || s->load.lanes > 1) return false;
    if (step_stores(s)) return true;
    return s->op.encoding != BINA_LEGACY || s->op.visible_count != 2 || first->kind != BINA_REGISTER ||
           (first->flags & (BINA_READ | BINA_WRITE)) != (BINA_READ | BINA_WRITE);
}

static void count_slots(const engine *e, step *s) {
    const cost *c = s->cost;
    s->slots = s->decoded = c->slots >= 0 && !s->idiom ? c->slots : 1;
    if (!s->slots && (step_loads(s) || step_stores(s))) s->slots = s->decoded = 1;
    if (e->core.macro_ops || e->core.in_order || s->idiom) return;
    if (c->slots < 0) {
        bool apart = step_loads(s) && c->issued && s->op.flags & BINA_OP_SIMD && s->op.immediate_size;
        int uops = c->issued + (step_loads(s) && (!c->issued || apart)) + step_stores(s) + is_crowded(s);
        s->slots = s->decoded = uops ? uops : 1;
        if (apart) return;
    }
    s->slots += unlaminates(s);
}

static int add_node(engine *e, step *s, role what, const cost *c, float share, float latency) {
    e->nodes[e->node_count] = (node){c && c->kinds ? c : nullptr, share, latency, what, (int)(s - e->steps), 0, 0, 0};
    s->node_count++;
    return e->node_count++;
}

static float load_latency(const engine *e, const step *s) {
    const bina_operand *m = &s->op.operands[s->load.operand];
    bool complex = m->index != BINA_NO_REG && (m->scale > 1 || (m->value && m->base != BINA_NO_REG));
    return e->core.load[s->load.width]->latency + (complex ? (float)e->core.complex_address : 0);
}

static void add_compute(engine *e, step *s, const step *next) {
    const cost *c = s->cost;
    bool free = s->eliminated || (s->idiom && c->traits & ZERO_IDIOM) || s->decoded == 0;
    if (s->fused)
        c = e->core.branch[next->taken];
    else if (s->op.flow == BINA_FLOW_BRANCH && s->op.reads & e->isa->flags && c->issued == 1)
        c = e->core.branch[s->taken];
    s->result = add_node(e, s, ROLE_COMPUTE, free ? nullptr : c, 1, free ? 0 : s->cost->latency);
}

/* Whether this is the second, fourth... of the vector stores since the last load. */
static bool is_second_store(const engine *e, const step *s) {
    int count = 0;
    if (!step_stores(s) || s->store.width < WIDTH_X) return false;
    for (int i = (int)(s - e->steps); i >= 0 && !step_loads(&e->steps[i]) && count < MAX_STORE_RUN; i--)
        count += step_stores(&e->steps[i]) && e->steps[i].store.width >= WIDTH_X;
    return count && count % 2 == 0;
}

/* Whether an FMA must read all three inputs from the register file: none comes from a load or a multiplier just before.
 */
static bool reads_three(const engine *e, const step *s) {
    if (s->op.class_ != BINA_CLASS_FMA || step_loads(s)) return false;
    bina_regs inputs = s->op.reads;
    for (int back = 1; back <= BYPASS_REACH && back <= e->step_count; back++) {
        const bina_op *before = &e->steps[(s - e->steps - back + e->step_count) % e->step_count].op;
        if (before->writes & inputs & e->isa->vector &&
            (before->class_ == BINA_CLASS_FMA || before->class_ == BINA_CLASS_MUL))
            return false;
        inputs &= ~before->kills;
    }
    return true;
}

static void add_nodes(engine *e, step *s, bool syncs) {
    const core *c = &e->core;
    s->first_node = e->node_count;
    s->node_count = 0;
    if (step_loads(s))
        add_node(e, s, ROLE_LOAD, c->load[s->load.width], (float)s->load.lanes + s->load.split, load_latency(e, s));
    add_compute(e, s, s + 1);
    if (step_stores(s)) {
        bool indexed = s->op.operands[s->store.operand].index != BINA_NO_REG;
        add_node(e, s, ROLE_STORE, c->store[s->store.width], (float)s->store.lanes, 1);
        add_node(e, s, ROLE_ADDRESS, c->address[indexed], (float)s->store.lanes, 1);
    }
    /* A load from a scattered address often meets another in a bank of the cache, and is sent again. */
    if (step_loads(s) && !s->load.regular && s->load.lanes == 1 && c->bank_conflicts)
        add_node(e, s, ROLE_EXTRA, c->address[0], (float)c->bank_conflicts / 100, 0);
    /* Two vector stores in one cycle take the place of a vector load. */
    if (c->store_conflicts && is_second_store(e, s))
        add_node(e, s, ROLE_EXTRA, c->load[s->store.width], (float)c->store_conflicts / 100, 0);
    /* The register file's port for a third input is that of the store pipe. */
    if (c->fma_conflicts && reads_three(e, s))
        add_node(e, s, ROLE_EXTRA, c->store[WIDTH_X], (float)c->fma_conflicts / 100, 0);
    if (s->op.flags & BINA_OP_ATOMIC) add_node(e, s, ROLE_EXTRA, c->lock, 1, c->lock->latency);
    if (syncs && c->stack_sync->kinds) {
        add_node(e, s, ROLE_EXTRA, c->stack_sync, 1, 1);
        s->slots++;
    }
}

static bool uses_stack_engine(const step *s) {
    return (s->op.class_ == BINA_CLASS_STACK && s->name[0] == 'p') || s->op.class_ == BINA_CLASS_CALL ||
           s->op.class_ == BINA_CLASS_RETURN;
}

/* The front end keeps the offset of pushes and pops, and folds it in with a uop when the pointer is next named. */
static bool needs_sync(const engine *e, const step *s, int *offset) {
    bool named = (s->op.reads | s->op.writes) & BINA_REG(e->isa->stack_pointer), pending = *offset;
    if (uses_stack_engine(s)) {
        *offset += s->op.class_ == BINA_CLASS_CALL ? 0 : step_stores(s) ? -1 : 1;
        return false;
    }
    if (named) *offset = 0;
    return named && pending && s->op.reads & BINA_REG(e->isa->stack_pointer);
}

/* While 512-bit uops are in flight, Intel's cores run no vector work on one of their ports. */
static void close_ports(engine *e) {
    bool wide = false;
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) wide |= s->op.width == 64;
    for (const step *s = e->steps; wide && s < e->steps + e->step_count; s++)
        if (s->op.flags & BINA_OP_SIMD) e->nodes[s->result].closed = e->core.closed_by_512;
}

static void make_nodes(engine *e) {
    step *end = e->steps + e->step_count;
    int offset = 0;
    e->nodes = reserve(e, NODES, (size_t)e->step_count * MAX_NODES_PER_STEP * sizeof(node));
    e->node_count = e->slots = 0;
    for (const step *s = e->steps; s < end; s++) needs_sync(e, s, &offset);
    for (step *s = e->steps; s < end; s++) {
        s->idiom = (s->op.flags & BINA_OP_ZERO_IDIOM && s->cost->traits & (ZERO_IDIOM | ONES_IDIOM)) ||
                   (s->op.flags & BINA_OP_ONES_IDIOM && s->cost->traits & ONES_IDIOM);
        s->fused = s + 1 < end && fuses(e, s, s + 1);
        s->eliminated = !s->fused && is_eliminated(s);
        count_slots(e, s);
        if (s > e->steps && s[-1].fused) s->slots = s->decoded = 0;
        add_nodes(e, s, needs_sync(e, s, &offset));
        e->slots += s->slots;
    }
}

/* Dependences */

typedef struct writer {
    int node; /* -1: outside the loop */
    bool earlier;
    unsigned traits; /* of the instruction that made the value, which may since have been copied */
} writer;

typedef struct renamer {
    writer regs[BINA_REG_COUNT], stack[X87_DEPTH];
    bool linking; /* the first pass only finds what the iteration before leaves behind */
} renamer;

static void add_edge(engine *e, int to, edge link) {
    node *n = &e->nodes[to];
    for (edge *old = e->edges + n->first_edge; old < e->edges + n->first_edge + n->edge_count; old++)
        if (old->from == link.from && old->distance == link.distance) {
            if (link.latency > old->latency) *old = link;
            return;
        }
    e->edges = reserve(e, EDGES, (size_t)(e->edge_count + 1) * sizeof(edge));
    if (!n->edge_count++) n->first_edge = e->edge_count;
    e->edges[e->edge_count++] = link;
}

/* A value is late if it crosses to another kind of unit, and early if it stays within a pair of fast adders. */
static float bypass(const engine *e, unsigned first, const node *to) {
    unsigned second = e->steps[to->step].cost->traits;
    if (to->role != ROLE_COMPUTE) return 0;
    if (first & second & CHAINS) return -1;
    return (first | second) & FLOAT_UNIT && (first | second) & INTEGER_UNIT ? (float)e->core.bypass : 0;
}

static bool is_counter(const step *s) {
    return s->op.class_ == BINA_CLASS_ADD && !(s->op.flags & (BINA_OP_SIMD | BINA_OP_X87 | BINA_OP_LOAD));
}

static void link_writer(engine *e, int to, writer from, bina_reg reg, float slack) {
    if (from.node < 0) return;
    const node *n = &e->nodes[from.node];
    /* A load whose base comes straight from a load starts before the address is added up. */
    const step *loader = &e->steps[e->nodes[to].step];
    if (e->nodes[to].role == ROLE_LOAD && step_loads(&e->steps[n->step]) && !n->cost &&
        loader->op.operands[loader->load.operand].index == BINA_NO_REG)
        slack = (float)e->core.pointer_chase;
    if (from.earlier && e->independent && !is_counter(&e->steps[n->step])) return;
    add_edge(e, to, (edge){from.node, from.earlier, n->latency + bypass(e, from.traits, &e->nodes[to]) - slack, reg});
}

/* How much later than the slowest input a register may arrive. */
static float slack_of(const step *s, bina_reg reg) {
    float latency = -1;
    for (int i = 0, k = 0; i < s->op.visible_count && k < 3; i++) {
        if (s->op.operands[i].flags & BINA_WRITEMASK) continue;
        bool read = s->op.operands[i].flags & BINA_READ || s->cost->traits & FALSE_DEPENDENCE;
        if (s->op.operands[i].kind == BINA_REGISTER && s->op.operands[i].reg == reg && read &&
            s->cost->from[k] > latency)
            latency = s->cost->from[k];
        k++;
    }
    return latency < 0 || s->eliminated ? 0 : s->cost->latency - latency;
}

static void link_registers(engine *e, const renamer *r, int to, bina_regs regs) {
    const step *s = &e->steps[e->nodes[to].step];
    regs &= ~(BINA_REG(X87_FILE) | BINA_REG(OTHER_STATE));
    if (uses_stack_engine(s)) regs &= ~BINA_REG(e->isa->stack_pointer);
    for (; regs; regs &= regs - 1) {
        bina_reg reg = (bina_reg)__builtin_ctzll(regs);
        if (r->regs[reg].node >= 0) link_writer(e, to, r->regs[reg], reg, to == s->result ? slack_of(s, reg) : 0);
    }
}

static void link_store(engine *e, const step *s, int to) {
    const step *store = &e->steps[s->source];
    float cycles = e->core.store[s->load.width > store->store.width ? s->load.width : store->store.width]->latency;
    bool renamed = e->core.renames_memory && s->distance <= 1 && s->load.width == WIDTH_GENERAL &&
                   store->store.width == WIDTH_GENERAL && s->load.size <= store->store.size;
    if (s->distance && e->independent) return;
    if (s->stalls) cycles += (float)e->core.forwarding_stall;
    if (renamed && !s->stalls) cycles = 0;
    add_edge(e, to, (edge){store->result + 1, s->distance, cycles - e->nodes[to].latency, BINA_NO_REG});
}

/* The place in the x87 stack, or the MMX register, that an operand names; or -1. */
static int x87_place(const engine *e, const bina_operand *operand) {
    if (operand->kind != BINA_REGISTER || operand->reg != X87_FILE) return -1;
    const char *name = bina_alias_name(e->isa, operand->alias);
    return strlen(name) == 3 && name[2] >= '0' && name[2] < '0' + X87_DEPTH ? name[2] - '0' : -1;
}

static bool x87_pushes(const step *s) {
    return (!strncmp(s->name, "fld", 3) && strcmp(s->name, "fldcw") != 0) || !strcmp(s->name, "fild");
}

/* The decoder sees the whole file as one register, which every write therefore reads. */
static bool x87_reads(const step *s, const bina_operand *operand) {
    bool replaces = x87_pushes(s) || s->op.class_ == BINA_CLASS_MOVE;
    return operand->flags & BINA_READ && !(replaces && operand->flags & BINA_WRITE);
}

static void rename_x87(const engine *e, renamer *r, const step *s) {
    writer *stack = r->stack, result = {s->result, false, s->cost->traits};
    if (!strcmp(s->name, "fxch")) {
        int other = x87_place(e, &s->op.operands[0]) | x87_place(e, &s->op.operands[1]);
        writer top = stack[0];
        stack[0] = stack[other & (X87_DEPTH - 1)];
        stack[other & (X87_DEPTH - 1)] = top;
        return;
    }
    bool pushes = x87_pushes(s);
    if (pushes) memmove(stack + 1, stack, (X87_DEPTH - 1) * sizeof *stack);
    for (const bina_operand *o = s->op.operands; o < s->op.operands + s->op.operand_count; o++)
        if (o->flags & BINA_WRITE && x87_place(e, o) >= 0) stack[pushes ? 0 : x87_place(e, o)] = result;
    for (const char *end = strchr(s->name, 0); s->name[0] == 'f' && end[-1] == 'p'; end--)
        memmove(stack, stack + 1, (X87_DEPTH - 1) * sizeof *stack);
}

static void link_compute(engine *e, const renamer *r, const step *s) {
    bina_regs inputs = value_registers(s);
    bool idiom = s->op.flags & (BINA_OP_ZERO_IDIOM | BINA_OP_ONES_IDIOM);
    if (idiom && !s->idiom) inputs |= BINA_REG(s->op.operands[s->op.visible_count - 1].reg);
    if (s->cost->traits & FALSE_DEPENDENCE) inputs |= BINA_REG(s->op.operands[0].reg);
    if (s->fresh) inputs &= BINA_REG(s->op.operands[s->op.visible_count - 1].reg);
    if (s->op.class_ == BINA_CLASS_NOP) inputs = 0;
    link_registers(e, r, s->result, inputs);
    for (int i = 0; s->op.reads & BINA_REG(X87_FILE) && i < s->op.operand_count; i++)
        if (x87_reads(s, &s->op.operands[i]) && x87_place(e, &s->op.operands[i]) >= 0)
            link_writer(e, s->result, r->stack[x87_place(e, &s->op.operands[i])], X87_FILE, 0);
    if (step_loads(s)) add_edge(e, s->result, (edge){s->first_node, 0, e->nodes[s->first_node].latency, BINA_NO_REG});
}

static void link_step(engine *e, const renamer *r, const step *s) {
    if (step_loads(s)) {
        link_registers(e, r, s->first_node, address_registers(s, &s->load));
        if (s->source >= 0) link_store(e, s, s->first_node);
    }
    link_compute(e, r, s);
    if (step_stores(s)) {
        add_edge(e, s->result + 1, (edge){s->result, 0, e->nodes[s->result].latency, BINA_NO_REG});
        link_registers(e, r, s->result + 2, address_registers(s, &s->store));
    }
}

static void rename_step(const engine *e, renamer *r, const step *s) {
    bina_regs written = s->op.writes;
    if (written & BINA_REG(X87_FILE)) rename_x87(e, r, s);
    if (uses_stack_engine(s)) written &= ~BINA_REG(e->isa->stack_pointer);
    if (s->op.class_ == BINA_CLASS_NOP || !strncmp(s->name, "vzero", 5)) written = 0;
    if (s->op.class_ == BINA_CLASS_CALL)
        written = BINA_REG(e->isa->result) | (e->isa->vector & -e->isa->vector) | e->isa->flags;
    int source = s->op.class_ == BINA_CLASS_CALL ? -1 : s->result;
    const bina_operand *copied = &s->op.operands[s->eliminated ? s->op.visible_count - 1 : 0];
    unsigned traits = s->eliminated && copied->kind == BINA_REGISTER ? r->regs[copied->reg].traits : s->cost->traits;
    for (; written; written &= written - 1) r->regs[__builtin_ctzll(written)] = (writer){source, !r->linking, traits};
    for (int i = 0; !r->linking && s->op.writes & BINA_REG(X87_FILE) && i < X87_DEPTH; i++) r->stack[i].earlier = true;
}

void build_graph(engine *e) {
    renamer r = {.linking = false};
    for (int i = 0; i < BINA_REG_COUNT; i++) r.regs[i] = r.stack[i % X87_DEPTH] = (writer){-1, false};
    make_nodes(e);
    close_ports(e);
    e->edges = reserve(e, EDGES, sizeof(edge));
    e->edge_count = 0;
    for (int i = 0; i < e->step_count; i++) rename_step(e, &r, &e->steps[i]);
    r.linking = true;
    for (int i = 0; i < e->step_count; i++) {
        link_step(e, &r, &e->steps[i]);
        rename_step(e, &r, &e->steps[i]);
    }
}
