/* The steps of a review stand here in reverse: each calls, or waits for, the one above it. */
#include "proxy/guard/admin_request.h"

#include "base/clock.h"
#include "base/wire/errors.h"
#include "policy/format.h"
#include "policy/refusal.h"

static const char named_twice[] = "the request names the same thing twice";

static bool is_withheld(const struct guarded_request *r, size_t i)
{
    return r->docket.items[i].first->error_code != ERROR_NONE;
}

static struct guarded_request *guarded_request_of(struct task *task)
{
    return CONTAINER_OF(task, struct guarded_request, change_txn.task);
}

static void answer(struct guarded_request *r)
{
    struct slice body = r->broker_answer;
    bool whole = request_items_select_passing(&r->docket) == r->docket.count;
    for (size_t i = 0; i < r->docket.count; i++) {
        struct item *item = &r->docket.items[i];
        if (r->matters[i].only_validated) {
            struct admin_part *row = arena_array(r->arena, 1, sizeof *row);
            *row = admin_failed_row(item->part, ERROR_NONE, SLICE_NULL, r->arena);
            item->row = row;
            item->error_code = ERROR_NONE;
        }
    }
    if (!whole && (body.data != NULL || !r->forwarded)) {
        struct buffer merged = {0};
        request_items_encode_response(&r->docket, r->version, &merged);
        body = request_ctx_keep(r->exchange, &merged);
    }
    arena_fini(&r->change_txn.arena);
    if (body.data != NULL) {
        request_ctx_answer(r->exchange, body);
    } else {
        request_ctx_abort(r->exchange,
                          "the broker's answer to a guarded request was lost or malformed");
    }
}

static void on_closed(struct task *task)
{
    answer(guarded_request_of(task));
}

static struct change_outcome rule(struct guarded_request *r, size_t i)
{
    struct item_state *m = &r->matters[i];
    const struct admin_part *row = r->docket.items[i].first->row;
    struct change_outcome ruling = {
        .change = &m->change,
        .verdict = &m->verdict,
        .api = api_find((int)r->docket.key)->name,
        .command = m->verdict.decision >= DECISION_OBSERVED
                       ? refusal_command(&m->verdict, &m->change, r->arena)
                       : "",
        .validate_only = r->docket.request.validate_only != 0,
        .result = guarded_request_result(r, i),
    };
    if (ruling.result == RESULT_DONE && m->change.kind == CHANGE_CREATE_TOPIC && row->count > 0 &&
        row->replication_factor > 0) {
        m->change.partition_count = (int32_t)row->count;
        m->change.replicas = (int32_t)row->replication_factor;
    }
    if (ruling.result == RESULT_DONE) {
        ruling.topic_id = row->id;
    }
    return ruling;
}

static void record(struct guarded_request *r)
{
    struct change_txn *h = &r->change_txn;
    struct change_outcome *rulings = arena_array(r->arena, r->docket.count, sizeof *rulings);
    struct approval_use *returns = arena_array(r->arena, h->use_count, sizeof *returns);
    for (size_t i = 0; i < r->docket.count; i++) {
        const struct item_state *m = &r->matters[i];
        if (!m->guarded || m->denied) {
            continue;
        }
        struct change_outcome *ruling = &rulings[h->change_outcome_count];
        *ruling = rule(r, i);
        if (ruling->result == RESULT_FAILED && !m->reserved &&
            !guarded_request_failure_is_audited(r, i)) {
            continue; /* it did no harm, and the broker's error would have come before a refusal */
        }
        h->change_outcome_count++;
        guard_report(r->guard, &h->actor, ruling);
        for (size_t k = 0; m->reserved && ruling->result == RESULT_FAILED && k < m->use_count;
             k++) {
            returns[h->return_count++] = m->uses[k];
        }
        if (!r->heard && m->verdict.decision > DECISION_ALLOWED) {
            ledger_audit(r->guard->ledger, &h->actor, ruling);
        }
        if (!r->heard && ruling->result == RESULT_DONE && m->change.kind == CHANGE_EDIT_CONFIG &&
            m->change.resource.kind == RESOURCE_TOPIC) {
            ledger_notice(r->guard->ledger, slice_of(m->change.resource.name));
        }
    }
    if (!r->heard) {
        answer(r);
        return;
    }
    h->rulings = rulings;
    h->returns = h->returns != NULL ? h->returns : returns; /* set after a stall */
    h->resume = on_closed;
    ledger_close(r->guard->ledger, h);
}

static void on_forwarded(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    if (request_items_read_response(&r->docket, r->docket.key, r->version, body)) {
        r->broker_answer = arena_slice(r->arena, *body);
    }
    record(r);
}

