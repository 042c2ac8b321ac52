#include "proxy/guard/guard.h"

#include "base/clock.h"
#include "proxy/guard/api_table.h"
#include "proxy/guard/guard_internal.h"

static const struct metric_family writes_family = {
    "holdfast_guard_writes_total",
    METRIC_COUNTER,
    "Produce requests whose acks were forced or that were refused, or that would have been.",
    {"verdict"},
};

static const struct metric_family findings_family = {
    "holdfast_guard_findings_total",
    METRIC_COUNTER,
    "Harmful effects found in admin requests, by what was done about them.",
    {"action", "verdict"},
};

struct guard *guard_new(const struct context *env, struct ledger *ledger,
                        struct group_monitor *groups, struct guard_queues queues)
{
    static const char *const verdicts[PRODUCE_COUNTER_KINDS] = {
        [PRODUCE_ACKS_FORCED] = "forced",
        [PRODUCE_ACKS_WOULD_FORCE] = "would-force",
        [PRODUCE_WRITES_REFUSED] = "refused",
        [PRODUCE_WRITES_WOULD_REFUSE] = "would-refuse",
    };
    struct guard *g = mem_alloc(sizeof *g);
    *g = (struct guard){.env = env, .ledger = ledger, .groups = groups, .queues = queues};
    g->advances = mem_alloc(GUARD_ADVANCE_SLOTS * sizeof *g->advances);
    for (size_t i = 0; i < PRODUCE_COUNTER_KINDS; i++) {
        g->writes[i] = metrics_series(env->metrics, &writes_family, &verdicts[i]);
    }
    static const enum decision alarming[] = {DECISION_REFUSED, DECISION_OBSERVED,
                                             DECISION_OVERRIDDEN};
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        for (size_t i = 0; i < COUNT_OF(alarming); i++) {
            const char *labels[] = {action_name(action), decision_name(alarming[i])};
            metrics_series(env->metrics, &findings_family, labels);
        }
    }
    return g;
}

void guard_free(struct guard *g)
{
    if (g != NULL) {
        free((void *)g->advances);
        free(g);
    }
}

static void on_request(void *context, struct request_ctx *ctx)
{
    switch (request_ctx_request(ctx)->header.api_key) {
    case API_PRODUCE:
        produce_request_start(context, ctx);
        break;
    case API_METADATA:
        auto_create_request(context, ctx);
        break;
    case API_DELETE_ACLS:
        acl_audit_request(context, ctx);
        break;
    case API_OFFSET_FETCH:
        retry_topics_request(context, ctx);
        break;
    case API_OFFSET_COMMIT:
    case API_TXN_OFFSET_COMMIT:
        offset_reset_request(context, ctx);
        break;
    default:
        guarded_request_start(context, ctx);
    }
}

static const char *name_topic(void *guard, struct uuid id, struct arena *arena)
{
    return ledger_peek_name(((struct guard *)guard)->ledger, id, arena);
}

struct request_filter guard_filter(struct guard *g)
{
    return (struct request_filter){.context = g,
                                   .handles = API_GUARDED,
                                   .on_request = on_request,
                                   .plan_produce = force_acks_plan,
                                   .name_topic = name_topic,
                                   .on_close = produce_on_close};
}

struct actor guard_actor(const struct peer *peer, struct slice client_id, struct arena *arena)
{
    struct address address;
    struct failure failure;
    bool has_port = address_parse(&address, peer->address, false, &failure);
    return (struct actor){
        .principal = peer->principal != NULL ? peer->principal : "",
        .client_id = guarded_api_name(arena, client_id),
        .address = arena_string(arena, slice_of(has_port ? address.host : peer->address)),
    };
}

struct eval_input guard_eval_input(const struct guard *g, struct request_ctx *ctx)
{
    struct eval_input eval_input = {
        .policy = &request_ctx_settings(ctx)->policy,
        .principal = request_ctx_peer(ctx)->principal,
        .now_ms = clock_unix_ms(),
        .no_facts = "",
        .arena = request_ctx_arena(ctx),
    };
    struct override *overrides = NULL;
    eval_input.override_count = ledger_overrides(g->ledger, eval_input.arena, &overrides);
    eval_input.overrides = overrides;
    return eval_input;
}

bool guard_charge(struct request_ctx *ctx, size_t bytes)
{
    if (!request_ctx_charge(ctx, bytes)) {
        request_ctx_abort(ctx, "limits.memory has no room for the items of a guarded request");
        return false;
    }
    return true;
}

void guard_report(const struct guard *g, const struct actor *actor,
                  const struct change_outcome *outcome)
{
    const struct resource *resource = &outcome->change->resource;
    for (size_t i = 0; i < outcome->verdict->findings.count; i++) {
        const struct finding *f = &outcome->verdict->findings.items[i];
        const char *labels[] = {action_name(f->action), decision_name(f->decision)};
        metric_add(metrics_series(g->env->metrics, &findings_family, labels), 1);
        if (f->decision == DECISION_ALLOWED) {
            continue;
        }
        log_at(g->env->log, f->decision >= DECISION_OVERRIDDEN ? LEVEL_WARN : LEVEL_INFO,
               "judged a change", log_text("verdict", labels[1]), log_text("action", labels[0]),
               log_text(resource_kind_name(resource->kind), resource->name),
               log_text("effect", f->text), log_text("rule", f->rule),
               log_text("principal", actor->principal[0] != '\0' ? actor->principal : NULL),
               log_text("client_id", actor->client_id),
               log_text("command", f->decision == DECISION_REFUSED ? outcome->command : NULL), {0});
    }
}
