#include "shadow/client/acls.h"

#include "base/wire/errors.h"
#include "base/wire/probes.h"

struct group_question {
    struct slice group;
    uint32_t allowed;
};

static bool ask_group(struct broker_conn *link, void *context, struct call_ctx *attempt)
{
    struct group_question *q = context;
    struct arena arena = {0};
    struct buffer body = {0};
    struct reader answer;
    int16_t error_code = ERROR_NONE;
    group_probe_encode(q->group, slice_of("holdfast-doctor"), &body);
    bool ok = broker_conn_ask(link, API_HEARTBEAT, 0, &body, &arena, &answer, attempt) &&
              (group_probe_decode(&answer, &error_code) || broker_conn_malformed(&answer, attempt));
    q->allowed = error_code != ERROR_GROUP_AUTHORIZATION_FAILED ? RIGHT(ACL_READ) : 0;

    /* DescribeGroups v0 is a list of names, and each item of its answer opens with an error. */
    if (ok) {
        struct writer w = api_writer(API_DESCRIBE_GROUPS, 0, &body);
        writer_array(&w, 1);
        writer_string(&w, q->group);
        ok = broker_conn_ask(link, API_DESCRIBE_GROUPS, 0, &body, &arena, &answer, attempt);
    }
    if (ok) {
        reader_array(&answer);
        q->allowed |=
            reader_int16(&answer) != ERROR_GROUP_AUTHORIZATION_FAILED ? RIGHT(ACL_DESCRIBE) : 0;
        ok = reader_ok(&answer) || broker_conn_malformed(&answer, attempt);
    }
    arena_fini(&arena);
    return ok;
}

static bool ask_topic(struct broker_pool *pool, const char *name, uint32_t *allowed,
                      struct call_ctx *attempt)
{
    struct arena arena = {0};
    struct metadata_response response;
    struct metadata_request request = {
        .topics = &(struct topic_ref){.name = slice_of(name)},
        .topic_count = 1,
        .include_topic_authorized_operations = true,
    };
    bool ok = client_metadata(pool, NULL, &request, &arena, &response, attempt) &&
              (response.topic_count == 1 ||
               call_ctx_fail(attempt, ERROR_KIND_OTHER, "the broker did not describe %s", name));
    *allowed = 0;
    if (ok && response.topics[0].error_code != ERROR_TOPIC_AUTHORIZATION_FAILED) {
        *allowed = (uint32_t)response.topics[0].topic_authorized_operations;
        ok = response.topics[0].topic_authorized_operations != OPERATIONS_OMITTED ||
             call_ctx_fail(attempt, ERROR_KIND_OTHER, "the broker does not tell a user's rights");
    }
    arena_fini(&arena);
    return ok;
}

bool acls_ask(struct broker_pool *pool, enum acl_resource kind, const char *name, uint32_t *allowed,
              struct call_ctx *attempt)
{
    if (kind == ACL_ON_TOPIC) {
        return ask_topic(pool, name, allowed, attempt);
    }
    CHECK(kind == ACL_ON_GROUP);
    struct group_question question = {.group = slice_of(name)};
    bool ok = broker_pool_ask(pool, NULL, ask_group, &question, attempt);
    *allowed = question.allowed;
    return ok;
}
