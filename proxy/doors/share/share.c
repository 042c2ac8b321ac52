#include "proxy/doors/share/door.h"
#include "shadow/runner/summary.h"

enum {
    FEATURES_VERSION = 3 /* of ApiVersions */
};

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
};

struct share *share_new(struct doorway *doorway)
{
    struct share *share = mem_alloc(sizeof *share);
    share->doorway = doorway;
    teams_init(&share->teams, doorway);
    return share;
}

void share_free(struct share *share)
{
    teams_fini(&share->teams);
    free(share);
}

void *share_call_new(struct share *share, struct exchange *e, size_t size)
{
    struct share_call *c = arena_array(exchange_arena(e), 1, size);
    call_init(&c->call, share->doorway, e);
    c->share = share;
    return c;
}

bool share_is_open(const struct share *share)
{
    return share->doorway->is_open && runner_has_discovered(share->doorway->runner);
}

enum keeper share_keeper(const struct share *share, const struct exchange *e, struct slice group)
{
    const struct queue_settings *settings = &exchange_settings(e)->queues;
    if (settings->share != SHARE_AUTO) {
        return settings->share == SHARE_SERVE ? KEEPER_HOLDFAST : KEEPER_BROKER;
    }
    if (exchange_share_support(e) == SHARE_SUPPORT_OFF) {
        return KEEPER_HOLDFAST;
    }
    for (size_t i = 0; i < settings->rule_count; i++) {
        if (slice_is(group, settings->rules[i].group)) {
            return KEEPER_HOLDFAST;
        }
    }
    if (!share_is_open(share)) {
        return KEEPER_UNKNOWN;
    }
    return runner_knows_group(share->doorway->runner, group) ? KEEPER_HOLDFAST : KEEPER_BROKER;
}

void share_relay(struct exchange *e)
{
    const struct request_header *header = &exchange_request(e)->header;
    if (exchange_broker_version(e, API_METADATA) >= 0 &&
        exchange_broker_version(e, header->api_key) < header->version) {
        exchange_abort(e, "a share group is to be relayed, and the broker lacks this request");
    } else {
        exchange_pass(e);
    }
}

struct arrival {
    struct share *share;
    struct exchange *exchange;
};

static void on_versions(void *context, const struct slice *body)
{
    const struct arrival *a = context;
    if (body == NULL) {
        exchange_abort(a->exchange, "the broker did not say whether it has share groups");
    } else {
        handlers[exchange_request(a->exchange)->header.api_key](a->share, a->exchange);
    }
}

/* The relay learns from this answer as from any other. A client that has come as far as a share
 * request has logged in, so the broker takes a second ApiVersions. */
static void ask_for_features(struct share *share, struct exchange *e)
{
    struct arrival *a = arena_array(exchange_arena(e), 1, sizeof *a);
    *a = (struct arrival){share, e};
    struct buffer body = {0};
    struct writer w = api_writer(API_API_VERSIONS, FEATURES_VERSION, &body);
    writer_string(&w, slice_of("holdfast")); /* ClientSoftwareName, and its version */
    writer_string(&w, slice_of("1"));
    writer_tags(&w);
    exchange_probe(e, API_API_VERSIONS, FEATURES_VERSION, buffer_slice(&body), on_versions, a);
    buffer_fini(&body);
}

void share_take(struct share *share, struct exchange *e)
{
    const struct request_header *header = &exchange_request(e)->header;
    int16_t oldest = share_oldest_version(header->api_key);
    if (header->version < oldest) {
        share_relay(e);
    } else if (oldest >= 0 && exchange_settings(e)->queues.share == SHARE_AUTO &&
               exchange_share_support(e) == SHARE_SUPPORT_UNKNOWN) {
        ask_for_features(share, e);
    } else {
        handlers[header->api_key](share, e);
    }
}
