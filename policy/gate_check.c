#include "policy/gate_check.h"

#include <inttypes.h>

#include "base/shell.h"
#include "policy/drift.h"
#include "policy/format.h"
#include "policy/gate_check_internal.h"
#include "policy/setting_table.h"

#define ADOPT "holdfast gate adopt --reason TEXT"

/* The partitions that have one kind of problem. */
struct partition_tally {
    int64_t count;
    int64_t records;
    const char *topic; /* of the first, like the next */
    int32_t partition;
};

const char *subject_kind_name(enum subject_kind kind)
{
    static const char *const names[] = {"cluster", "topic", "group", "queue"};
    return names[kind];
}

const char *grade_name(enum grade grade)
{
    static const char *const names[] = {"pass", "unchecked", "unready", "wrong", "lost"};
    return names[grade];
}

void check_add(struct check *c, enum grade grade, const char *code, const char *next,
               const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct problem problem = {code, arena_vformat(c->arena, format, arguments), next};
    va_end(arguments);
    struct gate_verdict *v = &c->verdict;
    v->problems = arena_grow(c->arena, v->problems, v->problem_count, sizeof problem);
    v->problems[v->problem_count++] = problem;
    v->grade = grade > v->grade ? grade : v->grade;
}

static int64_t saturated_sum(int64_t a, int64_t b)
{
    return b > INT64_MAX - a ? INT64_MAX : a + b;
}

static void count(struct partition_tally *t, const char *topic, int32_t partition, int64_t records)
{
    if (t->count++ == 0) {
        t->topic = topic;
        t->partition = partition;
    }
    t->records = saturated_sum(t->records, records);
}

static const char *where(const struct check *c, const struct partition_tally *t)
{
    const char *first = arena_format(c->arena, "%s-%" PRId32, t->topic, t->partition);
    return t->count == 1 ? first
                         : arena_format(c->arena, "%s and %" PRId64 " more", first, t->count - 1);
}

struct gate_verdict gate_unchecked(enum subject_kind kind, const char *name, const char *cause,
                                   struct arena *arena)
{
    struct check c = {{.kind = kind, .name = name}, arena};
    check_add(&c, GRADE_UNCHECKED, "unchecked", "check again; if this lasts, run holdfast doctor",
              "%s", cause);
    return c.verdict;
}

struct gate_verdict gate_check_cluster(const char *recorded_id, const char *live_id,
                                       struct arena *arena)
{
    if (recorded_id[0] == '\0' || live_id[0] == '\0') {
        return gate_unchecked(SUBJECT_CLUSTER, live_id,
                              live_id[0] == '\0' ? "the brokers do not give the cluster's id"
                                                 : "no cluster id has been recorded",
                              arena);
    }
    struct check c = {{.kind = SUBJECT_CLUSTER, .name = live_id}, arena};
    if (strcmp(recorded_id, live_id) != 0) {
        check_add(&c, GRADE_WRONG, "identity",
                  "bring that one back; or accept this one: holdfast restore, then " ADOPT,
                  "this is not the recorded cluster, %s", recorded_id);
    }
    return c.verdict;
}

static bool is_looked_up(const struct topic_facts *t, int32_t i)
{
    return t->partitions != NULL && i >= 0 && i < t->partition_count &&
           t->partitions[i].end_offset >= 0;
}

int64_t check_known_records(const struct topic_facts *t)
{
    int64_t records = 0;
    for (int32_t i = 0; i < t->partition_count; i++) {
        if (is_looked_up(t, i) && t->partitions[i].start_offset >= 0 &&
            t->partitions[i].end_offset > t->partitions[i].start_offset) {
            records =
                saturated_sum(records, t->partitions[i].end_offset - t->partitions[i].start_offset);
        }
    }
    return records;
}

void check_health(struct check *c, const struct effective_rule *effective,
                  const struct topic_facts *live)
{
    int64_t wanted = config_get(&live->config, SETTING_MIN_IN_SYNC);
    wanted = wanted > (int64_t)effective->rule->min_in_sync ? wanted
                                                            : (int64_t)effective->rule->min_in_sync;
    struct partition_tally leaderless = {0};
    struct partition_tally thin = {0};
    struct partition_tally silent = {0};
    for (int32_t i = 0; i < live->partition_count; i++) {
        const struct partition_facts *p = &live->partitions[i];
        if (!p->has_leader) {
            count(&leaderless, live->name, i, 0);
        } else if (p->in_sync < wanted && p->in_sync < p->replicas) {
            count(&thin, live->name, i, 0);
        }
        if (p->has_leader && p->end_offset < 0) {
            count(&silent, live->name, i, 0);
        }
    }
    const char *wait = "start the brokers that are down, and check again";
    if (leaderless.count > 0) {
        check_add(c, GRADE_UNREADY, "leader", wait, "no leader for %s", where(c, &leaderless));
    }
    if (thin.count > 0) {
        check_add(c, GRADE_UNREADY, "in-sync", wait,
                  "fewer than %" PRId64 " replicas in sync for %s", wanted, where(c, &thin));
    }
    if (silent.count > 0) {
        check_add(c, GRADE_UNCHECKED, "offsets", "check again", "no offsets came for %s",
                  where(c, &silent));
    }
}

