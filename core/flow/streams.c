/* A loop's accesses, grouped into streams. */
#include "base/sorted.h"
#include "flow/values.h"

enum { NEAR = 64, LOWEST_ADDRESS = 0x10000, MAX_DEPTH = 6 };

typedef struct placed {
    uint64_t key; /* of its address */
    value address;
    uint32_t access;
} placed;

typedef struct grouper {
    const bina_loop *loop;
    const bina_binary *binary;
    values *values;
    arena *scratch;
    VEC(bina_access) accesses;
    VEC(placed) places;
    VEC(bina_stream) streams;
    VEC(value) addresses;
} grouper;

static void add_accesses(grouper *self, uint32_t insn) {
    bina_op op;
    bina_decode_at(self->binary, self->loop->cfg->insns[insn].address, &op);
    const value *next = self->values->addresses[insn], *end = next + ACCESSES_PER_INSN;
    for (uint8_t i = 0; i < op.operand_count && next < end; i++) {
        const bina_operand *operand = &op.operands[i];
        if (!is_data_access(&op, operand)) continue;
        value address = in_closed_form(self->values, *next++);
        PUSH(self->scratch, self->places, {address_key(address), address, self->accesses.count});
        PUSH(self->scratch, self->accesses,
             {insn, .size = operand->size, .operand = i, .load = operand->flags & BINA_READ,
              .store = operand->flags & BINA_WRITE});
    }
}

static void prefer(bina_stream *stream, bina_origin origin, uint64_t source) {
    if (stream->origin && stream->origin <= origin) return;
    stream->origin = origin;
    stream->source = source;
}

/* The pointer is a term that is neither scaled nor moving. Of several, a place that is known beats an argument. */
static void find_origin(const grouper *self, value address, bina_stream *stream, unsigned depth) {
    const bina_isa *isa = self->binary->isa;
    uint64_t constant = (uint64_t)(int64_t)address.constant;
    if (!self->binary->position_independent && constant >= LOWEST_ADDRESS && bina_section_at(self->binary, constant))
        prefer(stream, BINA_ORIGIN_STATIC, constant);
    const sum *terms = &self->values->algebra.sums.at[address.sum];
    for (const term *each = terms->terms; each < terms->terms + terms->count && depth < MAX_DEPTH; each++) {
        const symbol *of = &self->values->algebra.symbols.at[each->symbol];
        if (each->factor != 1) continue;
        if (of->kind == SYMBOL_IMAGE) prefer(stream, BINA_ORIGIN_STATIC, constant);
        if (of->kind == SYMBOL_STACK || (of->kind == SYMBOL_ENTRY && of->key == isa->stack_pointer))
            prefer(stream, BINA_ORIGIN_STACK, 0);
        for (size_t i = 0; of->kind == SYMBOL_ENTRY && !of->a.constant && i < LENGTH(isa->arguments); i++)
            if (of->key == isa->arguments[i]) prefer(stream, BINA_ORIGIN_ARGUMENT, i);
        if ((of->kind == SYMBOL_LOAD && of->b.constant == 8) || of->kind == SYMBOL_CALL)
            prefer(stream, BINA_ORIGIN_LOADED, self->loop->cfg->insns[of->insn].address);
        if (of->kind == SYMBOL_MERGE || of->kind == SYMBOL_SUM || of->kind == SYMBOL_CARRIED)
            find_origin(self, of->a, stream, depth + 1);
        if (of->kind == SYMBOL_SUM) find_origin(self, of->b, stream, depth + 1);
    }
}

/* Two static arrays differ by a constant too, but they are two streams. */
static bool continues(const grouper *self, const bina_stream *stream, const placed *last, const placed *next) {
    if (last->address.sum != next->address.sum) return false;
    if (stream->origin != BINA_ORIGIN_STATIC) return true;
    bool moves = stream->stride.kind != BINA_STRIDE_CONSTANT || stream->stride.bytes;
    return (moves && next->key - last->key <= NEAR) ||
           bina_symbol_at(self->binary, (uint64_t)last->address.constant) ==
               bina_symbol_at(self->binary, (uint64_t)next->address.constant);
}

/* Returns the first place past the stream. */
static const placed *add_stream(grouper *self, const placed *first, const placed *end) {
    bina_stream stream = {stride_of(self->values, first->address, self->loop)};
    find_origin(self, first->address, &stream, 0);
    const placed *each = first;
    for (; each < end && (each == first || continues(self, &stream, each - 1, each)); each++) {
        bina_access *access = &self->accesses.at[each->access];
        access->stream = self->streams.count;
        access->offset = (int64_t)(each->key - first->key);
        if (access->offset + access->size > stream.span) stream.span = access->offset + access->size;
        stream.loads += access->load;
        stream.stores += access->store;
    }
    PUSH(self->scratch, self->streams, stream);
    PUSH(self->scratch, self->addresses, first->address);
    return each;
}

/* Streams are numbered as an iteration meets them, since the order of their sums depends on what was asked before. */
static void keep_in_order(grouper *self, loop_facts *facts) {
    arena *memory = &body_of(self->loop->cfg)->memory;
    bina_stream *streams = NEW(memory, bina_stream, self->streams.count);
    value *addresses = NEW(memory, value, self->streams.count);
    uint32_t *numbers = NEW(self->scratch, uint32_t, self->streams.count), count = 0;
    for (uint32_t i = 0; i < self->accesses.count; i++) {
        uint32_t *stream = &self->accesses.at[i].stream;
        if (!numbers[*stream]) {
            streams[count] = self->streams.at[*stream];
            addresses[count] = self->addresses.at[*stream];
            numbers[*stream] = ++count;
        }
        *stream = numbers[*stream] - 1;
    }
    facts->addresses = addresses;
    facts->flow.streams = streams;
    facts->flow.stream_count = count;
    facts->flow.accesses = COPY(memory, self->accesses.at, self->accesses.count);
    facts->flow.access_count = self->accesses.count;
}

void find_streams(const bina_loop *loop, loop_facts *facts, arena *scratch) {
    grouper self = {loop, loop->cfg->function->binary, body_of(loop->cfg)->values, scratch};
    for (uint32_t i = 0; i < loop->block_count; i++) {
        const bina_block *block = &loop->cfg->blocks[facts->blocks[i]];
        for (uint32_t k = 0; k < block->insn_count; k++) add_accesses(&self, block->first_insn + k);
    }
    SORT_BY(self.places.at, self.places.count, key);
    for (uint32_t i = 0; i < self.places.count;)
        i = (uint32_t)(add_stream(&self, self.places.at + i, self.places.at + self.places.count) - self.places.at);
    keep_in_order(&self, facts);
}
