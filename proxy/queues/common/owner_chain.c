#include "proxy/queues/common/owner_chain.h"

#include "base/wire/describe_share_group_offsets.h"
#include "base/wire/offset_fetch.h"
#include "proxy/fleet/forward_request.h"

struct owner_chain {
    struct fleet *fleet;
    struct request_ctx *ctx;
    struct uuid *owners;
    size_t owner_count;
};

struct hop {
    struct forward_request forward;
    struct owner_chain *chain;
    size_t index;         /* of its owner */
    struct hop *previous; /* NULL for the request itself */
    bool has_asked;
};

static bool is_share_description(enum api_key key)
{
    return key == API_SHARE_GROUP_DESCRIBE || key == API_DESCRIBE_SHARE_GROUP_OFFSETS;
}

static bool broker_may_know(const struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    return request_ctx_broker_version(ctx, API_METADATA) < 0 ||
           request_ctx_broker_version(ctx, header->api_key) >= header->version;
}

bool owner_chain_may_relay(const struct request_ctx *ctx)
{
    return broker_may_know(ctx) || (store_is_shared(request_ctx_settings(ctx)) &&
                                    is_share_description(request_ctx_request(ctx)->header.api_key));
}

static void give_up(const struct owner_chain *chain, struct hop *previous, const char *cause)
{
    if (previous != NULL) {
        forward_request_reply(&previous->forward, NULL);
    } else {
        request_ctx_abort(chain->ctx, cause);
    }
}

static void next_hop(struct owner_chain *chain, size_t index, struct hop *previous,
                     struct slice body);

static void on_forward(struct forward_request *forward, struct slice body)
{
    struct hop *hop = CONTAINER_OF(forward, struct hop, forward);
    hop->has_asked = true;
    next_hop(hop->chain, hop->index + 1, hop, arena_slice(request_ctx_arena(forward->ctx), body));
}

static void on_end(struct forward_request *forward, enum forward_request_end end, struct slice text)
{
    struct hop *hop = CONTAINER_OF(forward, struct hop, forward);
    bool is_listing = request_ctx_request(forward->ctx)->header.api_key == API_LIST_GROUPS;
    if (end == FORWARD_REQUEST_RESPONDED && hop->previous != NULL) {
        forward_request_reply(&hop->previous->forward, &text);
    } else if (end == FORWARD_REQUEST_RESPONDED) {
        request_ctx_respond(forward->ctx, text);
    } else if (!hop->has_asked && (end == FORWARD_REQUEST_PASSED || is_listing)) {
        next_hop(hop->chain, hop->index + 1, hop->previous, forward->body);
    } else {
        struct failure failure;
        failure_set(&failure, "%.*s", SLICE_ARGS(text));
        give_up(hop->chain, hop->previous, failure.cause);
    }
}

static void next_hop(struct owner_chain *chain, size_t index, struct hop *previous,
                     struct slice body)
{
    struct request_ctx *ctx = chain->ctx;
    if (index < chain->owner_count) {
        void **peer_clients = request_ctx_connection_state(ctx);
        *peer_clients = *peer_clients != NULL ? *peer_clients : peer_clients_new();
        struct hop *hop = arena_array(request_ctx_arena(ctx), 1, sizeof *hop);
        *hop =
            (struct hop){{ctx, body, on_end, .forward = on_forward}, chain, index, previous, false};
        forward_request_begin(&hop->forward, chain->fleet, *peer_clients,
                              (struct route_key){ROUTE_KEY_INSTANCE, .id = chain->owners[index]});
    } else if (is_share_description(request_ctx_request(ctx)->header.api_key) &&
               !broker_may_know(ctx)) {
        give_up(chain, previous, OWNER_CHAIN_CANNOT_RELAY);
    } else if (previous != NULL) {
        request_ctx_forward(ctx, body, forward_request_reply, &previous->forward);
    } else {
        request_ctx_pass(ctx);
    }
}

/* `chain` lists all other owners, of which the first `*kept` are wanted. */
static void keep_owner(struct owner_chain *chain, struct slice group, size_t *kept)
{
    struct instance owner;
    if (fleet_find_group(chain->fleet, group, &owner) != FLEET_ROUTE_THERE) {
        return;
    }
    for (size_t i = *kept; i < chain->owner_count; i++) {
        if (uuid_equal(chain->owners[i], owner.id)) {
            chain->owners[i] = chain->owners[*kept];
            chain->owners[(*kept)++] = owner.id;
            return;
        }
    }
}

/* A malformed request names no group, and is the broker's to refuse. */
static size_t keep_named_owners(struct owner_chain *chain)
{
    struct request_ctx *ctx = chain->ctx;
    struct reader r = request_ctx_reader(ctx);
    struct share_offsets_request request;
    size_t kept = 0;
    const struct request_header *header = &request_ctx_request(ctx)->header;
    if (header->api_key == API_OFFSET_FETCH) {
        size_t count = 0;
        const struct slice *groups =
            offset_fetch_whole_groups(&r, header->version, request_ctx_arena(ctx), &count);
        for (size_t i = 0; i < count; i++) {
            keep_owner(chain, groups[i], &kept);
        }
    } else if (header->api_key != API_DESCRIBE_SHARE_GROUP_OFFSETS) {
        for (size_t left = reader_array(&r); left > 0 && reader_ok(&r); left--) {
            keep_owner(chain, reader_string(&r), &kept);
        }
    } else if (describe_share_group_offsets_request_decode(&r, request_ctx_arena(ctx), &request)) {
        for (size_t i = 0; i < request.group_count; i++) {
            keep_owner(chain, request.groups[i].group_id, &kept);
        }
    }
    return reader_ok(&r) ? kept : 0;
}

static void on_request(void *fleet, struct request_ctx *ctx)
{
    enum api_key key = request_ctx_request(ctx)->header.api_key;
    if (key != API_LIST_GROUPS && key != API_DESCRIBE_GROUPS &&
        key != API_CONSUMER_GROUP_DESCRIBE && key != API_DELETE_GROUPS && key != API_OFFSET_FETCH &&
        !is_share_description(key)) {
        request_ctx_pass(ctx);
        return;
    }
    struct owner_chain *chain = arena_array(request_ctx_arena(ctx), 1, sizeof *chain);
    *chain = (struct owner_chain){.fleet = fleet, .ctx = ctx};
    chain->owners = fleet_other_owners(fleet, request_ctx_arena(ctx), &chain->owner_count);
    if (key != API_LIST_GROUPS && chain->owner_count > 0) {
        chain->owner_count = keep_named_owners(chain);
    }
    next_hop(chain, 0, NULL, request_ctx_request(ctx)->body);
}

static void on_close(void *fleet, void *peer_clients, bool by_client)
{
    (void)fleet;
    peer_clients_free(peer_clients, by_client);
}

struct request_filter owner_chain_filter(struct fleet *fleet)
{
    return (struct request_filter){
        .context = fleet,
        .handles = API_LANE_QUEUES | API_SHARE_QUEUES,
        .on_request = on_request,
        .on_close = on_close,
    };
}
