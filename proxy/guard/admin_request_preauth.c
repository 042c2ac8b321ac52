/*
 * Turns a stranger away before the guard lock is taken, so that it delays nobody.
 *
 * This only saves work: a request of which the broker might let any guarded item through goes on,
 * and its rights are asked for again where the verdict needs them.
 */
#include "base/wire/errors.h"
#include "proxy/guard/admin_request.h"
#include "proxy/relay/topic_index.h"

static bool is_denial(int16_t error_code)
{
    return error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
           error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
           error_code == ERROR_CLUSTER_AUTHORIZATION_FAILED || error_code == ERROR_UNKNOWN_TOPIC_ID;
}

static bool is_all_denied(const struct guarded_request *r)
{
    for (size_t i = 0; i < r->docket.count; i++) {
        if (r->matters[i].guarded && !is_denial(r->docket.items[i].first->error_code)) {
            return false;
        }
    }
    return true;
}

static void admit(struct guarded_request *r)
{
    for (size_t i = 0; i < r->docket.count; i++) {
        r->docket.items[i].error_code = ERROR_NONE;
        r->docket.items[i].error_message = SLICE_NULL;
        r->docket.items[i].row = NULL;
    }
    guarded_request_hear(r);
}

static void turn_away(struct guarded_request *r)
{
    for (size_t i = 0; i < r->docket.count; i++) {
        r->matters[i].settled = r->matters[i].denied = r->matters[i].guarded;
    }
    guarded_request_judge(r);
}

/* A right on the cluster lets a client delete any topic, and Metadata does not show it. */
static void on_cluster_right(void *review, enum probe_verdict verdict)
{
    (verdict == PROBE_DENIED ? turn_away : admit)(review);
}

static void conclude(struct guarded_request *r)
{
    if (!is_all_denied(r)) {
        admit(r);
    } else if (r->docket.key == API_DELETE_TOPICS) {
        probe_cluster_right(r->exchange, ACL_ALTER, on_cluster_right, r);
    } else {
        turn_away(r);
    }
}

static void on_ids(void *review, const struct metadata_response *answer)
{
    struct guarded_request *r = review;
    struct topic_index index = topic_index_of(answer, true, r->arena);
    for (size_t i = 0; i < r->docket.count; i++) {
        struct item *item = &r->docket.items[i];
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

static void ask_about_ids(struct guarded_request *r)
{
    struct topic_ref *topics = arena_array(r->arena, r->docket.count, sizeof *topics);
    size_t count = 0;
    for (size_t i = 0; i < r->docket.count; i++) {
        if (guarded_request_is_named_by_id(r, i)) {
            topics[count++].id = r->docket.items[i].part->id;
        }
    }
    if (count > 0) {
        probe_topics(r->exchange, topics, count, on_ids, r);
    } else {
        conclude(r);
    }
}

static void on_names(void *review)
{
    ask_about_ids(review);
}

void guarded_request_check_at_door(struct guarded_request *r)
{
    struct request_items *d = &r->docket;
    const char **names = arena_array(r->arena, d->count, sizeof *names);
    bool any = false;
    for (size_t i = 0; i < d->count; i++) {
        names[i] = r->matters[i].change.resource.name;
        d->items[i].selected = false;
        if (r->matters[i].guarded && !guarded_request_is_named_by_id(r, i)) {
            d->items[i].first->selected = any = true;
        }
    }
    if (!any) {
        ask_about_ids(r);
        return;
    }
    r->rights =
        (struct authz_question){r->exchange, d, names, r->route->right, on_names, .context = r};
    authz_ask(&r->rights);
}
