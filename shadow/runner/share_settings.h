/*
 * share_settings: what holdfast makes of the settings that Kafka keeps for a share group. Pure.
 *
 * One table says of each whether it is honoured, or why it can have no effect here.
 */
#pragma once

#include "base/failure.h"
#include "base/settings.h"
#include "base/slice.h"

/* Each is 0 unless the group sets it. */
struct share_settings {
    uint64_t lease_ms;
    uint64_t max_deliveries;
    uint64_t session_timeout_ms;
    uint64_t heartbeat_interval_ms;
};

/* `values` ends with a NULL name, or is NULL. */
struct share_settings share_settings_of(const struct property *values);

/* False, with the cause, for a setting of share groups that holdfast cannot honour. */
MUST_USE bool share_setting_check(struct slice name, struct slice value, struct failure *failure);
