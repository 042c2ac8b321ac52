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

struct share *share_new(struct frontend_ctx *doorway)
{
    struct share *share = mem_alloc(sizeof *share);
    share->doorway = doorway;
    share_groups_init(&share->teams, doorway);
    return share;
}

void share_free(struct share *share)
{
    share_groups_fini(&share->teams);
    free(share);
}

void share_evict(struct share *share, struct slice group_id)
{
    for (const struct share_group *team;
         (team = share_groups_find(&share->teams, group_id)) != NULL;) {
        if (team->sharers->sessions != NULL) {
            session_close(team->sharers->sessions, QUEUE_RECALLED);
        } else {
            share_member_resign(team->sharers);
        }
    }
}

void *share_call_new(struct share *share, struct request_ctx *e, size_t size)
{
    struct share_call *c = arena_array(request_ctx_arena(e), 1, size);
    queue_request_init(&c->call, share->doorway, e);
    c->share = share;
    return c;
}

bool share_is_open(const struct share *share)
{
    const struct frontend_ctx *doorway = share->doorway;
    return doorway->is_open && (doorway->fleet != NULL ? fleet_has_ownership(doorway->fleet)
                                                       : runner_has_discovered(doorway->runner));
}

bool share_has_queue(const struct share *share, struct slice group)
{
    const struct frontend_ctx *doorway = share->doorway;
    return doorway->fleet != NULL ? fleet_has_group(doorway->fleet, group)
                                  : runner_knows_group(doorway->runner, group);
}

enum served_by share_keeper(const struct share *share, const struct request_ctx *e,
                            struct slice group)
{
    const struct queue_settings *settings = &request_ctx_settings(e)->queues;
    if (settings->share != SHARE_AUTO) {
        return settings->share == SHARE_SERVE ? SERVED_BY_HOLDFAST : SERVED_BY_BROKER;
    }
    if (request_ctx_share_support(e) == SHARE_SUPPORT_OFF) {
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

bool share_is_for_another(const struct share *share, const struct request_ctx *e,
                          struct slice group)
{
    return share_keeper(share, e, group) == SERVED_BY_BROKER ||
           frontend_ctx_find_group(share->doorway, group) == FLEET_ROUTE_THERE;
}

void share_relay(struct request_ctx *e)
{
    if (!owner_chain_may_relay(e)) {
        request_ctx_abort(e, OWNER_CHAIN_CANNOT_RELAY);
    } else {
        request_ctx_pass(e);
    }
}

struct arrival {
    struct share *share;
    struct request_ctx *exchange;
};

static void on_support_known(void *context, enum probe_verdict verdict)
{
    const struct arrival *a = context;
    if (verdict == PROBE_UNANSWERED) {
        request_ctx_abort(a->exchange, "the broker did not say whether it has share groups");
    } else {
        handlers[request_ctx_request(a->exchange)->header.api_key](a->share, a->exchange);
    }
}

void share_take(struct share *share, struct request_ctx *e)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    int16_t oldest = share_oldest_version(header->api_key);
    if (header->version < oldest) {
        share_relay(e);
    } else if (oldest >= 0 && request_ctx_settings(e)->queues.share == SHARE_AUTO &&
               request_ctx_share_support(e) == SHARE_SUPPORT_UNKNOWN) {
        struct arrival *a = arena_array(request_ctx_arena(e), 1, sizeof *a);
        *a = (struct arrival){share, e};
        probe_share_support(e, on_support_known, a);
    } else {
        handlers[header->api_key](share, e);
    }
}
