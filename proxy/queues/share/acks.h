/*
 * acks: one partition's acknowledgements, which are applied all together or not at all.
 *
 * Threads  The runner's.
 */
#pragma once

#include "base/wire/share_fetch.h"
#include "proxy/queues/share/acquired.h"

/* Why they are malformed, or NULL. Each offset is taken from `budget`, which is the request's. */
const char *acks_find_mistake(const struct share_partition *partition, bool may_renew,
                              size_t *budget);

/* They must be well formed. False, with none applied, if `acquired` is NULL or lacks an offset.
 */
MUST_USE bool acks_apply(const struct share_partition *partition, struct acquired *acquired);
