/*
 * table_internal: the engine's own structures. Only shadow/queue includes this.
 */
#pragma once

#include "base/hash.h"
#include "base/heap.h"
#include "base/random.h"
#include "shadow/queue/cache.h"
#include "shadow/queue/control_headers.h"
#include "shadow/queue/dead_letter_topics.h"
#include "shadow/queue/dedup.h"
#include "shadow/queue/entry_internal.h"
#include "shadow/queue/ingest.h"
#include "shadow/queue/left_letters_internal.h"
#include "shadow/queue/packed_internal.h"
#include "shadow/queue/pinned_batches.h"
#include "shadow/queue/rows.h"
#include "shadow/queue/slab.h"

enum {
    PAGE_OFFSETS = 512,
    SHORT_WAIT_MS = 5000, /* such waits have the first claim on the room for payloads */
    REFETCH_RECORDS = 16384,
    TABLE_ENTRY_BYTES = 160, /* an entry, with its share of the heaps and of free slots */
    KEY_CHAIN_BYTES = 96,
    CACHED_DEAD_LETTERS = PRIORITY_LEVELS, /* their list comes after one for each priority */
};

struct page {
    struct partition *partition;
    int64_t first_offset;
    struct queue_entry *entries; /* by offset. An empty page lives until its change is taken. */
    struct packed_array *packed; /* NULL for none */
    struct heap_node delayed_node, due_node;
    struct page *prev, *next;
    struct page *next_changed;
    bool is_changed;
    bool is_stored;
};

enum log_validation {
    VALIDATION_PASSED,
    VALIDATION_REREADING,       /* the stream has yet to show the last record */
    VALIDATION_NEEDS_LEADER,    /* this and the next two wait for the leader's facts */
    VALIDATION_RECORD_MISSING,  /* compacted away, or lost in a truncation */
    VALIDATION_RECORD_REPLACED, /* another record has its offset */
};

/* Identifies a record in a copy of its log, where its offset or its timestamp may differ. */
struct record_content {
    int64_t timestamp_ms;
    uint64_t fingerprint; /* of its key and value; 0 if unknown */
};

/* What a partition had yet to finish in a log that was replaced. See old_backlog.c. */
struct old_backlog {
    int64_t start_offset; /* these three are offsets of the old log */
    int64_t fetch_offset;
    int64_t end;
    uint64_t unfinished; /* records between the first two */
    int64_t first_ms;    /* the timestamps from the start offset to the end lie between these */
    int64_t last_ms;
    uint64_t last_fingerprint; /* 0 if unknown */
    uint64_t last_content;     /* the same */
    bool has_markers;

    int64_t new_end; /* as first seen, or QUEUE_NO_OFFSET */
    uint64_t read;   /* records of the new log */
    uint64_t found;  /* the offsets from the start offset on that those stand for */
    bool has_found_last_record;
};

struct partition {
    int32_t index;
    uint32_t generation; /* grows when its offsets come to mean another topic's */
    int64_t fetch_offset;
    int32_t leader_epoch;
    int64_t last_offset; /* of the last record read, or QUEUE_NO_OFFSET */
    uint64_t last_fingerprint;
    struct record_content last_content;
    /* How often the leader epoch must still be seen unchanged before a matching last record
     * validates the log below it. A last record with no predecessor may have come from another log
     * than the leader's facts did. */
    uint8_t epoch_checks_left;
    struct page *pages;              /* by offset */
    struct queue_entry *first_fresh; /* or NULL */
    size_t fresh_count;
    size_t unfinished;
    int64_t log_end; /* of what was committed, as last told while the fetch offset was below it */
    int64_t log_end_ms;              /* when it was first told */
    bool has_markers;                /* so not every offset is a record */
    struct old_backlog *old_backlog; /* or NULL */
    struct partition *next_changed;
    bool is_changed;

    enum log_validation validation;
    int32_t observed_epoch; /* becomes `leader_epoch` once the last record is seen */
    int64_t stream;         /* the next offset that it may yield, or QUEUE_NO_OFFSET */
    uint64_t markers;       /* offsets that it has passed since, which were never a job's */
    int64_t counted_to; /* gaps below this have been counted, though the fetch offset went back */
    uint64_t counted_markers; /* in the gap that has been counted above the last record */
    size_t skipped_bytes;     /* since it last yielded something useful */
    size_t refill_bytes;      /* since it last yielded something that was needed */

