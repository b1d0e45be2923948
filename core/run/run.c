/* The life of a run's results. */
#include "run/run.h"

#include "base/error.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

static constexpr size_t SITE_TABLE_BYTES = WINDOW_IDS * sizeof(bina_site *);

double now() {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

void with_lock(bina_run *run, void (*work)(void *data), void *data) {
    pthread_mutex_lock(&run->lock);
    if (!attempt(work, data) && !run->error.text[0]) fail(&run->error, "out of memory");
    pthread_mutex_unlock(&run->lock);
}

void note_partial(bina_run *run, const char *why) {
    if (!run->outcome.partial) run->outcome.partial = why;
}

bina_run *new_run(const bina_run_options *options, bina_error *error) {
    bina_run *run = calloc(1, sizeof *run);
    void *sites =
        mmap(nullptr, SITE_TABLE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!run || sites == MAP_FAILED) {
        if (sites != MAP_FAILED) munmap(sites, SITE_TABLE_BYTES);
        free(run);
        fail(error, "there is no address space for a run; raise `ulimit -v`");
        return nullptr;
    }
    if (options) run->options = *options;
    run->sites = sites;
    pthread_mutex_init(&run->lock, nullptr);
    pthread_mutex_init(&run->schedule, nullptr);
    return run;
}

static int by_number(const void *a, const void *b) {
    uint32_t left = (*(const bina_thread *const *)a)->number, right = (*(const bina_thread *const *)b)->number;
    return (left > right) - (left < right);
}

bina_run *finish_run(bina_run *run, bina_error *error) {
    if (run->error.text[0]) {
        *error = run->error;
        bina_run_free(run);
        return nullptr;
    }
    for (uint32_t i = 0; i < run->objects.count; i++) merge_targets(run->objects.at[i]);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < run->threads.count; i++)
        if (!((const thread *)run->threads.at[i])->withdrawn) run->threads.at[kept++] = run->threads.at[i];
    run->threads.count = kept;
    if (run->threads.count) qsort(run->threads.at, run->threads.count, sizeof *run->threads.at, by_number);
    run->outcome.objects = run->listed.at;
    run->outcome.object_count = run->listed.count;
    run->outcome.threads = run->threads.at;
    run->outcome.thread_count = run->threads.count;
    return run;
}

const bina_outcome *bina_run_outcome(const bina_run *run) { return &run->outcome; }

void bina_run_free(bina_run *run) {
    if (!run) return;
    for (uint32_t i = 0; i < run->objects.count; i++) {
        object *self = run->objects.at[i];
        if (self->binary) bina_close(self->binary);
        if (self->manifest) elf_file_close(&self->copy);
        free(self->totals);
    }
    munmap(run->sites, SITE_TABLE_BYTES);
    pthread_mutex_destroy(&run->lock);
    pthread_mutex_destroy(&run->schedule);
    arena_free(&run->memory);
    arena_free(&run->site_memory);
    free(run);
}
