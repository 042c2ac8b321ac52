#include "base/clock.h"
#include "proxy/queues/lanes/lanes_internal.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    MEMO_MS = 20000, /* with a parked fetch on top, a revoked right still ends within 30 s */
    MEMO_NAMES_MAX = QUEUE_TOPICS_MAX,
    TOPIC_AUTHZ_MAX = 250000,
};

struct memo {
    size_t count;
    struct memo_entry {
        struct uuid id;
        bool is_real;
        uint64_t until_ms;
    } entries[];
};

static struct memo_entry *memo_find(const struct conn_state *caller, struct uuid id)
{
    struct memo *memo = caller->memo;
    for (size_t i = 0; memo != NULL && i < memo->count; i++) {
        if (uuid_equal(memo->entries[i].id, id)) {
            return &memo->entries[i];
        }
    }
    return NULL;
}

static struct memo_entry *memo_add(struct conn_state *caller)
{
    struct memo *memo = caller->memo;
    size_t count = memo != NULL && memo->count < MEMO_NAMES_MAX ? memo->count : 0;
    memo = mem_resize(memo, 1, sizeof *memo + (count + 1) * sizeof *memo->entries);
    memo->count = count + 1;
    caller->memo = memo;
    return &memo->entries[count];
}

static void remember(struct conn_state *caller, const struct name *name, bool is_real)
{
    struct memo_entry *entry = memo_find(caller, name->id);
    if (is_real || name->error_code == ERROR_NONE) {
        entry = entry != NULL ? entry : memo_add(caller);
        *entry = (struct memo_entry){name->id, is_real, clock_monotonic_ms() + MEMO_MS};
    } else if (entry != NULL) {
        entry->until_ms = 0;
    }
}

/* A real topic has an id of its own, so then ours names nothing. */
static void set_real(struct name *name)
{
    if (!name->was_given_by_id) {
        name->kind = NAME_ORDINARY;
    }
}

static void set_queue(struct name *name, bool may_read)
{
    name->kind = NAME_QUEUE;
    name->error_code = may_read ? ERROR_NONE : ERROR_TOPIC_AUTHORIZATION_FAILED;
}

/* The client may have learnt the id through another instance. */
static struct slice name_in_fleet(struct lane_call *c, struct uuid id)
{
    struct fleet *fleet = c->call.doorway->fleet;
    struct slice name = fleet_topic_name(fleet, id, &c->call.arena);
    if (name.data == NULL) {
        fleet_hurry(fleet);
    }
    return slice_ends_with(name, slice_of(c->lanes->suffix)) ? name : SLICE_NULL;
}

