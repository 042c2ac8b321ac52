#include "proxy/gate/target_cluster.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/wire/describe_groups.h"
#include "base/wire/errors.h"
#include "base/wire/group_offsets.h"
#include "base/wire/share_offsets.h"
#include "shadow/client/broker_pool.h"
#include "shadow/client/cluster_monitor.h"

enum {
    TIMEOUT_MS = 15 * 1000,
    CREATE_TIMEOUT_MS = 10 * 1000,
    CREATE_TOPICS_VERSION = 2, /* the oldest that Kafka 4 has */
};

struct target_request {
    enum api_key key;
    int16_t version;
    struct buffer body;
    struct arena *arena;
    struct reader answer;
    bool is_unsupported;
};

void target_cluster_init(struct target_cluster *s, const struct context *env,
                         const struct topology *own, struct address *other, int stop_fd)
{
    *s = (struct target_cluster){.home = env, .topology = own, .stop_fd = stop_fd, .env = *env};
    if (other != NULL) {
        s->borrowed = settings_acquire(env->settings);
        struct settings *aimed = settings_new();
        aimed->limits = s->borrowed->limits;
        aimed->upstream = s->borrowed->upstream;
        aimed->upstream.bootstrap = other;
        aimed->upstream.bootstrap_count = 1;
        aimed->upstream.expect_cluster_id = NULL;
        s->env.settings = settings_source_new(aimed);
        s->cluster_monitor = cluster_monitor_new(&s->env, NULL, NULL);
        s->topology = cluster_monitor_topology(s->cluster_monitor);
    }
    s->pool = broker_pool_new(s->env.settings);
}

void target_cluster_fini(struct target_cluster *s)
{
    broker_pool_free(s->pool);
    if (s->cluster_monitor != NULL) {
        cluster_monitor_stop(s->cluster_monitor);
        cluster_monitor_free(s->cluster_monitor);
        settings_source_free(s->env.settings);
        settings_release(s->borrowed);
    }
}

static bool put(struct broker_conn *link, void *question, struct call_ctx *attempt)
{
    struct target_request *q = question;
    if (broker_conn_version(link, q->key, q->version, attempt) < 0) {
        q->is_unsupported = true;
        return false;
    }
    struct buffer body = {0};
    buffer_append(&body, buffer_slice(&q->body));
    return broker_conn_ask(link, q->key, q->version, &body, q->arena, &q->answer, attempt);
}

/* Frees the question's body. */
static bool ask(struct target_cluster *s, const struct address *broker, struct target_request *q,
                struct failure *failure)
{
    struct call_ctx attempt = {.deadline_ms = clock_monotonic_ms() + TIMEOUT_MS,
                               .stop_fd = s->stop_fd};
    bool ok = broker_pool_ask(s->pool, broker, put, q, &attempt);
    buffer_fini(&q->body);
    return ok || failure_set(failure, "%s failed: %s", api_find((int)q->key)->name,
                             attempt.failure.cause);
}

static bool malformed(const struct target_request *q, struct failure *failure)
{
    return failure_set(failure, "the answer to %s is malformed: %s", api_find((int)q->key)->name,
                       q->answer.error);
}

static void take_positions(struct group_facts *group, const struct topic_list *list,
                           struct arena *arena)
{
    size_t count = 0;
    for (size_t i = 0; i < list->topic_count; i++) {
        count += list->topics[i].partition_count;
    }
    group->positions = arena_array(arena, count, sizeof *group->positions);
    for (size_t i = 0; i < list->topic_count; i++) {
        const char *topic = arena_string(arena, list->topics[i].ref.name);
        for (size_t k = 0; k < list->topics[i].partition_count; k++) {
            const struct partition_entry *p = &list->topics[i].partitions[k];
            if (p->offset >= 0) {
                group->positions[group->position_count++] =
                    (struct group_position){topic, p->index, p->offset};
            }
        }
    }
}

static bool read_group(struct target_cluster *s, const struct address *broker,
                       const struct listed_group *listed, struct group_facts *group,
                       struct arena *arena, struct failure *failure)
{
    struct arena scratch = {0};
    bool is_share = slice_is(listed->protocol_type, "share");
    struct target_request q = {is_share ? API_DESCRIBE_SHARE_GROUP_OFFSETS : API_OFFSET_FETCH,
                               is_share ? SHARE_OFFSETS_VERSION : GROUP_OFFSETS_VERSION,
                               .arena = &scratch};
    struct topic_list list = {0};
    int16_t error_code = ERROR_NONE;
    if (is_share) {
        struct offsets_asked_group asked = {.group_id = listed->group_id};
        describe_share_group_offsets_request_encode(&(struct share_offsets_request){&asked, 1},
                                                    q.version, &q.body);
    } else {
        group_offsets_encode(listed->group_id, &q.body);
    }
    bool ok = ask(s, broker, &q, failure) &&
              ((is_share ? share_starts_decode : group_offsets_decode)(&q.answer, &scratch, &list,
                                                                       &error_code) ||
               malformed(&q, failure));
    *group =
        (struct group_facts){.name = arena_string(arena, listed->group_id), .is_share = is_share};
    if (ok && error_code != ERROR_NONE) {
        group->trouble =
            arena_format(arena, "its offsets are not to be had: %s", error_name(error_code));
    } else if (ok) {
        take_positions(group, &list, arena);
    }
    arena_fini(&scratch);
    return ok;
}

