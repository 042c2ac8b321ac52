/*
 * queue_instance: one queue with all its I/O. Only shadow/runner includes this.
 *
 * An event only changes an instance's state and schedules it. Its next step looks at that state,
 * starts what is missing and calls the front ends. So no callback nests in another.
 *
 *     load.c              the cluster and the store -> a queue
 *     start_position.c    where a new queue begins
 *     admission.c         whether the policy lets it begin
 *     quotas.c            the cluster's byte rates for its workers
 *     abandoned.c         unloads a queue that has no workers
 *     retire.c            and one whose topic is gone
 *     group_config.c      a share group's own settings at the broker
 *     reading.c           the log -> the queue
 *     cache_reads.c       the payload cache -> the queue
 *     handles.c           the queue -> the front ends
 *     transactions.c      workers' Kafka transactions -> the queue
 *     commit.c            the queue -> the store -> the mirror
 *     heartbeat.c         what stands in for those two while a queue is idle
 *     dead_letters.c      the queue -> the dead-letter topic
 *     log_check.c         is it still the same log?
 *     retention_check.c   what will the topic's retention delete?
 *     topic_lookup.c      asks the cluster those two, for all queues at once
 *     owner_epoch.c       does this instance still own the queue?
 *     commands.c          operators' commands
 *     summary.c           figures, metrics and alarms
 *     initial_lag.c       the backlog before a queue starts
 *
 * Invariants  Front ends are served only after a commit, and then its mirror, have been written.
 *             A queue is loaded only when no job of its predecessor is left, so a job that ends
 *             finds either the queue that started it or none.
 * Threads     The runner's. A job's `work` runs on another thread, and may use only the job, the
 *             instance's names, and the instance's `admin` or the runner's `store`.
 */
#pragma once

#include <pthread.h>

#include "base/executor.h"
#include "base/hash.h"
#include "base/heap.h"
#include "shadow/cache/payload_cache.h"
#include "shadow/client/consumer.h"
#include "shadow/client/producer.h"
#include "shadow/client/queue_admin.h"
#include "shadow/queue/ingest.h"
#include "shadow/queue/rows.h"
#include "shadow/runner/batcher.h"
#include "shadow/runner/log_size.h"
#include "shadow/runner/memory_share.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/queue_clock.h"
#include "shadow/runner/runner_row.h"
#include "shadow/runner/summary.h"
#include "shadow/runner/transactions_internal.h"

#define QUEUE_NAMESPACE_PREFIX "queue/"
#define RESTART_CHECK_CAUSE \
    "reading waits until the cluster can be reached and compared with the ledger"

enum {
    CLUSTER_EXECUTORS = 4,
    GAUGES_MAX = 40,
    ABANDONED_MAX = 10000,
};

struct heartbeat {
    struct batcher versions;
    struct batcher writes;
    uint64_t due_ms;
    char topic[256]; /* of the last attempt */
    bool has_failed;
    struct mirror_metadata last; /* that succeeded */
    int64_t unbroken_since_ms;   /* on the wall clock */
};

struct quotas {
    struct quota_table table;
    uint64_t due_ms; /* UINT64_MAX while they are being read */
    uint64_t warn_ms;
    bool has_failed;
};

struct runner {
    const struct context *env;
    const struct client *client;
    struct gate *gate;                             /* or NULL */
    struct owner_epoch_source ownership;           /* zeroed unless the store is shared */
    char store_ids[2][MIRROR_METADATA_STORE_SIZE]; /* of that store and its predecessor */
    const struct settings *settings;
    struct executor *executor;     /* the runner's thread */
    atomic_bool has_client_events; /* a Kafka consumer or a producer has an event */
    atomic_bool is_stopping;
    atomic_bool awaits_settings;
    bool has_stopped;               /* the executors run no more jobs */
    _Atomic uint64_t stop_began_ms; /* on the system's monotonic clock */

    struct queue_clock time;
    struct heap timers;
    struct runner_timer *discovery; /* of the queues that the store has */
    atomic_bool is_discovered;
    struct initial_lags *initial_lags; /* NULL until the start */

    struct executor *store_executor;
    struct store *store; /* or NULL */
    struct batcher commits;
    struct heartbeat heartbeat;
    struct quotas quotas;
    struct executor *cluster_executors[CLUSTER_EXECUTORS];
    size_t executor_turn;
    size_t jobs;
    struct executor *dlq_executor; /* for slow calls that no queue may wait behind */
    struct dlq_producers *producers;
    struct batchers batchers;
    struct topic_lookups *lookups;
    struct batcher group_configs;
    struct cache_file *cache_file;
    struct payload_cache *cache;

