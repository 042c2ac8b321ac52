#include "shadow/audit/override_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "base/mem.h"

enum {
    ROTATE_BYTES = 8 * 1024 * 1024,
    READ_BYTES_MAX = 8 * ROTATE_BYTES,
    SPARE_BYTES = 256 * 1024,
};

struct override_log {
    char *path;
    char *older_path;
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
static int open_at_end(const struct override_log *o)
{
    struct stat status;
    if (stat(o->path, &status) == 0 && status.st_size >= ROTATE_BYTES) {
        (void)rename(o->path, o->older_path);
    }
    int fd = open(o->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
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

struct override_log *override_log_open(const char *folder,
                                       void (*visit)(void *context, json_t *line), void *context)
{
    struct override_log *o = mem_alloc(sizeof *o);
    o->path = mem_format("%s/overrides.log", folder);
    o->older_path = mem_format("%s.1", o->path);
    replay(o->older_path, visit, context);
    replay(o->path, visit, context);
    int fd = open_at_end(o);
    if (fd >= 0) {
        close(fd);
    }
    return o;
}

void override_log_close(struct override_log *o)
{
    if (o != NULL) {
        free(o->path);
        free(o->older_path);
        free(o);
    }
}

bool override_log_append(struct override_log *o, struct slice lines, struct failure *failure)
{
    int fd = open_at_end(o);
    bool ok = (fd >= 0 && file_write_all(fd, lines) && fsync(fd) == 0) ||
              failure_set(failure, "cannot write %s: %s", o->path, strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    return ok;
}