    int64_t retention_ms;    /* as last told */
    int64_t unchecked_delay; /* no delay from this offset on has been held against that */

    struct {
        size_t count;
        struct page *page; /* these two are of its first record */
        int64_t offset;
    } backlog;
    struct page *passed_page; /* near the stream, or NULL, like the next */
    struct queue_entry *passed_entry;

    struct queue_entry *cold[COLD_LISTS];
    struct queue_entry *wanted[REFETCH_REASON_COUNT];
    struct heap refetch;      /* all that are wanted */
    uint64_t next_refetch_ms; /* QUEUE_NEVER from a refetch's start until its end is noticed */
    bool is_lowest_next;      /* of the priorities, when a refetch cannot take them all */
};

/* What it takes to put a record back into the table. See tentative_accept.c. */
struct tentative_accept {
    struct queue_record_id id;
    int64_t timestamp_ms;
    struct history history;
    uint32_t delivery;
    uint16_t streak;
    struct key_chain *chain; /* or NULL */
};

/* The failures since the last success. See outage.c. Only `is_on` and `lasted_ms` are stored. */
struct outage {
    uint64_t streaks;        /* that have ended */
    uint64_t records;        /* that have failed for the first time in this one */
    uint32_t first_delivery; /* of the first of those */
    uint64_t failed_ms;
    uint64_t tolerance; /* fewer records than this start no outage, for a while */
    uint64_t tolerance_until_ms;

    bool is_on;
    uint64_t lasted_ms;
    uint64_t probe_ms;
    bool may_probe;
    bool probes_newest;
};

struct cache_state {
    struct queue_cache io; /* zeroed for none */
    size_t count;          /* of the payloads that it has */
    struct queue_entry *due[CACHED_DEAD_LETTERS + 1];
    struct queue_entry *loading;
    bool is_reading;
    size_t last_list;
    size_t losses;
    uint64_t wait_max_ms;  /* it is not for longer waits */
    uint64_t passed_bytes; /* that streams have passed and it has not taken, since that was set */
    uint64_t passed_records;
};

struct read_ahead {
    bool is_full;
    bool is_scanning;
    uint64_t scan_ms;    /* when a scan starts, or 0 */
    uint64_t deliveries; /* the queue's total when it became full */
};

struct throttle {
    uint64_t credit;
    uint64_t credited_ms;
    bool is_spent;
};

struct job_error {
    int64_t key[2]; /* its partition and offset */
    bool is_stored; /* those that are not are the newest */
    UT_hash_handle hh;
    size_t size;
    uint8_t text[];
};

struct queue_transaction {
    struct queue_marker marker;
    struct queue_entry *entries;
    bool is_excused; /* holdfast may be why it aborts */
    bool row_is_changed;
    bool row_is_stored;
    UT_hash_handle hh;
};

struct queue_consumer {
    struct queue *queue;
    void *owner;        /* NULL while it is absent */
    uint64_t worker_id; /* or 0 */
    struct queue_lease_shape shape;
    struct queue_entry *entries; /* oldest delivery first */
    size_t count;
    size_t bytes;
    size_t peak;              /* of `count`, during this lease */
    uint32_t isolation_limit; /* the lowest among its records since it last had none */
    uint64_t lease_start_ms;
    uint64_t oldest_since_ms;
    bool is_excused;
    bool has_tentative;
    struct tentative_accept tentative;
    bool row_is_changed; /* the row of its tentative accept */
    bool row_is_stored;
    uint64_t rejoin_by_ms; /* while it is absent */
    struct heap_node node;
    struct queue_consumer *prev, *next;
};

struct queue {
    struct queue_identity identity;
    struct queue_config config;
    uint64_t totals[QUEUE_TOTAL_COUNT];
    uint64_t replay_epoch;
    bool is_paused;
    int64_t unix_ms;
    uint64_t advanced_ms; /* as last given to queue_advance() */
    struct prng prng;

