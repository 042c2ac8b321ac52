#include "base/log.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"

enum {
    BURST_LINES = 100,
    LINE_INTERVAL_MS = 100,
    VALUE_BYTES_MAX = 1024
};

/* Messages are literals, so there are only as many of these as there are calls in the source. */
struct allowance {
    const char *message;
    uint64_t paid_until_ms;
    uint64_t suppressed;
    UT_hash_handle hh;
};

struct log {
    int fd;
    _Atomic enum log_level level;
    pthread_mutex_t lock;
    struct allowance *allowances;
};

struct log *log_new(int fd)
{
    struct log *log = mem_alloc(sizeof *log);
    log->fd = fd;
    log->level = LEVEL_INFO;
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

void log_free(struct log *log)
{
    struct allowance *allowance = log->allowances;
    HASH_CLEAR(hh, log->allowances);
    while (allowance != NULL) {
        struct allowance *next = allowance->hh.next;
        free(allowance);
        allowance = next;
    }
    pthread_mutex_destroy(&log->lock);
    free(log);
}

void log_set_level(struct log *log, enum log_level level)
{
    log->level = level;
}

static bool spend_allowance(struct log *log, const char *message, uint64_t *suppressed)
{
    uint64_t now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&log->lock);
    struct allowance *a = NULL;
    HASH_FIND_PTR(log->allowances, &message, a);
    if (a == NULL) {
        a = mem_alloc(sizeof *a);
        a->message = message;
        HASH_ADD_PTR(log->allowances, message, a);
    }
    bool allowed = a->paid_until_ms < now_ms + (uint64_t)BURST_LINES * LINE_INTERVAL_MS;
    if (allowed) {
        a->paid_until_ms =
            (a->paid_until_ms > now_ms ? a->paid_until_ms : now_ms) + LINE_INTERVAL_MS;
        *suppressed = a->suppressed;
        a->suppressed = 0;
    } else {
        a->suppressed++;
    }
    pthread_mutex_unlock(&log->lock);
    return allowed;
}

static bool needs_quotes(struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        uint8_t byte = text.data[i];
        if (byte <= ' ' || byte > '~' || byte == '"' || byte == '\\' || byte == '=') {
            return true;
        }
    }
    return text.size == 0;
}

static void append_value(struct buffer *line, struct slice text)
{
    bool cut = text.size > VALUE_BYTES_MAX;
    if (!cut && !needs_quotes(text)) {
        buffer_append(line, text);
        return;
    }
    buffer_append_byte(line, '"');
    for (size_t i = 0; i < text.size && i < VALUE_BYTES_MAX; i++) {
        uint8_t byte = text.data[i];
        if (byte < ' ' || byte > '~') {
            buffer_format(line, "\\x%02x", byte);
        } else if (byte == '"' || byte == '\\') {
            buffer_format(line, "\\%c", byte);
        } else {
            buffer_append_byte(line, byte);
        }
    }
    buffer_append(line, slice_of(cut ? "...\"" : "\""));
}

void log_write(struct log *log, enum log_level level, const char *message,
               const struct log_field *fields)
{
    static const char *const level_names[] = {"debug", "info", "warn", "error"};
    uint64_t suppressed = 0;
    if (level < log->level || !spend_allowance(log, message, &suppressed)) {
        return;
    }

    struct buffer line = {0};
    char time[CLOCK_TEXT_SIZE];
    buffer_format(&line, "time=%s level=%s msg=", clock_format(clock_unix_ms(), time),
                  level_names[level]);
    append_value(&line, slice_of(message));
    for (const struct log_field *field = fields; field->name != NULL; field++) {
        if (field->is_number) {
            buffer_format(&line, " %s=%" PRId64, field->name, field->number);
        } else if (field->text.data != NULL) {
            buffer_format(&line, " %s=", field->name);
            append_value(&line, field->text);
        }
    }
    if (suppressed > 0) {
        buffer_format(&line, " suppressed=%" PRIu64, suppressed);
    }
    buffer_append_byte(&line, '\n');
    (void)file_write_all(log->fd, buffer_slice(&line)); /* there is nowhere to report a failure */
    buffer_fini(&line);
}