static void check_same_log(struct check *c, const struct effective_rule *effective,
                           const struct topic_facts *recorded, const struct topic_facts *live,
                           enum log_evidence evidence)
{
    struct partition_tally shorter = {0};
    struct partition_tally unrecorded = {0};
    for (int32_t i = 0; i < recorded->partition_count; i++) {
        if (!is_looked_up(recorded, i)) {
            count(&unrecorded, live->name, i, 0);
        }
        if (is_looked_up(recorded, i) && is_looked_up(live, i) &&
            live->partitions[i].end_offset < recorded->partitions[i].end_offset) {
            count(&shorter, live->name, i,
                  recorded->partitions[i].end_offset - live->partitions[i].end_offset);
        }
    }
    const char *next = "bring back a newer copy of the log; or accept the loss: " ADOPT;
    int64_t held = check_known_records(recorded);
    if (shorter.count > 0) {
        c->verdict.lost_records = shorter.records;
        check_add(c, GRADE_LOST, "truncated", next,
                  "%" PRId64 " records are missing from the end of %s", shorter.records,
                  where(c, &shorter));
    } else if (held > 0 && facts_record_count(live) == 0 && !effective->transient) {
        c->verdict.lost_records = held;
        check_add(c, GRADE_LOST, "empty", next, "it is empty, and held %" PRId64 " records", held);
    } else if (held > 0 && evidence == EVIDENCE_NONE && !effective->transient) {
        check_add(c, GRADE_UNCHECKED, "unidentified",
                  "check its records by other means; then " ADOPT,
                  "topics have no ids here, and no record that holdfast knows it by "
                  "could be found, so it may be another topic of that name");
    }
    if (unrecorded.count > 0) {
        check_add(c, GRADE_UNCHECKED, "unrecorded", "check its records by other means; then " ADOPT,
                  "the ledger has no offsets for %s, so no loss would show", where(c, &unrecorded));
    }
}

static void check_other_log(struct check *c, const struct topic_facts *recorded,
                            const struct topic_facts *live)
{
    int64_t held = check_known_records(recorded);
    int64_t holds = facts_record_count(live);
    c->verdict.lost_records = holds >= 0 && held > holds ? held - holds : 0;
    check_add(c, c->verdict.lost_records > 0 ? GRADE_LOST : GRADE_WRONG, "replaced",
              "copy its records back if you have them; then " ADOPT,
              "it is another topic of that name: the recorded one held %" PRId64
              " records, and this one holds %s",
              held, holds >= 0 ? format_number(c->arena, holds) : "an unknown number");
}

void check_shape(struct check *c, const struct policy_settings *policy,
                 const struct topic_facts *recorded, const struct topic_facts *live)
{
    if (live->partition_count != recorded->partition_count) {
        check_add(c, GRADE_WRONG, "partitions",
                  "delete it and run holdfast restore; or keep it: " ADOPT,
                  "it has %" PRId32 " partitions and had %" PRId32 ", so keys would move",
                  live->partition_count, recorded->partition_count);
    }
    struct findings drift = drift_find(policy, recorded, live, c->arena);
    const char *text = NULL;
    for (size_t i = 0; i < drift.count; i++) {
        const struct finding *f = &drift.items[i];
        if (f->action == ACTION_SHRINK_RETENTION || f->action == ACTION_WEAKEN_REPLICATION) {
            text = text == NULL ? f->text : arena_format(c->arena, "%s; %s", text, f->text);
        }
    }
    if (text != NULL) {
        check_add(c, GRADE_WRONG, "weaker", "set it back; or keep it: " ADOPT, "%s", text);
    }
}

void check_retention(struct check *c, const struct effective_rule *effective,
                     const struct topic_facts *live)
{
    int64_t kept_ms = config_get(&live->config, SETTING_RETENTION_MS);
    if (config_expires(&live->config) && effective->recovery_time_ms > 0 && !effective->transient &&
        kept_ms <= (int64_t)effective->recovery_time_ms) {
        check_add(
            c, GRADE_WRONG, "retention", "raise its retention.ms, before records expire unread",
            "it keeps records for %s, and recovery takes %s", format_duration(c->arena, kept_ms),
            format_duration(c->arena, (int64_t)effective->recovery_time_ms));
    }
}

