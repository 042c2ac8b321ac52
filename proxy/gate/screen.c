#include "proxy/gate/screen.h"

#include "proxy/gate/visit.h"

struct screen {
    const struct environment *env;
    struct gate *gate;
    struct metric *held[API_KEY_COUNT];
    struct metric *lost;
};

static const struct {
    void (*screen)(struct visit *v);
    enum gate_traffic traffic;
} apis[API_KEY_COUNT] = {
    [API_PRODUCE] = {screen_produce, TRAFFIC_WRITE},
    [API_METADATA] = {screen_metadata, TRAFFIC_WRITE},
    [API_FETCH] = {screen_fetch, TRAFFIC_READ},
    [API_OFFSET_FOR_LEADER_EPOCH] = {screen_epochs, TRAFFIC_READ},
    [API_OFFSET_COMMIT] = {screen_commit, TRAFFIC_READ},
    [API_TXN_OFFSET_COMMIT] = {screen_commit, TRAFFIC_READ},
    [API_OFFSET_FETCH] = {screen_offset_fetch, TRAFFIC_READ},
    [API_JOIN_GROUP] = {screen_join, TRAFFIC_READ},
    [API_SYNC_GROUP] = {screen_member, TRAFFIC_READ},
    [API_HEARTBEAT] = {screen_member, TRAFFIC_READ},
    [API_CONSUMER_GROUP_HEARTBEAT] = {screen_heartbeat, TRAFFIC_READ},
    [API_SHARE_GROUP_HEARTBEAT] = {screen_other_group, TRAFFIC_READ},
    [API_SHARE_FETCH] = {screen_other_group, TRAFFIC_READ},
    [API_SHARE_ACKNOWLEDGE] = {screen_other_group, TRAFFIC_READ},
    [API_STREAMS_GROUP_HEARTBEAT] = {screen_other_group, TRAFFIC_READ},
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

struct screen *screen_new(const struct environment *env, struct gate *gate)
{
    struct screen *s = mem_alloc(sizeof *s);
    s->env = env;
    s->gate = gate;
    s->lost = metrics_series(env->metrics, &lost_family, NULL);
    for (int key = 0; key < API_KEY_COUNT; key++) {
        if (apis[key].screen != NULL) {
            s->held[key] = metrics_series(env->metrics, &held_family, &api_find(key)->name);
        }
    }
    return s;
}

void screen_free(struct screen *s)
{
    free(s);
}

static bool screens(enum api_key key)
{
    return apis[key].screen != NULL;
}

/* In observe mode no request waits, and the ledger's own looks are soon enough. */
static bool wants_cluster_id(void *screen)
{
    return !gate_posture(((struct screen *)screen)->gate).is_observing;
}

static void see_cluster_id(void *screen, struct slice id)
{
    gate_see_cluster(((struct screen *)screen)->gate, id);
}

static bool is_held(struct gate_posture posture, const struct settings *settings,
                    const struct peer *peer, const struct request_header *header)
{
    return !gate_stage_lets(posture.stage, apis[header->api_key].traffic,
                            gate_is_connector(&settings->gate, header->client_id, peer->principal));
}

static enum passage passage(void *screen, const struct settings *settings, const struct peer *peer,
                            const struct request_header *header)
{
    struct gate_posture posture = gate_posture(((struct screen *)screen)->gate);
    if (posture.stage == GATE_OPEN && !posture.holds_topics) {
        return PASSAGE_OPEN;
    }
    if (is_held(posture, settings, peer, header)) {
        return PASSAGE_HELD;
    }
    bool names_no_group = header->api_key == API_PRODUCE || header->api_key == API_FETCH;
    return names_no_group && !posture.holds_topics ? PASSAGE_FREE : PASSAGE_SCREENED;
}

static void on_request(void *screen, struct exchange *e)
{
    struct screen *s = screen;
    const struct request_header *header = &exchange_request(e)->header;
    struct gate_posture posture = gate_posture(s->gate);
    struct visit *v = arena_array(exchange_arena(e), 1, sizeof *v);
    *v = (struct visit){
        .screen = s,
        .gate = s->gate,
        .exchange = e,
        .key = header->api_key,
        .version = header->version,
        .reader = exchange_reader(e),
        .arena = exchange_arena(e),
        .is_held = is_held(posture, exchange_settings(e), exchange_peer(e), header),
        .holds_topics = posture.holds_topics,
    };
    apis[v->key].screen(v);
}

static void on_dropped(void *screen, bool is_unheard)
{
    struct screen *s = screen;
    metric_add(s->held[API_PRODUCE], 1);
    metric_add(s->lost, is_unheard);
}

struct checkpoint screen_checkpoint(struct screen *s)
{
    return (struct checkpoint){.context = s,
                               .screens = screens,
                               .wants_cluster_id = wants_cluster_id,
                               .see_cluster_id = see_cluster_id,
                               .passage = passage,
                               .on_request = on_request,
                               .on_dropped = on_dropped};
}

void visit_count(const struct visit *v, bool is_unheard)
{
    metric_add(v->screen->held[v->key], 1);
    metric_add(v->screen->lost, is_unheard);
}

static void answer(void *visit)
{
    struct visit *v = visit;
    exchange_answer(v->exchange, v->answer);
}

void visit_answer_late(struct visit *v)
{
    exchange_linger(v->exchange, answer, v);
}

void visit_refuse(struct visit *v, struct buffer *body)
{
    visit_count(v, false);
    v->answer = exchange_keep(v->exchange, body);
    visit_answer_late(v);
}

bool visit_is_sound(struct visit *v, bool is_decoded)
{
    if (!is_decoded) {
        exchange_abort_malformed(v->exchange, &v->reader);
    }
    return is_decoded;
}
