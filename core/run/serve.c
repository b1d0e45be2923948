/* Serves a running program: answers its requests, consumes its events, starts its bursts and notices its end. */
#include "run/run.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKERS = 64 };

/* In seconds. A helper that ends with the program, as MPI's daemon does, gets the grace to do so. */
static const double PATROL_PERIOD = 0.1, GRACE = 0.3, GRACE_PATROL = 0.005;

typedef struct {
    bina_run *run;
    pthread_t workers[MOST_WORKERS];
    unsigned worker_count, most_workers;
    double start, next_patrol, next_burst; /* `start` leaves out the time spent rewriting */
} server;

void ring_bell(control_block *control) {
    control->bell++;
    if (control->sleeping) syscall(SYS_futex, &control->bell, FUTEX_WAKE, INT_MAX);
}

static void await_bell(control_block *control, uint32_t heard, double seconds) {
    const struct timespec limit = {0, (long)(1e9 * fmax(seconds, 1e-4))};
    control->sleeping++;
    syscall(SYS_futex, &control->bell, FUTEX_WAIT, heard, &limit);
    control->sleeping--;
}

/* Returns when the run is over and every stream is consumed. */
static void *work(void *data) {
    bina_run *run = data;
    pthread_mutex_lock(&run->schedule);
    while (!run->over || run->streams.count) {
        uint32_t heard = run->control->bell;
        if (consume_some(run)) {
            if (run->options.ordered || run->over) ring_bell(run->control);
            continue;
        }
        pthread_mutex_unlock(&run->schedule);
        await_bell(run->control, heard, PATROL_PERIOD);
        pthread_mutex_lock(&run->schedule);
    }
    pthread_mutex_unlock(&run->schedule);
    return nullptr;
}

/* The caller's thread is one of the workers. More come only with more threads whose streams fill. */
static void add_workers(server *s) {
    const bina_run *run = s->run;
    unsigned filling = 0;
    if (s->worker_count == s->most_workers) return;
    for (uint32_t i = 0; i < run->streams.count; i++) filling += run->streams.at[i]->slot->closed > RING_CHUNKS;
    if (filling > s->worker_count + 1)
        s->worker_count += !pthread_create(&s->workers[s->worker_count], nullptr, work, s->run);
}

static bool answer_requests(bina_run *run) {
    for (uint32_t i = 0; i < run->streams.count; i++) {
        stream *s = run->streams.at[i];
        if (s->ended || s->slot->message == MESSAGE_NONE) continue;
        s->asking = true;
        pthread_mutex_unlock(&run->schedule);
        answer_request(run, s->slot);
        pthread_mutex_lock(&run->schedule);
        s->asking = false;
        return true;
    }
    return false;
}

static bool is_gone(int tid) { return kill(tid, 0) && errno == ESRCH; }

/* Only a thread that calls exit says that it ends. */
static void end_dead_streams(bina_run *run) {
    for (uint32_t i = 0; i < run->streams.count; i++)
        if (!run->streams.at[i]->ended && is_gone(run->streams.at[i]->thread->public.tid))
            end_stream(run->streams.at[i]);
}

static void start_bursts(bina_run *run) {
    for (uint32_t i = 0; i < run->streams.count; i++) {
        slot_header *header = run->streams.at[i]->slot;
        if (header->version) continue;
        header->burst = (int32_t)run->control->burst_chunks;
        header->version = 1;
    }
}

/* Bursts come sooner at first, so that a short run gets some. */
static double pause_after(double elapsed, double period) { return fmin(period, fmax(elapsed / 2, 0.002)); }

static double age(const server *s) { return now() - s->start - s->run->outcome.rewriting; }

static void plan_burst(server *s) {
    const bina_run *run = s->run;
    bool bursts = run->control->burst_chunks && run->options.burst_period > 0;
    s->next_burst = bursts ? now() + pause_after(age(s), run->options.burst_period) : INFINITY;
}

/* Does one piece of work. Returns false if there was none, or a patrol was due: then it is time to look around. */
static bool take_turn(server *s, double patrol_period) {
    bina_run *run = s->run;
    discover_slots(run);
    if (run->error.text[0]) run->control->closed = true;
    add_workers(s);
    double time = now();
    if (time >= s->next_burst) {
        start_bursts(run);
        plan_burst(s);
    }
    bool worked = answer_requests(run) || consume_some(run);
    if (worked && s->worker_count && run->options.ordered) ring_bell(run->control);
    if (time < s->next_patrol) return worked;
    end_dead_streams(run);
    s->next_patrol = time + patrol_period;
    run->control->bell++; /* there may be more to do */
    return false;
}

static void rest(server *s, uint32_t heard) {
    pthread_mutex_unlock(&s->run->schedule);
    await_bell(s->run->control, heard, fmin(s->next_patrol, s->next_burst) - now());
    pthread_mutex_lock(&s->run->schedule);
}

static int await_program(server *s, pid_t child) {
    for (int status = 0;;) {
        uint32_t heard = s->run->control->bell;
        if (take_turn(s, PATROL_PERIOD)) continue;
        /* The sampler's timer stops the child by ptrace, and that is reported here too. */
        if (waitpid(child, &status, WNOHANG) && !WIFSTOPPED(status)) return status;
        rest(s, heard);
    }
}

static bool some_thread_runs(const bina_run *run) {
    for (uint32_t i = 0; i < run->streams.count; i++) {
        const stream *s = run->streams.at[i];
        if (!s->ended && run->control->states[s->slot_index] != SLOT_ENDED) return true;
    }
    return false;
}

/* Children that outlive the grace are read as far as they have come, and then left to run on. */
static void end_streams(server *s) {
    bina_run *run = s->run;
    discover_slots(run);
    end_dead_streams(run);
    s->next_patrol = 0;
    for (double deadline = age(s) + GRACE; some_thread_runs(run) && age(s) < deadline;) {
        uint32_t heard = run->control->bell;
        if (!take_turn(s, GRACE_PATROL)) rest(s, heard);
    }
    if (some_thread_runs(run)) note_partial(run, "a child was still running when the program ended");
    for (uint32_t i = 0; i < run->streams.count; i++)
        if (!run->streams.at[i]->ended) end_stream(run->streams.at[i]);
    run->over = true;
}

void serve(bina_run *run, _Atomic pid_t *child) {
    unsigned threads = bina_threads() < MOST_WORKERS ? bina_threads() : MOST_WORKERS;
    server s = {run, .most_workers = run->options.serial ? 0 : threads - 1, .start = now() - run->outcome.rewriting};
    plan_burst(&s);
    pthread_mutex_lock(&run->schedule);
    int status = await_program(&s, *child);
    *child = 0;
    run->outcome.seconds = age(&s);
    run->outcome.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (WIFSIGNALED(status)) note_partial(run, "a signal ended the program");
    end_streams(&s);
    pthread_mutex_unlock(&run->schedule);
    work(run);
    ring_bell(run->control);
    for (unsigned i = 0; i < s.worker_count; i++) pthread_join(s.workers[i], nullptr);
    if (run->control->partial) note_partial(run, "some threads could not reach bina");
    run->control->closed = true;
}
