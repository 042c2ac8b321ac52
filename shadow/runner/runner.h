/*
 * runner: drives the queues on a thread of their own, and is all that a front end sees of them.
 *
 * A front end keeps its groups on that thread too, so nothing here takes a lock. The store and
 * blocking look-ups in Kafka have further threads, and never delay a heartbeat or a fetch.
 *
 * Invariants  No callback runs from inside a call that a front end makes, and any function below
 *             may be called from any callback, except the four that start and end the runner.
 * Ownership   A front end frees what it made: timers, consumers and queues.
 * Threads     Only the runner's thread may call in, except where a function says otherwise. After
 *             runner_stop() no callback runs, and the thread that stopped it may free things.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/context.h"
#include "base/failure.h"
#include "base/queue_settings.h"
#include "shadow/client/client.h"
#include "shadow/queue/types.h"
#include "shadow/runner/quota_table.h"
#include "shadow/runner/share_settings.h"

struct gate;
struct mailbox;
struct runner;
struct runner_consumer;
struct runner_queue;
struct runner_timer;

/* Life cycle: called by the runner's owner. */

/* Starts no thread. Tasks that are posted to the mailbox wait for runner_start(). */
struct runner *runner_new(const struct context *env);
/* Before the start: queues that this gate holds are frozen. */
void runner_set_gate(struct runner *runner, struct gate *gate);
/* Call once the state folder is locked. `client` must last until runner_stop() returns. */
void runner_start(struct runner *runner, const struct client *client);
/* Runs the tasks posted so far, saves every queue and ends the threads. Safe if never started. */
void runner_stop(struct runner *runner);
void runner_free(struct runner *runner);

/* Any thread: while this is set, no queue is loaded, since its stored settings are not yet known.
 */
void runner_await_settings(struct runner *runner, bool awaits);

/* Any thread: tasks posted here run on the runner's thread. */
struct mailbox *runner_mailbox(struct runner *runner);

/* Time. */

/* Monotonic, and stands still while holdfast itself is stalled, so no worker is blamed for that. */
uint64_t runner_now_ms(struct runner *runner);
/* The same as it was last read, in this turn of the loop. For what is done for each record. */
uint64_t runner_recent_ms(const struct runner *runner);

struct runner_timer *runner_timer_new(struct runner *runner, void (*fire)(void *context),
                                      void *context);
/* Fires once, `delay_ms` from now by runner_now_ms(). Replaces an earlier setting. */
void runner_timer_set(struct runner_timer *timer, uint64_t delay_ms);
void runner_timer_cancel(struct runner_timer *timer);
void runner_timer_free(struct runner_timer *timer); /* takes NULL */

/* Queues. */

enum runner_error {
    RUNNER_UNAVAILABLE, /* the store or the cluster failed, or the queue is being reloaded */
    RUNNER_NO_TOPIC,    /* the topic does not exist */
    RUNNER_REFUSED,     /* needs an operator: a limit, missing rights, a second store, bad state */
};

struct runner_queue_events {
    /* The queue is serving: consumers may join. Follows runner_open(), and each recovery from
     * `down`. */
    void (*ready)(void *context);
    /*
     * The queue could not be loaded, or has dropped its memory (a failed commit, a rewound log).
     * Every delivery is void already, and every wait has been failed. Its consumers acquire nothing
     * more and should be given to runner_leave(). The runner has logged the cause, and keeps
     * trying for as long as the queue is open; each failed try calls this again.
     */
    void (*down)(void *context, enum runner_error error_kind, const char *cause);
    /* A runner_acquire() that found nothing may now succeed. */
    void (*work)(void *context);
};

/*
 * Opens a handle to the queue of `group` on the real topic `topic`; `ready` or `down` follows.
 * Several handles share one queue, which lasts until an operator deletes it. `events` must outlive
 * the handle.
 */
struct runner_queue *runner_open(struct runner *runner, const char *group, const char *topic,
                                 const struct runner_queue_events *events, void *context);
/* Before its first event: the handle is a share group's, whose own settings then apply. */
void runner_use_group_config(struct runner_queue *queue);
/* A worker has come, whose principal may be NULL. A new queue begins only if the policy lets one of
 * its workers' principals begin it. */
void runner_note_principal(struct runner_queue *queue, const char *principal);
/* Those settings, as last read. */
struct share_settings runner_share_settings(const struct runner_queue *queue);
/* The handle's consumers must have left. Its waits are cancelled. */
void runner_close(struct runner_queue *queue);

enum runner_start {
    RUNNER_START_UNKNOWN, /* the queue may be new, and has yet to look at its topic */
    RUNNER_START_ASK,     /* it is new, and waits for runner_choose_start() */
    RUNNER_START_SETTLED,
};

