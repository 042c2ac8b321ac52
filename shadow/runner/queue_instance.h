/*
 * queue_instance: one queue with all its I/O. Only shadow/runner includes this.
 *
 * Everything that happens to a station merely changes its state and stirs it. Its next step then
 * looks at that state, starts what is missing and calls the doors. So no callback nests in another.
 *
 *     load.c     cluster + store -> a queue       reading.c  the log -> the queue
 *     commit.c     the queue -> store -> mirror     log_check.c   is it still the same log?
 *     handles.c    the doors' side                  dead_letters.c  the queue -> the dead-letter
 * topic commands.c   the operators' side              summary.c  figures, metrics and alarms
 *     retention_check.c   the survey's part on what the topic's settings will delete
 *     owner_epoch.c   is it still this instance's?     initial_lag.c the backlog before a queue
 * begins
 *
 * Invariants  Doors are served only after a commit and then a mirror of it have both landed.
 *             A queue is loaded only when no job of its predecessor is left, so a job that ends
 *             finds either the queue that started it or none.
 * Threads     The runner's. A job's `work` runs on another, and may use only the job, the
 *             station's names, and its `inquiry` or the runner's `store`.
 */
#pragma once

#include <pthread.h>

#include "base/executor.h"
#include "base/hash.h"
#include "base/heap.h"
#include "shadow/client/consumer.h"
#include "shadow/client/producer.h"
#include "shadow/client/queue_admin.h"
#include "shadow/queue/ingest.h"
#include "shadow/queue/rows.h"
#include "shadow/runner/log_size.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/queue_clock.h"
#include "shadow/runner/summary.h"

#define SPACE_PREFIX "queue/"

enum {
    CLUSTER_CREWS = 4,
    GAUGES_MAX = 40,
    FEEDS_MEMORY_PART = 8, /* one in so many bytes of queue_limits.memory */
};

struct runner {
    const struct context *env;
    const struct topology *topology;
    struct gate *gate;         /* or NULL */
    struct owner_epoch tenure; /* zeroed unless the store is shared */
    char store_ids[2]
                  [MIRROR_METADATA_STORE_SIZE]; /* of that store, and of the one that it replaced */
    const struct settings *settings;
    struct executor *executor; /* the queue thread */
    atomic_bool has_arrivals;  /* a consumer or a producer has something */
    atomic_bool is_stopping;
    bool has_stopped; /* the executors run no more jobs */
    _Atomic uint64_t stop_began_ms; /* on the system's monotonic clock */

    struct queue_clock time;
    struct heap timers;
    struct runner_timer *discovery; /* of the queues that the store has */
    atomic_bool is_discovered;
    struct initial_lags *forecasts; /* NULL until the thread runs */

    struct executor *store_executor;
    struct store *store; /* or NULL */
    struct executor *cluster_crews[CLUSTER_CREWS];
    size_t executor_turn;
    size_t jobs;
    struct executor *letter_executor; /* for slow calls that no queue may wait behind */
    struct outboxes *outboxes;

    pthread_mutex_t lock; /* for changes to `stations` and to their summaries */
    struct queue_instance *queue_instances;
    struct queue_instance *stirred;
    size_t loaded_count;
    size_t table_bytes; /* of all queues */
    struct consumer_pool feeds;
};

/* The runner's side of one partition. */
struct track {
    bool is_running;
    bool has_told_epoch;
    uint64_t breaks;   /* of its streams, since one last yielded anything */
    uint64_t retry_ms; /* after an error, when the stream may start again */
    int64_t stuck_at;  /* the offset of that error, or QUEUE_NO_OFFSET */
    bool has_leader;   /* which told the last survey the next three */
    int64_t start;     /* of the log, as last seen */
    int64_t end;
    int64_t stable_end;     /* below `end` while a transaction is open */
    uint64_t open_since_ms; /* since when it has been the same, and below `end` */
    int64_t mirrored_floor; /* as last written */
    struct log_size *size;  /* NULL until something has been read */
};

