#include "patch/whole_file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static bool write_all(int file, const uint8_t *bytes, size_t size) {
    for (ssize_t done; size; bytes += done, size -= (size_t)done)
        if ((done = write(file, bytes, size)) < 0) return false;
    return true;
}

/* A file without a name leaves nothing behind if bina is killed. Not every file system has those. */
static bool write_as(const char *folder, const char *name, const uint8_t *bytes, size_t size, mode_t mode) {
    int file = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    bool nameless = file >= 0;
    if (!nameless) file = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (file < 0) return false;
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    bool done =
        write_all(file, bytes, size) && (!nameless || !linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW));
    int cause = errno;
    if (close(file) < 0) return false;
    errno = cause;
    return done;
}

bool write_whole_file(const char *path, const uint8_t *bytes, size_t size, mode_t mode, bina_error *error) {
    char copy[PATH_MAX], name[PATH_MAX + 32];
    struct stat status;
    if (!stat(path, &status) && !S_ISREG(status.st_mode))
        return fail(error, "cannot write %s: it is no regular file", path);
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy);
    unsigned long long unique = 0;
    if (getrandom(&unique, sizeof unique, 0) < 0) return fail(error, "cannot write %s: %s", path, strerror(errno));
    snprintf(name, sizeof name, "%s/.bina-%llx", folder, unique);
    if (write_as(folder, name, bytes, size, mode) && !rename(name, path)) return true;
    int cause = errno;
    unlink(name);
    return fail(error, "cannot write %s: %s", path, strerror(cause));
}
