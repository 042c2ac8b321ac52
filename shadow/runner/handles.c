/* The front ends' side of a queue instance: handles, consumers and waits for a commit. runner.h has
 * the contract. */
#include <utlist.h>

#include "shadow/queue/transaction.h"
#include "shadow/runner/queue_instance.h"

enum {
    /* A topic of lower priority gets one delivery for so many of the topics above it, or one a
     * second. */
    FAIRNESS_PRICE = 7,
    FAIRNESS_MS = 1000,
    CREDIT_MAX = 16 * FAIRNESS_PRICE,
};

struct runner_queue {
    struct queue_instance *instance;
    const struct runner_queue_events *events;
    void *context;
    bool is_share_group;
    bool is_ready;
    bool is_owed_down;
    size_t consumer_count;
    struct runner_queue *prev, *next;
};

struct runner_consumer {
    struct runner_queue *handle;
    struct queue_consumer *inflight; /* NULL once a recall is complete */
    bool is_recalled;
    void (*expired)(void *context);
    void *context;
    char *name;
    struct runner_consumer *prev, *next;
};

struct runner_wait {
    struct runner_queue *handle;
    uint64_t commit; /* the commit that must be durable */
    bool has_failed;
    void (*done)(void *context, bool durable);
    void *context;
    struct runner_wait *prev, *next;
};

struct runner_queue *runner_open(struct runner *runner, const char *group, const char *topic,
                                 const struct runner_queue_events *events, void *context)
{
    struct queue_instance *s = queue_instance_get(runner, group, topic);
    struct runner_queue *handle = mem_alloc(sizeof *handle);
    *handle = (struct runner_queue){.instance = s, .events = events, .context = context};
    if (s->handles.all == NULL) {
        s->load_ms = 0;
        memset(&s->down, 0, sizeof s->down);
        s->commit.mirror_ms = s->commit.is_marked_serving ? s->commit.mirror_ms : 0;
    }
    DL_APPEND(s->handles.all, handle);
    queue_instance_schedule(s);
    return handle;
}

void runner_use_group_config(struct runner_queue *queue)
{
    queue->instance->handles.share_count += !queue->is_share_group;
    queue->is_share_group = true;
}

struct share_settings runner_share_settings(const struct runner_queue *queue)
{
    return share_settings_of(queue->instance->group_config.values);
}

void runner_close(struct runner_queue *queue)
{
    struct queue_instance *s = queue->instance;
    CHECK(queue->consumer_count == 0);
    struct runner_wait *wait, *next;
    DL_FOREACH_SAFE (s->handles.waits, wait, next) {
        if (wait->handle == queue) {
            DL_DELETE(s->handles.waits, wait);
            free(wait);
        }
    }
    if (s->handles.next_visited == queue) {
        s->handles.next_visited = queue->next;
    }
    s->handles.share_count -= queue->is_share_group;
    DL_DELETE(s->handles.all, queue);
    free(queue);
    queue_instance_schedule(s);
}

struct queue_instance *handles_instance(const struct runner_queue *queue)
{
    return queue->instance;
}

enum runner_trouble runner_trouble(const struct runner_queue *queue, const char **cause)
{
    const struct queue_instance *s = queue->instance;
    const char *alarm = s->summary.alarms[ALARM_DOWN];
    if (cause != NULL) {
        *cause = alarm;
    }
    return queue->is_ready || alarm == NULL ? RUNNER_TROUBLE_NONE : s->down.trouble;
}

bool runner_is_ready(const struct runner_queue *queue)
{
    return queue->is_ready;
}

static bool is_above(const struct queue_instance *a, const struct queue_instance *b)
{
    return a->queue != NULL && b->queue != NULL && a->rule->priority > b->rule->priority;
}

static bool is_outranked(const struct queue_instance *s)
{
    for (const struct queue_instance *other = s->sibling; other != s; other = other->sibling) {
        if (is_above(other, s) && other->handles.consumer_count > 0 &&
            queue_has_work(other->queue)) {
            return true;
        }
    }
    return false;
}

/* Topics of different priorities take turns record by record. */
static bool takes_turns(const struct queue_instance *s)
{
    for (const struct queue_instance *other = s->sibling; other != s; other = other->sibling) {
        if ((is_above(other, s) || is_above(s, other)) && queue_has_work(other->queue)) {
            return true;
        }
    }
    return false;
}

static bool must_yield(const struct queue_instance *s)
{
    return s->handles.credit < FAIRNESS_PRICE &&
           s->runner->time.now_ms < s->handles.served_ms + FAIRNESS_MS && is_outranked(s);
}

