/* Sends a request to the owner of its group or its lane. queue_request.h has the contract. */
#include "base/clock.h"
#include "base/hash.h"
#include "proxy/fleet/forward_request.h"
#include "proxy/queues/common/queue_request.h"

struct routing {
    struct forward_request forward;
    struct queue_request *req;
    queue_request_fn *next;
};

enum fleet_route frontend_ctx_find_group(const struct frontend_ctx *frontend, struct slice group)
{
    return frontend->fleet != NULL ? fleet_find_group(frontend->fleet, group, NULL)
                                   : FLEET_ROUTE_HERE;
}

uint64_t queue_request_worker_id(struct slice member_id)
{
    static const uint8_t key[16] = "holdfast worker";
    return hash_keyed(key, member_id.data, member_id.size) | 1;
}

void queue_request_set_member(struct queue_request *req, struct slice member_id, int32_t generation)
{
    /* A KIP-848 join has its new id, and its owner is to learn the one before. */
    if (member_id.size > 0 && generation > 0) {
        request_ctx_set_worker_id(req->ctx, queue_request_worker_id(member_id));
    }
    if (req->frontend->fleet != NULL && member_id.size > 0) {
        req->member_key = hash_bytes(member_id.data, member_id.size) + (uint32_t)generation;
    }
}

bool queue_request_lacks_owner(const struct queue_request *req)
{
    uint64_t since_ms = req->conn->unowned_ms;
    return since_ms != 0 && clock_monotonic_ms() - since_ms >= RUNNER_TROUBLE_DOWN_MS;
}

static void note_owner(struct queue_request *req, bool is_found)
{
    if (req->creates_group && (is_found || req->conn->unowned_ms == 0)) {
        req->conn->unowned_ms = is_found ? 0 : clock_monotonic_ms();
    }
}

static bool is_plainly_here(struct fleet *fleet, const struct route_key *key)
{
    return !key->needs_refresh &&
           (key->kind == ROUTE_KEY_GROUP
                ? fleet_find_group(fleet, key->group, NULL)
                : fleet_find_lane(fleet, key->id, key->lane, NULL)) == FLEET_ROUTE_HERE;
}

static void on_end(struct forward_request *forward, enum forward_request_end end,
                   struct slice text);
static void stay_local(const struct routing *routing, enum forward_request_end end);

void queue_request_route(struct queue_request *req, struct route_key key, queue_request_fn *next)
{
    struct fleet *fleet = req->frontend->fleet;
    struct conn_state *conn = req->conn;
    conn->lost_commit = req->creates_group ? 0 : conn->lost_commit;
    bool has_lost_commit = req->member_key != 0 && req->member_key == conn->lost_commit;
    if (fleet == NULL || req->error_code != ERROR_NONE || has_lost_commit ||
        is_plainly_here(fleet, &key)) {
        note_owner(req, true);
        next(req);
        return;
    }
    struct request_ctx *ctx = req->ctx;
    conn->peer_clients = conn->peer_clients != NULL ? conn->peer_clients : peer_clients_new();
    /* Only a client's own instance looks for the owner. */
    key.is_local_only |= request_ctx_is_remote(ctx);
    key.is_impatient = req->is_impatient;
    key.creates_group = req->creates_group && !key.is_local_only;
    struct routing *routing = arena_array(request_ctx_arena(ctx), 1, sizeof *routing);
    *routing = (struct routing){{ctx, request_ctx_request(ctx)->body, .done = on_end}, req, next};
    forward_request_begin(&routing->forward, fleet, conn->peer_clients, key);
}

static void on_end(struct forward_request *forward, enum forward_request_end end, struct slice text)
{
    const struct routing *routing = CONTAINER_OF(forward, struct routing, forward);
    struct queue_request *req = routing->req;
    note_owner(req, end != FORWARD_REQUEST_FAILED);
    if (end == FORWARD_REQUEST_RESPONDED) {
        req->conn->has_dispatched = true;
        queue_request_respond_with(req, text);
    } else if (end == FORWARD_REQUEST_PASSED) {
        queue_request_pass(req);
    } else if (end == FORWARD_REQUEST_ABORTED) {
        struct failure failure;
        failure_set(&failure, "at the group's owner: %.*s", SLICE_ARGS(text));
        queue_request_abort(req, failure.cause);
    } else {
        stay_local(routing, end);
    }
}

/* A request that stays without an owner finds no member, so its client is told to join again. A
 * failed commit needs just that, or the worker's next one could turn its release into an accept. */
static void stay_local(const struct routing *routing, enum forward_request_end end)
{
    struct queue_request *req = routing->req;
    bool is_ours =
        end == FORWARD_REQUEST_HERE ||
        (end == FORWARD_REQUEST_NOWHERE && routing->forward.router.key.kind == ROUTE_KEY_LANE);
    if (!is_ours && request_ctx_is_remote(req->ctx)) {
        request_ctx_disown(req->ctx);
        queue_request_abort(req, "this instance is not the owner");
        return;
    }
    if (!is_ours && req->header->api_key == API_OFFSET_COMMIT) {
        req->conn->lost_commit = req->member_key;
    }
    if (end == FORWARD_REQUEST_FAILED && (req->creates_group || req->needs_owner)) {
        req->error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    }
    routing->next(req);
}
