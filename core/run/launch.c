/* Starts the program, and serves it until it ends. */
#include "base/error.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_WORKERS = 64 };
static const double PATROL_PERIOD = 0.1;
static const int CAUGHT[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP};

typedef struct {
    bina_run *run;
    int audit; /* a memfd with the audit library */
    char link[64];
    const char *file;
    char **arguments, **environment;
    pid_t child;
    struct sigaction old_actions[LENGTH(CAUGHT)];
    pthread_t workers[MOST_WORKERS];
    unsigned worker_count, most_workers;
} launch;

/* For the signal handler. Signals belong to the process, so there is one run at a time. */
static launch *_Atomic running;

static void ring(control_block *control) {
    control->bell++;
    if (control->sleeping) syscall(SYS_futex, &control->bell, FUTEX_WAKE, INT_MAX);
}

static void await_bell(control_block *control, uint32_t heard, double seconds) {
    const struct timespec limit = {0, (long)(1e9 * fmax(seconds, 1e-4))};
    control->sleeping++;
    syscall(SYS_futex, &control->bell, FUTEX_WAIT, heard, &limit);
    control->sleeping--;
}

/* bina outlives the program, to report what it has. A terminal sends its signals to both already. */
static void on_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    int saved = errno;
    const launch *l = running;
    if (l && number == SIGCHLD)
        ring(l->run->control);
    else if (l && l->child > 0 && info->si_code != SI_KERNEL && info->si_pid != l->child)
        kill(l->child, number);
    errno = saved;
}

static void catch_signals(launch *l) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < LENGTH(CAUGHT); i++) sigaction(CAUGHT[i], &action, &l->old_actions[i]);
}

static void release_signals(const launch *l) {
    for (size_t i = 0; i < LENGTH(CAUGHT); i++) sigaction(CAUGHT[i], &l->old_actions[i], NULL);
}

static pthread_mutex_t *life_sign(control_block *control) {
    _Static_assert(sizeof(pthread_mutex_t) <= sizeof control->life_sign, "it fits");
    return (pthread_mutex_t *)(void *)control->life_sign;
}

static void show_life(control_block *control) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life_sign(control), &kind);
    pthread_mutex_lock(life_sign(control));
}

static bool share_memory(launch *l, bina_error *error) {
    bina_run *run = l->run;
    run->shared = memfd_create("bina", MFD_CLOEXEC);
    if (run->shared < 0 || ftruncate(run->shared, CONTROL_BYTES + (off_t)MAX_SLOTS * SLOT_BYTES))
        return fail(error, "cannot make the memory to share with the program: %s", strerror(errno));
    void *control = mmap(NULL, CONTROL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, run->shared, 0);
    if (control == MAP_FAILED) return fail(error, "cannot map the memory to share: %s", strerror(errno));
    run->control = control;
    show_life(control);
    run->is_known = NEW(&run->memory, bool, MAX_SLOTS);
    snprintf(l->link, sizeof l->link, LINK_VARIABLE "/proc/%d/fd/%d", getpid(), run->shared);
    const bina_trace *trace = run->options.trace;
    run->control->wrap_signals = trace != NULL;
    if (trace && trace->bursts)
        run->control->burst_chunks = (uint32_t)fmax(1, round((double)run->options.burst_bytes / CHUNK_BYTES));
    return !access(l->link + strlen(LINK_VARIABLE), W_OK) || fail(error, "a run needs /proc: %s", strerror(errno));
}

/* The audit library goes through a memfd, so that bina needs no file beside itself. */
static bool offer_runtime(launch *l, const object *program, bina_error *error) {
    control_block *control = l->run->control;
    const codegen *target = program->target;
    const blob *library = control->library_count ? &target->audit_with_libc : &target->audit;
    size_t size = (size_t)(library->end - library->start);
    l->audit = memfd_create("bina-audit", MFD_CLOEXEC);
    snprintf(control->audit_variable, sizeof control->audit_variable, "LD_AUDIT=/proc/%d/fd/%d", getpid(), l->audit);
    return write(l->audit, library->start, size) == (ssize_t)size ||
           fail(error, "cannot provide the runtime: %s", strerror(errno));
}

