#include "shadow/runner/topic_lookup.h"

#include <utlist.h>

#include "base/topic_name.h"
#include "shadow/client/topic_facts.h"
#include "shadow/queue/retention.h"
#include "shadow/runner/leader_offsets.h"

enum {
    CONFIGS_PER_REQUEST = 200, /* a response has over a kilobyte for each */
};

/* A Metadata response, which the rounds of its topics share. */
struct shared_view {
    struct arena arena;
    struct cluster_view view;
    size_t users;
};

/* One topic on its way through the stages, for the look-ups that came before it set out. */
struct topic_round {
    struct job job;
    char *topic;
    struct topic_lookup *lookups;
    bool is_joinable;
    UT_hash_handle hh;

    struct shared_view *shared; /* or NULL */
    struct cluster_view view;
    struct leader_offsets offsets;
    struct log_bounds *bounds;
    bool has_all_bounds;
    struct topic_retention retention;
    bool is_retention_forbidden;
};

struct topic_lookups {
    struct topic_round *joinable; /* the newest round of each topic, until it is described */
    struct batcher metadata;
    struct batcher configs;
    struct leader_batchers *leaders;
};

static void describe_topics(struct job **jobs, size_t count);
static void on_described(struct job *job);
static void on_bounds_listed(struct job *job);
static void describe_configs(struct job **jobs, size_t count);
static void on_configs_described(struct job *job);
static void on_times_listed(struct job *job);

struct topic_lookups *topic_lookups_new(void)
{
    struct topic_lookups *all = mem_alloc(sizeof *all);
    all->metadata.work = describe_topics;
    all->configs.work = describe_configs;
    return all;
}

void topic_lookups_free(struct topic_lookups *lookups)
{
    leader_batchers_free(lookups->leaders);
    free(lookups);
}

static void close_to_lookups(struct topic_round *r)
{
    if (r->is_joinable) {
        r->is_joinable = false;
        HASH_REMOVE(r->job.runner->lookups->joinable, r);
    }
}

void topic_lookup_run(struct topic_lookup *lookup, const char *topic, void (*done)(struct job *job))
{
    struct runner *runner = lookup->job.runner;
    struct topic_lookups *all = runner->lookups;
    struct topic_round *r = NULL;
    HASH_FIND_STR(all->joinable, topic, r);
    if (r != NULL && !r->job.is_waiting) { /* its Metadata request is older than this look-up */
        close_to_lookups(r);
        r = NULL;
    }
    if (r == NULL) {
        r = job_new(runner, NULL, sizeof *r);
        r->topic = arena_string(&r->job.arena, slice_of(topic));
        r->is_joinable = true;
        HASH_ADD_KEYPTR(hh, all->joinable, r->topic, strlen(r->topic), r);
        batcher_add(&all->metadata, &r->job, on_described);
    }
    job_begin(&lookup->job, done);
    LL_PREPEND(r->lookups, lookup);
}

/* Answers. */

static size_t partitions_of(const struct topic_round *r, const struct topic_lookup *lookup)
{
    size_t count = r->view.topics[0].partition_count;
    return lookup->partition_count < count ? lookup->partition_count : count;
}

/* Ends the look-ups that do not go on, or all if `goes_on` is NULL. Returns whether any is left. */
static bool answer(struct topic_round *r, bool is_described,
                   bool (*goes_on)(const struct topic_round *r, const struct topic_lookup *lookup))
{
    for (struct topic_lookup **link = &r->lookups; *link != NULL;) {
        struct topic_lookup *lookup = *link;
        if (goes_on != NULL && goes_on(r, lookup)) {
            link = &lookup->next;
            continue;
        }
        *link = lookup->next;
        lookup->job.ok = is_described;
        lookup->job.error_kind = r->job.error_kind;
        lookup->job.failure = r->job.failure;
        lookup->view = r->view;
        lookup->partition_count = is_described ? partitions_of(r, lookup) : 0;
        lookup->bounds = r->bounds;
        lookup->has_all_bounds = r->has_all_bounds;
        lookup->retention = r->retention;
        lookup->has_retention_facts = r->retention.is_known && r->job.ok;
        lookup->is_retention_forbidden = r->is_retention_forbidden;
        job_end(&lookup->job);
    }
    if (r->lookups == NULL && r->shared != NULL && --r->shared->users == 0) {
        arena_fini(&r->shared->arena);
        free(r->shared);
    }
    return r->lookups != NULL;
}

