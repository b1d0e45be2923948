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

/* Returns if there is no copy or it does not start; the program's own call then runs. */
void follow_exec(thread *self, const char *path, char **arguments, char **environment) {
    process *p = self->process;
    self->slot.value = (uint64_t)SYS(SYS_gettid);
    if (!ask(self, MESSAGE_EXEC, path, "") || !self->slot.path[0]) return;
    enum { ADDED_WORDS = 8, LINK_BYTES = 64 };
    size_t argument_count = count_words(arguments), variable_count = count_words(environment);
    size_t words = argument_count + variable_count + ADDED_WORDS;
    char **new_environment = room_for(self, words * sizeof(char *) + LINK_BYTES);
    char *link = (char *)(new_environment + words);
    put_text(put_text(link, link + LINK_BYTES, LINK_VARIABLE), link + LINK_BYTES, p->link);

    char **at = put_words(new_environment, environment, variable_count);
    *at++ = p->control->audit_variable;
    *at++ = link;
    *at++ = NULL;
    char *interpreter = self->slot.other;
    if (*interpreter) {
        char *option = interpreter + text_length(interpreter) + 1, **given = arguments;
        arguments = at;
        *at++ = interpreter;
        if (*option) *at++ = option;
        *at++ = (char *)path;
        if (argument_count) at = put_words(at, given + 1, argument_count - 1);
        *at = NULL;
    }
    SYS(SYS_execve, self->slot.path, arguments, new_environment);
}
