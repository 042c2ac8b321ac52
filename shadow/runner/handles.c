/* The doors' side of a station: opens, holders and waits. runner.h has the contract. */
#include <utlist.h>

#include "shadow/runner/queue_instance.h"

enum {
    /* An outranked topic gets one delivery for so many of those above it, or one a second. */
    COURTESY_PRICE = 7,
    COURTESY_MS = 1000,
    CREDIT_MAX = 16 * COURTESY_PRICE,
};

struct runner_queue {
    struct queue_instance *queue_instance;
    const struct runner_queue_events *events;
    void *context;
    bool is_ready;
    bool is_owed_down;
    size_t holder_count;
    struct runner_queue *prev, *next;
};

struct runner_holder {
    struct runner_queue *open;
    struct queue_consumer *hands; /* NULL once a recall is complete */
    bool is_recalled;
    void (*expired)(void *context);
    void *context;
    char *name;
    struct runner_holder *prev, *next;
};

struct runner_wait {
    struct runner_queue *open;
    uint64_t commit; /* that must have landed */
    bool is_doomed;
    void (*done)(void *context, bool durable);
    void *context;
    struct runner_wait *prev, *next;
};

struct runner_queue *runner_open(struct runner *runner, const char *group, const char *topic,
                                 const struct runner_queue_events *events, void *context)
{
    struct queue_instance *s = queue_instance_get(runner, group, topic);
    struct runner_queue *open = mem_alloc(sizeof *open);
    *open = (struct runner_queue){.queue_instance = s, .events = events, .context = context};
    if (s->doors.all == NULL) {
        s->load_ms = 0;
        s->saving.mirror_ms = s->saving.is_marked_serving ? s->saving.mirror_ms : 0;
    }
    DL_APPEND(s->doors.all, open);
    queue_instance_stir(s);
    return open;
}

void runner_close(struct runner_queue *queue)
{
    struct queue_instance *s = queue->queue_instance;
    CHECK(queue->holder_count == 0);
    struct runner_wait *wait, *next;
    DL_FOREACH_SAFE (s->doors.waits, wait, next) {
        if (wait->open == queue) {
            DL_DELETE(s->doors.waits, wait);
            free(wait);
        }
    }
    if (s->doors.cursor == queue) {
        s->doors.cursor = queue->next;
    }
    DL_DELETE(s->doors.all, queue);
    free(queue);
    queue_instance_stir(s);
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
        if (is_above(other, s) && other->doors.holder_count > 0 && queue_has_work(other->queue)) {
            return true;
        }
    }
    return false;
}

static bool must_yield(const struct queue_instance *s)
{
    return s->doors.credit < COURTESY_PRICE &&
           s->runner->time.now_ms < s->doors.served_ms + COURTESY_MS && is_outranked(s);
}

static void account_for_delivery(struct queue_instance *s)
{
    s->doors.served_ms = s->runner->time.now_ms;
    s->doors.credit = s->doors.credit > COURTESY_PRICE ? s->doors.credit - COURTESY_PRICE : 0;
    for (struct queue_instance *other = s->sibling; other != s; other = other->sibling) {
        if (is_above(s, other) && queue_has_work(other->queue)) {
            other->doors.credit += other->doors.credit < CREDIT_MAX;
            queue_instance_stir(other);
        }
    }
}

int32_t runner_partition_count(const struct runner_queue *queue)
{
    return queue->is_ready ? queue_partition_count(queue->queue_instance->queue) : 0;
}

bool runner_has_work(const struct runner_queue *queue)
{
    return queue->is_ready && queue_has_work(queue->queue_instance->queue);
}

struct runner_holder *runner_join(struct runner_queue *queue, struct queue_lease_shape shape,
                                  void (*expired)(void *context), void *context)
{
    struct queue_instance *s = queue->queue_instance;
    CHECK(queue->is_ready);
    struct runner_holder *holder = mem_alloc(sizeof *holder);
    *holder = (struct runner_holder){.open = queue, .expired = expired, .context = context};
    holder->hands = queue_join(s->queue, shape, holder);
    DL_APPEND(s->doors.holders, holder);
    s->doors.holder_count++;
    queue->holder_count++;
    queue_instance_stir(s);
    return holder;
}

void runner_name(struct runner_holder *holder, const char *name)
{
    free(holder->name);
    holder->name = mem_string(name);
}

static void empty_hands(struct runner_holder *holder, enum queue_leave_reason parting)
{
    struct queue_instance *s = holder->open->queue_instance;
    queue_leave(holder->hands, parting, queue_instance_now_ms(s));
    holder->hands = NULL;
    DL_DELETE(s->doors.holders, holder);
    s->doors.holder_count--;
    queue_instance_stir(s);
}

void runner_leave(struct runner_holder *holder, enum queue_leave_reason parting)
{
    if (holder->hands != NULL) {
        empty_hands(holder, holder->is_recalled ? QUEUE_RECALLED : parting);
    }
    holder->open->holder_count--;
    free(holder->name);
    free(holder);
}

