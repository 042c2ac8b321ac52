#include "base/wire/list_offsets.h"
#include "base/wire/errors.h"
#include "shadow/client/client_internal.h"

struct list_offsets_call {
    struct offset_query *queries;
    size_t count;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct list_offsets_call *call = request->context;
    const struct offset_query *queries = call->queries;
    bool is_stable = call->count > 0 && queries[0].time_ms == OFFSETS_STABLE_END;
    struct topic_list list = {.topics =
                                  arena_array(request->arena, call->count, sizeof *list.topics)};
    struct partition_entry *entries = arena_array(request->arena, call->count, sizeof *entries);
    for (size_t i = 0; i < call->count; i++) {
        if (i == 0 || strcmp(queries[i].topic, queries[i - 1].topic) != 0) {
            list.topics[list.topic_count++] = (struct topic_entry){
                .ref.name = slice_of(queries[i].topic), .partitions = &entries[i]};
        }
        entries[i].index = queries[i].partition;
        entries[i].offset = is_stable ? LIST_OFFSETS_LATEST_TIMESTAMP : queries[i].time_ms;
        list.topics[list.topic_count - 1].partition_count++;
    }
    (is_stable ? list_offsets_stable_request_encode
               : list_offsets_request_encode)(&list, request->version, body);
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

static const struct partition_entry *find_entry(const struct topic_list *sorted,
                                                const struct offset_query *query)
{
    struct topic_entry name = {.ref.name = slice_of(query->topic)};
    struct partition_entry index = {.index = query->partition};
    const struct topic_entry *topic =
        bsearch(&name, sorted->topics, sorted->topic_count, sizeof name, compare_topics);
    return topic != NULL ? bsearch(&index, topic->partitions, topic->partition_count, sizeof index,
                                   compare_partitions)
                         : NULL;
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    const struct list_offsets_call *call = request->context;
    struct topic_list list;
    if (!list_offsets_response_decode(&request->response, request->version, request->arena,
                                      &list)) {
        return false;
    }
    qsort(list.topics, list.topic_count, sizeof *list.topics, compare_topics);
    for (size_t i = 0; i < list.topic_count; i++) {
        qsort(list.topics[i].partitions, list.topics[i].partition_count,
              sizeof(struct partition_entry), compare_partitions);
    }
    static const struct partition_entry missing = {.error_code = ERROR_UNKNOWN_SERVER_ERROR};
    for (size_t i = 0; i < call->count; i++) {
        struct offset_query *query = &call->queries[i];
        const struct partition_entry *entry = find_entry(&list, query);
        entry = entry != NULL ? entry : &missing;
        query->error_code = entry->error_code;
        query->offset = entry->error_code == ERROR_NONE && entry->offset >= 0 ? entry->offset : -1;
        query->timestamp_ms = entry->timestamp_ms;
    }
    return true;
}

static bool list_offsets(const struct client *client, const struct address *leader,
                         struct list_offsets_call call, struct call_ctx *ctx,
                         struct failure *failure)
{
    struct arena arena = {0};
    struct kafka_request request = {
        .key = API_LIST_OFFSETS,
        .min_version = LIST_OFFSETS_OLDEST_SENT_VERSION,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = &arena,
        .encode = encode,
        .decode = decode,
        .context = &call,
    };
    bool ok = client_request(client, TO_BROKER(leader), &request, ctx, failure);
    arena_fini(&arena);
    return ok;
}

bool client_list_offsets(const struct client *client, const struct address *leader,
                         struct offset_query *queries, size_t count, struct failure *failure)
{
    struct call_ctx ctx = call_ctx_within(CLIENT_OFFSETS_TIMEOUT_MS, -1);
    return list_offsets(client, leader, (struct list_offsets_call){queries, count}, &ctx, NULL) ||
           failure_set(failure, "%s", ctx.failure.cause);
}

bool client_log_offsets(const struct client *client, const struct address *leader,
                        struct log_offsets *logs, size_t count, struct failure *failure)
{
    /* In this order, a record that arrives in between cannot make a log look empty. */
    static const int64_t times[] = {LIST_OFFSETS_EARLIEST_TIMESTAMP, LIST_OFFSETS_LATEST_TIMESTAMP};
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    struct list_offsets_call call = {mem_array(count, sizeof *call.queries), count};
    bool ok = true;
    for (size_t k = 0; ok && k < COUNT_OF(times); k++) {
        for (size_t i = 0; i < count; i++) {
            call.queries[i] =
                (struct offset_query){logs[i].topic, logs[i].partition, .time_ms = times[k]};
        }
        ok = list_offsets(client, leader, call, &ctx, failure);
        for (size_t i = 0; ok && i < count; i++) {
            *(times[k] == LIST_OFFSETS_EARLIEST_TIMESTAMP ? &logs[i].start_offset
                                                          : &logs[i].end_offset) =
                call.queries[i].offset;
        }
    }
    free(call.queries);
    return ok;
}
