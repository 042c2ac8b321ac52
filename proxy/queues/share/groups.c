#include "proxy/queues/share/groups.h"

enum {
    SHARERS_MAX = 1 << 16,
    CLIENT_ID_BYTES_MAX = 255,
    MEMBER_TIMEOUT_MS = 45000,
};

static const struct metric_family members = {
    .name = "holdfast_share_members",
    .type = METRIC_GAUGE,
    .help = "Members of the share groups that holdfast runs.",
};

void share_groups_init(struct share_groups *teams, const struct frontend_ctx *doorway)
{
    teams->supplies.runner = doorway->runner;
    teams->members = metrics_series(doorway->env->metrics, &members, NULL);
    teams->refusals = metrics_limit(doorway->env->metrics, "share.members");
}

void share_groups_fini(struct share_groups *teams)
{
    CHECK(teams->session_count == 0);
    struct share_group *team, *next_share_group;
    HASH_ITER (hh, teams->all, team, next_share_group) {
        struct share_member *sharer, *next;
        HASH_ITER (hh, team->sharers, sharer, next) {
            share_member_resign(sharer);
        }
    }
}

struct share_group *share_groups_find(const struct share_groups *teams, struct slice group_id)
{
    struct share_group *team = NULL;
    HASH_FIND(hh, teams->all, group_id.data, group_id.size, team);
    return team;
}

const struct share_group *share_groups_find_active(const struct share_groups *teams,
                                                   struct slice group_id)
{
    const struct share_group *team = share_groups_find(teams, group_id);
    return team != NULL && team->member_count > 0 ? team : NULL;
}

struct share_member *share_groups_find_share_member(const struct share_groups *teams,
                                                    struct slice group_id, struct slice member_id)
{
    struct share_group *team = share_groups_find(teams, group_id);
    struct share_member *sharer = NULL;
    if (team != NULL) {
        HASH_FIND(hh, team->sharers, member_id.data, member_id.size, sharer);
    }
    return sharer;
}

bool share_member_id_is_usable(struct slice member_id)
{
    return member_id.size > 0 && member_id.size <= SHARE_MEMBER_ID_BYTES_MAX &&
           !slice_contains(member_id, '\0');
}

static void on_silence(void *context)
{
    share_member_resign(context);
}

struct share_member *share_member_get(struct share_groups *teams, const struct queue_request *call,
                                      struct slice group_id, struct slice member_id)
{
    struct share_member *sharer = share_groups_find_share_member(teams, group_id, member_id);
    if (sharer != NULL || teams->share_member_count >= SHARERS_MAX) {
        return sharer;
    }
    struct share_group *team = share_groups_find(teams, group_id);
    if (team == NULL) {
        team = mem_alloc(sizeof *team);
        team->teams = teams;
        team->id = slice_to_string(group_id);
        HASH_ADD_STR(teams->all, id, team);
    }
    struct slice client_id = call->header->client_id;
    client_id.size = client_id.size < CLIENT_ID_BYTES_MAX ? client_id.size : CLIENT_ID_BYTES_MAX;
    sharer = mem_alloc(sizeof *sharer);
    sharer->team = team;
    sharer->id = slice_to_string(member_id);
    sharer->client_id = slice_to_string(client_id);
    memcpy(sharer->host, call->peer->address, sizeof sharer->host);
    sharer->label = mem_format("%s@%s", sharer->client_id, sharer->host);
    sharer->timer = runner_timer_new(teams->supplies.runner, on_silence, sharer);
    HASH_ADD_STR(team->sharers, id, sharer);
    teams->share_member_count++;
    return sharer;
}

void share_member_let_go(struct share_member *sharer)
{
    if (sharer->epoch != 0 || sharer->sessions != NULL) {
        return;
    }
    struct share_group *team = sharer->team;
    team->teams->share_member_count--;
    HASH_REMOVE(team->sharers, sharer);
    if (team->sharers == NULL) {
        HASH_REMOVE(team->teams->all, team);
        free(team->id);
        free(team);
    }
    runner_timer_free(sharer->timer);
    free(sharer->id);
    free(sharer->client_id);
    free(sharer->label);
    free(sharer);
}

static void unsubscribe(struct share_member *sharer)
{
    sharer->team->teams->topic_count -= sharer->topic_count;
    for (size_t i = 0; i < sharer->topic_count; i++) {
        free(sharer->topics[i].name);
    }
    free(sharer->topics);
    sharer->topics = NULL;
    sharer->topic_count = 0;
}

static bool is_subscribed(const struct share_member *sharer,
                          const struct metadata_topic *const *topics, size_t count)
{
    bool is_same = sharer->epoch != 0 && sharer->topic_count == count;
    for (size_t i = 0; is_same && i < count; i++) {
        const struct subscribed *had = &sharer->topics[i];
        is_same = slice_is(topics[i]->name, had->name) &&
                  uuid_equal(topics[i]->topic_id, had->id) &&
                  topics[i]->partition_count == had->partition_count;
    }
    return is_same;
}

bool share_member_subscribe(struct share_member *sharer, const struct metadata_topic *const *topics,
                            size_t count)
{
    struct share_groups *teams = sharer->team->teams;
    sharer->reviewed_ms = runner_now_ms(teams->supplies.runner);
    if (is_subscribed(sharer, topics, count)) {
        return true;
    }
    if (teams->topic_count - sharer->topic_count + count > SHARE_TOPICS_IN_ALL_MAX) {
        return false;
    }
    unsubscribe(sharer);
    sharer->topics = mem_array(count, sizeof *sharer->topics);
    sharer->topic_count = count;
    teams->topic_count += count;
    for (size_t i = 0; i < count; i++) {
        sharer->topics[i] = (struct subscribed){slice_to_string(topics[i]->name),
                                                topics[i]->topic_id, topics[i]->partition_count};
    }
    if (sharer->epoch == 0) {
        sharer->team->member_count++;
        metric_add(teams->members, 1);
    }
    bool starts_over = sharer->epoch == 0 || sharer->epoch == SHARE_MEMBER_EPOCH_LAST;
    sharer->epoch = starts_over ? SHARE_MEMBER_EPOCH_FIRST : sharer->epoch + 1;
    return true;
}

void share_member_resign(struct share_member *sharer)
{
    if (sharer->epoch != 0) {
        sharer->team->member_count--;
        metric_add(sharer->team->teams->members, -1);
    }
    sharer->epoch = 0;
    unsubscribe(sharer);
    runner_timer_cancel(sharer->timer);
    share_member_let_go(sharer);
}

void share_member_heard(struct share_member *sharer)
{
    runner_timer_set(sharer->timer, MEMBER_TIMEOUT_MS);
}

struct share_assignment share_member_assignment(const struct share_member *sharer,
                                                struct arena *arena)
{
    struct share_assignment assignment = {
        arena_array(arena, sharer->topic_count, sizeof *assignment.topic_partitions), 0};
    for (const struct subscribed *t = sharer->topics; t < sharer->topics + sharer->topic_count;
         t++) {
        if (t->partition_count == 0) {
            continue;
        }
        int32_t *indexes = mem_array(t->partition_count, sizeof *indexes);
        for (size_t i = 0; i < t->partition_count; i++) {
            indexes[i] = (int32_t)i;
        }
        assignment.topic_partitions[assignment.topic_count++] =
            (struct share_assigned_topic){t->id, arena_slice(arena, slice_of(t->name)),
                                          int32_list_of(arena, indexes, t->partition_count)};
        free(indexes);
    }
    return assignment;
}