static const char *find_program(bina_run *run) {
    const char *name = run->options.command[0], *folders = getenv("PATH");
    if (run->options.program || strchr(name, '/')) return run->options.program ? run->options.program : name;
    for (folders = folders ? folders : "/usr/bin:/bin";; folders += strcspn(folders, ":") + 1) {
        int length = (int)strcspn(folders, ":");
        const char *path = arena_format(&run->memory, "%.*s/%s", length ? length : 1, length ? folders : ".", name);
        struct stat status;
        if (!access(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode)) return path;
        if (!folders[length]) return NULL;
    }
}

static void make_words(launch *l, const char *path, const program_to_start *program) {
    arena *memory = &l->run->memory;
    VEC(const char *) arguments = {0}, environment = {0};
    const char *const *word = l->run->options.command, *option = strchr(program->interpreter, 0) + 1;
    if (program->interpreter[0]) {
        PUSH(memory, arguments, arena_format(memory, "%s", program->interpreter));
        if (*option) PUSH(memory, arguments, arena_format(memory, "%s", option));
        PUSH(memory, arguments, path);
        word++;
    }
    do PUSH(memory, arguments, *word);
    while (*word++);
    for (char **variable = environ; *variable; variable++) PUSH(memory, environment, *variable);
    PUSH(memory, environment, l->run->control->audit_variable);
    PUSH(memory, environment, l->link);
    PUSH(memory, environment, NULL);
    l->arguments = (char **)arguments.at;
    l->environment = (char **)environment.at;
    l->file = program->object->manifest ? program->object->copy.path : program->object->public.path;
}

static void prepare(void *data) {
    launch *l = data;
    bina_run *run = l->run;
    bina_error error;
    program_to_start program;
    const char *path = find_program(run);
    if (path && run->options.unchanged) {
        l->file = path;
        l->arguments = (char **)run->options.command;
        l->environment = environ;
        share_memory(l, &run->error);
        return;
    }
    bool ready = (path || fail(&error, "%s: no such program in PATH", run->options.command[0])) &&
                 open_cache(run, &error) && share_memory(l, &error) && offer_probes(run, &error) &&
                 prepare_program(run, path, 0, &program, &error) && offer_runtime(l, program.object, &error);
    if (ready)
        make_words(l, path, &program);
    else
        run->error = error;
}

/* The child waits at a gate, so that `started` can attach to it. Through the same socket it reports a failed exec. */
static bool start_child(launch *l) {
    bina_run *run = l->run;
    int gate[2], cause = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate))
        return fail(&run->error, "cannot start the program: %s", strerror(errno));
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        release_signals(l);
        close(gate[0]);
        if (read(gate[1], &cause, 1) == 1) execve(l->file, l->arguments, l->environment);
        cause = errno;
        _exit(write(gate[1], &cause, sizeof cause) < 0 ? 126 : 127);
    }
    if (child < 0) cause = errno;
    l->child = child;
    close(gate[1]);
    if (child > 0 && run->options.started) run->options.started(child, run->options.data);
    if (child > 0 && send(gate[0], "", 1, MSG_NOSIGNAL) == 1 && read(gate[0], &cause, sizeof cause) > 0)
        waitpid(child, NULL, 0);
    close(gate[0]);
    return !cause || fail(&run->error, "cannot run %s: %s", run->options.command[0], strerror(cause));
}

/* Returns when the run is over and every stream is consumed. */
static void *work(void *data) {
    bina_run *run = data;
    pthread_mutex_lock(&run->schedule);
    while (!run->over || run->streams.count) {
        uint32_t heard = run->control->bell;
        if (consume_some(run)) {
            if (run->options.ordered || run->over) ring(run->control);
            continue;
        }
        pthread_mutex_unlock(&run->schedule);
        await_bell(run->control, heard, PATROL_PERIOD);
        pthread_mutex_lock(&run->schedule);
    }
    pthread_mutex_unlock(&run->schedule);
    return NULL;
}

