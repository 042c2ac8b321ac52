/* What the guard must find out before it can evaluate an admin request's changes. */
#include "base/wire/api_versions.h"
#include "base/wire/errors.h"
#include "policy/edits.h"
#include "policy/effective_rule.h"
#include "policy/format.h"
#include "proxy/guard/admin_request.h"

enum {
    LISTING_TIMEOUT_MS = 10000,
};

static void ask_for_reassignments(struct guarded_request *r);
static void on_reassignments(void *context, const struct slice *body);
static void on_in_sync(void *context, const struct metadata_response *response);
static void ask_for_features(struct guarded_request *r);
static void on_features(void *context, const struct slice *body);

bool guarded_request_is_named_by_id(const struct guarded_request *r, size_t i)
{
    return r->list.key == API_DELETE_TOPICS && r->list.items[i].part->name.data == NULL;
}

static void name_topics(struct guarded_request *r)
{
    for (size_t i = 0; i < r->list.count; i++) {
        if (!guarded_request_is_named_by_id(r, i)) {
            continue;
        }
        const char *name = ledger_peek_name(r->guard->ledger, r->list.items[i].part->id, r->arena);
        r->states[i].change.name_unknown = name == NULL;
        if (name != NULL) {
            r->states[i].change.resource.name = name;
        }
    }
}

static bool has_node(struct int32_list nodes, int32_t node_id)
{
    for (size_t i = 0; i < int32_list_count(nodes); i++) {
        if (int32_list_at(nodes, i) == node_id) {
            return true;
        }
    }
    return false;
}

static void count_in_sync(struct change *c, const struct metadata_topic *topic,
                          struct int32_list adding)
{
    for (size_t i = 0; topic != NULL && i < topic->partition_count; i++) {
        const struct metadata_partition *p = &topic->partitions[i];
        if (p->partition_index != c->partition) {
            continue;
        }
        c->in_sync = c->in_sync_kept = (int32_t)int32_list_count(p->isr_nodes);
        for (size_t k = 0; k < int32_list_count(p->isr_nodes); k++) {
            c->in_sync_kept -= has_node(adding, int32_list_at(p->isr_nodes, k)) ? 1 : 0;
        }
    }
}

/* SUBTRACT reports success but takes nothing from a list that was stored with spaces in it, which
 * no look-up shows. So the broker is sent the list that should remain. */
static void spell_out_subtraction(struct guarded_request *r, size_t i)
{
    struct change *c = &r->states[i].change;
    struct effective_rule effective =
        effective_rule_find(r->eval_input.policy, c->resource.kind, slice_of(c->resource.name),
                            r->eval_input.principal);
    size_t at = 0;
    int64_t rest = 0;
    if (effective.observe || !edits_find_subtraction(c, r->eval_input.live, &at, &rest)) {
        return;
    }
    struct config_edit *edits = arena_array(r->arena, c->edit_count, sizeof *edits);
    memcpy(edits, c->edits, c->edit_count * sizeof *edits);
    edits[at].operation = EDIT_SET;
    edits[at].value = slice_of(format_value(r->arena, SETTING_CLEANUP_POLICY, rest));
    c->edits = edits;

    struct admin_part *sent = &r->list.items[i].part->configs.parts[at];
    sent->config_operation = EDIT_SET;
    sent->value = edits[at].value;
    r->is_rewritten = true;
}

bool guarded_request_list_needs(struct guarded_request *r)
{
    struct change_txn *txn = &r->change_txn;
    const char **topics = arena_array(r->arena, r->list.count, sizeof *topics);
    struct uuid *ids = arena_array(r->arena, r->list.count, sizeof *ids);
    txn->topics = topics;
    txn->topic_ids = ids;
    txn->needs_no_facts = true;

    bool needs_approvals = false;
    for (size_t i = 0; i < r->list.count; i++) {
        const struct change *c = &r->states[i].change;
        if (!r->states[i].guarded) {
            continue;
        }
        if (!change_needs_facts(&r->eval_input, c)) {
            needs_approvals |= evaluate_change(&r->eval_input, c).decision >= DECISION_OBSERVED;
            continue;
        }
        txn->needs_no_facts = false;
        txn->needs_offsets |= c->kind == CHANGE_DELETE_TOPIC || c->kind == CHANGE_DELETE_RECORDS;
        txn->needs_cluster |= change_is_of_config(c) || c->kind == CHANGE_CREATE_TOPIC;
        if (c->resource.kind != RESOURCE_TOPIC) {
            txn->all_topics = true;
        } else if (guarded_request_is_named_by_id(r, i)) {
            ids[txn->topic_id_count++] = r->list.items[i].part->id;
        } else if (txn->topic_count == 0 ||
                   strcmp(topics[txn->topic_count - 1], c->resource.name) != 0) {
            topics[txn->topic_count++] = c->resource.name;
        }
    }
    return needs_approvals || !txn->needs_no_facts;
}

