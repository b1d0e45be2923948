/* Which functions never return. One returns if some path reaches a return through calls that do, judged to a fixed
 * depth of calls, below which all are taken to. The answer for a function and a depth depends on nothing else, so
 * it is the same in whatever order, and on however many threads, the questions come. */
#include "flow/program.h"

#include <fnmatch.h>
#include <string.h>

enum { DEPTH = 48, ANY_DEPTH = UINT8_MAX };

/* ASSUMED rests on a callee below the depth; a deeper search may overturn it. */
typedef enum verdict { UNKNOWN, NEVER, ASSUMED, PROVEN } verdict;

/* Names that no program defines to mean something else. */
static const char *const reserved_names[] = {"_exit",
                                             "_Exit",
                                             "__stack_chk_fail*",
                                             "__assert",
                                             "__assert_fail",
                                             "__assert_perror_fail",
                                             "__chk_fail",
                                             "__fortify_fail",
                                             "__libc_fatal",
                                             "__libc_start_main",
                                             "__longjmp_chk",
                                             "_longjmp",
                                             "longjmp",
                                             "siglongjmp",
                                             "__pthread_unwind_next",
                                             "_dl_signal_error",
                                             "_dl_signal_exception",
                                             "_dl_fatal_printf",
                                             "_Unwind_Resume",
                                             "__cxa_throw*",
                                             "__cxa_rethrow",
                                             "__cxa_bad_*",
                                             "__cxa_call_terminate",
                                             "__cxa_call_unexpected",
                                             "__cxa_pure_virtual",
                                             "__cxa_deleted_virtual",
                                             "_ZSt9terminatev",
                                             "_ZSt10unexpectedv",
                                             "_ZSt[0-9][0-9]__throw_*",
                                             "_ZSt17rethrow_exception*",
                                             "_ZSt21__glibcxx_assert_fail*",
                                             "_ZNSt3__1[0-9][0-9]__throw_*",
                                             "_gfortran_stop_*",
                                             "_gfortran_error_stop_*",
                                             "_gfortran_runtime_error*",
                                             "_gfortran_os_error*",
                                             "_gfortran_abort",
                                             "_gfortran_exit_i?"};

/* Names that mean this only where they come from the C library. */
static const char *const library_names[] = {"exit", "abort", "quick_exit", "pthread_exit", "thrd_exit",
                                            "err",  "errx",  "verr",       "verrx"};

static bool never_returns_by_name(const char *name, bool imported) {
    for (size_t i = 0; name && i < LENGTH(reserved_names); i++)
        if (!strncmp(name, reserved_names[i], 4) && !fnmatch(reserved_names[i], name, 0)) return true;
    for (size_t i = 0; name && imported && i < LENGTH(library_names); i++)
        if (!strcmp(name, library_names[i])) return true;
    return false;
}

bool ends_part(stepper *code, const bina_function *function, uint64_t address, const arch_step *step) {
    const bina_range *part = function->parts;
    while (address - part->address >= part->size) part++;
    uint64_t end = part->address + part->size;
    return skip_padding(code, address + step->size, end) == end;
}

static verdict judge(const bina_function *function, unsigned depth);

static verdict judge_address(program *self, uint64_t address, unsigned depth) {
    const bina_function *function = bina_function_at(&self->image.binary, address);
    return function && function->address == address ? judge(function, depth) : PROVEN;
}

static verdict judge_slot(program *self, const slot *through, unsigned depth) {
    if (!through || through->ifunc) return PROVEN;
    if (through->value) return judge_address(self, through->value, depth);
    return never_returns_by_name(through->name, true) ? NEVER : PROVEN;
}

static verdict judge_target(program *self, const arch_step *step, unsigned depth) {
    if (!is_direct(step->flow))
        return step->target ? judge_slot(self, image_slot(&self->image, step->target), depth) : PROVEN;
    const slot *stub = image_stub(&self->image, step->target);
    if (!stub) return judge_address(self, step->target, depth);
    if (stub->value) return judge_slot(self, stub, depth);
    _Atomic uint8_t *known = &self->stub_verdicts[stub - self->image.stubs.at];
    if (!*known) *known = judge_slot(self, stub, depth);
    return *known;
}

