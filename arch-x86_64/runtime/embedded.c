/* How the runtime starts when it is part of the rewritten file: in a program or library that runs on its own, and
 * in a static program of a run. */
#include "runtime.h"

#include <asm/prctl.h>

extern const embedded_settings settings [[gnu::visibility("hidden")]];

static_assert(sizeof settings <= BLOB_ENTER, "the settings come before the entry points");

static uint64_t load_bias() { return (uint64_t)&settings - settings.address; }

static thread *first_contact(uint64_t stack_pointer) {
    thread *running = nullptr;
    SYS(SYS_arch_prctl, ARCH_GET_GS, &running);
    if (running && running->magic != ABI_MAGIC) die("the program uses %gs, which the probes need", "");
    if (running && !running->process->alone) die("a rewritten file cannot be part of a run; use the original", "");
    if (running) return own_thread(stack_pointer);
    process *p = new_process();
    open_folder(p, &settings);
    return start_process(p, stack_pointer);
}

/* Moved code is entered from outside, by a thread that may be new, or as a signal handler. */
void on_enter(context *saved) {
    _Atomic uint8_t *ready = (_Atomic uint8_t *)(load_bias() + settings.ready);
    if (*ready) {
        own_thread(saved->r[RSP]);
    } else {
        uint64_t mask = block_signals();
        thread *self = first_contact(saved->r[RSP]);
        register_object(self, &settings);
        restore_signals(mask);
        if (!atomic_exchange(ready, true) && settings.life_call_count) {
            self->process->life_calls = (const call_description *)(load_bias() + settings.life_calls);
            self->process->life_call_count = settings.life_call_count;
            run_life_calls(self, LIFE_PROGRAM_START);
            run_life_calls(self, LIFE_THREAD_START);
        }
    }
    if (settings.wrap_signals) divert_signal_handler(saved);
}

/* The entry point of a static program in a run. Returns the program's own. */
uint64_t on_start(uint64_t *stack) {
    char **environment = (char **)stack + stack[0] + 2;
    process *p = new_process();
    join_run(p, environment);
    thread *self = start_process(p, (uint64_t)environment);
    announce_program(self, load_bias(), environment);
    run_life_calls(self, LIFE_PROGRAM_START);
    run_life_calls(self, LIFE_THREAD_START);
    return load_bias() + settings.entry;
}