    pthread_mutex_t wake_lock; /* for the next, and for the instances' part in it */
    struct queue_instance *woken;

    pthread_mutex_t lock; /* for changes to the next two, and to the instances' summaries */
    struct queue_instance *instances;
    struct queue_instance *groups; /* one instance of each, by its group */
    struct queue_instance *scheduled;
    size_t loaded_count;
    uint64_t background_load_ms;      /* the last turn given to a load that nobody waits for */
    struct memory_use memory;         /* of all queues */
    struct consumer_pool *fetch_pool; /* NULL until the start */
};

/* The runner's side of one partition. */
struct partition_io {
    bool is_running;
    bool has_reported_epoch;
    uint64_t breaks;   /* of its streams, since one last yielded a record or the end */
    uint64_t retry_ms; /* after an error, when the stream may start again */
    int64_t stuck_at;  /* the offset of that error, or QUEUE_NO_OFFSET */
    bool has_leader;   /* the last log check got the next three from it */
    int64_t log_start; /* as last seen */
    int64_t high_watermark;
    int64_t last_stable_offset; /* below the high watermark while a transaction is open */
    uint64_t open_since_ms;     /* since when it has stayed there */
    int64_t mirrored_offset;    /* as last written, like the next */
    int32_t mirrored_epoch;
    struct log_size *size; /* NULL until something has been read */
};

struct shown_partition;

struct queue_instance {
    struct runner *runner;
    char *group;
    char *topic;
    char *store_namespace;
    char *dlq_topic;                /* the one that QUEUE_REDRIVE reads */
    UT_hash_handle hh;              /* by store_namespace */
    UT_hash_handle group_hh;        /* in `groups`, if it stands for its group there */
    struct queue_instance *sibling; /* a ring of the group's queue instances */
    struct queue_instance *scheduled_prev, *scheduled_next;
    struct queue_instance *woken_prev, *woken_next; /* the first is NULL unless it is woken */
    bool is_scheduled;
    struct runner_timer *timer;
    uint64_t wake_ms;
    struct executor *executor;
    struct queue_admin *admin; /* acts as the mirror's group */
    size_t jobs;

    struct queue *queue;             /* NULL while it is down or unloaded */
    bool is_stored;                  /* the instance then stays, even with no handle */
    const struct settings *settings; /* which `rule` points into */
    const struct queue_rule *rule;
    struct partition_io *partition_states; /* QUEUE_REDRIVE first */
    uint64_t load_ms;
    uint64_t load_turn_ms; /* 0 until it has been given one */
    unsigned failed_loads;
    struct runner_row row; /* as last loaded, with the changes since */
    bool row_is_changed;
    struct payload_cache_user cache;

    struct {
        bool has_run;      /* so it is not new, whatever becomes of its store and its mirror */
        bool is_settled;   /* the last look at the cluster left nothing to ask a worker */
        bool lacks_choice; /* the last load found it new, and could not tell where to start */
        uint64_t asked_ms;
        struct queue_start by_worker;
        struct uuid topic_id; /* these three are of the first look */
        int64_t *ends;
        size_t end_count;
    } start;

    struct {
        char *principal; /* of its workers, the one that the policy allows most; or NULL */
        bool is_known;
    } admission;

    struct {
        bool is_down; /* since a load last succeeded, or its first worker came */
        uint64_t since_ms;
        bool is_refused; /* by each attempt since `refused_ms` */
        uint64_t refused_ms;
        bool may_end_alone; /* the refusal that is being reported */
        enum runner_trouble trouble;
    } down;

    struct {
        uint64_t since_ms;  /* when it was last in use */
        uint64_t loaded_ms; /* when it was loaded, if it was abandoned by then */
        bool is_unloaded;   /* the rest is for such a queue */
        bool is_retired;
        uint64_t check_ms;
        uint64_t reload_ms;
        struct uuid topic_id;
        struct shown_partition *partitions;
        size_t partition_count;
        int64_t oldest_ms; /* of its oldest unfinished record, or when that was first noticed */
    } idle;

    struct {
        uint64_t epoch;
        bool is_elsewhere; /* its group is another instance's, or is about to be */
    } ownership;

