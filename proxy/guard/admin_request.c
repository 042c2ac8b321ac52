/* The helpers come first. From guarded_request_start on, the steps stand in the order they run. */
#include "proxy/guard/admin_request.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "policy/format.h"
#include "policy/refusal.h"

static const char named_twice[] = "the request names the same thing twice";

static void begin(const struct guard *g, struct request_ctx *ctx, const struct guarded_api *api,
                  const struct change *known);
static bool read_request(struct guarded_request *r, const struct change *known);
static void on_turn(void *context);
static void on_opened(struct task *task);
static void evaluate_item(struct guarded_request *r, size_t i);
static void authorize(struct guarded_request *r);
static void on_authorized(void *context);
static void spend_approvals(struct guarded_request *r);
static void on_reserved(struct task *task);
static void forward(struct guarded_request *r);
static void on_forwarded(void *context, const struct slice *body);
static void record_outcomes(void *context);
static void on_closed(struct task *task);
static void respond(struct guarded_request *r);

static bool is_rejected(const struct guarded_request *r, size_t i)
{
    return r->list.items[i].first->error_code != ERROR_NONE;
}

static struct guarded_request *guarded_request_of(struct task *task)
{
    return CONTAINER_OF(task, struct guarded_request, change_txn.task);
}

static struct change_outcome outcome_of(struct guarded_request *r, size_t i)
{
    struct item_state *state = &r->states[i];
    const struct admin_part *row = r->list.items[i].first->row;
    struct change_outcome outcome = {
        .change = &state->change,
        .verdict = &state->verdict,
        .api = api_find((int)r->list.key)->name,
        .command = state->verdict.decision >= DECISION_OBSERVED
                       ? refusal_command(&state->verdict, &state->change, r->arena)
                       : "",
        .validate_only = r->list.request.validate_only != 0,
        .result = guarded_request_result(r, i),
    };
    if (outcome.result == RESULT_DONE && state->change.kind == CHANGE_CREATE_TOPIC &&
        row->num_partitions > 0 && row->replication_factor > 0) {
        state->change.partition_count = (int32_t)row->num_partitions;
        state->change.replicas = (int32_t)row->replication_factor;
    }
    if (outcome.result == RESULT_DONE) {
        outcome.topic_id = row->id;
    }
    return outcome;
}

struct slice guarded_request_refusal(struct guarded_request *r, size_t i, const char *cutoffs)
{
    const struct item_state *state = &r->states[i];
    struct resource resource = state->change.resource;
    uint64_t unfinished = resource.kind == RESOURCE_TOPIC
                              ? runner_unfinished(r->guard->queues.runner, slice_of(resource.name))
                              : 0;
    return slice_of(
        refusal_message(&state->verdict, &state->change, unfinished, cutoffs, r->arena));
}

static void refuse(struct guarded_request *r, size_t i)
{
    r->states[i].has_refusal |= !is_rejected(r, i);
    request_items_reject(&r->list.items[i],
                         r->change_txn.is_retriable ? ERROR_REQUEST_TIMED_OUT
                                                    : ERROR_POLICY_VIOLATION,
                         guarded_request_refusal(r, i, NULL));
}

static void revoke_approval(struct guarded_request *r, size_t i, const char *cause)
{
    struct verdict *v = &r->states[i].verdict;
    for (struct finding *f = v->findings.items; f < v->findings.items + v->findings.count; f++) {
        if (f->decision == DECISION_APPROVED) {
            f->decision = DECISION_REFUSED;
            f->permit_id = "";
            f->text = arena_format(r->arena, "%s, and its approval could not be used: %s", f->text,
                                   cause);
        }
    }
    verdict_conclude(v);
    r->states[i].reserved = false;
    refuse(r, i);
}

