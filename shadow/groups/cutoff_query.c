/* cutoff_query: finds the groups that have yet to read what a change would delete. */
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "shadow/groups/group_monitor_internal.h"

enum {
    QUERY_MS = 4000, /* the guard holds its lock meanwhile */
    LISTING_MS = 2000,
};

struct cutoff_search {
    struct cutoff_query *query;
    const struct client *client;
    const struct group_listing *listing;
    struct buffer found; /* of struct cutoff, with the listing's names */
};

static int compare_cutoffs(const void *a, const void *b)
{
    const struct cutoff *left = a;
    const struct cutoff *right = b;
    return left->records != right->records ? (left->records < right->records ? 1 : -1)
                                           : strcmp(left->group, right->group);
}

static size_t keep_largest(struct buffer *found)
{
    size_t count = found->size / sizeof(struct cutoff);
    if (count > 0) {
        qsort(found->data, count, sizeof(struct cutoff), compare_cutoffs);
    }
    count = count < CUTOFFS_MAX ? count : CUTOFFS_MAX;
    found->size = count * sizeof(struct cutoff);
    return count;
}

static void count_groups(struct cutoff_search *s, const struct deletion *deletion,
                         const struct log_cut *cut)
{
    for (struct listed_offsets rest = cut->groups; rest.count > 0;) {
        struct listed_offsets group = listed_offsets_take_group(&rest);
        struct unread_records unread = log_cut_count(cut, group);
        s->query->is_incomplete |= unread.is_incomplete;
        if (unread.cut_off > 0) {
            struct cutoff cutoff = {deletion, group.items->group, unread.cut_off};
            buffer_append(&s->found, (struct slice){(uint8_t *)&cutoff, sizeof cutoff});
        }
    }
    if (s->found.size > (size_t)2 * CUTOFFS_MAX * sizeof(struct cutoff)) {
        (void)keep_largest(&s->found);
    }
}

static void aim(struct log_cut *cut, const struct deletion *deletion)
{
    if (deletion->retention != NULL) {
        log_cut_set_retention(cut, deletion->retention);
        return;
    }
    for (int32_t i = 0; i < cut->topic->facts.partition_count; i++) {
        if (deletion->partition == NO_PARTITION || deletion->partition == i) {
            cut->below[i] = deletion->offset == -1 ? INT64_MAX
                            : deletion->offset > 0 ? deletion->offset
                                                   : 0;
        }
    }
}

static void look_at(struct cutoff_search *s, const struct deletion *const *deletions, size_t count)
{
    struct arena arena = {0};
    struct name_map places = {0};
    const char *names[TOPICS_PER_LOOK];
    for (size_t i = 0; i < count; i++) {
        size_t place = name_map_count(&places);
        if (!name_map_has(&places, deletions[i]->topic)) {
            names[place] = deletions[i]->topic;
            name_map_put(&places, deletions[i]->topic, "", (int64_t)place);
        }
    }
    struct cluster_snapshot cluster;
    if (topic_facts_read_partitions(s->client, names, name_map_count(&places), &arena, &cluster,
                                    &(struct failure){""})) {
        topic_facts_read_offsets(s->client, &cluster);
        struct log_cut *cuts = arena_array(&arena, count, sizeof *cuts);
        for (size_t i = 0; i < count; i++) {
            struct topic_snapshot *topic =
                &cluster.topics[name_map_find(&places, slice_of(deletions[i]->topic))->number];
            if (deletions[i]->retention != NULL) {
                topic->facts.config = *deletions[i]->retention;
            }
            cuts[i] = log_cut_of(topic, s->listing, false, &arena);
            aim(&cuts[i], deletions[i]);
        }
        log_cuts_locate(s->client, &cluster, cuts, count, clock_unix_ms());
        for (size_t i = 0; i < count; i++) {
            count_groups(s, deletions[i], &cuts[i]);
        }
    } else {
        s->query->is_incomplete = true;
    }
    name_map_clear(&places);
    arena_fini(&arena);
}

static void search(struct cutoff_query *q, const struct client *client,
                   const struct group_listing *listing)
{
    struct cutoff_search s = {q, client, listing, .found = {0}};
    const struct deletion *batch[TOPICS_PER_LOOK];
    size_t count = 0;
    q->is_incomplete = !group_listing_is_complete(listing);
    for (size_t i = 0; i < q->deletion_count; i++) {
        if (name_map_has(&listing->topics, q->deletions[i].topic)) {
            batch[count++] = &q->deletions[i];
        }
        if (count == TOPICS_PER_LOOK || (count > 0 && i + 1 == q->deletion_count)) {
            look_at(&s, batch, count);
            count = 0;
        }
    }
    q->cutoff_count = keep_largest(&s.found);
    q->cutoffs = arena_array(&q->arena, q->cutoff_count, sizeof *q->cutoffs);
    for (size_t i = 0; s.found.data != NULL && i < q->cutoff_count; i++) {
        q->cutoffs[i] = ((const struct cutoff *)s.found.data)[i];
        q->cutoffs[i].group = arena_string(&q->arena, slice_of(q->cutoffs[i].group));
    }
    buffer_fini(&s.found);
}

/* A descriptor that becomes readable after that time, or -1. */
static int open_timer(uint64_t ms)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    const struct itimerspec once = {.it_value = {(time_t)(ms / 1000), (long)(ms % 1000) * 1000000}};
    CHECK(fd < 0 || timerfd_settime(fd, 0, &once, NULL) == 0);
    return fd;
}

static void run_query(struct executor_call *call)
{
    struct cutoff_query *q = CONTAINER_OF(call, struct cutoff_query, call);
    uint64_t now_ms = clock_monotonic_ms();
    int timer = now_ms < q->deadline_ms ? open_timer(q->deadline_ms - now_ms) : -1;
    if (timer < 0) {
        return;
    }
    struct client *client = client_with_stop_fd(q->monitor->client, timer);
    struct shared_listing *shared = shared_listing_reuse(q->monitor);
    shared = shared != NULL ? shared : shared_listing_read(q->monitor, client, LISTING_MS);
    search(q, client, &shared->listing);
    shared_listing_release(shared);
    free(client);
    close(timer);
}

static void reply(struct executor_call *call)
{
    struct cutoff_query *q = CONTAINER_OF(call, struct cutoff_query, call);
    q->done(q);
}

void group_monitor_find_cutoffs(struct group_monitor *m, struct cutoff_query *query,
                                struct mailbox *reply_to)
{
    query->monitor = m;
    query->deadline_ms = clock_monotonic_ms() + QUERY_MS;
    query->is_incomplete = true;
    if (m->is_running) {
        executor_call(m->queries, &query->call, run_query, reply_to, reply);
    } else {
        query->done(query);
    }
}
