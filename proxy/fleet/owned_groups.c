/*
 * The groups that this instance owns, and what the runner and the queue front ends are told of
 * them.
 *
 * A notice is posted under the same lock as its owned group changes. So it reaches the runner
 * before any request that has seen the change.
 */
#include "base/clock.h"
#include "proxy/fleet/fleet_internal.h"
#include "shadow/queue/rows.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/summary.h"

static const struct metric_family owned_family = {
    "holdfast_fleet_group_owned",
    METRIC_GAUGE,
    "1 for each queue group that this instance owns.",
    {"group"},
};

enum notice_kind {
    NOTICE_QUEUE_GAINED,
    NOTICE_GROUP_LOST,
    NOTICE_STORE_ID,
};

struct notice {
    struct task task;
    struct fleet *fleet;
    enum notice_kind kind;
    char *subject; /* a group, or the store's id */
    char *topic;
};

static void on_notice(struct task *task)
{
    struct notice *notice = CONTAINER_OF(task, struct notice, task);
    struct fleet *fleet = notice->fleet;
    if (notice->kind == NOTICE_QUEUE_GAINED) {
        runner_adopt(fleet->runner, notice->subject, notice->topic);
    } else if (notice->kind == NOTICE_GROUP_LOST) {
        fleet->evict(fleet->evict_context, notice->subject);
        runner_recheck_ownership(fleet->runner, notice->subject);
    } else {
        runner_set_store_id(fleet->runner, notice->subject);
    }
    free(notice->subject);
    free(notice->topic);
    free(notice);
}

/* Under the lock. */
static void notify_runner(struct fleet *fleet, enum notice_kind kind, struct slice subject,
                          struct slice topic)
{
    if (!fleet->is_closed) {
        struct notice *notice = mem_alloc(sizeof *notice);
        *notice = (struct notice){.fleet = fleet,
                                  .kind = kind,
                                  .subject = slice_to_string(subject),
                                  .topic = slice_to_string(topic)};
        mailbox_post(runner_mailbox(fleet->runner), &notice->task, on_notice);
    }
}