static void take_facts(struct guarded_request *r)
{
    struct change_txn *txn = &r->change_txn;
    r->eval_input = guard_eval_input(r->guard, r->ctx);
    if (txn->ok) {
        r->eval_input.live = &txn->live;
        r->eval_input.recorded = &txn->recorded;
        r->eval_input.id_key = txn->id_key;
    } else {
        r->eval_input.no_facts = arena_string(r->arena, slice_of(txn->failure.cause));
    }
}

static bool is_refused_with(const struct guarded_request *r, struct change c, int32_t partitions,
                            int32_t replicas)
{
    c.partition_count = partitions;
    c.replicas = replicas;
    return evaluate_change(&r->eval_input, &c).decision == DECISION_REFUSED;
}

/* A new topic is judged by the brokers' default counts, but gets the controller's, which only a
 * creation reveals. So where another count would be refused, the one that was judged is sent. */
static void write_default_counts(struct guarded_request *r, size_t i)
{
    const struct change *c = &r->states[i].change;
    struct admin_part *asked = r->list.items[i].part;
    int32_t partitions = r->eval_input.live->cluster.default_partitions;
    int32_t replicas = r->eval_input.live->cluster.default_replicas;
    if (c->partition_count == CLUSTER_DEFAULT && partitions > 0 &&
        is_refused_with(r, *c, partitions > 1 ? 1 : 2, c->replicas)) {
        asked->num_partitions = partitions;
        r->is_rewritten = true;
    }
    if (c->replicas == CLUSTER_DEFAULT && replicas > 1 &&
        is_refused_with(r, *c, c->partition_count, 1)) {
        asked->replication_factor = replicas;
        r->is_rewritten = true;
    }
}

/* The broker denies a reassignment as a whole, and holdfast by the partition. That form must not
 * tell an unauthorised client how many replicas a partition has, so it does not depend on the
 * verdict. */
static bool needs_authorization(const struct guarded_request *r, const struct item_state *state)
{
    if (state->verdict.decision == DECISION_REFUSED || state->use_count > 0) {
        return true;
    }
    if (!state->guarded || state->change.kind != CHANGE_REASSIGN) {
        return false;
    }
    struct eval_input blind = r->eval_input;
    blind.live = blind.recorded = NULL;
    return evaluate_change(&blind, &state->change).decision == DECISION_REFUSED;
}

static bool is_known_topic(const struct guarded_request *r, const struct item_state *state)
{
    if (r->eval_input.live == NULL) {
        return false;
    }
    const struct topic_facts *recorded =
        view_find(r->eval_input.recorded, state->change.resource.name);
    return view_find(r->eval_input.live, state->change.resource.name) != NULL ||
           (recorded != NULL && !recorded->gone);
}

void guarded_request_start(const struct guard *g, struct request_ctx *ctx)
{
    const struct guarded_api *api = guarded_api_find(request_ctx_request(ctx)->header.api_key);
    CHECK(api != NULL);
    begin(g, ctx, api, NULL);
}

void guarded_request_start_commit(const struct guard *g, struct request_ctx *ctx,
                                  const struct change *reset)
{
    static const struct guarded_api api = {.depth = DEPTH_REQUEST, .right = RIGHT_TO_READ_GROUP};
    begin(g, ctx, &api, reset);
}

static void begin(const struct guard *g, struct request_ctx *ctx, const struct guarded_api *api,
                  const struct change *known)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct guarded_request *r = arena_array(request_ctx_arena(ctx), 1, sizeof *r);
    r->guard = g;
    r->ctx = ctx;
    r->arena = request_ctx_arena(ctx);
    r->version = header->version;
    r->api = api;
    if (!read_request(r, known)) {
        return;
    }
    if (r->list.count == 0) {
        request_ctx_pass(ctx);
        return;
    }
    r->eval_input = guard_eval_input(g, ctx);
    r->change_txn.actor = guard_actor(request_ctx_peer(ctx), header->client_id, r->arena);
    if (guarded_request_list_needs(r)) {
        request_ctx_await_turn(ctx, on_turn, r);
    } else {
        guarded_request_evaluate(r);
    }
}

