/* A short run through the out-of-order core, for what bounds miss: full schedulers, and uops that meet on a port.
 *
 * Older uops win every conflict, so each can be given its cycle in program order, with no queue to search. */
#include "engine.h"

#include <math.h>
#include <string.h>

enum { MAX_QUEUE = 256, FAR_BEHIND = 3, MEASURED_SLOTS = 400, MEASURED_ITERATIONS = 12, MAX_CYCLES = 1 << 22 };
enum { ROB, LOADS, STORES, VECTORS, GENERALS, WINDOW_COUNT };

/* Entries that are taken at dispatch and freed at retirement. */
typedef struct window {
    int *freed, size, next;
} window;

typedef struct station {
    int now, waiting;       /* the uops that it holds at that cycle */
    int entered[MAX_QUEUE]; /* when the latest ones came in from the queue before it */
    unsigned count;
} station;

typedef struct run {
    const engine *engine;
    float *starts;     /* of each node in each iteration */
    uint64_t *busy;    /* a row of bits for each port, one bit a cycle */
    uint32_t *started; /* for each cycle, the ports on which a uop left its scheduler */
    size_t words;
    window windows[WINDOW_COUNT];
    station stations[MAX_SCHEDULERS];
    int pending[MAX_PORTS], known[MAX_PORTS]; /* uops waiting for each port; and as the cycle began */
    int work[MAX_PORTS], last_load, last_dealt[2];
    uint32_t seed;
    int cycle, used; /* of dispatch; and its slots that are taken */
    int iteration;
    float retired;
} run;

static inline int first_free(const run *r, int port, int cycle) {
    const uint64_t *row = r->busy + (size_t)port * r->words;
    unsigned word = (unsigned)cycle / 64;
    uint64_t free = ~row[word] & UINT64_MAX << (unsigned)cycle % 64;
    while (!free) free = ~row[++word];
    return (int)word * 64 + __builtin_ctzll(free);
}

static void occupy(run *r, int port, int cycle, int hold) {
    r->work[port] += hold;
    while (hold--) {
        r->busy[(size_t)port * r->words + (size_t)cycle / 64] |= (uint64_t)1 << (unsigned)cycle % 64;
        if (hold) cycle = first_free(r, port, cycle);
    }
}

static void wait_until(run *r, int cycle) {
    if (cycle <= r->cycle) return;
    r->cycle = cycle;
    r->used = 0;
}

/* Gives the cycle at which a uop gets an entry. Dispatch stops only once the queue before the scheduler is full. */
static int enter(run *r, int which) {
    const scheduler *s = &r->engine->core.schedulers[which];
    station *at = &r->stations[which];
    int before = at->now;
    for (; at->now < r->cycle || at->waiting >= s->size; at->now++)
        for (uint32_t left = r->started[at->now] & s->ports; left; left &= left - 1) {
            r->pending[__builtin_ctz(left)]--;
            at->waiting--;
        }
    for (uint32_t left = at->now > before && r->engine->core.binds_ports ? s->ports : 0; left; left &= left - 1)
        r->known[__builtin_ctz(left)] = r->pending[__builtin_ctz(left)];
    at->waiting++;
    at->entered[at->count % MAX_QUEUE] = at->now;
    wait_until(r, at->entered[(at->count++ - (unsigned)s->queue) % MAX_QUEUE]);
    return at->now;
}

/* The port that can start a uop first, and of those the least wanted. */
static int earliest_port(const run *r, uint32_t ports, int cycle) {
    int best = 0, least = INT32_MAX;
    for (; ports; ports &= ports - 1) {
        int port = __builtin_ctz(ports), score = first_free(r, port, cycle) * 256 + (r->pending[port] & 255);
        if (score <= least) {
            best = port;
            least = score;
        }
    }
    return best;
}

static int least_wanted(const run *r, uint32_t ports) {
    int best = __builtin_ctz(ports);
    for (; ports; ports &= ports - 1)
        if (r->known[__builtin_ctz(ports)] <= r->known[best]) best = __builtin_ctz(ports);
    return best;
}

static int next_port(uint32_t ports, int *last) {
    uint32_t later = ports & -(2u << *last);
    return *last = __builtin_ctz(later ? later : ports);
}

/* Intel's cores bind a uop at dispatch, blind to when it will be ready and to the other uops of that cycle. Even
 * slots get the port with the fewest uops waiting, odd slots the next best, and loads take turns. */
static int bound_port(run *r, uint32_t ports, bool is_load) {
    if (is_load) return next_port(ports, &r->last_load);
    int best = least_wanted(r, ports), next = least_wanted(r, ports & ~(1u << best));
    return r->used % 2 && r->known[next] - r->known[best] < FAR_BEHIND ? next : best;
}

/* Each of Zen's schedulers serves some of the ports, and dispatch deals many uops among them, blind to their load. */
static uint32_t dealt_ports(run *r, uint32_t ports, bool vector) {
    const core *c = &r->engine->core;
    r->seed = r->seed * 1664525 + 1013904223;
    if ((int)(r->seed >> 16) % 100 >= (vector ? c->dealt_vector : c->dealt_integer)) return ports;
    return 1u << next_port(ports, &r->last_dealt[vector]);
}

