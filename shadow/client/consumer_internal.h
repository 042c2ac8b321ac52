/*
 * What the files of the consumer share.
 *
 *   consumer.c          the owner's side: starts and stops streams, and takes records
 *   consumer_stream.c   gives a stream the ranges that it needs, or asks for a fetch
 *   consumer_cache.c    keeps fetched ranges within the limit on memory
 *   consumer_router.c   the pool, and the thread that finds each partition's leader
 *   consumer_fetcher.c  a broker's two threads
 *   consumer_plan.c     what their next requests ask for
 *
 * A stream is one consumer's read of one partition. All streams of a partition share its leader,
 * and the ranges of offsets that were fetched from it.
 *
 * A broker reads a connection's next request only when it has answered the last, so each broker has
 * two. The long poll waits, in a fetch session, for records at the ends of partitions. The short
 * poll serves streams that have just started or are behind. It also waits at the end of a
 * partition, for 10 ms at a time, until the next long poll can take that over.
 *
 * Invariants  A partition's ranges are from its present leader and epoch, and go when those do.
 *             A stream takes a range that was fetched before it started only once the leader has
 *             shown that it still has that topic id and epoch. Committed records do not change
 *             while those last and the broker runs.
 * Threads     The pool's lock covers all that is not said to be one thread's. The functions here
 * are called with it.
 */
#pragma once

#include <pthread.h>

#include "base/hash.h"
#include "base/heap.h"
#include "base/list.h"
#include "shadow/client/consumer.h"
#include "shadow/client/fetch_conn.h"

enum poll_kind {
    POLL_SHORT,
    POLL_LONG,
    POLL_KINDS,
};

struct consumer_pool {
    const struct context *env;
    const struct client *client;
    struct metric *limit_hits;
    pthread_t router;

    pthread_mutex_t lock;
    pthread_cond_t routes_wanted;
    pthread_cond_t memory_freed;
    bool is_closing;
    uint64_t sequence; /* puts opens, starts, look-ups and fetches in one order */
    struct consumer_topic *topics;
    struct list_link unrouted; /* topics that have a stream which waits for a look-up */
    struct fetcher *fetchers;

    size_t limit_bytes;
    size_t held_bytes;       /* of all buffers, and of those that are being filled */
    size_t used_bytes;       /* of the buffers that consumers have yet to read */
    bool is_overdrawn;       /* a buffer that is being filled may pass the limit */
    struct heap unused;      /* the other buffers, by when they were fetched */
    struct list_link paused; /* consumers that hold ranges, the longest paused first */
    size_t paused_count;
};

/* It lasts while it has a partition. */
struct consumer_topic {
    char *name;
    struct consumer_partition **partitions; /* by index; NULL for one that has no stream */
    size_t capacity;
    size_t count;
    struct list_link unrouted;
    uint64_t lookup_ms; /* none before then */
    uint64_t pause_ms;
    UT_hash_handle hh;
};

/* It lasts while it has a stream, running or not. */
struct consumer_partition {
    struct consumer_topic *topic;
    int32_t index;
    struct list_link streams;
    size_t stream_count;

    struct fetcher *fetcher; /* NULL until its leader is known. The rest is about that leader. */
    struct list_link routed;
    uint64_t lookup_sequence; /* of the last look-up that named it */
    struct uuid topic_id;
    int32_t leader_epoch;
    int64_t log_start; /* the highest that it has named, like the next */
    int64_t stable_end;
    size_t growth; /* a byte of the last read took so many, decompressed; 0 before the first */
    struct list_link wanted[POLL_KINDS]; /* that poll's next plan is to look at it */
    struct poll_entry *entries[POLL_KINDS];

    struct fetched_range **ranges; /* the cached ones, by first offset */
    size_t range_count;
    size_t range_capacity;
};

/* One response, and what it was decompressed to. */
struct fetch_buffer {
    struct shared_arena *memory; /* which a queue may keep for longer, at its own expense */
    size_t bytes;
    uint64_t fetched_us;
    struct fetched_range *ranges;
    size_t cached_count; /* of those */
    size_t users;
    struct heap_node unused;
};

/* What one response had of one partition. It lives in its buffer, and its batches never change. */
struct fetched_range {
    struct fetch_buffer *buffer;
    struct consumer_partition *partition; /* NULL unless it is cached there */
    uint64_t sequence;                    /* of its fetch */
    int64_t first_offset;
    int64_t next_offset;
    const struct log_batch *batches;
    struct log_passed passed; /* after them */
    size_t bytes;
    struct fetched_range *next;
};

