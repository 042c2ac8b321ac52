/*
 * groups: the groups that there are to decide. It has those with offsets or a queue, and those
 * whose members have come to the gate.
 *
 *     {group: {"topics": {topic: {partition: offset}}, "queues": {topic: {}},
 *              "is_share", "is_waiting", "trouble"}}
 *
 * "queues" names those of its topics that it reads as a queue. Their offsets are left out.
 */
#pragma once

#include "proxy/gate/reset_offsets.h"

MUST_USE json_t *gate_groups_new(struct gate_command *d);

/* Adds it if it is missing. NULL if the name is not UTF-8. */
json_t *gate_groups_child(json_t *object, const char *name);

/* Where the position of that group of the roster in a topic is kept. */
enum offset_store gate_groups_offset_store(const struct gate_command *d, const char *name,
                                           const json_t *group, const char *topic);
