/* What a plugin written in C, or the C part of a Lua plugin, gets from the host: options, the user's selection,
 * and the record writers. Call these from the thread that called the plugin. */
#ifndef BINA_PLUGIN_H
#define BINA_PLUGIN_H

#include <bina/flow.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

#define BINA_VERSION "0.1.0"

/* Raised whenever a public struct or function changes. The host refuses a plugin built for another value. */
#define BINA_ABI 1

/* One run of one module. Everything that it hands out lives until the plugin returns. */
typedef struct bina_ctx bina_ctx;

typedef struct bina_option {
    const char *name;     /* "min" gives --min */
    const char *help;     /* one line for --help */
    const char *fallback; /* the default value; nullptr makes the option a flag */
} bina_option;

/* A shared object is a plugin if it defines `bina_plugin_entry`. */
typedef struct bina_plugin {
    int abi; /* BINA_ABI */
    const char *summary;
    const bina_option *options; /* ended by an entry without a name; may be nullptr */
    int (*run)(bina_ctx *ctx);  /* returns 0, or bina_fail() */
} bina_plugin;

extern const bina_plugin bina_plugin_entry;

/* Notes why the plugin failed, for the one line that the user sees. Returns nonzero. */
[[gnu::format(printf, 2, 3)]] int bina_fail(bina_ctx *ctx, const char *format, ...);

/* The value of an option, the host's own included ("format"). A flag gives "true" if set, else nullptr. */
const char *bina_option_value(bina_ctx *ctx, const char *name);

/* The binary that the user named, and what -f and -l select in it, in address order. On a bad file or selector
 * these give nullptr or nothing, and the host reports the cause when the plugin returns. */
bina_binary *bina_ctx_binary(bina_ctx *ctx);
const bina_function *const *bina_selected_functions(bina_ctx *ctx, size_t *count);
const bina_loop *const *bina_selected_loops(bina_ctx *ctx, size_t *count);

/* A record is a row of a named table: bina_begin, any number of bina_put_ calls, bina_end. Everything is copied.
 * Inside a list the key is nullptr. */
void bina_begin(bina_ctx *ctx, const char *table);
void bina_end(bina_ctx *ctx);
void bina_put_text(bina_ctx *ctx, const char *key, const char *value); /* nullptr gives null */
void bina_put_integer(bina_ctx *ctx, const char *key, int64_t value);
void bina_put_number(bina_ctx *ctx, const char *key, double value); /* NaN and infinities give null */
void bina_put_boolean(bina_ctx *ctx, const char *key, bool value);
void bina_put_address(bina_ctx *ctx, const char *key, uint64_t value); /* "0x1139" */
void bina_put_list(bina_ctx *ctx, const char *key);                    /* open until bina_put_close */
void bina_put_object(bina_ctx *ctx, const char *key);
void bina_put_close(bina_ctx *ctx);

/* Emits a finding about the instruction at `address` of `function`. */
void bina_finding(bina_ctx *ctx, const char *id, const bina_function *function, uint64_t address, const char *why,
                  const char *fix);

/* Writes bytes to the output as they are. For the text format only, when a table is not the right shape. */
void bina_write(bina_ctx *ctx, const char *bytes, size_t size);

/* Marks a luaopen_ function, in a build that hides its symbols. */
#define BINA_EXPORT [[gnu::visibility("default")]]

/* For the C part of a Lua plugin. The bina_check_ calls raise a Lua error on a wrong or stale handle. `owner` is the
 * stack index of any handle. Between calls from Lua keep functions and indices, since a graph may be released. */
struct lua_State;
bina_ctx *bina_check_ctx(struct lua_State *L, int index);
bina_binary *bina_check_binary(struct lua_State *L, int index); /* a binary, or any handle into one */
const bina_function *bina_check_function(struct lua_State *L, int index);
const bina_loop *bina_check_loop(struct lua_State *L, int index);
const bina_block *bina_check_block(struct lua_State *L, int index);
const bina_insn *bina_check_insn(struct lua_State *L, int index);
const bina_function *bina_check_function_of(struct lua_State *L, int index); /* of a function, loop, block or insn */
void bina_push_function(struct lua_State *L, int owner, const bina_function *function); /* nullptr gives nil */
void bina_push_loop(struct lua_State *L, int owner, const bina_function *function, const bina_loop *loop);
void bina_push_block(struct lua_State *L, int owner, const bina_function *function, const bina_block *block);
void bina_push_insn(struct lua_State *L, int owner, const bina_function *function, const bina_insn *insn);

#pragma GCC visibility pop

#endif