static void forward(struct guarded_request *r)
{
    size_t passing = request_items_select_passing(&r->docket);
    if (passing == 0) {
        request_items_forget_response(&r->docket);
        record(r);
        return;
    }
    struct slice body = request_ctx_request(r->exchange)->body;
    if (passing < r->docket.count || r->is_rewritten) {
        struct buffer rest = {0};
        request_items_encode(&r->docket, r->version, r->docket.request.validate_only != 0, &rest);
        body = request_ctx_keep(r->exchange, &rest);
    }
    r->forwarded = true;
    request_ctx_forward(r->exchange, body, on_forwarded, r);
}

static void refuse(struct guarded_request *r, size_t i)
{
    const struct item_state *m = &r->matters[i];
    struct resource resource = m->change.resource;
    uint64_t unfinished =
        resource.kind == RESOURCE_TOPIC
            ? runner_unfinished(fleet_runner(r->guard->fleet), slice_of(resource.name))
            : 0;
    request_items_reject(&r->docket.items[i],
                         r->change_txn.is_retriable ? ERROR_REQUEST_TIMED_OUT
                                                    : ERROR_POLICY_VIOLATION,
                         slice_of(refusal_message(&m->verdict, &m->change, unfinished, r->arena)));
}

static void revoke_approval(struct guarded_request *r, size_t i, const char *cause)
{
    struct verdict *v = &r->matters[i].verdict;
    for (struct finding *f = v->findings.items; f < v->findings.items + v->findings.count; f++) {
        if (f->decision == DECISION_APPROVED) {
            f->decision = DECISION_REFUSED;
            f->permit_id = "";
            f->text = arena_format(r->arena, "%s, and its approval could not be used: %s", f->text,
                                   cause);
        }
    }
    verdict_conclude(v);
    r->matters[i].reserved = false;
    refuse(r, i);
}

static void take_facts(struct guarded_request *r)
{
    struct change_txn *h = &r->change_txn;
    r->eval_input = guard_court(r->guard, r->exchange);
    if (h->ok) {
        r->eval_input.live = &h->live;
        r->eval_input.recorded = &h->recorded;
        r->eval_input.id_key = h->id_key;
    } else {
        r->eval_input.no_facts = arena_string(r->arena, slice_of(h->failure.cause));
    }
}

/* Without the lock, another change may have been judged on the same facts. So they are none. */
static void on_reserved(struct task *task)
{
    struct guarded_request *r = guarded_request_of(task);
    struct change_txn *h = &r->change_txn;
    if (h->ok && clock_monotonic_ms() <= h->forward_by_ms) {
        forward(r);
        return;
    }
    if (h->ok) {
        h->ok = failure_set(&h->failure, "holdfast stalled after judging the change: try again");
        h->is_retriable = true;
        h->returns = h->uses;
        h->return_count = h->use_count;
    }
    for (size_t i = 0; i < r->docket.count; i++) {
        if (r->matters[i].reserved) {
            revoke_approval(r, i, h->failure.cause);
        }
        r->matters[i].use_count = 0;
        r->matters[i].settled = is_withheld(r, i);
    }
    h->use_count = 0;
    take_facts(r);
    guarded_request_judge(r);
}

static void reserve(struct guarded_request *r)
{
    struct change_txn *h = &r->change_txn;
    size_t wanted = 0;
    for (size_t i = 0; i < r->docket.count; i++) {
        wanted += r->matters[i].use_count;
    }
    struct approval_use *uses = arena_array(r->arena, wanted, sizeof *uses);
    for (size_t i = 0; i < r->docket.count; i++) {
        struct item_state *m = &r->matters[i];
        if (m->use_count > 0 && is_withheld(r, i)) {
            revoke_approval(r, i, named_twice);
        }
        m->reserved =
            m->use_count > 0 && !is_withheld(r, i) && r->docket.request.validate_only == 0;
        /* A broker that ignores the flag would make the change, and the approval is not spent. */
        m->only_validated = m->use_count > 0 && !is_withheld(r, i) && !m->reserved;
        if (m->only_validated) {
            request_items_reject(&r->docket.items[i], ERROR_POLICY_VIOLATION, SLICE_NULL);
        }
        for (size_t k = 0; m->reserved && k < m->use_count; k++) {
            uses[h->use_count++] = m->uses[k];
        }
    }
    if (!h->ok || r->docket.request.validate_only != 0 ||
        request_items_select_passing(&r->docket) == 0) {
        forward(r);
        return;
    }
    h->uses = uses;
    h->resume = on_reserved;
    ledger_reserve(r->guard->ledger, h);
}

