/*
 * Where each group and queue would go on from on the standby. A queue goes there as its mirror,
 * which is where it starts once it finds that its log has been replaced.
 *
 * Offsets that a group already has on the standby are no evidence: MirrorMaker never moves them
 * back, and after a failback they may be of an earlier log.
 */
#include <utlist.h>

#include "base/format.h"
#include "base/wire/mirror_checkpoint.h"
#include "proxy/gate/standby.h"
#include "shadow/runner/mirror_metadata.h"

enum {
    POSITIONS_MAX = 1000 * 1000
};

static struct carried_group *add_group(struct standby *s, const char *name)
{
    struct arena *arena = &s->cmd->check.arena;
    struct carried_group *group = NULL;
    HASH_FIND_STR(s->groups, name, group);
    if (group == NULL) {
        group = arena_array(arena, 1, sizeof *group);
        group->name = arena_string(arena, slice_of(name));
        group->facts.is_queue = slice_starts_with(slice_of(name), slice_of(MIRROR_PREFIX));
        group->facts.name = group->name + (group->facts.is_queue ? strlen(MIRROR_PREFIX) : 0);
        HASH_ADD_KEYPTR(hh, s->groups, group->name, strlen(name), group);
    }
    return group;
}

/* NULL unless the standby has a copy of that partition. */
static const struct standby_topic *find_copied(const struct standby *s, const char *topic,
                                               int32_t partition)
{
    const struct standby_topic *t = standby_find_topic(s, topic);
    return t != NULL && t->copy != NULL && partition >= 0 &&
                   partition < t->copy->facts.partition_count
               ? t
               : NULL;
}

static struct carried_topic *add_topic(struct standby *s, struct carried_group *group,
                                       const struct standby_topic *t)
{
    struct arena *arena = &s->cmd->check.arena;
    struct carried_topic *c = NULL;
    LL_SEARCH_SCALAR(group->topics, c, topic, t);
    if (c == NULL) {
        size_t count = (size_t)t->copy->facts.partition_count;
        c = arena_array(arena, 1, sizeof *c);
        *c = (struct carried_topic){t, arena_array(arena, count, sizeof *c->positions),
                                    .targets = arena_array(arena, count, sizeof *c->targets)};
        for (size_t i = 0; i < count; i++) {
            c->positions[i] = (struct carried_position){.offset = -1, .checkpoint_downstream = -1};
        }
        LL_PREPEND(group->topics, c);
        s->position_count += count;
    }
    return c;
}

/* One from before the last failover, or from before its topic was made anew, is of another log. */
static void on_checkpoint(void *standby, const struct record *record)
{
    struct standby *s = standby;
    struct mirror_checkpoint m;
    if (!mirror_checkpoint_decode(record->key, record->value, &m) || slice_contains(m.group, 0) ||
        record->timestamp_ms <= gate_state_failover_serial(s->cmd->state)) {
        return;
    }
    char *group = slice_to_string(m.group);
    char *topic = slice_to_string(m.topic);
    const struct standby_topic *t = find_copied(s, topic, m.partition);
    if (t != NULL && record->timestamp_ms > t->record->facts.recreated_at_ms &&
        s->position_count < POSITIONS_MAX) {
        struct carried_position *p = &add_topic(s, add_group(s, group), t)->positions[m.partition];
        if (record->timestamp_ms >= p->checkpoint_ms) {
            p->checkpoint_ms = record->timestamp_ms;
            p->checkpoint_upstream = m.upstream_offset;
            p->checkpoint_downstream = m.downstream_offset;
        }
    }
    free(topic);
    free(group);
}

void standby_read_checkpoints(struct standby *s)
{
    struct cluster_check *check = &s->cmd->check;
    for (size_t i = 0; i < check->look.snapshot.topic_count; i++) {
        const struct topic_snapshot *seen = &check->look.snapshot.topics[i];
        if (!slice_ends_with(slice_of(seen->facts.name), slice_of(CHECKPOINTS_TOPIC_SUFFIX)) ||
            seen->presence == TOPIC_ABSENT) {
            continue;
        }
        struct cluster_log log;
        failure_set(&s->read_trouble, "%s is not served", seen->facts.name);
        if (!cluster_log_init(&log, &s->copy_logs, seen, 0) ||
            !cluster_log_scan(&log, on_checkpoint, s)) {
            cluster_check_add_unchecked(check, "checkpoints", s->read_trouble.cause);
        }
    }
    if (s->position_count >= POSITIONS_MAX) {
        cluster_check_add_unchecked(check, "checkpoints", "they cover over 1,000,000 positions");
    }
}

/* The state of a queue that has not run since the last failover is of the cluster before. */
static bool is_of_recorded_log(const struct standby *s, const struct group_facts *queue,
                               const struct standby_topic *t)
{
    return strcmp(queue->cluster_id, s->cmd->state->cluster_id) == 0 &&
           !topic_ids_differ(queue->topic_id, t->record->facts.id);
}

static void add_positions(struct standby *s, const struct group_facts *facts)
{
    const char *name = facts->is_queue
                           ? arena_format(&s->cmd->check.arena, MIRROR_PREFIX "%s", facts->name)
                           : facts->name;
    if (facts->trouble != NULL) {
        add_group(s, name)->facts.trouble =
            arena_string(&s->cmd->check.arena, slice_of(facts->trouble));
    }
    for (size_t i = 0; i < facts->position_count; i++) {
        const struct group_position *from = &facts->positions[i];
        const struct standby_topic *t = find_copied(s, from->topic, from->partition);
        if (t == NULL) {
            continue;
        }
        struct carried_group *group = add_group(s, name);
        struct carried_position *p = &add_topic(s, group, t)->positions[from->partition];
        group->is_share = facts->is_share;
        group->is_listed = !group->facts.is_queue;
        if (facts->is_queue && is_of_recorded_log(s, facts, t)) {
            p->offset = from->start_offset;
            p->finished = from->finished;
        } else if (!facts->is_queue && t->source != NULL && p->offset < 0) {
            p->offset = from->offset;
        }
    }
}