bool target_cluster_read_groups(struct target_cluster *s, const struct address *broker,
                                target_cluster_group_fn *visit, void *context, struct arena *arena,
                                struct failure *failure)
{
    struct target_request q = {API_LIST_GROUPS, GROUP_LIST_VERSION, .arena = arena};
    struct list_groups_response list;
    if (!ask(s, broker, &q, failure)) {
        return false;
    }
    if (!list_groups_response_decode(&q.answer, q.version, arena, &list)) {
        return malformed(&q, failure);
    }
    for (size_t i = 0; i < list.group_count; i++) {
        struct group_facts group;
        if (!read_group(s, broker, &list.groups[i], &group, arena, failure)) {
            return false;
        }
        visit(context, &group);
    }
    return list.error_code == ERROR_NONE ||
           failure_set(failure, "ListGroups failed: %s", error_name(list.error_code));
}

/* The first error at any level of an answer. */
static const struct admin_part *find_error(const struct admin_part *part)
{
    for (size_t i = 0; part->error_code == ERROR_NONE && i < part->items.count; i++) {
        const struct admin_part *row = &part->items.parts[i];
        for (size_t k = 0; row->error_code == ERROR_NONE && k < row->items.count; k++) {
            if (row->items.parts[k].error_code != ERROR_NONE) {
                return &row->items.parts[k];
            }
        }
        if (row->error_code != ERROR_NONE) {
            return row;
        }
    }
    return part;
}

/* Only a group's coordinator takes its changes, and with ZooKeeper only the controller creates
 * topics. So each broker is tried. */
static int16_t change(struct target_cluster *s, const struct cluster_snapshot *survey,
                      enum api_key key, int16_t version, const struct admin_part *request,
                      struct failure *failure)
{
    struct arena arena = {0};
    int16_t error_code = ERROR_NOT_CONTROLLER;
    failure_set(failure, "the cluster lists no broker");
    for (size_t i = 0; i < survey->node_count &&
                       (error_code == ERROR_NOT_CONTROLLER || error_code == ERROR_NOT_COORDINATOR);
         i++) {
        struct target_request q = {key, version, .arena = &arena};
        struct admin_part answer;
        admin_request_encode(request, key, version, &q.body);
        if (!ask(s, &survey->node_addresses[i], &q, failure)) {
            error_code = q.is_unsupported ? ERROR_UNSUPPORTED_VERSION : error_code;
        } else if (!admin_response_decode(&q.answer, key, version, &arena, &answer) ||
                   (answer.error_code == ERROR_NONE && answer.items.count != 1)) {
            failure_set(failure, "the answer to %s is malformed", api_find((int)key)->name);
        } else {
            const struct admin_part *row = find_error(&answer);
            error_code = (int16_t)row->error_code;
            failure_set(failure, "%s: %.*s", error_name(error_code),
                        SLICE_ARGS(row->error_message));
        }
    }
    arena_fini(&arena);
    return error_code;
}

int16_t target_cluster_create_topic(struct target_cluster *s, const struct cluster_snapshot *survey,
                                    struct admin_part *topic, struct failure *failure)
{
    struct admin_part request = {.items = {topic, 1}, .timeout_ms = CREATE_TIMEOUT_MS};
    int16_t error_code =
        change(s, survey, API_CREATE_TOPICS, CREATE_TOPICS_VERSION, &request, failure);
    if (error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        failure_wrap(failure, "holdfast's own user needs Create on it (see holdfast doctor)");
    }
    return error_code;
}

int16_t target_cluster_move_share_group(struct target_cluster *s,
                                        const struct cluster_snapshot *survey, const char *group,
                                        const struct topic_facts *topic, const int64_t *targets,
                                        struct failure *failure)
{
    struct admin_part entry = {.name = slice_of(topic->name)};
    entry.items.parts = mem_array((size_t)topic->partition_count, sizeof entry);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (targets[i] >= 0) {
            entry.items.parts[entry.items.count++] =
                (struct admin_part){.index = i, .offset = targets[i]};
        }
    }
    struct admin_part request = {.name = slice_of(group), .items = {&entry, 1}};
    int16_t error_code = change(s, survey, API_ALTER_SHARE_GROUP_OFFSETS, 0, &request, failure);
    free(entry.items.parts);
    return error_code;
}
