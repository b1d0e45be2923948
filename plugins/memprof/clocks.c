/* Which stretches of the threads' work are ordered. Only the program's structure counts: starting and joining threads,
 * barriers, signals, and OpenMP's regions. Locks and atomics order things too, but differently in each run.
 *
 * Pthreads calls move vector clocks. OpenMP's move a phase that all threads share: a thread takes it up at its next
 * time stamp, and one follows every wait. */
#include "memprof.h"

#include <stdlib.h>
#include <sys/syscall.h>

typedef struct barrier_round {
    vector_clock clock;
    uint32_t inside;
} barrier_round;

typedef struct exited {
    uint64_t stack;
    vector_clock clock;
} exited;

typedef struct process_state {
    uint32_t threads, phase;
    LIST(vector_clock) creators; /* of the threads yet to start, from `first_creator` on */
    size_t first_creator;
    LIST(exited) exits;
    map rounds, signals; /* by the address of the barrier, or of the condition or semaphore */
} process_state;

static void join(vector_clock *into, const vector_clock *from) {
    RESERVE(*into, from->count);
    if (into->count < from->count) into->count = from->count;
    for (size_t i = 0; i < from->count; i++)
        if (from->at[i] > into->at[i]) into->at[i] = from->at[i];
}

static void release(profiler *self, vector_clock *into) {
    join(into, &self->clock);
    self->clock.at[self->tracker.thread->number]++;
}

void begin_clock(profiler *self) {
    memprof *owner = self->owner;
    const bina_thread *thread = self->tracker.thread;
    pthread_mutex_lock(&owner->map.lock);
    RESERVE(owner->processes, thread->process->index + (size_t)1);
    owner->processes.count = owner->processes.capacity;
    process_state **process = &owner->processes.at[thread->process->index];
    if (!*process) *process = pool_take(&owner->memory, sizeof **process);
    self->process = *process;
    self->threaded = self->needs_parent = self->process->threads++;
    self->phase = self->process->phase;
    pthread_mutex_unlock(&owner->map.lock);
    RESERVE(self->clock, thread->number + (size_t)1);
    self->clock.count = thread->number + 1;
    self->clock.at[thread->number] = 1;
}

static void take_parent(profiler *self) {
    process_state *process = self->process;
    self->needs_parent = false;
    if (process->first_creator == process->creators.count) return;
    vector_clock *creator = &process->creators.at[process->first_creator++];
    join(&self->clock, creator);
    free(creator->at);
}

/* A thread's handle points into the top of its stack. */
static void join_thread(profiler *self, uint64_t handle) {
    exited *best = nullptr;
    EACH(each, self->process->exits) {
        if (each->stack <= handle && (!best || each->stack >= best->stack)) best = each;
    }
    if (!best) return;
    join(&self->clock, &best->clock);
    free(best->clock.at);
    *best = self->process->exits.at[--self->process->exits.count];
}

/* The first thread to leave a round closes it, since it may come back before the last has left. */
static void pass_barrier(profiler *self, watched_call *call) {
    map_entry *open = map_at(&self->process->rounds, call->arguments[0]);
    if (!call->returned && !open->pointer) open->pointer = zeroed(1, sizeof(barrier_round));
    barrier_round *round = call->returned ? call->memo : open->pointer;
    if (!round) return;
    if (!call->returned) {
        call->memo = round;
        round->inside++;
        return release(self, &round->clock);
    }
    if (open->pointer == round) open->pointer = nullptr;
    join(&self->clock, &round->clock);
    if (--round->inside) return;
    free(round->clock.at);
    free(round);
}

static void synchronize(profiler *self, watched_call *call) {
    process_state *process = self->process;
    vector_clock made = {};
    switch (call->role) {
    case ROLE_CREATE:
        if (call->returned) break;
        release(self, &made);
        APPEND(process->creators, made);
        self->threaded = true;
        break;
    case ROLE_JOIN:
        if (call->returned) join_thread(self, call->arguments[0]);
        break;
    case ROLE_BARRIER: pass_barrier(self, call); break;
    case ROLE_SIGNAL:
    case ROLE_WAIT: {
        vector_clock *shared = map_object(&process->signals, call->arguments[0], &self->owner->memory, sizeof *shared);
        if (!call->returned) release(self, shared);
        if (call->returned && call->role == ROLE_WAIT) join(&self->clock, shared);
        break;
    }
    case ROLE_PARALLEL: process->phase++; break;
    default: /* the first to leave the team's barrier starts the next phase */
        if (!call->returned) self->barrier_phase = process->phase;
        process->phase += call->returned && process->phase == self->barrier_phase;
    }
}

void on_stamp(profiler *self, const bina_event *event, watched_call *call) {
    process_state *process = self->process;
    bool exits = (event->site->flags & (BINA_SITE_SYSCALL | BINA_SITE_AFTER)) == BINA_SITE_SYSCALL &&
                 event->values[1] == SYS_exit;
    bool syncs = call && call->role >= ROLE_CREATE && call->role < ROLE_COUNT;
    bool new_phase = __atomic_load_n(&process->phase, __ATOMIC_RELAXED) != self->phase;
    self->threaded |= __atomic_load_n(&process->threads, __ATOMIC_RELAXED) > 1;
    if (!exits && !syncs && !new_phase && !self->needs_parent) return;
    if (!self->needs_parent) end_segment(self);
    pthread_mutex_lock(&self->owner->map.lock);
    if (self->needs_parent) take_parent(self);
    if (syncs) synchronize(self, call);
    if (exits) {
        exited made = {self->tracker.thread->stack_low};
        release(self, &made.clock);
        APPEND(process->exits, made);
    }
    self->phase = process->phase;
    pthread_mutex_unlock(&self->owner->map.lock);
}

static void free_process(process_state *process) {
    for (size_t i = process->first_creator; i < process->creators.count; i++) free(process->creators.at[i].at);
    EACH(each, process->exits) free(each->clock.at);
    EACH_ENTRY(each, process->signals) free(((vector_clock *)each->pointer)->at);
    EACH_ENTRY(each, process->rounds) {
        if (each->pointer) free(((barrier_round *)each->pointer)->clock.at);
        free(each->pointer);
    }
    free(process->creators.at);
    free(process->exits.at);
    map_free(&process->rounds);
    map_free(&process->signals);
}

void free_clocks(memprof *self) {
    EACH(each, self->processes) {
        if (*each) free_process(*each);
    }
    free(self->processes.at);
}
