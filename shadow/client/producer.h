/*
 * producer: writes records to the first partition of a topic, and tells when the log has them.
 *
 * Invariants  Each record is answered once. Success means that all in-sync replicas have it; after
 *             a failure it may be in the log all the same.
 * Limits      A write takes at most OUTBOX_WRITE_MS. The caller bounds what it has outstanding.
 * Threads     One at a time.
 */
#pragma once

#include "base/context.h"
#include "base/failure.h"
#include "base/wire/records/record.h"

enum {
    OUTBOX_WRITE_MS = 15000
};

/* The last two send each record alone, so that only one that cannot fit is refused. */
enum outbox_style {
    OUTBOX_BATCHED,
    OUTBOX_GZIP, /* which every client can read */
    OUTBOX_ZSTD,
    OUTBOX_STYLE_COUNT,
};

enum outbox_result {
    OUTBOX_WRITTEN,
    OUTBOX_TOO_LARGE, /* its batch was, and is not in the log */
    OUTBOX_FAILED,
};

/* `error` is NULL on success. It may send again. */
typedef void outbox_answer(void *ticket, enum outbox_result result, const char *error);

/* `wake` is called, on any thread, when outbox_poll() has answers again. */
MUST_USE struct outbox *outbox_open(const struct context *env, enum outbox_style style,
                                    outbox_answer *answer, void (*wake)(void *context),
                                    void *context, struct failure *failure);
/* Fails all that is outstanding, and waits for librdkafka's threads. Takes NULL. */
void outbox_close(struct outbox *outbox);
/* Has all that is outstanding fail at a later outbox_poll(), and does not wait. */
void outbox_cancel(struct outbox *outbox);
/* Whether every record has been answered. */
bool outbox_is_idle(const struct outbox *outbox);

/* Copies the key, value and headers. On false, no answer follows. */
MUST_USE bool outbox_send(struct outbox *outbox, const char *topic, const struct record *record,
                          void *ticket, struct failure *failure);
void outbox_poll(struct outbox *outbox);