    struct partition **partitions; /* QUEUE_REDRIVE comes first, and is not counted */
    struct queue_redrive_source redrive;
    struct dlq_topics dlq_topics;
    bool dlq_topics_are_changed; /* then the head is, too */
    struct left_letters left;
    struct {
        struct job_error *by_record; /* oldest first */
        size_t bytes;
    } errors;
    /* Each record is its partition's last until the next is read, and most fingerprints are never
     * needed. So only ingest_update_fingerprint() computes this partition's. */
    struct partition *unfingerprinted;
    struct record_fingerprint_input fingerprint_input;
    int32_t partition_count;
    struct slabs slabs;
    struct pinned_batches pinned; /* of FRESH, HELD and PENDING entries only */
    size_t page_count;
    size_t unfinished;
    size_t dying;
    struct packed_state packed;
    struct cache_state cache;

    size_t blocked;
    struct key_chain *chains;
    struct {
        struct key_chain *unsaved; /* these wait for the next commit */
        struct key_chain *saving;  /* and these for the one under way */
        size_t count;
    } resting;
    struct dedup dedup;

    struct queue_entry *fresh[PRIORITY_LEVELS];
    struct queue_entry *retries[PRIORITY_LEVELS];
    struct queue_entry *suspects;
    struct queue_entry *dead;
    uint8_t top_priority;   /* no record has had a higher one */
    uint16_t priorities;    /* a bit for each that a record has had */
    uint8_t fairness_level; /* the priority that last went out of turn */
    struct heap waiting;
    struct heap delayed;
    size_t waiting_to_die;
    size_t ready_without_payload;
    size_t counts[ENTRY_STATE_COUNT];
    size_t bytes[ENTRY_STATE_COUNT];
    size_t retry_bytes[PRIORITY_LEVELS];
    struct read_ahead read_ahead;
    struct read_ahead blocked_ahead; /* the same for records that wait for their keys */

    struct queue_consumer *consumers;
    size_t consumer_count;
    struct queue_consumer *absent;          /* see tentative_accept.c; longest absent first */
    size_t finished_held;                   /* entries that are held, and in no page */
    struct queue_transaction *transactions; /* by their markers' ids */
    struct heap leases;
    struct outage outage;
    struct throttle throttle;
    bool has_new_work;
    bool has_refused; /* a consumer was given nothing although there was work */

    bool head_is_changed;
    struct partition *changed_partitions;
    struct page *changed_pages;
    struct queue_rows obsolete; /* deletions that come before all other changes */
};

/* table.c */

struct partition *table_partition(const struct queue *queue, int32_t index);
void table_add_partition(struct queue *queue, int32_t index, int64_t fetch_offset,
                         int32_t leader_epoch);
/* NULL if the id is of a dead-letter topic that is no longer read, or of no record. */
struct partition *table_partition_of(const struct queue *queue, struct queue_record_id id);
/* The entry that has the record, or NULL if it is finished. No packed record has had an id. */
struct queue_entry *table_find(const struct queue *queue, struct queue_record_id id);
/* The same, in a page that may be NULL. */
struct queue_entry *table_find_in_page(const struct page *page, int64_t offset);
/* Whether it is unfinished, with an entry or packed. */
bool table_has(const struct partition *partition, int64_t offset);

struct first_unfinished {
    int64_t offset; /* QUEUE_NO_OFFSET for none */
    int64_t timestamp_ms;
};

/* From that offset on, which no run may straddle. */
struct first_unfinished table_first_in_page(const struct page *page, int64_t from);
struct first_unfinished table_first(const struct partition *partition, int64_t from);
void table_count(struct queue *queue, enum queue_total total, uint64_t amount);
void table_touch_partition(struct queue *queue, struct partition *partition);
void table_touch(struct queue *queue, struct queue_entry *entry);
void table_touch_page(struct queue *queue, struct page *page);
/* It is made if need be. */
struct page *table_page_for(struct queue *queue, struct partition *partition, int64_t offset);
void table_free_page(struct queue *queue, struct page *page);
/* Frees all partitions and entries, and records no change. */
void table_clear(struct queue *queue);

/* Adds an unlinked entry. That is quickest above all others of the partition. */
struct queue_entry *table_add(struct queue *queue, struct partition *partition, int64_t offset,
                              struct history history);
struct queue_entry *table_add_to_page(struct queue *queue, struct page *page, int64_t offset,
                                      struct history history);
/* Frees an entry, wherever it is. The caller counts it. */
void table_remove(struct queue *queue, struct queue_entry *entry);
/* The same for a held entry, which is freed only by a later table_remove(). */
void table_finish_held(struct queue *queue, struct queue_entry *entry);

/* runs.c */

