#include "proxy/queues/common/owner_chain.h"

#include "base/wire/offset_fetch.h"
#include "base/wire/share_offsets.h"
#include "proxy/fleet/forward_request.h"

struct owner_chain {
    struct fleet *fleet;
    struct request_ctx *exchange;
    struct uuid *owners;
    size_t owner_count;
};

struct stop {
    struct forward_request trip;
    struct owner_chain *tour;
    size_t index;       /* of its owner */
    struct stop *asker; /* NULL for the exchange itself */
    bool has_asked;
};

static bool is_share_description(enum api_key key)
{
    return key == API_SHARE_GROUP_DESCRIBE || key == API_DESCRIBE_SHARE_GROUP_OFFSETS;
}

static bool broker_may_know(const struct request_ctx *e)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    return request_ctx_broker_version(e, API_METADATA) < 0 ||
           request_ctx_broker_version(e, header->api_key) >= header->version;
}

bool owner_chain_may_relay(const struct request_ctx *e)
{
    return broker_may_know(e) || (store_is_shared(request_ctx_settings(e)) &&
                                  is_share_description(request_ctx_request(e)->header.api_key));
}

static void give_up(const struct owner_chain *tour, struct stop *asker, const char *cause)
{
    if (asker != NULL) {
        forward_request_reply(&asker->trip, NULL);
    } else {
        request_ctx_abort(tour->exchange, cause);
    }
}

static void go_on(struct owner_chain *tour, size_t index, struct stop *asker, struct slice body);

static void on_forward(struct forward_request *trip, struct slice body)
{
    struct stop *stop = CONTAINER_OF(trip, struct stop, trip);
    stop->has_asked = true;
    go_on(stop->tour, stop->index + 1, stop, arena_slice(request_ctx_arena(trip->exchange), body));
}

static void on_end(struct forward_request *trip, enum forward_request_end end, struct slice text)
{
    struct stop *stop = CONTAINER_OF(trip, struct stop, trip);
    bool is_listing = request_ctx_request(trip->exchange)->header.api_key == API_LIST_GROUPS;
    if (end == FORWARD_REQUEST_ANSWERED && stop->asker != NULL) {
        forward_request_reply(&stop->asker->trip, &text);
    } else if (end == FORWARD_REQUEST_ANSWERED) {
        request_ctx_answer(trip->exchange, text);
    } else if (!stop->has_asked && (end == FORWARD_REQUEST_PASSED || is_listing)) {
        go_on(stop->tour, stop->index + 1, stop->asker, trip->body);
    } else {
        struct failure failure;
        failure_set(&failure, "%.*s", SLICE_ARGS(text));
        give_up(stop->tour, stop->asker, failure.cause);
    }
}

static void go_on(struct owner_chain *tour, size_t index, struct stop *asker, struct slice body)
{
    struct request_ctx *e = tour->exchange;
    if (index < tour->owner_count) {
        void **couriers = request_ctx_connection_state(e);
        *couriers = *couriers != NULL ? *couriers : peer_clients_new();
        struct stop *stop = arena_array(request_ctx_arena(e), 1, sizeof *stop);
        *stop = (struct stop){{e, body, on_end, .forward = on_forward}, tour, index, asker, false};
        forward_request_begin(&stop->trip, tour->fleet, *couriers,
                              (struct route_key){ROUTE_KEY_INSTANCE, .id = tour->owners[index]});
    } else if (is_share_description(request_ctx_request(e)->header.api_key) &&
               !broker_may_know(e)) {
        give_up(tour, asker, OWNER_CHAIN_CANNOT_RELAY);
    } else if (asker != NULL) {
        request_ctx_forward(e, body, forward_request_reply, &asker->trip);
    } else {
        request_ctx_pass(e);
    }
}

/* `tour` lists all other owners, of which the first `*kept` are wanted. */
static void keep_owner(struct owner_chain *tour, struct slice group, size_t *kept)
{
    struct instance owner;
    if (fleet_find_group(tour->fleet, group, &owner) != FLEET_ROUTE_THERE) {
        return;
    }
    for (size_t i = *kept; i < tour->owner_count; i++) {
        if (uuid_equal(tour->owners[i], owner.id)) {
            tour->owners[i] = tour->owners[*kept];
            tour->owners[(*kept)++] = owner.id;
            return;
        }
    }
}

/* A malformed request names no group, and is the broker's to refuse. */
static size_t keep_named_owners(struct owner_chain *tour)
{
    struct request_ctx *e = tour->exchange;
    struct reader r = request_ctx_reader(e);
    struct share_offsets_request request;
    size_t kept = 0;
    const struct request_header *header = &request_ctx_request(e)->header;
    if (header->api_key == API_OFFSET_FETCH) {
        size_t count = 0;
        const struct slice *groups =
            offset_fetch_whole_groups(&r, header->version, request_ctx_arena(e), &count);
        for (size_t i = 0; i < count; i++) {
            keep_owner(tour, groups[i], &kept);
        }
    } else if (header->api_key != API_DESCRIBE_SHARE_GROUP_OFFSETS) {
        for (size_t left = reader_array(&r); left > 0 && reader_ok(&r); left--) {
            keep_owner(tour, reader_string(&r), &kept);
        }
    } else if (describe_share_group_offsets_request_decode(&r, request_ctx_arena(e), &request)) {
        for (size_t i = 0; i < request.group_count; i++) {
            keep_owner(tour, request.groups[i].group_id, &kept);
        }
    }
    return reader_ok(&r) ? kept : 0;
}

static void on_request(void *fleet, struct request_ctx *e)
{
    enum api_key key = request_ctx_request(e)->header.api_key;
    if (key != API_LIST_GROUPS && key != API_DESCRIBE_GROUPS &&
        key != API_CONSUMER_GROUP_DESCRIBE && key != API_DELETE_GROUPS && key != API_OFFSET_FETCH &&
        !is_share_description(key)) {
        request_ctx_pass(e);
        return;
    }
    struct owner_chain *tour = arena_array(request_ctx_arena(e), 1, sizeof *tour);
    *tour = (struct owner_chain){.fleet = fleet, .exchange = e};
    tour->owners = fleet_other_owners(fleet, request_ctx_arena(e), &tour->owner_count);
    if (key != API_LIST_GROUPS && tour->owner_count > 0) {
        tour->owner_count = keep_named_owners(tour);
    }
    go_on(tour, 0, NULL, request_ctx_request(e)->body);
}

static void on_close(void *fleet, void *couriers, bool by_client)
{
    (void)fleet;
    peer_clients_free(couriers, by_client);
}

struct request_filter owner_chain_stage(struct fleet *fleet)
{
    return (struct request_filter){
        .context = fleet,
        .handles = API_DOORS | API_SHARED,
        .on_request = on_request,
        .on_close = on_close,
    };
}
