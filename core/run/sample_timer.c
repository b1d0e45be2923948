/* Sampling where perf_event_open is forbidden, as in most containers. On each tick it stops each running thread for a
 * moment with ptrace. Unlike a signal, that works in a static program, and the program's handlers see nothing. */
#include "base/error.h"
#include "run/sampler.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HIGHEST_FREQUENCY = 199, EAGER_TRIES = 200, NAP_US = 50, PAGE = 4096 };

typedef struct ticker {
    uint8_t *stack;
    VEC(uint64_t) charged; /* for each thread, its CPU time at its last sample */
    char *line;
    size_t line_capacity;
} ticker;

static FILE *open_proc(int pid, int tid, const char *name) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
    return fopen(path, "re");
}

/* The whole of one of a thread's small files; empty if the thread is gone. */
static char *read_proc(ticker *t, int pid, int tid, const char *name) {
    static char nothing[] = "";
    FILE *file = open_proc(pid, tid, name);
    bool read = file && getdelim(&t->line, &t->line_capacity, 0, file) > 0;
    if (file) fclose(file);
    return read ? t->line : nothing;
}

static char state_of(ticker *t, int pid, int tid) {
    const char *name_end = strrchr(read_proc(t, pid, tid, "stat"), ')');
    return name_end ? name_end[2] : 'X';
}

static void read_maps(bina_sampler *self, ticker *t, int pid, int tid) {
    sampler_forget(self, pid);
    char *rest = nullptr;
    for (char *line = strtok_r(read_proc(t, pid, tid, "maps"), "\n", &rest); line;
         line = strtok_r(nullptr, "\n", &rest)) {
        uint64_t start, end, offset;
        char access[5];
        int path = 0;
        int fields =
            sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %*s %n", &start, &end, access, &offset, &path);
        if (fields == 4 && path && access[2] == 'x') sampler_map(self, pid, start, end - start, offset, line + path);
    }
}

/* It does not wait for the stop, since the thread that waits for the child's end may take that event. */
static bool stop_thread(bina_sampler *self, ticker *t, int pid, int tid, struct iovec *registers) {
    if (ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0) return false;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    for (unsigned tries = 1; ptrace(PTRACE_GETREGSET, tid, (void *)NT_PRSTATUS, registers) != 0; tries++) {
        /* The program stands still until it is resumed, and even the shortest sleep is longer than a stop takes. */
        if (tries < EAGER_TRIES) {
            sched_yield();
            continue;
        }
        if (strchr("ZX", state_of(t, pid, tid))) {
            if (tid != self->root) waitpid(tid, nullptr, __WALL | WNOHANG);
            return false;
        }
        usleep(NAP_US);
    }
    return true;
}

/* False if the thread was killed meanwhile, which its parent hears of only when its tracer has. */
static bool resume_thread(int tid) {
    siginfo_t cause;
    bool for_signal = ptrace(PTRACE_GETSIGINFO, tid, nullptr, &cause) == 0 && cause.si_code >> 8 != PTRACE_EVENT_STOP;
    return ptrace(PTRACE_DETACH, tid, nullptr, (void *)(intptr_t)(for_signal ? cause.si_signo : 0)) == 0;
}

/* Page by page, since the copy ends where the stack does. */
static size_t read_stack(const bina_sampler *self, ticker *t, int tid, uint64_t top) {
    struct iovec to = {t->stack, self->options.stack_size}, from[UINT16_MAX / PAGE + 2];
    size_t count = 0;
    for (uint64_t at = top; at - top < to.iov_len; at += from[count++].iov_len)
        from[count] = (struct iovec){(void *)(uintptr_t)at, PAGE - at % PAGE};
    ssize_t size = process_vm_readv(tid, &to, 1, from, count, 0);
    return size < 0 ? 0 : (size_t)size;
}

/* What the thread has used since its last sample; on a kernel that does not tell, one tick. */
static uint64_t time_to_charge(bina_sampler *self, ticker *t, int pid, int tid) {
    uint32_t thread = sampler_thread(self, pid, tid);
    while (t->charged.count <= thread) PUSH(&self->memory, t->charged, 0);
    uint64_t used = strtoull(read_proc(t, pid, tid, "schedstat"), nullptr, 10), before = t->charged.at[thread];
    t->charged.at[thread] = used;
    return used > before ? used - before : used ? 0 : 1000000000 / self->options.frequency;
}

static void sample_thread(bina_sampler *self, ticker *t, int pid, int tid) {
    uint64_t values[SAMPLED_REGISTERS] = {};
    if (!stop_thread(self, t, pid, tid, &(struct iovec){values, sizeof values})) return;
    snapshot moment = {pid, tid, .stack = t->stack};
    for (int i = 0; i < SAMPLED_REGISTERS; i++)
        if (HOST_REGISTERS.ptrace_columns[i] != UINT8_MAX)
            moment.registers[HOST_REGISTERS.ptrace_columns[i]] = values[i];
    moment.stack_size = read_stack(self, t, tid, moment.registers[HOST_REGISTERS.stack_pointer]);
    if (!resume_thread(tid) && tid != self->root) waitpid(tid, nullptr, __WALL);
    moment.nanoseconds = time_to_charge(self, t, pid, tid);
    if (moment.nanoseconds) sampler_add(self, &moment);
}

static void sample_process(bina_sampler *self, ticker *t, int pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);
    bool mapped = false;
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        int tid = (int)strtol(task->d_name, nullptr, 10), child;
        if (!tid) continue;
        sampler_thread(self, pid, tid);
        if (state_of(t, pid, tid) == 'R') {
            if (!mapped) read_maps(self, t, pid, tid);
            mapped = true;
            sample_thread(self, t, pid, tid);
        }
        FILE *children = open_proc(pid, tid, "children");
        while (children && fscanf(children, "%d", &child) == 1) sample_process(self, t, child);
        if (children) fclose(children);
    }
    if (tasks) closedir(tasks);
}

static bool start(bina_sampler *self, bina_error *error) {
    ticker *t = self->method_state = NEW(&self->memory, ticker, 1);
    t->stack = NEW(&self->memory, uint8_t, self->options.stack_size);
    self->result.kernel = true;
    if (self->options.frequency > HIGHEST_FREQUENCY) self->options.frequency = HIGHEST_FREQUENCY;
    uint64_t values[SAMPLED_REGISTERS];
    if (stop_thread(self, t, self->root, self->root, &(struct iovec){values, sizeof values}))
        return resume_thread(self->root);
    return fail(error, "this system allows neither perf_event_open nor ptrace (%s)", strerror(errno));
}

static void watch(bina_sampler *self) {
    const struct timespec tick = {1 / self->options.frequency, 1000000000 / self->options.frequency % 1000000000};
    while (ppoll(&(struct pollfd){self->stop, POLLIN}, 1, &tick, nullptr) <= 0)
        sample_process(self, self->method_state, self->root);
}

static void end(bina_sampler *self) {
    const ticker *t = self->method_state;
    if (t) free(t->line);
    self->method_state = nullptr;
}

const sample_method BY_TIMER = {start, watch, end};