/* Whether the queue's settings leave nothing to tell the records of a run apart. */
bool runs_are_allowed(const struct queue *queue);
/* Returns the entry of a run's first `count` records, which takes its place in every list. That is
 * `entry` if those are all. Otherwise `entry` follows it, and stands for the rest. */
struct queue_entry *runs_take(struct queue *queue, struct queue_entry *entry, uint32_t count);
/* Afterwards no run has records on both sides of the offset. */
void runs_split_at(struct queue *queue, struct partition *p, int64_t offset);

/* entry_state.c */

/* An entry's payload, consumer and cause may change only while it is unlinked. */
void table_unlink(struct queue *queue, struct queue_entry *entry);
void table_link(struct queue *queue, struct queue_entry *entry, enum entry_state state);
/* For an entry whose state has a list. */
struct queue_entry **table_list_of(struct queue *queue, const struct queue_entry *entry);
/* A record that `is_fresh` comes in log order, and may point into its pinned batch. */
void table_set_payload(struct queue *queue, struct queue_entry *entry, const struct record *fetched,
                       bool is_fresh);
/* To the cache, if that takes a payload with so long a wait. */
void table_drop_payload(struct queue *queue, struct queue_entry *entry, uint64_t wait_ms);
void table_note_priority(struct queue *queue, uint8_t priority);
void table_put_new(struct queue *queue, struct queue_entry *entry);
void table_put_delayed(struct queue *queue, struct queue_entry *entry, int64_t due_unix_ms);
void table_put_waiting(struct queue *queue, struct queue_entry *entry, uint64_t now_ms,
                       uint64_t delay_ms);
/* Links the entry into the state that its history calls for. */
void table_put_due(struct queue *queue, struct queue_entry *entry);
/* Whether that would leave it its payload. */
bool table_has_room_when_due(const struct queue *queue, const struct queue_entry *entry);
/* What is left of the room for payloads that is kept for one priority's retries. */
size_t table_room_of_priority(const struct queue *queue, size_t priority);
/* Returns a list of WANTED or LOADING entries to the state that they came from. */
void table_put_back(struct queue *queue, struct queue_entry *const *list, enum entry_state state);

/* Sends the entry on its way to the dead-letter topic, from any state but HELD. */
void table_dead_letter(struct queue *queue, struct queue_entry *entry, enum queue_cause cause);
/* For an entry with its payload, or a run's first record. If its time is up, counts it and removes
 * or dead-letters it. Also dead-letters a malformed entry, which a release that ignored such
 * headers may have stored. */
bool table_expire(struct queue *queue, struct queue_entry *entry);
enum refetch_reason table_refetch_reason(const struct queue_entry *entry);
size_t table_refetch_bytes(const struct queue *queue, enum refetch_reason reason);
size_t table_held_bytes(const struct queue *queue);

/* acknowledge.c */

/* Takes a held entry from its consumer, whose worker has got past it. It is then unlinked. */
void acknowledge_settle(struct queue_consumer *consumer, struct queue_entry *entry,
                        uint64_t now_ms);
/* For an unlinked entry, or a PENDING one. */
void acknowledge_apply(struct queue *queue, struct queue_entry *entry, enum queue_ack_type ack_type,
                       uint64_t now_ms);
/* The entries of a transaction that has aborted. */
void acknowledge_abort(struct queue *queue, struct queue_entry *const *list, bool blames,
                       uint64_t now_ms);

/* delivery.c */

/* A consumer that was given nothing may now get something. */
void delivery_reconsider(struct queue *queue);

/* transaction.c */

struct queue_transaction *transaction_for(struct queue *queue, struct queue_marker marker);
/* Takes an unlinked entry. */
void transaction_add(struct queue *queue, struct queue_transaction *transaction,
                     struct queue_entry *entry, enum queue_ack_type ack_type);
/* For table_clear(), once their entries are freed. */
void transaction_clear(struct queue *queue);

/* queue.c */

/* For so many new records, and for the entry of a packed one. A run may come to be split. */
bool table_has_room_for(const struct queue *queue, size_t count);
bool table_has_room_to_unpack(const struct queue *queue);
/* So many entries may always come from packed records. */
size_t table_spare_entries(const struct queue *queue);

/* lease_expiry.c */

