/* A signal may land in the middle of a probe, with registers spilled to the thread block and an event half written.
 * So where a plan has such probes, handlers run inside a wrapper that sets all that aside and puts it back. */
#include "runtime.h"

#include <signal.h>
#include <ucontext.h>

enum { KERNEL_UCONTEXT_BYTES = 304 };

typedef struct {
    uint64_t handler, flags, restorer, mask;
} kernel_action;

/* Lives on the handler's stack, so a handler that leaves by longjmp needs no clean-up. */
typedef struct {
    uint64_t cursor, limit;
    uint32_t closed;
    uint64_t spills[SPILL_COUNT];
    uint64_t event[MAX_VALUES + 1];
} interrupted_probe;

static_assert(sizeof(interrupted_probe) <= SIGNAL_ARGUMENTS, "hooks.S makes room for it");

long wrap_sigaction(process *p, const context *saved) {
    uint64_t number = (uint32_t)saved->r[RDI];
    const kernel_action *wanted = (const kernel_action *)saved->r[RSI];
    kernel_action action = {}, *old = (kernel_action *)saved->r[RDX];
    if (number >= SIGNALS) return SYS(SYS_rt_sigaction, number, wanted, old, saved->r[R10]);
    uint64_t old_handler = p->handlers[number].handler;
    bool wanted_info = p->wants_info[number];
    if (wanted) action = *wanted;
    if (action.handler > (uint64_t)SIG_IGN) {
        p->handlers[number] =
            (signal_route){action.handler, (uint64_t)(saved->rip + OPERAND_BYTES + hook_operand(saved))};
        p->wants_info[number] = action.flags & SA_SIGINFO;
        action.handler = (uint64_t)signal_wrapper;
        action.flags |= SA_SIGINFO;
    }
    long result = SYS(SYS_rt_sigaction, number, wanted ? &action : nullptr, old, saved->r[R10]);
    if (result == 0 && old && old->handler == (uint64_t)signal_wrapper) {
        old->handler = old_handler;
        if (!wanted_info) old->flags &= ~(uint64_t)SA_SIGINFO;
    }
    return result;
}

/* With a stock libc, a handler is known by the frame that the kernel built for it. */
void divert_signal_handler(context *saved) {
    uint64_t frame = saved->r[RSP] + 8;
    if (saved->r[RDX] != frame || saved->r[RSI] != frame + KERNEL_UCONTEXT_BYTES) return;
    if (**(const uint64_t **)saved->r[RSP] != 0x0f0000000fc0c748u) return; /* mov $15, %rax; syscall */
    saved->r[R11] = (uint64_t)saved->rip;
    saved->rip = (const uint8_t *)(uint64_t)signal_from_entry;
}

static bool is_fault(int number, const siginfo_t *info) {
    return number == SIGABRT || (info->si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                                                       number == SIGILL || number == SIGTRAP));
}

/* Raises the signal again, blocked until the user's function returns. */
static void defer(thread *self, int number, siginfo_t *info, ucontext_t *frame) {
    uint64_t bit = 1ull << (number - 1);
    block_signals();
    *(uint64_t *)&frame->uc_sigmask |= bit;
    self->deferred_signals |= bit;
    if (SYS(SYS_rt_tgsigqueueinfo, self->slot.thread.pid, self->tid, number, info) < 0)
        SYS(SYS_tgkill, self->slot.thread.pid, self->tid, number);
}

/* `handler` is 0 unless it was diverted. The route has none if the signal must wait. */
signal_route on_signal(int number, siginfo_t *info, ucontext_t *frame, uint64_t handler, interrupted_probe *probe) {
    thread *self = own_thread((uint64_t)frame->uc_mcontext.gregs[REG_RSP]);
    if (self->in_call && !is_fault(number, info)) {
        defer(self, number, info, frame);
        return (signal_route){};
    }
    /* A second signal in here leaves all as it found it. */
    probe->closed = self->slot.closed;
    probe->cursor = self->slot.cursor;
    probe->limit = self->limit;
    memcpy(probe->spills, self->spills, sizeof probe->spills);
    memcpy(probe->event, (const void *)probe->cursor, sizeof probe->event);
    return handler ? (signal_route){handler, (uint64_t)call_handler} : self->process->handlers[number];
}

void on_signal_return(const interrupted_probe *probe) {
    block_signals(); /* until the kernel restores the mask */
    thread *self = own_thread((uint64_t)probe);
    if (self->slot.cursor != probe->cursor || self->slot.closed != probe->closed)
        rewind_stream(self, probe->cursor, probe->limit);
    memcpy(self->spills, probe->spills, sizeof probe->spills);
    memcpy((void *)probe->cursor, probe->event, sizeof probe->event);
}
