/* Preloaded into lazaret by the tests, to fail the files under DISK_FOLDER.
 *
 * DISK_CRASH_AFTER=N kills the process just after its Nth durable step.
 * While the file DISK_FULL_WHILE exists, writes fail as on a full disk.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

/* In SQLite's log, each page follows a header of this size. */
enum { FRAME_HEADER = 24 };

static bool is_watched(int file) {
    char link[32], path[4096] = "";
    const char *folder = getenv("DISK_FOLDER");
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && strncmp(path, folder, strlen(folder)) == 0;
}

static bool is_full(void) {
    const char *flag = getenv("DISK_FULL_WHILE");
    bool exists = flag && access(flag, F_OK) == 0;
    errno = ENOSPC;
    return exists;
}

static void count_step(void) {
    static atomic_int steps;
    const char *last = getenv("DISK_CRASH_AFTER");
    if (last && ++steps == atoi(last)) {
        kill(getpid(), SIGKILL);
    }
}

ssize_t write(int file, const void *bytes, size_t length) {
    if (!is_watched(file)) {
        return REAL(write)(file, bytes, length);
    }
    if (is_full()) {
        /* A disk usually fills in the middle of a write. */
        REAL(write)(file, bytes, length / 2);
        errno = ENOSPC;
        return -1;
    }
    ssize_t written = REAL(write)(file, bytes, length);
    count_step();
    return written;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    static _Thread_local bool is_commit;
    if (!is_watched(file)) {
        return REAL(pwrite64)(file, bytes, length, offset);
    }
    if (is_full()) {
        return -1;
    }
    ssize_t written = REAL(pwrite64)(file, bytes, length, offset);
    if (is_commit) {
        count_step();
    }
    /* Only the last frame of a transaction has a number here. */
    is_commit = length == FRAME_HEADER && memcmp((const char *)bytes + 4, "\0\0\0\0", 4) != 0;
    return written;
}

/* Renames bypass the C library, so the sync of the folder that follows each one stands for it. */
int fsync(int file) {
    int result = REAL(fsync)(file);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d/.", file);
    if (is_watched(file) && access(link, F_OK) == 0) {
        count_step();
    }
    return result;
}
