/* The cache of rewritten files: FOLDER/KEY-N/NAME, where the key covers all that a copy depends on, and N tells apart
 * copies that differ only in their ids. A run holds a shared lock on each copy that it uses. */
#include "base/error.h"
#include "base/sorted.h"
#include "patch/digest.h"
#include "patch/rewrite.h"
#include "run/run.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define LOCK_NAME ".lock"
enum { DEFAULT_MEGABYTES = 4096, MOST_PLACES = 16, NOTE_HEAD = 16 };

static uint64_t digest_file_status(const char *path, uint64_t before) {
    struct stat status;
    if (!path || stat(path, &status)) return before;
    const int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
    return digest(facts, sizeof facts, before);
}

static uint64_t digest_recipe(const bina_run_options *options) {
    uint64_t hash = digest_file_status("/proc/self/exe", options->open_flags);
    const bina_trace *trace = options->trace;
    if (trace)
        hash = digest(
            (const bool[]){trace->addresses, trace->times, trace->bursts, trace->skips_stack, trace->skips_empty}, 5,
            hash);
    for (size_t i = 0; trace && trace->watched && trace->watched[i]; i++) hash = digest_text(trace->watched[i], hash);
    Dl_info plugin;
    if (options->plan && dladdr((void *)(uintptr_t)options->plan, &plugin))
        hash = digest_file_status(plugin.dli_fname, hash);
    return options->plan ? digest_text(options->key, hash) : hash;
}

static bool make_folders(char *path) {
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path, 0700);
        *slash = '/';
    }
    return (!mkdir(path, 0700) || errno == EEXIST) && !access(path, W_OK);
}

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : nullptr;
}

static bool cache_limit(uint64_t *bytes) {
    const char *text = setting("BINA_CACHE_MB");
    char *end = nullptr;
    *bytes = (text ? strtoull(text, &end, 10) : DEFAULT_MEGABYTES) << 20;
    return !text || (*text != '-' && end > text && !end[strspn(end, " ")]);
}

bool open_cache(bina_run *run, bina_error *error) {
    char path[PATH_MAX], real[PATH_MAX];
    const char *chosen = setting("BINA_CACHE"), *base = setting("XDG_CACHE_HOME"), *home = setting("HOME");
    if (!cache_limit(&(uint64_t){})) return fail(error, "BINA_CACHE_MB must be a whole number of megabytes");
    if (chosen)
        snprintf(path, sizeof path, "%s", chosen);
    else
        snprintf(path, sizeof path, base ? "%s/bina" : "%s/.cache/bina", base ? base : home ? home : "/dev/null");
    if (!make_folders(path) && !chosen) snprintf(path, sizeof path, "/tmp/bina-cache-%u", geteuid());
    struct stat status;
    struct statvfs system;
    if (!make_folders(path) || !realpath(path, real) || stat(real, &status) || statvfs(real, &system))
        return fail(error, "cannot use %s as the cache: %s; set BINA_CACHE to another folder", path, strerror(errno));
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(error, "others can write to the cache %s; set BINA_CACHE to a folder of your own", path);
    if (system.f_flag & ST_NOEXEC)
        return fail(error, "no program may run from the cache %s (noexec); set BINA_CACHE to another folder", path);
    run->cache = arena_format(&run->memory, "%s", real);
    run->recipe = digest_recipe(&run->options);
    return true;
}

/* A separate debug file brings symbols, and so changes what is found. */
static uint64_t digest_debug_file(const elf_file *file, uint64_t before) {
    const Elf64_Shdr *section = elf_section_named(file, ".note.gnu.build-id");
    const uint8_t *note = section ? elf_section_bytes(file, section) : nullptr;
    if (!note || section->sh_size > NOTE_HEAD + 64) return before;
    char path[256] = "/usr/lib/debug/.build-id/", *at = path + strlen(path);
    for (size_t i = NOTE_HEAD; i < section->sh_size; i++) at += sprintf(at, i == NOTE_HEAD ? "%02x/" : "%02x", note[i]);
    strcpy(at, ".debug");
    return digest_file_status(path, before);
}

typedef struct {
    object *self;
    const char *path; /* as the loader found it */
    bina_plan *ready;
    bool probed;
    uint64_t key;
} order;

