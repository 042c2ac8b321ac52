#include "shadow/runner/transactions_internal.h"

#include <utlist.h>

#include "base/wire/errors.h"
#include "shadow/queue/transaction.h"
#include "shadow/runner/queue_instance.h"

enum {
    OPEN_MAX = 10000,
    /* A marker is read again after a part of its age. Most are read when their worker's next comes.
     */
    READ_FIRST_MS = 15,
    READ_AGE_PART = 2,
    READ_GAP_MS_MAX = 1000,
    AWAITED_READ_GAP_MS = 2,
    PREVIOUS_WAIT_MS = 3000,
    FAILED_READ_GAP_MS = 100,
    FAILING_ALARM_MS = 10000,
};

static const struct metric_family outcomes = {
    "holdfast_lane_transactions_total",
    METRIC_COUNTER,
    "Offset commits inside workers' Kafka transactions, by how those ended.",
    {"outcome", NULL},
};

enum transaction_state {
    TRANSACTION_WRITING, /* its marker */
    TRANSACTION_FOLLOWS, /* it waits for news of `previous` */
    TRANSACTION_OPEN,
    TRANSACTION_COMMITTED,
    TRANSACTION_ABORTED,
};

struct runner_transaction {
    size_t references;
    enum transaction_state state;
    struct queue_marker marker;
    bool is_reusable; /* its marker's id */
    int64_t producer_id;
    int16_t producer_epoch;
    uint64_t opened_ms;
    uint64_t read_ms;      /* when it is next to be read */
    uint64_t open_at_read; /* the last read that found it open */

    /* Until it is open. */
    struct runner_transaction *previous;
    uint64_t reads_before; /* that had begun when its marker was written */
    int16_t error_code;
    runner_transaction_fn *done;
    void *context;

    struct runner_transaction *prev, *next;
};

struct write_job {
    struct job job;
    struct runner_transaction *transaction;
    struct marker_place place;
    struct marker_write write;
};

struct read_job {
    struct job job;
    struct marker_place place;
    struct runner_transaction **transactions;
    struct marker_query *queries;
    size_t count;
};

static void write_all(struct job **jobs, size_t count);
static void write_ended(struct job *job);
static void read_all(struct job **jobs, size_t count);
static void read_ended(struct job *job);

static struct transactions *transactions_of(struct queue_instance *s)
{
    if (s->transactions == NULL) {
        s->transactions = mem_alloc(sizeof *s->transactions);
        for (size_t i = 0; i < MARKER_WRITERS; i++) {
            s->transactions->writers[i].work = write_all;
        }
        s->transactions->reader.work = read_all;
    }
    return s->transactions;
}

static struct runner_transaction *add(struct queue_instance *s, struct queue_marker marker)
{
    struct runner_transaction *t = mem_alloc(sizeof *t);
    *t = (struct runner_transaction){1, .marker = marker, .opened_ms = s->runner->time.now_ms};
    DL_APPEND(transactions_of(s)->all, t);
    s->transactions->count++;
    return t;
}

static struct runner_transaction *retain(struct runner_transaction *t)
{
    if (t != NULL) {
        t->references++;
    }
    return t;
}

void runner_transaction_release(struct runner_transaction *transaction)
{
    if (transaction != NULL && --transaction->references == 0) {
        free(transaction);
    }
}

static void end(struct queue_instance *s, struct runner_transaction *t,
                enum transaction_state state)
{
    struct transactions *all = s->transactions;
    t->state = state;
    if (t->is_reusable && s->queue != NULL) {
        struct spare_marker *spare = mem_alloc(sizeof *spare);
        spare->marker = t->marker;
        spare->commit = s->commit.begun + queue_has_changes(s->queue);
        DL_APPEND(all->spare, spare);
    }
    DL_DELETE(all->all, t);
    all->count--;
    runner_transaction_release(t);
}

bool runner_transaction_has_aborted(const struct runner_transaction *transaction)
{
    return transaction->state == TRANSACTION_ABORTED;
}

struct queue_marker transaction_marker(const struct runner_transaction *transaction)
{
    CHECK(transaction->state == TRANSACTION_OPEN);
    return transaction->marker;
}

static struct marker_place place_of(const struct queue_instance *s)
{
    return (struct marker_place){s->group, s->topic, s->transactions->coordinator};
}

/* Writing. */

static struct queue_marker take_spare(struct transactions *all)
{
    struct spare_marker *spare = all->spare;
    struct queue_marker marker = spare->marker;
    DL_DELETE(all->spare, spare);
    free(spare);
    return marker;
}

/* While the store has an id's last transaction, a later commit under that id would hide it. */
static struct queue_marker next_marker(struct queue_instance *s)
{
    const struct spare_marker *oldest = s->transactions->spare;
    struct queue_marker marker = oldest != NULL && oldest->commit <= s->commit.durable
                                     ? take_spare(s->transactions)
                                     : (struct queue_marker){marker_new_id(s->group), 0};
    marker.sequence++;
    return marker;
}

