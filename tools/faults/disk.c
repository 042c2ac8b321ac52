/*
 * Lets the rig undo what the process that preloads this has written and not synced.
 *
 * Before each write to the file system of DISK_FOLDER, what the write replaces is appended to a
 * file in DISK_UNDO_FOLDER, named by inode. A sync removes that file, and takes the time of a real
 * disk, so that kills fall into it. disk.py plays back what is left.
 *
 * Limits  Only write() and pwrite() are seen, which are what SQLite and Redis's log use.
 *         Creating, truncating, renaming and deleting count as durable at once.
 *         One file has one writer at a time.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SYNC_US = 3000,
    AT_POSITION = -1
};

/* The old bytes follow. */
struct undo_header {
    int64_t old_size;
    int64_t offset;
    int64_t old_count;
};

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): libc passes no context */
static const char *undo_folder;
static dev_t device;
static ssize_t (*true_write)(int, const void *, size_t);
static ssize_t (*true_pwrite)(int, const void *, size_t, off_t);
static int (*true_fsync)(int);
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static void require(bool condition, const char *what)
{
    if (!condition) {
        perror(what);
        abort();
    }
}

/* Another library's constructor may write first. */
__attribute__((constructor)) static void prepare(void)
{
    if (undo_folder != NULL) {
        return;
    }
    true_write = dlsym(RTLD_NEXT, "write");
    true_pwrite = dlsym(RTLD_NEXT, "pwrite");
    true_fsync = dlsym(RTLD_NEXT, "fsync");
    const char *folder = getenv("DISK_FOLDER");
    struct stat status;
    require(folder != NULL && stat(folder, &status) == 0, "DISK_FOLDER");
    device = status.st_dev;
    folder = getenv("DISK_UNDO_FOLDER");
    require(folder != NULL, "DISK_UNDO_FOLDER");
    undo_folder = strdup(folder); /* Redis writes its title over the environment */
}

/* A file without a name ends with its process anyway. */
static bool is_on_disk(int file, struct stat *status)
{
    prepare();
    return fstat(file, status) == 0 && S_ISREG(status->st_mode) && status->st_dev == device &&
           status->st_nlink > 0;
}

static void name_undo_file(const struct stat *status, char path[static PATH_MAX])
{
    (void)snprintf(path, PATH_MAX, "%s/%ju", undo_folder, (uintmax_t)status->st_ino);
}

static void keep_undo(int file, size_t count, off_t offset)
{
    struct stat status;
    if (!is_on_disk(file, &status)) {
        return;
    }
    if (fcntl(file, F_GETFL) & O_APPEND) {
        offset = status.st_size;
    } else if (offset == AT_POSITION) {
        offset = lseek(file, 0, SEEK_CUR);
    }
    struct undo_header header = {.old_size = status.st_size, .offset = offset};
    void *old = NULL;
    if (count > 0 && offset < status.st_size) {
        old = malloc(count);
        header.old_count = pread(file, old, count, offset);
        require(header.old_count >= 0, "reading what a write replaces");
    }
    char path[PATH_MAX];
    name_undo_file(&status, path);
    int undo = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    struct iovec parts[] = {{&header, sizeof header}, {old, (size_t)header.old_count}};
    require(writev(undo, parts, 2) == (ssize_t)sizeof header + header.old_count, path);
    close(undo);
    free(old);
}

static bool ignores_syncs(void)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/ignore-syncs", undo_folder);
    return access(path, F_OK) == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t write(int file, const void *data, size_t count)
{
    keep_undo(file, count, AT_POSITION);
    return true_write(file, data, count);
}

ssize_t pwrite(int file, const void *data, size_t count, off_t offset)
{
    keep_undo(file, count, offset);
    return true_pwrite(file, data, count, offset);
}

ssize_t pwrite64(int file, const void *data, size_t count, off64_t offset)
{
    return pwrite(file, data, count, offset);
}

int fsync(int file)
{
    struct stat status;
    if (is_on_disk(file, &status) && !ignores_syncs()) {
        usleep(SYNC_US);
        char path[PATH_MAX];
        name_undo_file(&status, path);
        unlink(path);
    }
    return true_fsync(file);
}

int fdatasync(int file)
{
    return fsync(file);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
