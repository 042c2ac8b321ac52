/*
 * format1_defaults: corrects the inherited values in a record of format 1.
 *
 * The holdfast that wrote format 1 gave a topic the first synonym that a broker listed, such as
 * log.retention.hours where log.retention.ms is in effect, and Kafka's built-in default for a
 * setting that the broker listed under no name of Kafka's. Only a recorded value that this mistake
 * accounts for is replaced, so real drift stays drift.
 */
#pragma once

#include "policy/facts.h"

/* `cluster` must have `first_listed`. `live` is the topic as the cluster shows it, or NULL. */
void format1_defaults_correct(const struct cluster_facts *cluster, const struct topic_facts *live,
                              struct topic_facts *recorded);
