#include "shadow/client/describe.h"

#include "base/wire/admin.h"
#include "base/wire/describe_configs.h"
#include "base/wire/errors.h"
#include "base/wire/log_bounds.h"

enum {
    CONTROLLER_TIMEOUT_MS = 5000,
};

struct configs_question {
    enum config_owner owner;
    const struct config_view *asked;
    size_t asked_count;
    struct arena *arena;
    struct config_view *answered;
    size_t answered_count;
};

struct bounds_question {
    struct log_bounds *logs;
    size_t count;
    struct arena arena;
};

struct moves_question {
    struct arena *arena;
    struct admin_part response;
};

static bool ask_configs(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct configs_question *q = context;
    int16_t version =
        broker_conn_version(link, API_DESCRIBE_CONFIGS, DESCRIBE_CONFIGS_OLDEST_VERSION, attempt);
    if (version < 0) {
        return false;
    }
    struct buffer body = {0};
    struct reader answer;
    describe_configs_request_encode(q->owner, q->asked, q->asked_count, version, &body);
    return broker_conn_ask(link, API_DESCRIBE_CONFIGS, version, &body, q->arena, &answer,
                           attempt) &&
           (describe_configs_response_decode(&answer, version, q->arena, &q->answered,
                                             &q->answered_count) ||
            broker_conn_malformed(&answer, attempt));
}

static int compare_views(const void *a, const void *b)
{
    return slice_compare(((const struct config_view *)a)->name,
                         ((const struct config_view *)b)->name);
}

bool client_describe_configs(struct broker_pool *pool, const struct address *address,
                             enum config_owner owner, struct config_view *views, size_t count,
                             struct arena *arena, struct call_ctx *attempt)
{
    struct configs_question q = {owner, views, count, .arena = arena};
    if (!broker_pool_ask(pool, address, ask_configs, &q, attempt)) {
        return false;
    }
    qsort(q.answered, q.answered_count, sizeof *q.answered, compare_views);
    for (size_t i = 0; i < count; i++) {
        const struct config_view *found =
            bsearch(&views[i], q.answered, q.answered_count, sizeof *q.answered, compare_views);
        if (found == NULL) {
            return call_ctx_fail(attempt, ERROR_KIND_OTHER, "the broker's answer is not complete");
        }
        views[i] = *found;
    }
    return true;
}

static struct topic_list list_of(struct bounds_question *q, int64_t bound)
{
    struct topic_list list = {.topics = arena_array(&q->arena, q->count, sizeof *list.topics)};
    struct partition_entry *partitions = arena_array(&q->arena, q->count, sizeof *partitions);
    for (size_t i = 0; i < q->count; i++) {
        if (i == 0 || strcmp(q->logs[i].topic, q->logs[i - 1].topic) != 0) {
            list.topics[list.topic_count++] = (struct topic_entry){
                .ref.name = slice_of(q->logs[i].topic), .partitions = &partitions[i]};
        }
        partitions[i] = (struct partition_entry){.index = q->logs[i].partition, .offset = bound};
        list.topics[list.topic_count - 1].partition_count++;
    }
    return list;
}

static int compare_topics(const void *a, const void *b)
{
    return slice_compare(((const struct topic_entry *)a)->ref.name,
                         ((const struct topic_entry *)b)->ref.name);
}

static int compare_partitions(const void *a, const void *b)
{
    int32_t left = ((const struct partition_entry *)a)->index;
    int32_t right = ((const struct partition_entry *)b)->index;
    return (left > right) - (left < right);
}

static void sort_list(struct topic_list *list)
{
    qsort(list->topics, list->topic_count, sizeof *list->topics, compare_topics);
    for (size_t i = 0; i < list->topic_count; i++) {
        struct topic_entry *topic = &list->topics[i];
        qsort(topic->partitions, topic->partition_count, sizeof *topic->partitions,
              compare_partitions);
    }
}

