/* How the runtime starts in a dynamic program of a run: as an LD_AUDIT library, which has the loader open bina's
 * copy of each library. Built with WITH_LIBC, it also loads the user's probes, beside a libc of their own. */
#include "runtime.h"

#include <dlfcn.h>
#include <link.h>
#include <locale.h>
#include <stdio.h>

#define EXPORTED [[gnu::visibility("default")]]

enum { SPARE_TLS = 1024 }; /* the loader has a little more than this to give */

static char **first_arguments, **first_environment;
static bool started;        /* the libraries that the program was linked with are all there */
static uint64_t static_tls; /* what those seen so far need */

#ifdef WITH_LIBC
static void prepare_thread() { uselocale(LC_GLOBAL_LOCALE); } /* sets up the tables of <ctype.h> */
static void flush_output() { fflush(nullptr); }

static void load_probes(process *p) {
    p->prepare_thread = prepare_thread;
    p->flush_output = flush_output;
    for (uint32_t i = 0; i < p->control->library_count; i++) {
        struct link_map *map;
        void *library = dlopen(p->control->libraries[i], RTLD_NOW);
        if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map)) die("cannot load the probes: ", dlerror());
        p->libraries[i].bias = map->l_addr;
        p->libraries[i].hash = p->control->library_hashes[i];
    }
}
#endif

[[gnu::constructor]] static void start(int, char **arguments, char **environment) {
    process *p = new_process();
    first_arguments = arguments;
    first_environment = environment;
    join_run(p, environment);
    start_process(p, (uint64_t)environment);
}

EXPORTED unsigned la_version(unsigned version) {
#ifdef WITH_LIBC
    load_probes(current_thread()->process);
#endif
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

static bool has_slash(const char *name) {
    while (*name && *name != '/') name++;
    return *name;
}

/* A cookie starts out as the address of its object's link map. */
EXPORTED char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    thread *self = current_thread();
    const char *loader = ((const struct link_map *)*cookie)->l_name;
    if (flag == LA_SER_ORIG ? !has_slash(name) : SYS(SYS_access, name, 0) < 0) return (char *)name;
    self->slot.value = (uint64_t)SYS(SYS_gettid);
    bool answered = ask(self, MESSAGE_FIND, name, *loader ? loader : self->process->executable);
    if (answered && !started && (static_tls += self->slot.value) > self->process->extra_tls + SPARE_TLS)
        restart_with_tls(self, static_tls + SPARE_TLS, first_arguments, first_environment);
    return answered && SYS(SYS_access, self->slot.path, 0) == 0 ? self->slot.path : (char *)name;
}

/* The libraries are loaded, and no constructor has run. */
EXPORTED void la_activity(uintptr_t *, unsigned flag) {
    if (flag != LA_ACT_CONSISTENT || started) return;
    started = true;
    run_life_calls(current_thread(), LIFE_PROGRAM_START);
    run_life_calls(current_thread(), LIFE_THREAD_START);
}

EXPORTED unsigned la_objopen(struct link_map *map, Lmid_t, uintptr_t *) {
    thread *self = current_thread();
    if (!map->l_name[0]) {
        announce_program(self, map->l_addr, first_environment);
        return LA_FLG_BINDTO | LA_FLG_BINDFROM;
    }
    /* The loader frees the name, so the original one goes into its place; bina made the copy's long enough. */
    self->slot.value = map->l_addr;
    if (has_slash(map->l_name) && ask(self, MESSAGE_LOAD, map->l_name, "") && self->slot.other[0] &&
        text_length(self->slot.other) <= text_length(map->l_name))
        put_text(map->l_name, map->l_name + ABI_PATH, self->slot.other);
    return LA_FLG_BINDTO | LA_FLG_BINDFROM;
}

/* A PLT slot is only ever jumped through, so it can lead past the jump at the old entry. A pointer must not. */
EXPORTED uintptr_t la_symbind64(Elf64_Sym *symbol, unsigned, uintptr_t *, uintptr_t *, unsigned *flags, const char *) {
    const uint8_t *code = (const uint8_t *)symbol->st_value;
    int32_t distance;
    if (*flags & LA_SYMB_DLSYM || !code || *code != 0xe9) return symbol->st_value;
    __builtin_memcpy(&distance, code + 1, sizeof distance);
    return (uintptr_t)code + 5 + distance;
}
