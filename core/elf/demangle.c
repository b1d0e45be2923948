#include <bina/source.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* gfortran writes __MODULE_MOD_NAME, Intel MODULE_mp_NAME_, and flang _QMMODULEPNAME. Names are in lower case. */
static char *fortran_name(const char *name) {
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz0123456789_";
    const char *module = nullptr, *end = nullptr, *procedure = nullptr;
    size_t length = strlen(name);
    if (!strncmp(name, "__", 2) && (end = strstr(name, "_MOD_"))) {
        module = name + 2;
        procedure = end + strlen("_MOD_");
    } else if (!strncmp(name, "_QM", 3) && *(end = name + 3 + strspn(name + 3, letters)) == 'P') {
        module = name + 3;
        procedure = end + 1;
    } else if (name[0] != '_' && strspn(name, letters) == length && (end = strstr(name, "_mp_")) &&
               name[length - 1] == '_') {
        module = name;
        procedure = end + strlen("_mp_");
        length--;
    }
    char *spelt;
    if (!module || end <= module || procedure >= name + length) return nullptr;
    int size = asprintf(&spelt, "%.*s::%.*s", (int)(end - module), module, (int)(name + length - procedure), procedure);
    return size < 0 ? nullptr : spelt;
}

char *bina_demangle(const char *name, bool with_parameters) {
    if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R')) return fortran_name(name);
    /* A clone such as ._omp_fn.0 keeps its suffix, or it would read the same as its original. Rust's have ".." inside.
     */
    const char *suffix = name + strcspn(name, ".@");
    while (suffix[0] == '.' && suffix[1] == '.') suffix += 2 + strcspn(suffix + 2, ".@");
    char *symbol = strndup(name, (size_t)(suffix - name));
    char *plain =
        symbol ? cplus_demangle(symbol, DMGL_AUTO | DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0)) : nullptr;
    free(symbol);
    if (!plain || !*suffix) return plain;
    char *spelt;
    int size = asprintf(&spelt, "%s%s", plain, suffix);
    free(plain);
    return size < 0 ? nullptr : spelt;
}
