/* The objects, processes and threads of a run, and the way from an address in a process back to the original file. */
#include "base/sorted.h"
#include "patch/digest.h"
#include "run/run.h"

static void find_range(object *self, const elf_file *file, uint64_t shift) {
    size_t count = 0;
    const Elf64_Phdr *segments = elf_getphdrnum(file->elf, &count) ? nullptr : elf64_getphdr(file->elf);
    int64_t low = INT64_MAX, high = 0; /* signed: a new segment may lie before address 0 */
    for (const Elf64_Phdr *s = segments; segments && s < segments + count; s++) {
        int64_t start = (int64_t)(s->p_vaddr - shift);
        if (s->p_type == PT_LOAD && start < low) low = start;
        if (s->p_type == PT_LOAD && start + (int64_t)s->p_memsz > high) high = start + (int64_t)s->p_memsz;
    }
    self->low = (uint64_t)(low < high ? low : high);
    self->high = (uint64_t)high;
}

static uint64_t static_tls_of(const elf_file *file) {
    size_t count = 0;
    const Elf64_Phdr *segments = elf_getphdrnum(file->elf, &count) ? nullptr : elf64_getphdr(file->elf);
    for (size_t i = 0; segments && i < count; i++)
        if (segments[i].p_type == PT_TLS) return segments[i].p_memsz + segments[i].p_align;
    return 0;
}

object *add_object(bina_run *run, const char *path, const elf_file *file) {
    object *self = NEW(&run->memory, object, 1);
    self->run = run;
    self->public.path = arena_format(&run->memory, "%s", path);
    if (file) {
        fstat(file->fd, &self->identity);
        find_range(self, file, 0);
        self->static_tls = static_tls_of(file);
        const arch *machine = arch_for_machine(((const Elf64_Ehdr *)file->bytes)->e_machine);
        self->target = machine ? machine->codegen : nullptr;
    }
    PUSH(&run->memory, run->objects, self);
    return self;
}

const manifest *manifest_of(const elf_file *copy) {
    const Elf64_Shdr *section = elf_section_named(copy, MANIFEST_SECTION);
    const manifest *m = section ? (const manifest *)elf_section_bytes(copy, section) : nullptr;
    if (!m || section->sh_offset % 8 || section->sh_size < sizeof *m || m->magic != ABI_MAGIC ||
        m->version != ABI_VERSION)
        return nullptr;
    for (manifest_table t = 0; t < TABLE_COUNT; t++)
        if (m->tables[t].offset > section->sh_size || m->tables[t].size > section->sh_size - m->tables[t].offset)
            return nullptr;
    size_t text = m->tables[TABLE_TEXT].size;
    bool whole = text && !MANIFEST_TABLE(m, char, TABLE_TEXT)[text - 1] && m->counter_count <= m->id_count &&
                 m->first_id % UNIT_IDS == 0 && (uint64_t)m->first_id + m->id_count <= WINDOW_IDS;
    return whole ? m : nullptr;
}

static bina_coverage coverage_of(const manifest *m, arena *memory) {
    uint32_t count = (uint32_t)MANIFEST_COUNT(m, stored_skip, TABLE_SKIPPED);
    const stored_skip *skips = MANIFEST_TABLE(m, stored_skip, TABLE_SKIPPED);
    const char *text = MANIFEST_TABLE(m, char, TABLE_TEXT);
    size_t size = m->tables[TABLE_TEXT].size;
    bina_skipped *skipped = NEW(memory, bina_skipped, count);
    for (uint32_t i = 0; i < count; i++)
        skipped[i] = (bina_skipped){text + skips[i].name % size, text + skips[i].reason % size, skips[i].address};
    return (bina_coverage){m->functions, m->moved, skipped, count, m->unredirected};
}

bool adopt_copy(object *self, elf_file *copy) {
    bina_run *run = self->run;
    const manifest *m = manifest_of(copy);
    uint32_t first = m->first_id / UNIT_IDS, end = first + (m->id_count + UNIT_IDS - 1) / UNIT_IDS;
    for (uint32_t unit = first; unit < end; unit++) {
        if (!run->owners[unit]) continue;
        elf_file_close(copy);
        return false;
    }
    for (uint32_t unit = first; unit < end; unit++) run->owners[unit] = self;
    self->copy = *copy;
    self->manifest = m;
    self->copy.path = arena_format(&run->memory, "%s", copy->path);
    self->public.coverage = coverage_of(m, &run->memory);
    fstat(copy->fd, &self->copy_identity);
    find_range(self, copy, m->shift);
    return true;
}

static process *numbered_process(bina_run *run, uint32_t number) {
    while (run->processes.count <= number) PUSH(&run->memory, run->processes, nullptr);
    if (run->processes.at[number]) return run->processes.at[number];
    process *fresh = NEW(&run->memory, process, 1);
    fresh->public.index = run->process_count++;
    return run->processes.at[number] = fresh;
}

