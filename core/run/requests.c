/* Answers the runtime: which file to open or start in place of another, and what it has loaded. */
#include "base/error.h"
#include "patch/rewrite.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef char full_path[2 * ABI_PATH];

/* The path by which bina reaches the file that a thread of the program means. */
static void see_from(int tid, const char *path, full_path out) {
    const char *self = "/proc/self/", *descriptors = "/dev/fd/";
    if (tid && path[0] != '/')
        snprintf(out, sizeof(full_path), "/proc/%d/cwd/%s", tid, path);
    else if (tid && !strncmp(path, self, strlen(self)))
        snprintf(out, sizeof(full_path), "/proc/%d/%s", tid, path + strlen(self));
    else if (tid && !strncmp(path, descriptors, strlen(descriptors)))
        snprintf(out, sizeof(full_path), "/proc/%d/fd/%s", tid, path + strlen(descriptors));
    else
        snprintf(out, sizeof(full_path), "%s%s", strchr(path, '/') ? "" : "./", path);
}

static bool same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && !memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim);
}

static object *known_object(const bina_run *run, const struct stat *status, bool *is_copy) {
    for (uint32_t i = 0; i < run->objects.count; i++) {
        object *self = run->objects.at[i];
        *is_copy = self->manifest && status->st_dev == self->copy_identity.st_dev &&
                   status->st_ino == self->copy_identity.st_ino;
        if (*is_copy || same_file(status, &self->identity)) return self;
    }
    return nullptr;
}

typedef struct {
    bina_run *run;
    const char *text;
    const elf_file *file;
    object *self;
    const thread_identity *thread;
    process *process;
    uint64_t bias;
} change;

static void create_object(void *data) {
    change *c = data;
    c->self = add_object(c->run, c->text, c->file);
}

static void keep_text(void *data) {
    change *c = data;
    c->text = arena_format(&c->run->memory, "%s", c->text);
}

static const char *kept(bina_run *run, const char *text) {
    change c = {run, text};
    with_lock(run, keep_text, &c);
    return c.text == text ? "out of memory" : c.text;
}

typedef enum { AS_LIBRARY, AS_PROGRAM, AS_IT_IS } purpose;

/* nullptr if the path is no ELF file. `error` is set if the object should have had a copy, and has none. */
static object *object_at(bina_run *run, const char *path, purpose why, bina_error *error) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode)) return nullptr;
    object *known = known_object(run, &status, &(bool){false});
    elf_file file = {};
    if (known || !elf_file_open(&file, path, &(bina_error){{}})) {
        elf_file_close(&file);
        return known;
    }
    char real[PATH_MAX];
    change c = {run, realpath(path, real) ? real : path, &file};
    with_lock(run, create_object, &c);
    object *self = c.self;
    const char *refused = why == AS_IT_IS ? "it is the loader, or was loaded without it" : refusal(&file, true);
    if (why == AS_PROGRAM && !refused && !fnmatch("ld-*.so*", basename(c.text), 0))
        refused = "it is the loader; name the program itself";
    if (self) self->public.main = why == AS_PROGRAM;
    if (self && refused) {
        self->public.left = refused;
        fail(error, "%s cannot be rewritten: %s", self->public.path, refused);
    } else if (self && !find_copy(self, &file, why == AS_PROGRAM ? self->public.path : path, error)) {
        if (!self->public.left) run->error = *error;
        self->public.left = kept(run, error->text);
        note_partial(run, self->public.left);
    } else if (self && self->manifest && self->manifest->wraps_signals) {
        run->control->wrap_signals = true;
    }
    elf_file_close(&file);
    return self;
}

/* Reads "#!INTERPRETER ARGUMENT" as the kernel does. */
static bool read_interpreter(const char *path, char *out, size_t capacity) {
    char line[257] = {};
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool script = file >= 0 && read(file, line, sizeof line - 1) > 2 && !strncmp(line, "#!", 2);
    if (file >= 0) close(file);
    if (!script) return false;
    char *end = line + strcspn(line, "\n");
    while (end > line && (end[-1] == ' ' || end[-1] == '\t')) end--;
    *end = 0;
    const char *name = line + 2 + strspn(line + 2, " \t"), *after = name + strcspn(name, " \t");
    snprintf(out, capacity, "%.*s%c%s", (int)(after - name), name, 0, after + strspn(after, " \t"));
    return true;
}

bool prepare_program(bina_run *run, const char *path, int tid, program_to_start *program, bina_error *error) {
    full_path seen;
    *program = (program_to_start){};
    error->text[0] = 0;
    see_from(tid, path, seen);
    if (access(seen, X_OK)) return fail(error, "cannot run %s: %s", path, strerror(errno));
    if (read_interpreter(seen, program->interpreter, sizeof program->interpreter)) {
        see_from(tid, path = program->interpreter, seen);
        if (access(seen, X_OK)) return fail(error, "cannot run the interpreter %s: %s", path, strerror(errno));
    }
    program->object = object_at(run, seen, AS_PROGRAM, error);
    if (!program->object) return fail(error, "%s is neither a readable 64-bit ELF program nor a script with #!", path);
    const char *left = program->object->public.left;
    if (program->object->manifest || !strcmp(left, NOT_SELECTED)) return true;
    return !error->text[0] && fail(error, "%s", left);
}

