/* Audits each ACL that a client deletes, as the broker's response lists them. */
#include "base/format.h"
#include "base/json.h"
#include "base/wire/delete_acls.h"
#include "proxy/guard/guard_internal.h"
#include "shadow/audit/audit_format.h"

enum {
    ACL_TOPIC = 2,
    ACL_GROUP = 3,
    ACL_PREFIXED = 4,
    ACL_DENY = 2,
};

/* By their codes in Kafka's ResourceType and AclOperation. */
static const char *const resource_types[] = {
    "?", "any", "topic", "group", "cluster", "transactional id", "delegation token", "user"};
static const char *const operations[] = {
    "?",
    "Any",
    "All",
    "Read",
    "Write",
    "Create",
    "Delete",
    "Alter",
    "Describe",
    "ClusterAction",
    "DescribeConfigs",
    "AlterConfigs",
    "IdempotentWrite",
    "CreateTokens",
    "DescribeTokens",
    "TwoPhaseCommit",
};

struct acl_deletion {
    const struct guard *guard;
    struct request_ctx *ctx;
};

static const char *name_of(int8_t code, const char *const *names, size_t count)
{
    return names[code >= 0 && (size_t)code < count ? code : 0];
}

static json_t *new_line(const struct acl_deletion *d, const char *result)
{
    struct actor actor =
        guard_actor(request_ctx_peer(d->ctx), request_ctx_request(d->ctx)->header.client_id,
                    request_ctx_arena(d->ctx));
    json_t *line = audit_line("acl-deleted");
    audit_format_set_actor(line, &actor);
    field_set_word(line, "api", "DeleteAcls");
    field_set_word(line, "result", result);
    return line;
}

static void audit_acl(const struct acl_deletion *d, const struct matching_acl *acl)
{
    struct arena arena = {0};
    json_t *line = new_line(d, "done");
    if (acl->resource_type == ACL_TOPIC || acl->resource_type == ACL_GROUP) {
        enum resource_kind kind = acl->resource_type == ACL_TOPIC ? RESOURCE_TOPIC : RESOURCE_GROUP;
        field_set_resource(line, (struct resource){kind, arena_string(&arena, acl->resource_name)});
    }
    const char *text = arena_format(
        &arena, "%s %s to %.*s from %.*s on %s %.*s%s",
        acl->permission_type == ACL_DENY ? "denied" : "allowed",
        name_of(acl->operation, operations, COUNT_OF(operations)), SLICE_ARGS(acl->principal),
        SLICE_ARGS(acl->host),
        name_of(acl->resource_type, resource_types, COUNT_OF(resource_types)),
        SLICE_ARGS(acl->resource_name), acl->pattern_type == ACL_PREFIXED ? " (a prefix)" : "");
    field_set_text(line, "text", text, AUDIT_TEXT_MAX);
    ledger_audit_observation(d->guard->ledger, line);
    arena_fini(&arena);
}

static void on_response(void *context, const struct slice *body)
{
    const struct acl_deletion *d = context;
    if (body == NULL) {
        json_t *line = new_line(d, "unknown");
        field_set_word(line, "text", "the broker did not say which ACLs it deleted, if any");
        ledger_audit_observation(d->guard->ledger, line);
        request_ctx_abort(d->ctx, "the broker did not respond to DeleteAcls");
        return;
    }
    int16_t version = request_ctx_request(d->ctx)->header.version;
    struct reader r = api_reader(API_DELETE_ACLS, version, *body);
    struct delete_acls_response response;
    if (delete_acls_response_decode(&r, version, request_ctx_arena(d->ctx), &response)) {
        for (size_t i = 0; i < response.filter_result_count; i++) {
            const struct acl_filter_result *result = &response.filter_results[i];
            for (size_t k = 0; k < result->matching_acl_count; k++) {
                if (result->matching_acls[k].error_code == 0) {
                    audit_acl(d, &result->matching_acls[k]);
                }
            }
        }
    }
    request_ctx_respond(d->ctx, *body);
}

void acl_audit_request(const struct guard *guard, struct request_ctx *ctx)
{
    struct acl_deletion *d = arena_array(request_ctx_arena(ctx), 1, sizeof *d);
    *d = (struct acl_deletion){guard, ctx};
    request_ctx_forward(ctx, request_ctx_request(ctx)->body, on_response, d);
}
