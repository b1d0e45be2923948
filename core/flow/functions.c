/* The list of functions: from symbols and unwind entries, and from a sweep of what they leave out. */
#include "base/sorted.h"
#include "flow/seeds.h"

#include <inttypes.h>

typedef struct listing {
    program *self;
    arena scratch;
    seed_vec seeds;
} listing;

static void add_seed(listing *list, seed made) {
    const bina_section *section = bina_section_at(&list->self->image.binary, made.address);
    if (!holds_functions(section)) return;
    uint64_t room = section->address + section->size - made.address;
    if (made.size > room) made.size = room;
    PUSH(&list->scratch, list->seeds, made);
}

static void add_symbols(listing *list) {
    const bina_binary *binary = &list->self->image.binary;
    for (const bina_symbol *each = binary->symbols; each < binary->symbols + binary->symbol_count; each++)
        if (each->kind <= BINA_SYMBOL_IFUNC)
            add_seed(list, (seed){each->address, each->size, each->name, .sized_by_symbol = each->size > 0});
    if (binary->entry) add_seed(list, (seed){binary->entry});
}

static void add_unwind_entries(listing *list) {
    program *self = list->self;
    stepper code = {&self->image};
    for (uint32_t i = 0; i < self->image.fdes.count; i++) {
        const fde *each = &self->image.fdes.at[i];
        uint64_t start = each->address, end = start + each->size;
        if (each->cie->signal_frame) start = skip_padding(&code, start, end); /* it starts early, for the unwinder */
        if (start < end) add_seed(list, (seed){start, end - start, .unwind = each});
        if (each->lsda) PUSH(&self->image.memory, self->handlers, {each->address, each});
    }
    SORT_BY(self->handlers.at, self->handlers.count, address);
}

static void join(seed *into, const seed *same) {
    if (!into->name) into->name = same->name;
    if (!into->unwind) into->unwind = same->unwind;
    if (same->size > into->size && same->sized_by_symbol >= into->sized_by_symbol) into->size = same->size;
    into->sized_by_symbol |= same->sized_by_symbol;
}

/* A symbol inside another's size is a further entry of that function. One inside a mere unwind entry splits it. */
static void merge_seeds(seed_vec *seeds) {
    SORT_BY(seeds->at, seeds->count, address);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < seeds->count; i++) {
        seed next = seeds->at[i], *last = kept ? &seeds->at[kept - 1] : nullptr;
        uint64_t end = last ? last->address + last->size : 0;
        if (last && next.address == last->address) {
            join(last, &next);
            continue;
        }
        if (last && next.address < end) {
            if (next.address + next.size <= end && (last->sized_by_symbol || !next.name)) continue;
            if (!next.size) next.size = end - next.address;
            last->size = next.address - last->address;
        }
        seeds->at[kept++] = next;
    }
    seeds->count = kept;
}

static const char *name_of(program *self, const seed *from) {
    if (from->name) return from->name;
    const bina_symbol *label =
        self->image.binary.has_symbols || !from->unwind ? bina_symbol_at(&self->image.binary, from->address) : nullptr;
    return label && label->address == from->address ? label->name : nullptr;
}

static bina_function function_from(program *self, const seed *from, uint32_t index) {
    const char *name = name_of(self, from);
    return (bina_function){
        &self->image.binary, name ? name : arena_format(&self->image.memory, "sub_%" PRIx64, from->address),
        from->address,       from->size,
        .part_count = 1,     .index = index,
        .named = name,       .guessed = from->guessed && !name};
}

static void add_parts(program *self, const seed_vec *seeds, bina_function *functions, uint32_t count) {
    bina_range *parts = NEW(&self->image.memory, bina_range, seeds->count);
    for (uint32_t i = 0; i < seeds->count; i++) {
        if (!seeds->at[i].cold) continue;
        bina_function *owner = FLOOR(functions, count, address, seeds->at[i].owner);
        self->ranges.at[i].function = owner->index;
        owner->part_count++;
    }
    for (bina_function *each = functions; each < functions + count; each++) {
        *parts = (bina_range){each->address, each->size};
        each->parts = parts;
        parts += each->part_count;
        each->part_count = 1;
    }
    for (uint32_t i = 0; i < seeds->count; i++) {
        bina_function *owner = &functions[self->ranges.at[i].function];
        if (seeds->at[i].cold)
            ((bina_range *)owner->parts)[owner->part_count++] = (bina_range){seeds->at[i].address, seeds->at[i].size};
    }
}

static void install(program *self, const seed_vec *seeds) {
    arena *memory = &self->image.memory;
    bina_function *functions = NEW(memory, bina_function, seeds->count);
    uint32_t count = 0;
    self->ranges.at = NEW(memory, owned_range, seeds->count);
    for (uint32_t i = 0; i < seeds->count; i++) {
        const seed *from = &seeds->at[i];
        self->ranges.at[i] = (owned_range){from->address, from->size, count};
        if (from->cold) continue;
        functions[count] = function_from(self, from, count);
        count++;
    }
    add_parts(self, seeds, functions, count);
    self->states = NEW(memory, function_state, count);
    self->ranges.count = seeds->count;
    self->image.binary.functions = functions;
    self->image.binary.function_count = count;
}

static void list_functions(void *data) {
    listing *list = data;
    const image *file = &list->self->image;
    list->seeds.capacity = file->binary.symbol_count + file->fdes.count + 1;
    list->seeds.at = NEW(&list->scratch, seed, list->seeds.capacity);
    add_symbols(list);
    add_unwind_entries(list);
    merge_seeds(&list->seeds);
    find_cold_parts(list->self, &list->seeds);
    fill_gaps(list->self, &list->seeds, &list->scratch);
    join_fragments(list->self, &list->seeds);
    install(list->self, &list->seeds);
}

void find_functions(program *self) {
    listing list = {self};
    bool whole = attempt(list_functions, &list);
    arena_free(&list.scratch);
    if (!whole) out_of_memory();
}
