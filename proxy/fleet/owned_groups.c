/*
 * The groups that this instance owns, and what the runner and the doors are told of them.
 *
 * News is posted under the same lock as its tenancy changes. So it reaches the runner before any
 * call that has seen the change.
 */
#include "base/clock.h"
#include "proxy/fleet/fleet_internal.h"
#include "shadow/queue/rows.h"
#include "shadow/runner/owner_epoch.h"
#include "shadow/runner/summary.h"

static const struct metric_family ownership = {
    "holdfast_fleet_group_owned",
    METRIC_GAUGE,
    "1 for each queue group that this instance owns.",
    {"group"},
};

struct news {
    struct task task;
    struct fleet *fleet;
    char *subject;
    char *topic;
};

static struct news *news_of(struct task *task)
{
    return CONTAINER_OF(task, struct news, task);
}

static void news_free(struct news *news)
{
    free(news->subject);
    free(news->topic);
    free(news);
}

static void hear_of_queue(struct task *task)
{
    struct news *news = news_of(task);
    runner_adopt(news->fleet->runner, news->subject, news->topic);
    news_free(news);
}

static void hear_of_loss(struct task *task)
{
    struct news *news = news_of(task);
    news->fleet->evict(news->fleet->evict_context, news->subject);
    runner_review(news->fleet->runner, news->subject);
    news_free(news);
}

static void hear_of_store(struct task *task)
{
    struct news *news = news_of(task);
    runner_know_store(news->fleet->runner, news->subject);
    news_free(news);
}

/* Under the lock. */
static void tell(struct fleet *fleet, void (*hear)(struct task *task), struct slice subject,
                 struct slice topic)
{
    if (!fleet->is_closed) {
        struct news *news = mem_alloc(sizeof *news);
        *news = (struct news){
            .fleet = fleet, .subject = slice_to_string(subject), .topic = slice_to_string(topic)};
        mailbox_post(runner_mailbox(fleet->runner), &news->task, hear);
    }
}

