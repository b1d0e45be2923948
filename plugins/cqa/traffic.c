/* The bytes that an iteration moves between levels of the cache, from the addresses that trace_addresses found. */
#include "engine.h"

#include <stdlib.h>

/* Accesses share lines if they are NEAR; prefetchers follow strides up to PREFETCHED; a stride above UNKNOWN is one of
 * the made-up numbers. */
enum { NEAR = 512, PREFETCHED = 2048, MAX_LINES = 64, UNKNOWN = 1 << 28 };

typedef struct access {
    uint64_t address, stride;
    uint64_t size;
    bool stores, bypasses;
} access;

static int by_place(const void *p, const void *q) {
    const access *a = p, *b = q;
    if (a->stride != b->stride) return a->stride < b->stride ? -1 : 1;
    return (a->address > b->address) - (a->address < b->address);
}

/* Accesses a whole number of strides apart meet the same lines, one iteration after another. */
static double bytes_moved(const access *first, const access *end) {
    uint64_t lines = 0;
    for (const access *a = first; a < end; a++)
        lines |= (uint64_t)1 << (a->address - first->address) % first->stride / LINE % MAX_LINES;
    uint64_t bytes = (uint64_t)__builtin_popcountll(lines) * LINE;
    return (double)(bytes < first->stride ? bytes : first->stride);
}

/* How many elements of an array a group moves on by; 0 if it leaves gaps. */
static int elements_of(const access *first, const access *end, int element) {
    uint64_t bytes = 0, size = first->size > 8 ? (uint64_t)element : first->size;
    for (const access *a = first; a < end; a++) bytes += a == first || a->address != a[-1].address ? a->size : 0;
    return size && bytes >= first->stride && first->stride >= size ? (int)(first->stride / size) : 0;
}

static void add_group(const access *first, const access *end, double weight, int element, traffic *out) {
    bool loads = false, stores = false;
    for (const access *a = first; a < end; a++) *(a->stores ? &stores : &loads) = true;
    double bytes = weight * bytes_moved(first, end);
    *(!stores ? &out->read : loads ? &out->updated : first->bypasses ? &out->streamed : &out->written) += bytes;
    if (first->stride > PREFETCHED) out->far_lines += bytes / LINE;
    int elements = elements_of(first, end, element);
    if (elements && (!out->elements || elements < out->elements)) out->elements = elements;
}

/* Lists the accesses that move, and counts those that leap about. */
static access *list_accesses(const engine *e, access *end, double weight, traffic *out) {
    for (const step *s = e->steps; s < e->steps + e->step_count; s++)
        for (int stores = 0; stores < 2; stores++) {
            const reference *r = stores ? &s->store : &s->load;
            if (r->operand < 0 || s->op.class_ == BINA_CLASS_CALL || s->op.class_ == BINA_CLASS_STACK) continue;
            uint64_t stride = r->stride < 0 ? -(uint64_t)r->stride : (uint64_t)r->stride;
            if (!r->regular && !(stores ? step_loads(s) : s->source >= 0)) out->indirect += weight * r->lanes;
            if (r->regular && stride)
                *end++ = (access){r->address, stride, (uint64_t)r->size, stores, s->op.flags & BINA_OP_NONTEMPORAL};
        }
    return end;
}

void measure_traffic(engine *e, double weight, int element, traffic *out) {
    access *all = reserve(e, SCRATCH, 2 * (size_t)e->step_count * sizeof *all);
    const access *end = list_accesses(e, all, weight, out);
    qsort(all, (size_t)(end - all), sizeof *all, by_place);
    for (const access *first = all, *next; first < end; first = next) {
        uint64_t reach = first->stride > NEAR / 2 && first->stride < UNKNOWN ? 2 * first->stride : NEAR;
        for (next = first + 1; next < end && next->stride == first->stride; next++)
            if (next->address - next[-1].address > reach) break;
        add_group(first, next, weight, element, out);
    }
}
