/* flatten: an option table with its groups unfolded, so that each row has its whole name. */
#pragma once

#include "proxy/config/option.h"

struct slot {
    const struct option *row; /* never a group */
    const char *name;
    const char *flag; /* such as "limits-frame"; NULL for a list or a map */
    size_t base;      /* where the struct that the row's offsets count from starts */
};

struct flat_options {
    struct slot *slots; /* in table order */
    size_t count;
};

struct flat_options flat_options_of(const struct option_table *table, struct arena *arena);

/* What the names of the rows in a group start with. Like `prefix`, it is "" or ends with a dot. */
const char *group_prefix(const char *prefix, const struct option *group, struct arena *arena);

/* The index of the slot with that name, or `count`. */
size_t flat_options_find(const struct flat_options *flat_options, const char *name);

/* Such as "HOLDFAST_LIMITS_FRAME", from a slot's name or its flag. */
const char *flat_options_variable(const char *name, struct arena *arena);

/* What a value looks like, such as "DURATION" or "force | reject | keep". */
const char *slot_form(const struct slot *slot, struct arena *arena);
