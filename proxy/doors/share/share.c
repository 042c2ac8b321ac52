#include "proxy/doors/share/door.h"
#include "proxy/doors/share/session.h"
#include "proxy/doors/tour.h"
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

void share_evict(struct share *share, struct slice group_id)
{
    for (const struct team *team; (team = teams_find(&share->teams, group_id)) != NULL;) {
        if (team->sharers->sessions != NULL) {
            session_close(team->sharers->sessions, QUEUE_RECALLED);
        } else {
            sharer_resign(team->sharers);
        }
    }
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
    const struct doorway *doorway = share->doorway;
    return doorway->is_open && (doorway->fleet != NULL ? fleet_has_chart(doorway->fleet)
                                                       : runner_has_discovered(doorway->runner));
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
    const struct doorway *doorway = share->doorway;
    bool is_known = doorway->fleet != NULL ? doorway_find_group(doorway, group) != PLACE_NOWHERE
                                           : runner_knows_group(doorway->runner, group);
    return is_known ? KEEPER_HOLDFAST : KEEPER_BROKER;
}

bool share_is_for_another(const struct share *share, const struct exchange *e, struct slice group)
{
    return share_keeper(share, e, group) == KEEPER_BROKER ||
           doorway_find_group(share->doorway, group) == PLACE_THERE;
}

void share_relay(struct exchange *e)
{
    if (!tour_may_relay(e)) {
        exchange_abort(e, TOUR_CANNOT_RELAY);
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
