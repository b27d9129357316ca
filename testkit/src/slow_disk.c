// Preloaded into a process, it makes each fsync wait first.

#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int file) {
    // A link's target can be read, and replaced, in one step.
    char micros[32] = {0};
    useconds_t delay = readlink(getenv("SLOW_DISK_DELAY"), micros, sizeof micros - 1) > 0 ? atol(micros) : 0;
    if (delay > 0) usleep(delay);
    while (access(getenv("SLOW_DISK_HANGS"), F_OK) == 0) usleep(10000);
    return syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }

int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