/* False once it has ended the request. */
static bool read_request(struct guarded_request *r, const struct change *known)
{
    enum api_key key = request_ctx_request(r->ctx)->header.api_key;
    struct reader reader = request_ctx_reader(r->ctx);
    struct admin_part request;
    if (!admin_request_decode(&reader, key, r->version, r->arena, &request)) {
        request_ctx_abort_malformed(r->ctx, &reader);
        return false;
    }
    /* A null list names everything. */
    enum item_depth depth = request.items.parts == NULL ? DEPTH_REQUEST : r->api->depth;
    if (!request_items_init(&r->list, key, &request, depth, r->arena)) {
        request_ctx_abort(r->ctx, "an admin request has more than 50,000 items");
        return false;
    }
    size_t item_bytes =
        sizeof(struct item) + sizeof(struct item_state) + sizeof(struct change_outcome);
    if (!guard_charge(r->ctx, reader.allocated_bytes + r->list.count * item_bytes)) {
        return false;
    }
    r->states = arena_array(r->arena, r->list.count, sizeof *r->states);
    if (known != NULL) {
        r->states[0] = (struct item_state){.guarded = true, .change = *known};
        return true;
    }
    for (size_t i = 0; i < r->list.count; i++) {
        r->states[i].guarded = r->api->read(&r->list, &r->list.items[i], &r->states[i].change);
    }
    return true;
}

/* The lock is taken only now, so that it is not held while this client's long Fetch waits. Where
 * clients do not log in, preauth could deny none of them. */
static void on_turn(void *context)
{
    struct guarded_request *r = context;
    if (r->eval_input.principal != NULL) {
        guarded_request_preauthorize(r);
    } else {
        guarded_request_open_txn(r);
    }
}

void guarded_request_open_txn(struct guarded_request *r)
{
    r->is_txn_opened = true;
    r->change_txn.creates_topics = r->list.key == API_CREATE_TOPICS;
    r->change_txn.deletes_topics = r->list.key == API_DELETE_TOPICS;
    r->change_txn.mailbox = request_ctx_mailbox(r->ctx);
    r->change_txn.resume = on_opened;
    ledger_open(r->guard->ledger, &r->change_txn);
}

static void on_opened(struct task *task)
{
    struct guarded_request *r = guarded_request_of(task);
    take_facts(r);
    guarded_request_resolve(r);
}

void guarded_request_evaluate(struct guarded_request *r)
{
    static const enum resource_kind order[] = {RESOURCE_CLUSTER, RESOURCE_BROKER, RESOURCE_TOPIC,
                                               RESOURCE_GROUP};
    struct request_items *list = &r->list;
    for (size_t k = 0; k < COUNT_OF(order); k++) {
        for (size_t i = 0; i < list->count; i++) {
            const struct item_state *state = &r->states[i];
            if (state->guarded && !state->settled && state->change.resource.kind == order[k]) {
                evaluate_item(r, i);
            }
        }
    }
    authorize(r);
}

static void evaluate_item(struct guarded_request *r, size_t i)
{
    struct item_state *state = &r->states[i];
    struct eval_input eval_input = r->eval_input;
    bool is_first = r->list.items[i].first == &r->list.items[i];
    if (!is_first && state->change.resource.kind != RESOURCE_TOPIC) {
        /* The broker will refuse it, and judging a default takes a pass over every topic. */
        eval_input.live = eval_input.recorded = NULL;
        eval_input.no_facts = named_twice;
    }
    state->verdict = evaluate_change(&eval_input, &state->change);
    if (r->change_txn.ok && is_first) {
        state->use_count = permit_approve(&state->verdict, &state->change, r->change_txn.approvals,
                                          r->change_txn.approval_count, r->arena, &state->uses);
    }
    if (state->verdict.decision != DECISION_REFUSED) {
        eval_input_expose(&r->eval_input, &state->change);
    }
    if (state->verdict.decision != DECISION_REFUSED && state->change.kind == CHANGE_CREATE_TOPIC &&
        eval_input.live != NULL) {
        write_default_counts(r, i);
    }
}

