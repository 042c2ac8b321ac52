/* offset_fetch: OffsetFetch. holdfast serves versions 0-10, for one group at a time. */
#pragma once

#include "base/wire/admin.h"
#include "base/wire/topic_list.h"

enum {
    OFFSET_FETCH_SENT_VERSION = 3,   /* which every Kafka from 0.11 on takes */
    OFFSET_FETCH_STABLE_VERSION = 7, /* the first that can ask for stable offsets only */
    OFFSET_FETCH_BATCH_VERSION = 8,  /* the first that takes several groups */
};

/* Serving a client. */

/* Both the request and its response. */
struct offset_fetch {
    struct slice group_id;
    struct topic_list list; /* empty when the request is for every topic, or not for one group */
    int16_t error_code;     /* versions 0 and 1 have only the partitions' */
};

MUST_USE bool offset_fetch_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct offset_fetch *m);
void offset_fetch_response_encode(const struct offset_fetch *m, int16_t version,
                                  struct buffer *out);

/* The groups for which a request asks about every topic, as admin clients do. None if it is
 * malformed. */
const struct slice *offset_fetch_whole_groups(struct reader *r, int16_t version,
                                              struct arena *arena, size_t *count);

/* The groups of a message that admin.h has decoded. Before version 8 that is the message itself. */
struct admin_list offset_fetch_groups(struct admin_part *message, int16_t version);

/* Sending as a client. */

void offset_fetch_request_encode(struct slice group_id, const struct topic_list *m,
                                 struct buffer *out);
MUST_USE bool offset_fetch_response_decode(struct reader *r, struct arena *arena,
                                           struct topic_list *m, int16_t *error_code);

/* Asks for all of a group's offsets. */
void offset_fetch_all_encode(struct slice group_id, struct buffer *out);

/* `error_code` is the group's, or else the first of a partition. */
MUST_USE bool offset_fetch_all_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                      int16_t *error_code);

/* The same for several groups, in versions 3-8. Before the last there is one, which the response
 * does not name. */
struct offset_fetch_batch {
    struct offset_fetch *groups;
    size_t group_count;
};

void offset_fetch_batch_encode(const struct slice *groups, size_t count, int16_t version,
                               struct buffer *out);
MUST_USE bool offset_fetch_batch_decode(struct reader *r, int16_t version, struct arena *arena,
                                        struct offset_fetch_batch *m);

/* Asks for the groups' listed partitions, in version 7 or 8. One that an open transaction has
 * committed to gets UNSTABLE_OFFSET_COMMIT. */
void offset_fetch_stable_encode(const struct offset_fetch_batch *m, int16_t version,
                                struct buffer *out);
/* The group that was asked for at `index`, or NULL. */
const struct offset_fetch *offset_fetch_batch_find(const struct offset_fetch_batch *m,
                                                   struct slice group_id, size_t index);