process *process_of(bina_run *run, const thread_identity *identity) {
    bool forked = identity->parent_process && identity->parent_process < identity->process;
    const process *parent = forked ? numbered_process(run, identity->parent_process) : nullptr;
    process *found = numbered_process(run, identity->process);
    if (!found->public.pid)
        found->public = (bina_process){parent ? &parent->public : nullptr, found->public.index, identity->pid};
    return found;
}

thread *add_thread(bina_run *run, const thread_identity *identity) {
    thread *fresh = NEW(&run->memory, thread, 1);
    fresh->public = (bina_thread){&process_of(run, identity)->public, identity->number, identity->tid,
                                  identity->stack_low, identity->stack_high};
    PUSH(&run->memory, run->threads, &fresh->public);
    return fresh;
}

/* The loader looks at files that it does not load, so an object becomes part of the result only here. */
void list_object(void *data) {
    object *self = data;
    if (self->listed) return;
    self->public.index = self->run->listed.count;
    PUSH(&self->run->memory, self->run->listed, &self->public);
    self->listed = true;
}

void add_mapping(bina_run *run, process *where, object *self, uint64_t bias) {
    list_object(self);
    mapping *fresh = NEW(&run->memory, mapping, 1);
    *fresh = (mapping){self, bias, where->mappings};
    where->mappings = fresh;
}

void tell_of_load(bina_run *run, const process *where, const object *self, uint64_t bias) {
    for (const bina_consumer *c = run->options.consumers; c < run->options.consumers + run->options.consumer_count; c++)
        if (c->load) c->load(c->self, &where->public, &self->public, bias);
}

/* nullptr outside the moved code, and in the runtime. */
static const stored_origin *origin_at(const manifest *m, uint64_t offset) {
    if (offset >= m->text_size) return nullptr;
    const stored_origin *origins = MANIFEST_TABLE(m, stored_origin, TABLE_ORIGINS);
    size_t low = 0, high = MANIFEST_COUNT(m, stored_origin, TABLE_ORIGINS);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (origins[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &origins[low - 1] : nullptr;
}

bool is_probe_code(const manifest *m, uint64_t address) {
    uint64_t offset = address - m->text;
    const stored_origin *origin = origin_at(m, offset);
    return origin ? offset - origin->offset < origin->lead : offset < m->text_size;
}

uint64_t original_address(const manifest *m, uint64_t address) {
    uint64_t offset = address - m->text;
    const stored_origin *origin = origin_at(m, offset);
    if (!origin) return address;
    uint64_t into = offset - origin->offset, along = into > origin->lead ? into - origin->lead : 0;
    return m->low + origin->address + (along < origin->size ? along : origin->size ? origin->size - 1u : 0);
}

const bina_object *bina_locate(const bina_process *where, uint64_t *address) {
    for (; where; where = where->parent) {
        for (const mapping *m = ((const process *)where)->mappings; m; m = m->next) {
            const object *self = m->object;
            if (*address - m->bias - self->low >= self->high - self->low) continue;
            *address -= m->bias;
            if (self->manifest) *address = original_address(self->manifest, *address);
            return &self->public;
        }
    }
    return nullptr;
}

static bool is_unchanged(const object *self, const elf_file *file) {
    struct stat status;
    if (fstat(file->fd, &status)) return false;
    const struct stat *old = &self->identity;
    if (status.st_ino == old->st_ino && !memcmp(&status.st_ctim, &old->st_ctim, sizeof old->st_ctim)) return true;
    return self->manifest && digest(file->bytes, file->size, 0) == self->manifest->original;
}

bina_binary *bina_object_binary(const bina_object *public) {
    static pthread_mutex_t opening = PTHREAD_MUTEX_INITIALIZER;
    object *self = object_of(public);
    if (__atomic_load_n(&self->opened, __ATOMIC_ACQUIRE)) return self->binary;
    pthread_mutex_lock(&opening);
    if (!self->opened) {
        unsigned flags = self->run->options.open_flags;
        /* Symbols that came since the rewrite could change the functions. Lines do no harm. */
        self->binary = bina_open(public->path, flags, &(bina_error){{}});
        if (self->binary && self->manifest && self->manifest->open_flags && image_of(self->binary)->debug.elf) {
            bina_close(self->binary);
            self->binary = bina_open(public->path, flags | self->manifest->open_flags, &(bina_error){{}});
        }
        if (self->binary && !is_unchanged(self, &image_of(self->binary)->file)) {
            bina_close(self->binary);
            self->binary = nullptr;
        }
        __atomic_store_n(&self->opened, true, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&opening);
    return self->binary;
}
