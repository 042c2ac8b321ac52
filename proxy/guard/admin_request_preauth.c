/*
 * Denies an unauthorised client before the guard lock is taken, so that it delays nobody.
 *
 * This only saves work: a request of which the broker might let any guarded item through goes on,
 * and its rights are asked for again where the verdict needs them.
 */
#include "base/wire/errors.h"
#include "proxy/guard/admin_request.h"

static void ask_about_ids(void *context);
static void on_ids(void *context, const struct metadata_response *response);
static void conclude(struct guarded_request *r);
static void on_cluster_right(void *context, enum probe_verdict verdict);
static void admit(struct guarded_request *r);
static void deny_all(struct guarded_request *r);

static bool is_denial(int16_t error_code)
{
    return error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
           error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
           error_code == ERROR_CLUSTER_AUTHORIZATION_FAILED || error_code == ERROR_UNKNOWN_TOPIC_ID;
}

static bool is_all_denied(const struct guarded_request *r)
{
    for (size_t i = 0; i < r->list.count; i++) {
        if (r->states[i].guarded && !is_denial(r->list.items[i].first->error_code)) {
            return false;
        }
    }
    return true;
}

void guarded_request_preauthorize(struct guarded_request *r)
{
    struct request_items *list = &r->list;
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].selected = false;
        if (r->states[i].guarded && !guarded_request_is_named_by_id(r, i)) {
            list->items[i].first->selected = true;
        }
    }
    authz_ask(r, ask_about_ids);
}

static void ask_about_ids(void *context)
{
    struct guarded_request *r = context;
    struct topic_ref *topics = arena_array(r->arena, r->list.count, sizeof *topics);
    size_t count = 0;
    for (size_t i = 0; i < r->list.count; i++) {
        if (guarded_request_is_named_by_id(r, i)) {
            topics[count++].id = r->list.items[i].part->id;
        }
    }
    if (count > 0) {
        probe_topics(r->ctx, topics, count, on_ids, r);
    } else {
        conclude(r);
    }
}

static void on_ids(void *context, const struct metadata_response *response)
{
    struct guarded_request *r = context;
    struct topic_index index = topic_index_of(response, true, r->arena);
    for (size_t i = 0; i < r->list.count; i++) {
        struct item *item = &r->list.items[i];
        const struct metadata_topic *topic =
            guarded_request_is_named_by_id(r, i)
                ? topic_index_find(&index, (struct topic_ref){.id = item->part->id})
                : NULL;
        /* The ledger may know of a new topic before this broker does. */
        if (topic != NULL &&
            (topic->error_code != ERROR_UNKNOWN_TOPIC_ID ||
             ledger_peek_name(r->guard->ledger, item->part->id, r->arena) == NULL)) {
            authz_check_deletion(item, topic);
        }
    }
    conclude(r);
}

static void conclude(struct guarded_request *r)
{
    if (!is_all_denied(r)) {
        admit(r);
    } else if (r->list.key == API_DELETE_TOPICS) {
        probe_cluster_right(r->ctx, ACL_ALTER, on_cluster_right, r);
    } else {
        deny_all(r);
    }
}

/* A right on the cluster lets a client delete any topic, and Metadata does not show it. */
static void on_cluster_right(void *context, enum probe_verdict verdict)
{
    (verdict == PROBE_DENIED ? deny_all : admit)(context);
}

static void admit(struct guarded_request *r)
{
    for (size_t i = 0; i < r->list.count; i++) {
        r->list.items[i].error_code = ERROR_NONE;
        r->list.items[i].error_message = SLICE_NULL;
        r->list.items[i].row = NULL;
    }
    guarded_request_open_txn(r);
}

static void deny_all(struct guarded_request *r)
{
    for (size_t i = 0; i < r->list.count; i++) {
        r->states[i].settled = r->states[i].denied = r->states[i].guarded;
    }
    guarded_request_evaluate(r);
}
