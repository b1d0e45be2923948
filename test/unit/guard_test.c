/* A crash ends guarded work, and any other crash still ends the process. */
#include "unit.h"

#include "base/arena.h"
#include "base/guard.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void touch(void *byte) { *(volatile char *)byte = 1; }
static void give_up(void *) { out_of_memory(); }

/* In a child, since cmocka has handlers of its own. It counts on a pipe the steps that went right. */
static void run_steps(int pipe) {
    char byte, *forbidden = mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, SIG_DFL);
    char right = (attempt_guarded(touch, forbidden) == CRASHED) + (attempt_guarded(touch, forbidden) == CRASHED) +
                 (attempt_guarded(touch, &byte) == FINISHED) + (attempt_guarded(give_up, nullptr) == RAN_OUT_OF_MEMORY);
    if (write(pipe, &right, 1) == 1) touch(forbidden);
    _exit(0);
}

static void only_guarded_work_survives_a_crash(void **) {
    int ends[2], status;
    char right = 0;
    assert_int_equal(pipe(ends), 0);
    pid_t child = fork();
    if (!child) run_steps(ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], &right, 1), 1);
    assert_int_equal(right, 4);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

int main() {
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_guarded_work_survives_a_crash)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
