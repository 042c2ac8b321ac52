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
    struct gate_fencing roll;
    uint64_t closings; /* the one that the roll is of */
    struct gate_retry_detector repeats;
};

static const struct {
    void (*screen)(struct held_request *v);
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
    [API_OFFSET_COMMIT] = {gate_filter_commit, TRAFFIC_READ, true},
    [API_TXN_OFFSET_COMMIT] = {gate_filter_commit, TRAFFIC_WRITE, false},
    [API_OFFSET_FETCH] = {gate_filter_offset_fetch, TRAFFIC_READ, false},
    [API_JOIN_GROUP] = {gate_filter_join, TRAFFIC_READ, true},
    [API_SYNC_GROUP] = {gate_filter_member, TRAFFIC_READ, true},
    [API_HEARTBEAT] = {gate_filter_member, TRAFFIC_READ, true},
    [API_CONSUMER_GROUP_HEARTBEAT] = {gate_filter_heartbeat, TRAFFIC_READ, true},
    [API_SHARE_GROUP_HEARTBEAT] = {gate_filter_share_heartbeat, TRAFFIC_READ, false},
    [API_SHARE_FETCH] = {gate_filter_share_fetch, TRAFFIC_READ, false},
    [API_SHARE_ACKNOWLEDGE] = {gate_filter_share_acknowledge, TRAFFIC_READ, false},
    /* It makes the broker create the application's internal topics. */
    [API_STREAMS_GROUP_HEARTBEAT] = {gate_filter_streams_heartbeat, TRAFFIC_WRITE, true},
};

static const struct metric_family held_family = {"holdfast_gate_held_requests_total",
                                                 METRIC_COUNTER,
                                                 "Requests that the recovery gate turned away.",
                                                 {"api"}};
static const struct metric_family lost_family = {
    "holdfast_gate_lost_writes_total",
    METRIC_COUNTER,
    "Held Produce requests with acks=0, whose producers cannot be told.",
    {0}};

struct gate_filter *gate_filter_new(const struct context *env, struct gate *gate,
                                    struct restart_check *restart_check)
{
    struct gate_filter *s = mem_alloc(sizeof *s);
    s->env = env;
    s->gate = gate;
    s->restart_check = restart_check;
    pthread_mutex_init(&s->lock, NULL);
    s->overflows = metrics_limit(env->metrics, "gate.clients");
    s->lost = metrics_series(env->metrics, &lost_family, NULL);
    for (int key = 0; key < API_KEY_COUNT; key++) {
        if (apis[key].screen != NULL) {
            s->held[key] = metrics_series(env->metrics, &held_family, &api_find(key)->name);
        }
    }
    return s;
}

void gate_filter_free(struct gate_filter *s)
{
    gate_fencing_clear(&s->roll);
    pthread_mutex_destroy(&s->lock);
    free(s);
}

static bool screens(enum api_key key)
{
    return apis[key].screen != NULL;
}

/* In observe mode no request waits, and the ledger's own looks are soon enough. */
static bool wants_cluster_id(void *screen)
{
    return !gate_posture(((struct gate_filter *)screen)->gate).is_observing;
}

static void see_cluster_id(void *screen, struct slice id)
{
    gate_see_cluster(((struct gate_filter *)screen)->gate, id);
}

static bool await_check(void *screen, const struct settings *settings, struct check_wait *wait)
{
    return restart_check_await(((struct gate_filter *)screen)->restart_check, settings, wait);
}

static bool is_held(struct gate_posture posture, const struct settings *settings,
                    const struct peer *peer, const struct request_header *header)
{
    return !gate_stage_lets(posture.stage, apis[header->api_key].traffic,
                            gate_is_connector(&settings->gate, header->client_id, peer->principal));
}

static bool ask_fencing(struct gate_filter *s, uint64_t closings, fencing_fn *ask,
                        struct fencing_call call)
{
    call.now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&s->lock);
    if (closings > s->closings) {
        s->closings = closings;
        gate_fencing_clear(&s->roll);
    }
    call.is_let_in &= closings == s->closings;
    bool answer = ask(&s->roll, call);
    metric_add(s->overflows, s->roll.has_overflowed);
    s->roll.has_overflowed = false;
    pthread_mutex_unlock(&s->lock);
    return answer;
}

static enum gate_decision passage(void *screen, const struct settings *settings,
                                  const struct peer *peer, const struct request_header *header,
                                  uint64_t closings)
{
    struct gate_posture posture = gate_posture(((struct gate_filter *)screen)->gate);
    if (posture.stage == GATE_OPEN && !posture.holds_topics) {
        struct fencing_call call = {.settle_time_ms = settings->gate.settle_time_ms,
                                    .is_let_in = true};
        bool is_settled = closings == 0 || posture.is_observing ||
                          ask_fencing(screen, closings, gate_fencing_is_settled, call);
        bool is_recent = posture.released_ms != 0 &&
                         clock_monotonic_ms() < posture.released_ms + call.settle_time_ms;
        if (is_settled && !is_recent) {
            return GATE_DECISION_OPEN;
        }
        bool is_screened = header->api_key == API_METADATA
                               ? is_recent
                               : !is_settled && apis[header->api_key].is_of_members;
        return is_screened ? GATE_DECISION_SCREENED : GATE_DECISION_FREE;
    }
    if (is_held(posture, settings, peer, header)) {
        return GATE_DECISION_HELD;
    }
    return header->api_key == API_PRODUCE && !posture.holds_topics ? GATE_DECISION_FREE
                                                                   : GATE_DECISION_SCREENED;
}

