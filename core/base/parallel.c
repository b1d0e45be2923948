#include <bina/binary.h>

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { MAX_THREADS = 256, TURNS_PER_THREAD = 64 };

typedef struct job {
    void (*work)(size_t index, void *data);
    void *data;
    size_t count, turn; /* a thread takes `turn` items at a time, since neighbours share data */
    atomic_size_t next;
} job;

static unsigned chosen;
static thread_local bool working;

void bina_set_threads(unsigned count) { chosen = count; }

unsigned bina_threads() {
    cpu_set_t allowed;
    unsigned count = chosen;
    if (!count) count = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : (unsigned)CPU_COUNT(&allowed);
    return count < MAX_THREADS ? count : MAX_THREADS;
}

static void *take_turns(void *data) {
    job *all = data;
    bool nested = working;
    working = true;
    for (size_t first; (first = atomic_fetch_add(&all->next, all->turn)) < all->count;)
        for (size_t i = first; i < first + all->turn && i < all->count; i++) all->work(i, all->data);
    working = nested;
    return nullptr;
}

void bina_parallel(size_t count, void (*work)(size_t index, void *data), void *data) {
    size_t wanted = working ? 1 : bina_threads(), started = 0;
    job all = {work, data, count, 1 + count / (wanted * TURNS_PER_THREAD)};
    pthread_t helpers[MAX_THREADS];
    /* A thread that cannot start is no failure: the others do its share. */
    while (started + 1 < wanted && started + 1 < count && !pthread_create(&helpers[started], nullptr, take_turns, &all))
        started++;
    take_turns(&all);
    while (started) pthread_join(helpers[--started], nullptr);
}
