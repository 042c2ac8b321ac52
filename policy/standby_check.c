#include "policy/standby_check.h"

#include <inttypes.h>

#include "policy/effective_rule.h"
#include "policy/format.h"
#include "policy/gate_check_internal.h"

#define SEE_MIRROR "see that MirrorMaker runs and copies it"

static void check_missing(struct check *c, const struct topic_facts *recorded,
                          const struct copy_facts *facts)
{
    c->verdict.lost_records = check_known_records(recorded);
    enum grade grade = c->verdict.lost_records > 0 ? GRADE_LOST : GRADE_WRONG;
    if (facts->renamed != NULL) {
        check_add(c, grade, "renamed",
                  "mirror with replication.policy.class="
                  "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
                  "the standby has it as %s, which its clients do not ask for", facts->renamed);
    } else {
        check_add(c, grade, "missing", SEE_MIRROR,
                  "the standby lacks it, and it holds %" PRId64 " records",
                  c->verdict.lost_records);
    }
}

static void check_contents(struct check *c, const struct copy_facts *facts, int64_t lag_max_ms)
{
    c->verdict.lost_records = facts->behind + facts->likely_behind;
    if (facts->behind > 0) {
        const char *text =
            arena_format(c->arena, "it is %" PRId64 " records behind", facts->behind);
        if (facts->waited_ms >= 1000) {
            text = arena_format(c->arena, "%s, and the oldest has waited for %s", text,
                                format_duration(c->arena, facts->waited_ms / 1000 * 1000));
        }
        if (facts->waited_ms >= lag_max_ms) {
            check_add(c, GRADE_UNREADY, "behind", SEE_MIRROR, "%s", text);
        } else {
            c->verdict.note = text;
        }
    }
    if (facts->diverged > 0) {
        check_add(c, GRADE_WRONG, "diverged", "delete it from the standby, and mirror it anew",
                  "in %" PRId64
                  " partitions the source has none of its last records: it is no copy, "
                  "has other timestamps, or is behind by more than the retention",
                  facts->diverged);
    }
    if (facts->unread > 0) {
        check_add(c, GRADE_UNCHECKED, "uncompared", "check again; or fail over without knowing",
                  "%" PRId64 " of its partitions could not be compared, and by the ledger the copy "
                  "lacks at least %" PRId64 " records: %s",
                  facts->unread, facts->likely_behind, facts->trouble);
    }
    c->verdict.newest_ms = facts->newest_ms;
}

struct gate_verdict standby_check_topic(const struct policy_settings *policy,
                                        const struct topic_facts *recorded,
                                        const struct topic_facts *copy,
                                        const struct copy_facts *facts, int64_t lag_max_ms,
                                        struct arena *arena)
{
    struct check c = {{.kind = SUBJECT_TOPIC, .name = recorded->name}, arena};
    if (copy == NULL) {
        check_missing(&c, recorded, facts);
        return c.verdict;
    }
    struct effective_rule effective =
        effective_rule_find(policy, RESOURCE_TOPIC, slice_of(recorded->name), NULL);
    check_shape(&c, policy, recorded, copy);
    for (size_t i = 0; i < c.verdict.problem_count; i++) {
        c.verdict.problems[i].next = "give it the source's shape on the standby";
    }
    check_contents(&c, facts, lag_max_ms);
    check_retention(&c, &effective, copy);
    check_health(&c, &effective, copy);
    return c.verdict;
}

static const char *describe_carry(const struct carry_facts *facts, struct arena *arena)
{
    const struct {
        int64_t count;
        const char *how;
    } ways[] = {
        {facts->by_records, "after the last record that it read"},
        {facts->by_checkpoint, "at MirrorMaker's checkpoint"},
        {facts->from_start, "at the start"},
    };
    const char *text = "it goes on";
    const char *comma = "";
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        if (ways[i].count > 0) {
            text = arena_format(arena, "%s%s %s in %" PRId64 " partition%s", text, comma,
                                ways[i].how, ways[i].count, ways[i].count == 1 ? "" : "s");
            comma = ",";
        }
    }
    return comma[0] == '\0' ? NULL
                            : arena_format(arena, "%s, and repeats at most %" PRId64 " records",
                                           text, facts->repeated);
}

struct gate_verdict standby_check_group(const struct carry_facts *facts, struct arena *arena)
{
    struct check c = {{.kind = facts->is_queue ? SUBJECT_QUEUE : SUBJECT_GROUP,
                       .name = facts->name,
                       .note = describe_carry(facts, arena),
                       .repeated_records = facts->repeated},
                      arena};
    if (facts->trouble != NULL) {
        check_add(&c, GRADE_UNCHECKED, "unchecked", "check again", "%s", facts->trouble);
    }
    if (facts->missed > 0) {
        check_add(&c, GRADE_WRONG, "before-start", "let it catch up; or mirror its topics anew",
                  "%" PRId64 " records that it has not read precede the copy's first",
                  facts->missed);
    }
    if (facts->ahead > 0) {
        check_add(&c, GRADE_UNREADY, "ahead",
                  "wait for a new checkpoint; if none comes, mirror anew to an empty standby",
                  "in %" PRId64 " partitions MirrorMaker's checkpoint is past its position, so "
                  "without the source it would skip records",
                  facts->ahead);
    }
    if (facts->uncarried > 0) {
        check_add(&c, GRADE_UNREADY, "uncarried",
                  "see that MirrorMaker emits checkpoints, and that its groups include this one",
                  "in %" PRId64 " partitions MirrorMaker has no checkpoint of it, so without the "
                  "source it would start from the beginning",
                  facts->uncarried);
    }
    return c.verdict;
}
