#include "base/clock.h"
#include "proxy/queues/lanes/lanes_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    REQUEST_TOPICS_MAX = 250000
};

/* A denial is not cached. A full cache starts afresh. */
static void remember(struct topic_authz *cache, const struct resolved_name *name, bool is_real)
{
    bool is_allowed = is_real || name->error_code == ERROR_NONE;
    struct topic_right *right = topic_authz_find(cache, name->id);
    if (right == NULL && is_allowed) {
        if (cache->count == TOPIC_AUTHZ_TOPICS_MAX) {
            topic_authz_clear(cache);
        }
        right = topic_authz_add(cache, name->id);
    }
    if (right != NULL) {
        right->is_real = is_real;
        right->until_ms = is_allowed ? clock_monotonic_ms() + TOPIC_AUTHZ_ALLOWED_MS : 0;
    }
}

/* A real topic has an id of its own, so then ours names nothing. */
static void set_real(struct resolved_name *name)
{
    if (!name->was_given_by_id) {
        name->kind = NAME_ORDINARY;
    }
}

static void set_queue(struct resolved_name *name, bool may_read)
{
    name->kind = NAME_QUEUE;
    name->error_code = may_read ? ERROR_NONE : ERROR_TOPIC_AUTHORIZATION_FAILED;
}

/* The client may have learnt the id through another instance. */
static struct slice name_in_fleet(struct lanes_request *lanes_req, struct uuid id)
{
    struct fleet *fleet = lanes_req->req.frontend->fleet;
    struct slice name = fleet_topic_name(fleet, id, &lanes_req->req.arena);
    if (name.data == NULL) {
        fleet_hurry(fleet);
    }
    return slice_ends_with(name, slice_of(lanes_req->lanes->suffix)) ? name : SLICE_NULL;
}

/* All that can be told without the broker. Returns whether it must be asked. */
static bool read_name(struct lanes_request *lanes_req, struct topic_ref ref, enum resolve_mode mode,
                      struct resolved_name *name)
{
    struct slice suffix = slice_of(lanes_req->lanes->suffix);
    *name =
        (struct resolved_name){.text = ref.name, .error_code = ERROR_UNKNOWN_TOPIC_OR_PARTITION};
    if (is_queue_topic_id(ref.id)) {
        name->id = ref.id;
        name->text = topic_ids_name(lanes_req->lanes->topic_ids, ref.id, &lanes_req->req.arena);
        if (name->text.data == NULL && lanes_req->req.frontend->fleet != NULL) {
            name->text = name_in_fleet(lanes_req, ref.id);
        }
        name->was_given_by_id = true;
        name->error_code = ERROR_UNKNOWN_TOPIC_ID;
    } else if (uuid_is_zero(ref.id) && slice_ends_with(ref.name, suffix) &&
               ref.name.size > suffix.size && ref.name.size - suffix.size <= TOPIC_NAME_BYTES_MAX) {
        name->id = queue_topic_id(ref.name);
    } else {
        return false;
    }
    name->kind = NAME_ABSENT;
    if (name->text.data == NULL) {
        return false;
    }
    name->topic = slice_head(name->text, name->text.size - suffix.size);

    const struct topic_right *right =
        mode != RESOLVE_FRESH ? topic_authz_find(&lanes_req->req.conn->authz, name->id) : NULL;
    if (right == NULL || right->until_ms <= clock_monotonic_ms()) {
        return true;
    }
    if (right->is_real) {
        set_real(name);
    } else {
        set_queue(name, true);
    }
    return false;
}

static struct metadata_topic look_up(const struct topic_index *index, struct slice name)
{
    const struct metadata_topic *found = topic_index_find(index, (struct topic_ref){.name = name});
    return found != NULL ? *found
                         : (struct metadata_topic){.error_code = ERROR_UNKNOWN_TOPIC_OR_PARTITION};
}

static bool is_shown(const struct metadata_topic *topic)
{
    return topic->error_code == ERROR_NONE || topic->error_code == ERROR_LEADER_NOT_AVAILABLE;
}

/* Once for each connection. */
static void warn_of_hidden_queue(const struct queue_request *req, const struct resolved_name *name)
{
    const struct topic_right *right = topic_authz_find(&req->conn->authz, name->id);
    if (right == NULL || !right->is_real) {
        log_warn(req->frontend->env->log, "a real topic hides a queue",
                 log_slice("topic", name->text), log_slice("client", req->header->client_id),
                 log_text("remedy", "delete that topic, or set lanes.suffix"));
    }
}

static void classify(struct lanes_request *lanes_req, struct resolved_name *name,
                     const struct metadata_topic *itself, const struct metadata_topic *behind)
{
    if (is_shown(itself) && is_shown(behind)) {
        warn_of_hidden_queue(&lanes_req->req, name);
    }
    if (is_shown(itself)) {
        set_real(name);
        topic_ids_remove(lanes_req->lanes->topic_ids, name->id);
    } else if (is_shown(behind)) {
        name->operations = behind->topic_authorized_operations;
        set_queue(name, acl_allows(name->operations, ACL_READ));
        if (!topic_reports_operations(behind)) {
            name->error_code = ERROR_UNSUPPORTED_VERSION;
        }
        topic_ids_add(lanes_req->lanes->topic_ids, name->text);
    } else if (itself->error_code == behind->error_code && !name->was_given_by_id) {
        /* Otherwise the client has rights on one of the two, which may yet be made. */
        name->error_code = itself->error_code;
    }
    remember(&lanes_req->req.conn->authz, name, is_shown(itself));
}

