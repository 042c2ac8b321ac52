/*
 * group_offsets: ListGroups and OffsetFetch as holdfast asks them, each in one version that every
 * broker from 0.11 to 4 has; and DescribeShareGroupOffsets likewise, from 4.1.
 */
#pragma once

#include "base/wire/own_group.h"

enum {
    GROUP_LIST_VERSION = 1, /* its request is empty, and describe_groups.h reads its answer */
    GROUP_OFFSETS_VERSION = OWN_OFFSETS_VERSION,
    SHARE_OFFSETS_VERSION = 0,
};

/* Asks for all of a group's offsets. */
void group_offsets_encode(struct slice group_id, struct buffer *out);

/* `error_code` is the group's, or else the first of a partition. */
MUST_USE bool group_offsets_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                   int16_t *error_code);

/* The same for the answer about one share group, whose request is in share_offsets.h. */
MUST_USE bool share_starts_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                  int16_t *error_code);
