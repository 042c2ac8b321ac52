#include "shadow/client/acls.h"

#include "base/wire/describe_groups.h"
#include "base/wire/errors.h"
#include "base/wire/heartbeat.h"

/* Version 0 of Heartbeat, or of DescribeGroups, whose first group opens with its error. */
static bool decode_error(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    if (request->key == API_DESCRIBE_GROUPS) {
        reader_array(&request->response);
    }
    return heartbeat_probe_decode(&request->response, &request->error_code);
}

static bool probe_group(const struct client *client, const char *name, enum acl_operation operation,
                        uint32_t *allowed, struct call_ctx *ctx)
{
    struct buffer body = {0};
    struct slice group = slice_of(name);
    if (operation == ACL_READ) {
        heartbeat_probe_encode(group, slice_of("holdfast-doctor"), &body);
    } else {
        describe_groups_request_encode(&group, 1, 0, &body);
    }
    struct kafka_request request = {operation == ACL_READ ? API_HEARTBEAT : API_DESCRIBE_GROUPS,
                                    .body = buffer_slice(&body), .decode = decode_error};
    bool ok = client_request(client, TO_ANY_BROKER, &request, ctx, NULL);
    *allowed |= request.error_code != ERROR_GROUP_AUTHORIZATION_FAILED ? RIGHT(operation) : 0;
    buffer_fini(&body);
    return ok;
}

static bool probe_topic(const struct client *client, const char *name, uint32_t *allowed,
                        struct call_ctx *ctx)
{
    struct arena arena = {0};
    struct metadata_response response;
    struct metadata_request request = {
        .topics = &(struct topic_ref){.name = slice_of(name)},
        .topic_count = 1,
        .include_topic_authorized_operations = true,
    };
    bool ok = client_request_metadata(client, TO_ANY_BROKER, &request, &arena, &response, ctx) &&
              (response.topic_count == 1 ||
               call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker did not describe %s", name));
    if (ok && response.topics[0].error_code != ERROR_TOPIC_AUTHORIZATION_FAILED) {
        *allowed = (uint32_t)response.topics[0].topic_authorized_operations;
        ok = response.topics[0].topic_authorized_operations != OPERATIONS_OMITTED ||
             call_ctx_fail(ctx, ERROR_KIND_OTHER, "the broker does not tell a user's rights");
    }
    arena_fini(&arena);
    return ok;
}

bool client_allowed_operations(const struct client *client, enum acl_resource kind,
                               const char *name, uint32_t *allowed, struct call_ctx *ctx)
{
    *allowed = 0;
    if (kind == ACL_ON_TOPIC) {
        return probe_topic(client, name, allowed, ctx);
    }
    CHECK(kind == ACL_ON_GROUP);
    return probe_group(client, name, ACL_READ, allowed, ctx) &&
           probe_group(client, name, ACL_DESCRIBE, allowed, ctx);
}