enum stream_state {
    STREAM_STOPPED, /* by its owner, or by an event */
    STREAM_UNROUTED,
    STREAM_RUNNING,
};

struct consumer_stream {
    struct consumer *consumer;
    int32_t index; /* as its owner knows it */
    struct consumer_partition *partition;
    struct list_link sibling;
    struct list_link without_room;

    enum stream_state state;
    uint64_t run; /* counts stops. Unless it has paused, the owner may read it unlocked. */
    uint64_t start_sequence;
    int64_t offset;     /* after all that it has been given */
    bool is_confirmed;  /* since the start, the leader has shown that it has the offset */
    int64_t stable_end; /* no lower than it was at the start; or -1 */
    bool has_asked;     /* for a fetch, whose range it takes even if it has no room by then */
    bool has_told_end;

    struct log_passed passed; /* since its last item. The owner's. */
};

#define CONSUMER_EACH_STREAM(stream, of)                                                \
    for (struct consumer_stream * (stream) = consumer_stream_after(of, &(of)->streams); \
         (stream) != NULL; (stream) = consumer_stream_after(of, &(stream)->sibling))

static inline struct consumer_stream *
consumer_stream_after(const struct consumer_partition *partition, const struct list_link *link)
{
    return link->next != &partition->streams
               ? CONTAINER_OF(link->next, struct consumer_stream, sibling)
               : NULL;
}

/* What a stream has been given: records, and then perhaps an event. */
struct partition_data {
    struct consumer_stream *stream;
    uint64_t run;
    int32_t leader_epoch;
    struct fetched_range *range; /* or NULL */
    const struct log_batch *batches;
    int64_t first_offset;
    int64_t next_offset;
    enum consumer_event event; /* CONSUMER_RECORD for none */
    char *cause;
    bool is_read;
    struct partition_data *prev, *next;
};

struct consumer {
    struct consumer_pool *pool;
    char *topics[2]; /* the main topic, and the dead-letter topic */
    void (*wake)(void *context);
    void *context;
    uint64_t open_sequence;
    uint64_t plan_sequence; /* of the last short poll that was for it */

    struct partition_data *queued;
    size_t queued_bytes;
    size_t range_count;            /* queued or current */
    struct list_link without_room; /* streams that are to go on when it has some */
    bool is_paused;                /* only the owner writes it, and so may read it unlocked */
    struct list_link paused;

    /* The owner's, but for `current` while it has paused. */
    struct consumer_stream **streams; /* CONSUMER_DLQ first; NULL for one that never started */
    size_t stream_count;
    struct partition_data *current; /* that the last item borrows from */
    struct log_batch batch;         /* a copy, since taking records changes it */
    struct header_room headers;
};

/* A partition in a request that is under way, or in the session. Only its poll's thread writes it,
 * except to drop it. */
struct poll_entry {
    struct consumer_partition *partition; /* NULL once it is dropped */
    struct list_link dropped;
    struct fetch_conn_read read;
    bool is_probe; /* it is asked for only to confirm a stream */
    bool was_served;
    UT_hash_handle hh;
    uint8_t key[];
};

struct fetch_poll {
    struct fetcher *fetcher;
    enum poll_kind kind;
    pthread_t thread;
    pthread_cond_t has_work;
    struct list_link wanted;  /* partitions */
    struct list_link dropped; /* entries */
    bool is_fetching;

    /* Its own thread's. */
    struct fetch_conn *conn;
    struct poll_entry *entries;
    bool has_session;  /* which has all the entries */
    uint64_t sequence; /* of its fetch */
    struct decompressor decompressor;
    size_t filled_bytes; /* of the buffer that it is filling */
    size_t charged_bytes;
    bool may_overdraw;
};

/* It lasts until one of its connections is lost, or it has had no partition for a while. */
struct fetcher {
    struct consumer_pool *pool;
    struct address address;
    bool has_topic_ids;  /* its partitions do */
    bool uses_topic_ids; /* and so does the broker's Fetch. Fixed before the first. */
    int stop_fd;
    struct fetch_poll polls[POLL_KINDS];
    size_t started_count; /* of those, like the next two */
    size_t connected_count;
    size_t ended_count;
    bool is_retired;
    struct list_link partitions;
    uint64_t unrouted_ms; /* when the last one left */
    struct fetcher *next;
};

/* consumer_stream.c */

