/* Runs a sampling method, and adds up the stacks that it finds. */
#include "run/sampler.h"
#include "base/error.h"
#include "patch/digest.h"
#include "patch/manifest.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A prime, so that samples do not keep step with a program's own timers. */
enum { DEFAULT_FREQUENCY = 499, DEFAULT_STACK_SIZE = 16384, LARGEST_STACK_SIZE = 61440 };

uint32_t sampler_thread(bina_sampler *self, int pid, int tid) {
    for (uint32_t i = self->threads.count; i-- > 0;)
        if (self->threads.at[i].tid == tid) return i;
    PUSH(&self->memory, self->threads, (bina_sample_thread){pid, tid});
    return self->threads.count - 1;
}

static uint32_t *find_bucket(const bina_sampler *self, const bina_sample_stack *stack) {
    size_t size = stack->depth * sizeof *stack->frames;
    for (uint64_t hash = digest(stack->frames, size, stack->thread);; hash++) {
        uint32_t *bucket = &self->buckets[hash % self->bucket_count];
        const bina_sample_stack *held = *bucket ? &self->stacks.at[*bucket - 1] : nullptr;
        if (!held || (held->thread == stack->thread && held->depth == stack->depth &&
                      !memcmp(held->frames, stack->frames, size)))
            return bucket;
    }
}

static void count_stack(bina_sampler *self, bina_sample_stack stack, uint64_t nanoseconds) {
    if (2 * self->stacks.count >= self->bucket_count) {
        self->bucket_count = 2 * self->bucket_count + 1021;
        self->buckets = NEW(&self->memory, uint32_t, self->bucket_count);
        for (uint32_t i = 0; i < self->stacks.count; i++) *find_bucket(self, &self->stacks.at[i]) = i + 1;
    }
    uint32_t *bucket = find_bucket(self, &stack);
    if (!*bucket) {
        stack.frames = COPY(&self->memory, stack.frames, stack.depth);
        PUSH(&self->memory, self->stacks, stack);
        *bucket = self->stacks.count;
    }
    self->stacks.at[*bucket - 1].count++;
    self->stacks.at[*bucket - 1].nanoseconds += nanoseconds;
}

void sampler_add(bina_sampler *self, const snapshot *moment) {
    code_place places[DEEPEST_STACK];
    bina_sample_frame frames[DEEPEST_STACK];
    uint32_t depth = sampler_backtrace(self, moment, places);
    const manifest *innermost = places[0].file ? places[0].file->manifest : nullptr;
    if (innermost && is_probe_code(innermost, places[0].address - innermost->shift)) {
        self->result.in_probes += moment->nanoseconds;
        return;
    }
    for (uint32_t i = 0; i < depth; i++) {
        const sampled_file *file = places[i].file;
        frames[i] =
            (bina_sample_frame){file && file->readable ? places[i].address : 0, file ? file->object : BINA_NONE};
        if (file && file->manifest)
            frames[i].address = original_address(file->manifest, places[i].address - file->manifest->shift);
    }
    count_stack(self, (bina_sample_stack){frames, depth, sampler_thread(self, moment->pid, moment->tid)},
                moment->nanoseconds);
}

bina_sampler *bina_sampler_new(const bina_sample_options *options) {
    bina_sampler *self = calloc(1, sizeof *self);
    if (!self) return nullptr;
    unsigned stack_size = options->stack_size ? (options->stack_size + 7) & ~7U : DEFAULT_STACK_SIZE;
    self->options = *options;
    self->options.frequency = options->frequency ? options->frequency : DEFAULT_FREQUENCY;
    self->options.stack_size = stack_size < LARGEST_STACK_SIZE ? stack_size : LARGEST_STACK_SIZE;
    self->stop = eventfd(0, EFD_CLOEXEC);
    fail(&self->error, "the program did not start");
    return self;
}

static void run_method(void *data) {
    bina_sampler *self = data;
    self->method->watch(self);
}

static void *watch(void *data) {
    bina_sampler *self = data;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    if (!attempt(run_method, self)) fail(&self->error, "out of memory");
    return nullptr;
}

static void start_method(void *data) {
    bina_sampler *self = data;
    sampler_thread(self, self->root, self->root);
    self->method = &BY_EVENTS;
    if (!self->options.timer && self->method->start(self, &self->error)) {
        self->error.text[0] = '\0';
        return;
    }
    self->method->end(self);
    if (self->options.faults) return;
    self->method = &BY_TIMER;
    self->result.timer = true;
    if (self->method->start(self, &self->error)) self->error.text[0] = '\0';
}

void bina_sampler_attach(int pid, void *sampler) {
    bina_sampler *self = sampler;
    if (self->root) return;
    self->root = pid;
    if (self->stop < 0 || !attempt(start_method, self)) fail(&self->error, "out of memory or file descriptors");
    if (self->error.text[0]) return;
    int problem = pthread_create(&self->watcher, nullptr, watch, self);
    self->watching = !problem || fail(&self->error, "cannot start a thread: %s", strerror(problem));
}

static void stop(bina_sampler *self) {
    if (self->watching && eventfd_write(self->stop, 1) == 0) pthread_join(self->watcher, nullptr);
    if (self->method) self->method->end(self);
    self->watching = false;
    self->method = nullptr;
}

const bina_samples *bina_sampler_finish(bina_sampler *self, bina_error *error) {
    stop(self);
    bina_samples *result = &self->result;
    result->objects = self->objects.at;
    result->object_count = self->objects.count;
    result->threads = self->threads.at;
    result->thread_count = self->threads.count;
    result->stacks = self->stacks.at;
    result->stack_count = self->stacks.count;
    *error = self->error;
    return error->text[0] ? nullptr : result;
}

void bina_sampler_free(bina_sampler *self) {
    if (!self) return;
    stop(self);
    for (uint32_t i = 0; i < self->files.count; i++)
        if (self->files.at[i]->tried) image_close(&self->files.at[i]->file);
    if (self->stop >= 0) close(self->stop);
    arena_free(&self->memory);
    free(self);
}
