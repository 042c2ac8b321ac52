#include "proxy/guard/dead_letter_topics.h"

#include "base/topic_name.h"
#include "base/wire/errors.h"
#include "base/wire/request_items.h"
#include "proxy/guard/guard_internal.h"
#include "proxy/relay/authz_probe.h"
#include "shadow/runner/dead_letter_topic.h"

enum {
    CREATE_TOPICS_VERSION = 2, /* the oldest that Kafka 4 has */
    CREATE_TIMEOUT_MS = 5000,
};

/* The first rule that sends its dead letters to this topic, or NULL. */
static const struct queue_rule *rule_naming(const struct queue_settings *queues, struct slice name)
{
    for (size_t i = 0; i <= queues->rule_count; i++) {
        const struct queue_rule *rule =
            i < queues->rule_count ? &queues->rules[i] : &queues->defaults;
        if (rule->dead_letter_topic != NULL && slice_is(name, rule->dead_letter_topic)) {
            return rule;
        }
    }
    return NULL;
}

static bool has_suffix(struct slice name)
{
    return name.size > strlen(DLQ_SUFFIX) && slice_ends_with(name, slice_of(DLQ_SUFFIX));
}

bool dead_letter_topics_has(const struct settings *settings, struct slice name)
{
    const struct queue_settings *queues = &settings->queues;
    bool serves_queues = queues->lane_suffix != NULL || queues->share != SHARE_RELAY;
    return serves_queues && (has_suffix(name) || rule_naming(queues, name) != NULL) &&
           topic_name_is_valid(name);
}

/* `configs`, and those of `settings` that it does not name. */
static struct admin_list with_settings(struct admin_list configs, const struct property *settings,
                                       struct arena *arena)
{
    struct admin_list all = {
        arena_array(arena, configs.count + DLQ_TOPIC_SETTINGS_MAX, sizeof *all.parts), 0};
    for (; all.count < configs.count; all.count++) {
        all.parts[all.count] = configs.parts[all.count];
    }
    for (; settings->name != NULL; settings++) {
        bool is_given = false;
        for (size_t i = 0; i < configs.count; i++) {
            is_given |= slice_is(configs.parts[i].name, settings->name);
        }
        if (!is_given) {
            all.parts[all.count++] = (struct admin_part){.name = slice_of(settings->name),
                                                         .value = slice_of(settings->value)};
        }
    }
    return all;
}

/* CreateTopics. */

struct amended_creation {
    struct request_ctx *ctx;
    int16_t version;
    struct request_items list;
    struct admin_list *given; /* each item's configs, as the client sent them */
};

static bool is_amended(const struct amended_creation *a, size_t i)
{
    return a->list.items[i].part->configs.count > a->given[i].count;
}

/* A cluster's create policy may limit retention. The guard's own refusals are final. */
static bool refuses_settings(const struct admin_part *row)
{
    return row != NULL &&
           (row->error_code == ERROR_POLICY_VIOLATION || row->error_code == ERROR_INVALID_CONFIG) &&
           !slice_starts_with(row->error_message, slice_of("holdfast "));
}

static void forward_selected(struct amended_creation *a, request_ctx_response_fn *done)
{
    struct buffer body = {0};
    request_items_encode(&a->list, a->version, a->list.request.validate_only != 0, &body);
    request_ctx_forward(a->ctx, request_ctx_keep(a->ctx, &body), done, a);
}

/* False once it has ended the request. */
static bool read_rows(struct amended_creation *a, const struct slice *body)
{
    if (!request_items_read_response(&a->list, API_CREATE_TOPICS, a->version, body)) {
        request_ctx_abort(a->ctx, "the broker's response to CreateTopics was lost or malformed");
        return false;
    }
    return true;
}