static void answer_exec(bina_run *run, slot_header *header) {
    program_to_start program;
    bool ready = prepare_program(run, header->path, (int)header->value, &program, &(bina_error){{}});
    const object *self = program.object;
    if (self && !ready) with_lock(run, list_object, program.object);
    snprintf(header->path, sizeof header->path, "%s",
             !ready           ? ""
             : self->manifest ? self->copy.path
                              : self->public.path);
    memcpy(header->other, program.interpreter, sizeof program.interpreter);
}

static void answer_find(bina_run *run, slot_header *header) {
    full_path name, seen;
    size_t origin = origin_length(header->path);
    int folder = origin ? (int)(basename(header->other) - header->other) - 1 : 0;
    snprintf(name, sizeof name, "%.*s%s", folder < 0 ? 0 : folder, header->other, header->path + origin);
    see_from((int)header->value, name, seen);
    object *self = strchr(name, '$') ? nullptr : object_at(run, seen, AS_LIBRARY, &(bina_error){{}});
    header->value = self ? self->static_tls : 0;
    if (!self || !self->manifest) {
        snprintf(header->path, sizeof header->path, "%.*s", origin ? ABI_PATH - 1 : 0, name);
        return;
    }
    if (!self->asked_as || strcmp(self->asked_as, name) != 0) self->asked_as = kept(run, name);
    /* Slashes make the name long enough for the runtime to write the original one over it. */
    size_t wanted = strnlen(name, ABI_PATH - 1), length = strlen(self->copy.path),
           padding = wanted > length ? wanted - length : 0;
    memset(header->path, '/', padding);
    snprintf(header->path + padding, sizeof header->path - padding, "%s", self->copy.path);
}

static void map_object(void *data) {
    change *c = data;
    add_mapping(c->run, c->process = process_of(c->run, c->thread), c->self, c->bias);
}

static void answer_load(bina_run *run, slot_header *header) {
    full_path seen;
    struct stat status;
    bool is_copy = false;
    see_from(header->thread.tid, header->path, seen);
    object *self = stat(seen, &status) ? nullptr : known_object(run, &status, &is_copy);
    if (!self) self = object_at(run, seen, AS_IT_IS, &(bina_error){{}});
    if (!self) return;
    change c = {run, .self = self, .thread = &header->thread,
                .bias = header->value + (self->manifest ? self->manifest->shift : 0)};
    with_lock(run, map_object, &c);
    if (c.process) tell_of_load(run, c.process, self, c.bias);
    snprintf(header->path, sizeof header->path, "%s", self->public.path);
    snprintf(header->other, sizeof header->other, "%s", is_copy && self->asked_as ? self->asked_as : "");
}

void answer_request(bina_run *run, slot_header *header) {
    header->path[ABI_PATH - 1] = header->other[ABI_PATH - 1] = 0;
    bool was_fine = !run->error.text[0];
    switch ((uint32_t)header->message) {
    case MESSAGE_FIND: answer_find(run, header); break;
    case MESSAGE_EXEC: answer_exec(run, header); break;
    default: answer_load(run, header);
    }
    /* Moved code is not safe without the hooks in libc, and the process has not run any of its own yet. */
    if (was_fine && run->error.text[0] && header->message == MESSAGE_FIND) kill(header->thread.pid, SIGKILL);
    header->message = MESSAGE_NONE;
    syscall(SYS_futex, &header->message, FUTEX_WAKE, 1);
}

static bool offer_library(control_block *control, const probe_library *library, uint32_t *index) {
    for (*index = 0; *index < control->library_count; ++*index)
        if (control->library_hashes[*index] == library->hash) return true;
    if (control->library_count == MAX_LIBRARIES) return false;
    control->library_hashes[control->library_count++] = library->hash;
    snprintf(control->libraries[*index], ABI_PATH, "%s", library->path);
    return true;
}

static bool offer_plan(control_block *control, const bina_plan *plan, bina_error *error) {
    uint32_t index;
    if (bina_plan_error(plan)) return fail(error, "%s", bina_plan_error(plan));
    control->wrap_signals |= plan->wants.records || plan->wants.calls;
    for (uint32_t i = 0; i < plan->libraries.count; i++)
        if (!offer_library(control, &plan->libraries.at[i], &index))
            return fail(error, "probes can come from at most %d files", MAX_LIBRARIES);
    for (uint32_t i = 0; i < plan->life_calls.count; i++) {
        if (control->life_call_count == MAX_LIFE_CALLS)
            return fail(error, "at most %d calls can go at the start or end of threads and programs", MAX_LIFE_CALLS);
        const probe_detail *detail = &plan->details.at[plan->life_calls.at[i]];
        call_description *call = &control->life_calls[control->life_call_count++];
        offer_library(control, &plan->libraries.at[detail->tag], &index);
        *call = describe_call(plan, detail);
        call->path = (int32_t)(control->libraries[index] - (char *)call);
    }
    return true;
}

bool offer_probes(bina_run *run, bina_error *error) {
    for (bina_plan *const *plan = run->options.plans; plan && *plan; plan++)
        if (!offer_plan(run->control, *plan, error)) return false;
    return true;
}
