/*
 * broker_map_file: the file `brokers` in the state folder.
 *
 *     holdfast brokers 1
 *     bootstrap kafka-1:9092 kafka-2:9092
 *     1 kafka-1:9092
 *
 * It is only a cache. A list that was saved under other bootstrap addresses may be another
 * cluster's, and counts as empty.
 */
#pragma once

#include "shadow/client/cluster_monitor.h"

MUST_USE bool broker_map_file_save(const struct settings *settings,
                                   const struct cluster_monitor_broker *brokers, size_t count,
                                   struct failure *failure);

/* A missing file is an empty list. */
MUST_USE bool broker_map_file_load(const struct settings *settings, struct arena *arena,
                                   struct cluster_monitor_broker **brokers, size_t *count,
                                   struct failure *failure);

MUST_USE bool broker_map_file_decode(const struct settings *settings, struct slice text,
                                     struct arena *arena, struct cluster_monitor_broker **brokers,
                                     size_t *count, struct failure *failure);
