#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/hash.h"
#include "base/utf8.h"

enum {
    BURST_LINES = 100,
    LINE_INTERVAL_MS = 100,
    VALUE_BYTES_MAX = 1024,
    UNWRITTEN_BYTES_MAX = 1024 * 1024,
    LAST_WAIT_MS = 1000,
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
    _Atomic enum log_format format;
    _Atomic uint64_t suppressed;
    pthread_mutex_t writing; /* covers `unwritten` */
    struct buffer unwritten;
    atomic_bool is_full;
    pthread_mutex_t lock; /* of the allowances */
    struct allowance *allowances;
};

struct log *log_new(int fd)
{
    struct log *log = mem_alloc(sizeof *log);
    log->fd = fd;
    log->level = LEVEL_INFO;
    pthread_mutex_init(&log->writing, NULL);
    pthread_mutex_init(&log->lock, NULL);
    return log;
}

/* A pipe or a socket that polls as writable takes PIPE_BUF bytes without blocking, and a pipe keeps
 * that many apart from another process's. So each write is that short, and ends with a line. */
static struct slice next_piece(struct slice bytes)
{
    if (bytes.size <= PIPE_BUF) {
        return bytes;
    }
    const uint8_t *last = memrchr(bytes.data, '\n', PIPE_BUF);
    return slice_head(bytes, last != NULL ? (size_t)(last - bytes.data) + 1 : PIPE_BUF);
}

static bool is_writable(int fd, int wait_ms)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, wait_ms) > 0;
}

/* With `writing`. After a failure the lines are dropped, since there is nowhere to report it. */
static void write_what_fits(struct log *log)
{
    struct slice rest = buffer_slice(&log->unwritten);
    while (rest.size > 0 && is_writable(log->fd, 0)) {
        struct slice piece = next_piece(rest);
        ssize_t written = write(log->fd, piece.data, piece.size);
        if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
            break;
        }
        rest = slice_skip(rest, written > 0 ? (size_t)written : rest.size);
    }
    if (rest.size == 0) {
        buffer_fini(&log->unwritten);
    } else if (rest.size < log->unwritten.size) {
        memmove(log->unwritten.data, rest.data, rest.size);
        log->unwritten.size = rest.size;
    }
    log->is_full = rest.size >= UNWRITTEN_BYTES_MAX;
}

void log_flush(struct log *log)
{
    pthread_mutex_lock(&log->writing);
    write_what_fits(log);
    pthread_mutex_unlock(&log->writing);
}

void log_drain(struct log *log)
{
    pthread_mutex_lock(&log->writing);
    while (log->unwritten.size > 0 && is_writable(log->fd, LAST_WAIT_MS)) {
        write_what_fits(log);
    }
    pthread_mutex_unlock(&log->writing);
}

void log_free(struct log *log)
{
    log_drain(log);
    buffer_fini(&log->unwritten);
    struct allowance *allowance, *next;
    HASH_ITER (hh, log->allowances, allowance, next) {
        HASH_REMOVE(log->allowances, allowance);
        free(allowance);
    }
    pthread_mutex_destroy(&log->lock);
    pthread_mutex_destroy(&log->writing);
    free(log);
}

void log_set_level(struct log *log, enum log_level level)
{
    log->level = level;
}

void log_set_format(struct log *log, enum log_format format)
{
    log->format = format;
}

uint64_t log_suppressed(const struct log *log)
{
    return log->suppressed;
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
    bool allowed =
        !log->is_full && a->paid_until_ms < now_ms + (uint64_t)BURST_LINES * LINE_INTERVAL_MS;
    if (allowed) {
        a->paid_until_ms =
            (a->paid_until_ms > now_ms ? a->paid_until_ms : now_ms) + LINE_INTERVAL_MS;
        *suppressed = a->suppressed;
        a->suppressed = 0;
    } else {
        a->suppressed++;
        log->suppressed++;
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

static void append_logfmt_value(struct buffer *line, struct slice text)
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

/* JSON cannot hold a byte that is not UTF-8, so each becomes U+FFFD. */
static void append_json_value(struct buffer *line, struct slice text)
{
    buffer_append_byte(line, '"');
    size_t at = 0;
    while (at < text.size && at < VALUE_BYTES_MAX) {
        uint32_t character = 0;
        size_t size = utf8_decode((struct slice){text.data + at, text.size - at}, &character);
        if (size == 0) {
            buffer_append(line, slice_of("\\ufffd"));
        } else if (utf8_is_control(character)) {
            buffer_format(line, "\\u%04" PRIx32, character);
        } else if (character == '"' || character == '\\') {
            buffer_format(line, "\\%c", text.data[at]);
        } else {
            buffer_append(line, (struct slice){text.data + at, size});
        }
        at += size > 0 ? size : 1;
    }
    buffer_append(line, slice_of(at < text.size ? "...\"" : "\""));
}

static void append_field(struct buffer *line, enum log_format format, struct log_field field)
{
    if (!field.is_number && field.text.data == NULL) {
        return;
    }
    if (format == LOG_FORMAT_JSON) {
        buffer_format(line, "%c\"%s\":", line->size == 0 ? '{' : ',', field.name);
    } else {
        buffer_format(line, "%s%s=", line->size == 0 ? "" : " ", field.name);
    }
    if (field.is_number) {
        buffer_format(line, "%" PRId64, field.number);
    } else if (format == LOG_FORMAT_JSON) {
        append_json_value(line, field.text);
    } else {
        append_logfmt_value(line, field.text);
    }
}

void log_write(struct log *log, enum log_level level, const char *message,
               const struct log_field *fields)
{
    static const char *const level_names[] = {"debug", "info", "warn", "error"};
    uint64_t suppressed = 0;
    if (level < log->level || !spend_allowance(log, message, &suppressed)) {
        return;
    }

    enum log_format format = log->format;
    struct buffer line = {0};
    char time[CLOCK_TEXT_SIZE];
    append_field(&line, format, log_text("time", clock_format(clock_unix_ms(), time)));
    append_field(&line, format, log_text("level", level_names[level]));
    append_field(&line, format, log_text("msg", message));
    for (const struct log_field *field = fields; field->name != NULL; field++) {
        append_field(&line, format, *field);
    }
    if (suppressed > 0) {
        append_field(&line, format, log_number("suppressed", (int64_t)suppressed));
    }
    buffer_append(&line, slice_of(format == LOG_FORMAT_JSON ? "}\n" : "\n"));

    pthread_mutex_lock(&log->writing);
    buffer_append(&log->unwritten, buffer_slice(&line));
    write_what_fits(log);
    pthread_mutex_unlock(&log->writing);
    buffer_fini(&line);
}
