/* Cuts a child off, so that nothing it does can reach the program, its files or other processes. It makes no system
 * call of the program's, since a window ends before any. */
#include "probe.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

enum { MAPS_BYTES = 16 << 20, LARGEST_COPY = 1 << 30, READ_WRITE = PROT_READ | PROT_WRITE };

static uint64_t read_hex(const char **at) {
    uint64_t value = 0;
    for (; **at != '-' && **at != ' '; ++*at)
        value = 16 * value + (uint64_t)(**at <= '9' ? **at - '0' : **at - 'a' + 10);
    ++*at;
    return value;
}

static bool line_has(const char *line, const char *text) {
    for (; *line != '\n'; line++) {
        size_t same = 0;
        while (text[same] && line[same] == text[same]) same++;
        if (!text[same]) return true;
    }
    return false;
}

static long map_private(uint64_t at, uint64_t size) {
    return kernel(SYS_mmap, (long)at, (long)size, READ_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (at ? MAP_FIXED : 0), -1);
}

/* A line of /proc/self/maps. What cannot be copied is closed, and a variant that needs it fails. */
static bool make_private(const char *line, uint64_t still_shared) {
    uint64_t start = read_hex(&line), size = read_hex(&line) - start;
    if (line[3] != 's' || start == still_shared) return true;
    if (line_has(line, "/memfd:bina ")) return map_private(start, size) >= 0;
    bool is_device = line_has(line, " /dev/") && !line_has(line, " /dev/zero") && !line_has(line, " /dev/shm/");
    if (line[1] != 'w' && !is_device) return true;
    long copy = is_device || size > LARGEST_COPY ? -1 : map_private(0, size);
    if (copy < 0) return kernel(SYS_mprotect, (long)start, (long)size, is_device ? PROT_NONE : PROT_READ, 0, 0) == 0;
    /* Through the kernel, which stops at the end of a short file where a load would fault. */
    const uint64_t to[2] = {(uint64_t)copy, size}, from[2] = {start, size};
    if (kernel(SYS_process_vm_readv, kernel(SYS_getpid, 0, 0, 0, 0, 0), (long)to, 1, (long)from, 1) < 0)
        copy_bytes((void *)copy, (void *)start, size);
    return kernel(SYS_mremap, copy, (long)size, (long)size, MREMAP_MAYMOVE | MREMAP_FIXED, (long)start) >= 0;
}

static bool make_all_private(uint64_t still_shared) {
    long maps = map_private(0, MAPS_BYTES), file = kernel(SYS_open, (long)"/proc/self/maps", O_RDONLY, 0, 0, 0),
         size = 0, got = -1;
    while (maps >= 0 && size < MAPS_BYTES && (got = kernel(SYS_read, file, maps + size, MAPS_BYTES - size, 0, 0)) > 0)
        size += got;
    for (const char *line = (const char *)maps; !got && line < (const char *)maps + size;) {
        if (!make_private(line, still_shared)) return false;
        while (*line++ != '\n') continue;
    }
    return !got;
}

bool isolate(uint64_t microseconds, const void *still_shared) {
    const uint64_t all_but_alarm = ~(1ull << (SIGALRM - 1)), default_action[4] = {};
    const struct itimerval limit = {.it_value = {(long)(microseconds / 1000000), (long)(microseconds % 1000000)}};
    /* A fault that is blocked kills, and runs no handler of the program's. */
    kernel(SYS_rt_sigaction, SIGALRM, (long)default_action, 0, sizeof all_but_alarm, 0);
    kernel(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all_but_alarm, 0, sizeof all_but_alarm, 0);
    kernel(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    kernel(SYS_setrlimit, RLIMIT_CORE, (long)default_action, 0, 0, 0);
    bool alone = make_all_private((uint64_t)still_shared);
    kernel(SYS_prctl, PR_SET_DUMPABLE, 0, 0, 0, 0);
    return alone && kernel(SYS_setitimer, ITIMER_REAL, (long)&limit, 0, 0, 0) == 0;
}
