#include "proxy/queues/common/owner_chain.h"
#include "proxy/queues/share/session.h"
#include "proxy/queues/share/share_internal.h"
#include "proxy/relay/authz_probe.h"
#include "shadow/runner/summary.h"

static share_handler *const handlers[API_KEY_COUNT] = {
    [API_SHARE_GROUP_HEARTBEAT] = share_heartbeat,
    [API_SHARE_FETCH] = share_fetch,
    [API_SHARE_ACKNOWLEDGE] = share_fetch,
    [API_SHARE_GROUP_DESCRIBE] = share_describe,
    [API_LIST_GROUPS] = share_list_groups,
    [API_DESCRIBE_SHARE_GROUP_OFFSETS] = share_describe_offsets,
    [API_ALTER_SHARE_GROUP_OFFSETS] = share_change_offsets,
    [API_DELETE_SHARE_GROUP_OFFSETS] = share_change_offsets,
    [API_DELETE_GROUPS] = share_delete_groups,
    [API_OFFSET_COMMIT] = share_offset_commit,
    [API_OFFSET_FETCH] = share_offset_fetch,
};

struct share *share_new(struct frontend_ctx *frontend)
{
    struct share *share = mem_alloc(sizeof *share);
    share->frontend = frontend;
    share_groups_init(&share->groups, frontend);
    return share;
}

void share_free(struct share *share)
{
    while (share->groups.table.groups != NULL) {
        share_group_end_one(share->groups.table.groups);
    }
    free(share);
}

void share_evict(struct share *share, struct slice group_id)
{
    for (const struct group *group; (group = group_find(&share->groups.table, group_id)) != NULL;) {
        share_group_end_one(group);
    }
}

void *share_request_new(struct share *share, struct request_ctx *ctx, size_t size)
{
    struct share_request_base *share_req = arena_array(request_ctx_arena(ctx), 1, size);
    queue_request_init(&share_req->req, share->frontend, ctx);
    share_req->share = share;
    return share_req;
}

bool share_is_open(const struct share *share)
{
    const struct frontend_ctx *frontend = share->frontend;
    return frontend->is_open && (frontend->fleet != NULL ? fleet_has_ownership(frontend->fleet)
                                                         : runner_has_discovered(frontend->runner));
}

bool share_has_queue(const struct share *share, struct slice group)
{
    const struct frontend_ctx *frontend = share->frontend;
    return frontend->fleet != NULL ? fleet_has_group(frontend->fleet, group)
                                   : runner_knows_group(frontend->runner, group);
}

enum served_by share_served_by(const struct share *share, const struct request_ctx *ctx,
                               struct slice group)
{
    const struct queue_settings *settings = &request_ctx_settings(ctx)->queues;
    if (settings->share != SHARE_AUTO) {
        return settings->share == SHARE_SERVE ? SERVED_BY_HOLDFAST : SERVED_BY_BROKER;
    }
    if (request_ctx_share_support(ctx) == SHARE_SUPPORT_OFF) {
        return SERVED_BY_HOLDFAST;
    }
    for (size_t i = 0; i < settings->rule_count; i++) {
        if (slice_is(group, settings->rules[i].group)) {
            return SERVED_BY_HOLDFAST;
        }
    }
    if (!share_is_open(share)) {
        return SERVED_BY_UNKNOWN;
    }
    return share_has_queue(share, group) ? SERVED_BY_HOLDFAST : SERVED_BY_BROKER;
}

bool share_is_for_another(const struct share *share, const struct request_ctx *ctx,
                          struct slice group)
{
    return share_served_by(share, ctx, group) == SERVED_BY_BROKER ||
           frontend_ctx_find_group(share->frontend, group) == FLEET_ROUTE_THERE;
}

void share_relay(struct request_ctx *ctx)
{
    if (!owner_chain_may_relay(ctx)) {
        request_ctx_abort(ctx, OWNER_CHAIN_CANNOT_RELAY);
    } else {
        request_ctx_pass(ctx);
    }
}

struct support_probe {
    struct share *share;
    struct request_ctx *ctx;
};

static void on_support_known(void *context, enum probe_verdict verdict)
{
    const struct support_probe *a = context;
    if (verdict == PROBE_UNANSWERED) {
        request_ctx_abort(a->ctx, "the broker did not say whether it has share groups");
    } else {
        handlers[request_ctx_request(a->ctx)->header.api_key](a->share, a->ctx);
    }
}

void share_take(struct share *share, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    int16_t oldest = share_oldest_version(header->api_key);
    if (header->version < oldest) {
        share_relay(ctx);
    } else if (oldest >= 0 && request_ctx_settings(ctx)->queues.share == SHARE_AUTO &&
               request_ctx_share_support(ctx) == SHARE_SUPPORT_UNKNOWN) {
        struct support_probe *a = arena_array(request_ctx_arena(ctx), 1, sizeof *a);
        *a = (struct support_probe){share, ctx};
        probe_share_support(ctx, on_support_known, a);
    } else {
        handlers[header->api_key](share, ctx);
    }
}
