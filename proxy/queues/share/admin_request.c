#include "proxy/queues/share/admin_request.h"

#include <utlist.h>

#include "proxy/queues/common/owner_chain.h"

enum {
    /* Of DescribeGroups: the last that lists the operations on a group that does not exist. */
    GROUPS_VERSION = 5
};

static struct share_admin *share_admin_of(struct queue_request *call)
{
    return CONTAINER_OF(call, struct share_admin, c.call);
}

void name_list_add(struct name_list *list, struct slice name, struct arena *arena)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        struct slice *items = arena_array(arena, list->capacity, sizeof *items);
        for (size_t i = 0; i < list->count; i++) {
            items[i] = list->items[i];
        }
        list->items = items;
    }
    list->items[list->count++] = arena_slice(arena, name);
}

static int by_text(const void *left, const void *right)
{
    return slice_compare(*(const struct slice *)left, *(const struct slice *)right);
}

void name_list_settle(struct name_list *list)
{
    if (list->count == 0) {
        return;
    }
    qsort(list->items, list->count, sizeof *list->items, by_text);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (!slice_equal(list->items[i], list->items[kept - 1])) {
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
}

bool name_list_has(const struct name_list *settled, struct slice name)
{
    return settled->count > 0 &&
           bsearch(&name, settled->items, settled->count, sizeof name, by_text) != NULL;
}

/* Rights. */

static void give_up(struct share_admin *q, const char *cause)
{
    buffer_fini(&q->relayed);
    queue_request_abort(&q->c.call, cause);
}

bool share_admin_is_possible(const struct request_ctx *e)
{
    return request_ctx_broker_version(e, API_METADATA) >= METADATA_BY_ID_VERSION &&
           request_ctx_broker_version(e, API_DESCRIBE_GROUPS) >= GROUPS_VERSION;
}

bool share_admin_takes(struct request_ctx *e, size_t our_count, size_t their_count)
{
    if (our_count > SHARE_ADMIN_GROUPS_MAX) {
        request_ctx_abort(e, "a request describes more than 1,000 of holdfast's share groups");
        return false;
    }
    if (our_count == 0 && their_count > 0) {
        share_relay(e);
        return false;
    }
    return true;
}

static int by_name(const void *left, const void *right)
{
    return slice_compare(((const struct admin_part *)left)->name,
                         ((const struct admin_part *)right)->name);
}

static void on_groups(void *context, const struct slice *body)
{
    struct share_admin *q = context;
    struct queue_request *call = &q->c.call;
    struct admin_part answer;
    struct reader r = api_reader(API_DESCRIBE_GROUPS, GROUPS_VERSION,
                                 arena_slice(&call->arena, body != NULL ? *body : SLICE_NULL));
    if (!admin_response_decode(&r, API_DESCRIBE_GROUPS, GROUPS_VERSION, &call->arena, &answer)) {
        give_up(q, "the broker did not say which groups the client may see");
        return;
    }
    q->groups = answer.items;
    qsort(q->groups.parts, q->groups.count, sizeof *q->groups.parts, by_name);
    call->next(call);
}

void share_admin_ask_groups(struct share_admin *q, const struct name_list *groups,
                            queue_request_fn *next)
{
    struct queue_request *call = &q->c.call;
    struct admin_part request = {
        .flag = true,
        .items = {arena_array(&call->arena, groups->count, sizeof request), groups->count},
    };
    for (size_t i = 0; i < groups->count; i++) {
        request.items.parts[i].name = groups->items[i];
    }
    struct buffer body = {0};
    admin_request_encode(&request, API_DESCRIBE_GROUPS, GROUPS_VERSION, &body);
    call->next = next;
    request_ctx_probe(call->exchange, API_DESCRIBE_GROUPS, GROUPS_VERSION, buffer_slice(&body),
                      on_groups, q);
    buffer_fini(&body);
}

static const struct admin_part *find_group(const struct share_admin *q, struct slice group)
{
    return bsearch(&(struct admin_part){.name = group}, q->groups.parts, q->groups.count,
                   sizeof *q->groups.parts, by_name);
}

int16_t share_admin_group_error(const struct share_admin *q, struct slice group,
                                enum acl_operation needed)
{
    const struct admin_part *row = find_group(q, group);
    if (row != NULL && row->error_code != ERROR_NONE) {
        return (int16_t)row->error_code;
    }
    if (row == NULL || !acl_allows((int32_t)row->operations, needed)) {
        return ERROR_GROUP_AUTHORIZATION_FAILED;
    }
    if (!queue_request_group_is_usable(group)) {
        return ERROR_INVALID_GROUP_ID;
    }
    bool is_in_transit =
        frontend_ctx_find_group(q->c.call.doorway, group) == FLEET_ROUTE_IN_TRANSIT;
    return share_is_open(q->c.share) && !is_in_transit ? ERROR_NONE
                                                       : ERROR_COORDINATOR_LOAD_IN_PROGRESS;
}

int32_t share_admin_group_operations(const struct share_admin *q, struct slice group)
{
    const struct admin_part *row = find_group(q, group);
    return row != NULL ? (int32_t)row->operations : OPERATIONS_OMITTED;
}

static void on_topics(void *context, const struct metadata_response *answer)
{
    struct share_admin *q = context;
    if (answer == NULL) {
        give_up(q, "the broker did not say which topics the client may see");
        return;
    }
    q->topics = topic_index_of(answer, false, &q->c.call.arena);
    q->c.call.next(&q->c.call);
}

void share_admin_ask_topics(struct share_admin *q, struct name_list *topics, queue_request_fn *next)
{
    struct queue_request *call = &q->c.call;
    name_list_settle(topics);
    struct topic_ref *refs = arena_array(&call->arena, topics->count, sizeof *refs);
    for (size_t i = 0; i < topics->count; i++) {
        refs[i].name = topics->items[i];
    }
    call->next = next;
    probe_topics(call->exchange, refs, topics->count, on_topics, q);
}

const struct metadata_topic *share_admin_topic(const struct share_admin *q, struct slice name)
{
    static const struct metadata_topic unanswered = {.error_code =
                                                         ERROR_TOPIC_AUTHORIZATION_FAILED};
    const struct metadata_topic *topic =
        topic_index_find(&q->topics, (struct topic_ref){.name = name});
    return topic != NULL ? topic : &unanswered;
}

/* Queues and orders. */

static void gather(void *context, const struct queue_summary *summary)
{
    struct group_queues *g = context;
    if (slice_is(g->group, summary->group)) {
        name_list_add(&g->topics, slice_of(summary->topic), g->arena);
        g->worker_count += summary->workers;
    }
}

struct group_queues share_admin_queues(struct share_admin *q, struct slice group)
{
    struct group_queues g = {.group = group, .arena = &q->c.call.arena};
    runner_summarise(q->c.call.doorway->runner, gather, &g);
    name_list_settle(&g.topics);
    return g;
}

static void on_order_done(struct runner_order *order)
{
    struct share_admin_command *errand = CONTAINER_OF(order, struct share_admin_command, order);
    if (errand->supply != NULL) {
        share_queue_release(errand->supply);
    }
    if (--errand->inquest->errands_open == 0) {
        queue_request_return(&errand->inquest->c.call);
    }
}

struct runner_order *share_admin_order(struct share_admin *q, enum queue_command_kind kind,
                                       struct slice group, struct slice topic, void *subject)
{
    if (q->share_admin_command_count == SHARE_ADMIN_ORDERS_MAX) {
        return NULL;
    }
    struct arena *arena = &q->c.call.arena;
    struct share_admin_command *errand = arena_array(arena, 1, sizeof *errand);
    errand->inquest = q;
    errand->subject = subject;
    errand->order.kind = kind;
    errand->order.group = arena_string(arena, group);
    errand->order.topic = arena_string(arena, topic);
    errand->order.peer = q->c.call.peer->address;
    errand->order.done = on_order_done;
    LL_PREPEND(q->errands, errand);
    q->share_admin_command_count++;
    return &errand->order;
}

void share_admin_fail_row(struct admin_part *row, int16_t error_code, struct slice message)
{
    if (row->error_code == ERROR_NONE) {
        row->error_code = error_code;
        row->error_message = message;
    }
}

void share_admin_fail_topic(struct admin_part *row, int16_t error_code, struct slice message)
{
    share_admin_fail_row(row, error_code, message);
    for (size_t i = 0; i < row->items.count; i++) {
        share_admin_fail_row(&row->items.parts[i], error_code, message);
    }
}

void share_admin_plan_seek(struct share_admin *q, struct slice group,
                           const struct metadata_topic *topic, const struct admin_part *asked,
                           struct admin_part *row)
{
    int64_t *targets = arena_array(&q->c.call.arena, topic->partition_count, sizeof *targets);
    bool has_target = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        targets[i] = QUEUE_NO_OFFSET;
    }
    for (size_t i = 0; i < asked->items.count; i++) {
        const struct admin_part *p = &asked->items.parts[i];
        struct admin_part *outcome = &row->items.parts[i];
        if (p->index < 0 || (size_t)p->index >= topic->partition_count) {
            share_admin_fail_row(outcome, ERROR_UNKNOWN_TOPIC_OR_PARTITION, SLICE_NULL);
        } else if (p->offset < 0) {
            share_admin_fail_row(outcome, ERROR_INVALID_REQUEST,
                                 slice_of("the offset is negative"));
        } else if (outcome->error_code == ERROR_NONE) {
            targets[p->index] = p->offset;
            has_target = true;
        }
    }
    if (has_target) {
        struct runner_order *order =
            share_admin_order(q, QUEUE_COMMAND_SEEK, group, topic->name, row);
        order->targets = targets;
        order->target_count = topic->partition_count;
    }
}