static void account_for_delivery(struct queue_instance *s)
{
    s->handles.served_ms = s->runner->time.now_ms;
    s->handles.credit = s->handles.credit > FAIRNESS_PRICE ? s->handles.credit - FAIRNESS_PRICE : 0;
    for (struct queue_instance *other = s->sibling; other != s; other = other->sibling) {
        if (is_above(s, other) && queue_has_work(other->queue)) {
            other->handles.credit += other->handles.credit < CREDIT_MAX;
            queue_instance_schedule(other);
        }
    }
}

int32_t runner_partition_count(const struct runner_queue *queue)
{
    return queue->is_ready ? queue_partition_count(queue->instance->queue) : 0;
}

bool runner_has_work(const struct runner_queue *queue)
{
    return queue->is_ready && queue_has_work(queue->instance->queue);
}

struct runner_consumer *runner_join(struct runner_queue *queue, struct queue_lease_shape shape,
                                    void (*expired)(void *context), void *context)
{
    struct queue_instance *s = queue->instance;
    CHECK(queue->is_ready);
    struct runner_consumer *consumer = mem_alloc(sizeof *consumer);
    *consumer = (struct runner_consumer){.handle = queue, .expired = expired, .context = context};
    consumer->inflight = queue_join(s->queue, shape, consumer);
    DL_APPEND(s->handles.consumers, consumer);
    s->handles.consumer_count++;
    queue->consumer_count++;
    queue_instance_schedule(s);
    return consumer;
}

void runner_set_consumer_name(struct runner_consumer *consumer, const char *name)
{
    free(consumer->name);
    consumer->name = mem_string(name);
}

bool runner_identify(struct runner_consumer *consumer, struct queue_worker_ids ids)
{
    return queue_identify(consumer->inflight, ids);
}

static void release_inflight(struct runner_consumer *consumer, enum queue_leave_reason reason)
{
    struct queue_instance *s = consumer->handle->instance;
    queue_leave(consumer->inflight, reason, queue_instance_now_ms(s));
    consumer->inflight = NULL;
    DL_DELETE(s->handles.consumers, consumer);
    s->handles.consumer_count--;
    queue_instance_schedule(s);
}

void runner_leave(struct runner_consumer *consumer, enum queue_leave_reason reason)
{
    if (consumer->inflight != NULL) {
        release_inflight(consumer, consumer->is_recalled ? QUEUE_RECALLED : reason);
    }
    consumer->handle->consumer_count--;
    free(consumer->name);
    free(consumer);
}

bool runner_acquire(struct runner_consumer *consumer, struct queue_filter *filter,
                    struct queue_room room, struct queue_delivery *out)
{
    struct queue_instance *s = consumer->handle->instance;
    if (consumer->is_recalled || s->runner->is_stopping) {
        return false;
    }
    queue_instance_schedule(s);
    if (must_yield(s)) {
        s->handles.is_yielding = true;
        return false;
    }
    queue_set_wall_clock(s->queue, s->runner->time.unix_ms);
    room.records = room.records > 1 && takes_turns(s) ? 1 : room.records;
    if (!queue_acquire(consumer->inflight, filter, room, queue_instance_now_ms(s), out)) {
        return false;
    }
    account_for_delivery(s);
    return true;
}

struct queue_delivery runner_split(struct runner_consumer *consumer, struct queue_entry *entry,
                                   uint32_t count)
{
    return queue_split(consumer->inflight, entry, count);
}

bool runner_is_isolated(const struct runner_consumer *consumer)
{
    return consumer->inflight != NULL && queue_is_isolated(consumer->inflight);
}

void runner_note_error(struct runner_consumer *consumer, const struct queue_entry *entry,
                       struct slice text)
{
    if (!consumer->is_recalled) {
        queue_note_error(consumer->handle->instance->queue, entry, text);
    }
}

void runner_acknowledge(struct runner_consumer *consumer, struct queue_entry *entry,
                        enum queue_ack_type ack_type)
{
    struct queue_instance *s = consumer->handle->instance;
    if (!consumer->is_recalled) {
        queue_acknowledge(consumer->inflight, entry, ack_type, queue_instance_now_ms(s));
        queue_instance_schedule(s);
    }
}

void runner_acknowledge_in_transaction(struct runner_consumer *consumer, struct queue_entry *entry,
                                       enum queue_ack_type ack_type,
                                       const struct runner_transaction *transaction)
{
    struct queue_instance *s = consumer->handle->instance;
    if (!consumer->is_recalled) {
        queue_acknowledge_in_transaction(consumer->inflight, entry, ack_type,
                                         transaction_marker(transaction), queue_instance_now_ms(s));
        queue_instance_schedule(s);
    }
}

bool runner_has_transactions(const struct runner_queue *queue)
{
    return queue->instance->transactions != NULL;
}

void runner_abort_from(struct runner_consumer *consumer, struct queue_entry *entry)
{
    struct queue_instance *s = consumer->handle->instance;
    if (!consumer->is_recalled) {
        queue_abort_from(consumer->inflight, entry, queue_instance_now_ms(s));
        queue_instance_schedule(s);
    }
}

