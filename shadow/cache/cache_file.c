#include "shadow/cache/cache_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/mem.h"
#include "shadow/cache/cache_format.h"

enum {
    BUSY_MEASURE_MS = 100, /* between two looks at the disk while it writes */
    OPEN_MEASURE_MS = 1000,
    UNUSED_MEASURE_MS = 10000,
    RETRY_MS = 30000,
    READ_BYTES = 4096,
    STAT_BLOCK_BYTES = 512,
};

struct cache_file {
    struct log *log;
    free_space_fn *free_space;
    struct executor *executor;
    _Atomic uint64_t allowed_bytes;
    atomic_size_t queued_bytes;
    atomic_bool is_stopping;

    /* The rest is the executor's. */
    char *folder;
    int fd; /* -1 until the first write */
    uint64_t measure_ms;
};

struct cache_file_task {
    struct task task;
    struct cache_file *file;
    uint64_t position;
    struct buffer bytes;
};

uint64_t cache_file_free_space(const char *folder)
{
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : 0;
}

static uint64_t used_bytes(const struct cache_file *file)
{
    struct stat status;
    return file->fd >= 0 && fstat(file->fd, &status) == 0
               ? (uint64_t)status.st_blocks * STAT_BLOCK_BYTES
               : 0;
}

/* What the file had is then lost, and read from the log again. */
static void empty_for_a_while(struct cache_file *file, const char *cause)
{
    log_warn(file->log, "emptied the payload cache; waiting records are read from the log again",
             log_text("folder", file->folder), log_text("cause", cause));
    if (file->fd >= 0) {
        close(file->fd);
        file->fd = -1;
    }
    file->allowed_bytes = 0;
    file->measure_ms = clock_monotonic_ms() + RETRY_MS;
}

static void measure(struct cache_file *file)
{
    uint64_t now_ms = clock_monotonic_ms();
    if (now_ms < file->measure_ms) {
        return;
    }
    file->measure_ms = now_ms + BUSY_MEASURE_MS;
    uint64_t free_bytes = file->free_space(file->folder);
    if (free_bytes < CACHE_FILE_RESERVE_BYTES) {
        file->allowed_bytes = 0;
        if (file->fd >= 0) {
            empty_for_a_while(file, "the disk is nearly full");
        }
        return;
    }
    uint64_t allowed = (free_bytes - CACHE_FILE_RESERVE_BYTES + used_bytes(file)) / 2;
    struct rlimit size; /* a write past it would end the process */
    if (getrlimit(RLIMIT_FSIZE, &size) == 0 && size.rlim_cur < allowed) {
        allowed = size.rlim_cur;
    }
    file->allowed_bytes = allowed;
}

static int tick(void *context)
{
    struct cache_file *file = context;
    measure(file);
    return file->fd >= 0 ? OPEN_MEASURE_MS : UNUSED_MEASURE_MS;
}

struct cache_file *cache_file_new(struct log *log, free_space_fn *free_space)
{
    struct cache_file *file = mem_alloc(sizeof *file);
    file->log = log;
    file->free_space = free_space;
    file->fd = -1;
    file->executor = executor_new(
        (struct executor_config){.name = "queue-cache", .context = file, .tick = tick});
    return file;
}

void cache_file_start(struct cache_file *file, const char *folder)
{
    file->folder = mem_string(folder);
    measure(file);
    executor_start(file->executor);
}

void cache_file_stop(struct cache_file *file)
{
    file->is_stopping = true;
    executor_stop(file->executor);
}

void cache_file_free(struct cache_file *file)
{
    if (file->fd >= 0) {
        close(file->fd);
    }
    executor_free(file->executor);
    free(file->folder);
    free(file);
}

uint64_t cache_file_allowed_bytes(const struct cache_file *file)
{
    return file->allowed_bytes;
}

size_t cache_file_queued_bytes(const struct cache_file *file)
{
    return file->queued_bytes;
}

struct executor *cache_file_executor(struct cache_file *file)
{
    return file->executor;
}

static bool create(struct cache_file *file)
{
    char *path = mem_format("%s/payload-cache.XXXXXX", file->folder);
    file->fd = mkostemp(path, O_CLOEXEC);
    bool ok = file->fd >= 0 && unlink(path) == 0;
    free(path);
    return ok;
}