static int by_number(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static void note_brokers(struct lanes_request *lanes_req, const struct metadata_response *response)
{
    size_t count = response->broker_count;
    lanes_req->node_ids = arena_array(&lanes_req->req.arena, count, sizeof *lanes_req->node_ids);
    lanes_req->layout = (struct lane_layout){.broker_count = count};
    for (size_t i = 0; i < count; i++) {
        lanes_req->node_ids[i] = response->brokers[i].node_id;
        lanes_req->layout.coordinator += lanes_req->node_ids[i] < lanes_req->req.peer->node_id;
    }
    qsort(lanes_req->node_ids, count, sizeof *lanes_req->node_ids, by_number);
}

static void count_kinds(struct lanes_request *lanes_req)
{
    lanes_req->queue_count = 0;
    lanes_req->ordinary_count = 0;
    for (size_t i = 0; i < lanes_req->name_count; i++) {
        lanes_req->queue_count += lanes_req->names[i].kind == NAME_QUEUE;
        lanes_req->ordinary_count += lanes_req->names[i].kind == NAME_ORDINARY;
    }
}

struct resolution {
    struct lanes_request *lanes_req;
    struct topic_list *list; /* may be NULL */
    struct resolved_name **asked;
    size_t asked_count;
    queue_request_fn *next;
};

static void resolve(struct resolution question, const struct topic_ref *topics, size_t count,
                    enum resolve_mode mode);
static void on_probed(void *context, const struct metadata_response *response);
static void conclude(struct resolution *resolution);

void queue_topics_resolve(struct lanes_request *lanes_req, const struct topic_ref *topics,
                          size_t count, enum resolve_mode mode, queue_request_fn *next)
{
    resolve((struct resolution){.lanes_req = lanes_req, .next = next}, topics, count, mode);
}

void queue_topics_resolve_list(struct lanes_request *lanes_req, struct topic_list *list,
                               enum resolve_mode mode, queue_request_fn *next)
{
    struct topic_ref *topics =
        arena_array(&lanes_req->req.arena, list->topic_count, sizeof *topics);
    for (size_t i = 0; i < list->topic_count; i++) {
        topics[i] = list->topics[i].ref;
    }
    resolve((struct resolution){.lanes_req = lanes_req, .list = list, .next = next}, topics,
            list->topic_count, mode);
}

static void resolve(struct resolution question, const struct topic_ref *topics, size_t count,
                    enum resolve_mode mode)
{
    struct lanes_request *lanes_req = question.lanes_req;
    if (count > REQUEST_TOPICS_MAX) {
        queue_request_abort(&lanes_req->req,
                            "a request that may be for a queue names more than 250,000 topics");
        return;
    }
    struct arena *arena = &lanes_req->req.arena;
    struct resolution *resolution = arena_array(arena, 1, sizeof *resolution);
    *resolution = question;
    resolution->asked = arena_array(arena, count, sizeof *resolution->asked);
    lanes_req->names = arena_array(arena, count, sizeof *lanes_req->names);
    lanes_req->name_count = count;
    for (size_t i = 0; i < count; i++) {
        if (read_name(lanes_req, topics[i], mode, &lanes_req->names[i])) {
            resolution->asked[resolution->asked_count++] = &lanes_req->names[i];
        }
    }
    count_kinds(lanes_req);
    if (resolution->asked_count == 0 ||
        (mode == RESOLVE_UNTIL_ORDINARY && lanes_req->ordinary_count > 0)) {
        conclude(resolution);
        return;
    }
    struct topic_ref *pairs = arena_array(arena, resolution->asked_count, 2 * sizeof *pairs);
    for (size_t i = 0; i < resolution->asked_count; i++) {
        pairs[2 * i].name = resolution->asked[i]->text;
        pairs[2 * i + 1].name = resolution->asked[i]->topic;
    }
    probe_topics(lanes_req->req.ctx, pairs, 2 * resolution->asked_count, on_probed, resolution);
}

static void on_probed(void *context, const struct metadata_response *response)
{
    struct resolution *resolution = context;
    struct lanes_request *lanes_req = resolution->lanes_req;
    if (response == NULL) {
        queue_request_abort(&lanes_req->req,
                            "the broker did not say which topics the client may read");
        return;
    }
    struct topic_index index = topic_index_of(response, false, &lanes_req->req.arena);
    for (size_t i = 0; i < resolution->asked_count; i++) {
        struct metadata_topic itself = look_up(&index, resolution->asked[i]->text);
        struct metadata_topic behind = look_up(&index, resolution->asked[i]->topic);
        classify(lanes_req, resolution->asked[i], &itself, &behind);
    }
    note_brokers(lanes_req, response);
    conclude(resolution);
}

static void conclude(struct resolution *resolution)
{
    count_kinds(resolution->lanes_req);
    for (size_t i = 0; resolution->list != NULL && i < resolution->list->topic_count; i++) {
        struct topic_entry *topic = &resolution->list->topics[i];
        for (size_t j = 0; j < topic->partition_count; j++) {
            topic->partitions[j].error_code = resolution->lanes_req->names[i].error_code;
        }
    }
    resolution->next(&resolution->lanes_req->req);
}
