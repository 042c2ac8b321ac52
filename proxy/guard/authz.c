/*
 * Asks the broker whether it would let this client do what some items of a request ask.
 *
 * An item that it would not is rejected with the broker's own error. So a client learns nothing
 * from a refusal, and spends no approval, unless it could have made the change.
 * Kafka before 2.3 reports no rights. There a client is told of a refusal if it may describe what
 * the refusal is about, and the broker alone stops a change that is approved.
 *
 * Invariants  No probe holds the change itself, since some brokers ignore `validate_only`. Each
 *             one is harmless if it is carried out.
 */
#include "base/wire/describe_groups.h"
#include "base/wire/errors.h"
#include "proxy/guard/admin_request.h"

static void ask_about_topics(struct guarded_request *r, probe_topics_fn *done);
static void on_topics(void *context, const struct metadata_response *response);
static void on_new_topics(void *context, const struct metadata_response *response);
static void send_dry_run(struct guarded_request *r);
static void on_dry_run(void *context, const struct slice *body);
static void on_cluster(void *context, enum probe_verdict verdict);
static void ask_about_groups(struct guarded_request *r);
static void on_groups(void *context, const struct slice *body);

static bool is_asked(const struct item *item)
{
    return item->first == item && item->selected;
}

static void deny_unanswered(struct item *item)
{
    request_items_reject(item, ERROR_POLICY_VIOLATION,
                         slice_of("holdfast did not pass this change on: the broker did not say "
                                  "whether this client may make it"));
}

/* Kafka checks the right before the counts. */
static bool is_about_the_dry_run(int64_t error_code)
{
    return error_code == ERROR_INVALID_PARTITIONS || error_code == ERROR_INVALID_REPLICATION_FACTOR;
}

static const struct metadata_topic *topic_of(const struct guarded_request *r, size_t i)
{
    return topic_index_find(
        &r->authz.topics, (struct topic_ref){.name = slice_of(r->states[i].change.resource.name)});
}

/* Kafka before 2.3 looks at a new topic's counts before it looks for the topic. */
static bool exists_unreported(const struct guarded_request *r, size_t i)
{
    const struct metadata_topic *topic = r->authz.topics.count > 0 ? topic_of(r, i) : NULL;
    return topic != NULL && topic->error_code == ERROR_NONE && !topic_reports_operations(topic);
}

/* An AlterConfigs with no entries would erase a configuration, so the incremental form stands in
 * for it. A broker that lacks that form is asked for the values, which are all that a refusal
 * reveals. */
static void choose_dry_run(struct guarded_request *r)
{
    const struct request_ctx *ctx = r->ctx;
    r->authz.dry_run_key = r->list.key;
    r->authz.dry_run_version = request_ctx_request(ctx)->header.version;
    if (r->authz.dry_run_key == API_ALTER_CONFIGS &&
        probe_broker_lacks(ctx, API_INCREMENTAL_ALTER_CONFIGS)) {
        r->authz.dry_run_key = API_DESCRIBE_CONFIGS;
        r->authz.dry_run_version = 0;
    } else if (r->authz.dry_run_key == API_ALTER_CONFIGS) {
        r->authz.dry_run_key = API_INCREMENTAL_ALTER_CONFIGS;
        r->authz.dry_run_version = 0;
    }
}

void authz_check_deletion(struct item *item, const struct metadata_topic *topic)
{
    int16_t error_code = topic_error_before_refusal(topic, ACL_DELETE);
    if (error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        /* The broker's own words, or they would show that a hidden topic exists. */
        request_items_reject(item, error_code, slice_of("Topic authorization failed."));
    } else if (error_code == ERROR_UNKNOWN_TOPIC_ID) {
        request_items_reject(item, error_code,
                             slice_of("This server does not host this topic ID."));
    } else if (error_code != ERROR_NONE) {
        request_items_reject(item, error_code, SLICE_NULL);
    }
}

void authz_ask(struct guarded_request *r, request_ctx_event_fn *done)
{
    bool any = false;
    for (size_t i = 0; i < r->list.count; i++) {
        any |= r->list.items[i].selected;
    }
    if (!any) {
        done(r);
        return;
    }
    r->authz = (struct authz_state){.done = done};
    switch (r->api->right) {
    case RIGHT_BY_VALIDATING:
        if (r->list.key == API_CREATE_TOPICS) {
            ask_about_topics(r, on_new_topics);
        } else {
            send_dry_run(r);
        }
        break;
    case RIGHT_TO_DELETE_TOPIC:
        ask_about_topics(r, on_topics);
        break;
    case RIGHT_TO_ALTER_CLUSTER:
        probe_cluster_right(r->ctx, ACL_ALTER, on_cluster, r);
        break;
    default:
        ask_about_groups(r);
    }
}

static void ask_about_topics(struct guarded_request *r, probe_topics_fn *done)
{
    struct request_items *list = &r->list;
    struct topic_ref *topics = arena_array(list->arena, list->count, sizeof *topics);
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (is_asked(&list->items[i]) &&
            (count == 0 || !slice_is(topics[count - 1].name, r->states[i].change.resource.name))) {
            topics[count++].name = slice_of(r->states[i].change.resource.name);
        }
    }
    probe_topics(r->ctx, topics, count, done, r);
}

static void on_topics(void *context, const struct metadata_response *response)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    r->authz.topics = topic_index_of(response, false, list->arena);
    for (size_t i = 0; i < list->count; i++) {
        struct item *item = &list->items[i];
        if (!is_asked(item)) {
            continue;
        }
        const struct metadata_topic *topic = topic_of(r, i);
        if (topic == NULL) {
            deny_unanswered(item);
        } else {
            authz_check_deletion(item, topic);
        }
    }
    r->authz.done(r);
}