void share_admin_serve_orders(struct queue_request *call)
{
    struct share_admin *q = share_admin_of(call);
    q->errands_open = q->share_admin_command_count;
    struct share_admin_command *errand;
    LL_FOREACH (q->errands, errand) {
        struct runner_order *order = &errand->order;
        if (order->kind == QUEUE_COMMAND_SEEK) { /* which makes the queue if there is none */
            errand->supply =
                share_queue_acquire(&q->c.share->teams.supplies, order->group, order->topic);
        }
        runner_give(call->doorway->runner, order);
    }
    if (q->share_admin_command_count == 0) {
        queue_request_return(call);
    }
}

int16_t share_admin_command_conclude(struct share_admin_command *errand, struct slice *message)
{
    static const int16_t errors[] = {
        [QUEUE_COMMAND_DONE] = ERROR_NONE,
        [QUEUE_COMMAND_NO_QUEUE] = ERROR_UNKNOWN_TOPIC_OR_PARTITION,
        [QUEUE_COMMAND_REFUSED] = ERROR_INVALID_REQUEST,
        [QUEUE_COMMAND_UNAVAILABLE] = ERROR_KAFKA_STORAGE_ERROR,
    };
    struct runner_order *order = &errand->order;
    arena_fini(&order->arena);
    *message = order->outcome != QUEUE_COMMAND_DONE ? slice_of(order->failure.cause) : SLICE_NULL;
    return errors[order->outcome];
}

/* The answer. */

static void on_relayed(void *context, const struct slice *body)
{
    struct queue_request *call = context;
    struct buffer ours = call->answer;
    call->answer = (struct buffer){0};
    bool is_joined = body != NULL && share_answers_join(buffer_slice(&ours), *body, &call->answer);
    buffer_fini(&ours);
    if (is_joined) {
        queue_request_answer(call);
    } else {
        queue_request_abort(call, "the broker did not describe its share groups");
    }
}

void share_admin_answer(struct share_admin *q)
{
    struct buffer relayed = q->relayed;
    if (relayed.size == 0) {
        queue_request_answer(&q->c.call);
        return;
    }
    if (!owner_chain_may_relay(q->c.call.exchange)) {
        give_up(q, OWNER_CHAIN_CANNOT_RELAY);
        return;
    }
    request_ctx_forward(q->c.call.exchange, buffer_slice(&relayed), on_relayed, &q->c.call);
    buffer_fini(&relayed);
}