/* Metadata. */

static void describe_topics(struct job **jobs, size_t count)
{
    struct shared_view *shared = mem_alloc(sizeof *shared);
    const char **names = arena_array(&shared->arena, count, sizeof *names);
    size_t name_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct topic_round *r = (struct topic_round *)jobs[i];
        r->shared = shared;
        if (topic_name_is_valid(slice_of(r->topic))) {
            names[name_count++] = r->topic;
        }
    }
    shared->users = count;
    struct failure failure;
    bool ok = client_describe_topics(jobs[0]->runner->client, names, name_count, &shared->arena,
                                     &shared->view, &failure);
    for (size_t i = 0, next = 0; i < count; i++) {
        struct topic_round *r = (struct topic_round *)jobs[i];
        if (!ok) {
            r->job.ok =
                failure_set(&r->job.failure, "cannot describe %s: %s", r->topic, failure.cause);
            continue;
        }
        r->view = shared->view;
        r->view.topic_count = 1;
        if (next < name_count && names[next] == r->topic) {
            r->view.topics += next++;
        } else {
            r->view.topics = arena_array(&shared->arena, 1, sizeof *r->view.topics);
            *r->view.topics = (struct topic_view){.name = r->topic, .presence = TOPIC_ABSENT};
        }
        r->job.ok = job_check_view(&r->job, &r->view);
    }
}

static void list_offsets(struct topic_round *r, void (*done)(struct job *job))
{
    r->offsets.topic = &r->view.topics[0];
    for (const struct topic_lookup *lookup = r->lookups; lookup != NULL; lookup = lookup->next) {
        size_t count = partitions_of(r, lookup);
        r->offsets.count = count > r->offsets.count ? count : r->offsets.count;
    }
    leader_offsets_run(&r->job.runner->lookups->leaders, &r->offsets, &r->job, done);
}

static void on_described(struct job *job)
{
    struct topic_round *r = (struct topic_round *)job;
    close_to_lookups(r);
    if (!job->ok || r->view.topics[0].presence == TOPIC_ABSENT) {
        (void)answer(r, job->ok, NULL);
        return;
    }
    /* In this order, a record that arrives in between cannot make a log look empty. And a
     * transaction that is open at the last began before the second, or holds no record back. */
    r->offsets =
        (struct leader_offsets){.times = {QUEUE_ADMIN_START, QUEUE_ADMIN_END, OFFSETS_STABLE_END}};
    list_offsets(r, on_bounds_listed);
}

/* The logs' bounds. */

static bool wants_retention(const struct topic_round *r, const struct topic_lookup *lookup)
{
    return r->has_all_bounds && lookup->wants_retention;
}

static void on_bounds_listed(struct job *job)
{
    struct topic_round *r = (struct topic_round *)job;
    int64_t *const *found = r->offsets.found;
    r->has_all_bounds = job->ok;
    r->bounds = arena_array(&job->arena, r->offsets.count, sizeof *r->bounds);
    for (size_t i = 0; i < r->offsets.count; i++) {
        r->bounds[i] = (struct log_bounds){found[0][i], found[1][i], found[2][i]};
    }
    if (answer(r, true, wants_retention)) {
        batcher_add(&job->runner->lookups->configs, job, on_configs_described);
    }
}

/* The retention. */

static int64_t limit_of(const char *text)
{
    int64_t number = -1;
    return slice_to_int64(slice_of(text), &number) && number >= 0 ? number : -1;
}

static bool read_retention(struct topic_round *r, const struct config_view *view)
{
    struct property settings[] = {{"cleanup.policy", "delete"},
                                  {"retention.ms", NULL},
                                  {"retention.bytes", NULL},
                                  {NULL, NULL}};
    r->is_retention_forbidden = view->is_forbidden;
    if (!topic_facts_pick_settings(view, r->topic, settings, &r->job.arena, &r->job.failure)) {
        return false;
    }
    bool deletes = strstr(settings[0].value, "delete") != NULL;
    r->retention = (struct topic_retention){
        .is_known = true,
        .is_compacted = strstr(settings[0].value, "compact") != NULL,
        .ms = deletes ? limit_of(settings[1].value) : -1,
        .bytes = deletes ? limit_of(settings[2].value) : -1,
    };
    return true;
}

static int compare_rounds(const void *a, const void *b)
{
    const struct topic_round *left = (struct topic_round *)*(struct job *const *)a;
    const struct topic_round *right = (struct topic_round *)*(struct job *const *)b;
    return strcmp(left->topic, right->topic);
}