/* Only a broker that enforces rights, or has the topic already, is sent a dry run creation: one
 * that checks nothing might make a topic with no partitions. */
static void on_new_topics(void *context, const struct metadata_response *response)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    int16_t version = request_ctx_broker_version(r->ctx, API_METADATA);
    bool could_report = version < 0 || version >= METADATA_OPERATIONS_VERSION;
    r->authz.topics = topic_index_of(response, false, list->arena);
    for (size_t i = 0; i < list->count; i++) {
        const struct metadata_topic *topic = is_asked(&list->items[i]) ? topic_of(r, i) : NULL;
        if (topic != NULL && topic->error_code == ERROR_UNKNOWN_TOPIC_OR_PARTITION &&
            !r->states[i].is_known_topic &&
            (topic_reports_operations(topic)
                 ? acl_allows(topic->topic_authorized_operations, ACL_CREATE)
                 : could_report)) {
            list->items[i].selected = false;
        }
    }
    send_dry_run(r);
}

/* A dry run request names each resource, and asks for nothing that could be done to it: no edits,
 * no partitions and no replicas. */
static void send_dry_run(struct guarded_request *r)
{
    struct request_items *list = &r->list;
    struct admin_part request = {.validate_only = true, .timeout_ms = list->request.timeout_ms};
    request.items.parts = arena_array(list->arena, list->count, sizeof request);
    for (const struct item *item = list->items; item < list->items + list->count; item++) {
        if (item->first->selected) {
            request.items.parts[request.items.count++] = (struct admin_part){
                .name = item->entry->name, .resource_type = item->entry->resource_type};
        }
    }
    if (request.items.count == 0) {
        r->authz.done(r);
        return;
    }
    choose_dry_run(r);
    struct buffer body = {0};
    admin_request_encode(&request, r->authz.dry_run_key, r->authz.dry_run_version, &body);
    request_ctx_probe(r->ctx, r->authz.dry_run_key, r->authz.dry_run_version,
                      request_ctx_keep(r->ctx, &body), on_dry_run, r);
}

static void on_dry_run(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    bool answered =
        request_items_read_response(list, r->authz.dry_run_key, r->authz.dry_run_version, body);
    for (size_t i = 0; i < list->count; i++) {
        struct item *item = &list->items[i];
        if (!is_asked(item)) {
            continue;
        }
        if (!answered || item->row == NULL) {
            deny_unanswered(item);
        } else if (item->row->error_code != ERROR_NONE &&
                   !is_about_the_dry_run(item->row->error_code)) {
            request_items_reject(item, (int16_t)item->row->error_code, item->row->error_message);
        } else if (exists_unreported(r, i)) {
            request_items_reject(item, ERROR_TOPIC_ALREADY_EXISTS, SLICE_NULL);
        }
    }
    r->authz.done(r);
}

static void on_cluster(void *context, enum probe_verdict verdict)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    for (struct item *item = list->items; item < list->items + list->count; item++) {
        if (is_asked(item) && verdict == PROBE_DENIED) {
            request_items_reject(item, ERROR_CLUSTER_AUTHORIZATION_FAILED, SLICE_NULL);
        } else if (is_asked(item) && verdict == PROBE_UNANSWERED) {
            deny_unanswered(item);
        }
    }
    r->authz.done(r);
}

static void ask_about_groups(struct guarded_request *r)
{
    struct request_items *list = &r->list;
    struct admin_part request = {.include_authorized_operations = true};
    request.items.parts = arena_array(list->arena, list->count, sizeof request);
    for (const struct item *item = list->items; item < list->items + list->count; item++) {
        if (is_asked(item)) {
            request.items.parts[request.items.count++].name = item->entry->name;
        }
    }
    struct buffer body = {0};
    admin_request_encode(&request, API_DESCRIBE_GROUPS, probe_groups_version(r->ctx), &body);
    request_ctx_probe(r->ctx, API_DESCRIBE_GROUPS, probe_groups_version(r->ctx),
                      request_ctx_keep(r->ctx, &body), on_groups, r);
}

static void on_groups(void *context, const struct slice *body)
{
    struct guarded_request *r = context;
    struct request_items *list = &r->list;
    int16_t version = probe_groups_version(r->ctx);
    bool reports_rights = version >= DESCRIBE_GROUPS_OPERATIONS_VERSION;
    bool answered = request_items_read_response(list, API_DESCRIBE_GROUPS, version, body);
    enum acl_operation needed = r->api->right == RIGHT_TO_READ_GROUP ? ACL_READ : ACL_DELETE;
    for (struct item *item = list->items; item < list->items + list->count; item++) {
        if (!is_asked(item)) {
            continue;
        }
        const struct admin_part *row = item->row;
        if (list->depth == DEPTH_REQUEST) {
            row = list->response.items.count == 1 ? list->response.items.parts : NULL;
        }
        if (!answered || row == NULL) {
            deny_unanswered(item);
        } else if (row->error_code != ERROR_NONE) {
            request_items_reject(item, (int16_t)row->error_code, SLICE_NULL);
        } else if (reports_rights && !acl_allows((int32_t)row->authorized_operations, needed)) {
            request_items_reject(item, ERROR_GROUP_AUTHORIZATION_FAILED, SLICE_NULL);
        }
    }
    r->authz.done(r);
}