static void on_created_as_given(void *context, const struct slice *body)
{
    struct amended_creation *a = context;
    struct request_items *list = &a->list;
    const struct admin_part **first =
        arena_array(list->arena, list->count, sizeof(struct admin_part *));
    for (size_t i = 0; i < list->count; i++) {
        first[i] = list->items[i].row;
    }
    if (!read_rows(a, body)) {
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        list->items[i].row = list->items[i].row != NULL ? list->items[i].row : first[i];
    }
    struct buffer merged = {0};
    request_items_encode_response(list, a->version, &merged);
    request_ctx_respond(a->ctx, request_ctx_keep(a->ctx, &merged));
}

static void on_created_amended(void *context, const struct slice *body)
{
    struct amended_creation *a = context;
    if (!read_rows(a, body)) {
        return;
    }
    bool tries_again = false;
    for (size_t i = 0; i < a->list.count; i++) {
        struct item *item = &a->list.items[i];
        item->selected = is_amended(a, i) && refuses_settings(item->row);
        item->part->configs = a->given[i];
        tries_again |= item->selected;
    }
    if (tries_again) {
        forward_selected(a, on_created_as_given);
    } else {
        request_ctx_respond(a->ctx, *body);
    }
}

/* A request that is malformed or too large is the guard's to refuse. */
static void on_request(void *context, struct request_ctx *ctx)
{
    (void)context;
    const struct request_header *header = &request_ctx_request(ctx)->header;
    if (header->api_key != API_CREATE_TOPICS) {
        request_ctx_pass(ctx);
        return;
    }
    struct arena scratch = {0};
    struct reader r = request_ctx_reader(ctx);
    struct admin_part request;
    bool has_any = false;
    if (admin_request_decode(&r, API_CREATE_TOPICS, header->version, &scratch, &request) &&
        request.items.count <= REQUEST_ITEMS_MAX) {
        for (size_t i = 0; i < request.items.count && !has_any; i++) {
            has_any =
                dead_letter_topics_has(request_ctx_settings(ctx), request.items.parts[i].name);
        }
    }
    arena_fini(&scratch);
    if (!has_any) {
        request_ctx_pass(ctx);
        return;
    }

    struct arena *arena = request_ctx_arena(ctx);
    struct amended_creation *a = arena_array(arena, 1, sizeof *a);
    *a = (struct amended_creation){ctx, .version = header->version};
    r = request_ctx_reader(ctx);
    CHECK(admin_request_decode(&r, API_CREATE_TOPICS, a->version, arena, &request));
    CHECK(request_items_init(&a->list, API_CREATE_TOPICS, &request, DEPTH_ENTRY, arena));
    size_t item_bytes = sizeof(struct item) + DLQ_TOPIC_SETTINGS_MAX * sizeof(struct admin_part);
    if (!guard_charge(ctx, 2 * r.allocated_bytes + a->list.count * item_bytes)) {
        return;
    }
    a->given = arena_array(arena, a->list.count, sizeof *a->given);
    for (size_t i = 0; i < a->list.count; i++) {
        struct admin_part *topic = a->list.items[i].part;
        a->given[i] = topic->configs;
        if (dead_letter_topics_has(request_ctx_settings(ctx), topic->name)) {
            topic->configs = with_settings(topic->configs, dlq_topic_retention, arena);
        }
    }
    request_items_select_passing(&a->list);
    forward_selected(a, on_created_amended);
}

struct request_filter dead_letter_topics_filter(void)
{
    return (struct request_filter){.handles = API_GUARDED, .on_request = on_request};
}

/*
 * Auto-creation. CreateTopics takes the same rights, so it goes out on the client's connection and
 * the broker decides. With ZooKeeper only the controller takes that request. There, holdfast
 * creates the topic as itself once the broker has said that the client may.
 */

struct early_creation {
    struct request_ctx *ctx;
    struct runner *runner;
    struct dlq_topic_request request;
    dead_letter_topic_fn *done;
    void *context;
};

static void on_created_as_holdfast(struct dlq_topic_request *request)
{
    struct early_creation *c = CONTAINER_OF(request, struct early_creation, request);
    arena_fini(&request->arena);
    c->done(c->context, request->has_plan);
}