void owned_groups_tell_store(struct fleet *fleet, const char *store_id)
{
    pthread_mutex_lock(&fleet->lock);
    notify_runner(fleet, NOTICE_STORE_ID, slice_of(store_id), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
}

void owned_group_end(struct fleet *fleet, struct owned_group *owned, enum owned_group_state state)
{
    owned->ending_ms = clock_monotonic_ms();
    pthread_mutex_lock(&fleet->lock);
    owned->state = state;
    notify_runner(fleet, NOTICE_GROUP_LOST, slice_of(owned->group), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
}

void owned_group_drop(struct fleet *fleet, struct owned_group *owned, const char *cause)
{
    pthread_mutex_lock(&fleet->lock);
    HASH_REMOVE(fleet->owned_groups, owned);
    notify_runner(fleet, NOTICE_GROUP_LOST, slice_of(owned->group), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
    log_info(fleet->env->log, "let go of a group", log_text("group", owned->group),
             log_text("cause", cause));
    metric_add(fleet->metrics[FLEET_METRIC_OWNED_GROUPS], -1);
    metrics_release(fleet->env->metrics, owned->gauge);
    free(owned->group);
    free(owned);
}

static bool is_ours(const struct fleet *fleet, const struct group_owner *group_owner)
{
    return group_owner != NULL && uuid_equal(group_owner->owner, fleet->id);
}

static void drop_lost(struct fleet *fleet)
{
    static const char *const causes[] = {
        [OWNED_GROUP_KEPT] = "the store names another owner",
        [OWNED_GROUP_YIELDED] = "it was handed over",
        [OWNED_GROUP_UNUSED] = "it has no queue",
    };
    struct owned_group *owned, *next;
    HASH_ITER (hh, fleet->owned_groups, owned, next) {
        if (!is_ours(fleet, ownership_find_group(&fleet->ownership, slice_of(owned->group)))) {
            owned_group_drop(fleet, owned, causes[owned->state]);
        }
    }
}

static bool is_gained(const struct fleet *fleet, const struct group_owner *group_owner)
{
    return is_ours(fleet, group_owner) && owned_group_find(fleet, group_owner->group) == NULL &&
           !slice_contains(group_owner->group, '\0');
}

/* Under the lock. A group is gained once in a round at most, so the round can number its term. */
static void owned_group_add(struct fleet *fleet, struct slice group)
{
    struct owned_group *owned = mem_alloc(sizeof *owned);
    owned->group = slice_to_string(group);
    owned->term = fleet->round_begun;
    owned->requested_ms = clock_monotonic_ms();
    HASH_ADD_KEYPTR(hh, fleet->owned_groups, owned->group, group.size, owned);
}

static void announce_gains(struct fleet *fleet)
{
    for (struct owned_group *owned = fleet->owned_groups; owned != NULL; owned = owned->hh.next) {
        if (owned->gauge == NULL) {
            const char *group = owned->group;
            log_info(fleet->env->log, "took a group", log_text("group", group));
            metric_add(fleet->metrics[FLEET_METRIC_OWNED_GROUPS], 1);
            metric_add(fleet->metrics[FLEET_METRIC_TAKEOVERS], 1);
            owned->gauge = metrics_series(fleet->env->metrics, &owned_family, &group);
            metric_set(owned->gauge, 1);
        }
    }
}

struct stored_groups {
    struct fleet *fleet;
    bool lists_all;
    struct queue_rows ours; /* each a group and a topic */
};

static void note_queue(void *context, struct slice group, struct slice topic)
{
    struct stored_groups *stored = context;
    const struct group_owner *group_owner = ownership_find_group(&stored->fleet->ownership, group);
    if (stored->lists_all ? is_ours(stored->fleet, group_owner)
                          : is_gained(stored->fleet, group_owner)) {
        queue_rows_add(&stored->ours, group, topic);
    } else if (group_owner == NULL && stored->lists_all) {
        fleet_request_owner(stored->fleet, group);
    }
}

enum store_result owned_groups_follow(struct fleet *fleet, struct store *store, bool lists_all,
                                      struct failure *failure)
{
    drop_lost(fleet);
    const struct ownership *ownership = &fleet->ownership;
    bool has_gained = false;
    for (size_t i = 0; i < ownership->group_owner_count; i++) {
        has_gained |= is_gained(fleet, &ownership->group_owners[i]);
    }
    if (!has_gained && !lists_all) {
        return STORE_OK;
    }
    struct stored_groups stored = {.fleet = fleet, .lists_all = lists_all};
    enum store_result result = owner_epoch_list_queues(store, note_queue, &stored, failure);
    if (result == STORE_OK) {
        pthread_mutex_lock(&fleet->lock);
        for (size_t i = 0; i < ownership->group_owner_count; i++) {
            if (is_gained(fleet, &ownership->group_owners[i])) {
                owned_group_add(fleet, ownership->group_owners[i].group);
            }
        }
        for (size_t i = 0; i < stored.ours.count; i++) {
            notify_runner(fleet, NOTICE_QUEUE_GAINED, stored.ours.items[i].key,
                          stored.ours.items[i].value);
        }
        pthread_mutex_unlock(&fleet->lock);
        announce_gains(fleet);
    }
    queue_rows_fini(&stored.ours);
    return result;
}

struct counter {
    struct fleet *fleet;
    struct instance_stats stats;
    struct name_map *backlogs;
};

static void count_queue(void *context, const struct queue_summary *summary)
{
    struct counter *counter = context;
    struct owned_group *owned = owned_group_find(counter->fleet, slice_of(summary->group));
    if (owned == NULL) {
        return;
    }
    owned->has_queue = true;
    owned->had_queue |= summary->is_up;
    owned->workers += summary->workers;
    uint64_t unfinished = summary->stats.unfinished + summary->unread;
    backlog_add(counter->backlogs, slice_of(summary->topic), unfinished);
    counter->stats.queues++;
    counter->stats.workers += summary->workers;
    counter->stats.unfinished += unfinished;
    counter->stats.abandoned += summary->is_abandoned || summary->is_retired;
    counter->stats.notes += summary->skipped_at_start > 0;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        counter->stats.warnings += summary->alarms[i] != NULL;
    }
}

struct instance_stats owned_groups_count(struct fleet *fleet, struct name_map *backlogs)
{
    for (struct owned_group *owned = fleet->owned_groups; owned != NULL; owned = owned->hh.next) {
        owned->has_queue = false;
        owned->workers = 0;
    }
    struct counter counter = {.fleet = fleet, .backlogs = backlogs};
    runner_summarise(fleet->runner, count_queue, &counter);
    return counter.stats;
}