static struct batcher *choose_writer(struct transactions *all)
{
    for (size_t i = 0; i < MARKER_WRITERS; i++) {
        if (batcher_is_idle(&all->writers[i])) {
            return &all->writers[i];
        }
    }
    return &all->writers[all->writer_turn++ % MARKER_WRITERS];
}

struct runner_transaction *runner_transaction_begin(struct runner_queue *queue,
                                                    struct marker_producer producer,
                                                    struct runner_transaction *previous,
                                                    runner_transaction_fn *done, void *context)
{
    struct queue_instance *s = handles_instance(queue);
    struct transactions *all = transactions_of(s);
    struct queue_marker marker = next_marker(s);
    struct runner_transaction *t = add(s, marker);
    t->producer_id = producer.id;
    t->producer_epoch = producer.epoch;
    t->previous = retain(previous);
    t->done = done;
    t->context = context;
    if (previous != NULL) {
        previous->read_ms = 0;
    }
    queue_instance_schedule(s);
    if (all->count > OPEN_MAX) {
        summary_alarm(s, ALARM_MARKERS,
                      "its workers have committed offsets 10,000 times in transactions that are "
                      "still open: send the offsets once in each transaction");
        t->state = TRANSACTION_FOLLOWS;
        t->error_code = ERROR_ILLEGAL_GENERATION;
        return retain(t);
    }
    struct write_job *w = job_new(s->runner, s, sizeof *w);
    producer.transactional_id = arena_slice(&w->job.arena, producer.transactional_id);
    w->transaction = t;
    w->place = place_of(s);
    w->write = (struct marker_write){producer, marker.id, .sequence = marker.sequence};
    batcher_add(choose_writer(all), &w->job, write_ended);
    return retain(t);
}

/* Once the coordinator is out of reach, the rest would each wait for it too. */
static void write_all(struct job **jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct write_job *w = (struct write_job *)jobs[i];
        w->job.ok = marker_write(w->job.runner->client, &w->place, &w->write, &w->job.failure);
        if (!w->job.ok) {
            batch_share_outcome(&jobs[i], count - i);
            return;
        }
    }
}

/* The worker's own rights have been shown, so a denial is of holdfast's. */
static const char *missing_right(int16_t error_code)
{
    return error_code == ERROR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED
               ? "Write on its workers' transactional ids"
           : error_code == ERROR_GROUP_AUTHORIZATION_FAILED ? "Read on the groups holdfast.*"
           : error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ? "Read on the topic"
                                                            : NULL;
}

static void write_ended(struct job *job)
{
    const struct write_job *w = (struct write_job *)job;
    struct queue_instance *s = job->instance;
    struct runner_transaction *t = w->transaction;
    t->state = TRANSACTION_FOLLOWS;
    t->opened_ms = s->runner->time.now_ms;
    t->is_reusable = !w->write.may_land_later;
    t->reads_before = s->transactions->reads;
    t->error_code = job->ok ? w->write.error_code : (int16_t)ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    s->transactions->coordinator = w->place.coordinator;
    if (missing_right(t->error_code) != NULL) {
        struct failure failure;
        failure_set(&failure,
                    "no record can be accepted in a transaction: the user in "
                    "upstream.credentials lacks %s",
                    missing_right(t->error_code));
        summary_alarm(s, ALARM_MARKERS, failure.cause);
    } else if (t->error_code == ERROR_NONE) {
        summary_alarm(s, ALARM_MARKERS, NULL);
    }
}

/* A producer begins no transaction before its last is over. So if that one's marker is still open
 * after this one's has been written, both are in the same. */
static bool knows_previous(const struct runner_transaction *t)
{
    const struct runner_transaction *previous = t->previous;
    return previous == NULL || previous->state > TRANSACTION_OPEN ||
           (previous->producer_id == t->producer_id &&
            previous->producer_epoch == t->producer_epoch &&
            previous->open_at_read > t->reads_before);
}

static void follow_previous(struct queue_instance *s, struct runner_transaction *t)
{
    uint64_t now_ms = s->runner->time.now_ms;
    int16_t error_code = t->error_code;
    if (error_code == ERROR_NONE && (s->queue == NULL || s->runner->is_stopping)) {
        error_code = ERROR_ILLEGAL_GENERATION;
    } else if (error_code == ERROR_NONE && !knows_previous(t)) {
        if (!queue_instance_is_due(s, t->opened_ms + PREVIOUS_WAIT_MS)) {
            uint64_t gap_ms = AWAITED_READ_GAP_MS + (now_ms - t->opened_ms) / READ_AGE_PART;
            gap_ms = t->previous->open_at_read > t->reads_before ? gap_ms : 0;
            if (now_ms + gap_ms < t->previous->read_ms) {
                t->previous->read_ms = now_ms + gap_ms;
            }
            return;
        }
        error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    }
    runner_transaction_release(t->previous);
    t->previous = NULL;
    t->state = TRANSACTION_OPEN;
    t->read_ms = now_ms + READ_FIRST_MS;
    t->done(t->context, error_code);
    if (t->error_code != ERROR_NONE || s->queue == NULL) {
        end(s, t, TRANSACTION_ABORTED);
    }
}

/* Reading. One request has all that are due. */

