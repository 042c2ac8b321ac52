#include "shadow/audit/override_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/mem.h"

#define OLDER_PATH "%s.1"

enum {
    ROTATE_BYTES = 8 * 1024 * 1024,
    READ_BYTES_MAX = 8 * ROTATE_BYTES,
    SPARE_BYTES = 256 * 1024,
};

static void replay(const char *path, void (*visit)(void *context, json_t *line), void *context)
{
    struct failure missing;
    struct buffer contents = {0};
    struct slice rest =
        file_read(path, READ_BYTES_MAX, &contents, &missing) ? buffer_slice(&contents) : SLICE_NULL;
    while (rest.size > 0) {
        json_t *line = field_decode(slice_split(&rest, '\n'));
        if (line != NULL) { /* else it was torn by a crash or a full disk */
            visit(context, line);
            json_decref(line);
        }
    }
    buffer_fini(&contents);
}

/* Opens the file with spare room after its end, and after any torn line. */
static int open_at_end(const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && status.st_size >= ROTATE_BYTES) {
        char *older_path = mem_format(OLDER_PATH, path);
        (void)rename(path, older_path);
        free(older_path);
    }
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0 || fstat(fd, &status) != 0) {
        return fd;
    }
    (void)fallocate(fd, FALLOC_FL_KEEP_SIZE, status.st_size, SPARE_BYTES);
    char last = '\n';
    if (status.st_size > 0 && pread(fd, &last, 1, status.st_size - 1) == 1 && last != '\n') {
        file_write_all(fd, slice_of("\n"));
    }
    return fd;
}

void override_log_replay(const char *path, void (*visit)(void *context, json_t *line),
                         void *context)
{
    char *older_path = mem_format(OLDER_PATH, path);
    replay(older_path, visit, context);
    free(older_path);
    replay(path, visit, context);
    int fd = open_at_end(path);
    if (fd >= 0) {
        close(fd);
    }
}

bool override_log_append(const char *path, struct slice lines, struct failure *failure)
{
    int fd = open_at_end(path);
    bool ok = (fd >= 0 && file_write_all(fd, lines) && fsync(fd) == 0) ||
              failure_set(failure, "cannot write %s: %s", path, strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}