static void on_create_right(void *context, enum probe_verdict verdict)
{
    struct early_creation *c = context;
    if (verdict != PROBE_ALLOWED) {
        c->done(c->context, true);
        return;
    }
    c->request.creates = true;
    c->request.done = on_created_as_holdfast;
    runner_plan_dlq_topic(c->runner, &c->request);
}

static void on_topic_rights(void *context, const struct metadata_response *response)
{
    struct early_creation *c = context;
    if (response != NULL && response->topic_count == 1 &&
        acl_allows(response->topics[0].topic_authorized_operations, ACL_CREATE)) {
        on_create_right(c, PROBE_ALLOWED);
    } else {
        probe_cluster_right(c->ctx, ACL_CREATE, on_create_right, c);
    }
}

static void on_created_as_client(void *context, const struct slice *body)
{
    struct early_creation *c = context;
    struct arena *arena = request_ctx_arena(c->ctx);
    struct reader r =
        api_reader(API_CREATE_TOPICS, CREATE_TOPICS_VERSION, body != NULL ? *body : SLICE_NULL);
    struct admin_part response;
    if (!admin_response_decode(&r, API_CREATE_TOPICS, CREATE_TOPICS_VERSION, arena, &response) ||
        response.items.count != 1) {
        c->done(c->context, false);
        return;
    }
    int64_t error_code = response.items.parts[0].error_code;
    if (error_code == ERROR_NOT_CONTROLLER) {
        struct topic_ref *topic = arena_array(arena, 1, sizeof *topic);
        topic->name = slice_of(c->request.name);
        probe_topics(c->ctx, topic, 1, on_topic_rights, c);
        return;
    }
    bool lacks_brokers =
        error_code == ERROR_INVALID_REPLICATION_FACTOR && c->request.plan.replicas > 0;
    c->done(c->context, error_code != ERROR_REQUEST_TIMED_OUT && !lacks_brokers);
}

static void on_planned(struct dlq_topic_request *request)
{
    struct early_creation *c = CONTAINER_OF(request, struct early_creation, request);
    if (!request->has_plan) {
        arena_fini(&request->arena);
        c->done(c->context, false);
        return;
    }
    struct admin_part topic = {
        .name = slice_of(request->name),
        .num_partitions = 1,
        .replication_factor = request->plan.replicas,
        .configs = with_settings((struct admin_list){0}, request->plan.settings, &request->arena),
    };
    topic.assignments.parts = &topic; /* empty, and not null */
    struct buffer body = {0};
    admin_request_encode(
        &(struct admin_part){.items = {&topic, 1}, .timeout_ms = CREATE_TIMEOUT_MS},
        API_CREATE_TOPICS, CREATE_TOPICS_VERSION, &body);
    arena_fini(&request->arena);
    request_ctx_probe(c->ctx, API_CREATE_TOPICS, CREATE_TOPICS_VERSION,
                      request_ctx_keep(c->ctx, &body), on_created_as_client, c);
}

void dead_letter_topics_create(const struct guard *g, struct request_ctx *ctx, struct slice name,
                               dead_letter_topic_fn *done, void *context)
{
    struct arena *arena = request_ctx_arena(ctx);
    const struct queue_rule *rule = rule_naming(&request_ctx_settings(ctx)->queues, name);
    const char *source = rule != NULL ? rule->topic : NULL;
    if (source == NULL && has_suffix(name)) {
        source = arena_string(arena, slice_head(name, name.size - strlen(DLQ_SUFFIX)));
    }
    struct early_creation *c = arena_array(arena, 1, sizeof *c);
    *c = (struct early_creation){ctx, g->queues.runner, .done = done, .context = context};
    c->request = (struct dlq_topic_request){.name = arena_string(arena, name),
                                            .source = source,
                                            .mailbox = request_ctx_mailbox(ctx),
                                            .done = on_planned};
    runner_plan_dlq_topic(c->runner, &c->request);
}
