#include "base/wire/offset_for_leader_epoch.h"
#include "base/wire/errors.h"
#include "shadow/client/client_internal.h"

struct leader_epoch_call {
    struct offset_for_leader_epoch_request request;
    struct offset_for_leader_epoch_response response;
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct leader_epoch_call *call = request->context;
    offset_for_leader_epoch_request_encode(&call->request, request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    struct leader_epoch_call *call = request->context;
    return offset_for_leader_epoch_response_decode(&request->response, &call->response);
}

bool client_epoch_end(const struct client *client, const struct topic_view *topic,
                      int32_t partition, int32_t leader_epoch, struct epoch_end *end,
                      struct failure *failure)
{
    CHECK(partition >= 0 && (size_t)partition < topic->partition_count);
    const struct partition_view *found = &topic->partitions[partition];

    /* With the current epoch in the request, a leader that has been replaced cannot respond. */
    struct leader_epoch_call call = {
        .request = {slice_of(topic->name), partition, found->leader_epoch, leader_epoch}};
    struct kafka_request request = {
        .key = API_OFFSET_FOR_LEADER_EPOCH,
        .min_version = OFFSET_FOR_LEADER_EPOCH_OLDEST_SENT_VERSION,
        .max_version = KAFKA_NEWEST_VERSION,
        .encode = encode,
        .decode = decode,
        .context = &call,
    };
    struct call_ctx ctx = call_ctx_within(CLIENT_TIMEOUT_MS, client->stop_fd);
    bool ok = found->leader_address != NULL
                  ? client_request(client, TO_BROKER(found->leader_address), &request, &ctx, NULL)
                  : failure_set(&ctx.failure, "the partition has no leader");
    *end = (struct epoch_end){call.response.leader_epoch, call.response.end_offset};
    return (ok && call.response.error_code == ERROR_NONE) ||
           failure_set(failure, "cannot find the end of epoch %d of %s-%d: %s", leader_epoch,
                       topic->name, partition,
                       ok ? error_name(call.response.error_code) : ctx.failure.cause);
}
