/* A program that runs on its own keeps its data in $BINA_OUT/N/0/MODULE.{control,log,slot-K}. Space is reserved
 * before it is used, since a full disk under a shared mapping is SIGBUS. */
#include "runtime.h"

#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>

enum { ENVIRONMENT_BYTES = 4 << 20, NAME_BYTES = 1024, NAME_SUFFIX = 64 };
static constexpr uint64_t DEFAULT_TRACE_LIMIT = 1ull << 30;

static size_t read_environment(char *bytes) {
    long file = SYS(SYS_open, "/proc/self/environ", O_RDONLY | O_CLOEXEC), got;
    size_t size = 0;
    while ((got = SYS(SYS_read, file, bytes + size, ENVIRONMENT_BYTES - 1 - size)) > 0) size += (size_t)got;
    SYS(SYS_close, file);
    return size;
}

static const char *variable(const char *bytes, size_t size, const char *prefix) {
    for (const char *entry = bytes, *value; entry < bytes + size; entry += text_length(entry) + 1)
        if ((value = after_prefix(entry, prefix)) && *value) return value;
    return nullptr;
}

/* "1000", "64K", "200 MB", "2GiB" */
static uint64_t parse_size(const char *text) {
    const char *rest = text;
    uint64_t number = read_number(&rest);
    bool has_digits = rest > text;
    while (*rest == ' ') rest++;
    for (int i = 0; has_digits && "bkmgt"[i]; i++)
        if (!*rest || (*rest | 0x20) == "bkmgt"[i]) return number << 10 * i;
    warn("BINA_TRACE_LIMIT is no size such as 200M, so 1G is used: ", text);
    return DEFAULT_TRACE_LIMIT;
}

static void make_folders(char *path) {
    for (char *at = path + 1; *at; at++) {
        if (*at != '/') continue;
        *at = 0;
        SYS(SYS_mkdir, path, 0777);
        *at = '/';
    }
}

/* Leaves "/FOLDER/N/0/MODULE." in the link, where N is the first number that no run has taken. */
static void make_run_folder(process *p, const char *folder, const char *module) {
    char *at = p->link, *end = p->link + NAME_BYTES - NAME_SUFFIX;
    if (folder[0] != '/' && SYS(SYS_getcwd, at, end - at) > 0) at = put_text(at + text_length(at), end, "/");
    at = put_text(put_text(at, end, folder), end, "/");
    make_folders(p->link);
    end += NAME_SUFFIX / 2;
    uint64_t number = 0;
    do put_number(at, end, ++number);
    while (SYS(SYS_mkdir, p->link, 0777) == -EEXIST);
    at = put_text(at + text_length(at), end, "/0/");
    make_folders(p->link);
    put_text(put_text(at, end, module), end, ".");
}

static long open_file(const process *p, const char *name, int32_t number, int flags) {
    char path[NAME_BYTES], *end = path + sizeof path;
    char *at = put_text(put_text(path, end, p->link), end, name);
    if (number >= 0) put_number(at, end, (uint64_t)number);
    return SYS(SYS_open, path, flags | O_CREAT | O_CLOEXEC, 0666);
}

/* The range must be unused: where the file system cannot reserve, a byte is written to each page. */
static bool reserve(long file, uint64_t offset, uint64_t size) {
    long result = size ? SYS(SYS_fallocate, file, 0, offset, size) : 0;
    if (result != -EOPNOTSUPP) return result == 0;
    for (uint64_t at = offset; at < offset + size; at += PAGE)
        if (SYS(SYS_pwrite64, file, "", 1, at | (PAGE - 1)) != 1) return false;
    return true;
}

