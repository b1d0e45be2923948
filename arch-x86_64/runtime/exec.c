/* Starts bina's copy of a program in place of the program. */
#include "runtime.h"

static size_t count_words(char **words) {
    size_t count = 0;
    while (words && words[count]) count++;
    return count;
}

/* The memory stays with the thread: a child of vfork would otherwise leak it in its parent. */
static char **room_for(thread *self, size_t bytes) {
    if (bytes > self->exec_bytes) {
        if (self->exec_words) SYS(SYS_munmap, self->exec_words, self->exec_bytes);
        self->exec_bytes = 2 * bytes;
        self->exec_words = allocate(self->exec_bytes);
    }
    return self->exec_words;
}

static char **put_words(char **to, char **words, size_t count) {
    memcpy(to, words, count * sizeof *words);
    return to + count;
}

enum { ADDED_WORDS = 12, VARIABLE_BYTES = 80 };

/* Copies the environment and adds bina's variables. `more` words are free after it. */
static char **extend(thread *self, char **environment, uint64_t tls, size_t more) {
    const process *p = self->process;
    size_t count = count_words(environment), words = count + ADDED_WORDS + more;
    char **copy = room_for(self, words * sizeof(char *) + 2 * (size_t)VARIABLE_BYTES),
         **at = put_words(copy, environment, count);
    char *link = (char *)(copy + words), *tunable = link + VARIABLE_BYTES, *end = tunable + VARIABLE_BYTES;
    put_text(put_text(link, tunable, LINK_VARIABLE), tunable, p->link);
    put_number(put_text(tunable, end, TLS_TUNABLE), end, tls);
    if (tls) *at++ = tunable, *at++ = (char *)RESTART_VARIABLE;
    *at++ = p->control->audit_variable;
    *at++ = link;
    *at = nullptr;
    return copy;
}

/* Returns if there is no copy or it does not start; the program's own call then runs. */
void follow_exec(thread *self, const char *path, char **arguments, char **environment) {
    self->slot.value = (uint64_t)SYS(SYS_gettid);
    if (!ask(self, MESSAGE_EXEC, path, "") || !self->slot.path[0]) return;
    size_t count = count_words(arguments);
    char **new_environment = extend(self, environment, 0, count), *interpreter = self->slot.other;
    if (*interpreter) {
        char *option = interpreter + text_length(interpreter) + 1, **given = arguments;
        char **at = arguments = new_environment + count_words(new_environment) + 1;
        *at++ = interpreter;
        if (*option) *at++ = option;
        *at++ = (char *)path;
        if (count) at = put_words(at, given + 1, count - 1);
        *at = nullptr;
    }
    SYS(SYS_execve, self->slot.path, arguments, new_environment);
}

/* With an audit library, the loader lays out static thread-local storage before it has seen the libraries, and then
 * fails on one that has much. Nothing of the program has run at that point, so it can start again with more room. */
void restart_with_tls(thread *self, uint64_t bytes, char **arguments, char **environment) {
    process *p = self->process;
    char *program = self->slot.path;
    memset(program, 0, ABI_PATH);
    SYS(SYS_readlink, "/proc/self/exe", program, ABI_PATH - 1);
    uint32_t next = self->slot.thread.number + 1;
    atomic_compare_exchange_strong(&p->control->threads, &next, next - 1);
    self->slot.withdrawn = true;
    SYS(SYS_execve, program, arguments, extend(self, environment, bytes, 0));
    self->slot.withdrawn = false;
}
