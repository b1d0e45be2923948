#include "calls.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

call_roles read_roles(lua_State *L) {
    static const char *const names[] = {"allocate",
                                        "allocate-array",
                                        "allocate-aligned",
                                        "allocate-through",
                                        "reallocate",
                                        "free",
                                        "map",
                                        "remap",
                                        "unmap",
                                        "create",
                                        "join",
                                        "barrier",
                                        "signal",
                                        "wait",
                                        "parallel",
                                        "team-barrier",
                                        nullptr};
    call_roles roles;
    memset(roles.of, ROLE_COUNT, sizeof roles.of);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "common.watched");
    lua_call(L, 1, 1);
    lua_getfield(L, -1, "roles");
    for (int tag = 0; tag < MAX_WATCHED && tag < luaL_len(L, -1); tag++, lua_pop(L, 1)) {
        lua_geti(L, -1, tag + 1);
        roles.of[tag] = (uint8_t)luaL_checkoption(L, -1, nullptr, names);
    }
    lua_pop(L, 2);
    return roles;
}

void plan_pointers(bina_plan *plan) {
    const bina_binary *binary = bina_plan_binary(plan);
    const bina_function *function = bina_function_named(binary, "posix_memalign");
    const bina_cfg *cfg = function ? bina_cfg_of(function) : nullptr;
    for (uint32_t i = 0; cfg && i < cfg->insn_count; i++) {
        bina_op op;
        bina_decode_at(binary, cfg->insns[i].address, &op);
        if (op.class_ != BINA_CLASS_MOVE || !(op.flags & BINA_OP_STORE) || op.operands[1].kind != BINA_REGISTER)
            continue;
        const bina_value values[] = {{BINA_VALUE_ADDRESS}, {BINA_VALUE_REGISTER, op.operands[1].reg}};
        bina_record(plan, (bina_point){BINA_AT_BEFORE, function, i}, POINTER_TAG, values, 2);
    }
}

/* A call ends the frames at its level and below, and one from the same function, which may have pushed arguments since.
 * Direct recursion thus shows as one frame. */
static void add_frame(calls *self, frame made) {
    while (self->frames.count && self->frames.at[self->frames.count - 1].stack <= made.stack) self->frames.count--;
    const bina_site *top = self->frames.count ? self->frames.at[self->frames.count - 1].site : nullptr;
    self->frames.count -= top && top->function == made.site->function && top->object == made.site->object;
    APPEND(self->frames, made);
}

/* Only a call that lies above all later ones can still be open. */
void calls_settle(calls *self) {
    frame *end = self->latest + self->latest_count, *kept = end;
    uint64_t highest = 0;
    for (const frame *each = end; each > self->latest;) {
        if (LIKELY((--each)->stack <= highest)) continue;
        highest = each->stack;
        *--kept = *each;
    }
    for (; kept < end; kept++) add_frame(self, *kept);
    self->latest_count = 0;
}

/* Calls below a stack pointer were left by an exception or a longjmp. */
static void drop_below(calls *self, uint64_t stack) {
    while (self->open.count && self->open.at[self->open.count - 1].stack < stack) self->open.count--;
}

static void enter(calls *self, call_role role, const uint64_t *values) {
    watched_call made = {role, .stack = values[0], .arguments = {values[2], values[3], values[4]}};
    drop_below(self, made.stack);
    calls_settle(self);
    while (self->frames.count && self->frames.at[self->frames.count - 1].stack < made.stack) self->frames.count--;
    made.depth = self->frames.count;
    EACH(outer, self->open) made.nested |= outer->role <= ROLE_CREATE;
    APPEND(self->open, made);
    self->due = &self->open.at[self->open.count - 1];
}

/* Of the calls that one return ends, through tail calls, the first counts. */
static void leave(calls *self, uint64_t stack, uint64_t result) {
    drop_below(self, stack);
    while (self->open.count && self->open.at[self->open.count - 1].stack == stack) {
        self->returned = self->open.at[--self->open.count];
        self->returned.returned = true;
        if (self->returned.role != ROLE_ALLOCATE_THROUGH) self->returned.result = result;
        self->due = &self->returned;
    }
}

static void note_store(calls *self, uint64_t address, uint64_t value) {
    EACH(call, self->open) {
        if (call->role == ROLE_ALLOCATE_THROUGH && call->arguments[0] == address) call->result = value;
    }
}

watched_call *calls_follow(calls *self, const call_roles *roles, const bina_event *event) {
    const bina_site *site = event->site;
    watched_call *due = self->due;
    self->due = nullptr;
    if (site->kind == BINA_SITE_ENTER && site->tag < MAX_WATCHED) enter(self, roles->of[site->tag], event->values);
    if (site->kind == BINA_SITE_LEAVE) leave(self, event->values[0], event->values[1]);
    if (site->kind == BINA_SITE_RECORD && site->tag == POINTER_TAG)
        note_store(self, event->values[0], event->values[1]);
    return site->kind == BINA_SITE_TIME ? due : nullptr;
}

bool is_named(const char *path, const char *const *starts) {
    const char *name = basename(path);
    for (; *starts; starts++)
        if (!strncmp(name, *starts, strlen(*starts))) return true;
    return false;
}

bool is_runtime(const char *path) {
    static const char *const names[] = {"libc.so",     "libpthread.so",  "libstdc++.so", "libc++.so",
                                        "libgcc_s.so", "libgfortran.so", "libgomp.so",   "libomp.so",
                                        "libiomp5.so", "ld-linux",       nullptr};
    return is_named(path, names);
}

const bina_site *outside_caller(calls *self) {
    calls_settle(self);
    for (size_t i = self->frames.count; i--;)
        if (!is_runtime(self->frames.at[i].site->object->path)) return self->frames.at[i].site;
    return nullptr;
}

void calls_free(calls *self) {
    free(self->frames.at);
    free(self->open.at);
}
