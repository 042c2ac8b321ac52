#include "shadow/runner/leader_offsets.h"

#include <utlist.h>

#include "base/format.h"

struct leader_batchers {
    struct address address;
    struct batcher bounds;
    struct batcher by_time;
    struct leader_batchers *next;
};

/* The partitions of one topic that one broker leads. It writes only their places in `found`. */
struct leader_part {
    struct job job;
    struct leader_offsets *offsets;
    const struct address *leader;
    size_t query_count;
    struct leader_part *next;
};

static size_t add_queries(const struct leader_part *part, size_t time, struct offset_query *queries)
{
    const struct leader_offsets *o = part->offsets;
    size_t count = 0;
    for (size_t i = 0; i < o->count && o->times[time] != QUEUE_ADMIN_SKIP; i++) {
        if (o->topic->partitions[i].leader_address == part->leader) {
            queries[count++] =
                (struct offset_query){o->topic->name, (int32_t)i, o->times[time], .offset = -1};
        }
    }
    return count;
}

static void take_answers(struct leader_part *part, size_t time, const struct offset_query *queries)
{
    for (size_t i = 0; i < part->query_count; i++) {
        part->offsets->found[time][queries[i].partition] = queries[i].offset;
        if (part->job.ok) {
            part->job.ok = queue_admin_check_code(queries[i].error_code, &part->job.failure);
        }
    }
}

/* The parts are of different topics. Returns false if the broker did not answer. */
static bool list_for_time(struct job **jobs, size_t count, size_t time, struct failure *failure)
{
    const struct leader_part *first = (struct leader_part *)jobs[0];
    struct offset_query *queries = NULL;
    size_t query_count = 0;
    for (size_t i = 0, room = 0; i < count; i++) {
        struct leader_part *part = (struct leader_part *)jobs[i];
        if (query_count + part->offsets->count > room) {
            room = 2 * (query_count + part->offsets->count);
            queries = mem_resize(queries, room, sizeof *queries);
        }
        part->query_count = add_queries(part, time, queries + query_count);
        query_count += part->query_count;
    }
    bool ok = query_count == 0 || client_list_offsets(first->job.runner->client, first->leader,
                                                      queries, query_count, failure);
    for (size_t i = 0, at = 0; ok && i < count; i++) {
        struct leader_part *part = (struct leader_part *)jobs[i];
        take_answers(part, time, queries + at);
        at += part->query_count;
    }
    free(queries);
    return ok;
}

static const char *topic_of(const struct job *job)
{
    return ((const struct leader_part *)job)->offsets->topic->name;
}

static int compare_parts(const void *a, const void *b)
{
    return strcmp(topic_of(*(struct job *const *)a), topic_of(*(struct job *const *)b));
}

/* Moves one part of each topic to the front, and returns their number. A broker refuses a partition
 * that a request names twice. */
static size_t take_distinct(struct job **jobs, size_t count)
{
    qsort((void *)jobs, count, sizeof(struct job *), compare_parts);
    size_t taken = 1;
    for (size_t i = 1; i < count; i++) {
        if (compare_parts(&jobs[i], &jobs[taken - 1]) != 0) {
            struct job *displaced = jobs[taken];
            jobs[taken++] = jobs[i];
            jobs[i] = displaced;
        }
    }
    return taken;
}

static void list_parts(struct job **jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        jobs[i]->ok = true;
    }
    for (size_t taken; count > 0; jobs += taken, count -= taken) {
        taken = take_distinct(jobs, count);
        for (size_t time = 0; time < LEADER_OFFSETS_TIMES; time++) {
            if (!list_for_time(jobs, taken, time, &jobs[0]->failure)) {
                jobs[0]->ok = false;
                batch_share_outcome(jobs, count);
                return;
            }
        }
    }
}

static void fail(struct job *job, const char *cause)
{
    if (job->ok) {
        job->ok = failure_set(&job->failure, "cannot list the log's offsets: %s", cause);
    }
}

static void on_part_listed(struct job *job)
{
    struct leader_offsets *o = ((struct leader_part *)job)->offsets;
    if (!job->ok) {
        fail(o->job, job->failure.cause);
    }
    if (--o->parts_left == 0) {
        job_end(o->job);
    }
}

/* Addresses come and go with brokers, so a new one clears out those that are not in use. */
static struct leader_batchers *batchers_of(struct leader_batchers **all,
                                           const struct address *address)
{
    for (struct leader_batchers *leader = *all; leader != NULL; leader = leader->next) {
        if (address_equal(&leader->address, address)) {
            return leader;
        }
    }
    for (struct leader_batchers **link = all; *link != NULL;) {
        struct leader_batchers *old = *link;
        if (batcher_is_idle(&old->bounds) && batcher_is_idle(&old->by_time)) {
            *link = old->next;
            free(old);
        } else {
            link = &old->next;
        }
    }
    struct leader_batchers *leader = mem_alloc(sizeof *leader);
    leader->address = *address;
    leader->bounds.work = leader->by_time.work = list_parts;
    LL_PREPEND(*all, leader);
    return leader;
}

void leader_offsets_run(struct leader_batchers **all, struct leader_offsets *offsets,
                        struct job *job, void (*done)(struct job *job))
{
    job_begin(job, done);
    job->ok = true;
    offsets->job = job;
    for (size_t time = 0; time < LEADER_OFFSETS_TIMES; time++) {
        offsets->found[time] = arena_array(&job->arena, offsets->count, sizeof(int64_t));
        memset(offsets->found[time], -1, offsets->count * sizeof(int64_t));
    }
    struct leader_part *parts = NULL;
    for (size_t i = 0; i < offsets->count; i++) {
        const struct partition_view *partition = &offsets->topic->partitions[i];
        if (partition->leader >= 0 && partition->leader_address == NULL) {
            fail(job, arena_format(&job->arena, "partition %zu has no leader", i));
        }
        struct leader_part *part = NULL;
        LL_SEARCH_SCALAR(parts, part, leader, partition->leader_address);
        if (part == NULL && partition->leader_address != NULL) {
            part = job_new(job->runner, NULL, sizeof *part);
            part->offsets = offsets;
            part->leader = partition->leader_address;
            LL_PREPEND(parts, part);
            offsets->parts_left++;
            struct leader_batchers *leader = batchers_of(all, part->leader);
            batcher_add(offsets->is_by_time ? &leader->by_time : &leader->bounds, &part->job,
                        on_part_listed);
        }
    }
    if (parts == NULL) {
        job_end_later(job);
    }
}

void leader_batchers_free(struct leader_batchers *all)
{
    struct leader_batchers *leader, *next;
    LL_FOREACH_SAFE (all, leader, next) {
        free(leader);
    }
}
