/* The runtime inside a rewritten program. It has no libc, no relocations and no writable data of its own, and uses
 * general registers only: its state hangs from %gs. */
#ifndef BINA_RUNTIME_H
#define BINA_RUNTIME_H

#include "block.h"
#include "run/abi.h"

#include <stddef.h>
#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

#define TLS_TUNABLE "GLIBC_TUNABLES=glibc.rtld.optional_static_tls="
#define RESTART_VARIABLE "BINA_RESTARTED=1"

enum { PAGE = 4096, BIRTHS = 1024, MAX_OBJECTS = 32, SIGNALS = 65, STORAGE_BYTES = 4096 };

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11 };

/* The program's state, as a hook saved it. */
typedef struct {
    uint64_t r[16];
    uint64_t flags;
    const uint8_t *rip;
} context;

/* What a thread knows about the one that it is about to create. */
typedef struct {
    _Atomic uint64_t stack_high;
    uint64_t stack_low;
    uint32_t number;
} birth;

typedef struct thread thread;

typedef struct {
    uint64_t handler;
    uint64_t caller; /* call_handler, in the file that set it */
} signal_route;

typedef struct {
    union {
        _Atomic uint32_t unforked;
        char wiped_page[PAGE];
    };
    control_block *control;
    thread *_Atomic threads;
    uint32_t number, parent;
    bool alone;           /* there is no bina: data goes to files */
    bool records;         /* alone, and some object has events */
    bool shared_pointers; /* two threads have the same thread pointer */
    uint64_t trace_limit;
    uint64_t extra_tls;            /* bytes of static thread-local storage that the loader was told to add */
    uint64_t first_thread_pointer; /* stands in until a static program sets its own */

    struct {
        uint32_t first, count, counters;
    } objects[MAX_OBJECTS];
    _Atomic uint32_t object_count;

    struct {
        _Atomic uint64_t hash;
        uint64_t bias;
    } libraries[MAX_LIBRARIES];
    _Atomic bool loading;
    const call_description *life_calls;
    uint32_t life_call_count;
    void (*prepare_thread)(), (*flush_output)(); /* in the libc of the user's probes */

    signal_route handlers[SIGNALS];
    bool wants_info[SIGNALS];
    _Atomic uint32_t birth_count;
    birth births[BIRTHS];
    char link[ABI_PATH]; /* the memfd's path, or how the names of the files begin */
    char executable[ABI_PATH];
} process;

struct thread {
    union {
        uint64_t owner;
        char wiped_page[PAGE];
    };
    union {
        struct {
            thread *self;
            uint64_t limit;
            void (*hooks[6])();
            uint64_t spills[SPILL_COUNT];
            uint64_t magic;
            process *process;
            thread *next;
            _Atomic int32_t tid; /* 0 if the block is free */
            int32_t slot_index;  /* -1 if the slot is private memory that nobody reads */
            bool in_call, prepared;
            uint64_t deferred_signals;
            char *call_memory; /* a stack, the user's storage and saved state */
            char **exec_words;
            size_t exec_bytes;
        };
        char private_page[PAGE];
    };
    slot_header slot;
};

static_assert(offsetof(thread, limit) == GS_LIMIT && offsetof(thread, hooks) == GS_HOOKS &&
                  offsetof(thread, spills) == GS_SPILLS && offsetof(thread, slot) == GS_SLOT,
              "probes and the runtime agree");

static inline long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
#define SYS_PADDED(n, a, b, c, d, e, f, ...)                                                                           \
    system_call(n, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYS(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline thread *current_thread() {
    thread *self;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(self) : "i"(GS_SELF));
    return self;
}

static inline uint64_t thread_pointer() {
    uint64_t pointer;
    __asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
}

static inline int32_t hook_operand(const context *saved) {
    int32_t operand;
    __builtin_memcpy(&operand, saved->rip + 3, sizeof operand);
    return operand;
}

static inline char *slot_part(thread *self, size_t offset) { return (char *)&self->slot + offset; }

/* support.c */
void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
size_t text_length(const char *text);
const char *after_prefix(const char *text, const char *prefix); /* nullptr if it has none */
char *put_text(char *to, const char *end, const char *text);    /* cuts at `end`; returns where the NUL is */
char *put_number(char *to, const char *end, uint64_t number);
uint64_t read_number(const char **text);
void *allocate(size_t size);
uint64_t block_signals();
void restore_signals(uint64_t mask);
void warn(const char *what, const char *name);
[[noreturn]] void die(const char *what, const char *name);

/* thread.c */
process *new_process();
thread *start_process(process *p, uint64_t stack_pointer);
thread *own_thread(uint64_t stack_pointer);
void announce_birth(process *p, uint64_t stack_low, uint64_t stack_high);
void end_thread(thread *self);

/* link.c: with bina */
bool join_run(process *p, char **environment);
bool map_run_slot(thread *self);
void ring_bell(control_block *control);
bool await_change(thread *self, _Atomic uint32_t *word, uint32_t value); /* false if bina is gone */
bool ask(thread *self, message_kind kind, const char *path, const char *other);
void announce_program(thread *self, uint64_t bias, char **environment);

/* folder.c: without bina */
void open_folder(process *p, const embedded_settings *settings);
bool map_file_slot(thread *self);
void register_object(thread *self, const embedded_settings *settings);
void log_message(thread *self, message_kind kind, uint64_t value, const void *bytes, size_t size);

/* stream.c */
void reset_stream(thread *self);
void flush_stream(thread *self);
void rewind_stream(thread *self, uint64_t cursor, uint64_t limit);

/* signals.c, exec.c, call.c, library.c */
long wrap_sigaction(process *p, const context *saved);
void divert_signal_handler(context *saved);
void follow_exec(thread *self, const char *path, char **arguments, char **environment);
void restart_with_tls(thread *self, uint64_t bytes, char **arguments, char **environment);
void run_life_calls(thread *self, life_event event);
uint64_t library_bias(process *p, const call_description *call);

/* hooks.S */
void hook_flush(), hook_target(), hook_call(), hook_before_syscall(), hook_after_syscall();
void signal_wrapper(), signal_from_entry(), call_handler();
void call_on_stack(uint64_t function, const uint64_t arguments[MAX_ARGUMENTS], void *stack);

#pragma GCC visibility pop

#endif
