#include "proxy/gate/standby.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/wire/mirror_checkpoint.h"

/* MirrorMaker and Connect keep these on each cluster for that cluster. */
static bool is_mirror_makers(const char *name)
{
    static const char *const globs[] = {"mm2-*.internal", ("*" CHECKPOINTS_TOPIC_SUFFIX),
                                        "heartbeats", "*.heartbeats"};
    for (size_t i = 0; i < COUNT_OF(globs); i++) {
        if (fnmatch(globs[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

static int compare_name_to_topic(const void *name, const void *topic)
{
    return strcmp(name, ((const struct standby_topic *)topic)->record->facts.name);
}

struct standby_topic *standby_find_topic(const struct standby *s, const char *name)
{
    return bsearch(name, s->topics, s->topic_count, sizeof *s->topics, compare_name_to_topic);
}

static void list_topics(struct standby *s)
{
    struct cluster_check *check = &s->cmd->check;
    s->topics = arena_array(&check->arena, check->recorded.count, sizeof *s->topics);
    for (size_t i = 0; i < check->recorded.count; i++) {
        const struct topic_baseline *r = &check->recorded.records[i];
        if (!r->facts.gone && !r->is_internal && !is_mirror_makers(r->facts.name)) {
            s->topics[s->topic_count++].record = r;
        }
    }
    for (size_t i = 0; i < check->look.snapshot.topic_count; i++) {
        struct topic_snapshot *seen = &check->look.snapshot.topics[i];
        struct standby_topic *t = standby_find_topic(s, seen->facts.name);
        if (t != NULL && seen->presence == TOPIC_PRESENT) {
            facts_resolve(&check->live.cluster, &seen->facts);
            t->copy = seen;
        } else if (t != NULL && seen->presence == TOPIC_UNKNOWN) {
            t->facts.trouble = seen->cause;
        }
        /* MirrorMaker's default puts the source's alias before each name. */
        const char *dot = strchr(seen->facts.name, '.');
        if (t == NULL && dot != NULL && (t = standby_find_topic(s, dot + 1)) != NULL) {
            t->facts.renamed = seen->facts.name;
        }
    }
}

/* A log that has been replaced or cut short says nothing of what the copy lacks. */
static bool is_recorded_log(const struct topic_facts *recorded, const struct topic_facts *live)
{
    for (int32_t i = 0; recorded->partitions != NULL && i < recorded->partition_count; i++) {
        if (i >= live->partition_count ||
            (live->partitions[i].end_offset >= 0 &&
             live->partitions[i].end_offset < recorded->partitions[i].end_offset)) {
            return false;
        }
    }
    return !topic_ids_differ(recorded->id, live->id);
}

static void read_source(struct standby *s, const struct failure *known_trouble)
{
    struct gate_command *cmd = s->cmd;
    struct failure failure;
    if (known_trouble != NULL) {
        s->source_trouble = *known_trouble;
    } else if (!cluster_check_read(&s->source, cmd->ledger, &s->own, &failure)) {
        failure_set(&s->source_trouble, "the source does not respond: %s", failure.cause);
    } else if (strcmp(s->source.look.snapshot.cluster_id, cmd->state->cluster_id) != 0) {
        failure_set(&s->source_trouble, "another cluster has taken the source's place");
    }
    const struct cluster_snapshot *snapshot = &s->source.look.snapshot;
    for (size_t i = 0; s->source_trouble.cause[0] == '\0' && i < snapshot->topic_count; i++) {
        const struct topic_snapshot *seen = &snapshot->topics[i];
        struct standby_topic *t = standby_find_topic(s, seen->facts.name);
        if (t != NULL && seen->presence == TOPIC_PRESENT &&
            is_recorded_log(&t->record->facts, &seen->facts)) {
            t->source = seen;
        }
    }
}

static void note_uncompared(struct standby *s, struct standby_topic *t, const char *cause)
{
    if (t->facts.unread++ == 0) {
        t->facts.trouble = arena_string(&s->cmd->check.arena, slice_of(cause));
    }
}

static void compare_partition(struct standby *s, struct standby_topic *t, int32_t partition)
{
    struct cluster_log source;
    struct cluster_log copy;
    t->copied_to[partition] = -1;
    if (!cluster_log_init(&copy, &s->copy_logs, t->copy, partition)) {
        return; /* its health says why */
    }
    enum log_answer answer = LOG_ANSWER_FAILED;
    struct log_lag lag;
    failure_set(&s->read_trouble, "its timestamps are missing or too far out of order");
    if (cluster_log_init(&source, &s->source_logs, t->source, partition)) {
        answer = log_copy_lag(&source.access, &copy.access, &lag);
    } else if (partition >= t->record->facts.partition_count) {
        return;
    } else if (s->source_trouble.cause[0] != '\0') {
        s->read_trouble = s->source_trouble;
    } else {
        failure_set(&s->read_trouble, "the source does not serve the recorded log");
    }
    struct log_entry last;
    if (answer == LOG_ANSWER_FOUND) {
        int64_t waited_ms = lag.since_ms > 0 ? clock_unix_ms() - lag.since_ms : 0;
        t->copied_to[partition] = lag.copied_to;
        t->facts.behind += source.access.end_offset - lag.copied_to;
        t->facts.waited_ms = waited_ms > t->facts.waited_ms ? waited_ms : t->facts.waited_ms;
    } else if (answer == LOG_ANSWER_NONE) {
        t->facts.diverged++;
    } else {
        note_uncompared(s, t, s->read_trouble.cause);
        if (log_last_before(&copy.access, copy.access.end_offset, &last) == LOG_ANSWER_FOUND &&
            last.timestamp_ms > t->facts.newest_ms) {
            t->facts.newest_ms = last.timestamp_ms;
        }
    }
}

/* The source's offset that the copy reaches at most, if the source's have no gaps. */
static int64_t likely_copied_to(const struct standby *s, const struct standby_topic *t,
                                int32_t partition)
{
    int64_t copy_end = t->copy->facts.partitions[partition].end_offset;
    int64_t start = t->record->facts.partitions[partition].start_offset;
    bool has_gaps = config_compacts(&t->record->facts.config) && copy_end > 0;
    int64_t reach = has_gaps || start < 0 ? INT64_MAX : start + copy_end;
    for (const struct carried_group *group = s->groups; group != NULL; group = group->hh.next) {
        for (const struct carried_topic *c = group->topics; c != NULL; c = c->next) {
            const struct carried_position *p = c->topic == t ? &c->positions[partition] : NULL;
            if (p != NULL && p->checkpoint_downstream >= 0 &&
                p->checkpoint_upstream < INT64_MAX - copy_end) {
                int64_t own = p->checkpoint_upstream + (copy_end - p->checkpoint_downstream);
                reach = own < reach ? own : reach;
            }
        }
    }
    return reach;
}

static void compare_topic(struct standby *s, struct standby_topic *t)
{
    const struct topic_facts *recorded = &t->record->facts;
    int32_t count = t->copy->facts.partition_count;
    t->copied_to = arena_array(&s->cmd->check.arena, (size_t)count, sizeof *t->copied_to);
    for (int32_t i = 0; i < count; i++) {
        int64_t unread = t->facts.unread;
        compare_partition(s, t, i);
        if (t->facts.unread > unread && recorded->partitions != NULL &&
            i < recorded->partition_count) {
            int64_t reach = likely_copied_to(s, t, i);
            int64_t end = recorded->partitions[i].end_offset;
            t->facts.likely_behind += end > reach ? end - reach : 0;
        }
    }
    for (int32_t i = count; recorded->partitions != NULL && i < recorded->partition_count; i++) {
        t->facts.likely_behind +=
            recorded->partitions[i].end_offset - recorded->partitions[i].start_offset;
    }
}

static void judge_topics(struct standby *s, int64_t lag_max_ms)
{
    struct cluster_check *check = &s->cmd->check;
    for (size_t i = 0; i < s->topic_count; i++) {
        struct standby_topic *t = &s->topics[i];
        const struct topic_facts *recorded = &t->record->facts;
        if (t->copy != NULL) {
            compare_topic(s, t);
        }
        cluster_check_add(check, t->copy == NULL && t->facts.trouble != NULL
                                     ? gate_unchecked(SUBJECT_TOPIC, recorded->name,
                                                      t->facts.trouble, &check->arena)
                                     : standby_check_topic(&s->cmd->settings->policy, recorded,
                                                           t->copy != NULL ? &t->copy->facts : NULL,
                                                           &t->facts, lag_max_ms, &check->arena));
    }
}

/* The source's ends are read first, so that a mirror that keeps up shows no lag. */
static void refresh_copy_offsets(struct standby *s)
{
    struct cluster_snapshot *snapshot = &s->cmd->check.look.snapshot;
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        struct topic_facts *facts = &snapshot->topics[i].facts;
        for (int32_t k = 0; k < facts->partition_count; k++) {
            facts->partitions[k].end_offset = -1;
        }
    }
    topic_facts_read_offsets(s->cmd->target.client, snapshot);
}

bool standby_survey(struct standby *s, struct gate_command *cmd, struct standby_options options)
{
    struct cluster_check *check = &cmd->check;
    *s = (struct standby){.cmd = cmd};
    cluster_check_fini(check);
    gate_command_look(cmd);
    if (cmd->state->cluster_id[0] == '\0') { /* the gate has yet to take the ledger's */
        field_repair(&cmd->state->cluster_id, check->recorded.cluster_id, AUDIT_NAME_MAX);
    }
    const char *id = check->look.snapshot.cluster_id;
    if (!check->is_reached || id[0] == '\0' || cmd->state->cluster_id[0] == '\0' ||
        strcmp(id, cmd->state->cluster_id) == 0) {
        gate_command_run_check(cmd);
        return false;
    }
    check->is_judged = true;
    target_cluster_init(&s->own, cmd->env, cmd->client, NULL, cmd->target.stop_fd);
    s->copy_logs = (struct cluster_logs){&cmd->target, &check->look.snapshot,
                                         clock_monotonic_ms() + STANDBY_COMPARE_MS,
                                         .failure = &s->read_trouble};
    list_topics(s);
    if (!options.skips_groups) {
        standby_read_checkpoints(s);
    }
    read_source(s, options.source_trouble);
    refresh_copy_offsets(s);
    s->source_logs = (struct cluster_logs){&s->own, &s->source.look.snapshot,
                                           s->copy_logs.deadline_ms, .failure = &s->read_trouble};
    cluster_check_add(check, (struct gate_verdict){.kind = SUBJECT_CLUSTER, .name = id});
    judge_topics(s, options.lag_max_ms);
    if (!options.skips_groups) {
        standby_carry_groups(s);
    }
    gate_sort_verdicts(check->verdicts, check->verdict_count);
    cluster_logs_fini(&s->copy_logs);
    cluster_logs_fini(&s->source_logs);
    return true;
}

void standby_fini(struct standby *s)
{
    HASH_CLEAR(hh, s->groups);
    cluster_check_fini(&s->source);
}
