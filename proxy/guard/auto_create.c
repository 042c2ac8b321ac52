/*
 * A Metadata request can create the topics that it names. Every producer sends such requests, so
 * they are judged by what the ledger has in memory, and never wait for it.
 *
 * If creating any of its topics would be refused, the request first goes out with creation off.
 * Usually they all exist, and that answer is the client's. A topic that is missing and refused
 * stays UNKNOWN_TOPIC_OR_PARTITION, as on a cluster that does not auto-create, so clients keep
 * asking until someone creates it properly.
 */
#include "policy/refusal.h"
#include "proxy/guard/parts.h"
#include "proxy/guard/routes.h"
#include "proxy/relay/probe.h"
#include "proxy/wire/errors.h"

struct auto_create {
    const struct guard *guard;
    struct exchange *exchange;
    int16_t version;
    struct metadata_request request;
    struct court court;
    struct cluster_facts cluster;
    struct slice answer;
};

/* The change and the verdict live in `arena`. */
static struct verdict judge_creation(const struct auto_create *a, struct slice name,
                                     struct change *change, struct arena *arena)
{
    *change = (struct change){.kind = CHANGE_CREATE_TOPIC,
                              .resource = {RESOURCE_TOPIC, route_name(arena, name)},
                              .partition = NO_PARTITION,
                              .partition_count = CLUSTER_DEFAULT,
                              .replicas = CLUSTER_DEFAULT};
    if (name.data == NULL || route_is_internal(name)) {
        return (struct verdict){0};
    }
    struct topic_facts record;
    enum peek_result found = ledger_peek_topic(a->guard->ledger, name, arena, &record);
    struct view live = {.cluster = a->cluster};
    struct view recorded = {a->cluster, &record, found == PEEK_FOUND ? 1 : 0};
    struct court court = a->court;
    court.arena = arena;
    if (found != PEEK_NOT_READY) {
        court.live = &live;
        court.recorded = &recorded;
    }
    court.no_facts =
        "the ledger has not read the cluster; if this lasts, run `holdfast doctor` and "
        "check upstream.credentials";
    return judge(&court, change);
}

static bool is_risky(const struct auto_create *a)
{
    bool risky = false;
    for (size_t i = 0; i < a->request.topic_count && !risky; i++) {
        struct arena scratch = {0};
        struct change change;
        risky = judge_creation(a, a->request.topics[i].name, &change, &scratch).decision >
                DECISION_ALLOWED;
        arena_fini(&scratch);
    }
    return risky;
}

static bool may_create(const struct auto_create *a, struct slice name)
{
    struct arena scratch = {0};
    struct change change;
    struct verdict verdict = judge_creation(a, name, &change, &scratch);
    bool allowed = verdict.decision != DECISION_REFUSED;
    if (verdict.decision > DECISION_ALLOWED) {
        struct actor actor = guard_actor(exchange_peer(a->exchange),
                                         exchange_request(a->exchange)->header.client_id, &scratch);
        struct ruling ruling = {
            .change = &change,
            .verdict = &verdict,
            .api = api_find(API_METADATA)->name,
            .command = allowed ? "" : refusal_command(&verdict, &change, &scratch),
            .result = allowed ? RESULT_UNKNOWN : RESULT_NOT_SENT,
        };
        guard_report(a->guard, &actor, &ruling);
        ledger_audit(a->guard->ledger, &actor, &ruling);
    }
    arena_fini(&scratch);
    return allowed;
}

static void on_others_created(void *context, const struct slice *body)
{
    (void)body;
    struct auto_create *a = context;
    exchange_answer(a->exchange, a->answer);
}

/* `a->answer` is set, and `seen` is that answer. */
static void settle(struct auto_create *a, const struct metadata_response *seen)
{
    struct exchange *e = a->exchange;
    struct metadata_request others = {.allow_auto_topic_creation = true};
    others.topics = arena_array(exchange_arena(e), seen->topic_count, sizeof *others.topics);
    bool refused = false;
    for (size_t i = 0; i < seen->topic_count; i++) {
        const struct metadata_topic *topic = &seen->topics[i];
        if (topic->error_code != ERROR_UNKNOWN_TOPIC_OR_PARTITION) {
            continue;
        }
        if (may_create(a, topic->name)) {
            others.topics[others.topic_count++].name = topic->name;
        } else {
            refused = true;
        }
    }
    if (!refused && (others.topic_count > 0 || a->version < METADATA_NO_AUTO_CREATE_VERSION)) {
        exchange_pass(e);
    } else if (others.topic_count == 0) {
        exchange_answer(e, a->answer);
    } else {
        struct buffer body = {0};
        metadata_request_encode(&others, a->version, &body);
        exchange_forward(e, guard_keep(e, &body), on_others_created, a);
    }
}

static void on_probed(void *context, const struct metadata_response *seen)
{
    struct auto_create *a = context;
    if (seen == NULL) {
        exchange_abort(a->exchange, "the broker did not say which topics exist");
        return;
    }
    struct buffer body = {0};
    metadata_response_encode(seen, a->version, &body);
    a->answer = guard_keep(a->exchange, &body);
    settle(a, seen);
}

static void on_forwarded(void *context, const struct slice *body)
{
    struct auto_create *a = context;
    if (body == NULL) {
        exchange_abort(a->exchange, "the broker did not answer a Metadata request");
        return;
    }
    struct arena *arena = exchange_arena(a->exchange);
    a->answer = arena_slice(arena, *body);
    struct reader r = api_reader(API_METADATA, a->version, a->answer);
    struct metadata_response seen;
    if (metadata_response_decode(&r, a->version, arena, &seen)) {
        settle(a, &seen);
    } else {
        exchange_abort(a->exchange, r.error);
    }
}

void auto_create_request(const struct guard *g, struct exchange *e)
{
    struct arena *arena = exchange_arena(e);
    struct auto_create *a = arena_array(arena, 1, sizeof *a);
    *a = (struct auto_create){g, e, .version = exchange_request(e)->header.version};
    struct reader r = exchange_reader(e);
    if (!metadata_request_decode(&r, a->version, arena, &a->request)) {
        exchange_abort_malformed(e, &r);
        return;
    }
    if (a->request.all_topics || !a->request.allow_auto_topic_creation) {
        exchange_pass(e);
        return;
    }
    if (!ledger_peek_cluster(g->ledger, arena, &a->cluster)) {
        a->cluster = (struct cluster_facts){0};
    }
    a->court = guard_court(g, e);
    if (a->cluster.auto_create_disabled || !is_risky(a)) {
        exchange_pass(e);
    } else if (a->version < METADATA_NO_AUTO_CREATE_VERSION) {
        probe_topics(e, a->request.topics, a->request.topic_count, on_probed, a);
    } else {
        struct metadata_request harmless = a->request;
        harmless.allow_auto_topic_creation = false;
        struct buffer body = {0};
        metadata_request_encode(&harmless, a->version, &body);
        exchange_forward(e, guard_keep(e, &body), on_forwarded, a);
    }
}
