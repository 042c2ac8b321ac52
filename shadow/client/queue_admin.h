/*
 * queue_admin: what a queue asks of the cluster, as one consumer group that never joins.
 *
 * Threads  One at a time. Calls block: each request may take five seconds.
 */
#pragma once

#include "shadow/client/client.h"

enum {
    QUEUE_ADMIN_SKIP = -3, /* as a time: ask nothing about this partition */
    QUEUE_ADMIN_START = -2,
    QUEUE_ADMIN_END = -1, /* the high watermark, whatever transactions are open */
};

enum {
    GROUP_OFFSET_UNCHANGED = -1 /* in a write, as is any negative offset */
};

struct group_offset {
    int64_t offset; /* negative for none */
    struct slice metadata;
};

/* Does no I/O, and copies the name. */
struct queue_admin *queue_admin_new(const struct client *client, const char *group);
void queue_admin_free(struct queue_admin *admin);
/* Whether the last failure was for want of a right. */
bool queue_admin_was_denied(const struct queue_admin *admin);
/* Whether a broker refused the last creation or change of a topic for another cause. */
bool queue_admin_was_refused(const struct queue_admin *admin);
/* Whether the last creation that succeeded made the topic, and did not find it there. */
bool queue_admin_has_created(const struct queue_admin *admin);

/* Words a broker's error as the calls below do. Succeeds for none. */
MUST_USE bool queue_admin_check_code(int16_t error_code, struct failure *failure);

/* These three cover partitions 0 to count - 1. */
MUST_USE bool queue_admin_read_group(struct queue_admin *admin, const char *topic, size_t count,
                                     struct group_offset *offsets, struct arena *arena,
                                     struct failure *failure);
/* Fails while the group has members. This and the next take several requests for a wide topic,
 * lowest partitions first, so a failure may leave some done. */
MUST_USE bool queue_admin_write_group(struct queue_admin *admin, const char *topic, size_t count,
                                      const struct group_offset *offsets, struct failure *failure);
MUST_USE bool queue_admin_erase_group(struct queue_admin *admin, const char *topic, size_t count,
                                      struct failure *failure);

/* Replaces each partition's time by the offset of its first record from then on, or by -1. */
MUST_USE bool queue_admin_find_offsets(struct queue_admin *admin, const char *topic, size_t count,
                                       int64_t *times, struct failure *failure);

/* The same from the leaders in `topic`, so that the offsets and its epochs are of one log. */
MUST_USE bool queue_admin_find_offsets_in_view(struct queue_admin *admin,
                                               const struct topic_view *topic, size_t count,
                                               int64_t *times, struct failure *failure);

/* With one partition. It may exist already. `replicas` is -1 for the cluster's default. */
MUST_USE bool queue_admin_create_topic(struct queue_admin *admin, const char *topic,
                                       int32_t replicas, const struct property *settings,
                                       struct failure *failure);

/* Sets one of a topic's settings, and keeps the others. */
MUST_USE bool queue_admin_set_config(struct queue_admin *admin, const char *topic,
                                     struct property setting, struct failure *failure);