static int64_t offset_of(const struct topic_list *sorted, const struct log_bounds *log)
{
    struct topic_entry name = {.ref.name = slice_of(log->topic)};
    struct partition_entry index = {.index = log->partition};
    const struct topic_entry *topic =
        bsearch(&name, sorted->topics, sorted->topic_count, sizeof name, compare_topics);
    const struct partition_entry *p =
        topic != NULL ? bsearch(&index, topic->partitions, topic->partition_count, sizeof index,
                                compare_partitions)
                      : NULL;
    return p != NULL && p->error_code == ERROR_NONE && p->offset >= 0 ? p->offset : -1;
}

static bool ask_bound(struct broker_conn *link, struct bounds_question *q, int64_t bound,
                      struct call_ctx *attempt)
{
    int16_t version =
        broker_conn_version(link, API_LIST_OFFSETS, LOG_BOUNDS_OLDEST_VERSION, attempt);
    if (version < 0) {
        return false;
    }
    struct topic_list list = list_of(q, bound);
    struct buffer body = {0};
    struct reader answer;
    log_bounds_request_encode(&list, version, &body);
    if (!broker_conn_ask(link, API_LIST_OFFSETS, version, &body, &q->arena, &answer, attempt)) {
        return false;
    }
    if (!log_bounds_response_decode(&answer, version, &q->arena, &list)) {
        return broker_conn_malformed(&answer, attempt);
    }
    sort_list(&list);
    for (size_t i = 0; i < q->count; i++) {
        struct log_bounds *log = &q->logs[i];
        *(bound == LOG_BOUND_START ? &log->start_offset : &log->end_offset) = offset_of(&list, log);
    }
    return true;
}

/* In this order, a record that arrives in between cannot make a log look empty. */
static bool ask_bounds(struct broker_conn *link, void *question, struct call_ctx *attempt)
{
    return ask_bound(link, question, LOG_BOUND_START, attempt) &&
           ask_bound(link, question, LOG_BOUND_END, attempt);
}

bool client_describe_bounds(struct broker_pool *pool, const struct address *leader,
                            struct log_bounds *logs, size_t count, struct call_ctx *attempt)
{
    struct bounds_question q = {logs, count, {0}};
    bool ok = broker_pool_ask(pool, leader, ask_bounds, &q, attempt);
    arena_fini(&q.arena);
    return ok;
}

static bool ask_moves(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct moves_question *q = context;
    enum api_key key = API_LIST_PARTITION_REASSIGNMENTS;
    int16_t version = broker_conn_version(link, key, 0, attempt);
    if (version < 0) {
        return false;
    }
    struct buffer body = {0};
    struct reader answer;
    admin_request_encode(&(struct admin_part){.timeout_ms = CONTROLLER_TIMEOUT_MS}, key, version,
                         &body);
    return broker_conn_ask(link, key, version, &body, q->arena, &answer, attempt) &&
           (admin_response_decode(&answer, key, version, q->arena, &q->response) ||
            broker_conn_malformed(&answer, attempt));
}

bool client_describe_moves(struct broker_pool *pool, struct arena *arena,
                           struct partition_move **moves, size_t *count, struct call_ctx *attempt)
{
    struct moves_question q = {.arena = arena};
    if (!broker_pool_ask(pool, NULL, ask_moves, &q, attempt)) {
        return false;
    }
    if (q.response.error_code != ERROR_NONE) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER, "%s",
                             error_name((int16_t)q.response.error_code));
    }
    const struct admin_list *topics = &q.response.items;
    size_t room = 0;
    for (size_t i = 0; i < topics->count; i++) {
        room += topics->parts[i].items.count;
    }
    *moves = arena_array(arena, room, sizeof **moves);
    *count = 0;
    for (size_t i = 0; i < topics->count; i++) {
        for (size_t j = 0; j < topics->parts[i].items.count; j++) {
            const struct admin_part *p = &topics->parts[i].items.parts[j];
            (*moves)[(*count)++] = (struct partition_move){
                topics->parts[i].name,
                (int32_t)int32_list_count(p->brokers) - (int32_t)int32_list_count(p->adding)};
        }
    }
    return true;
}