/* Gives a running stream what is cached for it, and asks for the rest. */
void consumer_stream_advance(struct consumer_stream *stream);
/* Gives it the range from its offset on, if it may take that. */
bool consumer_stream_offer(struct consumer_stream *stream, struct fetched_range *range);
void consumer_stream_end(struct consumer_stream *stream, enum consumer_event event,
                         const char *cause);
/* Whether it runs and its consumer has room. One that lacks room advances once there is some. */
bool consumer_stream_wants_more(struct consumer_stream *stream);
/* If not, it waits at the end of the log. */
bool consumer_stream_is_behind(const struct consumer_stream *stream);
/* Whether it may go by fetches that were made before its start. */
bool consumer_stream_trusts_earlier_fetches(const struct consumer_stream *stream);
/* Advances the streams that were without room. */
void consumer_use_room(struct consumer *consumer);
/* Lists a paused consumer that holds ranges, and no other. */
void consumer_update_paused(struct consumer *consumer);
/* Takes all ranges from a paused consumer, and breaks their streams. */
void consumer_take_back(struct consumer *consumer);
/* For data that is no longer queued. Takes NULL. */
void partition_data_free(struct partition_data *data);

/* consumer_cache.c */

/* Whether consumers have yet to read half of the pool's memory. */
bool consumer_cache_is_short(const struct consumer_pool *pool);
/* `most_bytes`, or less in a small pool. */
size_t consumer_cache_portion(const struct consumer_pool *pool, size_t most_bytes);
/* Adds to what the poll may fill. It may wait, and then lets the lock go. */
void consumer_cache_charge(struct fetch_poll *poll, size_t bytes);
/* Turns the poll's charge into a buffer, which takes the arena over and has one user. */
struct fetch_buffer *fetch_buffer_new(struct fetch_poll *poll, struct arena *arena);
void fetch_buffer_retain(struct consumer_pool *pool, struct fetch_buffer *buffer);
void fetch_buffer_release(struct consumer_pool *pool, struct fetch_buffer *buffer);
/* Whether a stream can enter the range at `offset`, and if so with which batch. */
bool fetched_range_enter(const struct fetched_range *range, int64_t offset,
                         const struct log_batch **batches);
void consumer_cache_add(struct consumer_pool *pool, struct consumer_partition *partition,
                        struct fetched_range *range);
/* A range that can be entered at `offset`, or NULL. */
struct fetched_range *consumer_cache_find(const struct consumer_partition *partition,
                                          int64_t offset);
void consumer_cache_clear(struct consumer_pool *pool, struct consumer_partition *partition);
/* Frees the unused buffers that are old, or past the limit. */
void consumer_cache_expire(struct consumer_pool *pool, uint64_t now_ms);

/* consumer_router.c */

void consumer_router_attach(struct consumer_stream *stream, const char *name, int32_t index);
void consumer_router_detach(struct consumer_stream *stream);
/* Runs a stream that has started, at once or after a look-up. */
void consumer_router_start(struct consumer_stream *stream);
/* Forgets the partition's leader, and breaks its running streams. */
void consumer_router_break(struct consumer_partition *partition, const char *cause);
/* Lets the lock go until the condition is signalled, or for that long. */
void consumer_pool_wait(struct consumer_pool *pool, pthread_cond_t *condition, uint64_t timeout_ms);

/* consumer_fetcher.c */

/* NULL without its threads. */
struct fetcher *fetcher_start(struct consumer_pool *pool, const struct address *address,
                              bool has_topic_ids);
/* Breaks its partitions, and makes its threads end. */
void fetcher_retire(struct fetcher *f, const char *cause);
/* Once its threads have ended. */
void fetcher_free(struct fetcher *f);

/* consumer_plan.c */

/* Sees to it that the stream's offset is fetched. */
void fetch_poll_ask(struct consumer_stream *stream);
/* Takes a partition out of the plans and the requests of its fetcher. */
void fetch_poll_leave(struct consumer_partition *partition);
/* Has the next plan of that kind look at the partition. */
void fetch_poll_review(struct consumer_partition *partition, enum poll_kind kind);
/* Returns whether there is anything to fetch. The request lives in `arena`. */
bool fetch_poll_plan(struct fetch_poll *poll, struct arena *arena,
                     struct fetch_conn_request *request);
/* The entry that a response is for, or NULL. Its own thread needs no lock for this. */
struct poll_entry *fetch_poll_find_entry(const struct fetch_poll *poll,
                                         const struct fetch_conn_read *read);
void fetch_poll_clear_entries(struct fetch_poll *poll);
