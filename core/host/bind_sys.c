/* bina.sys: the calls into the system that Lua's own library lacks. Failures return nil, a message and errno. */
#include "bindings.h"

#include <bina/text.h>
#include <dirent.h>
#include <editline/readline.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>
#include <zlib.h>

static int now(lua_State *L) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    lua_pushnumber(L, (double)time.tv_sec + 1e-9 * (double)time.tv_nsec);
    return 1;
}

static int pause_for(lua_State *L) {
    usleep((useconds_t)(luaL_checknumber(L, 1) * 1e6));
    return 0;
}

static int status(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    struct stat s;
    if (stat(path, &s) != 0) return luaL_fileresult(L, false, path);
    lua_newtable(L);
    host_set_string(L, "type", S_ISREG(s.st_mode) ? "file" : S_ISDIR(s.st_mode) ? "folder" : "other");
    host_set_integer(L, "size", s.st_size);
    host_set_number(L, "modified", (double)s.st_mtim.tv_sec + 1e-9 * (double)s.st_mtim.tv_nsec);
    host_set_boolean(L, "executable", access(path, X_OK) == 0);
    lua_pushfstring(L, "%I:%I", (lua_Integer)s.st_dev, (lua_Integer)s.st_ino);
    lua_setfield(L, -2, "identity");
    return 1;
}

static int list(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    struct dirent **entries;
    int count = scandir(path, &entries, nullptr, versionsort);
    if (count < 0) return luaL_fileresult(L, false, path);
    lua_newtable(L);
    for (int i = 0; i < count; i++) {
        if (strcmp(entries[i]->d_name, ".") != 0 && strcmp(entries[i]->d_name, "..") != 0) {
            lua_pushstring(L, entries[i]->d_name);
            host_append(L);
        }
        free(entries[i]);
    }
    free(entries);
    return 1;
}

static int make_folder(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    return luaL_fileresult(L, mkdir(path, (mode_t)luaL_optinteger(L, 2, 0777)) == 0, path);
}

static int make_link(lua_State *L) {
    const char *path = luaL_checkstring(L, 2);
    return luaL_fileresult(L, symlink(luaL_checkstring(L, 1), path) == 0, path);
}

static int read_link(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    if (size < 0) return luaL_fileresult(L, false, path);
    lua_pushlstring(L, target, (size_t)size);
    return 1;
}

static int real_path(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    char resolved[PATH_MAX];
    if (!realpath(path, resolved)) return luaL_fileresult(L, false, path);
    lua_pushstring(L, resolved);
    return 1;
}

static int checksum(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    FILE *file = fopen(path, "rbe");
    if (!file) return luaL_fileresult(L, false, path);
    uint8_t chunk[1 << 16];
    uLong sum = 0;
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, file));) sum = crc32_z(sum, chunk, size);
    int error = ferror(file) ? errno : 0;
    fclose(file);
    lua_pushinteger(L, (lua_Integer)sum);
    errno = error;
    return error ? luaL_fileresult(L, false, path) : 1;
}

static int match(lua_State *L) {
    lua_pushboolean(L, fnmatch(luaL_checkstring(L, 1), luaL_checkstring(L, 2), 0) == 0);
    return 1;
}

static int is_terminal(lua_State *L) {
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    lua_pushboolean(L, stream->closef && isatty(fileno(stream->f)));
    return 1;
}

static int process(lua_State *L) {
    struct utsname system;
    uname(&system);
    lua_newtable(L);
    host_set_integer(L, "id", getpid());
    host_set_string(L, "host", system.nodename);
    return 1;
}

static int read_line(lua_State *L) {
    char *line = readline(luaL_checkstring(L, 1));
    if (line && *line) add_history(line);
    lua_pushstring(L, line);
    free(line);
    return 1;
}

static int load_history(lua_State *L) {
    using_history();
    stifle_history(1000);
    read_history(luaL_checkstring(L, 1));
    return 0;
}

static int save_history(lua_State *L) {
    write_history(luaL_checkstring(L, 1));
    return 0;
}

static int clean(lua_State *L) {
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    luaL_Buffer copy;
    bina_clean_text(memcpy(luaL_buffinitsize(L, &copy, size), text, size), size);
    luaL_pushresultsize(&copy, size);
    return 1;
}

static int hex(lua_State *L) {
    char digits[20] = "0x";
    lua_pushlstring(L, digits, (size_t)(bina_format_hex(digits + 2, (uint64_t)luaL_checkinteger(L, 1)) - digits));
    return 1;
}

void bind_sys(lua_State *L) {
    static const luaL_Reg system[] = {{"now", now},
                                      {"sleep", pause_for},
                                      {"stat", status},
                                      {"list", list},
                                      {"mkdir", make_folder},
                                      {"symlink", make_link},
                                      {"readlink", read_link},
                                      {"realpath", real_path},
                                      {"match", match},
                                      {"isatty", is_terminal},
                                      {"process", process},
                                      {"checksum", checksum},
                                      {}};
    static const luaL_Reg prompt[] = {
        {"read_line", read_line}, {"load_history", load_history}, {"save_history", save_history}, {}};
    host_add_library(L, "sys", system);
    host_add_library(L, "_host", prompt);
    host_add_library(L, "text", (luaL_Reg[]){{"clean", clean}, {}});
    luaL_setfuncs(L, (luaL_Reg[]){{"hex", hex}, {}}, 0);
}