    struct {
        struct runner_queue *all, *next_visited;
        struct runner_consumer *consumers;
        size_t consumer_count;
        size_t share_count; /* of the handles */
        struct runner_wait *waits;
        bool is_yielding; /* a worker was turned away for a topic of higher priority */
        unsigned credit;
        uint64_t served_ms;
    } handles;

    struct {
        struct property *values; /* NULL, or ended by a NULL name */
        struct arena arena;
        bool is_known; /* they have been read, or will not be soon */
        bool is_reading;
        bool has_warned;
        unsigned failures;
        uint64_t due_ms;
    } group_config;

    struct {
        struct store_version version;
        char store_id[MIRROR_METADATA_STORE_SIZE];
        uint64_t begun, durable; /* counts of commits */
        uint64_t begun_ms;
        uint64_t overdue_ms; /* in all: the queue's clock leaves it out */
        uint64_t generation; /* grows whenever the front ends must wait for a new mirror */
        uint64_t mirrored_generation;
        bool is_marked_serving;
        bool is_mirroring;
        bool is_mirror_behind;          /* a commit has begun since it was last written */
        uint64_t mirror_ms;             /* it is not written before; 0 has it written in any case */
        uint64_t refresh_ms;            /* when all of it is written again */
        struct mirror_metadata written; /* what this instance last wrote there */
        struct mirror_metadata predecessor; /* what the mirror had at the load */
        int64_t predecessor_heartbeat_ms;
        uint64_t predecessor_since_ms; /* since when those two have stayed the same */
        bool has_final_commit;
    } commit;

    struct {
        bool is_checking;
        uint64_t due_ms;
    } heartbeat;

    struct {
        struct consumer *kafka_consumer; /* or NULL */
        size_t running;
        uint64_t wanted_ms; /* when the queue last wanted records */
        uint64_t cache_kept_up_ms;
    } reading;

    struct {
        bool is_running;
        bool is_unresolved; /* the last round could not validate a partition */
        bool counts_risk;   /* the round that is running does */
        uint64_t ended_ms;
        uint64_t retention_ms; /* when to count what is at risk again */
        uint64_t at_risk;
    } log_check;

    struct {
        struct dlq_write *writes;
        struct dlq_writer *writer;   /* dead_letters.c's */
        struct dlq_counter *counter; /* dead_letter_count.c's */
        uint64_t abandoned_until_ms; /* until then, a producer may still send abandoned writes */
    } dlq;

    struct {
        bool is_pending; /* the gate doubts the cluster: no reading, log check, mirror or dead
                            letter */
        bool is_late;
        uint64_t since_ms;
    } restart_check;

    struct transactions *transactions; /* or NULL */

    struct queue_command *commands; /* the first is running */
    bool is_being_removed;          /* by that command: nothing is loaded meanwhile */

    struct queue_summary summary;
    uint64_t summary_ms;
    struct memory_use memory;
    uint64_t reported_gone;
    struct metric *gauges[GAUGES_MAX];
};

/* The first member of a larger struct, which is freed after `done` unless that runs it again. */
struct job {
    struct executor_call call;
    struct runner *runner;
    struct queue_instance *instance; /* or NULL */
    bool (*work)(struct job *job);
    void (*done)(struct job *job);
    bool is_running;
    bool is_waiting; /* in a batcher, for the next batch */
    struct job *prev, *next;
    bool outlasts_stop; /* other jobs fail unstarted once the runner is stopping */
    bool ok;
    enum runner_error error_kind;
    struct failure failure;
    struct arena arena;
};

/* runner.c */

/* Any thread: the callback of the producers, whose context is the runner. */
void runner_wake(void *context);
/* Fails the dead letters that have yet to be written, which their queues then write again. */
void dlq_producers_cancel(struct runner *runner);
/* When something that was last done at `last_ms` is next due, at least a second later. All queues
 * get the same times, so that they share their requests. */
uint64_t runner_next_round_ms(uint64_t last_ms, uint64_t interval_ms);
/* How long the runner has been stopping. */
uint64_t runner_stopping_ms(struct runner *runner);

/* jobs.c */

void *job_new(struct runner *runner, struct queue_instance *instance, size_t size);
void job_run(struct job *job, struct executor *executor, bool (*work)(struct job *job),
             void (*done)(struct job *job));
/* For a job whose work is done by other means: it counts as running from the one to the other.
 * job_end() calls `done`. From within the job's own `done`, only job_end_later() may end it. */