void lease_restart(struct queue_consumer *consumer, uint64_t now_ms);
/* After a change to the consumer's `peak` or `lease_start_ms`. */
void lease_schedule_expiry(struct queue_consumer *consumer);

/* tentative_accept.c */

void tentative_remember(struct queue_consumer *consumer, struct queue_entry *entry);
void tentative_forget(struct queue_consumer *consumer);
/* These two are for whichever consumer has such a record. */
void tentative_forget_range(struct queue *queue, struct queue_record_id first, int64_t last);
void tentative_forget_from(struct queue *queue, const struct partition *p, int64_t offset);
/* The record as an unlinked entry without its payload, or NULL if there is none. */
struct queue_entry *tentative_reopen(struct queue_consumer *consumer);
/* Takes over a consumer that has left with a tentative accept. */
void tentative_await_worker(struct queue_consumer *consumer, uint64_t now_ms);
void tentative_restore(struct queue *queue, uint64_t worker_id, struct tentative_accept accept,
                       uint64_t key_hash, uint64_t now_ms);
/* Returns when to call again. */
uint64_t tentative_advance(struct queue *queue, uint64_t now_ms);
/* For table_clear(). */
void tentative_clear(struct queue *queue);

/* outage.c */

/* Returns whether the outage excuses this failure. */
bool outage_note_failure(struct queue *queue, struct queue_entry *entry, uint64_t now_ms);
void outage_note_success(struct queue *queue, uint32_t delivery, bool had_failed, uint64_t now_ms);
/* While the entry is still in its list. */
void outage_note_delivery(struct queue *queue, const struct queue_entry *entry, uint64_t now_ms);
bool outage_excuses_failures(const struct queue *queue);
/* The least wait after a failure that was excused. */
uint64_t outage_wait_ms(const struct queue *queue);
bool outage_allows_delivery(const struct queue *queue);
/* The record that is to be the next probe out of turn, or NULL. */
struct queue_entry *outage_far_probe(const struct queue *queue);
/* Returns when to call again. */
uint64_t outage_advance(struct queue *queue, uint64_t now_ms);

/* throttle.c */

bool throttle_is_full(const struct queue *queue);
/* Whether it holds its even share of max_in_flight, so that the rest is for the others. */
bool throttle_exceeds_share(const struct queue_consumer *consumer);
void throttle_note_delivery(struct queue *queue);
/* Returns when to call again. */
uint64_t throttle_advance(struct queue *queue, uint64_t now_ms);

/* job_errors.c */

struct job_error *job_errors_add(struct queue *queue, int32_t partition, int64_t offset,
                                 struct slice text);
/* While the entry is still in its page. */
void job_errors_forget(struct queue *queue, const struct queue_entry *entry);
void job_errors_clear(struct queue *queue);

/* filter.c */

/* The record that a worker would get. False for another queue's dead letter. */
MUST_USE bool filter_unwrap(const struct queue *queue, const struct record *fetched,
                            struct record *out);
void filter_offer(struct queue *queue, struct partition *partition, const struct record *fetched);
void filter_trim_ids(struct queue *queue);
void filter_forget_ids(struct queue *queue);

/* key_order.c */

/* 0 for a record that is not ordered. */
uint64_t key_order_hash(const struct queue *queue, struct slice key);
uint64_t key_order_hash_of(const struct key_chain *chain);
/* These three take an unlinked entry. The last also takes a held one. */
void key_order_add(struct queue *queue, struct queue_entry *entry, uint64_t hash);
void key_order_add_first(struct queue *queue, struct queue_entry *entry, struct key_chain *chain);
void key_order_remove(struct queue *queue, struct queue_entry *entry);
/* Puts a loaded, unlinked entry before the others of its key. False if one has that place for good.
 */
MUST_USE bool key_order_move_first(struct queue *queue, struct queue_entry *entry);
/* Keeps the entry's chain, if it has one, for the consumer's tentative accept. */
struct key_chain *key_order_pin(struct queue_entry *entry, struct queue_consumer *consumer);
/* NULL if the key is not ordered, or is pinned already. */
struct key_chain *key_order_pin_hash(struct queue *queue, uint64_t hash,
                                     struct queue_consumer *consumer);
/* These take a pinned chain, or NULL. The first two release it too. */
void key_order_unpin(struct queue *queue, struct key_chain *chain);
void key_order_move_pin(struct queue *queue, struct key_chain *chain,
                        struct queue_consumer *consumer);
