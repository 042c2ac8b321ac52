#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "shadow/client/client.h"

enum {
    CONTROLLER_TIMEOUT_MS = 5000,
};

static void encode(const struct kafka_request *request, struct buffer *body)
{
    admin_request_encode(&(struct admin_part){.timeout_ms = CONTROLLER_TIMEOUT_MS}, request->key,
                         request->version, body);
}

static bool decode(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return admin_response_decode(&request->response, request->key, request->version, request->arena,
                                 request->context);
}

bool client_list_reassignments(const struct client *client, struct arena *arena,
                               struct reassignment **reassignments, size_t *count,
                               struct failure *failure)
{
    struct admin_part response;
    struct kafka_request request = {
        .key = API_LIST_PARTITION_REASSIGNMENTS,
        .max_version = KAFKA_NEWEST_VERSION,
        .arena = arena,
        .encode = encode,
        .decode = decode,
        .context = &response,
    };
    if (!client_request(client, TO_ANY_BROKER, &request, NULL, failure)) {
        return false;
    }
    if (response.error_code != ERROR_NONE) {
        return failure_set(failure, "ListPartitionReassignments failed: %s",
                           error_name((int16_t)response.error_code));
    }
    const struct admin_list *topics = &response.items;
    size_t room = 0;
    for (size_t i = 0; i < topics->count; i++) {
        room += topics->parts[i].items.count;
    }
    *reassignments = arena_array(arena, room, sizeof **reassignments);
    *count = 0;
    for (size_t i = 0; i < topics->count; i++) {
        for (size_t j = 0; j < topics->parts[i].items.count; j++) {
            const struct admin_part *p = &topics->parts[i].items.parts[j];
            (*reassignments)[(*count)++] = (struct reassignment){
                topics->parts[i].name, (int32_t)int32_list_count(p->replicas) -
                                           (int32_t)int32_list_count(p->adding_replicas)};
        }
    }
    return true;
}