/* The caller's thread is one of the workers. More come only with more threads whose streams fill. */
static void add_workers(launch *l) {
    const bina_run *run = l->run;
    unsigned filling = 0;
    if (l->worker_count == l->most_workers) return;
    for (uint32_t i = 0; i < run->streams.count; i++) filling += run->streams.at[i]->slot->closed > RING_CHUNKS;
    if (filling > l->worker_count + 1)
        l->worker_count += !pthread_create(&l->workers[l->worker_count], NULL, work, l->run);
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
static double pause_after(double elapsed, double period) {
    return isinf(period) ? period : fmin(period, fmax(elapsed / 2, 0.002));
}

static int serve(launch *l) {
    bina_run *run = l->run;
    const double period =
        run->control->burst_chunks && run->options.burst_period > 0 ? run->options.burst_period : INFINITY;
    double patrol = now() + PATROL_PERIOD, start = now(), burst = start + pause_after(0, period);
    const double rewriting = run->outcome.rewriting;
    int status = 0;
    pthread_mutex_lock(&run->schedule);
    for (;;) {
        uint32_t heard = run->control->bell;
        discover_slots(run);
        if (run->error.text[0]) run->control->closed = true;
        add_workers(l);
        double time = now();
        bool patrols = time >= patrol;
        if (patrols) end_dead_streams(run), patrol = time + PATROL_PERIOD;
        if (time >= burst)
            start_bursts(run), burst = time + pause_after(time - start - run->outcome.rewriting + rewriting, period);
        bool worked = answer_requests(run) || (!run->control->closed && consume_some(run));
        if (worked && l->worker_count && run->options.ordered) ring(run->control);
        /* The sampler's timer stops the child by ptrace, and that is reported here too. */
        if ((!worked || patrols) && waitpid(l->child, &status, WNOHANG) && !WIFSTOPPED(status)) break;
        if (worked) continue;
        pthread_mutex_unlock(&run->schedule);
        await_bell(run->control, heard, fmin(patrol, burst) - time);
        pthread_mutex_lock(&run->schedule);
    }
    l->child = 0;
    pthread_mutex_unlock(&run->schedule);
    return status;
}

/* Children that outlive the program are read as far as they have come, and then left to run on. */
static void drain(launch *l) {
    bina_run *run = l->run;
    pthread_mutex_lock(&run->schedule);
    discover_slots(run);
    end_dead_streams(run);
    for (uint32_t i = 0; i < run->streams.count; i++) {
        stream *s = run->streams.at[i];
        if (s->ended) continue;
        if (run->control->states[s->slot_index] != SLOT_ENDED)
            note_partial(run, "a child was still running when the program ended");
        end_stream(s);
    }
    run->over = true;
    pthread_mutex_unlock(&run->schedule);
    work(run);
    ring(run->control);
    for (unsigned i = 0; i < l->worker_count; i++) pthread_join(l->workers[i], NULL);
    if (run->control->partial) note_partial(run, "some threads could not reach bina");
    run->control->closed = true;
}

static void supervise(launch *l) {
    bina_run *run = l->run;
    double start = now() - run->outcome.rewriting;
    l->most_workers = run->options.serial ? 0 : (bina_threads() < MOST_WORKERS ? bina_threads() : MOST_WORKERS) - 1;
    catch_signals(l);
    if (start_child(l)) {
        int status = serve(l);
        run->outcome.seconds = now() - start - run->outcome.rewriting;
        run->outcome.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        if (WIFSIGNALED(status)) note_partial(run, "a signal ended the program");
        drain(l);
    }
    release_signals(l);
}

bina_run *bina_run_program(const bina_run_options *options, bina_error *error) {
    if (!options->command || !options->command[0]) return fail(error, "there is no program to run"), NULL;
    launch l = {new_run(options, error), .audit = -1}, *none = NULL;
    bina_run *run = l.run;
    if (!run) return NULL;
    run->shared = -1;
    if (!attempt(prepare, &l)) fail(&run->error, "out of memory");
    if (!run->error.text[0] && !atomic_compare_exchange_strong(&running, &none, &l))
        fail(&run->error, "one run cannot start inside another");
    if (!run->error.text[0]) {
        supervise(&l);
        running = NULL;
    }
    if (run->cache_grew) trim_cache(run);
    if (run->control) pthread_mutex_unlock(life_sign(run->control));
    if (run->control) munmap(run->control, CONTROL_BYTES);
    if (run->shared >= 0) close(run->shared);
    if (l.audit >= 0) close(l.audit);
    return finish_run(run, error);
}
