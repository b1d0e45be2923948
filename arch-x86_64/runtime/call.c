/* Calls a user's function on a stack of its own, with all of the program's state saved. */
#include "runtime.h"

#include <bina/patch.h>
#include <cpuid.h>
#include <linux/mman.h>

enum { CALL_STACK = 1 << 20, UNBLOCK = 1, VECTOR_BYTES = 64 };
enum { SSE = 1, AVX = 2, MASKS = 5, ZMM_UPPER = 6, ZMM_HIGH = 7, SAVED_COMPONENTS = 0xe7 };
enum { CF = 1, PF = 4, ZF = 0x40, SF = 0x80, OF = 0x800 };

/* Follows the stack in a thread's call memory. */
typedef struct {
    uint8_t storage[STORAGE_BYTES];
    uint8_t vectors[MAX_ARGUMENTS][VECTOR_BYTES];
    bina_machine machine;
    uint32_t offsets[8]; /* of each component in `state` */
    alignas(64) uint8_t state[4096];
} call_memory;

static call_memory *memory_of(thread *self) {
    if (self->call_memory) return (call_memory *)(self->call_memory + CALL_STACK);
    self->call_memory = allocate(CALL_STACK + sizeof(call_memory));
    SYS(SYS_mprotect, self->call_memory, PAGE, PROT_NONE);
    call_memory *memory = (call_memory *)(self->call_memory + CALL_STACK);
    memory->offsets[SSE] = 160;
    return memory;
}

/* Copies a register's share of one component. One that is in its initial state was not saved, and is zero. */
static void copy_component(call_memory *memory, unsigned component, size_t index, size_t size, void *to) {
    memset(to, 0, size);
    if (!(memory->state[512] >> component & 1)) return;
    if (!memory->offsets[component]) {
        unsigned a, c, d;
        __cpuid_count(13, component, a, memory->offsets[component], c, d);
    }
    memcpy(to, memory->state + memory->offsets[component] + index * size, size);
}

static uint64_t vector_register(call_memory *memory, unsigned number, uint8_t *to) {
    if (number >= 16) {
        copy_component(memory, ZMM_HIGH, number - 16, 64, to);
    } else {
        copy_component(memory, SSE, number, 16, to);
        copy_component(memory, AVX, number, 16, to + 16);
        copy_component(memory, ZMM_UPPER, number, 32, to + 32);
    }
    return (uint64_t)to;
}

static bool is_taken(const context *saved, unsigned condition) {
    uint64_t flags = saved->flags, count = saved->r[RCX];
    bool less = !(flags & SF) != !(flags & OF), zero = flags & ZF;
    switch (condition) {
    case IF_RCX_ZERO: return count == 0;
    case IF_ECX_ZERO: return (uint32_t)count == 0;
    case IF_LOOP: return count != 1;
    case IF_LOOP_EQUAL: return count != 1 && zero;
    case IF_LOOP_UNEQUAL: return count != 1 && !zero;
    default: break;
    }
    const bool holds[] = {flags & OF, flags & CF, zero, flags & (CF | ZF), flags & SF, flags & PF, less, less || zero};
    return holds[condition / 2] != (condition & 1);
}

static uint64_t address_of(const probe_value *argument, const context *saved, uint64_t bias) {
    uint64_t address = argument->constant;
    if (argument->base != NO_REGISTER) address += argument->base == LOAD_BIAS ? bias : saved->r[argument->base];
    if (argument->index != NO_REGISTER) address += saved->r[argument->index] * argument->scale;
    if (argument->narrow) address = (uint32_t)address;
    return address + (argument->per_thread ? thread_pointer() : 0);
}

static uint64_t evaluate(thread *self, const call_description *call, unsigned index, const context *saved) {
    const probe_value *argument = &call->arguments[index];
    call_memory *memory = memory_of(self);
    uint64_t bias = (uint64_t)call - call->address, mask = 0;
    switch ((value_kind)argument->kind) {
    case VALUE_CONSTANT: break;
    case VALUE_REGISTER: return saved->r[argument->base];
    case VALUE_VECTOR: return vector_register(memory, argument->base, memory->vectors[index]);
    case VALUE_MASK: copy_component(memory, MASKS, argument->base, sizeof mask, &mask); return mask;
    case VALUE_FLAGS: return saved->flags;
    case VALUE_ADDRESS: return address_of(argument, saved, bias);
    case VALUE_CONTENTS: return *(const uint64_t *)address_of(argument, saved, bias);
    case VALUE_TAKEN: return is_taken(saved, argument->base);
    case VALUE_TIME: return __builtin_ia32_rdtsc();
    case VALUE_THREAD: return self->slot.thread.number;
    case VALUE_STORAGE: return (uint64_t)memory->storage;
    case VALUE_COUNTDOWN: return (uint64_t)slot_part(self, SLOT_COUNTERS + 8 * argument->constant);
    case VALUE_MACHINE:
        memory->machine = (bina_machine){(uint64_t *)saved->r, memory->state, sizeof memory->state};
        return (uint64_t)&memory->machine;
    case VALUE_VERSION: return (uint64_t)&self->slot.version;
    }
    return argument->constant;
}

static void prepare(thread *self, call_memory *memory) {
    const uint64_t none[MAX_ARGUMENTS] = {};
    self->prepared = true;
    memset(memory->storage, 0, sizeof memory->storage);
    if (self->process->prepare_thread) call_on_stack((uint64_t)self->process->prepare_thread, none, memory);
}

static void run_call(thread *self, const call_description *call, const context *saved) {
    if (self->in_call) return; /* from the handler of a fault in the user's function */
    self->in_call = true;
    atomic_signal_fence(memory_order_seq_cst);
    call_memory *memory = memory_of(self);
    const uint32_t usual_mxcsr = 0x1f80;
    /* The fences keep the program from overlapping with this, so that a call costs the same wherever it is. */
    __asm__ volatile("lfence; xsave64 %0" : "+m"(memory->state) : "a"(SAVED_COMPONENTS), "d"(0));
    __asm__ volatile("ldmxcsr %0" : : "m"(usual_mxcsr));
    if (memory->state[4] || *(const uint16_t *)memory->state != 0x37f) __asm__ volatile("fninit");
    if (memory->state[512] >> AVX & 1) __asm__ volatile("vzeroupper");
    if (!self->prepared) prepare(self, memory);

    uint64_t arguments[MAX_ARGUMENTS] = {};
    for (unsigned i = 0; i < call->count; i++) arguments[i] = evaluate(self, call, i, saved);
    call_on_stack(library_bias(self->process, call) + call->function, arguments, memory);

    __asm__ volatile("xrstor64 %0; lfence" : : "m"(memory->state), "a"(SAVED_COMPONENTS), "d"(0) : "memory");
    self->in_call = false;
    atomic_signal_fence(memory_order_seq_cst);
    uint64_t deferred = self->deferred_signals;
    if (!deferred) return;
    self->deferred_signals = 0;
    SYS(SYS_rt_sigprocmask, UNBLOCK, &deferred, 0, sizeof deferred);
}

/* The operand leads from the end of its nop to the description. */
void on_call(context *saved) {
    run_call(current_thread(), (const call_description *)(saved->rip + 7 + hook_operand(saved)), saved);
}

void run_life_calls(thread *self, life_event event) {
    const process *p = self->process;
    const context none = {};
    for (uint32_t i = 0; i < p->life_call_count; i++)
        if (p->life_calls[i].event == event) run_call(self, &p->life_calls[i], &none);
}