void job_begin(struct job *job, void (*done)(struct job *job));
void job_end(struct job *job);
void job_end_later(struct job *job);
/* Sets `ok`, which is false if the job is to fail unstarted. */
MUST_USE bool job_may_work(struct job *job);
/* On the store's thread. A store that has failed is opened afresh. */
MUST_USE struct store *job_store(struct job *job);
MUST_USE bool job_check_store(struct job *job, enum store_result result);
/* On a cluster thread. Fails when holdfast may not see the topic, but not when there is none. */
MUST_USE bool job_describe(struct job *job, const char *topic, struct cluster_view *view);
/* The same verdict on a view of one topic that is at hand. */
MUST_USE bool job_check_view(struct job *job, struct cluster_view *view);
/* As queue_admin_find_offsets(), for one time. Returns NULL after a failure. A partition with no
 * leader is left out of the request and gets -1, or it would fail all partitions. */
int64_t *job_list_offsets(struct job *job, const struct topic_view *topic, size_t count,
                          int64_t time);
/* The same, for a job that has no queue instance. */
int64_t *job_list_offsets_with(struct job *job, struct queue_admin *admin,
                               const struct topic_view *topic, size_t count, int64_t time);
/* Returns false, having set the job's error kind and cause from the failed request. */
bool job_fail_request(struct job *job, const struct queue_admin *admin, const char *attempt);
/* As topic_facts_read_settings(). If holdfast lacks a right, the error kind is RUNNER_REFUSED. */
MUST_USE bool job_read_settings(struct job *job, const char *topic, struct property *settings);

/* queue_instance.c */

struct queue_instance *queue_instance_find(struct runner *runner, const char *group,
                                           const char *topic);
/* One of the group's ring of siblings, or NULL. Another thread must hold the runner's `lock`. */
struct queue_instance *queue_instance_find_group(struct runner *runner, struct slice group);
struct queue_instance *queue_instance_get(struct runner *runner, const char *group,
                                          const char *topic);
void queue_instance_free(struct queue_instance *s);
void queue_instance_schedule(struct queue_instance *s);
/* The same from any thread. It takes effect with queue_instances_schedule_woken(). */
void queue_instance_wake(struct queue_instance *s);
void queue_instances_schedule_woken(struct runner *runner);
void queue_instance_step(struct queue_instance *s);
/* Within a step: whether that time, by runner_now_ms(), has come. If not, another step is scheduled
 * for that time. */
bool queue_instance_is_due(struct queue_instance *s, uint64_t ms);
/* The queue's own clock, which also stands still while its store keeps workers waiting. */
uint64_t queue_instance_now_ms(struct queue_instance *s);
struct queue_config queue_instance_config(struct queue_instance *s);
struct partition_io *queue_instance_partition(struct queue_instance *s, int32_t partition);
void queue_instance_add_partitions(struct queue_instance *s, int32_t first);
/* Takes back every delivery and stops every stream, but keeps the queue. */
void queue_instance_recall(struct queue_instance *s, enum runner_error error_kind,
                           const char *cause);
/* The same, and drops the queue. */
void queue_instance_unload(struct queue_instance *s, enum runner_error error_kind,
                           const char *cause);
/* The store no longer has the queue, which is not loaded. */
void queue_instance_forget(struct queue_instance *s);
/* Unloads it, reports that it is down, and has it loaded again. */
void queue_instance_fail(struct queue_instance *s, enum runner_error error_kind, const char *cause);
/* False while the gate holds the queue, or has yet to rule out a restored cluster. */
bool queue_instance_trusts_cluster(const struct queue_instance *s);
/* Whether a topic that was described is the log that the queue's offsets belong to. */
bool queue_instance_is_same_log(const struct queue *queue, const struct cluster_view *view);

void load_discover(void *runner);
void load_step(struct queue_instance *s);
/* Forgets the mirrored offsets that are of another log. Returns whether any is left. */
bool load_filter_mirror(const struct topic_view *topic, struct group_offset *starts,
                        struct mirror_metadata *found);

/* What the policy says of a queue that is new. */
struct queue_admission {
    const char *principal;
    const char *rule; /* its label */
    bool is_undeclared;
    uint64_t max_queues; /* 0 for any number */
};

struct queue_admission queue_admission_plan(const struct queue_instance *s, struct arena *arena);
/* On the store's thread: counts the queue as its principal's, or refuses it. */
MUST_USE bool queue_admission_check(struct job *job, struct store *store,
                                    const struct queue_admission *plan);

