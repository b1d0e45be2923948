/* bina's side of a run, live or stored. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include "elf/image.h"
#include "patch/manifest.h"

#include <bina/run.h>
#include <sys/stat.h>

typedef struct large_group {
    uint64_t first_id;
    const counter_group *group;
} large_group;

typedef struct object {
    bina_object public; /* first, so that one converts to the other; likewise below */
    bina_run *run;
    struct stat identity, copy_identity;
    uint64_t low, high;  /* link-time */
    uint64_t static_tls; /* bytes that it needs in the block that each thread starts with */
    bool listed;
    const codegen *target; /* nullptr if it cannot run here */

    elf_file copy;
    const manifest *manifest; /* nullptr if it runs unchanged */
    const char *asked_as;

    bina_binary *binary;
    bool opened;

    uint64_t *totals;
    VEC(large_group) large_groups; /* of trips and targets, by their first id */
    VEC(bina_target) targets;
} object;

typedef struct mapping {
    const object *object;
    uint64_t bias;
    const struct mapping *next;
} mapping;

typedef struct process {
    bina_process public;
    const mapping *_Atomic mappings; /* the newest first; its parents' count too */
} process;

typedef struct thread_count {
    uint64_t id, count;
} thread_count;

typedef struct thread {
    bina_thread public;
    bool withdrawn;           /* its process started anew, so it is no part of the result */
    VEC(thread_count) counts; /* those that are not 0, by id */
} thread;

typedef struct span {
    const uint64_t *at, *end;
    bool after_gap;
} span;

/* A place in a stream: `words` into a segment. */
typedef struct position {
    uint32_t segment, words;
} position;

/* The events of one thread that are not consumed yet. */
typedef struct stream {
    thread *thread;
    void **states; /* of the consumers */
    bool started;  /* they have been told of the thread */

    slot_header *slot; /* in a live run */
    uint32_t slot_index;
    VEC(span) stored; /* in a stored one */

    position next;
    bool busy;
    bool asking; /* bina is answering its thread, so the slot must stay */
    bool wanted; /* another stream waits for it, so its open segment is read too */
    bool ended;  /* nothing after `last` counts */
    position last;

    position searched; /* for a time stamp, from `next` up to here */
    uint64_t stamp;    /* the time at `searched`, or 0 */
} stream;

struct bina_run {
    bina_run_options options;
    bina_outcome outcome;
    bina_error error; /* the first failure, which ends the run */

    pthread_mutex_t lock; /* guards the memory, the objects and the sites */
    arena memory, site_memory;
    VEC(object *) objects;
    VEC(const bina_object *) listed;
    VEC(process *) processes; /* by the runtime's number */
    VEC(const bina_thread *) threads;
    const bina_site **sites;
    object *owners[WINDOW_IDS / UNIT_IDS];
    uint32_t process_count, site_count, access_count;

    pthread_mutex_t schedule; /* guards the streams; taken before `lock` */
    VEC(stream *) streams;
    uint32_t turn;
    bool retry; /* a stream has just become wanted */

    /* Only in a live run. */
    control_block *control;
    int shared;     /* the memfd */
    bool *is_known; /* for each slot */
    const char *cache;
    uint64_t recipe; /* a hash of all that the copies depend on, beyond each original */
    bool cache_grew;
    _Atomic bool over; /* the program has ended, and every stream with it */
};

/* Runs work(data) with the lock, and turns a lack of memory into the run's error. */
void with_lock(bina_run *run, void (*work)(void *data), void *data);
bina_run *new_run(const bina_run_options *options, bina_error *error);
bina_run *finish_run(bina_run *run, bina_error *error); /* nullptr, and freed, after a failure */
void note_partial(bina_run *run, const char *why);
double now();

/* objects.c: these need the lock. */
object *add_object(bina_run *run, const char *path, const elf_file *file);
bool adopt_copy(object *self, elf_file *copy); /* takes the file; false if its ids are in use */
process *process_of(bina_run *run, const thread_identity *identity);
thread *add_thread(bina_run *run, const thread_identity *identity);
void list_object(void *self);
void add_mapping(bina_run *run, process *where, object *self, uint64_t bias);

void tell_of_load(bina_run *run, const process *where, const object *self, uint64_t bias); /* without the lock */

/* cache.c */
#define NOT_SELECTED "it was not selected"
bool open_cache(bina_run *run, bina_error *error);
bool find_copy(object *self, const elf_file *original, const char *path, bina_error *error);
void trim_cache(const bina_run *run);

/* requests.c */
typedef struct program_to_start {
    object *object;
    char interpreter[256 + 2]; /* for a script: its name, a NUL, its argument */
} program_to_start;

bool prepare_program(bina_run *run, const char *path, int tid, program_to_start *program, bina_error *error);
bool offer_probes(bina_run *run, bina_error *error); /* tells the runtime of the ready plans' calls */
void answer_request(bina_run *run, slot_header *header);

/* serve.c: returns when the child has ended and all its events are consumed. */
void serve(bina_run *run, _Atomic pid_t *child);
void ring_bell(control_block *control);

/* streams.c: these need `schedule`. */
stream *add_stream(bina_run *run, const thread_identity *identity);
void end_stream(stream *s);
bool consume_some(bina_run *run); /* gives up `schedule` meanwhile; false if there was nothing to do */

/* slots.c: likewise. */
void discover_slots(bina_run *run);
void release_slot(bina_run *run, stream *s);

/* counters.c: adds up the slot at `offset` of a file. */
void harvest(bina_run *run, thread *owner, int file, off_t offset);
void merge_targets(object *self);
const counter_group *find_group(const object *self, bina_counters_kind kind, uint64_t tag, uint32_t shape);

static inline object *object_of(const bina_object *public) { return (object *)public; }

#endif
