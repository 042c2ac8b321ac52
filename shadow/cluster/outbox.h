/*
 * outbox: writes records to the first partition of a topic, and tells when the log has them.
 *
 * Invariants  Each record is answered once. Success means that all in-sync replicas have it; after
 *             a failure it may be in the log all the same.
 * Limits      A write takes at most OUTBOX_WRITE_MS. The caller bounds what it has outstanding.
 * Threads     One.
 */
#pragma once

#include "base/environment.h"
#include "base/failure.h"
#include "shadow/queue/record.h"

enum {
    OUTBOX_WRITE_MS = 15000
};

enum outbox_style {
    OUTBOX_BATCHED,
    OUTBOX_SINGLE, /* alone and compressed, so that only a record that cannot fit is refused */
    OUTBOX_STYLE_COUNT,
};

/* `error` is NULL on success. */
typedef void outbox_answer(void *ticket, const char *error);

/* `wake` is called, on any thread, when outbox_poll() has answers again. */
MUST_USE struct outbox *outbox_open(const struct environment *env, enum outbox_style style,
                                    outbox_answer *answer, void (*wake)(void *context),
                                    void *context, struct failure *failure);
/* Fails all that is outstanding. Takes NULL. */
void outbox_close(struct outbox *outbox);

/* Copies the key, value and headers. On false, no answer follows. */
MUST_USE bool outbox_send(struct outbox *outbox, const char *topic, const struct record *record,
                          void *ticket, struct failure *failure);
void outbox_poll(struct outbox *outbox);