bool runner_acquire(struct runner_holder *holder, size_t max_bytes, struct queue_delivery *out)
{
    return runner_acquire_through(holder, NULL, max_bytes, out);
}

bool runner_acquire_through(struct runner_holder *holder, struct queue_filter *sieve,
                            size_t max_bytes, struct queue_delivery *out)
{
    struct queue_instance *s = holder->open->queue_instance;
    if (holder->is_recalled || s->runner->is_stopping) {
        return false;
    }
    queue_instance_stir(s);
    if (must_yield(s)) {
        s->doors.is_yielding = true;
        return false;
    }
    queue_tell_time(s->queue, s->runner->time.unix_ms);
    if (!queue_acquire(holder->hands, sieve, max_bytes, queue_instance_now_ms(s), out)) {
        return false;
    }
    account_for_delivery(s);
    return true;
}

bool runner_is_on_trial(const struct runner_holder *holder)
{
    return holder->hands != NULL && queue_is_on_trial(holder->hands);
}

void runner_settle(struct runner_holder *holder, struct queue_entry *entry,
                   enum queue_ack_type verb)
{
    struct queue_instance *s = holder->open->queue_instance;
    if (!holder->is_recalled) {
        queue_settle(holder->hands, entry, verb, queue_instance_now_ms(s));
        queue_instance_stir(s);
    }
}

void runner_sync(struct runner_queue *queue, void (*done)(void *context, bool durable),
                 void *context)
{
    struct queue_instance *s = queue->queue_instance;
    struct runner_wait *wait = mem_alloc(sizeof *wait);
    *wait = (struct runner_wait){.open = queue, .done = done, .context = context};
    wait->is_doomed = !queue->is_ready || s->saving.has_parted;
    wait->commit = s->saving.begun + (queue->is_ready && queue_has_changes(s->queue));
    DL_APPEND(s->doors.waits, wait);
    queue_instance_stir(s);
}

void handles_answer_waits(struct queue_instance *s)
{
    struct runner_wait *wait;
    size_t count = 0;
    DL_COUNT(s->doors.waits, wait, count);
    while (count-- > 0 && (wait = s->doors.waits) != NULL &&
           (wait->is_doomed || wait->commit <= s->saving.landed)) {
        struct runner_wait ended = *wait;
        DL_DELETE(s->doors.waits, wait);
        free(wait);
        ended.done(ended.context, !ended.is_doomed);
    }
}

/* A callback may close any open, so the place in the list is kept where runner_close() sees it. */
static struct runner_queue *visit(struct queue_instance *s, struct runner_queue *open)
{
    s->doors.cursor = open != NULL ? open->next : NULL;
    return open;
}

void handles_recall(struct queue_instance *s, enum runner_trouble trouble, const char *cause)
{
    struct runner_queue *open;
    DL_FOREACH (s->doors.all, open) {
        open->is_ready = false;
        open->is_owed_down = true;
    }
    struct runner_holder *holder;
    DL_FOREACH (s->doors.holders, holder) {
        holder->is_recalled = true;
    }
    struct runner_wait *wait;
    DL_FOREACH (s->doors.waits, wait) {
        wait->is_doomed |= wait->commit > s->saving.landed;
    }
    handles_answer_waits(s);
    for (open = visit(s, s->doors.all); open != NULL; open = visit(s, s->doors.cursor)) {
        if (open->is_owed_down) {
            open->is_owed_down = false;
            open->events->down(open->context, trouble, cause);
        }
    }
    /* Only now, so that the doors could still look at what they held. */
    while (s->doors.holders != NULL) {
        empty_hands(s->doors.holders, QUEUE_RECALLED);
    }
}

void handles_step(struct queue_instance *s)
{
    if (!save_is_settled(s) || !s->saving.is_marked_serving) {
        return;
    }
    for (struct runner_holder *h;
         (h = queue_take_expired(s->queue, queue_instance_now_ms(s))) != NULL;) {
        h->expired(h->context);
    }
    bool has_news = queue_take_news(s->queue);
    if (s->doors.is_yielding && !must_yield(s)) {
        s->doors.is_yielding = false;
        has_news = true;
    }
    for (struct runner_queue *open = visit(s, s->doors.all); open != NULL;
         open = visit(s, s->doors.cursor)) {
        if (!open->is_ready) {
            open->is_ready = true;
            open->events->ready(open->context);
        } else if (has_news) {
            open->events->work(open->context);
        }
    }
}

void handles_visit_holders(struct queue_instance *s,
                           void (*show)(void *context, const char *name,
                                        const struct queue_consumer *holder),
                           void *context)
{
    const struct runner_holder *holder;
    DL_FOREACH (s->doors.holders, holder) {
        show(context, holder->name != NULL ? holder->name : "", holder->hands);
    }
}
