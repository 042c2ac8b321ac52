/*
 * What the accumulator's files share:
 *
 *     accumulator          producers, partitions and connections, and adding to them
 *     accumulator_drain    what a connection may send, and whether it may add more
 *     accumulator_retry    what becomes of batches after a failure
 *
 * The functions here need the lock.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/wire/errors.h"
#include "base/wire/records/batch_merger.h"
#include "proxy/relay/accumulator.h"

struct accumulator {
    pthread_mutex_t lock;
    struct budget *budget;
    struct metric *records;
    struct accumulator_hooks hooks;
    atomic_size_t bytes; /* of everything below, and of the requests */
    struct kept_producer *producers;
    struct list_link waiting; /* the partitions that have batches */
    uint64_t conns_opened;
    uint64_t conns_lost; /* with batches in flight */
    uint64_t small_requests_until_ms;
};

/* It lasts while it has a connection or a partition. */
struct kept_producer {
    UT_hash_handle hh;
    struct accumulator *accumulator;
    struct producer_identity identity;
    struct kept_partition *partitions;
    struct list_link closing; /* connections, oldest first */
    size_t conn_count;
    uint8_t key[]; /* holds the identity's texts too */
};

/* It lasts while it has a batch or a link. */
struct kept_partition {
    UT_hash_handle hh;
    struct list_link waiting;
    struct kept_producer *producer;
    struct topic_ref topic;
    char *name; /* of a topic that is known by its id, once it has had an error */
    int32_t index;

    struct kept_batch *first;
    struct kept_batch *last;
    size_t bytes;
    uint64_t appended; /* batches, ever */
    uint64_t removed;
    size_t unauthorized; /* batches */
    size_t merge_bytes_max;
    size_t merge_count_max;

    size_t link_count;
    size_t sender_count; /* clients' links that are expected to send it */
    bool has_own_link;
    bool is_in_flight;
    bool has_expired_batches; /* which the sweep gives up once none is in flight */
    size_t in_flight_bytes;   /* of the whole request */

    int16_t error_code; /* of the last try */
    char *cause;
    uint64_t backoff_ms;
    uint64_t retry_ms;     /* when to try the same broker again */
    uint64_t own_retry_ms; /* when to open another connection of holdfast's own */
    uint64_t unknown_since_ms;
    uint64_t conns_lost; /* the accumulator's count, after the last that had this partition */
    int32_t leader_id;
    uint8_t key[];
};

/* A connection's use of a partition. */
struct partition_link {
    UT_hash_handle hh;
    struct list_link active; /* until it has seen the partition empty */
    struct kept_partition *partition;
    uint64_t appended; /* the partition's count after this connection's last batch */
    uint64_t used_ms;
    uint64_t authorized_until_ms;
    uint64_t misdirected_ms; /* when its broker last said that it is not the leader; or 0 */
    bool is_counted;         /* in sender_count */
};

struct accumulator_conn {
    struct kept_producer *producer;
    uint64_t id;
    struct partition_link *links;
    struct list_link active;
    struct list_link closing;
    struct accumulator_status status;
    size_t held_bytes; /* in its active partitions */
    uint64_t pruned_ms;
    uint64_t conns_lost; /* the accumulator's count, when this one was last known to work */
    bool is_own;
    bool is_disconnected;
};

struct accumulator_conn *accumulator_conn_new(struct kept_producer *producer, bool is_own);
bool accumulator_conn_is_full(const struct accumulator_conn *conn);

/* Finds or makes the link, and makes it active. */
struct partition_link *partition_link_use(struct accumulator_conn *conn, struct kept_partition *p,
                                          uint64_t now_ms);
void partition_link_free(struct accumulator_conn *conn, struct partition_link *link);

/* Call after a change to whether the link is active, misdirected or disconnected. */
void partition_link_recount(const struct accumulator_conn *conn, struct partition_link *link);

/* Takes batches off the front, and returns them as a list. */
struct kept_batch *kept_partition_remove(struct kept_partition *p, size_t count);

/* Moves all batches to the same producer's partition under the topic's name, in place of its id. */
void kept_partition_move_to_name(struct kept_partition *p);

size_t kept_batches_count_records(const struct kept_batch *list);

/* Releases their requests. */
void kept_batches_free(struct accumulator *a, struct kept_batch *list);

/* Frees the partition, and its producer, if nothing keeps them. */
void kept_partition_tidy(struct kept_partition *p);

/* One that fails holds more, to spare its producer the wait. */
static inline bool kept_partition_is_ahead(const struct kept_partition *p)
{
    return p->error_code == ERROR_NONE && p->bytes >= (size_t)3 * MERGED_BYTES_MAX;
}

static inline bool accumulator_conn_may_send(const struct accumulator_conn *conn,
                                             const struct kept_batch *batch)
{
    return batch->is_authorized || batch->origin == conn->id ||
           (conn->producer->identity.login == LOGIN_NAMED && !conn->is_own);
}

static inline struct partition_link *active_link(struct list_link *active)
{
    return CONTAINER_OF(active, struct partition_link, active);
}