static int choose_port(run *r, const node *n, const uop *u, int cycle) {
    uint32_t ports = open_ports(n, u);
    if (ports & (ports - 1) && u->scheduler >= 0) {
        if (r->engine->core.binds_ports) return bound_port(r, ports, n->role == ROLE_LOAD);
        if (n->role == ROLE_COMPUTE) ports = dealt_ports(r, ports, r->engine->steps[n->step].op.flags & BINA_OP_SIMD);
    }
    return ports & (ports - 1) ? earliest_port(r, ports, cycle) : __builtin_ctz(ports);
}

static int place(run *r, const node *n, const uop *u, int ready, int hold) {
    const core *c = &r->engine->core;
    int earliest = (u->scheduler < 0 ? r->cycle : enter(r, u->scheduler)) + c->issue_delay;
    int cycle = ready > earliest ? ready : earliest, port = choose_port(r, n, u, cycle);
    cycle = first_free(r, port, cycle);
    occupy(r, port, cycle, hold);
    if (u->scheduler >= 0 && c->schedulers[u->scheduler].ports >> port & 1) {
        r->started[cycle] |= 1u << port;
        r->pending[port]++;
    } else if (u->scheduler >= 0) {
        r->stations[u->scheduler].waiting--;
    }
    return cycle;
}

/* Spreads a fractional amount over the iterations. */
static int portion(const run *r, float amount) {
    return (int)(amount * (float)(r->iteration + 1)) - (int)(amount * (float)r->iteration);
}

static float place_uops(run *r, const node *n, float ready) {
    float start = ready;
    for (const uop *u = n->cost->uops; u < n->cost->uops + n->cost->kinds; u++) {
        int count = n->share == 1 ? u->count : portion(r, n->share * (float)u->count);
        int hold = u->hold == 1 ? 1 : portion(r, u->hold);
        for (int i = 0; i < count && hold; i++) {
            /* The latency of a form already covers the time that its later uops take. */
            float at = (float)place(r, n, u, (int)(u->scheduler < 0 ? start : ready), hold) - (i ? n->latency - 1 : 0);
            if (at > start) start = at;
        }
    }
    return start;
}

static float run_node(run *r, int index) {
    const engine *e = r->engine;
    const node *n = &e->nodes[index];
    float *starts = r->starts + (size_t)r->iteration * (size_t)e->node_count, ready = 0;
    for (const edge *link = e->edges + n->first_edge, *end = link + n->edge_count; link < end; link++) {
        if (link->distance > r->iteration) continue;
        float at = starts[link->from - link->distance * e->node_count] + link->latency;
        if (at > ready) ready = at;
    }
    starts[index] = n->cost ? place_uops(r, n, ready) : ready;
    return starts[index] + n->latency;
}

static void take_entries(run *r, window *w, int count) {
    int last = w->next + count - 1;
    if (count) wait_until(r, w->freed[last < w->size ? last : last % w->size]);
}

static void free_entries(window *w, int count, int cycle) {
    while (count--) {
        w->freed[w->next] = cycle;
        if (++w->next == w->size) w->next = 0;
    }
}

static void find_needs(const engine *e, const step *s, int needs[WINDOW_COUNT]) {
    bool renames = s->slots && !s->eliminated && !s->idiom;
    bool loads_apart = step_loads(s) && s->load.width >= WIDTH_X && s->cost->issued && e->core.macro_ops;
    needs[ROB] = s->slots;
    needs[LOADS] = step_loads(s);
    needs[STORES] = step_stores(s);
    needs[VECTORS] = (renames && s->op.writes & e->isa->vector) + loads_apart;
    needs[GENERALS] = renames && s->op.writes & e->isa->general;
}

static void run_step(run *r, const step *s) {
    const core *c = &r->engine->core;
    int needs[WINDOW_COUNT];
    find_needs(r->engine, s, needs);
    for (int i = 0; i < WINDOW_COUNT; i++) take_entries(r, &r->windows[i], needs[i]);
    if (r->used >= c->issue_width && s->slots) wait_until(r, r->cycle + 1);
    float done = (float)(r->cycle + c->issue_delay);
    for (int n = s->first_node; n < s->first_node + s->node_count; n++) {
        float end = run_node(r, n);
        if (end > done) done = end;
    }
    for (r->used += s->slots; r->used > c->issue_width; r->used -= c->issue_width) r->cycle++;
    r->retired += (float)s->slots / (float)c->retire_width;
    if (done > r->retired) r->retired = done;
    for (int i = 0; i < WINDOW_COUNT; i++) free_entries(&r->windows[i], needs[i], (int)r->retired + c->issue_delay);
}

