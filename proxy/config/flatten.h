/* flatten: an option table with its groups unfolded, so that each row has its whole name. */
#pragma once

#include "proxy/config/option.h"

struct slot {
    const struct option *row; /* never a group */
    const char *name;
    size_t base; /* where the struct that the row's offsets count from starts */
};

/* The slots that came from one table. */
struct span {
    const struct option_table *table;
    const char *prefix; /* "", or ends with a dot */
    size_t base;
    size_t first, end;
};

struct flat_options {
    struct slot *slots;
    size_t count;
    struct span *spans; /* inner ones first */
    size_t span_count;
};

struct flat_options flat_options_of(const struct option_table *table, struct arena *arena);

/* The index of the slot with that name, or `count`. */
size_t flat_options_find(const struct flat_options *flat_options, const char *name);

/* Such as "limits-frame". NULL for a list or a map, which have no flag. */
const char *slot_flag(const struct slot *slot, struct arena *arena);

/* Such as "HOLDFAST_LIMITS_FRAME", from a slot's name or its flag. */
const char *flat_options_variable(const char *name, struct arena *arena);

/* What a value looks like, such as "DURATION" or "force | reject | keep". */
const char *slot_form(const struct slot *slot, struct arena *arena);
