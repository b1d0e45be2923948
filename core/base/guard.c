#include "base/guard.h"
#include "base/arena.h"

#include <pthread.h>
#include <signal.h>

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};
static struct sigaction earlier[NSIG];
static thread_local volatile sig_atomic_t guarding, crashed;

static void on_fault(int signal, siginfo_t *info, void *) {
    bool sent = info->si_code <= 0;
    if (guarding && !sent) {
        crashed = true;
        out_of_memory(); /* leaves the attempt */
    }
    sigaction(signal, &earlier[signal], nullptr); /* the instruction then faults again */
    if (sent) raise(signal);
}

static void catch_faults() {
    /* With SA_NODEFER there is no mask to restore after the jump, which would cost each attempt a system call. */
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_NODEFER};
    for (size_t i = 0; i < LENGTH(faults); i++) sigaction(faults[i], &action, &earlier[faults[i]]);
}

outcome attempt_guarded(void (*work)(void *data), void *data) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_faults);
    guarding = true;
    crashed = false;
    bool finished = attempt(work, data);
    guarding = false;
    return finished ? FINISHED : crashed ? CRASHED : RAN_OUT_OF_MEMORY;
}
