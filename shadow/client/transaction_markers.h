/*
 * transaction_markers: shows whether another client's Kafka transaction has committed.
 *
 * A marker is an offset commit of holdfast's own, which it adds to that transaction. Kafka makes it
 * visible if and only if the transaction commits, and until then calls its offset unstable. Its
 * offset is -1, which lag monitors take for none, and its metadata is its sequence number.
 *
 * Each id has a group of its own. The group's name has the hash code of the worker's group, so
 * Kafka keeps both in one partition of __consumer_offsets. A client that commits its group's
 * offsets has added that partition to its transaction already, so the marker needs no
 * AddOffsetsToTxn.
 *
 * Threads  As client.h. The calls take five seconds at most.
 */
#pragma once

#include "shadow/client/client.h"

/* Where the markers of one queue are. */
struct marker_place {
    const char *group; /* the workers' */
    const char *topic;
    struct address coordinator; /* as last found; zeroed if it is not known */
};

struct marker_producer {
    struct slice transactional_id;
    int64_t id;
    int16_t epoch;
    int16_t version; /* of its own TxnOffsetCommit, which tells its transaction protocol */
};

enum marker_state {
    MARKER_UNKNOWN, /* the coordinator did not say */
    MARKER_OPEN,
    MARKER_COMMITTED,
    MARKER_ABORTED,
};

struct marker_query {
    uint64_t id;
    uint64_t sequence;
    enum marker_state state;
};

enum {
    MARKER_GROUP_SIZE = 40
};

/* Returns false if the name has more than letters, digits and dots. */
bool marker_group_name(const char *group, uint64_t id, char name[MARKER_GROUP_SIZE]);
/* A random one, whose group has a plain name. */
uint64_t marker_new_id(const char *group);

struct marker_write {
    struct marker_producer producer;
    uint64_t id;
    uint64_t sequence;

    int16_t error_code;
    bool may_land_later; /* a request for it may still be on its way, so the id is spent */
};

/* Succeeds also with an `error_code`. */
MUST_USE bool marker_write(const struct client *client, struct marker_place *place,
                           struct marker_write *write, struct failure *failure);

/* Sets each one's state. Returns false if any is left unknown. */
MUST_USE bool markers_read(const struct client *client, struct marker_place *place,
                           struct marker_query *queries, size_t count, struct failure *failure);
