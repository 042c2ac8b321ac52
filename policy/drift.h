/*
 * drift: how a topic in the cluster is weaker than the ledger's record of it.
 *
 * What the rules allow or merely audit to everyone, such as re-creating a transient topic, is not
 * drift.
 */
#pragma once

#include "base/policy_settings.h"
#include "policy/facts.h"
#include "policy/verdict.h"

/* `live` is NULL for a topic that has vanished. No findings means that there is no drift. */
struct findings drift_find(const struct policy_settings *policy, const struct topic_facts *recorded,
                           const struct topic_facts *live, struct arena *arena);

/* The next record: `live`, but with the recorded value of whatever has drifted. Its pointers are
 * those of `live`, and `partitions` is NULL if their number has drifted. */
struct topic_facts drift_keep_stronger(const struct policy_settings *policy,
                                       const struct topic_facts *recorded,
                                       const struct topic_facts *live);
