/* What happens around the program's system calls. */
#include "runtime.h"

#include <asm/prctl.h>
#include <linux/fcntl.h>
#include <linux/sched.h>

enum { SYSCALL_BYTES = 2 };

static bool names_own_program(const process *p, uint64_t address) {
    const char *rest = address < PAGE || !p->executable[0] ? nullptr : after_prefix((const char *)address, "/proc/");
    if (!rest) return false;
    const char *name = after_prefix(rest, "self");
    if (!name && read_number(&rest) == (uint64_t)SYS(SYS_getpid)) name = rest;
    return name && (name = after_prefix(name, "/exe")) && !*name;
}

/* The program's own system call is skipped. */
static void answer(context *saved, long result) {
    saved->r[RAX] = (uint64_t)result;
    saved->rip += OPERAND_BYTES + SYSCALL_BYTES;
}

static void answer_readlink(const process *p, context *saved, uint64_t path, uint64_t buffer, uint64_t room) {
    if (!names_own_program(p, path) || (int)room <= 0) return;
    size_t length = text_length(p->executable);
    if (length > room) length = room;
    memcpy((void *)buffer, p->executable, length);
    answer(saved, (long)length);
}

static void before_clone(process *p, uint64_t flags, uint64_t stack_low, uint64_t stack_high) {
    if (!(flags & CLONE_VM) && p->flush_output) p->flush_output();
    if (!(flags & CLONE_VM) || flags & CLONE_VFORK) return;
    if (!(flags & CLONE_SETTLS)) p->shared_pointers = true;
    announce_birth(p, stack_low, stack_high);
}

static void before_exec(thread *self, uint64_t path, uint64_t arguments, uint64_t environment) {
    process *p = self->process;
    if (p->flush_output) p->flush_output();
    if (p->alone || path < PAGE) return;
    follow_exec(self, names_own_program(p, path) ? p->executable : (const char *)path, (char **)arguments,
                (char **)environment);
}

static void before_exec_at(thread *self, const uint64_t *r) {
    const char *path = (const char *)r[RSI];
    char name[64], *end = name + sizeof name;
    if (path && !*path && r[R8] & AT_EMPTY_PATH) {
        char *at = put_number(put_text(name, end, "/proc/"), end, (uint64_t)SYS(SYS_getpid));
        put_number(put_text(at, end, "/fd/"), end, (uint32_t)r[RDI]);
        before_exec(self, (uint64_t)name, r[RDX], r[R10]);
    } else if (path && (*path == '/' || (int)r[RDI] == AT_FDCWD)) {
        before_exec(self, r[RSI], r[RDX], r[R10]);
    }
}

static bool is_only_thread(const thread *self) {
    for (const thread *block = self->process->threads; block; block = block->next)
        if (block != self && block->tid) return false;
    return true;
}

static void before_exit(thread *self, bool whole_process) {
    if (SYS(SYS_gettid) != self->tid) return; /* the child of a vfork, on its parent's block */
    run_life_calls(self, LIFE_THREAD_END);
    if (!whole_process) {
        end_thread(self);
        return;
    }
    run_life_calls(self, LIFE_PROGRAM_END);
    if (self->process->flush_output) self->process->flush_output();
    if (is_only_thread(self)) end_thread(self); /* else bina waits until the others are surely gone */
}

void on_before_syscall(context *saved) {
    thread *self = current_thread();
    process *p = self->process;
    const uint64_t *r = saved->r;
    const struct clone_args *clone = (const struct clone_args *)r[RDI];
    switch ((uint32_t)r[RAX]) {
    case SYS_fork: before_clone(p, 0, 0, 0); break;
    case SYS_clone: before_clone(p, r[RDI], 0, r[RSI]); break;
    case SYS_clone3:
        if (clone) before_clone(p, clone->flags, clone->stack, clone->stack + clone->stack_size);
        break;
    case SYS_execve: before_exec(self, r[RDI], r[RSI], r[RDX]); break;
    case SYS_execveat: before_exec_at(self, r); break;
    case SYS_exit: before_exit(self, false); break;
    case SYS_exit_group: before_exit(self, true); break;
    case SYS_readlink: answer_readlink(p, saved, r[RDI], r[RSI], r[RDX]); break;
    case SYS_readlinkat: answer_readlink(p, saved, r[RSI], r[RDX], r[R10]); break;
    case SYS_open:
        if (names_own_program(p, r[RDI])) answer(saved, SYS(SYS_open, p->executable, r[RSI], r[RDX]));
        break;
    case SYS_openat:
        if (names_own_program(p, r[RSI])) answer(saved, SYS(SYS_open, p->executable, r[RDX], r[R10]));
        break;
    case SYS_arch_prctl:
        if (r[RDI] == ARCH_SET_GS) die("the program sets %gs, which the probes need", "");
        break;
    case SYS_rt_sigaction:
        if (p->control->wrap_signals && !p->alone) answer(saved, wrap_sigaction(p, saved));
        break;
    default: break;
    }
}

void on_after_syscall(context *saved) {
    if (saved->r[RAX] == 0) own_thread(saved->r[RSP]);
}