void guarded_request_resolve(struct guarded_request *r)
{
    name_topics(r);
    bool needs_features = false;
    for (size_t i = 0; r->change_txn.ok && i < r->list.count; i++) {
        if (r->states[i].guarded && r->list.items[i].first == &r->list.items[i]) {
            spell_out_subtraction(r, i);
            needs_features |= change_may_clear_elr(&r->eval_input, &r->states[i].change);
        }
    }
    if (r->change_txn.ok && r->list.key == API_ALTER_PARTITION_REASSIGNMENTS) {
        ask_for_reassignments(r);
    } else if (needs_features) {
        ask_for_features(r);
    } else {
        guarded_request_evaluate(r);
    }
}

/* While a partition moves, Metadata lists its old and its new replicas together. */
static void ask_for_reassignments(struct guarded_request *r)
{
    struct admin_part request = {.timeout_ms = LISTING_TIMEOUT_MS, .items = r->list.request.items};
    struct buffer body = {0};
    admin_request_encode(&request, API_LIST_PARTITION_REASSIGNMENTS, 0, &body);
    request_ctx_probe(r->ctx, API_LIST_PARTITION_REASSIGNMENTS, 0, request_ctx_keep(r->ctx, &body),
                      on_reassignments, r);
}

/* A cancellation drops the replicas that are being added, so it matters which are in sync. */
static void on_reassignments(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    bool answered = request_items_read_response(list, API_LIST_PARTITION_REASSIGNMENTS, 0, body) &&
                    list->response.error_code == ERROR_NONE;
    struct topic_ref *topics = arena_array(r->arena, list->count, sizeof *topics);
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        const struct admin_part *row = list->items[i].first->row;
        struct change *c = &r->states[i].change;
        int32_t adding = row != NULL ? (int32_t)int32_list_count(row->adding_replicas) : 0;
        c->moving_from = row != NULL ? (int32_t)int32_list_count(row->replicas) - adding : 0;
        if (c->cancels && (adding > 0 || !answered)) {
            c->in_sync = IN_SYNC_UNKNOWN;
        }
        struct slice name = list->items[i].entry->name;
        if (c->cancels && adding > 0 &&
            (count == 0 || !slice_equal(topics[count - 1].name, name))) {
            topics[count++].name = name;
        }
    }
    if (count > 0) {
        probe_topics(r->ctx, topics, count, on_in_sync, r);
    } else {
        guarded_request_evaluate(r);
    }
}

static void on_in_sync(void *context, const struct metadata_response *response)
{
    struct guarded_request *r = context;
    struct topic_index index = topic_index_of(response, false, r->arena);
    for (size_t i = 0; i < r->list.count; i++) {
        const struct item *item = &r->list.items[i];
        struct change *c = &r->states[i].change;
        if (c->in_sync == IN_SYNC_UNKNOWN && item->first->row != NULL) {
            count_in_sync(c,
                          topic_index_find(&index, (struct topic_ref){.name = item->entry->name}),
                          item->first->row->adding_replicas);
        }
    }
    guarded_request_evaluate(r);
}

static void ask_for_features(struct guarded_request *r)
{
    struct buffer body = {0};
    api_versions_request_encode(&body);
    request_ctx_probe(r->ctx, API_API_VERSIONS, API_VERSIONS_FEATURES_VERSION,
                      request_ctx_keep(r->ctx, &body), on_features, r);
}

static void on_features(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    r->eval_input.lacks_elr = body != NULL && !api_versions_has_feature(*body, FEATURE_ELR);
    guarded_request_evaluate(r);
}
