/*
 * A Metadata request can create the topics that it names. Every producer sends such requests, so
 * they are judged by what the ledger has in memory, and never wait for it.
 *
 * If creating any of its topics would be refused, the request first goes out with creation off.
 * Usually they all exist, and that response is the client's. A topic that is missing and refused
 * stays UNKNOWN_TOPIC_OR_PARTITION, as on a cluster that does not auto-create, so clients keep
 * asking until someone creates it properly.
 *
 * A request that names a dead-letter topic takes the same way. If that topic is missing and may be
 * created, it is made with holdfast's settings before the broker can make it with its own.
 */
#include "base/wire/errors.h"
#include "policy/refusal.h"
#include "proxy/guard/api_table.h"
#include "proxy/guard/dead_letter_topics.h"
#include "proxy/guard/guard_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    DLQ_TOPICS_PER_REQUEST = 8 /* further ones stay unknown until the client asks again */
};

struct auto_create {
    const struct guard *guard;
    struct request_ctx *ctx;
    int16_t version;
    struct metadata_request request;
    struct eval_input eval_input;
    struct cluster_facts cluster;
    struct metadata_response seen; /* with creation off */
    bool knows_cluster;
    struct metadata_request others; /* the missing topics that may be created */
    size_t next_other;              /* the first that may yet need holdfast's settings */
    size_t dlq_topic_count;
};

static void on_probed(void *context, const struct metadata_response *seen);
static void on_forwarded(void *context, const struct slice *body);
static bool create_others(struct auto_create *a);
static void send_others(struct auto_create *a);
static void on_dlq_topic(void *context, bool is_settled);
static void on_others_created(void *context, const struct slice *body);
static void respond_as_seen(struct auto_create *a);

/* The change and the verdict live in `arena`. */
static struct verdict evaluate_creation(const struct auto_create *a, struct slice name,
                                        struct change *change, struct arena *arena)
{
    *change = (struct change){.kind = CHANGE_CREATE_TOPIC,
                              .resource = {RESOURCE_TOPIC, guarded_api_name(arena, name)},
                              .partition = NO_PARTITION,
                              .partition_count = CLUSTER_DEFAULT,
                              .replicas = CLUSTER_DEFAULT,
                              .is_automatic = true};
    if (name.data == NULL || guarded_api_is_internal(name)) {
        return (struct verdict){0};
    }
    struct topic_facts record;
    enum peek_result found = ledger_peek_topic(a->guard->ledger, name, arena, &record);
    struct view live = {.cluster = a->cluster};
    struct view recorded = {a->cluster, &record, .topic_count = found == PEEK_FOUND ? 1 : 0};
    struct eval_input eval_input = a->eval_input;
    eval_input.arena = arena;
    if (found != PEEK_NOT_READY) {
        eval_input.live = &live;
        eval_input.recorded = &recorded;
    }
    eval_input.no_facts =
        "the ledger has not read the cluster; if this lasts, run `holdfast doctor` and "
        "check upstream.credentials";
    return evaluate_change(&eval_input, change);
}

/* Only the ledger's facts say whether the brokers auto-create at all. */
static bool needs_dlq_settings(const struct auto_create *a, struct slice name)
{
    return a->knows_cluster && dead_letter_topics_has(request_ctx_settings(a->ctx), name);
}

static bool is_risky(const struct auto_create *a)
{
    bool risky = false;
    for (size_t i = 0; i < a->request.topic_count && !risky; i++) {
        struct arena scratch = {0};
        struct change change;
        struct slice name = a->request.topics[i].name;
        risky = needs_dlq_settings(a, name) ||
                evaluate_creation(a, name, &change, &scratch).decision > DECISION_ALLOWED;
        arena_fini(&scratch);
    }
    return risky;
}

static bool may_create(const struct auto_create *a, struct slice name)
{
    struct arena scratch = {0};
    struct change change;
    struct verdict verdict = evaluate_creation(a, name, &change, &scratch);
    bool allowed = verdict.decision != DECISION_REFUSED;
    if (verdict.decision > DECISION_ALLOWED) {
        struct actor actor = guard_actor(request_ctx_peer(a->ctx),
                                         request_ctx_request(a->ctx)->header.client_id, &scratch);
        struct change_outcome outcome = {
            .change = &change,
            .verdict = &verdict,
            .api = api_find(API_METADATA)->name,
            .command = allowed ? "" : refusal_command(&verdict, &change, &scratch),
            .result = allowed ? RESULT_UNKNOWN : RESULT_NOT_SENT,
        };
        guard_report(a->guard, &actor, &outcome);
        ledger_audit(a->guard->ledger, &actor, &outcome);
    }
    arena_fini(&scratch);
    return allowed;
}

/* False once it has ended the request. */
static bool read_response(struct auto_create *a, const struct slice *body,
                          struct metadata_response *response)
{
    struct arena *arena = request_ctx_arena(a->ctx);
    struct reader r =
        api_reader(API_METADATA, a->version, arena_slice(arena, body != NULL ? *body : SLICE_NULL));
    if (!metadata_response_decode(&r, a->version, arena, response)) {
        request_ctx_abort(a->ctx, "the broker's answer to Metadata was lost or malformed");
        return false;
    }
    return true;
}

