#include "shadow/client/acls.h"

#include "base/wire/errors.h"
#include "base/wire/heartbeat.h"

static bool decode_heartbeat(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    return heartbeat_probe_decode(&request->response, &request->error_code);
}

/* Each item of a DescribeGroups v0 response opens with an error. */
static bool decode_describe_groups(struct kafka_request *request, struct call_ctx *ctx)
{
    (void)ctx;
    reader_array(&request->response);
    request->error_code = reader_int16(&request->response);
    return reader_ok(&request->response);
}

static bool probe_group(const struct client *client, const char *name, uint32_t *allowed,
                        struct call_ctx *ctx)
{
    struct arena arena = {0};
    struct buffer heartbeat_body = {0};
    heartbeat_probe_encode(slice_of(name), slice_of("holdfast-doctor"), &heartbeat_body);
    struct kafka_request heartbeat = {API_HEARTBEAT, .arena = &arena,
                                      .body = buffer_slice(&heartbeat_body),
                                      .decode = decode_heartbeat};

    struct buffer describe_body = {0};
    struct writer w = api_writer(API_DESCRIBE_GROUPS, 0, &describe_body);
    writer_array(&w, 1);
    writer_string(&w, slice_of(name));
    struct kafka_request describe = {API_DESCRIBE_GROUPS, .arena = &arena,
                                     .body = buffer_slice(&describe_body),
                                     .decode = decode_describe_groups};

    bool ok = client_request(client, TO_ANY_BROKER, &heartbeat, ctx, NULL) &&
              client_request(client, TO_ANY_BROKER, &describe, ctx, NULL);
    *allowed = (heartbeat.error_code != ERROR_GROUP_AUTHORIZATION_FAILED ? RIGHT(ACL_READ) : 0) |
               (describe.error_code != ERROR_GROUP_AUTHORIZATION_FAILED ? RIGHT(ACL_DESCRIBE) : 0);
    buffer_fini(&heartbeat_body);
    buffer_fini(&describe_body);
    arena_fini(&arena);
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
    *allowed = 0;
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
    if (kind == ACL_ON_TOPIC) {
        return probe_topic(client, name, allowed, ctx);
    }
    CHECK(kind == ACL_ON_GROUP);
    return probe_group(client, name, allowed, ctx);
}
