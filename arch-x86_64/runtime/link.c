/* The runtime's side of a run: finding bina's memory, asking it things, and noticing that it is gone. The memfd is
 * opened through /proc each time, because a program may close any descriptor. */
#include "runtime.h"

#include <elf.h>
#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/mman.h>

static long map_link(const process *p, void *at, size_t size, uint64_t offset) {
    long file = SYS(SYS_open, p->link, O_RDWR | O_CLOEXEC);
    if (file < 0) return file;
    long address = SYS(SYS_mmap, at, size, PROT_READ | PROT_WRITE, MAP_SHARED | (at ? MAP_FIXED : 0), file, offset);
    SYS(SYS_close, file);
    return address;
}

static char **end_of(char **words) {
    while (*words) words++;
    return words;
}

/* bina's variables come last, in pairs. Their places become ignored entries of the auxiliary vector, which programs
 * find by walking past the environment. */
static void take_variables(process *p, char **environment) {
    char **end = end_of(environment);
    const char *link = end - environment >= 2 ? after_prefix(end[-1], LINK_VARIABLE) : nullptr;
    if (!link) return;
    put_text(p->link, p->link + sizeof p->link, link);
    char **first = end - 2;
    const char *tls = first - environment >= 2 && after_prefix(first[-1], RESTART_VARIABLE)
                          ? after_prefix(first[-2], TLS_TUNABLE)
                          : nullptr;
    if (tls) p->extra_tls = read_number(&tls), first -= 2;
    for (; first < end; first += 2) first[0] = nullptr, first[1] = (char *)AT_IGNORE;
}

bool join_run(process *p, char **environment) {
    take_variables(p, environment);
    long control = map_link(p, nullptr, CONTROL_BYTES, 0);
    p->control = control < 0 ? allocate(CONTROL_BYTES) : (control_block *)control;
    if (control < 0) p->control->closed = true;
    p->life_calls = p->control->life_calls;
    p->life_call_count = p->control->life_call_count;
    return control >= 0;
}

static bool bina_listens(const control_block *control) {
    return !control->closed && !(control->life_sign[0] & FUTEX_OWNER_DIED);
}

void ring_bell(control_block *control) {
    control->bell++;
    if (control->sleeping) SYS(SYS_futex, &control->bell, FUTEX_WAKE, INT32_MAX);
}

static int32_t claim_slot(control_block *control) {
    for (uint32_t index = 0; index < MAX_SLOTS; index++) {
        uint8_t state = SLOT_FREE;
        if (control->states[index] != state ||
            !atomic_compare_exchange_strong(&control->states[index], &state, SLOT_CLAIMED))
            continue;
        for (uint32_t used = control->slots; used <= index;)
            atomic_compare_exchange_weak(&control->slots, &used, index + 1);
        return (int32_t)index;
    }
    return -1;
}

bool map_run_slot(thread *self) {
    const process *p = self->process;
    self->slot_index = bina_listens(p->control) ? claim_slot(p->control) : -1;
    return self->slot_index >= 0 &&
           map_link(p, &self->slot, SLOT_BYTES, CONTROL_BYTES + (uint64_t)self->slot_index * SLOT_BYTES) >= 0;
}

bool await_change(thread *self, _Atomic uint32_t *word, uint32_t value) {
    const long patience[2] = {0, 100 * 1000 * 1000};
    while (*word == value) {
        if (self->slot_index < 0 || !bina_listens(self->process->control)) return false;
        SYS(SYS_futex, word, FUTEX_WAIT, value, patience);
    }
    return true;
}

bool ask(thread *self, message_kind kind, const char *path, const char *other) {
    slot_header *slot = &self->slot;
    if (text_length(path) >= ABI_PATH) return false;
    uint64_t mask = block_signals();
    put_text(slot->path, slot->path + ABI_PATH, path);
    put_text(slot->other, slot->other + ABI_PATH, other);
    slot->message = kind;
    ring_bell(self->process->control);
    bool answered = await_change(self, &slot->message, kind);
    restore_signals(mask);
    return answered;
}

/* Tells bina where the program lies, and learns which file it stands for. */
void announce_program(thread *self, uint64_t bias, char **environment) {
    char *name = self->process->executable;
    SYS(SYS_readlink, "/proc/self/exe", name, ABI_PATH - 1);
    self->slot.value = bias;
    if (!ask(self, MESSAGE_LOAD, name, "")) return;
    put_text(name, name + ABI_PATH, self->slot.path);
    for (Elf64_auxv_t *entry = (Elf64_auxv_t *)(end_of(environment) + 1); entry->a_type != AT_NULL; entry++) {
        char *started = (char *)entry->a_un.a_val;
        if (entry->a_type == AT_EXECFN && text_length(name) <= text_length(started))
            put_text(started, started + ABI_PATH, name);
    }
}