static void on_rights_known(void *context)
{
    struct guarded_request *r = context;
    for (size_t i = 0; i < r->docket.count; i++) {
        r->matters[i].denied |= !r->matters[i].settled && is_withheld(r, i);
    }
    for (size_t i = 0; i < r->docket.count; i++) {
        const struct item_state *m = &r->matters[i];
        if (!m->denied && !m->settled && m->verdict.decision == DECISION_REFUSED) {
            refuse(r, i);
        }
    }
    reserve(r);
}

static bool is_refused_with(const struct guarded_request *r, struct change c, int32_t partitions,
                            int32_t replicas)
{
    c.partition_count = partitions;
    c.replicas = replicas;
    return judge(&r->eval_input, &c).decision == DECISION_REFUSED;
}

/* A new topic is judged by the brokers' default counts, but gets the controller's, which only a
 * creation reveals. So where another count would be refused, the one that was judged is sent. */
static void write_default_counts(struct guarded_request *r, size_t i)
{
    const struct change *c = &r->matters[i].change;
    struct admin_part *asked = r->docket.items[i].part;
    int32_t partitions = r->eval_input.live->cluster.default_partitions;
    int32_t replicas = r->eval_input.live->cluster.default_replicas;
    if (c->partition_count == CLUSTER_DEFAULT && partitions > 0 &&
        is_refused_with(r, *c, partitions > 1 ? 1 : 2, c->replicas)) {
        asked->count = partitions;
        r->is_rewritten = true;
    }
    if (c->replicas == CLUSTER_DEFAULT && replicas > 1 &&
        is_refused_with(r, *c, c->partition_count, 1)) {
        asked->replication_factor = replicas;
        r->is_rewritten = true;
    }
}

static void judge_item_state(struct guarded_request *r, size_t i)
{
    struct item_state *m = &r->matters[i];
    struct eval_input eval_input = r->eval_input;
    bool is_lead = r->docket.items[i].first == &r->docket.items[i];
    if (!is_lead && m->change.resource.kind != RESOURCE_TOPIC) {
        /* The broker will refuse it, and judging a default takes a pass over every topic. */
        eval_input.live = eval_input.recorded = NULL;
        eval_input.no_facts = named_twice;
    }
    m->verdict = judge(&eval_input, &m->change);
    if (r->change_txn.ok && is_lead) {
        m->use_count = permit_approve(&m->verdict, &m->change, r->change_txn.approvals,
                                      r->change_txn.approval_count, r->arena, &m->uses);
    }
    if (m->verdict.decision != DECISION_REFUSED) {
        eval_input_expose(&r->eval_input, &m->change);
    }
    if (m->verdict.decision != DECISION_REFUSED && m->change.kind == CHANGE_CREATE_TOPIC &&
        eval_input.live != NULL) {
        write_default_counts(r, i);
    }
}

/* The broker denies a reassignment as a whole, and holdfast by the partition. That form must not
 * tell a stranger how many replicas a partition has, so it does not depend on the verdict. */
static bool needs_right(const struct guarded_request *r, const struct item_state *m)
{
    if (m->verdict.decision == DECISION_REFUSED || m->use_count > 0) {
        return true;
    }
    if (!m->guarded || m->change.kind != CHANGE_REASSIGN) {
        return false;
    }
    struct eval_input blind = r->eval_input;
    blind.live = blind.recorded = NULL;
    return judge(&blind, &m->change).decision == DECISION_REFUSED;
}

static bool is_known_topic(const struct guarded_request *r, const struct item_state *m)
{
    if (r->eval_input.live == NULL) {
        return false;
    }
    const struct topic_facts *recorded = view_find(r->eval_input.recorded, m->change.resource.name);
    return view_find(r->eval_input.live, m->change.resource.name) != NULL ||
           (recorded != NULL && !recorded->gone);
}