struct gate_verdict gate_check_topic(const struct policy_settings *policy,
                                     const struct topic_facts *recorded,
                                     const struct topic_facts *live, enum log_evidence evidence,
                                     struct arena *arena)
{
    const char *name = live != NULL ? live->name : recorded->name;
    struct check c = {{.kind = SUBJECT_TOPIC, .name = name}, arena};
    if (live == NULL) {
        c.verdict.lost_records = check_known_records(recorded);
        check_add(&c, c.verdict.lost_records > 0 ? GRADE_LOST : GRADE_WRONG, "missing",
                  "holdfast restore brings back its shape, but not its records",
                  "it is missing, and held %" PRId64 " records", c.verdict.lost_records);
        return c.verdict;
    }
    struct effective_rule effective =
        effective_rule_find(policy, RESOURCE_TOPIC, slice_of(name), NULL);
    if (recorded != NULL) {
        if ((topic_ids_differ(recorded->id, live->id) || evidence == EVIDENCE_OTHER_LOG) &&
            !recorded->gone) {
            check_other_log(&c, recorded, live);
        } else if (!recorded->gone) {
            check_same_log(&c, &effective, recorded, live, evidence);
        }
        check_shape(&c, policy, recorded, live);
    }
    check_retention(&c, &effective, live);
    check_health(&c, &effective, live);
    return c.verdict;
}

/* NULL if it is missing, or its offsets are not known. */
static const struct partition_facts *find_log(const struct view *live, const char *topic,
                                              int32_t partition)
{
    const struct topic_facts *t = view_find(live, topic);
    return t != NULL && is_looked_up(t, partition) ? &t->partitions[partition] : NULL;
}

static const char *advice_for(const struct group_facts *group, struct arena *arena)
{
    if (group->is_queue) {
        return "accept it: " ADOPT "; the queue then moves back inside the log by itself";
    }
    struct buffer word = {0};
    shell_quote(&word, group->name);
    const char *advice =
        arena_format(arena, "holdfast gate decide %s resume --reason TEXT (or replay, or skip)",
                     buffer_string(&word));
    buffer_fini(&word);
    return advice;
}

struct gate_verdict gate_check_group(const struct group_facts *group, const struct view *live,
                                     struct arena *arena)
{
    enum subject_kind kind = group->is_queue ? SUBJECT_QUEUE : SUBJECT_GROUP;
    if (group->trouble != NULL) {
        return gate_unchecked(kind, group->name, group->trouble, arena);
    }
    struct check c = {{.kind = kind, .name = group->name}, arena};
    struct partition_tally past = {0};
    struct partition_tally behind = {0};
    struct partition_tally unknown = {0};
    for (size_t i = 0; i < group->position_count; i++) {
        const struct group_position *p = &group->positions[i];
        const struct partition_facts *log = find_log(live, p->topic, p->partition);
        if (log == NULL) {
            count(&unknown, p->topic, p->partition, 0);
        } else if (p->offset > log->end_offset) {
            count(&past, p->topic, p->partition, p->offset - log->end_offset);
        } else if (p->offset < log->start_offset) {
            count(&behind, p->topic, p->partition, log->start_offset - p->offset);
        }
    }
    if (past.count > 0) {
        check_add(&c, GRADE_WRONG, "past-end", advice_for(group, arena),
                  "it is %" PRId64 " records past the end of %s", past.records, where(&c, &past));
    }
    if (behind.count > 0) {
        check_add(&c, GRADE_WRONG, "before-start", advice_for(group, arena),
                  "%" PRId64 " records that it had not read are gone "
                  "from %s",
                  behind.records, where(&c, &behind));
    }
    if (unknown.count > 0) {
        check_add(&c, GRADE_UNCHECKED, "no-log", "see to that topic first",
                  "it has a position in %s, whose log is not to be had", where(&c, &unknown));
    }
    return c.verdict;
}

static int compare_verdicts(const void *left, const void *right)
{
    const struct gate_verdict *a = left;
    const struct gate_verdict *b = right;
    if (a->grade != b->grade) {
        return a->grade > b->grade ? -1 : 1;
    }
    if (a->lost_records != b->lost_records) {
        return a->lost_records > b->lost_records ? -1 : 1;
    }
    if (a->kind != b->kind) {
        return a->kind < b->kind ? -1 : 1;
    }
    return strcmp(a->name, b->name);
}

void gate_sort_verdicts(struct gate_verdict *verdicts, size_t count)
{
    qsort(verdicts, count, sizeof *verdicts, compare_verdicts);
}

uint64_t gate_settings_to_restore(const struct topic_facts *recorded,
                                  const struct cluster_facts *cluster)
{
    uint64_t needed = recorded->overridden;
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        for (size_t i = 0; i < cluster->broker_count; i++) {
            if (config_has(&recorded->config, s) &&
                setting_is_weaker(s, config_get(&recorded->config, s),
                                  facts_inherited(cluster, &cluster->brokers[i], s))) {
                needed |= setting_bit(s);
            }
        }
    }
    return needed;
}
