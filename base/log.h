/*
 * log: one line for each decision, as logfmt or as JSON.
 *
 *     log_warn(log, "closed a connection", log_text("cause", cause), log_number("node", id));
 *
 * The message is a string literal. All that varies goes in fields, which are quoted and escaped,
 * so a user's text cannot forge a line.
 *
 * Limits   Each message may burst to 100 lines and then gets 10 a second; the next line that is
 *          written counts those left out. A value is cut at 1,024 bytes.
 *          No call waits for a slow reader. 1 MiB of lines is kept for it, and more are left out.
 * Threads  Any.
 */
#pragma once

#include "base/check.h"
#include "base/slice.h"

enum log_level {
    LEVEL_DEBUG,
    LEVEL_INFO,
    LEVEL_WARN,
    LEVEL_ERROR,
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
};

struct log_field {
    const char *name;
    bool is_number;
    int64_t number;
    struct slice text;
};

/* Writes to `fd`, which stays the caller's, as text, at LEVEL_INFO and above. */
struct log *log_new(int fd);
void log_free(struct log *log); /* drains it first */
/* Waits to write the lines that were kept, until the reader takes none for a second. */
void log_drain(struct log *log);
/* Writes as many of the lines that were kept as the reader has room for. Call it now and then. */
void log_flush(struct log *log);
void log_set_level(struct log *log, enum log_level level);
void log_set_format(struct log *log, enum log_format format);

/* How many lines have been left out, for their rate or for a slow reader. */
uint64_t log_suppressed(const struct log *log);

/* `fields` ends with one that has no name. A field whose text is null is left out. */
void log_write(struct log *log, enum log_level level, const char *message,
               const struct log_field *fields);

#define log_at(log, level, message, ...) \
    log_write(log, level, "" message, (struct log_field[]){__VA_ARGS__})
#define log_debug(log, ...) log_at(log, LEVEL_DEBUG, __VA_ARGS__, {0})
#define log_info(log, ...) log_at(log, LEVEL_INFO, __VA_ARGS__, {0})
#define log_warn(log, ...) log_at(log, LEVEL_WARN, __VA_ARGS__, {0})
#define log_error(log, ...) log_at(log, LEVEL_ERROR, __VA_ARGS__, {0})

static inline struct log_field log_slice(const char *name, struct slice text)
{
    return (struct log_field){.name = name, .text = text};
}

static inline struct log_field log_text(const char *name, const char *text)
{
    return log_slice(name, slice_of(text));
}

static inline struct log_field log_number(const char *name, int64_t number)
{
    return (struct log_field){.name = name, .is_number = true, .number = number};
}
