// A library that the fault harness preloads into each sidecar, to give it a disk that can lose
// power, a wall clock that can jump and a network that can drop packets. Linux and glibc only.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { LOSE_SENT = 1, LOSE_RECEIVED = 2 };

// The file `control`, which the harness writes while the process runs.
struct control {
  int64_t skew_seconds;
  // The harness sets it after changing `losses`, and the process clears it once they are in force.
  uint64_t pending;
  uint64_t fsync_delay_micros;
  // What becomes of packets on connections that this process makes, by the port that it dials.
  uint8_t losses[65536];
};

// Null until the library has started.
extern volatile struct control *control;

// A fault that is silently not injected would pass for one that was survived.
static inline void require(int holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "fault shim: %s: %s\n", what, strerror(errno));
    abort();
  }
}

void start_disk(int directory);
void start_network(void);
