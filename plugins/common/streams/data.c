#include "data.h"

#include "analysis.h"

#include <stdlib.h>

/* Few frames name a small block, since a large program has millions of call stacks. */
enum { SMALL_FRAMES = 5, MAX_BLOCKS = 256, ID_BITS = 18, WORD = 8, LARGEST_SEARCH = 1 << 16 };

static constexpr uint64_t LARGEST_BLOCK = (uint64_t)1 << (64 - ID_BITS);

void data_map_begin(data_map *self, lua_State *L, uint64_t smallest) {
    *self = (data_map){PTHREAD_MUTEX_INITIALIZER, smallest, read_roles(L), zeroed(MAX_DATA, sizeof(datum)), 1};
}

/* Past the limit, further data has no name. */
static uint32_t add_data(data_map *self, datum made) {
    if (self->count == MAX_DATA) return 0;
    self->all[self->count] = made;
    return self->count++;
}

/* A forked child starts with its parent's large data. */
static space *space_of(data_map *self, const bina_process *process) {
    RESERVE(self->spaces, process->index + (size_t)1);
    if (self->spaces.count <= process->index) self->spaces.count = process->index + 1;
    if (self->spaces.at[process->index]) return self->spaces.at[process->index];
    space *made = zeroed(1, sizeof *made);
    const space *parent = process->parent ? space_of(self, process->parent) : &(space){};
    made->process = process;
    EACH(each, parent->claims) APPEND(made->claims, *each);
    EACH_ENTRY(block, parent->live) {
        map_at(&made->live, key_of(block))->number = block->number;
        space_paint(made, key_of(block), block->number >> ID_BITS, block->number % MAX_DATA);
    }
    return self->spaces.at[process->index] = made;
}

void data_map_load(data_map *self, const bina_process *process, const bina_object *object, uint64_t bias) {
    const bina_binary *binary = bina_object_binary(object);
    if (!binary) return;
    pthread_mutex_lock(&self->lock);
    space *memory = space_of(self, process);
    for (const bina_symbol *each = binary->symbols; each < binary->symbols + binary->symbol_count; each++) {
        bool is_alias = each > binary->symbols && each[-1].address == each->address && each[-1].size;
        if (each->kind != BINA_SYMBOL_DATA || !each->size || each->size < self->smallest || is_alias) continue;
        map_entry *known = map_at(&self->by_symbol, (uint64_t)object->index << 48 ^ each->address);
        if (!known->number)
            known->number = add_data(self, (datum){DATA_STATIC, .live = true, .size = each->size, .blocks = 1,
                                                   .bytes = each->size, .object = object, .address = each->address});
        self->all[known->number].start = bias + each->address;
        space_claim(memory, bias + each->address, each->size, (uint32_t)known->number);
    }
    pthread_mutex_unlock(&self->lock);
}

void data_map_free(data_map *self) {
    EACH(each, self->spaces) {
        if (*each) space_free(*each);
        free(*each);
    }
    free(self->spaces.at);
    map_free(&self->by_calls);
    map_free(&self->by_symbol);
    free(self->all);
}

tracker tracker_begin(data_map *owner, const bina_thread *thread) {
    uint64_t size = thread->stack_high - thread->stack_low;
    pthread_mutex_lock(&owner->lock);
    tracker self = {owner, thread, space_of(owner, thread->process)};
    datum stack = {DATA_STACK, .live = true, .thread = thread->number, .start = thread->stack_low, size, 1, size};
    space_claim(self.space, stack.start, size, add_data(owner, stack));
    pthread_mutex_unlock(&owner->lock);
    return self;
}

page *tracker_page(tracker *self, uint64_t number) {
    pthread_mutex_lock(&self->map->lock);
    page *found = space_page(self->space, number);
    pthread_mutex_unlock(&self->map->lock);
    return found;
}

/* The data for a new block from the calls that led here. */
static uint32_t data_for(tracker *self, const watched_call *call, uint64_t size) {
    data_map *owner = self->map;
    bool small = size < PAGE_BYTES;
    size_t depth = call->depth < self->calls.frames.count ? call->depth : self->calls.frames.count;
    datum made = {call->role >= ROLE_MAP ? DATA_MAPPED : DATA_HEAP, small, .thread = self->thread->number};
    uint64_t key = small;
    for (size_t i = 0; i < depth && i < (small ? SMALL_FRAMES : MAX_FRAMES); i++) {
        made.frames[i] = self->calls.frames.at[depth - 1 - i].site;
        key = (key ^ key >> 31) * 0x9e3779b97f4a7c15 + made.frames[i]->index;
    }
    map_entry *first = map_at(&owner->by_calls, key >> 1);
    uint32_t known = 0;
    for (uint32_t id = (uint32_t)first->number; id; id = owner->all[id].next, known++)
        if (owner->all[id].grouped || (!owner->all[id].live && owner->all[id].thread == made.thread)) return id;
    made.grouped |= known == MAX_BLOCKS;
    made.next = (uint32_t)first->number;
    return (uint32_t)(first->number = add_data(owner, made));
}

