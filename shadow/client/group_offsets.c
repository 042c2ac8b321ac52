#include "base/wire/errors.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "shadow/client/client_internal.h"

static void encode(const struct kafka_request *request, struct buffer *body)
{
    const struct committed_offsets *offsets = request->context;
    if (offsets->topic == NULL) {
        offset_fetch_all_encode(slice_of(offsets->group), body);
        return;
    }
    struct topic_entry topic = {
        .ref.name = slice_of(offsets->topic),
        .partitions = arena_array(request->arena, offsets->count, sizeof *topic.partitions),
        .partition_count = offsets->count,
    };
    for (size_t i = 0; i < offsets->count; i++) {
        const struct partition_offset *item = &offsets->items[i];
        topic.partitions[i] = (struct partition_entry){item->partition, .offset = item->offset,
                                                       .metadata = item->metadata};
    }
    struct topic_list list = {.topics = &topic, .topic_count = 1};
    if (request->key == API_OFFSET_COMMIT) {
        offset_commit_request_encode(slice_of(offsets->group), &list, body);
    } else {
        offset_fetch_request_encode(slice_of(offsets->group), &list, body);
    }
}

/* Stops at the first error. Returns false if a partition of the request is missing. */
static bool take_partitions(struct kafka_request *request, const struct topic_list *list)
{
    struct committed_offsets *offsets = request->context;
    struct partition_lookup found = partition_lookup_of(list, request->arena);
    for (size_t i = 0; i < offsets->count && request->error_code == ERROR_NONE; i++) {
        const struct partition_entry *entry =
            partition_lookup_find(found, slice_of(offsets->topic), offsets->items[i].partition);
        if (entry == NULL) {
            return false;
        }
        request->error_code = entry->error_code;
        if (request->key == API_OFFSET_FETCH) {
            offsets->items[i].offset = entry->offset;
            offsets->items[i].metadata = entry->metadata;
        }
    }
    return true;
}

static void take_all(struct committed_offsets *offsets, const struct topic_list *list)
{
    offsets->items = NULL;
    offsets->count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        for (size_t k = 0; k < list->topics[i].partition_count; k++) {
            const struct partition_entry *entry = &list->topics[i].partitions[k];
            offsets->items =
                arena_grow(offsets->arena, offsets->items, offsets->count, sizeof *offsets->items);
            offsets->items[offsets->count++] =
                (struct partition_offset){entry->index, entry->offset, entry->metadata};
        }
    }
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    struct reader *r = &request->response;
    struct topic_list list;
    bool ok = request->key == API_OFFSET_COMMIT
                  ? offset_commit_response_decode(r, request->arena, &list)
                  : offset_fetch_response_decode(r, request->arena, &list, &request->error_code);
    if (!ok || request->error_code != ERROR_NONE) {
        return ok;
    }
    struct committed_offsets *offsets = request->context;
    if (offsets->topic == NULL) {
        take_all(offsets, &list);
        return true;
    }
    return take_partitions(request, &list) ||
           call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker's response is not complete");
}

static bool send_to_coordinator(const struct client *client, enum api_key key, int16_t version,
                                struct committed_offsets *offsets, struct failure *failure)
{
    struct kafka_request request = {key,
                                    version,
                                    version,
                                    offsets->arena,
                                    .encode = encode,
                                    .decode = decode,
                                    .context = offsets};
    struct call_ctx ctx = call_ctx_within(CLIENT_OFFSETS_TIMEOUT_MS, -1);
    bool ok = client_request(client, TO_COORDINATOR(offsets->group), &request, &ctx, NULL);
    offsets->error_code = request.error_code;
    return ok || failure_set(failure, "%s", ctx.failure.cause);
}

bool client_fetch_offsets(const struct client *client, struct committed_offsets *offsets,
                          struct failure *failure)
{
    return send_to_coordinator(client, API_OFFSET_FETCH, OFFSET_FETCH_SENT_VERSION, offsets,
                               failure);
}

bool client_commit_offsets(const struct client *client, struct committed_offsets *offsets,
                           struct failure *failure)
{
    return send_to_coordinator(client, API_OFFSET_COMMIT, OFFSET_COMMIT_SENT_VERSION, offsets,
                               failure);
}