/* Returns false while the queue is to stay unloaded. */
bool abandoned_step(struct queue_instance *s);
/* Whether it has a worker, or a command that needs it loaded. */
bool abandoned_is_in_use(const struct queue_instance *s);
/* Finds the queue a place under queue_limits.count, or fails it. */
MUST_USE bool abandoned_make_room(struct queue_instance *s);
/* A queue has just been installed. */
void abandoned_loaded(struct queue_instance *s);
/* A queue that is not loaded stays so, and its topic is watched; until abandoned_reset(). */
void abandoned_unload(struct queue_instance *s);
void abandoned_reset(struct queue_instance *s);

void retire_begin(struct queue_instance *s);

void group_config_step(struct queue_instance *s);
/* The work of `group_configs`. */
void group_config_describe_all(struct job **jobs, size_t count);
/* The value that is set on the group itself, or NULL. */
const char *group_config_get(const struct queue_instance *s, const char *name);

struct initial_lags *initial_lags_new(struct runner *runner);
void initial_lags_free(struct initial_lags *f);

void owner_epoch_step(struct queue_instance *s);
/* Any thread: whether the epoch in which the queue was loaded still lasts. */
bool owner_epoch_holds(const struct queue_instance *s);
MUST_USE bool owner_epoch_check(struct job *job);
bool owner_epoch_knows_store(const struct runner *runner, const char *id);

struct queue_instance *handles_instance(const struct runner_queue *queue);
/* Of the consumer that the engine knows by this owner. */
const char *handles_consumer_name(const void *owner);
void handles_step(struct queue_instance *s);
void handles_complete_waits(struct queue_instance *s);
void handles_recall(struct queue_instance *s, enum runner_error error_kind, const char *cause);
void handles_visit_consumers(struct queue_instance *s,
                             void (*show)(void *context, const char *name,
                                          const struct queue_consumer *consumer),
                             void *context);

void commit_step(struct queue_instance *s);
/* The work of `commits`. */
void commit_write_all(struct job **jobs, size_t count);
bool commit_has_changes(const struct queue_instance *s);
/* Whether the store and the mirror both have the last load, rewind or replay. */
bool commit_is_mirrored(const struct queue_instance *s);

/* Reads them again if that is due. */
void quotas_refresh(struct runner *runner);

void heartbeat_init(struct runner *runner);
void heartbeat_step(struct queue_instance *s);
/* On a job's thread: when an instance with that store last wrote one, or 0 for never. If the
 * cluster does not say, this returns false and sets nothing. */
MUST_USE bool heartbeat_read(struct job *job, const char *store, int64_t *written_ms);

void reading_step(struct queue_instance *s);
void reading_stop(struct queue_instance *s, int32_t partition);
/* The partition's epoch according to the cluster's metadata. */
void reading_observe_epoch(struct queue_instance *s, int32_t partition, int32_t leader_epoch);
void reading_close(struct queue_instance *s);
/* The callback of the instance's Kafka consumers, on their threads. */
void reading_on_fetched(void *context);

void cache_reads_step(struct queue_instance *s);

void log_check_step(struct queue_instance *s);

void dead_letters_init(struct queue_instance *s);
void dead_letters_fini(struct queue_instance *s);
/* A queue has just been installed. */
void dead_letters_load(struct queue_instance *s);
void dead_letters_step(struct queue_instance *s);
void dead_letters_abandon(struct queue_instance *s);
void dlq_count_stop(struct queue_instance *s);
/* The dead-letter topic has this id now. Returns false if the queue knew a different id. */
bool dead_letters_follow_topic(struct queue_instance *s, struct uuid id);

void commands_step(struct queue_instance *s);
/* Fills in one for each partition of a queue that is loaded. */
void commands_show_partitions(struct queue_instance *s, struct shown_partition *partitions);

void summary_step(struct queue_instance *s);
void summary_publish(struct queue_instance *s);
void summary_clear(struct queue_instance *s);
/* Raises an alarm, or ends it when `cause` is NULL. Logs each change. */
void summary_alarm(struct queue_instance *s, enum alarm alarm, const char *cause);

/* The metrics of a queue that has yet to begin. Both are NULL while they are hidden. */
struct backlog_series {
    struct metric *ready;
    struct metric *in_flight;
};

void summary_show_backlog(struct runner *runner, struct backlog_series *series,
                          const struct queue_rule *rule, uint64_t backlog);
void summary_hide_backlog(struct runner *runner, struct backlog_series *series);