static void allocate(tracker *self, const watched_call *call, uint64_t size, uint64_t time) {
    if (!size || size < self->map->smallest || size >= LARGEST_BLOCK || !call->result || call->result == UINT64_MAX)
        return;
    pthread_mutex_lock(&self->map->lock);
    uint32_t id = data_for(self, call, size);
    datum *block = &self->map->all[id];
    block->live = true;
    block->start = call->result;
    block->size = size > block->size ? size : block->size;
    block->bytes += size;
    if (!block->blocks++) block->born = time;
    map_at(&self->space->live, call->result)->number = size << ID_BITS | id;
    space_paint(self->space, call->result, size, id);
    pthread_mutex_unlock(&self->map->lock);
}

static void release(tracker *self, uint64_t start, uint64_t time) {
    pthread_mutex_lock(&self->map->lock);
    map_entry *block = map_find(&self->space->live, start);
    if (block) {
        datum *freed = &self->map->all[block->number % MAX_DATA];
        freed->live = false;
        freed->died = time;
        space_paint(self->space, start, block->number >> ID_BITS, 0);
        map_remove(&self->space->live, block);
    }
    pthread_mutex_unlock(&self->map->lock);
}

static void on_entry(tracker *self, watched_call *call, uint64_t time) {
    bool frees = call->role == ROLE_FREE || call->role == ROLE_REALLOCATE || call->role == ROLE_REMAP ||
                 call->role == ROLE_UNMAP;
    if (frees && !call->nested && call->arguments[0]) release(self, call->arguments[0], time);
    if (call->role != ROLE_UNMAP) return;
    pthread_mutex_lock(&self->map->lock);
    space_unmap(self->space, call->arguments[0], call->arguments[1]);
    pthread_mutex_unlock(&self->map->lock);
}

static void on_return(tracker *self, const watched_call *call, uint64_t time) {
    const uint64_t *arguments = call->arguments;
    switch (call->role) {
    case ROLE_ALLOCATE: return allocate(self, call, arguments[0], time);
    case ROLE_ALLOCATE_ARRAY: return allocate(self, call, arguments[0] * arguments[1], time);
    case ROLE_ALLOCATE_ALIGNED:
    case ROLE_REALLOCATE:
    case ROLE_MAP: return allocate(self, call, arguments[1], time);
    case ROLE_ALLOCATE_THROUGH:
    case ROLE_REMAP: return allocate(self, call, arguments[2], time);
    default: return;
    }
}

watched_call *tracker_follow(tracker *self, const bina_event *event) {
    watched_call *call = calls_follow(&self->calls, &self->map->roles, event);
    if (event->site->kind != BINA_SITE_TIME) return nullptr;
    uint64_t time = event->values[0];
    if (!self->thread->number) {
        if (!self->map->first_time) self->map->first_time = time;
        self->map->last_time = time;
    }
    if (call && !call->returned) on_entry(self, call, time);
    if (call && call->returned && !call->nested) on_return(self, call, time);
    return call;
}

uint64_t tracker_offset(tracker *self, uint32_t id, uint64_t address) {
    const datum *in = &self->map->all[id];
    if (!in->grouped) return address - in->start;
    uint64_t start = address / WORD * WORD;
    pthread_mutex_lock(&self->map->lock);
    while (address - start < in->size && address - start < LARGEST_SEARCH && !map_find(&self->space->live, start))
        start -= WORD;
    pthread_mutex_unlock(&self->map->lock);
    return address - start;
}

/* As a share of the run, in thousandths. */
static uint64_t moment(const data_map *self, uint64_t time) {
    if (time <= self->first_time) return 0;
    return time >= self->last_time ? 1000
                                   : (time - self->first_time) / ((self->last_time - self->first_time) / 1000 + 1);
}

void push_data(lua_State *L, const data_map *self, uint32_t id) {
    static const char *const kinds[] = {"other", "static", "stack", "heap", "mapped"};
    const datum *from = id ? &self->all[id] : &(datum){};
    lua_newtable(L);
    set_integer(L, "id", id);
    set_text(L, "kind", kinds[from->kind]);
    set_integer(L, "start", from->start);
    set_integer(L, "size", from->size);
    set_integer(L, "blocks", from->blocks);
    set_integer(L, "bytes", from->bytes);
    set_integer(L, "thread", from->thread);
    set_boolean(L, "grouped", from->grouped);
    set_integer(L, "born", moment(self, from->born));
    set_integer(L, "died", from->live || !id ? 1000 : moment(self, from->died));
    if (from->object) set_place(L, from->object, from->address);
    lua_newtable(L);
    for (size_t i = 0; i < MAX_FRAMES && from->frames[i]; i++) {
        lua_newtable(L);
        set_place(L, from->frames[i]->object, call_address(from->frames[i]));
        set_boolean(L, "runtime", is_runtime(from->frames[i]->object->path));
        append(L);
    }
    lua_setfield(L, -2, "frames");
}
