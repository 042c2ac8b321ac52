/* offset_fetch: OffsetFetch, versions 0-10, for one group at a time, as consumers ask. */
#pragma once

#include "base/wire/admin.h"
#include "base/wire/partitions.h"

/* Both the question and its answer. */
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
