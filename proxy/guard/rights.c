#include "proxy/guard/rights.h"

#include "proxy/guard/parts.h"
#include "proxy/relay/topic_index.h"
#include "proxy/wire/errors.h"

enum {
    GROUP_OPERATIONS_VERSION = 3,
    /* From the next, a share group or a missing one is an error that lists no operations. */
    GROUP_ANY_KIND_VERSION = 5,
};

static bool is_asked(const struct item *item)
{
    return item->lead == item && item->selected;
}

static void deny_unanswered(struct item *item)
{
    docket_withhold(item, ERROR_POLICY_VIOLATION,
                    slice_of("holdfast did not pass this change on: the broker did not say "
                             "whether this client may make it"));
}

static int16_t validating_version(const struct rights_question *q)
{
    const struct request_header *header = &exchange_request(q->exchange)->header;
    bool cannot_validate = header->api_key == API_CREATE_TOPICS && header->version == 0;
    return cannot_validate ? 1 : header->version;
}

static void on_validated(void *context, const struct slice *body)
{
    struct rights_question *q = context;
    struct docket *d = q->docket;
    bool answered = docket_read_answer(d, d->key, validating_version(q), body);
    for (struct item *item = d->items; item < d->items + d->count; item++) {
        if (!is_asked(item)) {
            continue;
        }
        if (!answered || item->row == NULL) {
            deny_unanswered(item);
        } else if (item->row->error_code != ERROR_NONE) {
            docket_withhold(item, (int16_t)item->row->error_code, item->row->error_message);
        }
    }
    q->done(q->context);
}

static void ask_by_validating(struct rights_question *q)
{
    struct buffer body = {0};
    int16_t version = validating_version(q);
    docket_encode(q->docket, version, true, &body);
    exchange_probe(q->exchange, q->docket->key, version, exchange_keep(q->exchange, &body),
                   on_validated, q);
}

void rights_check_deletion(struct item *item, const struct metadata_topic *topic)
{
    int16_t error_code = topic_error_for(topic, ACL_DELETE);
    if (error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        /* The broker's own words, or they would show that a hidden topic exists. */
        docket_withhold(item, error_code, slice_of("Topic authorization failed."));
    } else if (error_code == ERROR_UNKNOWN_TOPIC_ID) {
        docket_withhold(item, error_code, slice_of("This server does not host this topic ID."));
    } else if (error_code != ERROR_NONE) {
        docket_withhold(item, error_code, SLICE_NULL);
    }
}

static void on_topics(void *context, const struct metadata_response *answer)
{
    struct rights_question *q = context;
    struct docket *d = q->docket;
    struct topic_index index = topic_index_of(answer, false, d->arena);
    for (size_t i = 0; i < d->count; i++) {
        struct item *item = &d->items[i];
        if (!is_asked(item)) {
            continue;
        }
        const struct metadata_topic *topic =
            topic_index_find(&index, (struct topic_ref){.name = slice_of(q->names[i])});
        if (topic == NULL) {
            deny_unanswered(item);
        } else {
            rights_check_deletion(item, topic);
        }
    }
    q->done(q->context);
}

static void ask_about_topics(struct rights_question *q)
{
    struct docket *d = q->docket;
    struct topic_ref *topics = arena_array(d->arena, d->count, sizeof *topics);
    size_t count = 0;
    for (size_t i = 0; i < d->count; i++) {
        if (is_asked(&d->items[i]) &&
            (count == 0 || !slice_is(topics[count - 1].name, q->names[i]))) {
            topics[count++].name = slice_of(q->names[i]);
        }
    }
    probe_topics(q->exchange, topics, count, on_topics, q);
}

static void on_cluster(void *context, enum probe_verdict verdict)
{
    struct rights_question *q = context;
    struct docket *d = q->docket;
    for (struct item *item = d->items; item < d->items + d->count; item++) {
        if (is_asked(item) && verdict == PROBE_DENIED) {
            docket_withhold(item, ERROR_CLUSTER_AUTHORIZATION_FAILED, SLICE_NULL);
        } else if (is_asked(item) && verdict == PROBE_UNANSWERED) {
            deny_unanswered(item);
        }
    }
    q->done(q->context);
}

static int16_t describing_version(const struct rights_question *q)
{
    int16_t newest = exchange_broker_version(q->exchange, API_DESCRIBE_GROUPS);
    return newest >= GROUP_ANY_KIND_VERSION ? GROUP_ANY_KIND_VERSION : GROUP_OPERATIONS_VERSION;
}

static void on_groups(void *context, const struct slice *body)
{
    struct rights_question *q = context;
    struct docket *d = q->docket;
    bool answered = docket_read_answer(d, API_DESCRIBE_GROUPS, describing_version(q), body);
    enum acl_operation needed = q->check == RIGHT_TO_READ_GROUP ? ACL_READ : ACL_DELETE;
    for (struct item *item = d->items; item < d->items + d->count; item++) {
        if (!is_asked(item)) {
            continue;
        }
        const struct admin_part *row = item->row;
        if (d->depth == DEPTH_REQUEST) {
            row = d->answer.items.count == 1 ? d->answer.items.parts : NULL;
        }
        if (!answered || row == NULL) {
            deny_unanswered(item);
        } else if (row->error_code != ERROR_NONE) {
            docket_withhold(item, (int16_t)row->error_code, SLICE_NULL);
        } else if (!acl_allows((int32_t)row->operations, needed)) {
            docket_withhold(item, ERROR_GROUP_AUTHORIZATION_FAILED, SLICE_NULL);
        }
    }
    q->done(q->context);
}

static void ask_about_groups(struct rights_question *q)
{
    struct docket *d = q->docket;
    struct admin_part request = {.flag = true};
    request.items.parts = arena_array(d->arena, d->count, sizeof request);
    for (const struct item *item = d->items; item < d->items + d->count; item++) {
        if (is_asked(item)) {
            request.items.parts[request.items.count++].name = item->entry->name;
        }
    }
    struct buffer body = {0};
    admin_request_encode(&request, API_DESCRIBE_GROUPS, describing_version(q), &body);
    exchange_probe(q->exchange, API_DESCRIBE_GROUPS, describing_version(q),
                   exchange_keep(q->exchange, &body), on_groups, q);
}

void rights_ask(struct rights_question *q)
{
    switch (q->check) {
    case RIGHT_BY_VALIDATING:
        ask_by_validating(q);
        break;
    case RIGHT_TO_DELETE_TOPIC:
        ask_about_topics(q);
        break;
    case RIGHT_TO_ALTER_CLUSTER:
        probe_cluster_right(q->exchange, ACL_ALTER, on_cluster, q);
        break;
    default:
        ask_about_groups(q);
    }
}