/* All that can be told without the broker. Returns whether it must be asked. */
static bool read_name(struct lane_call *c, struct topic_ref ref, enum topic_authz_mode mode,
                      struct name *name)
{
    struct slice suffix = slice_of(c->lanes->suffix);
    *name = (struct name){.text = ref.name, .error_code = ERROR_UNKNOWN_TOPIC_OR_PARTITION};
    if (is_queue_topic_id(ref.id)) {
        name->id = ref.id;
        name->text = topic_ids_name(c->lanes->topic_ids, ref.id, &c->call.arena);
        if (name->text.data == NULL && c->call.doorway->fleet != NULL) {
            name->text = name_in_fleet(c, ref.id);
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

    const struct memo_entry *entry =
        mode != TOPIC_AUTHZ_FRESH ? memo_find(c->call.caller, name->id) : NULL;
    if (entry == NULL || entry->until_ms <= clock_monotonic_ms()) {
        return true;
    }
    if (entry->is_real) {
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

static void judge(struct lane_call *c, struct name *name, const struct metadata_topic *itself,
                  const struct metadata_topic *behind)
{
    if (is_shown(itself)) {
        set_real(name);
        topic_ids_remove(c->lanes->topic_ids, name->id);
    } else if (is_shown(behind)) {
        name->operations = behind->topic_authorized_operations;
        set_queue(name, acl_allows(name->operations, ACL_READ));
        if (!topic_reports_rights(behind)) {
            name->error_code = ERROR_UNSUPPORTED_VERSION;
        }
        topic_ids_add(c->lanes->topic_ids, name->text);
    } else if (itself->error_code == behind->error_code && !name->was_given_by_id) {
        /* Otherwise the client has rights on one of the two, which may yet be made. */
        name->error_code = itself->error_code;
    }
    remember(c->call.caller, name, is_shown(itself));
}

static int by_number(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static void note_brokers(struct lane_call *c, const struct metadata_response *answer)
{
    size_t count = answer->broker_count;
    c->node_ids = arena_array(&c->call.arena, count, sizeof *c->node_ids);
    c->layout = (struct lane_layout){.broker_count = count};
    for (size_t i = 0; i < count; i++) {
        c->node_ids[i] = answer->brokers[i].node_id;
        c->layout.coordinator += c->node_ids[i] < c->call.peer->node_id;
    }
    qsort(c->node_ids, count, sizeof *c->node_ids, by_number);
}

static void count_kinds(struct lane_call *c)
{
    c->queue_count = 0;
    c->ordinary_count = 0;
    for (size_t i = 0; i < c->name_count; i++) {
        c->queue_count += c->names[i].kind == NAME_QUEUE;
        c->ordinary_count += c->names[i].kind == NAME_ORDINARY;
    }
}

struct inquiry {
    struct lane_call *c;
    struct topic_list *list; /* may be NULL */
    struct name **asked;
    size_t asked_count;
    queue_request_fn *next;
};

static void conclude(struct inquiry *q)
{
    count_kinds(q->c);
    for (size_t i = 0; q->list != NULL && i < q->list->topic_count; i++) {
        struct topic_entry *topic = &q->list->topics[i];
        for (size_t j = 0; j < topic->partition_count; j++) {
            topic->partitions[j].error_code = q->c->names[i].error_code;
        }
    }
    q->next(&q->c->call);
}

static void on_probed(void *context, const struct metadata_response *answer)
{
    struct inquiry *q = context;
    struct lane_call *c = q->c;
    if (answer == NULL) {
        queue_request_abort(&c->call, "the broker did not say which topics the client may read");
        return;
    }
    struct topic_index index = topic_index_of(answer, false, &c->call.arena);
    for (size_t i = 0; i < q->asked_count; i++) {
        struct metadata_topic itself = look_up(&index, q->asked[i]->text);
        struct metadata_topic behind = look_up(&index, q->asked[i]->topic);
        judge(c, q->asked[i], &itself, &behind);
    }
    note_brokers(c, answer);
    conclude(q);
}

static void resolve(struct inquiry question, const struct topic_ref *topics, size_t count,
                    enum topic_authz_mode mode)
{
    struct lane_call *c = question.c;
    if (count > TOPIC_AUTHZ_MAX) {
        queue_request_abort(&c->call,
                            "a request that may be for a queue names more than 250,000 topics");
        return;
    }
    struct arena *arena = &c->call.arena;
    struct inquiry *q = arena_array(arena, 1, sizeof *q);
    *q = question;
    q->asked = arena_array(arena, count, sizeof *q->asked);
    c->names = arena_array(arena, count, sizeof *c->names);
    c->name_count = count;
    for (size_t i = 0; i < count; i++) {
        if (read_name(c, topics[i], mode, &c->names[i])) {
            q->asked[q->asked_count++] = &c->names[i];
        }
    }
    count_kinds(c);
    if (q->asked_count == 0 || (mode == TOPIC_AUTHZ_UNTIL_ORDINARY && c->ordinary_count > 0)) {
        conclude(q);
        return;
    }
    struct topic_ref *pairs = arena_array(arena, q->asked_count, 2 * sizeof *pairs);
    for (size_t i = 0; i < q->asked_count; i++) {
        pairs[2 * i].name = q->asked[i]->text;
        pairs[2 * i + 1].name = q->asked[i]->topic;
    }
    probe_topics(c->call.exchange, pairs, 2 * q->asked_count, on_probed, q);
}

void topic_authz_resolve(struct lane_call *c, const struct topic_ref *topics, size_t count,
                         enum topic_authz_mode mode, queue_request_fn *next)
{
    resolve((struct inquiry){.c = c, .next = next}, topics, count, mode);
}

void topic_authz_resolve_list(struct lane_call *c, struct topic_list *list,
                              enum topic_authz_mode mode, queue_request_fn *next)
{
    struct topic_ref *topics = arena_array(&c->call.arena, list->topic_count, sizeof *topics);
    for (size_t i = 0; i < list->topic_count; i++) {
        topics[i] = list->topics[i].ref;
    }
    resolve((struct inquiry){.c = c, .list = list, .next = next}, topics, list->topic_count, mode);
}
