/* What a review must find out before its changes can be judged. */
#include "proxy/guard/review.h"
#include "proxy/wire/errors.h"

enum {
    LISTING_TIMEOUT_MS = 10000,
};

bool review_is_named_by_id(const struct review *r, size_t i)
{
    return r->docket.key == API_DELETE_TOPICS && r->docket.items[i].part->name.data == NULL;
}

bool review_list_needs(struct review *r)
{
    struct hearing *h = &r->hearing;
    const char **topics = arena_array(r->arena, r->docket.count, sizeof *topics);
    struct uuid *ids = arena_array(r->arena, r->docket.count, sizeof *ids);
    h->topics = topics;
    h->topic_ids = ids;
    h->needs_no_facts = true;

    bool needs_approvals = false;
    for (size_t i = 0; i < r->docket.count; i++) {
        const struct change *c = &r->matters[i].change;
        if (!r->matters[i].guarded) {
            continue;
        }
        if (!change_needs_facts(&r->court, c)) {
            needs_approvals |= judge(&r->court, c).decision >= DECISION_OBSERVED;
            continue;
        }
        h->needs_no_facts = false;
        h->needs_offsets |= c->kind == CHANGE_DELETE_TOPIC || c->kind == CHANGE_DELETE_RECORDS;
        h->needs_cluster |= change_is_of_config(c) || c->kind == CHANGE_CREATE_TOPIC;
        if (c->resource.kind != RESOURCE_TOPIC) {
            h->all_topics = true;
        } else if (review_is_named_by_id(r, i)) {
            ids[h->topic_id_count++] = r->docket.items[i].part->id;
        } else if (h->topic_count == 0 ||
                   strcmp(topics[h->topic_count - 1], c->resource.name) != 0) {
            topics[h->topic_count++] = c->resource.name;
        }
    }
    return needs_approvals || !h->needs_no_facts;
}

static void name_topics(struct review *r)
{
    for (size_t i = 0; i < r->docket.count; i++) {
        if (!review_is_named_by_id(r, i)) {
            continue;
        }
        const char *name =
            ledger_peek_name(r->guard->ledger, r->docket.items[i].part->id, r->arena);
        r->matters[i].change.name_unknown = name == NULL;
        if (name != NULL) {
            r->matters[i].change.resource.name = name;
        }
    }
}

static void on_reassignments(void *context, const struct slice *body)
{
    struct review *r = context;
    bool answered = docket_read_answer(&r->docket, API_LIST_PARTITION_REASSIGNMENTS, 0, body);
    for (size_t i = 0; answered && i < r->docket.count; i++) {
        const struct admin_part *row = r->docket.items[i].lead->row;
        if (row != NULL) {
            r->matters[i].change.moving_from =
                (int32_t)int32_list_count(row->brokers) - (int32_t)int32_list_count(row->adding);
        }
    }
    review_judge(r);
}

/* While a partition moves, Metadata lists its old and its new replicas together. */
static void ask_for_reassignments(struct review *r)
{
    struct admin_part request = {.timeout_ms = LISTING_TIMEOUT_MS,
                                 .items = r->docket.request.items};
    struct buffer body = {0};
    admin_request_encode(&request, API_LIST_PARTITION_REASSIGNMENTS, 0, &body);
    exchange_probe(r->exchange, API_LIST_PARTITION_REASSIGNMENTS, 0,
                   exchange_keep(r->exchange, &body), on_reassignments, r);
}

void review_resolve(struct review *r)
{
    name_topics(r);
    if (r->hearing.ok && r->docket.key == API_ALTER_PARTITION_REASSIGNMENTS) {
        ask_for_reassignments(r);
    } else {
        review_judge(r);
    }
}
