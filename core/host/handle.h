/* Binaries, functions, loops, blocks and instructions as Lua values. A handle is a light userdata that packs indices,
 * so it costs no allocation, serves as a table key, and is checked on each use. */
#ifndef HOST_HANDLE_H
#define HOST_HANDLE_H

#include "bindings.h"

#include <bina.h>

typedef enum handle_kind {
    HANDLE_BINARY = 1,
    HANDLE_FUNCTION,
    HANDLE_LOOP,
    HANDLE_BLOCK,
    HANDLE_INSN,
    HANDLE_KINDS
} handle_kind;

/* A handle unpacked, good until the call returns to Lua. */
typedef struct handle {
    handle_kind kind;
    struct open_binary *owner;
    bina_binary *binary;
    const bina_function *function; /* nullptr for a binary */
    const bina_cfg *cfg;           /* nullptr for a binary or a function, until host_cfg */
    uint32_t index;                /* in the graph */
    const void *item;              /* the struct that it stands for */
} handle;

handle host_check_handle(lua_State *L, int index);
handle host_check(lua_State *L, int index, handle_kind kind);
const bina_cfg *host_cfg(lua_State *L, handle *h);

/* Takes over an open binary, which scripts will know by `path`. */
void host_push_binary(lua_State *L, bina_binary *binary, const char *path);
void host_close_binary(lua_State *L, int index);
const char *host_binary_path(const handle *h);

/* Push a handle in the same binary as `h`, or in the same function. nullptr and BINA_NONE give nil. */
void host_push_own_binary(lua_State *L, const handle *h);
void host_push_function(lua_State *L, const handle *h, const bina_function *function);
void host_push(lua_State *L, const handle *h, handle_kind kind, uint32_t index);

/* A field pushes one value. Plain ones name a member of the item, and for a flag its bits or for a link its kind. */
typedef struct field {
    const char *name;
    void (*push)(lua_State *L, handle *h, const struct field *self);
    size_t offset, size;
    uint64_t detail;
} field;

void push_integer_member(lua_State *L, handle *h, const field *self);
void push_string_member(lua_State *L, handle *h, const field *self);
void push_flag_member(lua_State *L, handle *h, const field *self);
void push_link_member(lua_State *L, handle *h, const field *self);

#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define INTEGER_FIELD(name, type, member) {name, push_integer_member, MEMBER(type, member)}
#define STRING_FIELD(name, type, member) {name, push_string_member, MEMBER(type, member)}
#define FLAG_FIELD(name, type, member, bits) {name, push_flag_member, MEMBER(type, member), bits}
#define LINK_FIELD(name, type, member, kind) {name, push_link_member, MEMBER(type, member), kind}

void host_add_fields(lua_State *L, handle_kind kind, const field *fields);
void host_extend(lua_State *L, handle_kind kind, const luaL_Reg *methods);

/* Pushes the item at `*cursor`, which starts at 0, and moves on; false at the end. */
typedef bool host_next(lua_State *L, handle *h, uint64_t *cursor);

/* What a method returns to iterate over the handle in argument 1, or over the list on top of the stack. Both apply the
 * filter in argument 2, if there is one. */
int host_iterate(lua_State *L, handle_kind kind, host_next *next);
int host_iterate_list(lua_State *L);

/* Pushes the list of the names in a set. */
void host_push_registers(lua_State *L, const bina_isa *isa, bina_regs set);
void host_set_register(lua_State *L, const char *key, const bina_isa *isa, bina_reg reg);

/* Sets a field of the table on top of the stack to a handle in the function of `h`. */
void host_set_handle(lua_State *L, const char *key, const handle *h, handle_kind kind, uint32_t index);

/* Raises an error if an analysis ran out of memory. */
void host_require(lua_State *L, const void *result);

#endif