/* Asks the broker about the items that would be refused or would spend an approval. */
static void authorize(struct guarded_request *r)
{
    struct request_items *list = &r->list;
    for (size_t i = 0; i < list->count; i++) {
        struct item_state *state = &r->states[i];
        state->is_known_topic =
            state->change.kind == CHANGE_CREATE_TOPIC && is_known_topic(r, state);
        bool stopped = state->verdict.decision == DECISION_REFUSED;
        list->items[i].selected = false;
        if (state->change.name_unknown && stopped && r->change_txn.ok) {
            request_items_reject(&list->items[i], ERROR_UNKNOWN_TOPIC_ID, SLICE_NULL);
        } else if (!state->change.name_unknown && !state->settled &&
                   needs_authorization(r, state)) {
            list->items[i].first->selected = true;
        }
    }
    authz_ask(r, on_authorized);
}

static void on_authorized(void *context)
{
    struct guarded_request *r = context;
    for (size_t i = 0; i < r->list.count; i++) {
        r->states[i].denied |= !r->states[i].settled && is_rejected(r, i);
    }
    for (size_t i = 0; i < r->list.count; i++) {
        const struct item_state *state = &r->states[i];
        if (!state->denied && !state->settled && state->verdict.decision == DECISION_REFUSED) {
            refuse(r, i);
        }
    }
    spend_approvals(r);
}

static void spend_approvals(struct guarded_request *r)
{
    struct change_txn *txn = &r->change_txn;
    size_t wanted = 0;
    for (size_t i = 0; i < r->list.count; i++) {
        wanted += r->states[i].use_count;
    }
    struct approval_use *uses = arena_array(r->arena, wanted, sizeof *uses);
    for (size_t i = 0; i < r->list.count; i++) {
        struct item_state *state = &r->states[i];
        if (state->use_count > 0 && is_rejected(r, i)) {
            revoke_approval(r, i, named_twice);
        }
        state->reserved =
            state->use_count > 0 && !is_rejected(r, i) && r->list.request.validate_only == 0;
        /* A broker that ignores the flag would make the change, and the approval is not spent. */
        state->only_validated = state->use_count > 0 && !is_rejected(r, i) && !state->reserved;
        if (state->only_validated) {
            request_items_reject(&r->list.items[i], ERROR_POLICY_VIOLATION, SLICE_NULL);
        }
        for (size_t k = 0; state->reserved && k < state->use_count; k++) {
            uses[txn->use_count++] = state->uses[k];
        }
    }
    if (!txn->ok || r->list.request.validate_only != 0 ||
        request_items_select_passing(&r->list) == 0) {
        forward(r);
        return;
    }
    txn->uses = uses;
    txn->resume = on_reserved;
    ledger_reserve(r->guard->ledger, txn);
}

/* Without the lock, another change may have been evaluated on the same facts. So if the lock was
 * lost, the changes are evaluated again without facts. */
static void on_reserved(struct task *task)
{
    struct guarded_request *r = guarded_request_of(task);
    struct change_txn *txn = &r->change_txn;
    if (txn->ok && clock_monotonic_ms() <= txn->forward_by_ms) {
        forward(r);
        return;
    }
    if (txn->ok) {
        txn->ok =
            failure_set(&txn->failure, "holdfast stalled after judging the change: try again");
        txn->is_retriable = true;
        txn->returns = txn->uses;
        txn->return_count = txn->use_count;
    }
    for (size_t i = 0; i < r->list.count; i++) {
        if (r->states[i].reserved) {
            revoke_approval(r, i, txn->failure.cause);
        }
        r->states[i].use_count = 0;
        r->states[i].settled = is_rejected(r, i);
    }
    txn->use_count = 0;
    take_facts(r);
    guarded_request_evaluate(r);
}

