/* The bytes that an iteration moves between levels of the cache, from the loop's access streams. */
#include "engine.h"

#include <stdlib.h>

/* Accesses of one stream share lines if they are this near; prefetchers follow strides up to the second figure. */
enum { NEAR = 512, PREFETCHED = 2048, MAX_LINES = 64 };

static int by_place(const void *p, const void *q) {
    const bina_access *a = p, *b = q;
    if (a->stream != b->stream) return a->stream < b->stream ? -1 : 1;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool bypasses_cache(const bina_loop *loop, const bina_access *a) {
    bina_op op;
    bina_decode_at(loop->cfg->function->binary, loop->cfg->insns[a->insn].address, &op);
    return op.flags & BINA_OP_NONTEMPORAL;
}

/* Accesses a whole number of strides apart meet the same lines, one iteration after another. */
static double bytes_moved(const bina_access *first, const bina_access *end, uint64_t stride) {
    uint64_t lines = 0;
    for (const bina_access *a = first; a < end; a++)
        lines |= (uint64_t)1 << ((uint64_t)a->offset - (uint64_t)first->offset) % stride / LINE % MAX_LINES;
    uint64_t bytes = (uint64_t)__builtin_popcountll(lines) * LINE;
    return (double)(bytes < stride ? bytes : stride);
}

static void add_group(const bina_loop *loop, const bina_access *first, const bina_access *end, uint64_t stride,
                      traffic *out) {
    bool loads = false, stores = false;
    for (const bina_access *a = first; a < end; a++) {
        loads |= a->load;
        stores |= a->store;
    }
    double bytes = bytes_moved(first, end, stride);
    *(!stores                       ? &out->read
      : loads                       ? &out->updated
      : bypasses_cache(loop, first) ? &out->streamed
                                    : &out->written) += bytes;
    if (stride > PREFETCHED) out->far_lines += bytes / LINE;
}

/* How many elements of an array a group of accesses moves on by: those that it touches within one stride. */
static int elements_of(const bina_access *first, const bina_access *end, uint64_t stride, int element) {
    uint64_t bytes = 0;
    for (const bina_access *a = first; a < end; a++) bytes += a == first || a->offset != a[-1].offset ? a->size : 0;
    uint64_t size = first->size > 8 ? (uint64_t)element : first->size;
    return size && bytes >= stride && stride >= size ? (int)(stride / size) : 0;
}

void measure_traffic(engine *e, const bina_loop *loop, int element, traffic *out) {
    const bina_loop_flow *flow = bina_loop_flow_of(loop);
    *out = (traffic){0};
    if (!flow || !flow->access_count) return;
    bina_access *sorted = reserve(e, SCRATCH, flow->access_count * sizeof *sorted), *end = sorted + flow->access_count;
    for (uint32_t i = 0; i < flow->access_count; i++) sorted[i] = flow->accesses[i];
    qsort(sorted, flow->access_count, sizeof *sorted, by_place);
    for (const bina_access *first = sorted, *next; first < end; first = next) {
        bina_stride pace = flow->streams[first->stream].stride;
        uint64_t stride = pace.bytes < 0 ? -(uint64_t)pace.bytes : (uint64_t)pace.bytes;
        uint64_t reach = pace.kind == BINA_STRIDE_CONSTANT && stride > NEAR / 2 ? 2 * stride : NEAR;
        for (next = first + 1; next < end && next->stream == first->stream; next++)
            if ((uint64_t)next->offset - (uint64_t)next[-1].offset > reach) break;
        if (pace.kind == BINA_STRIDE_CONSTANT && stride) add_group(loop, first, next, stride, out);
        int elements = pace.kind == BINA_STRIDE_CONSTANT && stride ? elements_of(first, next, stride, element) : 0;
        if (elements && (!out->elements || elements < out->elements)) out->elements = elements;
        if (pace.kind == BINA_STRIDE_SYMBOLIC) add_group(loop, first, next, (uint64_t)LINE * MAX_LINES, out);
        if (pace.kind == BINA_STRIDE_INDIRECT || pace.kind == BINA_STRIDE_IRREGULAR) out->indirect++;
    }
}
