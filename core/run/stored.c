/* Reads the files that a program left when it ran on its own, as if they were a run. Nothing in them is trusted. */
#include "base/error.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_PROCESSES = 1 << 24 };

typedef struct {
    bina_run *run;
    const char *prefix;
    arena memory;
    const uint8_t *log;
    size_t log_size;
    bool cut; /* events were dropped, so the last ones do not follow the rest */
    VEC(stream *) by_number;
} reading;

static int open_part(const reading *r, const char *name, int number) {
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, number < 0 ? "%s.%s" : "%s.%s%d", r->prefix, name, number);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static stream *stream_of(reading *r, const thread_identity *identity) {
    if (identity->number >= MOST_PROCESSES || identity->process >= MOST_PROCESSES) return nullptr;
    while (r->by_number.count <= identity->number) PUSH(&r->memory, r->by_number, nullptr);
    stream **found = &r->by_number.at[identity->number];
    return *found ? *found : (*found = add_stream(r->run, identity));
}

static unsigned words_of(const bina_site *site, unsigned count) {
    if (site->kind == BINA_SITE_CODE) return site->access_count;
    return site->kind == BINA_SITE_STRING ? 2u * site->access_count : count;
}

/* Keeps the events up to the first that makes no sense. */
static void add_events(reading *r, stream *s, const uint64_t *words, size_t size) {
    const bina_batch batch = {.words = words, .end = words + size / 8, .sites = r->run->sites, .run = r->run};
    const uint64_t *end = words;
    if (!r->run->options.consumer_count) return;
    for (bina_event e = bina_events(&batch); bina_next_event(&batch, &e); end = e.values + e.count)
        if (e.count > batch.end - e.values || e.count != words_of(e.site, e.count)) break;
    if (end < batch.end) note_partial(r->run, "some events were damaged");
    PUSH(&r->memory, s->stored, (span){words, end});
}

static object *open_object(reading *r, uint64_t key, const char *path) {
    bina_run *run = r->run;
    for (uint32_t i = 0; i < run->objects.count; i++)
        if (run->objects.at[i]->manifest->key == key) return run->objects.at[i];
    elf_file copy = {};
    bina_error cause;
    if (!elf_file_open(&copy, path, &cause)) {
        elf_file_close(&copy);
        fail(&run->error, "the counts in %s.* need the file that made them: %s", r->prefix, cause.text);
        return nullptr;
    }
    const manifest *m = manifest_of(&copy);
    if (!m || m->key != key) {
        elf_file_close(&copy);
        fail(&run->error, "%s.* is from another build of %s; run the program again", r->prefix, path);
        return nullptr;
    }
    object *self = add_object(run, MANIFEST_TABLE(m, char, TABLE_TEXT), nullptr);
    self->public.main = !m->first_id;
    if (adopt_copy(self, &copy)) return self;
    fail(&run->error, "%s.log is damaged", r->prefix);
    return nullptr;
}

static bool read_entry(reading *r, const log_entry *entry) {
    const char *bytes = (const char *)(entry + 1);
    stream *s = stream_of(r, &entry->thread);
    if (!s) return false;
    if (entry->kind == MESSAGE_EVENTS) {
        add_events(r, s, (const uint64_t *)(entry + 1), entry->size);
        return true;
    }
    if (entry->size <= 8 || bytes[entry->size - 1]) return false;
    object *self = open_object(r, *(const uint64_t *)(entry + 1), bytes + 8);
    if (!self) return false;
    process *where = process_of(r->run, &entry->thread);
    add_mapping(r->run, where, self, entry->value);
    tell_of_load(r->run, where, self, entry->value);
    return true;
}

static void read_log(reading *r) {
    int file = open_part(r, "log", -1);
    struct stat status;
    void *log = file < 0 || fstat(file, &status)
                    ? MAP_FAILED
                    : mmap(nullptr, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (log == MAP_FAILED) fail(&r->run->error, "cannot read %s.log: %s", r->prefix, strerror(errno));
    if (file >= 0) close(file);
    if (log == MAP_FAILED) return;
    r->log = log;
    r->log_size = (size_t)status.st_size;
    size_t at = 0;
    while (r->log_size - at >= sizeof(log_entry)) {
        const log_entry *entry = (const log_entry *)(r->log + at);
        if (entry->magic != ABI_MAGIC || entry->size % 8 || entry->size > r->log_size - at - sizeof *entry ||
            !read_entry(r, entry))
            break;
        at += sizeof *entry + entry->size;
    }
    if (at < r->log_size) note_partial(r->run, "its log was cut short");
}

/* The events that did not fill a chunk are still in the header. */
static void read_slot(reading *r, int file) {
    slot_header header;
    stream *s = pread(file, &header, sizeof header, 0) == sizeof header && header.thread.process
                    ? stream_of(r, &header.thread)
                    : nullptr;
    if (!s) return;
    harvest(r->run, s->thread, file, 0);
    uint64_t start = header.segments[header.closed % RING_CHUNKS].start, end = header.cursor - header.ring_address;
    if (header.opened != header.closed || start >= end || end > CHUNK_ALONE || r->cut) return;
    uint64_t *words = NEW(&r->memory, uint64_t, (end - start) / 8 + MAX_VALUES + 1);
    ssize_t got = pread(file, words, end - start, (off_t)(SLOT_RING + start));
    if (got > 0) add_events(r, s, words, (size_t)got);
}

static void read_all(void *data) {
    reading *r = data;
    bina_run *run = r->run;
    control_block *control = NEW(&r->memory, control_block, 1);
    int file = open_part(r, "control", -1);
    bool found = file >= 0 && read(file, control, sizeof *control) > 0 && control->magic == ABI_MAGIC;
    if (file >= 0) close(file);
    if (!found || control->version != ABI_VERSION) {
        fail(&run->error, found ? "%s.control is from a newer bina" : "%s.control is missing or damaged", r->prefix);
        return;
    }
    r->cut = control->partial;
    if (r->cut) note_partial(run, "the trace reached BINA_TRACE_LIMIT, or the disk was full");
    read_log(r);
    for (uint32_t i = 0; i < control->slots && i < MOST_PROCESSES && !run->error.text[0]; i++) {
        if ((file = open_part(r, "slot-", (int)i)) < 0) {
            note_partial(run, "a thread's file is missing");
            break;
        }
        read_slot(r, file);
        close(file);
    }
}

bina_run *bina_run_open(const char *prefix, const bina_run_options *options, bina_error *error) {
    reading r = {new_run(options, error), prefix};
    bina_run *run = r.run;
    if (!run) return nullptr;
    if (!attempt(read_all, &r)) fail(&run->error, "out of memory");
    pthread_mutex_lock(&run->schedule);
    for (uint32_t i = 0; i < run->streams.count; i++) end_stream(run->streams.at[i]);
    while (!run->error.text[0] && consume_some(run)) continue;
    pthread_mutex_unlock(&run->schedule);
    if (r.log) munmap((void *)(uintptr_t)r.log, r.log_size);
    arena_free(&r.memory);
    return finish_run(run, error);
}
