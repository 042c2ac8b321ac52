#include "proxy/gate/filter.h"

#include <pthread.h>

#include "base/clock.h"
#include "base/hash.h"
#include "policy/gate_retry_detector.h"
#include "proxy/gate/held_request.h"

struct gate_filter {
    const struct context *env;
    struct gate *gate;
    struct restart_check *restart_check;
    struct metric *held[API_KEY_COUNT];
    struct metric *lost;
    struct metric *overflows;

    pthread_mutex_t lock; /* for the rest */
    struct gate_fencing fencing;
    uint64_t closings; /* the one that the fencing is of */
    struct gate_retry_detector retries;
};

static const struct {
    void (*handle)(struct held_request *req);
    enum gate_traffic traffic;
    bool is_of_members; /* that fetch without naming their group */
} apis[API_KEY_COUNT] = {
    [API_PRODUCE] = {gate_filter_produce, TRAFFIC_WRITE, false},
    [API_INIT_PRODUCER_ID] = {gate_filter_transaction, TRAFFIC_WRITE, false},
    [API_ADD_PARTITIONS_TO_TXN] = {gate_filter_transaction, TRAFFIC_WRITE, false},
    [API_ADD_OFFSETS_TO_TXN] = {gate_filter_transaction, TRAFFIC_WRITE, false},
    [API_END_TXN] = {gate_filter_transaction, TRAFFIC_WRITE, false},
    [API_METADATA] = {gate_filter_metadata, TRAFFIC_WRITE, false},
    [API_FETCH] = {gate_filter_fetch, TRAFFIC_READ, false},
    [API_LIST_OFFSETS] = {gate_filter_list_offsets, TRAFFIC_READ, false},
    [API_OFFSET_FOR_LEADER_EPOCH] = {gate_filter_epochs, TRAFFIC_READ, false},
    [API_OFFSET_COMMIT] = {gate_filter_group, TRAFFIC_READ, true},
    [API_TXN_OFFSET_COMMIT] = {gate_filter_group, TRAFFIC_WRITE, false},
    [API_OFFSET_FETCH] = {gate_filter_group, TRAFFIC_READ, false},
    [API_JOIN_GROUP] = {gate_filter_group, TRAFFIC_READ, true},
    [API_SYNC_GROUP] = {gate_filter_group, TRAFFIC_READ, true},
    [API_HEARTBEAT] = {gate_filter_group, TRAFFIC_READ, true},
    [API_CONSUMER_GROUP_HEARTBEAT] = {gate_filter_group, TRAFFIC_READ, true},
    [API_SHARE_GROUP_HEARTBEAT] = {gate_filter_group, TRAFFIC_READ, false},
    [API_SHARE_FETCH] = {gate_filter_share_fetch, TRAFFIC_READ, false},
    [API_SHARE_ACKNOWLEDGE] = {gate_filter_group, TRAFFIC_READ, false},
    /* It makes the broker create the application's internal topics. */
    [API_STREAMS_GROUP_HEARTBEAT] = {gate_filter_group, TRAFFIC_WRITE, true},
};

static const struct metric_family held_family = {"holdfast_gate_held_requests_total",
                                                 METRIC_COUNTER,
                                                 "Requests that the recovery gate turned away.",
                                                 {"api"}};
static const struct metric_family lost_family = {
    "holdfast_gate_lost_writes_total",
    METRIC_COUNTER,
    "Records with acks=0 that were given up while the gate held them.",
    {0}};

struct gate_filter *gate_filter_new(const struct context *env, struct gate *gate,
                                    struct restart_check *restart_check)
{
    struct gate_filter *f = mem_alloc(sizeof *f);
    f->env = env;
    f->gate = gate;
    f->restart_check = restart_check;
    pthread_mutex_init(&f->lock, NULL);
    f->overflows = metrics_limit(env->metrics, "gate.clients");
    f->lost = metrics_series(env->metrics, &lost_family, NULL);
    for (int key = 0; key < API_KEY_COUNT; key++) {
        if (apis[key].handle != NULL) {
            f->held[key] = metrics_series(env->metrics, &held_family, &api_find(key)->name);
        }
    }
    return f;
}

void gate_filter_free(struct gate_filter *f)
{
    gate_fencing_clear(&f->fencing);
    pthread_mutex_destroy(&f->lock);
    free(f);
}

static bool screens(enum api_key key)
{
    return apis[key].handle != NULL;
}

/* In observe mode no request waits, and the ledger's own looks are soon enough. */
static bool wants_cluster_id(void *filter)
{
    return !gate_posture(((struct gate_filter *)filter)->gate).is_observing;
}

static void see_cluster_id(void *filter, struct slice id)
{
    gate_see_cluster(((struct gate_filter *)filter)->gate, id);
}

static bool await_check(void *filter, const struct settings *settings, struct check_wait *wait)
{
    return restart_check_await(((struct gate_filter *)filter)->restart_check, settings, wait);
}

static bool is_held(struct gate_posture posture, const struct settings *settings,
                    const struct peer *peer, const struct request_header *header)
{
    return !gate_stage_lets(posture.stage, apis[header->api_key].traffic,
                            gate_is_connector(&settings->gate, header->client_id, peer->principal));
}

static bool ask_fencing(struct gate_filter *f, uint64_t closings, fencing_fn *ask,
                        struct fencing_call call)
{
    call.now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&f->lock);
    if (closings > f->closings) {
        f->closings = closings;
        gate_fencing_clear(&f->fencing);
    }
    call.is_let_in &= closings == f->closings;
    bool result = ask(&f->fencing, call);
    metric_add(f->overflows, f->fencing.has_overflowed);
    f->fencing.has_overflowed = false;
    pthread_mutex_unlock(&f->lock);
    return result;
}