static void forward(struct guarded_request *r)
{
    size_t passing = request_items_select_passing(&r->list);
    if (passing == 0) {
        request_items_forget_response(&r->list);
        guarded_request_name_groups(r, record_outcomes);
        return;
    }
    struct slice body = request_ctx_request(r->ctx)->body;
    if (passing < r->list.count || r->is_rewritten) {
        struct buffer rest = {0};
        request_items_encode(&r->list, r->version, r->list.request.validate_only != 0, &rest);
        body = request_ctx_keep(r->ctx, &rest);
    }
    r->forwarded = true;
    request_ctx_forward(r->ctx, body, on_forwarded, r);
}

static void on_forwarded(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    if (request_items_read_response(&r->list, r->list.key, r->version, body)) {
        r->broker_response = arena_slice(r->arena, *body);
    }
    guarded_request_name_groups(r, record_outcomes);
}

static void record_outcomes(void *context)
{
    struct guarded_request *r = context;
    struct change_txn *txn = &r->change_txn;
    struct change_outcome *outcomes = arena_array(r->arena, r->list.count, sizeof *outcomes);
    struct approval_use *returns = arena_array(r->arena, txn->use_count, sizeof *returns);
    for (size_t i = 0; i < r->list.count; i++) {
        const struct item_state *state = &r->states[i];
        if (!state->guarded || state->denied) {
            continue;
        }
        struct change_outcome *outcome = &outcomes[txn->change_outcome_count];
        *outcome = outcome_of(r, i);
        if (outcome->result == RESULT_FAILED && !state->reserved &&
            !guarded_request_failure_is_audited(r, i)) {
            continue; /* it did no harm, and the broker's error would have come before a refusal */
        }
        txn->change_outcome_count++;
        guard_report(r->guard, &txn->actor, outcome);
        for (size_t k = 0;
             state->reserved && outcome->result == RESULT_FAILED && k < state->use_count; k++) {
            returns[txn->return_count++] = state->uses[k];
        }
        if (!r->is_txn_opened && state->verdict.decision > DECISION_ALLOWED) {
            ledger_audit(r->guard->ledger, &txn->actor, outcome);
        }
        if (!r->is_txn_opened && outcome->result == RESULT_DONE &&
            state->change.kind == CHANGE_EDIT_CONFIG &&
            state->change.resource.kind == RESOURCE_TOPIC) {
            ledger_notice(r->guard->ledger, slice_of(state->change.resource.name));
        }
    }
    if (!r->is_txn_opened) {
        respond(r);
        return;
    }
    txn->outcomes = outcomes;
    txn->returns = txn->returns != NULL ? txn->returns : returns; /* set after a stall */
    txn->resume = on_closed;
    ledger_close(r->guard->ledger, txn);
}

static void on_closed(struct task *task)
{
    respond(guarded_request_of(task));
}

static void respond(struct guarded_request *r)
{
    struct slice body = r->broker_response;
    bool whole = request_items_select_passing(&r->list) == r->list.count;
    for (size_t i = 0; i < r->list.count; i++) {
        struct item *item = &r->list.items[i];
        if (r->states[i].only_validated) {
            struct admin_part *row = arena_array(r->arena, 1, sizeof *row);
            *row = admin_failed_row(item->part, ERROR_NONE, SLICE_NULL, r->arena);
            item->row = row;
            item->error_code = ERROR_NONE;
        }
    }
    if (!whole && (body.data != NULL || !r->forwarded)) {
        struct buffer merged = {0};
        request_items_encode_response(&r->list, r->version, &merged);
        body = request_ctx_keep(r->ctx, &merged);
    }
    arena_fini(&r->change_txn.arena);
    if (body.data != NULL) {
        request_ctx_respond(r->ctx, body);
    } else {
        request_ctx_abort(r->ctx,
                          "the broker's response to a guarded request was lost or malformed");
    }
}
