/*
 * topic_list: the list of topics and their partitions that Fetch, ListOffsets, OffsetCommit and
 * OffsetFetch all carry.
 *
 * Their responses repeat the request's list, so one list serves both: a decoder fills in what was
 * asked, the caller adds the outcome, and an encoder writes it back.
 */
#pragma once

#include "base/wire/metadata.h"

struct partition_entry {
    int32_t index;
    int64_t offset;        /* to fetch from, to commit, or that was found */
    int32_t max_bytes;     /* Fetch */
    struct slice metadata; /* commits; may be null */

    int16_t error_code;
    int64_t timestamp_ms;   /* ListOffsets: of the record that was found */
    int64_t high_watermark; /* Fetch, like the next */
    struct slice records;
};

struct topic_entry {
    struct topic_ref ref;
    struct partition_entry *partitions;
    size_t partition_count;
    struct slice wire; /* all of the entry, in the message that it was read from */
};

struct topic_list {
    struct topic_entry *topics;
    size_t topic_count;
    struct slice wire; /* the same, with the count */
};

/* How one message lays its list out. Each function handles all of a partition but its index. */
struct partition_format {
    int16_t topic_id_version; /* from here on, topics are given by id */
    void (*read)(struct reader *r, int16_t version, struct partition_entry *p);
    void (*write)(struct writer *w, int16_t version, const struct partition_entry *p);
};

/* A null list is read as an empty one. */
void topic_list_read(struct reader *r, int16_t version, const struct partition_format *format,
                     struct arena *arena, struct topic_list *list);
void topic_list_write(struct writer *w, int16_t version, const struct partition_format *format,
                      const struct topic_list *list);

/* Gives every partition this error, unless it is ERROR_NONE. */
void topic_list_fail(struct topic_list *list, int16_t error_code);

/* `error_code` unless it is ERROR_NONE, and then the first error of a partition. */
int16_t topic_list_first_error(const struct topic_list *list, int16_t error_code);

/* Reads an array of strings as topics' names. A null array gives NULL. */
struct topic_ref *topic_names_read(struct reader *r, struct arena *arena, size_t *count);
