/* Starts the program, with the memory that it shares with bina, and passes signals on to it. */
#include "base/error.h"
#include "run/run.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static const int CAUGHT[] = {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2};

typedef struct {
    bina_run *run;
    int audit; /* a memfd with the audit library */
    char link[64];
    const char *file;
    char **arguments, **environment;
    _Atomic pid_t child;
    struct sigaction old_actions[LENGTH(CAUGHT)];
    cpu_set_t binding; /* the program's, if bina has left it */
    bool unbound;
} launch;

/* For the signal handler. Signals belong to the process, so there is one run at a time. */
static launch *_Atomic running;

/* bina outlives the program, to report what it has. A terminal sends its signals to both already. */
static void on_signal(int number, siginfo_t *info, void *) {
    int saved = errno;
    const launch *l = running;
    if (l && number == SIGCHLD)
        ring_bell(l->run->control);
    else if (l && l->child > 0 && info->si_code != SI_KERNEL && info->si_pid != l->child)
        kill(l->child, number);
    errno = saved;
}

static void catch_signals(launch *l) {
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < LENGTH(CAUGHT); i++) sigaction(CAUGHT[i], &action, &l->old_actions[i]);
}

static void release_signals(const launch *l) {
    for (size_t i = 0; i < LENGTH(CAUGHT); i++) sigaction(CAUGHT[i], &l->old_actions[i], nullptr);
}

static pthread_mutex_t *life_sign(control_block *control) {
    static_assert(sizeof(pthread_mutex_t) <= sizeof control->life_sign, "it fits");
    return (pthread_mutex_t *)control->life_sign;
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
    const off_t size = CONTROL_BYTES + (run->options.unchanged ? 0 : (off_t)MAX_SLOTS * SLOT_BYTES);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < (rlim_t)size)
        return fail(error,
                    "a run shares a large sparse file with the program; lift the limit with `ulimit -f unlimited`");
    run->shared = memfd_create("bina", MFD_CLOEXEC);
    if (run->shared < 0 || ftruncate(run->shared, size))
        return fail(error, "cannot make the memory to share with the program: %s", strerror(errno));
    void *control = mmap(nullptr, CONTROL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, run->shared, 0);
    if (control == MAP_FAILED) return fail(error, "cannot map the memory to share: %s", strerror(errno));
    run->control = control;
    show_life(control);
    run->is_known = NEW(&run->memory, bool, MAX_SLOTS);
    snprintf(l->link, sizeof l->link, LINK_VARIABLE "/proc/%d/fd/%d", getpid(), run->shared);
    const bina_trace *trace = run->options.trace;
    run->control->wrap_signals = trace != nullptr;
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
        if (!folders[length]) return nullptr;
    }
}

static void make_words(launch *l, const char *path, const program_to_start *program) {
    arena *memory = &l->run->memory;
    VEC(const char *) arguments = {}, environment = {};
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
    PUSH(memory, environment, nullptr);
    l->arguments = (char **)arguments.at;
    l->environment = (char **)environment.at;
    l->file = program->object->manifest ? program->object->copy.path : program->object->public.path;
}

/* An MPI launcher may bind a rank to one core. That is meant for the program, and bina would take its time. */
static void leave_binding(launch *l) {
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    bool is_rank =
        getenv("OMPI_COMM_WORLD_RANK") || getenv("PMI_RANK") || getenv("PMIX_RANK") || getenv("SLURM_PROCID");
    l->unbound =
        is_rank && !sched_getaffinity(0, sizeof l->binding, &l->binding) && !sched_setaffinity(0, sizeof all, &all);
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
    fflush(nullptr);
    pid_t child = fork();
    if (child == 0) {
        release_signals(l);
        if (l->unbound) sched_setaffinity(0, sizeof l->binding, &l->binding);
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
        waitpid(child, nullptr, 0);
    close(gate[0]);
    return !cause || fail(&run->error, "cannot run %s: %s", run->options.command[0], strerror(cause));
}

bina_run *bina_run_program(const bina_run_options *options, bina_error *error) {
    if (!options->command || !options->command[0]) return fail(error, "there is no program to run"), nullptr;
    launch l = {new_run(options, error), .audit = -1}, *none = nullptr;
    bina_run *run = l.run;
    if (!run) return nullptr;
    run->shared = -1;
    leave_binding(&l);
    if (!attempt(prepare, &l)) fail(&run->error, "out of memory");
    if (!run->error.text[0] && !atomic_compare_exchange_strong(&running, &none, &l))
        fail(&run->error, "one run cannot start inside another");
    if (!run->error.text[0]) {
        catch_signals(&l);
        if (start_child(&l)) serve(run, &l.child);
        release_signals(&l);
        running = nullptr;
    }
    if (run->cache_grew) trim_cache(run);
    if (l.unbound) sched_setaffinity(0, sizeof l.binding, &l.binding);
    if (run->control) pthread_mutex_unlock(life_sign(run->control));
    if (run->control) munmap(run->control, CONTROL_BYTES);
    if (run->shared >= 0) close(run->shared);
    if (l.audit >= 0) close(l.audit);
    return finish_run(run, error);
}
