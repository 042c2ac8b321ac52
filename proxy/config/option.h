/*
 * option: the rows that describe the configuration. They drive the YAML file, the environment, the
 * flags, validation and the reference page.
 *
 * A row's dotted name is its place in the file: "limits.frame" is `frame:` under `limits:`. Outside
 * a list it is also the variable HOLDFAST_LIMITS_FRAME and the flag --limits-frame. Rows are
 * filled in table order, so a list comes after the defaults that it inherits.
 */
#pragma once

#include "base/settings.h"

enum option_type {
    OPTION_BOOL,     /* bool */
    OPTION_NUMBER,   /* uint64_t */
    OPTION_DURATION, /* uint64_t, in milliseconds */
    OPTION_SIZE,     /* uint64_t, in bytes */
    OPTION_TEXT,     /* const char *, never empty */
    OPTION_CHOICE,   /* an enum: the index in `choices` */
    OPTION_CHOICES,  /* uint32_t: from a list, one bit for each index in `choices` */
    OPTION_CUSTOM,   /* whatever `parse` makes of one value */
    OPTION_VALUES,   /* an array, from a list or "a,b": const char *, or what `parse` makes */
    OPTION_MAP,      /* an array, from any keys: struct property, or what `parse_entry` makes */
    OPTION_GROUP,    /* a struct, whose rows in `table` are named under this one's name */
    OPTION_LIST,     /* an array of structs, from a list of maps whose keys are in `table` */
};

struct option {
    const char *name; /* may be "" for a group, whose rows then stand at this level */
    enum option_type type;
    size_t offset, size;            /* set by OPTION_FIELD or OPTION_ARRAY */
    size_t count_offset, item_size; /* set by OPTION_ARRAY */

    const char *help;     /* whole sentences */
    const char *fallback; /* the default, as a user would write it; without one, zero or NULL */
    const char *none;     /* a word, such as "off" or "auto", that stands for zero or NULL */
    const char *form;     /* what a value looks like, such as "HOST:PORT"; default: by type */
    const char *flag;     /* a shorter name for the flag and the variable */
    bool required;
    bool is_secret;     /* its value, or those of a map, are never shown */
    bool keeps_commas;  /* a single value is not split into several */
    bool splits_items;  /* an item of a list is split at its commas too */
    bool needs_restart; /* a reload that changes it is refused; not for arrays with pointers */

    uint64_t min, max;          /* of a number, duration or size; a `max` of 0 is INT64_MAX */
    const char *const *choices; /* ends with NULL */
    const struct option_table *table;

    /* Each item of a list starts as a copy of this struct, in place of its rows' fallbacks. */
    bool inherits;
    size_t defaults_offset; /* both set by OPTION_INHERIT */

    /* `text` and `entry`'s strings are already in the arena. */
    bool (*parse)(const char *text, void *field, struct arena *arena, struct failure *failure);
    bool (*parse_entry)(struct property entry, void *item, struct failure *failure);
};

/* What a table's `check` may ask and say about the struct that was just filled. */
struct option_scope;

struct option_table {
    const struct option *rows;
    size_t count;

    /* Optional, for what spans rows. Called if each row was read without an error, and may change
     * `target`. */
    void (*check)(void *target, struct option_scope *scope);
};

#define OPTION_FIELD(type, member) \
    .offset = offsetof(type, member), .size = sizeof(((type *)NULL)->member)
#define OPTION_ARRAY(type, member, count)                              \
    OPTION_FIELD(type, member), .count_offset = offsetof(type, count), \
                                .item_size = sizeof(*((type *)NULL)->member)
#define OPTION_INHERIT(type, member) .inherits = true, .defaults_offset = offsetof(type, member)
#define OPTION_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Whether the user set this row, named as in the table being checked. Inheriting does not count. */
bool option_given(const struct option_scope *scope, const char *name);

/* Reports "FILE:LINE: NAME: ...", at the place where that row was set. `name` may be "". */
PRINTF_LIKE(3)
void option_error(struct option_scope *scope, const char *name, const char *format, ...);

/* Reports "this needs WHAT" for a row that is given, unless `is_met`. */
void option_require(struct option_scope *scope, const char *name, bool is_met, const char *what);

/* The arena of the settings being made. */
struct arena *option_arena(struct option_scope *scope);

/* An environment variable; NULL when it is unset or empty. */
const char *option_variable(const struct option_scope *scope, const char *name);

/* False when the files that the configuration names are not expected to be here. */
bool option_reads_files(const struct option_scope *scope);

/* Each a `parse`: for HOST:PORT, and for a HOST[:PORT] that can be dialled. */
bool option_parse_address(const char *text, void *field, struct arena *arena,
                          struct failure *failure);
bool option_parse_advertised(const char *text, void *field, struct arena *arena,
                             struct failure *failure);

/* A `parse` for a principal, with or without "User:". */
bool option_parse_principal(const char *text, void *field, struct arena *arena,
                            struct failure *failure);

extern const struct option_table settings_options; /* struct settings, with all the tables below */
extern const struct option_table location_options; /* struct settings: where holdfast is found */
extern const struct option_table upstream_options; /* struct settings */
extern const struct option_table store_options;    /* struct store_settings */
extern const struct option_table policy_options;   /* struct policy_settings */
extern const struct option_table fleet_options;    /* struct fleet_settings */
extern const struct option_table gate_options;     /* struct gate_settings */
extern const struct option_table consumer_options; /* struct consumer_settings */
extern const struct option_table queue_options;    /* struct queue_settings */
extern const struct option_table queue_behaviour_options; /* struct queue_rule */
