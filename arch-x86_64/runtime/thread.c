/* Gives each thread, and each child of fork, a block of its own.
 *
 * Blocks are never unmapped, only reused: a new thread starts with its parent's %gs, and may look at it after the
 * parent is gone. No lock is taken, since fork would copy it held. */
#include "runtime.h"

#include <asm/prctl.h>
#include <linux/errno.h>
#include <linux/mman.h>

enum { STACK_LIMIT = 3, USUAL_STACK = 8 << 20, LARGEST_STACK = 1 << 30 };

process *new_process() {
    process *p = allocate(sizeof *p);
    SYS(SYS_madvise, p, PAGE, MADV_WIPEONFORK);
    p->unforked = true;
    return p;
}

static thread *new_block(process *p, int32_t tid) {
    thread *block = allocate(GS_SLOT + SLOT_BYTES);
    SYS(SYS_madvise, block, PAGE, MADV_WIPEONFORK);
    block->self = block;
    block->magic = ABI_MAGIC;
    block->process = p;
    block->tid = tid;
    block->slot_index = -1;
    block->hooks[HOOK_FLUSH] = hook_flush;
    block->hooks[HOOK_TARGET] = hook_target;
    block->hooks[HOOK_CALL] = hook_call;
    block->hooks[HOOK_BEFORE_SYSCALL] = hook_before_syscall;
    block->hooks[HOOK_AFTER_SYSCALL] = hook_after_syscall;
    block->next = p->threads;
    while (!atomic_compare_exchange_weak(&p->threads, &block->next, block)) continue;
    return block;
}

/* On its own a program may use a stock libc, whose threads end unseen. */
static bool is_free(const thread *block, int32_t owner, long pid) {
    return !owner || (block->process->alone && SYS(SYS_tgkill, pid, owner, 0) == -ESRCH);
}

static thread *claim_block(process *p, int32_t tid) {
    long pid = SYS(SYS_getpid);
    for (thread *block = p->threads; block; block = block->next) {
        int32_t owner = block->tid;
        if (is_free(block, owner, pid) && atomic_compare_exchange_strong(&block->tid, &owner, tid)) return block;
    }
    return new_block(p, tid);
}

void announce_birth(process *p, uint64_t stack_low, uint64_t stack_high) {
    birth *entry = &p->births[p->birth_count++ % BIRTHS];
    entry->number = p->control->threads++;
    entry->stack_low = stack_low;
    entry->stack_high = stack_high;
}

/* The first thread's stack ends above its arguments and environment, however the kernel placed them. */
static uint64_t top_of_first_stack(uint64_t high) {
    for (uint64_t end = high + USUAL_STACK / 4; high < end && SYS(SYS_msync, high, PAGE, 0) == 0;) high += PAGE;
    return high;
}

/* The thread's number and stack: what its parent announced, or else the next number and the usual size. */
static thread_identity identify(process *p, uint64_t stack_pointer) {
    thread_identity identity = {.stack_high = (stack_pointer | (PAGE - 1)) + 1};
    bool announced = false;
    for (uint32_t age = 1; age <= BIRTHS && age <= p->birth_count && !announced; age++) {
        birth *entry = &p->births[(p->birth_count - age) % BIRTHS];
        announced = entry->stack_high == stack_pointer;
        if (!announced) continue;
        identity = (thread_identity){.number = entry->number, .stack_low = entry->stack_low};
        identity.stack_high = atomic_exchange(&entry->stack_high, 0);
    }
    if (!announced) identity.number = p->control->threads++;
    if (!announced && p->unforked && SYS(SYS_gettid) == SYS(SYS_getpid))
        identity.stack_high = top_of_first_stack(identity.stack_high);
    if (!identity.stack_low) {
        uint64_t limit[2] = {USUAL_STACK};
        SYS(SYS_getrlimit, STACK_LIMIT, limit);
        identity.stack_low = identity.stack_high - (limit[0] < LARGEST_STACK ? limit[0] : USUAL_STACK);
    }
    return identity;
}

static void map_slot(thread *self) {
    process *p = self->process;
    if (p->alone && self->slot_index >= 0) {
        flush_stream(self); /* what its last owner left; the counts simply add up */
    } else if (!(p->alone ? map_file_slot(self) : map_run_slot(self))) {
        self->slot_index = -1;
        p->control->partial = true;
        SYS(SYS_mmap, &self->slot, SLOT_BYTES, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1);
    }
    SYS(SYS_madvise, &self->slot, SLOT_BYTES, MADV_DONTDUMP);
}

static void occupy(thread *self, thread_identity identity) {
    process *p = self->process;
    map_slot(self);
    identity.process = p->number;
    identity.parent_process = p->parent;
    identity.pid = (int32_t)SYS(SYS_getpid);
    identity.tid = self->tid;
    self->slot.thread = identity;
    self->slot.burst = (int32_t)p->control->burst_chunks;
    self->slot.version = p->control->burst_chunks > 0;
    self->prepared = self->in_call = false;
    reset_stream(self);
    SYS(SYS_arch_prctl, ARCH_SET_GS, self);
    self->owner = thread_pointer();
    if (!p->alone && self->slot_index >= 0) p->control->states[self->slot_index] = SLOT_LIVE;
}

thread *start_process(process *p, uint64_t stack_pointer) {
    uint64_t pointer = 0;
    SYS(SYS_arch_prctl, ARCH_GET_FS, &pointer);
    if (!pointer) {
        p->first_thread_pointer = (uint64_t)&p->first_thread_pointer;
        SYS(SYS_arch_prctl, ARCH_SET_FS, p->first_thread_pointer);
    }
    p->number = ++p->control->processes;
    thread *self = new_block(p, (int32_t)SYS(SYS_gettid));
    occupy(self, identify(p, stack_pointer));
    return self;
}

/* In the child of a fork every block still maps a slot of the parent. */
static void leave_parent(process *p) {
    p->parent = p->number;
    p->number = ++p->control->processes;
    p->loading = false;
    for (thread *block = p->threads; block; block = block->next) {
        block->tid = 0;
        block->slot_index = -1;
    }
}

thread *own_thread(uint64_t stack_pointer) {
    thread *inherited = current_thread(), *self = inherited;
    process *p = inherited->process;
    if (inherited->owner == thread_pointer() && !p->shared_pointers) return inherited;
    int32_t tid = (int32_t)SYS(SYS_gettid);
    if (p->unforked && inherited->tid == tid) {
        inherited->owner = thread_pointer();
        return inherited;
    }
    uint64_t mask = block_signals();
    thread_identity identity = identify(p, stack_pointer);
    if (!atomic_exchange(&p->unforked, true)) {
        identity.stack_low = inherited->slot.thread.stack_low;
        identity.stack_high = inherited->slot.thread.stack_high;
        leave_parent(p);
        self->tid = tid;
    } else {
        self = claim_block(p, tid);
    }
    occupy(self, identity);
    restore_signals(mask);
    run_life_calls(self, LIFE_THREAD_START);
    return self;
}

void end_thread(thread *self) {
    process *p = self->process;
    block_signals(); /* no handler may use the block once it is given away */
    if (!p->alone && self->slot_index >= 0) {
        p->control->states[self->slot_index] = SLOT_ENDED;
        ring_bell(p->control);
    }
    self->owner = 0;
    self->tid = 0;
}
