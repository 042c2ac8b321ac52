/*
 * acks: one partition's acknowledgements. If one names a record that the member has
 * not had, none is applied.
 *
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/share_fetch.h"
#include "proxy/queues/share/acquired.h"

/* Why they are malformed, or NULL. Each offset is taken from `budget`, which is the request's. */
const char *acks_find_mistake(const struct share_partition *partition, bool may_renew,
                              size_t *budget);

enum acks_outcome {
    ACKS_APPLIED,
    ACKS_PARTLY_APPLIED, /* some came too late */
    ACKS_REFUSED,
};

/* They must be well formed. `acquired` may be NULL. */
enum acks_outcome acks_apply(const struct share_partition *partition, struct acquired *acquired);