/* Takes the first jobs, which are sorted, and returns how many. Several may be of one topic. */
static size_t describe_some_configs(struct job **jobs, size_t count)
{
    struct arena arena = {0};
    struct config_view *views = arena_array(&arena, CONFIGS_PER_REQUEST, sizeof *views);
    size_t *view_of = arena_array(&arena, count, sizeof *view_of);
    size_t view_count = 0;
    size_t taken = 0;
    for (; taken < count && view_count < CONFIGS_PER_REQUEST; taken++) {
        const char *topic = ((struct topic_round *)jobs[taken])->topic;
        if (view_count == 0 || !slice_is(views[view_count - 1].name, topic)) {
            views[view_count++].name = slice_of(topic);
        }
        view_of[taken] = view_count - 1;
    }
    jobs[0]->ok = client_describe_configs(jobs[0]->runner->client, NULL, OWNER_TOPIC, views,
                                          view_count, &arena, &jobs[0]->failure);
    taken = jobs[0]->ok ? taken : count; /* further requests would wait as long, and fail too */
    batch_share_outcome(jobs, taken);
    for (size_t i = 0; i < taken; i++) {
        struct topic_round *r = (struct topic_round *)jobs[i];
        r->job.ok = (r->job.ok && read_retention(r, &views[view_of[i]])) ||
                    failure_wrap(&r->job.failure, "cannot read the configuration of %s", r->topic);
    }
    arena_fini(&arena);
    return taken;
}

static void describe_configs(struct job **jobs, size_t count)
{
    qsort((void *)jobs, count, sizeof(struct job *), compare_rounds);
    for (size_t done = 0; done < count;) {
        done += describe_some_configs(jobs + done, count - done);
    }
}

/* Offsets by time. `offsets.times` has the two times, or QUEUE_ADMIN_SKIP. */

enum {
    TIME_SAFE,
    TIME_KEPT,
};

static bool needs_safe_from(const struct topic_round *r, const struct topic_lookup *lookup)
{
    return lookup->wants_safe_from && r->offsets.times[TIME_SAFE] > 0;
}

static bool needs_kept_from(const struct topic_round *r, const struct topic_lookup *lookup)
{
    int64_t kept_ms = r->offsets.times[TIME_KEPT];
    return lookup->wants_kept_from && kept_ms > 0 && kept_ms > lookup->oldest_ms;
}

static bool needs_times(const struct topic_round *r, const struct topic_lookup *lookup)
{
    return needs_safe_from(r, lookup) || needs_kept_from(r, lookup);
}

static void on_configs_described(struct job *job)
{
    struct topic_round *r = (struct topic_round *)job;
    int64_t unix_ms = job->runner->time.unix_ms;
    int64_t ms = r->retention.ms;
    r->offsets = (struct leader_offsets){.is_by_time = true, .times = {0, 0, QUEUE_ADMIN_SKIP}};
    if (r->retention.is_known && ms >= 0) {
        r->offsets.times[TIME_SAFE] = unix_ms - (ms - ms / RISK_MARGIN);
        r->offsets.times[TIME_KEPT] = unix_ms + RETENTION_NOTICE_MS - ms;
    }
    if (!answer(r, true, needs_times)) {
        return;
    }
    int64_t times[] = {QUEUE_ADMIN_SKIP, QUEUE_ADMIN_SKIP};
    for (const struct topic_lookup *lookup = r->lookups; lookup != NULL; lookup = lookup->next) {
        if (needs_safe_from(r, lookup)) {
            times[TIME_SAFE] = r->offsets.times[TIME_SAFE];
        }
        if (needs_kept_from(r, lookup)) {
            times[TIME_KEPT] = r->offsets.times[TIME_KEPT];
        }
    }
    memcpy(r->offsets.times, times, sizeof times);
    list_offsets(r, on_times_listed);
}

static void on_times_listed(struct job *job)
{
    struct topic_round *r = (struct topic_round *)job;
    for (struct topic_lookup *lookup = r->lookups; job->ok && lookup != NULL;
         lookup = lookup->next) {
        lookup->safe_from = needs_safe_from(r, lookup) ? r->offsets.found[TIME_SAFE] : NULL;
        lookup->kept_from = needs_kept_from(r, lookup) ? r->offsets.found[TIME_KEPT] : NULL;
    }
    (void)answer(r, true, NULL);
}