enum runner_start runner_start_state(const struct runner_queue *queue);
/* A worker's auto.offset.reset. The first counts, and only if nothing else says where to start. */
void runner_choose_start(struct runner_queue *queue, struct queue_start start);

/* Workers are told of a failure that has lasted this long. Some applications end on any error. */
enum {
    RUNNER_TROUBLE_DOWN_MS = 20000,
    RUNNER_TROUBLE_REFUSED_MS = 3000,
};

/* What workers are to be told. A failure that may pass in a few seconds is none of these. */
enum runner_trouble {
    RUNNER_TROUBLE_NONE,
    RUNNER_TROUBLE_DOWN,
    RUNNER_TROUBLE_REFUSED, /* it lasts until an operator acts */
};

/* Unless there is none, sets `cause`, which may be NULL, to a text that lasts for this turn. */
enum runner_trouble runner_trouble(const struct runner_queue *queue, const char **cause);

bool runner_is_ready(const struct runner_queue *queue);
/* Of the queue's topic; 0 unless the queue is ready. Only a redriven record can have a higher
 * partition. */
int32_t runner_partition_count(const struct runner_queue *queue);
/* False when no consumer could acquire anything: lets `work` stop going through parked fetches. */
bool runner_has_work(const struct runner_queue *queue);

/* The cluster's quotas, as in quota_table.h. */

size_t runner_quota_room(struct runner *runner, struct quota_client client);
void runner_quota_charge(struct runner *runner, struct quota_client client, size_t bytes);

/* Consumers: one for each worker. */

/*
 * Only while the queue is ready. `expired` is called when the lease runs out, and each second
 * after that until the consumer makes progress. The records stay held until the front end calls
 * runner_leave(), so it may recall the worker softly first, and a late ack has one outcome.
 */
struct runner_consumer *runner_join(struct runner_queue *queue, struct queue_lease_shape shape,
                                    void (*expired)(void *context), void *context);
/* What `holdfast queue show` calls the worker. The text is copied. */
void runner_set_consumer_name(struct runner_consumer *consumer, const char *name);
/* Before its first QUEUE_ACCEPT_TENTATIVE. Returns whether it has one already, which the same
 * worker made before a recall or a restart. */
MUST_USE bool runner_identify(struct runner_consumer *consumer, struct queue_worker_ids ids);
/* Frees the consumer, and takes back what it holds. */
void runner_leave(struct runner_consumer *consumer, enum queue_leave_reason reason);

/*
 * Acquires the next record, or as much of the next run as the room allows. `filter` may be NULL.
 * The front end limits how many are in flight. This may find nothing for one consumer
 * while others are served: a record that is suspected of crashing a worker goes only to a consumer
 * with nothing in flight, which then gets nothing else.
 */
bool runner_acquire(struct runner_consumer *consumer, struct queue_filter *filter,
                    struct queue_room room, struct queue_delivery *out);
/* Makes a delivery of the first `count` records of a run. `entry` then stands for the rest. */
struct queue_delivery runner_split(struct runner_consumer *consumer, struct queue_entry *entry,
                                   uint32_t count);

/* Whether the consumer holds one isolated record, so that its death counts as that record's
 * failure. */
bool runner_is_isolated(const struct runner_consumer *consumer);

/* Acknowledges a delivery that this consumer holds. Confirm that to the worker only after
 * runner_sync(). */
void runner_acknowledge(struct runner_consumer *consumer, struct queue_entry *entry,
                        enum queue_ack_type ack_type);

/* Before a release or a reject: what the worker says went wrong. */
void runner_note_error(struct runner_consumer *consumer, const struct queue_entry *entry,
                       struct slice text);

/* These two end a QUEUE_ACCEPT_TENTATIVE, if the consumer has one: the worker got past the record,
 * or has gone back to it, which is a failure. Any leave reopens it too; a recall does so only
 * if the worker has not joined again within QUEUE_REJOIN_MS. */
void runner_confirm(struct runner_consumer *consumer);
void runner_reopen(struct runner_consumer *consumer);

/* Accepts a record that its worker no longer holds, whoever has it now. Ids are void after `down`.
 * False if the queue is not ready, or the record's dead letter is being written. */
bool runner_accept_late(struct runner_queue *queue, struct queue_record_id id);

/*
 * Calls `done` once, when every acknowledgement so far is in the store (true) or may never be
 * (false; `down` follows). Waits on one queue end in the order in which they began.
 */
void runner_sync(struct runner_queue *queue, void (*done)(void *context, bool durable),
                 void *context);
