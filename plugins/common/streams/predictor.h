/* A consumer that runs a branch predictor over the bursts of a run. */
#ifndef STREAMS_PREDICTOR_H
#define STREAMS_PREDICTOR_H

#include <bina.h>
#include <pthread.h>

/* One branch in one thread. */
typedef struct branch_sample {
    const bina_site *site;
    const bina_thread *thread;
    uint64_t executed, taken, missed;
} branch_sample;

typedef struct branch_samples {
    pthread_mutex_t lock;
    branch_sample *at;
    size_t count;
} branch_samples;

bina_consumer predictor_consumer(branch_samples *samples);

#endif