static void begin_read(struct queue_instance *s)
{
    struct transactions *all = s->transactions;
    struct read_job *r = job_new(s->runner, s, sizeof *r);
    r->place = place_of(s);
    r->transactions = arena_array(&r->job.arena, all->count, sizeof(struct runner_transaction *));
    r->queries = arena_array(&r->job.arena, all->count, sizeof *r->queries);
    uint64_t now_ms = s->runner->time.now_ms;
    struct runner_transaction *t;
    DL_FOREACH (all->all, t) {
        if (t->state == TRANSACTION_OPEN && t->read_ms <= now_ms + READ_FIRST_MS / 2) {
            uint64_t gap_ms = READ_FIRST_MS + (now_ms - t->opened_ms) / READ_AGE_PART;
            t->read_ms = now_ms + (gap_ms < READ_GAP_MS_MAX ? gap_ms : READ_GAP_MS_MAX);
            r->queries[r->count] =
                (struct marker_query){t->marker.id, .sequence = t->marker.sequence};
            r->transactions[r->count++] = retain(t);
        }
    }
    all->is_reading = true;
    all->reads++;
    batcher_add(&all->reader, &r->job, read_ended);
}

static void read_all(struct job **jobs, size_t count)
{
    CHECK(count == 1);
    struct read_job *r = (struct read_job *)jobs[0];
    r->job.ok =
        markers_read(r->job.runner->client, &r->place, r->queries, r->count, &r->job.failure);
}

static void conclude(struct queue_instance *s, struct runner_transaction *t, bool is_committed)
{
    const char *labels[] = {is_committed ? "committed" : "aborted"};
    metric_add(metrics_series(s->runner->env->metrics, &outcomes, labels), 1);
    queue_end_transaction(s->queue, t->marker, is_committed, queue_instance_now_ms(s));
    end(s, t, is_committed ? TRANSACTION_COMMITTED : TRANSACTION_ABORTED);
}

static void read_ended(struct job *job)
{
    struct read_job *r = (struct read_job *)job;
    struct queue_instance *s = job->instance;
    struct transactions *all = s->transactions;
    uint64_t now_ms = s->runner->time.now_ms;
    all->is_reading = false;
    all->coordinator = r->place.coordinator;
    for (size_t i = 0; i < r->count; i++) {
        struct runner_transaction *t = r->transactions[i];
        enum marker_state state =
            t->state == TRANSACTION_OPEN ? r->queries[i].state : MARKER_UNKNOWN;
        if (state == MARKER_OPEN) {
            t->open_at_read = all->reads;
        } else if (state != MARKER_UNKNOWN) {
            conclude(s, t, state == MARKER_COMMITTED);
        }
        runner_transaction_release(t);
    }
    all->read_after_ms = job->ok ? 0 : now_ms + FAILED_READ_GAP_MS;
    all->failing_since_ms = job->ok                      ? 0
                            : all->failing_since_ms != 0 ? all->failing_since_ms
                                                         : now_ms;
    if (job->ok) {
        summary_alarm(s, ALARM_OUTCOMES, NULL);
    } else if (now_ms - all->failing_since_ms >= FAILING_ALARM_MS) {
        failure_wrap(&job->failure, "records wait to learn how their transactions ended");
        summary_alarm(s, ALARM_OUTCOMES, job->failure.cause);
    }
}

void transactions_step(struct queue_instance *s)
{
    struct transactions *all = s->transactions;
    if (all == NULL) {
        return;
    }
    struct runner_transaction *t, *next;
    DL_FOREACH_SAFE (all->all, t, next) {
        if (t->state == TRANSACTION_FOLLOWS) {
            follow_previous(s, t);
        }
    }
    uint64_t read_ms = UINT64_MAX;
    DL_FOREACH (all->all, t) {
        read_ms = t->state == TRANSACTION_OPEN && t->read_ms < read_ms ? t->read_ms : read_ms;
    }
    if (read_ms != UINT64_MAX && !all->is_reading && !s->runner->is_stopping &&
        !s->ownership.is_elsewhere && queue_instance_trusts_cluster(s) &&
        queue_instance_is_due(s, read_ms > all->read_after_ms ? read_ms : all->read_after_ms)) {
        begin_read(s);
    }
}

static void restore(void *context, struct queue_marker marker)
{
    add(context, marker)->state = TRANSACTION_OPEN;
}

void transactions_load(struct queue_instance *s)
{
    queue_visit_transactions(s->queue, restore, s);
}

/* The store has those that can still commit, and may have the spare ones too. */
void transactions_unload(struct queue_instance *s)
{
    struct transactions *all = s->transactions;
    if (all == NULL) {
        return;
    }
    while (all->spare != NULL) {
        (void)take_spare(all);
    }
    struct runner_transaction *t, *next;
    DL_FOREACH_SAFE (all->all, t, next) {
        if (t->state == TRANSACTION_OPEN) {
            t->is_reusable = false;
            end(s, t, TRANSACTION_ABORTED);
        }
    }
}

void transactions_free(struct transactions *all)
{
    if (all != NULL) {
        CHECK(all->all == NULL && all->spare == NULL);
        free(all);
    }
}
