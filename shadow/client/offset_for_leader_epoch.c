#include "base/wire/offset_for_leader_epoch.h"
#include "base/wire/errors.h"
#include "shadow/client/client_internal.h"

static void encode(const struct kafka_request *request, struct buffer *body)
{
    struct topic_list list = {request->context, .topic_count = 1};
    offset_for_leader_epoch_request_encode(&list, request->version, body);
}

/* Puts the response's partition in the place of the request's. */
static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    const struct topic_entry *asked = request->context;
    struct topic_list list;
    if (!offset_for_leader_epoch_response_decode(&request->response, request->version,
                                                 request->arena, &list)) {
        return false;
    }
    if (list.topic_count != 1 || list.topics->partition_count != 1) {
        return call_ctx_fail(ctx, ERROR_KIND_OTHER, "the response is not about one partition");
    }
    *asked->partitions = *list.topics->partitions;
    return true;
}

bool client_epoch_end(const struct client *client, const struct topic_view *topic,
                      int32_t partition, int32_t leader_epoch, struct epoch_end *end,
                      struct failure *failure)
{
    CHECK(partition >= 0 && (size_t)partition < topic->partition_count);
    const struct partition_view *found = &topic->partitions[partition];

    /* With the current epoch in the request, a leader that has been replaced cannot respond. */
    struct partition_entry entry = {partition, found->leader_epoch, .leader_epoch = leader_epoch};
    struct arena arena = {0};
    struct kafka_request request = {
        .key = API_OFFSET_FOR_LEADER_EPOCH,
        .min_version = OFFSET_FOR_LEADER_EPOCH_OLDEST_SENT_VERSION,
        .max_version = KAFKA_NEWEST_VERSION,
        .encode = encode,
        .decode = decode,
        .arena = &arena,
        .context =
            &(struct topic_entry){{.name = slice_of(topic->name)}, &entry, .partition_count = 1},
    };
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    bool ok = found->leader_address != NULL
                  ? client_request(client, TO_BROKER(found->leader_address), &request, &ctx, NULL)
                  : failure_set(&ctx.failure, "the partition has no leader");
    arena_fini(&arena);
    *end = (struct epoch_end){entry.leader_epoch, entry.offset};
    return (ok && entry.error_code == ERROR_NONE) ||
           failure_set(failure, "cannot find the end of epoch %d of %s-%d: %s", leader_epoch,
                       topic->name, partition,
                       ok ? error_name(entry.error_code) : ctx.failure.cause);
}
