#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"

enum {
    READ_BYTES = 16 * 1024
};

bool file_write_all(int fd, struct slice bytes)
{
    while (bytes.size > 0) {
        ssize_t written = write(fd, bytes.data, bytes.size);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        bytes = slice_skip(bytes, written > 0 ? (size_t)written : 0);
    }
    return true;
}

bool file_read(const char *path, size_t size_max, struct buffer *contents, struct failure *failure)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return failure_set(failure, "cannot read %s: %s", path, strerror(errno));
    }
    size_t start = contents->size;
    bool ok = true;
    for (ssize_t got = 1; ok && got != 0;) {
        got = read(fd, buffer_reserve(contents, READ_BYTES), READ_BYTES);
        contents->size += got > 0 ? (size_t)got : 0;
        if (got < 0 && errno != EINTR) {
            ok = failure_set(failure, "cannot read %s: %s", path, strerror(errno));
        } else if (contents->size - start > size_max) {
            ok = failure_set(failure, "%s is larger than the limit of %zu bytes", path, size_max);
        }
    }
    close(fd);
    return ok;
}

static bool sync_folder_of(const char *path)
{
    char *copy = mem_string(path);
    int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool ok = fd >= 0 && fsync(fd) == 0;
    if (fd >= 0) {
        close(fd);
    }
    free(copy);
    return ok;
}

bool file_replace(const char *path, struct slice contents, struct failure *failure)
{
    char *draft = mem_format("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool ok = fd >= 0 && file_write_all(fd, contents) && fsync(fd) == 0 &&
              rename(draft, path) == 0 && sync_folder_of(path);
    if (!ok) {
        failure_set(failure, "cannot write %s: %s", path, strerror(errno));
        unlink(draft);
    }
    if (fd >= 0) {
        close(fd);
    }
    free(draft);
    return ok;
}

static bool make_one_folder(const char *path)
{
    struct stat status;
    if (mkdir(path, S_IRWXU) == 0) {
        return true;
    }
    if (errno != EEXIST || stat(path, &status) != 0) {
        return false;
    }
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode);
}

bool file_make_folder(const char *path, struct failure *failure)
{
    if (path[0] == '\0') {
        return failure_set(failure, "cannot create a folder whose name is empty");
    }
    char *partial = mem_format("%s/", path);
    bool ok = true;
    for (char *end = strchr(partial + 1, '/'); ok && end != NULL; end = strchr(end + 1, '/')) {
        *end = '\0';
        if (!make_one_folder(partial)) {
            ok = failure_set(failure, "cannot create %s: %s", partial, strerror(errno));
        }
        *end = '/';
    }
    free(partial);
    return ok;
}

int file_open_lock(const char *folder, struct failure *failure)
{
    if (!file_make_folder(folder, failure)) {
        return -1;
    }
    char *path = mem_format("%s/lock", folder);
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        failure_set(failure, "cannot open %s: %s", path, strerror(errno));
    }
    free(path);
    return fd;
}