/* One partition of one group. */
struct carry {
    struct carry_facts *facts;
    const struct carried_position *position;
    struct cluster_log source;
    struct cluster_log copy;
    bool has_source;
};

/* Returns -1 if the records do not tell. */
static int64_t match_records(struct carry *c, int64_t copied_to)
{
    int64_t offset = c->position->offset;
    if (!c->has_source || offset < 0) {
        return -1;
    }
    struct log_match match;
    int64_t before = copied_to >= 0 && copied_to < offset ? copied_to : offset;
    enum log_answer answer = log_match(&c->source.access, before, &c->copy.access, &match);
    if (answer == LOG_ANSWER_FOUND) {
        /* A mirror that has restarted leaves more in the copy than the source has. */
        int64_t surplus =
            copied_to >= 0 ? (c->copy.access.end_offset - match.offset) - (copied_to - before) : 0;
        c->facts->by_records++;
        c->facts->repeated +=
            (surplus > match.slack ? surplus : match.slack) + c->position->finished;
        return match.offset;
    }
    int64_t first = 0;
    if (answer == LOG_ANSWER_FAILED ||
        log_copy_first(&c->source.access, &c->copy.access, &first) != LOG_ANSWER_FOUND ||
        first < offset) {
        return -1;
    }
    struct log_entry unread; /* the copy has nothing that it has read */
    if (log_last_before(&c->source.access, first, &unread) == LOG_ANSWER_FOUND &&
        unread.offset >= offset) {
        int64_t start = c->source.access.start_offset;
        c->facts->missed += unread.offset + 1 - (offset > start ? offset : start);
    }
    c->facts->from_start++;
    c->facts->repeated += c->position->finished;
    return c->copy.access.start_offset;
}

/* `matched` may be early where records are alike, so a checkpoint past it is looked up in turn. */
static bool is_checkpoint_ahead(const struct carry *c, int64_t matched)
{
    const struct carried_position *p = c->position;
    struct log_match back;
    return p->checkpoint_downstream > c->copy.access.end_offset ||
           (p->offset >= 0 && p->checkpoint_upstream > p->offset) ||
           (matched >= 0 && p->checkpoint_downstream > matched &&
            log_match(&c->copy.access, p->checkpoint_downstream, &c->source.access, &back) ==
                LOG_ANSWER_FOUND &&
            back.offset > p->offset);
}

static int64_t carry_position(struct carry *c, int64_t copied_to)
{
    const struct carried_position *p = c->position;
    const struct log_access *copy = &c->copy.access;
    int64_t target = match_records(c, copied_to);
    bool has_checkpoint = p->checkpoint_downstream >= 0;
    bool is_ahead = has_checkpoint && is_checkpoint_ahead(c, target);
    c->facts->ahead += is_ahead && c->has_source;
    c->facts->uncarried += !has_checkpoint && c->has_source && target > copy->start_offset;
    if (target >= 0) {
        return target;
    }
    if (has_checkpoint && !is_ahead && p->checkpoint_downstream > copy->start_offset) {
        c->facts->by_checkpoint++;
        target = p->checkpoint_downstream;
    } else {
        c->facts->from_start++;
        target = copy->start_offset;
    }
    c->facts->repeated += p->offset != 0 ? copy->end_offset - target : p->finished;
    return target;
}

static void carry_topic(struct standby *s, struct carried_group *group, struct carried_topic *topic)
{
    const struct standby_topic *t = topic->topic;
    for (int32_t i = 0; i < t->copy->facts.partition_count; i++) {
        struct carry c = {&group->facts, .position = &topic->positions[i]};
        c.has_source = cluster_log_init(&c.source, &s->source_logs, t->source, i);
        if (group->is_listed && t->source != NULL && c.position->offset < 0) {
            topic->targets[i] = -1;
        } else if (cluster_log_init(&c.copy, &s->copy_logs, t->copy, i)) {
            topic->targets[i] = carry_position(&c, t->copied_to[i]);
        } else {
            topic->targets[i] = 0; /* opening the gate moves it to the log's start */
            group->facts.from_start++;
        }
    }
}

void standby_carry_groups(struct standby *s)
{
    struct cluster_check *check = &s->cmd->check;
    for (size_t i = 0; i < check->group_count && check->groups[i].is_queue; i++) {
        add_positions(s, &check->groups[i]);
    }
    const struct cluster_check *source = &s->source;
    bool has_source = s->source_trouble.cause[0] == '\0';
    for (size_t i = 0; has_source && i < source->group_count; i++) {
        if (!source->groups[i].is_queue) {
            add_positions(s, &source->groups[i]);
        }
    }
    for (size_t i = 0; has_source && i < source->idle_mirror_count; i++) {
        add_positions(s, &source->idle_mirrors[i]);
    }
    if (!has_source || !source->knows_all_groups) {
        cluster_check_add_unchecked(check, "the source's groups",
                                    "not all could be listed, so one that has no checkpoint is "
                                    "known only once its members come");
    }
    for (struct carried_group *group = s->groups; group != NULL; group = group->hh.next) {
        for (struct carried_topic *topic = group->topics; topic != NULL; topic = topic->next) {
            carry_topic(s, group, topic);
        }
        cluster_check_add(check, standby_check_group(&group->facts, &check->arena));
    }
}
