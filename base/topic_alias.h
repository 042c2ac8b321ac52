/* topic_alias: a table that gives another id for each of some topic ids. */
#pragma once

#include "base/uuid.h"

struct topic_alias {
    struct uuid from;
    struct uuid to;
};

struct topic_alias_table {
    struct topic_alias *items;
    size_t count;
};

/* Must precede the first look-up. */
void topic_alias_sort(struct topic_alias_table table);

/* The id itself if the table lacks it. */
struct uuid topic_alias_find(struct topic_alias_table table, struct uuid id);
