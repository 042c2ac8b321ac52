/*
 * producer: writes records to the first partition of a topic, and tells when the log has them.
 *
 * Invariants  Each record gets one delivery report. Success means that all in-sync replicas have
 *             it; after a failure it may be in the log all the same.
 * Limits      A write takes at most PRODUCER_WRITE_MS. The caller bounds what it has outstanding.
 * Threads     One at a time.
 */
#pragma once

#include "base/context.h"
#include "base/failure.h"
#include "base/wire/records/record.h"

enum {
    PRODUCER_WRITE_MS = 15000
};

/* The last two send each record alone, so that only one that cannot fit is refused. */
enum producer_style {
    PRODUCER_BATCHED,
    PRODUCER_GZIP, /* which every client can read */
    PRODUCER_ZSTD,
    PRODUCER_STYLE_COUNT,
};

enum producer_result {
    PRODUCER_WRITTEN,
    PRODUCER_TOO_LARGE, /* its batch was, and is not in the log */
    PRODUCER_FAILED,
};

/* `error` is NULL on success. It may send again. */
typedef void producer_delivery_fn(void *ticket, enum producer_result result, const char *error);

/* `wake` is called, on any thread, when producer_poll() has reports again. It may be NULL. */
MUST_USE struct producer *producer_open(const struct context *env, enum producer_style style,
                                        producer_delivery_fn *on_delivery,
                                        void (*wake)(void *context), void *context,
                                        struct failure *failure);
/* Fails all that is outstanding, and waits for librdkafka's threads. Takes NULL. */
void producer_close(struct producer *producer);
/* Has all that is outstanding fail at a later producer_poll(), and does not wait. */
void producer_cancel(struct producer *producer);
/* Whether every record has had its report. */
bool producer_is_idle(const struct producer *producer);

/* Copies the key, value and headers. On false, no report follows. */
MUST_USE bool producer_send(struct producer *producer, const char *topic,
                            const struct record *record, void *ticket, struct failure *failure);
void producer_poll(struct producer *producer);

/* Whether librdkafka accepts one of the credentials. The failure never holds the value. */
MUST_USE bool producer_check_property(const struct property *property, struct failure *failure);

/* Whether librdkafka takes the credentials, and reaches a broker. Blocks. */
MUST_USE bool producer_check_connection(const struct context *env, int timeout_ms,
                                        struct failure *failure);
const char *producer_library_version(void);

/* librdkafka's words for one of Kafka's error codes, so that a queue's errors all read alike. */
const char *producer_error_text(int16_t error_code);
