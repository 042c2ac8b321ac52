/*
 * topic_list: the list of topics and their partitions that Fetch, ListOffsets, OffsetCommit and
 * OffsetFetch all carry.
 *
 * Their responses repeat the request's list, so one list serves both: a decoder fills in what was
 * asked, the caller adds the outcome, and an encoder writes it back.
 */
#pragma once

#include "base/wire/metadata.h"
#include "base/wire/schema.h"

struct fetch_response_aborted {
    int64_t producer_id;
    int64_t first_offset;
};

struct partition_entry {
    int32_t index;
    int32_t current_leader_epoch; /* Fetch and OffsetForLeaderEpoch */
    int64_t offset;               /* to fetch from, to commit, or that was found */
    int32_t max_bytes;            /* Fetch */
    int32_t leader_epoch;         /* OffsetForLeaderEpoch: asked for, or found */
    struct slice metadata;        /* commits; may be null */

    int16_t error_code;
    int64_t timestamp_ms;   /* ListOffsets: asked for, or of the record that was found */
    int64_t high_watermark; /* Fetch, like the rest */
    int64_t last_stable_offset;
    int64_t log_start_offset;
    struct fetch_response_aborted *aborted_transactions;
    size_t aborted_count;
    struct slice records;              /* as received */
    struct byte_source served_records; /* to send */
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

/* clang-format off */
/* The `fields` of a topic_list. Topics are given by id from `id_version` on (-1: always). The
 * rest are the type and the rows of the partitions. A null list is read as an empty one. */
#define TOPIC_LIST(id_version, partitions_type, ...) FIELDS( \
    {TYPE_WIRE, MEMBER(topic_list, wire)}, \
    {TYPE_STRUCTS, ARRAY(topic_list, topics, topic_count), .null_is_empty = true, FIELDS( \
        {TYPE_WIRE, MEMBER(topic_entry, wire)}, \
        {TYPE_STRING, MEMBER(topic_entry, ref.name), .before = (id_version)}, \
        {TYPE_UUID, MEMBER(topic_entry, ref.id), .since = (id_version)}, \
        {partitions_type, ARRAY(topic_entry, partitions, partition_count), FIELDS(__VA_ARGS__)})})
/* clang-format on */

/* Gives every partition this error, unless it is ERROR_NONE. */
void topic_list_fail(struct topic_list *list, int16_t error_code);

/* `error_code` unless it is ERROR_NONE, and then the first error of a partition. */
int16_t topic_list_first_error(const struct topic_list *list, int16_t error_code);

/* A list's partitions, sorted by their topics' names and their indexes. It points into the list. */
struct partition_lookup {
    struct partition_lookup_row *rows;
    size_t count;
};

struct partition_lookup partition_lookup_of(const struct topic_list *list, struct arena *arena);

/* NULL if the list lacks it. */
const struct partition_entry *partition_lookup_find(struct partition_lookup lookup,
                                                    struct slice topic, int32_t index);

/* Reads an array of strings as topics' names. A null array gives NULL. */
struct topic_ref *topic_names_read(struct reader *r, struct arena *arena, size_t *count);