/* No iteration can take longer than all its parts one after another. */
static double most_cycles(const engine *e, double feed) {
    double cycles = feed + e->slots + 2 * (e->core.issue_delay + 1) * e->step_count;
    for (const node *n = e->nodes; n < e->nodes + e->node_count; n++) {
        double slowest = n->latency;
        for (int i = 0; i < n->edge_count; i++) slowest = fmax(slowest, e->edges[n->first_edge + i].latency);
        cycles += n->latency + slowest + 1;
        for (int i = 0; n->cost && i < n->cost->kinds; i++)
            cycles += (n->share + 1) * (float)n->cost->uops[i].count * (n->cost->uops[i].hold + 1);
    }
    return cycles + (double)e->node_count * e->core.issue_delay;
}

static void prepare(run *r, engine *e, int iterations, size_t cycles) {
    const core *c = &e->core;
    int sizes[WINDOW_COUNT] = {c->rob, c->load_buffer, c->store_buffer, c->vector_registers, c->general_registers};
    size_t words = cycles / 64 + 2, entries = 0, times = (size_t)iterations * (size_t)e->node_count;
    for (int i = 0; i < WINDOW_COUNT; i++) entries += (size_t)(sizes[i] = sizes[i] < c->rob ? sizes[i] : c->rob);
    size_t zeroed = words * ((size_t)c->port_count * sizeof(uint64_t) + 64 * sizeof(uint32_t)) + entries * sizeof(int);
    uint64_t *memory = reserve(e, SCRATCH, zeroed + times * sizeof(float));
    memset(memory, 0, zeroed);
    *r = (run){.engine = e, .busy = memory, .words = words};
    r->started = (uint32_t *)(memory + words * (size_t)c->port_count);
    int *next = (int *)(r->started + words * 64);
    for (int i = 0; i < WINDOW_COUNT; next += sizes[i++]) r->windows[i] = (window){next, sizes[i], 0};
    r->starts = (float *)next;
}

static double front_end_cycles(const estimate *out) {
    double cycles = 0;
    for (bound b = BOUND_BRANCHES; b <= BOUND_PREDECODER; b++) cycles = fmax(cycles, out->bounds[b]);
    return cycles;
}

static double run_iterations(engine *e, estimate *out) {
    int slots = e->slots ? e->slots : 1, warm = e->core.rob / slots + 2, measured = MEASURED_SLOTS / slots + 1;
    if (measured < MEASURED_ITERATIONS && slots < MEASURED_SLOTS)
        measured = 4 * measured < MEASURED_ITERATIONS ? 4 * measured : MEASURED_ITERATIONS;
    double feed = front_end_cycles(out), cycles = most_cycles(e, feed) * (warm + measured);
    if (cycles > MAX_CYCLES) return 0;
    run r;
    double sum = 0;
    prepare(&r, e, warm + measured, (size_t)cycles);
    for (; r.iteration < warm + measured; r.iteration++) {
        double fed = feed * r.iteration, per_slot = feed / slots;
        for (const step *s = e->steps; s < e->steps + e->step_count; fed += per_slot * s->slots, s++) {
            wait_until(&r, (int)fed);
            run_step(&r, s);
        }
        if (r.iteration >= warm - 1) sum += r.retired * (r.iteration - (warm - 1) - measured / 2.0);
    }
    for (int port = 0; port < e->core.port_count; port++) out->pressure[port] = (double)r.work[port] / r.iteration;
    return sum * 12 / ((double)measured * (measured + 1) * (measured + 2)); /* the slope, by least squares */
}

static uint64_t mixed(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

static uint64_t fixed_point(double value) { return (uint64_t)(int64_t)(value * 1024); }

/* Covers all that a run depends on, and no names of registers or addresses. */
static uint64_t graph_hash(const engine *e, const estimate *out) {
    uint64_t hash = fixed_point(front_end_cycles(out));
    for (const step *s = e->steps; s < e->steps + e->step_count; s++) {
        int needs[WINDOW_COUNT];
        find_needs(e, s, needs);
        hash = mixed(hash, (uint64_t)needs[ROB] << 8 | (uint64_t)needs[VECTORS] << 2 | (uint64_t)needs[GENERALS] << 1 |
                               !(s->op.flags & BINA_OP_SIMD));
    }
    for (const node *n = e->nodes; n < e->nodes + e->node_count; n++) {
        hash = mixed(mixed(hash, n->cost ? n->cost->work : 0),
                     (uint64_t)n->closed << 32 | (uint64_t)n->edge_count << 8 | n->role);
        hash = mixed(hash, fixed_point(n->share) << 32 ^ fixed_point(n->latency));
    }
    for (const edge *link = e->edges; link < e->edges + e->edge_count; link++)
        hash = mixed(hash, (uint64_t)link->from << 40 ^ (uint64_t)link->distance << 32 ^ fixed_point(link->latency));
    return hash | 1;
}

/* Large programs hold the same loop many times over, so results are remembered. Port pressure is not. */
double simulate(engine *e, estimate *out) {
    uint64_t hash = graph_hash(e, out);
    remembered *slot = &e->memo[hash >> 1 & (MEMO_SIZE - 1)];
    if (slot->hash != hash || e->detailed) *slot = (remembered){hash, run_iterations(e, out)};
    return slot->cycles;
}