typedef struct search {
    const bina_function *function;
    unsigned depth;
    arena memory;
    stepper code;
    uint8_t *seen;
    address_vec starts, calls; /* paths to follow, and paths that wait for a verdict on a call or a jump out */
    verdict found;
    bool assumed;
} search;

/* Follows one path, up to a return or to something that needs a verdict. */
static void follow(search *path, uint64_t address) {
    for (uint32_t offset; (offset = offset_in(path->function, address)) != BINA_NONE;) {
        if (path->seen[offset / 8] >> offset % 8 & 1) return;
        path->seen[offset / 8] |= 1 << offset % 8;
        arch_step step = step_at(&path->code, address);
        if (step.flow == BINA_FLOW_RETURN || step.flow == BINA_FLOW_INVALID) break;
        bool jumps = step.flow == BINA_FLOW_BRANCH || step.flow == BINA_FLOW_JUMP;
        if (jumps && offset_in(path->function, step.target) != BINA_NONE) {
            PUSH(&path->memory, path->starts, step.target);
        } else if (step.flow != BINA_FLOW_NEXT && step.flow != BINA_FLOW_TRAP) {
            PUSH(&path->memory, path->calls, address);
        }
        if (step.flow != BINA_FLOW_NEXT && step.flow != BINA_FLOW_BRANCH) return;
        address += step.size;
    }
    path->found = PROVEN;
}

static void pass_call(search *path, uint64_t address) {
    arch_step step = step_at(&path->code, address);
    if (is_call(step.flow) && ends_part(&path->code, path->function, address, &step)) return;
    verdict callee = judge_target(program_of(path->function->binary), &step, path->depth - 1);
    if (callee == NEVER) return;
    path->assumed |= callee == ASSUMED;
    if (is_call(step.flow)) {
        PUSH(&path->memory, path->starts, address + step.size);
    } else {
        path->found = PROVEN;
    }
}

/* Paths without calls go first: they need no look at other functions. */
static void follow_all(search *path) {
    while (path->found == NEVER && path->starts.count + path->calls.count) {
        if (path->starts.count) {
            follow(path, path->starts.at[--path->starts.count]);
        } else {
            pass_call(path, path->calls.at[--path->calls.count]);
        }
    }
}

static void search_function(void *data) {
    search *path = data;
    path->seen = NEW(&path->memory, uint8_t, total_size(path->function) / 8 + 1);
    follow(path, path->function->address);
    follow_all(path);
    if (path->found != NEVER) return;
    site_vec sites = handlers_of(path->function, &path->memory);
    for (uint32_t i = 0; i < sites.count; i++) PUSH(&path->memory, path->starts, sites.at[i].landing_pad);
    follow_all(path);
}

static verdict judge(const bina_function *function, unsigned depth) {
    function_state *state = state_of(function);
    unsigned up_to = state->returns_up_to, never_from = state->never_from;
    if (depth <= up_to) return up_to == ANY_DEPTH ? PROVEN : ASSUMED;
    if (never_from && depth >= never_from) return NEVER;
    search path = {function, depth, .code = {image_of(function->binary)}, .found = NEVER};
    bool whole = never_returns_by_name(function->name, false) || attempt(search_function, &path);
    arena_free(&path.memory);
    if (!whole) out_of_memory();
    if (path.found == NEVER) {
        state->never_from = (uint8_t)depth;
        return NEVER;
    }
    state->returns_up_to = path.assumed ? (uint8_t)depth : ANY_DEPTH;
    return path.assumed ? ASSUMED : PROVEN;
}

bool target_returns(program *self, const arch_step *step) { return judge_target(self, step, DEPTH) != NEVER; }

typedef struct question {
    const bina_function *function;
    verdict answer;
} question;

static void ask(void *data) {
    question *asked = data;
    asked->answer = judge(asked->function, DEPTH);
}

bool bina_returns(const bina_function *function) {
    question asked = {function};
    attempt(ask, &asked);
    return asked.answer != NEVER;
}