void guarded_request_judge(struct guarded_request *r)
{
    static const enum resource_kind order[] = {RESOURCE_CLUSTER, RESOURCE_BROKER, RESOURCE_TOPIC,
                                               RESOURCE_GROUP};
    struct request_items *d = &r->docket;
    for (size_t k = 0; k < COUNT_OF(order); k++) {
        for (size_t i = 0; i < d->count; i++) {
            const struct item_state *m = &r->matters[i];
            if (m->guarded && !m->settled && m->change.resource.kind == order[k]) {
                judge_item_state(r, i);
            }
        }
    }

    const char **names = arena_array(r->arena, d->count, sizeof *names);
    bool *exists = arena_array(r->arena, d->count, sizeof *exists);
    bool any = false;
    for (size_t i = 0; i < d->count; i++) {
        const struct item_state *m = &r->matters[i];
        exists[i] = m->change.kind == CHANGE_CREATE_TOPIC && is_known_topic(r, m);
        bool stopped = m->verdict.decision == DECISION_REFUSED;
        names[i] = m->change.resource.name;
        d->items[i].selected = false;
        if (m->change.name_unknown && stopped && r->change_txn.ok) {
            request_items_reject(&d->items[i], ERROR_UNKNOWN_TOPIC_ID, SLICE_NULL);
        } else if (!m->change.name_unknown && !m->settled && needs_right(r, m)) {
            d->items[i].first->selected = any = true;
        }
    }
    if (!any) {
        on_rights_known(r);
        return;
    }
    r->rights = (struct authz_question){r->exchange,     d, names,           r->route->right,
                                        on_rights_known, r, .exists = exists};
    authz_ask(&r->rights);
}

static void on_opened(struct task *task)
{
    struct guarded_request *r = guarded_request_of(task);
    take_facts(r);
    guarded_request_resolve(r);
}

void guarded_request_hear(struct guarded_request *r)
{
    r->heard = true;
    r->change_txn.creates_topics = r->docket.key == API_CREATE_TOPICS;
    r->change_txn.deletes_topics = r->docket.key == API_DELETE_TOPICS;
    r->change_txn.mailbox = request_ctx_mailbox(r->exchange);
    r->change_txn.resume = on_opened;
    ledger_open(r->guard->ledger, &r->change_txn);
}

/* The lock is taken only now, so that it is not held while this client's long Fetch waits. Where
 * clients do not log in, none is a stranger. */
static void on_turn(void *context)
{
    struct guarded_request *r = context;
    if (r->eval_input.principal != NULL) {
        guarded_request_check_at_door(r);
    } else {
        guarded_request_hear(r);
    }
}

/* False once it has ended the exchange. */
static bool read_request(struct guarded_request *r, const struct change *known)
{
    enum api_key key = request_ctx_request(r->exchange)->header.api_key;
    struct reader reader = request_ctx_reader(r->exchange);
    struct admin_part request;
    if (!admin_request_decode(&reader, key, r->version, r->arena, &request)) {
        request_ctx_abort_malformed(r->exchange, &reader);
        return false;
    }
    if (!request_items_init(&r->docket, key, &request, guarded_api_depth(r->route, &request),
                            r->arena)) {
        request_ctx_abort(r->exchange, "an admin request has more than 50,000 items");
        return false;
    }
    size_t item_bytes =
        sizeof(struct item) + sizeof(struct item_state) + sizeof(struct change_outcome);
    if (!guard_charge(r->exchange, reader.allocated_bytes + r->docket.count * item_bytes)) {
        return false;
    }
    r->matters = arena_array(r->arena, r->docket.count, sizeof *r->matters);
    if (known != NULL) {
        r->matters[0] = (struct item_state){.guarded = true, .change = *known};
        return true;
    }
    for (size_t i = 0; i < r->docket.count; i++) {
        r->matters[i].guarded =
            r->route->read(&r->docket, &r->docket.items[i], &r->matters[i].change);
    }
    return true;
}

static void begin(const struct guard *g, struct request_ctx *e, const struct guarded_api *route,
                  const struct change *known)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    struct guarded_request *r = arena_array(request_ctx_arena(e), 1, sizeof *r);
    r->guard = g;
    r->exchange = e;
    r->arena = request_ctx_arena(e);
    r->version = header->version;
    r->route = route;
    if (!read_request(r, known)) {
        return;
    }
    if (r->docket.count == 0) {
        request_ctx_pass(e);
        return;
    }
    r->eval_input = guard_court(g, e);
    r->change_txn.actor = guard_actor(request_ctx_peer(e), header->client_id, r->arena);
    if (guarded_request_list_needs(r)) {
        request_ctx_await_turn(e, on_turn, r);
    } else {
        guarded_request_judge(r);
    }
}

void guarded_request_request(const struct guard *g, struct request_ctx *e)
{
    const struct guarded_api *route = guarded_api_find(request_ctx_request(e)->header.api_key);
    CHECK(route != NULL);
    begin(g, e, route, NULL);
}

void guarded_request_commit(const struct guard *g, struct request_ctx *e,
                            const struct change *reset)
{
    static const struct guarded_api route = {.depth = DEPTH_REQUEST, .right = RIGHT_TO_READ_GROUP};
    begin(g, e, &route, reset);
}
