#include "shadow/client/offsets.h"

#include <poll.h>

#include "base/clock.h"
#include "base/wire/errors.h"
#include "base/wire/log_bounds.h"
#include "base/wire/own_group.h"

enum {
    RETRY_MS = 100,
    LEAST_TRY_MS = 500, /* so that the cause is the broker's error, and not a timeout */
};

struct asking {
    struct offsets_call *errand;
    struct topic_list list;
    struct address coordinator;
    bool is_stable;
};

static int by_index(const void *left, const void *right)
{
    int32_t a = ((const struct partition_entry *)left)->index;
    int32_t b = ((const struct partition_entry *)right)->index;
    return (a > b) - (a < b);
}

static bool take_answers(struct offsets_call *errand, const struct topic_list *list,
                         struct call_ctx *attempt)
{
    struct topic_entry topic = list->topic_count == 1 ? list->topics[0] : (struct topic_entry){0};
    if (errand->error_code == ERROR_NONE && topic.partition_count != errand->count) {
        return call_ctx_fail(attempt, ERROR_KIND_OTHER, "the broker's answer is not complete");
    }
    if (errand->error_code == ERROR_NONE && topic.partition_count > 0) {
        qsort(topic.partitions, topic.partition_count, sizeof *topic.partitions, by_index);
    }
    for (size_t i = 0; i < topic.partition_count && errand->error_code == ERROR_NONE; i++) {
        const struct partition_entry *found = &topic.partitions[i];
        if (found->index != errand->items[i].partition) {
            return call_ctx_fail(attempt, ERROR_KIND_OTHER, "the broker's answer is not complete");
        }
        errand->error_code = found->error_code;
        errand->timestamp_ms = found->timestamp_ms;
        if (errand->kind != OFFSETS_COMMIT) {
            errand->items[i] =
                (struct partition_offset){found->index, found->offset, found->metadata};
        }
    }
    return true;
}

static bool ask_leader(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct asking *a = context;
    int16_t version =
        broker_conn_version(link, API_LIST_OFFSETS, LOG_BOUNDS_OLDEST_VERSION, attempt);
    if (version < 0) {
        return false;
    }
    struct buffer body = {0};
    struct reader r;
    struct topic_list answer;
    (a->is_stable ? log_bounds_stable_request_encode : log_bounds_request_encode)(&a->list, version,
                                                                                  &body);
    return broker_conn_ask(link, API_LIST_OFFSETS, version, &body, a->errand->arena, &r, attempt) &&
           (log_bounds_response_decode(&r, version, a->errand->arena, &answer) ||
            broker_conn_malformed(&r, attempt)) &&
           take_answers(a->errand, &answer, attempt);
}

static bool find_coordinator(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct asking *a = context;
    struct buffer body = {0};
    struct reader r;
    struct own_coordinator found;
    own_coordinator_request_encode(slice_of(a->errand->group), &body);
    if (!broker_conn_ask(link, API_FIND_COORDINATOR, OWN_COORDINATOR_VERSION, &body,
                         a->errand->arena, &r, attempt)) {
        return false;
    }
    if (!own_coordinator_response_decode(&r, &found)) {
        return broker_conn_malformed(&r, attempt);
    }
    a->errand->error_code = found.error_code;
    return found.error_code != ERROR_NONE ||
           address_init(&a->coordinator, found.host, found.port) ||
           call_ctx_fail(attempt, ERROR_KIND_OTHER,
                         "the group's coordinator has no usable address");
}

/* The pool may ask again on a new link, and a commit that is repeated changes nothing more. */
static bool ask_coordinator(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct asking *a = context;
    struct offsets_call *errand = a->errand;
    bool commits = errand->kind == OFFSETS_COMMIT;
    struct buffer body = {0};
    struct reader r;
    struct topic_list answer;
    (commits ? own_commit_request_encode : own_offsets_request_encode)(slice_of(errand->group),
                                                                       &a->list, &body);
    if (!broker_conn_ask(link, commits ? API_OFFSET_COMMIT : API_OFFSET_FETCH,
                         commits ? OWN_COMMIT_VERSION : OWN_OFFSETS_VERSION, &body, errand->arena,
                         &r, attempt)) {
        return false;
    }
    bool ok = commits
                  ? own_commit_response_decode(&r, errand->arena, &answer)
                  : own_offsets_response_decode(&r, errand->arena, &answer, &errand->error_code);
    return ok ? take_answers(errand, &answer, attempt) : broker_conn_malformed(&r, attempt);
}

static bool ask_group(struct broker_pool *pool, struct asking *a, struct call_ctx *attempt)
{
    for (;;) {
        a->errand->error_code = ERROR_NONE;
        bool ok = broker_pool_ask(pool, NULL, find_coordinator, a, attempt) &&
                  (a->errand->error_code != ERROR_NONE ||
                   broker_pool_ask(pool, &a->coordinator, ask_coordinator, a, attempt));
        if (ok && !error_is_between_coordinators(a->errand->error_code)) {
            return true;
        }
        broker_pool_move_on(pool);
        if (!ok || clock_monotonic_ms() + RETRY_MS + LEAST_TRY_MS > attempt->deadline_ms) {
            return ok;
        }
        (void)poll(NULL, 0, RETRY_MS);
    }
}

bool offsets_ask(struct broker_pool *pool, struct offsets_call *errand, struct call_ctx *attempt)
{
    struct topic_entry topic = {
        .ref.name = slice_of(errand->topic),
        .partitions = arena_array(errand->arena, errand->count, sizeof *topic.partitions),
        .partition_count = errand->count,
    };
    bool is_stable = errand->count > 0 && errand->items[0].offset == OFFSETS_STABLE_END;
    for (size_t i = 0; i < errand->count; i++) {
        const struct partition_offset *item = &errand->items[i];
        topic.partitions[i] = (struct partition_entry){
            item->partition, is_stable ? LOG_BOUND_END : item->offset, .metadata = item->metadata};
    }
    struct asking a = {errand, {.topics = &topic, .topic_count = 1}, .is_stable = is_stable};
    errand->error_code = ERROR_NONE;
    return errand->kind == OFFSETS_BY_TIME
               ? broker_pool_ask(pool, errand->leader, ask_leader, &a, attempt)
               : ask_group(pool, &a, attempt);
}