static void write_bytes(struct task *task)
{
    struct cache_file_task *t = CONTAINER_OF(task, struct cache_file_task, task);
    struct cache_file *file = t->file;
    measure(file);
    if (!file->is_stopping && file->allowed_bytes > 0 &&
        ((file->fd < 0 && !create(file)) || lseek(file->fd, (off_t)t->position, SEEK_SET) < 0 ||
         !file_write_all(file->fd, buffer_slice(&t->bytes)))) {
        empty_for_a_while(file, strerror(errno));
    }
    file->queued_bytes -= t->bytes.capacity;
    buffer_fini(&t->bytes);
    free(t);
}

/* On a file system without holes the space stays the file's, and is used again. */
static void punch_hole(struct task *task)
{
    struct cache_file_task *t = CONTAINER_OF(task, struct cache_file_task, task);
    if (!t->file->is_stopping && t->file->fd >= 0) {
        (void)fallocate(t->file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)t->position,
                        CACHE_SEGMENT_BYTES);
    }
    free(t);
}

static struct cache_file_task *task_new(struct cache_file *file, uint64_t position)
{
    struct cache_file_task *t = mem_alloc(sizeof *t);
    t->file = file;
    t->position = position;
    return t;
}

void cache_file_write(struct cache_file *file, uint64_t position, struct buffer *bytes)
{
    if (file->is_stopping) {
        buffer_fini(bytes);
        return;
    }
    struct cache_file_task *t = task_new(file, position);
    t->bytes = *bytes;
    *bytes = (struct buffer){0};
    file->queued_bytes += t->bytes.capacity;
    executor_submit(file->executor, &t->task, write_bytes);
}

void cache_file_release(struct cache_file *file, uint64_t position)
{
    if (!file->is_stopping) {
        executor_submit(file->executor, &task_new(file, position)->task, punch_hole);
    }
}

/* The bytes that were last read. Records that were written together are often read together. */
struct cache_window {
    uint64_t position;
    struct buffer bytes;
};

/* From `position` on. There are fewer than `size` if the file does not have them. */
static struct slice view(int fd, struct cache_window *window, uint64_t position, size_t size)
{
    if (position < window->position || position + size > window->position + window->bytes.size) {
        size = size > READ_BYTES ? size : READ_BYTES;
        window->position = position;
        window->bytes.size = 0;
        ssize_t got = pread(fd, buffer_reserve(&window->bytes, size), size, (off_t)position);
        window->bytes.size = got > 0 ? (size_t)got : 0;
    }
    return slice_skip(buffer_slice(&window->bytes), position - window->position);
}

/* Lets the disk work on all of them at once. */
static void announce(int fd, const struct cache_frame_address *addresses, size_t count)
{
    uint64_t start = addresses[0].position;
    for (size_t i = 1; i < count; i++) {
        if (addresses[i].position - start >= READ_BYTES) {
            start = addresses[i].position;
            (void)posix_fadvise(fd, (off_t)start, READ_BYTES, POSIX_FADV_WILLNEED);
        }
    }
}

void cache_file_read(struct cache_file *file, const struct cache_frame_address *addresses,
                     struct queue_cache_read *read)
{
    enum {
        ANNOUNCED = 64
    };
    struct cache_window window = {0};
    for (size_t bytes = 0; read->done < read->count && bytes < read->max_bytes; read->done++) {
        const struct cache_frame_address *address = &addresses[read->done];
        size_t left = read->count - read->done;
        if (read->done % ANNOUNCED == 0) {
            announce(file->fd, address, left < ANNOUNCED ? left : ANNOUNCED);
        }
        size_t size = cache_frame_claimed_size(
            view(file->fd, &window, address->position, CACHE_FRAME_HEAD_BYTES));
        struct record *record =
            size <= CACHE_SEGMENT_BYTES
                ? cache_frame_decode(view(file->fd, &window, address->position, size),
                                     address->stamp)
                : NULL;
        read->records[read->done] = record;
        bytes += record != NULL ? record->size : 0;
    }
    buffer_fini(&window.bytes);
}