void owned_groups_tell_store(struct fleet *fleet, const char *store_id)
{
    pthread_mutex_lock(&fleet->lock);
    tell(fleet, hear_of_store, slice_of(store_id), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
}

void owned_group_end(struct fleet *fleet, struct owned_group *tenancy, enum owned_group_state state)
{
    tenancy->ending_ms = clock_monotonic_ms();
    pthread_mutex_lock(&fleet->lock);
    tenancy->state = state;
    tell(fleet, hear_of_loss, slice_of(tenancy->group), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
}

void owned_group_drop(struct fleet *fleet, struct owned_group *tenancy, const char *cause)
{
    pthread_mutex_lock(&fleet->lock);
    HASH_REMOVE(fleet->tenancies, tenancy);
    tell(fleet, hear_of_loss, slice_of(tenancy->group), SLICE_NULL);
    pthread_mutex_unlock(&fleet->lock);
    log_info(fleet->env->log, "let go of a group", log_text("group", tenancy->group),
             log_text("cause", cause));
    metric_add(fleet->metrics.owned_groups, -1);
    metrics_release(fleet->env->metrics, tenancy->gauge);
    free(tenancy->group);
    free(tenancy);
}

void owned_groups_drop_all(struct fleet *fleet, const char *cause)
{
    while (fleet->tenancies != NULL) {
        owned_group_drop(fleet, fleet->tenancies, cause);
    }
}

static bool is_ours(const struct fleet *fleet, const struct group_owner *deed)
{
    return deed != NULL && uuid_equal(deed->owner, fleet->id);
}

static void drop_lost(struct fleet *fleet)
{
    static const char *const causes[] = {
        [OWNED_GROUP_KEPT] = "the store names another owner",
        [OWNED_GROUP_YIELDED] = "it was handed over",
        [OWNED_GROUP_UNUSED] = "it has no queue",
    };
    struct owned_group *tenancy, *next;
    HASH_ITER (hh, fleet->tenancies, tenancy, next) {
        if (!is_ours(fleet, ownership_deed(&fleet->chart, slice_of(tenancy->group)))) {
            owned_group_drop(fleet, tenancy, causes[tenancy->state]);
        }
    }
}

static bool is_gained(const struct fleet *fleet, const struct group_owner *deed)
{
    return is_ours(fleet, deed) && owned_group_find(fleet, deed->group) == NULL &&
           !slice_contains(deed->group, '\0');
}

/* Under the lock. A group is gained once in a round at most, so the round can number its term. */
static void owned_group_add(struct fleet *fleet, struct slice group)
{
    struct owned_group *tenancy = mem_alloc(sizeof *tenancy);
    tenancy->group = slice_to_string(group);
    tenancy->term = fleet->round_begun;
    tenancy->called_ms = clock_monotonic_ms();
    HASH_ADD_KEYPTR(hh, fleet->tenancies, tenancy->group, group.size, tenancy);
}

static void announce_gains(struct fleet *fleet)
{
    for (struct owned_group *tenancy = fleet->tenancies; tenancy != NULL;
         tenancy = tenancy->hh.next) {
        if (tenancy->gauge == NULL) {
            const char *group = tenancy->group;
            log_info(fleet->env->log, "took a group", log_text("group", group));
            metric_add(fleet->metrics.owned_groups, 1);
            metric_add(fleet->metrics.takeovers, 1);
            tenancy->gauge = metrics_series(fleet->env->metrics, &ownership, &group);
            metric_set(tenancy->gauge, 1);
        }
    }
}

struct stored_groups {
    struct fleet *fleet;
    bool surveys;
    struct queue_rows ours; /* each a group and a topic */
};

static void note_queue(void *context, struct slice group, struct slice topic)
{
    struct stored_groups *stored = context;
    const struct group_owner *deed = ownership_deed(&stored->fleet->chart, group);
    if (stored->surveys ? is_ours(stored->fleet, deed) : is_gained(stored->fleet, deed)) {
        queue_rows_add(&stored->ours, group, topic);
    } else if (deed == NULL && stored->surveys) {
        fleet_pending_group(stored->fleet, group);
    }
}

enum store_result owned_groups_follow(struct fleet *fleet, struct store *store, bool surveys,
                                      struct failure *failure)
{
    drop_lost(fleet);
    const struct ownership *chart = &fleet->chart;
    bool has_gained = false;
    for (size_t i = 0; i < chart->group_owner_count; i++) {
        has_gained |= is_gained(fleet, &chart->deeds[i]);
    }
    if (!has_gained && !surveys) {
        return STORE_OK;
    }
    struct stored_groups stored = {.fleet = fleet, .surveys = surveys};
    enum store_result result = owner_epoch_list_queues(store, note_queue, &stored, failure);
    if (result == STORE_OK) {
        pthread_mutex_lock(&fleet->lock);
        for (size_t i = 0; i < chart->group_owner_count; i++) {
            if (is_gained(fleet, &chart->deeds[i])) {
                owned_group_add(fleet, chart->deeds[i].group);
            }
        }
        for (size_t i = 0; i < stored.ours.count; i++) {
            tell(fleet, hear_of_queue, stored.ours.items[i].key, stored.ours.items[i].value);
        }
        pthread_mutex_unlock(&fleet->lock);
        announce_gains(fleet);
    }
    queue_rows_fini(&stored.ours);
    return result;
}

struct census {
    struct fleet *fleet;
    struct instance_stats figures;
    struct backlog_row **backlogs;
};

static void count_queue(void *context, const struct queue_summary *summary)
{
    struct census *census = context;
    struct owned_group *tenancy = owned_group_find(census->fleet, slice_of(summary->group));
    if (tenancy == NULL) {
        return;
    }
    tenancy->has_queue = true;
    tenancy->had_queue |= summary->is_loaded;
    tenancy->workers += summary->workers;
    uint64_t unfinished = summary->stats.unfinished + summary->unread;
    backlog_row_get(census->backlogs, slice_of(summary->topic))->unfinished += unfinished;
    census->figures.queues++;
    census->figures.workers += summary->workers;
    census->figures.unfinished += unfinished;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        census->figures.warnings += summary->alarms[i] != NULL;
    }
}

struct instance_stats owned_groups_count(struct fleet *fleet, struct backlog_row **backlogs)
{
    for (struct owned_group *tenancy = fleet->tenancies; tenancy != NULL;
         tenancy = tenancy->hh.next) {
        tenancy->has_queue = false;
        tenancy->workers = 0;
    }
    struct census census = {.fleet = fleet, .backlogs = backlogs};
    runner_summarise(fleet->runner, count_queue, &census);
    return census.figures;
}