static enum gate_decision decide(void *filter, const struct settings *settings,
                                 const struct peer *peer, const struct request_header *header,
                                 uint64_t closings)
{
    struct gate_posture posture = gate_posture(((struct gate_filter *)filter)->gate);
    if (posture.stage == GATE_OPEN && !posture.holds_topics) {
        struct fencing_call call = {.settle_time_ms = settings->gate.settle_time_ms,
                                    .is_let_in = true};
        bool is_settled = closings == 0 || posture.is_observing ||
                          ask_fencing(filter, closings, gate_fencing_is_settled, call);
        bool is_recent = posture.released_ms != 0 &&
                         clock_monotonic_ms() < posture.released_ms + call.settle_time_ms;
        if (is_settled && !is_recent) {
            return GATE_DECISION_OPEN;
        }
        bool is_filtered = header->api_key == API_METADATA
                               ? is_recent
                               : !is_settled && apis[header->api_key].is_of_members;
        return is_filtered ? GATE_DECISION_SCREENED : GATE_DECISION_FREE;
    }
    if (is_held(posture, settings, peer, header)) {
        return GATE_DECISION_HELD;
    }
    return header->api_key == API_PRODUCE && !posture.holds_topics ? GATE_DECISION_FREE
                                                                   : GATE_DECISION_SCREENED;
}

/* What all of a consumer's connections have in common. */
static uint64_t client_of(const struct request_ctx *ctx, struct slice group)
{
    const struct peer *peer = request_ctx_peer(ctx);
    const char *port = strrchr(peer->address, ':');
    const struct slice marks[] = {
        {(const uint8_t *)peer->address, port != NULL ? (size_t)(port - peer->address) : 0},
        slice_of(peer->principal),
        request_ctx_request(ctx)->header.client_id,
        group,
    };
    uint64_t digests[COUNT_OF(marks)] = {0};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        digests[i] = marks[i].size > 0 ? hash_bytes(marks[i].data, marks[i].size) : 0;
    }
    return hash_bytes(digests, sizeof digests);
}

bool held_request_ask_fencing(const struct held_request *req, fencing_fn *ask, struct slice group)
{
    struct fencing_call call = {client_of(req->ctx, group),
                                .settle_time_ms =
                                    request_ctx_settings(req->ctx)->gate.settle_time_ms,
                                .is_let_in = !req->is_held};
    return ask_fencing(req->filter, req->closings, ask, call);
}

bool held_request_is_insistent(const struct held_request *req, struct slice question)
{
    struct slice connection = slice_of(request_ctx_peer(req->ctx)->address);
    const uint64_t digests[] = {hash_bytes(connection.data, connection.size),
                                hash_bytes(question.data, question.size)};
    uint64_t digest = hash_bytes(digests, sizeof digests);
    pthread_mutex_lock(&req->filter->lock);
    bool is_insistent =
        gate_retry_detector_note(&req->filter->retries, digest, clock_monotonic_ms());
    pthread_mutex_unlock(&req->filter->lock);
    return is_insistent;
}

static void on_request(void *filter, struct request_ctx *ctx)
{
    struct gate_filter *f = filter;
    const struct request_header *header = &request_ctx_request(ctx)->header;
    uint64_t closings = gate_hook_closings(ctx); /* first, so that the posture is no older */
    struct gate_posture posture = gate_posture(f->gate);
    struct held_request *req = arena_array(request_ctx_arena(ctx), 1, sizeof *req);
    *req = (struct held_request){
        .filter = f,
        .gate = f->gate,
        .ctx = ctx,
        .key = header->api_key,
        .version = header->version,
        .reader = request_ctx_reader(ctx),
        .arena = request_ctx_arena(ctx),
        .is_held = is_held(posture, request_ctx_settings(ctx), request_ctx_peer(ctx), header),
        .holds_topics = posture.holds_topics,
        .holds_groups = posture.stage != GATE_OPEN,
        .closings = posture.is_observing ? 0 : closings,
    };
    req->is_waiting =
        req->holds_groups && held_request_ask_fencing(req, gate_fencing_is_waiting, SLICE_NULL);
    apis[req->key].handle(req);
}

static void on_dropped(void *filter)
{
    metric_add(((struct gate_filter *)filter)->held[API_PRODUCE], 1);
}

static void on_lost(void *filter, size_t records)
{
    metric_add(((struct gate_filter *)filter)->lost, (int64_t)records);
}

struct gate_hook gate_filter_hook(struct gate_filter *f)
{
    return (struct gate_hook){.context = f,
                              .screens = screens,
                              .wants_cluster_id = wants_cluster_id,
                              .see_cluster_id = see_cluster_id,
                              .await_check = await_check,
                              .decide = decide,
                              .on_request = on_request,
                              .on_dropped = on_dropped,
                              .on_lost = on_lost};
}

void held_request_count(const struct held_request *req)
{
    metric_add(req->filter->held[req->key], 1);
}

static void respond(void *context)
{
    struct held_request *req = context;
    request_ctx_respond(req->ctx, req->response);
}

void held_request_refuse(struct held_request *req, struct buffer *body)
{
    held_request_count(req);
    req->response = request_ctx_keep(req->ctx, body);
    request_ctx_delay(req->ctx, respond, req);
}

bool held_request_is_sound(struct held_request *req, bool is_decoded)
{
    if (!is_decoded) {
        request_ctx_abort_malformed(req->ctx, &req->reader);
        return false;
    }
    if (!request_ctx_charge(req->ctx, req->reader.allocated_bytes)) {
        request_ctx_abort(req->ctx, "limits.memory has no room for a request at the gate");
        return false;
    }
    return true;
}