struct queue_instance {
    struct runner *runner;
    char *group;
    char *topic;
    char *space;
    char *letter_topic;             /* the one that QUEUE_RETURNS reads */
    UT_hash_handle hh;              /* by space */
    struct queue_instance *sibling; /* a ring of the group's stations */
    struct queue_instance *stirred_prev, *stirred_next;
    bool is_stirred;
    struct runner_timer *timer;
    uint64_t wake_ms;
    struct executor *executor;
    struct queue_admin *inquiry; /* as the mirror's group */
    size_t jobs;

    struct queue *queue;             /* NULL while it is down */
    bool is_stored;                  /* then it stays, with or without a door */
    const struct settings *settings; /* that `rule` points into */
    const struct queue_rule *rule;
    struct track *tracks; /* QUEUE_RETURNS first */
    uint64_t load_ms;
    unsigned failed_loads;

    struct {
        uint64_t term;
        bool is_away; /* its group is another instance's, or is about to be */
    } tenure;

    struct {
        struct runner_queue *all, *cursor;
        struct runner_holder *holders;
        size_t holder_count;
        struct runner_wait *waits;
        bool is_yielding; /* a worker was turned away for a topic of higher priority */
        unsigned credit;
        uint64_t served_ms;
    } doors;

    struct {
        struct store_claim claim;
        char store_id[MIRROR_METADATA_STORE_SIZE];
        uint64_t begun, landed; /* commits */
        uint64_t begun_ms;
        uint64_t overdue_ms; /* in all: the queue's clock leaves it out */
        uint64_t term;       /* grows whenever the doors must wait for a new mirror */
        uint64_t mirrored_term;
        bool is_marked_serving;
        bool is_mirroring;
        uint64_t mirror_ms;
        size_t refresh_turn;
        struct mirror_metadata predecessor; /* what the mirror had at the load */
        uint64_t predecessor_since_ms;
        bool has_parted;
    } saving;

    struct {
        struct consumer *feed; /* or NULL */
        atomic_bool has_news;
        size_t running;
        uint64_t open_ms;
        uint64_t wanted_ms; /* when the queue last wanted records */
    } reading;

    struct {
        bool is_running;
        bool is_stumped; /* the last round left a doubt unanswered */
        uint64_t ended_ms;
        uint64_t retention_ms; /* when to count what is at risk again */
        uint64_t at_risk;
    } survey;

    struct {
        struct posting *postings;
        struct letter_writer *writer;   /* dead_letters.c's */
        struct letter_counter *counter; /* dead_letter_count.c's */
        uint64_t strays_ms; /* until then, an outbox may still send some that were abandoned */
    } letters;

    struct queue_command *orders; /* the first is being carried out */
    bool is_held;                 /* by that order: nothing is loaded meanwhile */

    struct queue_summary summary;
    uint64_t summary_ms;
    size_t table_bytes;
    uint64_t reported_gone;
    struct metric *gauges[GAUGES_MAX];
};

/* The first member of a larger struct, which is freed after `done` unless that runs it again. */
struct job {
    struct executor_call call;
    struct runner *runner;
    struct queue_instance *queue_instance; /* or NULL */
    bool (*work)(struct job *job);
    void (*done)(struct job *job);
    bool is_running;
    bool outlasts_stop; /* other jobs fail unstarted once the runner is stopping */
    bool ok;
    enum runner_trouble trouble;
    struct failure failure;
    struct arena arena;
};

/* runner.c */

void runner_wake(void *runner);
/* Fails the dead letters that have yet to be written, which their queues then write again. */
void runner_close_outboxes(struct runner *runner);
/* How long the runner has been stopping. */
uint64_t runner_stopping_ms(struct runner *runner);

/* jobs.c */

void *job_new(struct runner *runner, struct queue_instance *queue_instance, size_t size);
void job_run(struct job *job, struct executor *executor, bool (*work)(struct job *job),
             void (*done)(struct job *job));
/* Closes a client on the station's crew, since that waits for threads. The station may go. */
void job_dispose(struct queue_instance *s, void (*dispose)(void *object), void *object);
/* On the store's thread. A store that has failed is opened afresh. */
MUST_USE struct store *job_store(struct job *job);
MUST_USE bool job_check_store(struct job *job, enum store_result result);
/* On a cluster thread. Fails when holdfast may not see the topic, but not when there is none. */
MUST_USE bool job_describe(struct job *job, const char *topic, struct cluster_view *view);
/* As queue_admin_find_offsets(), for one time. NULL after a failure. A partition with no leader
 * gets -1 unasked, or it would fail them all. */