void open_folder(process *p, const embedded_settings *settings) {
    char *environment = allocate(ENVIRONMENT_BYTES);
    size_t size = read_environment(environment);
    const char *folder = variable(environment, size, "BINA_OUT=");
    const char *limit = variable(environment, size, "BINA_TRACE_LIMIT=");
    p->alone = true;
    p->records = settings->records;
    p->trace_limit = limit ? parse_size(limit) : DEFAULT_TRACE_LIMIT;
    make_run_folder(p, folder ? folder : "bina.out", settings->module);
    SYS(SYS_munmap, environment, ENVIRONMENT_BYTES);

    long file = open_file(p, "control", -1, O_RDWR), control = -1;
    if (reserve(file, 0, PAGE)) control = SYS(SYS_mmap, 0, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    SYS(SYS_close, file);
    if (control < 0) warn("this run is not recorded; set BINA_OUT to a folder with room. Cannot write ", p->link);
    p->control = control < 0 ? allocate(PAGE) : (control_block *)control;
    p->control->closed = control < 0;
    p->control->magic = ABI_MAGIC;
    p->control->version = ABI_VERSION;
    p->control->wrap_signals = settings->wrap_signals;
}

static bool reserve_counters(const process *p, long file, uint32_t object) {
    return reserve(file, SLOT_COUNTERS + p->objects[object].first * 8ull, p->objects[object].counters * 8ull);
}

bool map_file_slot(thread *self) {
    const process *p = self->process;
    if (p->control->closed) return false;
    self->slot_index = (int32_t)p->control->slots++;
    long file = open_file(p, "slot-", self->slot_index, O_RDWR);
    bool fine = reserve(file, 0, PAGE) && reserve(file, SLOT_RING, CHUNK_ALONE);
    for (uint32_t object = 0; fine && object < p->object_count; object++) fine = reserve_counters(p, file, object);
    if (fine && !p->records) fine = reserve(file, SLOT_TARGETS, SLOT_RING - SLOT_TARGETS);
    fine = fine && SYS(SYS_mmap, &self->slot, SLOT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) >= 0;
    SYS(SYS_close, file);
    return fine;
}

/* Makes room for a new object's counters in a thread's file, or else gives it memory that nobody reads. */
static void extend_slot(thread *block, uint32_t object) {
    const process *p = block->process;
    long file = open_file(p, "slot-", block->slot_index, O_RDWR);
    if (!reserve_counters(p, file, object)) {
        p->control->partial = true;
        SYS(SYS_mmap, slot_part(block, SLOT_COUNTERS + p->objects[object].first * 8ull),
            p->objects[object].counters * 8ull, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
    }
    SYS(SYS_close, file);
}

void register_object(thread *self, const embedded_settings *settings) {
    process *p = self->process;
    uint64_t bias = (uint64_t)settings - settings->address;
    const char *path = (const char *)(bias + settings->path);
    char *text = allocate(ABI_PATH + 8);
    memcpy(text, &settings->key, 8);
    if (settings->first_id ||
        SYS(SYS_readlink, "/proc/self/exe", text + 8, ABI_PATH - 1) < 0) /* a program may have moved */
        put_text(text + 8, text + 8 + ABI_PATH, path);
    char *end = text + 8 + text_length(text + 8);
    log_message(self, MESSAGE_LOAD, bias, text, (size_t)(end + 8 - text) & ~7ul);
    SYS(SYS_munmap, text, ABI_PATH + 8);

    for (uint32_t i = 0; i < p->object_count; i++) {
        uint32_t first = p->objects[i].first, count = p->objects[i].count;
        if (first == settings->first_id && count == settings->id_count) return; /* loaded again */
        if (first < settings->first_id + settings->id_count && settings->first_id < first + count)
            die("two rewritten files share counters; write this one again under another name: ", path);
    }
    if (p->object_count == MAX_OBJECTS) die("too many rewritten libraries; use `bina -m MODULE -- PROGRAM`: ", path);
    uint32_t object = p->object_count++;
    p->objects[object].first = settings->first_id;
    p->objects[object].count = settings->id_count;
    p->objects[object].counters = settings->counter_count;
    for (thread *block = p->threads; block; block = block->next)
        if (block->slot_index >= 0) extend_slot(block, object);
}

void log_message(thread *self, message_kind kind, uint64_t value, const void *bytes, size_t size) {
    const process *p = self->process;
    if (p->control->closed) return;
    log_entry entry = {.magic = ABI_MAGIC, .kind = kind, .size = size, .value = value, .thread = self->slot.thread};
    const uint64_t pieces[4] = {(uint64_t)&entry, sizeof entry, (uint64_t)bytes, size};
    long file = open_file(p, "log", -1, O_WRONLY | O_APPEND);
    if (SYS(SYS_writev, file, pieces, 2) != (long)(sizeof entry + size))
        p->control->closed = p->control->partial = true;
    SYS(SYS_close, file);
}