void runner_confirm(struct runner_consumer *consumer)
{
    struct queue_instance *s = consumer->handle->instance;
    if (!consumer->is_recalled) {
        queue_confirm(consumer->inflight, queue_instance_now_ms(s));
        queue_instance_schedule(s);
    }
}

void runner_reopen(struct runner_consumer *consumer)
{
    struct queue_instance *s = consumer->handle->instance;
    if (!consumer->is_recalled) {
        queue_reopen(consumer->inflight, queue_instance_now_ms(s));
        queue_instance_schedule(s);
    }
}

bool runner_accept_late(struct runner_queue *queue, struct queue_record_id id)
{
    struct queue_instance *s = queue->instance;
    queue_instance_schedule(s);
    return queue->is_ready && queue_accept_late(s->queue, id, queue_instance_now_ms(s));
}

void runner_sync(struct runner_queue *queue, void (*done)(void *context, bool durable),
                 void *context)
{
    struct queue_instance *s = queue->instance;
    struct runner_wait *wait = mem_alloc(sizeof *wait);
    *wait = (struct runner_wait){.handle = queue, .done = done, .context = context};
    wait->has_failed = !queue->is_ready || s->commit.has_final_commit;
    wait->commit = s->commit.begun + (queue->is_ready && queue_has_changes(s->queue));
    DL_APPEND(s->handles.waits, wait);
    queue_instance_schedule(s);
}

void handles_complete_waits(struct queue_instance *s)
{
    struct runner_wait *wait;
    size_t count = 0;
    DL_COUNT(s->handles.waits, wait, count);
    while (count-- > 0 && (wait = s->handles.waits) != NULL &&
           (wait->has_failed || wait->commit <= s->commit.durable)) {
        struct runner_wait ended = *wait;
        DL_DELETE(s->handles.waits, wait);
        free(wait);
        ended.done(ended.context, !ended.has_failed);
    }
}

/* A callback may close any handle, so the next one to visit is kept where runner_close() sees
 * it. */
static struct runner_queue *visit(struct queue_instance *s, struct runner_queue *handle)
{
    s->handles.next_visited = handle != NULL ? handle->next : NULL;
    return handle;
}

void handles_recall(struct queue_instance *s, enum runner_error error_kind, const char *cause)
{
    struct runner_queue *handle;
    DL_FOREACH (s->handles.all, handle) {
        handle->is_ready = false;
        handle->is_owed_down = true;
    }
    struct runner_consumer *consumer;
    DL_FOREACH (s->handles.consumers, consumer) {
        consumer->is_recalled = true;
    }
    struct runner_wait *wait;
    DL_FOREACH (s->handles.waits, wait) {
        wait->has_failed |= wait->commit > s->commit.durable;
    }
    handles_complete_waits(s);
    for (handle = visit(s, s->handles.all); handle != NULL;
         handle = visit(s, s->handles.next_visited)) {
        if (handle->is_owed_down) {
            handle->is_owed_down = false;
            handle->events->down(handle->context, error_kind, cause);
        }
    }
    /* Only now, so that the front ends' `down` callbacks could still look at their deliveries. */
    while (s->handles.consumers != NULL) {
        release_inflight(s->handles.consumers, QUEUE_RECALLED);
    }
}

void handles_step(struct queue_instance *s)
{
    if (!commit_is_mirrored(s) || !s->commit.is_marked_serving) {
        return;
    }
    for (struct runner_consumer *h;
         (h = queue_take_expired(s->queue, queue_instance_now_ms(s))) != NULL;) {
        h->expired(h->context);
    }
    bool has_new_work = queue_take_new_work(s->queue);
    if (s->handles.is_yielding && !must_yield(s)) {
        s->handles.is_yielding = false;
        has_new_work = true;
    }
    for (struct runner_queue *handle = visit(s, s->handles.all); handle != NULL;
         handle = visit(s, s->handles.next_visited)) {
        if (!handle->is_ready && (!handle->is_share_group || s->group_config.is_known)) {
            handle->is_ready = true;
            handle->events->ready(handle->context);
        } else if (handle->is_ready && has_new_work) {
            handle->events->work(handle->context);
        }
    }
}

void handles_visit_consumers(struct queue_instance *s,
                             void (*show)(void *context, const char *name,
                                          const struct queue_consumer *consumer),
                             void *context)
{
    const struct runner_consumer *consumer;
    DL_FOREACH (s->handles.consumers, consumer) {
        show(context, consumer->name != NULL ? consumer->name : "", consumer->inflight);
    }
}

const char *handles_consumer_name(const void *owner)
{
    const struct runner_consumer *consumer = owner;
    return consumer->name != NULL ? consumer->name : "";
}