static bina_plan *ready_plan(const object *self) {
    for (bina_plan *const *plan = self->run->options.plans; plan && *plan; plan++) {
        struct stat status;
        if (!fstat(image_of((*plan)->binary)->file.fd, &status) && status.st_dev == self->identity.st_dev &&
            status.st_ino == self->identity.st_ino)
            return *plan;
    }
    return nullptr;
}

/* The first free range from a place that the key chooses, so that the same copy fits most runs. */
static uint32_t place_ids(void *data, uint32_t count) {
    const order *o = data;
    object *const *owners = o->self->run->owners;
    const uint32_t total = LENGTH(o->self->run->owners), units = (count + UNIT_IDS - 1) / UNIT_IDS;
    /* Programs have a part of their own, or a new build could push a large library out of its cached place. */
    const uint32_t for_programs = total / 8, low = o->self->public.main ? 0 : for_programs;
    const uint32_t room = (o->self->public.main ? for_programs : total) - low;
    const uint64_t start = low + (units < room ? o->key % (room - units) : 0);
    for (uint32_t step = 0; step < total; step++) {
        uint32_t first = (uint32_t)((start + step) % total), free_units = 0;
        while (free_units < units && first + free_units < total && !owners[first + free_units]) free_units++;
        if (free_units == units) return first * UNIT_IDS;
    }
    return BINA_NONE;
}

static bool build(order *o, const char *copy, bina_error *error) {
    const bina_run_options *options = &o->self->run->options;
    const rewrite_options rewriting = {copy, nullptr, o->key, place_ids, o};
    if (options->rewriting) options->rewriting(o->self->public.path, (size_t)o->self->identity.st_size);
    if (o->ready) return rewrite_file(o->ready, &rewriting, nullptr, error);
    bina_binary *binary = bina_open(o->path, options->open_flags, error);
    if (!binary) return false;
    bina_plan *plan = bina_plan_new(binary);
    analyse_all(binary);
    if (plan && o->probed && options->plan) options->plan(plan, options->data);
    if (plan && o->probed && options->trace) bina_plan_trace(plan, options->trace);
    for (uint32_t i = 0; plan && i < plan->libraries.count; i++)
        if (plan->libraries.at[i].needs)
            plan_fail(plan, "%s needs libc, so its plan must be ready before the run", plan->libraries.at[i].path);
    bool done = plan ? rewrite_file(plan, &rewriting, nullptr, error) : fail(error, "out of memory");
    bina_plan_free(plan);
    bina_close(binary);
    return done;
}

/* False also if the copy is damaged, or another run's clean-up has just taken it. */
static bool open_copy(elf_file *copy, const char *path, uint64_t key) {
    struct stat status;
    const manifest *m = elf_file_open(copy, path, &(bina_error){{}}) ? manifest_of(copy) : nullptr;
    if (m) flock(copy->fd, LOCK_SH);
    if (m && m->key == key && !fstat(copy->fd, &status) && status.st_nlink) return true;
    elf_file_close(copy);
    return false;
}

/* Of several runs that need the same copy, one makes it while the others wait. */
static bool make_copy(order *o, const char *folder, const char *path, elf_file *copy, bina_error *error) {
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, "%s/" LOCK_NAME, folder);
    mkdir(folder, 0700);
    int lock = open(name, O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    if (lock < 0) return fail(error, "cannot write to the cache %s: %s", folder, strerror(errno));
    double start = now();
    while (flock(lock, LOCK_EX) && errno == EINTR) continue;
    bool done = open_copy(copy, path, o->key);
    if (!done && build(o, path, error))
        done = open_copy(copy, path, o->key) || fail(error, "%s vanished from the cache", path);
    close(lock);
    o->self->run->outcome.rewriting += now() - start;
    o->self->run->cache_grew = true;
    return done;
}

/* Threads, forks and execs are followed at libc's system calls, so that is rewritten even if it gets no probe. */
static bool needs_hooks(const object *self, const elf_file *file) {
    if (self->public.main) return !elf_section_named(file, ".interp");
    return !fnmatch("lib@(c|pthread)@(.so|-2.)*", basename(self->public.path), FNM_EXTMATCH);
}

typedef struct {
    object *self;
    elf_file *copy;
    bool adopted;
} adoption;

static void adopt(void *data) {
    adoption *a = data;
    a->adopted = adopt_copy(a->self, a->copy);
}