int64_t *job_find_offsets(struct job *job, const struct topic_view *topic, size_t count,
                          int64_t time);
/* The same, for a job that has no station. */
int64_t *job_ask_offsets(struct job *job, struct queue_admin *inquiry,
                         const struct topic_view *topic, size_t count, int64_t time);
/* Returns false, with the trouble and cause of a failed inquiry. */
bool job_blame(struct job *job, const struct queue_admin *inquiry, const char *attempt);
/* As lookup_settings. For want of a right, the trouble is RUNNER_REFUSED. */
MUST_USE bool job_read_settings(struct job *job, const char *topic, struct property *settings);

/* queue_instance.c */

struct queue_instance *queue_instance_find(struct runner *runner, const char *group,
                                           const char *topic);
struct queue_instance *queue_instance_get(struct runner *runner, const char *group,
                                          const char *topic);
void queue_instance_free(struct queue_instance *s);
void queue_instance_stir(struct queue_instance *s);
void queue_instance_step(struct queue_instance *s);
/* Within a step: whether that time, by runner_now_ms(), has come. If not, it steps again then. */
bool queue_instance_is_due(struct queue_instance *s, uint64_t ms);
/* The queue's own clock, which also stands still while its store keeps workers waiting. */
uint64_t queue_instance_now_ms(struct queue_instance *s);
struct queue_config queue_instance_config(struct queue_instance *s);
struct track *queue_instance_track(struct queue_instance *s, int32_t partition);
void queue_instance_add_tracks(struct queue_instance *s, int32_t first);
/* Takes back every delivery and stops every stream, but keeps the queue. */
void queue_instance_recall(struct queue_instance *s, enum runner_trouble trouble,
                           const char *cause);
/* The same, and drops the queue, to be loaded again. */
void queue_instance_fail(struct queue_instance *s, enum runner_trouble trouble, const char *cause);
/* Whether a topic that was described is the log that the queue's offsets belong to. */
bool queue_instance_is_same_log(const struct queue *queue, const struct cluster_view *view);

void load_discover(void *runner);
void load_step(struct queue_instance *s);
/* Forgets the mirrored offsets that are of another log. Returns whether any is left. */
bool load_sift_mirror(const struct topic_view *topic, struct group_offset *starts,
                      struct mirror_metadata *found);

struct initial_lags *initial_lags_new(struct runner *runner);
void initial_lags_free(struct initial_lags *f);

void owner_epoch_step(struct queue_instance *s);
/* Any thread: whether the term in which the queue was loaded still lasts. */
bool owner_epoch_holds(const struct queue_instance *s);
MUST_USE bool owner_epoch_check(struct job *job);
bool owner_epoch_knows_store(const struct runner *runner, const char *id);

void handles_step(struct queue_instance *s);
void handles_answer_waits(struct queue_instance *s);
void handles_recall(struct queue_instance *s, enum runner_trouble trouble, const char *cause);
void handles_visit_holders(struct queue_instance *s,
                           void (*show)(void *context, const char *name,
                                        const struct queue_consumer *holder),
                           void *context);

void save_step(struct queue_instance *s);
/* Whether the store and the mirror both have the last load, rewind or replay. */
bool save_is_settled(const struct queue_instance *s);

void reading_step(struct queue_instance *s);
void reading_stop(struct queue_instance *s, int32_t partition);
/* The partition's epoch according to the cluster's metadata. */
void reading_hear_epoch(struct queue_instance *s, int32_t partition, int32_t leader_epoch);
void reading_close(struct queue_instance *s);

void log_check_step(struct queue_instance *s);

void letters_init(struct queue_instance *s);
void letters_fini(struct queue_instance *s);
/* A queue has just been installed. */
void letters_load(struct queue_instance *s);
void letters_step(struct queue_instance *s);
void letters_abandon(struct queue_instance *s);
void letters_stop_counting(struct queue_instance *s);
/* The dead-letter topic has this id now. Returns false if the queue knew another. */
bool letters_follow_topic(struct queue_instance *s, struct uuid id);

void orders_step(struct queue_instance *s);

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