void key_order_hold_back(struct queue *queue, struct key_chain *chain);
void key_order_release(struct queue *queue, struct key_chain *chain);
/* The consumer whose tentative accept is of this entry's key, or NULL. */
struct queue_consumer *key_order_pinned_by(const struct queue_entry *entry);
/* The first unfinished record of this one's key. */
const struct queue_entry *key_order_first(const struct queue_entry *entry);
void key_order_begin_commit(struct queue *queue);
void key_order_clear(struct queue *queue);
size_t key_order_memory_bytes(const struct queue *queue);

/* old_backlog.c */

/* What the partition has yet to finish from that offset on, as its log is replaced. NULL for
 * nothing. If an earlier backlog is still being looked for, the two overlap, and the larger stays.
 */
struct old_backlog *old_backlog_take(struct queue *queue, struct partition *p, int64_t from);
/* A record of the new log that is read for the first time. */
void old_backlog_compare(struct old_backlog *old, const struct record *fetched);
/* Once the new log has been read far enough, counts what it lacks as gone. */
void old_backlog_check(struct queue *queue, struct partition *p);
/* Counts what has not been found as gone, and frees it. Takes NULL. */
void old_backlog_close(struct queue *queue, struct old_backlog *old);

/* rows.c */

void rows_forget_ids(struct queue *queue, uint64_t chunk_number);
/* Before they are freed. */
void rows_forget_consumer(const struct queue_consumer *consumer);
void rows_forget_transaction(struct queue *queue, const struct queue_transaction *transaction);
void rows_forget_error(struct queue *queue, const struct job_error *error);

/* refetch.c */

/* Returns when to call again. */
uint64_t refetch_plan(struct queue *queue, struct partition *p, uint64_t now_ms);

/* cache.c */

uint32_t cache_put(struct queue *queue, const struct record *record, uint64_t wait_ms);
/* Clears the location, which may be QUEUE_NOT_CACHED already. */
void cache_drop(struct queue *queue, uint32_t *location);
/* Drops the payloads of the records in a delay or a back-off, or of all. */
void cache_forget(struct queue *queue, bool also_due);

/* cache_refill.c */

/* A record that the stream has no need of. Returns whether the stream is still worth reading. */
bool cache_refill_in_passing(struct queue *queue, struct partition *p,
                             const struct record *fetched);
/* A record below the fetch offset. Returns whether the cache took it. */
bool cache_refill(struct queue *queue, struct partition *p, const struct record *fetched);

/* read_ahead.c */

/* Whether there is room for a record at the fetch offset, and for one of a backlog. */
bool read_ahead_takes_new(const struct queue *queue, bool may_scan);
bool read_ahead_takes_backlog(const struct queue *queue);
/* Whether the stream is to go back for the backlog, once there is room. */
bool read_ahead_needs_backlog(const struct queue *queue, const struct partition *p);
/* Whether a new record that is blocked keeps its payload. This also decides when reading waits. */
bool read_ahead_keeps_blocked(struct queue *queue, const struct record *record);
/* After a record may have become FRESH. */
void read_ahead_note_fresh(struct queue *queue);
/* Returns when to call again. */
uint64_t read_ahead_plan(struct queue *queue, uint64_t now_ms);
/* In a scan: adds a new record to the backlog, unless it is delayed or goes before others. */
bool read_ahead_defer(struct queue *queue, struct partition *p, const struct record *record);
/* In a scan: moves that priority's FRESH records, in order, to where its retries wait. */
void read_ahead_make_room(struct queue *queue, uint8_t priority);
/* The stream has come to the backlog's first record. */
void read_ahead_take_backlog(struct queue *queue, struct partition *p,
                             const struct record *fetched);
/* The log has nothing from the stream's position up to `offset`. */
void read_ahead_step_over(struct queue *queue, struct partition *p, int64_t offset);

/* ingest.c */

/* Returns when to call again. */
uint64_t ingest_plan(struct queue *queue, uint64_t now_ms);
/* Moves the fetch offset past the record, which becomes the partition's last. */
void ingest_note_read(struct queue *queue, struct partition *p, const struct record *fetched);
/* Call before any use of a `last_fingerprint`. */
void ingest_update_fingerprint(struct queue *queue);
void ingest_adopt_epoch(struct queue *queue, struct partition *p);