/* What all of a consumer's connections have in common. */
static uint64_t client_of(const struct request_ctx *e, struct slice group)
{
    const struct peer *peer = request_ctx_peer(e);
    const char *port = strrchr(peer->address, ':');
    const struct slice marks[] = {
        {(const uint8_t *)peer->address, port != NULL ? (size_t)(port - peer->address) : 0},
        slice_of(peer->principal),
        request_ctx_request(e)->header.client_id,
        group,
    };
    uint64_t digests[COUNT_OF(marks)] = {0};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        digests[i] = marks[i].size > 0 ? hash_bytes(marks[i].data, marks[i].size) : 0;
    }
    return hash_bytes(digests, sizeof digests);
}

bool held_request_ask_fencing(const struct held_request *v, fencing_fn *ask, struct slice group)
{
    struct fencing_call call = {client_of(v->exchange, group),
                                .settle_time_ms =
                                    request_ctx_settings(v->exchange)->gate.settle_time_ms,
                                .is_let_in = !v->is_held};
    return ask_fencing(v->screen, v->closings, ask, call);
}

bool held_request_is_insistent(const struct held_request *v, struct slice question)
{
    struct slice connection = slice_of(request_ctx_peer(v->exchange)->address);
    const uint64_t digests[] = {hash_bytes(connection.data, connection.size),
                                hash_bytes(question.data, question.size)};
    uint64_t digest = hash_bytes(digests, sizeof digests);
    pthread_mutex_lock(&v->screen->lock);
    bool is_insistent = gate_retry_detector_note(&v->screen->repeats, digest, clock_monotonic_ms());
    pthread_mutex_unlock(&v->screen->lock);
    return is_insistent;
}

static void on_request(void *screen, struct request_ctx *e)
{
    struct gate_filter *s = screen;
    const struct request_header *header = &request_ctx_request(e)->header;
    uint64_t closings = gate_hook_closings(e); /* first, so that the posture is no older */
    struct gate_posture posture = gate_posture(s->gate);
    struct held_request *v = arena_array(request_ctx_arena(e), 1, sizeof *v);
    *v = (struct held_request){
        .screen = s,
        .gate = s->gate,
        .exchange = e,
        .key = header->api_key,
        .version = header->version,
        .reader = request_ctx_reader(e),
        .arena = request_ctx_arena(e),
        .is_held = is_held(posture, request_ctx_settings(e), request_ctx_peer(e), header),
        .holds_topics = posture.holds_topics,
        .holds_groups = posture.stage != GATE_OPEN,
        .closings = posture.is_observing ? 0 : closings,
    };
    v->is_waiting =
        v->holds_groups && held_request_ask_fencing(v, gate_fencing_is_waiting, SLICE_NULL);
    apis[v->key].screen(v);
}

static void on_dropped(void *screen, bool is_unheard)
{
    struct gate_filter *s = screen;
    metric_add(s->held[API_PRODUCE], 1);
    metric_add(s->lost, is_unheard);
}

struct gate_hook gate_filter_checkpoint(struct gate_filter *s)
{
    return (struct gate_hook){.context = s,
                              .screens = screens,
                              .wants_cluster_id = wants_cluster_id,
                              .see_cluster_id = see_cluster_id,
                              .await_check = await_check,
                              .decide = passage,
                              .on_request = on_request,
                              .on_dropped = on_dropped};
}

void held_request_count(const struct held_request *v, bool is_unheard)
{
    metric_add(v->screen->held[v->key], 1);
    metric_add(v->screen->lost, is_unheard);
}

static void answer(void *visit)
{
    struct held_request *v = visit;
    request_ctx_respond(v->exchange, v->answer);
}

void held_request_refuse(struct held_request *v, struct buffer *body)
{
    held_request_count(v, false);
    v->answer = request_ctx_keep(v->exchange, body);
    request_ctx_delay(v->exchange, answer, v);
}

bool held_request_is_sound(struct held_request *v, bool is_decoded)
{
    if (!is_decoded) {
        request_ctx_abort_malformed(v->exchange, &v->reader);
        return false;
    }
    if (!request_ctx_charge(v->exchange, v->reader.allocated_bytes)) {
        request_ctx_abort(v->exchange, "limits.memory has no room for a request at the gate");
        return false;
    }
    return true;
}