/* Leaves the object without a copy if it needs none. After a failure, `left` is nullptr if the run cannot do without.
 */
bool find_copy(object *self, const elf_file *original, const char *path, bina_error *error) {
    bina_run *run = self->run;
    const bina_run_options *options = &run->options;
    const char *name = basename(self->public.path);
    order o = {self, path, ready_plan(self)};
    bool matches = !options->only || !fnmatch(options->only, name, FNM_EXTMATCH) ||
                   !fnmatch(options->only, basename(path), FNM_EXTMATCH);
    bool vital = needs_hooks(self, original);
    o.probed = matches && (options->plan || options->trace);
    if (!o.probed && !o.ready) self->public.left = NOT_SELECTED;
    if (self->public.left && !vital) return true;

    char folder[PATH_MAX], copy_path[PATH_MAX + NAME_MAX + 2];
    snprintf(folder, sizeof folder, "%.*s", (int)(basename(path) - path), path);
    o.key = digest(original->bytes, original->size,
                   o.ready    ? plan_digest(o.ready) ^ run->recipe
                   : o.probed ? run->recipe
                              : digest_recipe(&(bina_run_options){}));
    o.key =
        digest_debug_file(original, digest_text(realpath(folder, copy_path), digest_text(self->public.path, o.key)));
    for (unsigned nth = 0; nth < MOST_PLACES; nth++) {
        snprintf(folder, sizeof folder, "%s/%016" PRIx64 "-%u", run->cache, o.key, nth);
        snprintf(copy_path, sizeof copy_path, "%s/%s", folder, name);
        elf_file copy;
        if (!open_copy(&copy, copy_path, o.key) && !make_copy(&o, folder, copy_path, &copy, error)) break;
        utimensat(AT_FDCWD, folder, nullptr, 0);
        adoption a = {self, &copy};
        with_lock(run, adopt, &a);
        if (a.adopted) return true;
        fail(error, "%s does not fit beside the other objects; use --only", self->public.path);
    }
    self->public.left = vital ? nullptr : "it could not be rewritten";
    return false;
}

typedef struct {
    uint64_t used, size;
    const char *name;
} entry;

/* Adds up the files of an entry, and with `remove` deletes those that no run holds. */
static uint64_t visit_entry(int cache, const char *name, bool remove) {
    int folder = openat(cache, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? nullptr : fdopendir(folder);
    uint64_t size = 0;
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        struct stat status;
        if (fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode)) continue;
        int held = remove ? openat(folder, file->d_name, O_RDWR | O_CLOEXEC) : -1;
        bool gone = held >= 0 && !(flock(held, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) &&
                    !unlinkat(folder, file->d_name, 0);
        if (held >= 0) close(held);
        if (!gone) size += (uint64_t)status.st_size;
    }
    if (listing) closedir(listing);
    if (remove) unlinkat(cache, name, AT_REMOVEDIR);
    return size;
}

typedef struct {
    DIR *listing;
    arena memory;
} trimming;

static void trim(void *data) {
    trimming *t = data;
    VEC(entry) entries = {};
    uint64_t total = 0, limit;
    int cache = dirfd(t->listing);
    for (const struct dirent *folder; (folder = readdir(t->listing));) {
        struct stat status;
        const char *name = folder->d_name;
        if (strspn(name, "0123456789abcdef") != 16 || fnmatch("-+([0-9])", name + 16, FNM_EXTMATCH) ||
            fstatat(cache, name, &status, 0))
            continue;
        PUSH(&t->memory, entries,
             (entry){(uint64_t)status.st_mtime, visit_entry(cache, name, false), arena_format(&t->memory, "%s", name)});
        total += entries.at[entries.count - 1].size;
    }
    SORT_BY(entries.at, entries.count, used);
    cache_limit(&limit);
    for (uint32_t i = 0; i < entries.count && total > limit; i++)
        total -= entries.at[i].size - visit_entry(cache, entries.at[i].name, true);
}

/* Removes the copies that were used longest ago, until the rest fit. */
void trim_cache(const bina_run *run) {
    trimming t = {opendir(run->cache)};
    if (!t.listing) return;
    attempt(trim, &t);
    closedir(t.listing);
    arena_free(&t.memory);
}