static void leave_unknown(struct auto_create *a)
{
    a->others.topics[a->next_other] = a->others.topics[--a->others.topic_count];
}

void auto_create_request(const struct guard *g, struct request_ctx *ctx)
{
    struct arena *arena = request_ctx_arena(ctx);
    struct auto_create *a = arena_array(arena, 1, sizeof *a);
    *a = (struct auto_create){g, ctx, .version = request_ctx_request(ctx)->header.version};
    struct reader r = request_ctx_reader(ctx);
    if (!metadata_request_decode(&r, a->version, arena, &a->request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    if (a->request.all_topics || !a->request.allow_auto_topic_creation) {
        request_ctx_pass(ctx);
        return;
    }
    a->knows_cluster = ledger_peek_cluster(g->ledger, arena, &a->cluster);
    if (!a->knows_cluster) {
        a->cluster = (struct cluster_facts){0};
    }
    a->eval_input = guard_eval_input(g, ctx);
    if (a->cluster.auto_create_disabled || !is_risky(a)) {
        request_ctx_pass(ctx);
        return;
    }
    if (!guard_charge(ctx, r.allocated_bytes)) {
        return;
    }
    if (a->version < METADATA_NO_AUTO_CREATE_VERSION) {
        probe_topics(ctx, a->request.topics, a->request.topic_count, on_probed, a);
    } else {
        struct metadata_request harmless = a->request;
        harmless.allow_auto_topic_creation = false;
        struct buffer body = {0};
        metadata_request_encode(&harmless, a->version, &body);
        request_ctx_forward(ctx, request_ctx_keep(ctx, &body), on_forwarded, a);
    }
}

static void on_probed(void *context, const struct metadata_response *seen)
{
    struct auto_create *a = context;
    if (seen == NULL) {
        request_ctx_abort(a->ctx, "the broker did not say which topics exist");
        return;
    }
    a->seen = *seen;
    if (!create_others(a)) {
        respond_as_seen(a);
    }
}

static void on_forwarded(void *context, const struct slice *body)
{
    struct auto_create *a = context;
    if (!read_response(a, body, &a->seen)) {
        return;
    }
    if (!create_others(a)) {
        request_ctx_respond(a->ctx, *body);
    }
}

/* Only the missing topics go out with creation on: one that exists now may be gone by then. Returns
 * false if there are none to create. */
static bool create_others(struct auto_create *a)
{
    struct metadata_request *others = &a->others;
    *others = a->request;
    others->topics =
        arena_array(request_ctx_arena(a->ctx), a->seen.topic_count, sizeof *others->topics);
    others->topic_count = 0;
    for (size_t i = 0; i < a->seen.topic_count; i++) {
        const struct metadata_topic *topic = &a->seen.topics[i];
        if (topic->error_code == ERROR_UNKNOWN_TOPIC_OR_PARTITION && may_create(a, topic->name)) {
            others->topics[others->topic_count++].name = topic->name;
        }
    }
    if (others->topic_count == 0) {
        return false;
    }
    send_others(a);
    return true;
}

/* Creates the dead-letter topics among the others, one by one, and then asks for them all. */
static void send_others(struct auto_create *a)
{
    while (a->next_other < a->others.topic_count) {
        struct slice name = a->others.topics[a->next_other].name;
        if (!needs_dlq_settings(a, name)) {
            a->next_other++;
        } else if (a->dlq_topic_count++ >= DLQ_TOPICS_PER_REQUEST) {
            leave_unknown(a);
        } else {
            dead_letter_topics_create(a->guard, a->ctx, name, on_dlq_topic, a);
            return;
        }
    }
    if (a->others.topic_count == 0) {
        respond_as_seen(a);
        return;
    }
    struct buffer body = {0};
    metadata_request_encode(&a->others, a->version, &body);
    request_ctx_forward(a->ctx, request_ctx_keep(a->ctx, &body), on_others_created, a);
}

static void on_dlq_topic(void *context, bool is_settled)
{
    struct auto_create *a = context;
    if (is_settled) {
        a->next_other++;
    } else {
        leave_unknown(a);
    }
    send_others(a);
}

static void on_others_created(void *context, const struct slice *body)
{
    struct auto_create *a = context;
    struct metadata_response others;
    if (!read_response(a, body, &others)) {
        return;
    }
    struct topic_index index = topic_index_of(&others, false, request_ctx_arena(a->ctx));
    for (size_t i = 0; i < a->seen.topic_count; i++) {
        struct metadata_topic *topic = &a->seen.topics[i];
        const struct metadata_topic *newer =
            topic_index_find(&index, (struct topic_ref){.name = topic->name});
        if (newer != NULL) {
            *topic = *newer;
        }
    }
    respond_as_seen(a);
}

static void respond_as_seen(struct auto_create *a)
{
    struct buffer body = {0};
    metadata_response_encode(&a->seen, a->version, &body);
    request_ctx_respond(a->ctx, request_ctx_keep(a->ctx, &body));
}
