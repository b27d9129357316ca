// Journals how to undo each change to a file or a directory, before making it, and each fsync,
// after it. At a power cut the harness undoes what no fsync covered (src/power.rs).
//
// Only fsync and fdatasync make anything durable: sync_file_range and close promise nothing.
#include "shim.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <sys/uio.h>

enum kind { CONTENT = 1, SYNCED, CREATED, REMOVED, RENAMED };

// Followed by `length` bytes.
struct record {
  uint64_t kind, nanos;
  // The file or directory whose fsync makes the change durable.
  uint64_t inode;
  // CONTENT: the old size, and the offset of the old bytes, which follow.
  // CREATED: nothing; the name follows.
  // REMOVED: the inode; the name follows.
  // RENAMED: the inode, its old directory, the inode that it replaced or 0; "old/new" follows.
  uint64_t details[3];
  uint64_t length;
};

static int journal = -1;
// Holds a link to each deleted file, named by its inode, so that it can come back.
static int attic = -1;

static uint64_t nanos(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

void start_disk(int directory) {
  // One for each start, since a kill may tear its last record.
  char name[64];
  snprintf(name, sizeof name, "journals/%llu", (unsigned long long)nanos());
  attic = openat(directory, "attic", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  journal = openat(directory, name, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  require(attic >= 0 && journal >= 0, "cannot open the journal");
}

static void note(struct record record, const void *bytes) {
  if (record.nanos == 0) record.nanos = nanos();
  struct iovec parts[] = {{&record, sizeof record}, {(void *)bytes, record.length}};
  long written = syscall(SYS_writev, journal, parts, 2);
  require(written == (long)(sizeof record + record.length), "cannot write the journal");
}

// ---- Contents

enum { AT_CURSOR = -1 };

// Before up to `length` bytes from `offset` change, or the size does.
static void save_content(int fd, off_t offset, uint64_t length) {
  struct stat file;
  if (journal < 0 || fstat(fd, &file) != 0 || !S_ISREG(file.st_mode)) return;
  if (offset == AT_CURSOR) {
    offset = fcntl(fd, F_GETFL) & O_APPEND ? file.st_size : lseek(fd, 0, SEEK_CUR);
  }
  uint64_t existing = offset < file.st_size ? file.st_size - offset : 0;
  if (length > existing) length = existing;
  char *old = NULL;
  if (length > 0) {
    // `fd` may be for writing only.
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    int reader = open(path, O_RDONLY | O_CLOEXEC);
    old = malloc(length);
    require(old && pread(reader, old, length, offset) == (ssize_t)length, "cannot read old bytes");
    close(reader);
  }
  note((struct record){CONTENT, 0, file.st_ino, {file.st_size, offset}, length}, old);
  free(old);
}

ssize_t write(int fd, const void *bytes, size_t length) {
  save_content(fd, AT_CURSOR, length);
  return syscall(SYS_write, fd, bytes, length);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
  uint64_t length = 0;
  for (int part = 0; part < count; part++) length += parts[part].iov_len;
  save_content(fd, AT_CURSOR, length);
  return syscall(SYS_writev, fd, parts, count);
}

ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset) {
  save_content(fd, offset, length);
  return syscall(SYS_pwrite64, fd, bytes, length, offset);
}

int ftruncate(int fd, off_t size) {
  save_content(fd, size, UINT64_MAX);
  return syscall(SYS_ftruncate, fd, size);
}

int fallocate(int fd, int mode, off_t offset, off_t length) {
  int zeroes = mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
  if (mode != FALLOC_FL_KEEP_SIZE) save_content(fd, offset, zeroes ? length : 0);
  return syscall(SYS_fallocate, fd, mode, offset, length);
}

int posix_fallocate(int fd, off_t offset, off_t length) {
  return fallocate(fd, 0, offset, length) == 0 ? 0 : errno;
}

// It covers only what was changed before it began.
static int sync_with(long call, int fd) {
  uint64_t began = nanos();
  if (control && control->fsync_delay_micros) usleep(control->fsync_delay_micros);
  int result = syscall(call, fd);
  struct stat file;
  if (result == 0 && journal >= 0 && fstat(fd, &file) == 0) {
    note((struct record){SYNCED, began, file.st_ino, {0}, 0}, NULL);
  }
  return result;
}

int fsync(int fd) { return sync_with(SYS_fsync, fd); }
int fdatasync(int fd) { return sync_with(SYS_fdatasync, fd); }

// ---- Names

// 0 if there is none.
static uint64_t inode_at(int at, const char *path, int flags) {
  struct stat file;
  return fstatat(at, path, &file, flags) == 0 ? file.st_ino : 0;
}

static const char *name_of(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

static uint64_t directory_of(int at, const char *path) {
  char directory[PATH_MAX];
  snprintf(directory, sizeof directory, "%.*s.", (int)(name_of(path) - path), path);
  return inode_at(at, directory, 0);
}

static void note_name(enum kind kind, int at, const char *path, uint64_t inode) {
  const char *name = name_of(path);
  note((struct record){kind, 0, directory_of(at, path), {inode}, strlen(name)}, name);
}

static void save_absence(int at, const char *path) {
  if (journal >= 0 && !inode_at(at, path, AT_SYMLINK_NOFOLLOW)) note_name(CREATED, at, path, 0);
}

// Returns the inode, or 0 if there is no file to keep. A directory that is removed stays so.
static uint64_t keep(int at, const char *path) {
  uint64_t inode = inode_at(at, path, AT_SYMLINK_NOFOLLOW);
  char name[32];
  snprintf(name, sizeof name, "%llu", (unsigned long long)inode);
  return syscall(SYS_linkat, at, path, attic, name, 0) == 0 || errno == EEXIST ? inode : 0;
}

static int open_with(int at, const char *path, int flags, va_list rest) {
  int has_mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
  mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  if (flags & O_CREAT) save_absence(at, path);
  int existing = flags & O_TRUNC ? syscall(SYS_openat, at, path, O_PATH | O_CLOEXEC) : -1;
  if (existing >= 0) {
    save_content(existing, 0, UINT64_MAX);
    close(existing);
  }
  return syscall(SYS_openat, at, path, flags, mode);
}

int openat(int at, const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int fd = open_with(at, path, flags, rest);
  va_end(rest);
  return fd;
}

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int fd = open_with(AT_FDCWD, path, flags, rest);
  va_end(rest);
  return fd;
}

int mkdir(const char *path, mode_t mode) {
  save_absence(AT_FDCWD, path);
  return syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int linkat(int from_at, const char *from, int to_at, const char *to, int flags) {
  save_absence(to_at, to);
  return syscall(SYS_linkat, from_at, from, to_at, to, flags);
}

int unlinkat(int at, const char *path, int flags) {
  uint64_t inode = journal >= 0 ? keep(at, path) : 0;
  if (inode) note_name(REMOVED, at, path, inode);
  return syscall(SYS_unlinkat, at, path, flags);
}

int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags) {
  if (journal >= 0) {
    char names[2 * PATH_MAX];
    int length = snprintf(names, sizeof names, "%s/%s", name_of(from), name_of(to));
    uint64_t moved = inode_at(from_at, from, AT_SYMLINK_NOFOLLOW), replaced = keep(to_at, to);
    uint64_t source = directory_of(from_at, from), target = directory_of(to_at, to);
    note((struct record){RENAMED, 0, target, {moved, source, replaced}, length}, names);
  }
  return syscall(SYS_renameat2, from_at, from, to_at, to, flags);
}

int renameat(int from_at, const char *from, int to_at, const char *to) {
  return renameat2(from_at, from, to_at, to, 0);
}

int link(const char *from, const char *to) { return linkat(AT_FDCWD, from, AT_FDCWD, to, 0); }
int unlink(const char *path) { return unlinkat(AT_FDCWD, path, 0); }
int rename(const char *from, const char *to) { return renameat(AT_FDCWD, from, AT_FDCWD, to); }

// Rust calls these names, and RocksDB the short ones.
#define ALSO_64(name) extern __typeof(name) name##64 __attribute__((alias(#name)))
ALSO_64(open);
ALSO_64(openat);
ALSO_64(pwrite);
ALSO_64(ftruncate);
ALSO_64(fallocate);
ALSO_64(posix_fallocate);
