/*
 * group_offsets: ListGroups and OffsetFetch as holdfast asks them, each in one version that every
 * broker from 0.11 to 4 has.
 */
#pragma once

#include "proxy/wire/partitions.h"

enum {
    GROUP_LIST_VERSION = 1, /* whose request is empty */
    GROUP_OFFSETS_VERSION = 3,
};

struct group_list {
    int16_t error_code;
    struct slice *names;
    size_t count;
};

MUST_USE bool group_list_decode(struct reader *r, struct arena *arena, struct group_list *m);

/* Asks for all of a group's offsets. */
void group_offsets_encode(struct slice group_id, struct buffer *out);

/* `error_code` is the group's, or else the first of a partition. */
MUST_USE bool group_offsets_decode(struct reader *r, struct arena *arena, struct topic_list *m,
                                   int16_t *error_code);
