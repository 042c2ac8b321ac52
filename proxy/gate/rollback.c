#include "proxy/gate/rollback.h"

#include <inttypes.h>

#include "policy/effective_rule.h"

bool rollback_check_begin(struct rollback_check *check, struct gate *gate,
                          const struct policy_settings *policy, struct failure *failure)
{
    rollback_check_fini(check);
    check->metadata_offset = ledger_summary(gate_ledger(gate)).metadata_offset;
    struct topic_baseline_list *list = &check->remaining;
    bool ok = ledger_copy_records(gate_ledger(gate), list, &check->arena, failure);
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct topic_baseline *r = &list->records[i];
        struct effective_rule rule =
            effective_rule_find(policy, RESOURCE_TOPIC, slice_of(r->facts.name), NULL);
        if (r->facts.gone || rule.transient || (rule.observe && policy->mode != MODE_OBSERVE)) {
            topic_baseline_fini(r);
        } else {
            list->records[kept++] = *r;
        }
    }
    list->count = kept;
    return ok;
}

void rollback_check_fini(struct rollback_check *check)
{
    topic_baseline_list_fini(&check->remaining);
    arena_fini(&check->arena);
    *check = (struct rollback_check){.since_ms = check->since_ms};
}

static bool is_same_topic(const struct topic_baseline *recorded, const struct topic_snapshot *live)
{
    return live->presence == TOPIC_PRESENT && !topic_ids_differ(recorded->facts.id, live->facts.id);
}

static bool had_drifted(const struct rollback_check *check, const struct topic_baseline *recorded)
{
    return recorded->drift_since_ms != 0 && recorded->drift_since_ms < check->since_ms;
}

static bool compare_topics(const struct rollback_check *check, const struct client *client,
                           const struct cluster_snapshot *snapshot, struct rollback_round *round,
                           struct failure *failure)
{
    const struct topic_baseline *named = NULL; /* an application's topic, if one is lost */
    size_t lost = 0;
    size_t left = 0;
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        const struct topic_baseline *recorded = &check->remaining.records[i];
        if (is_same_topic(recorded, &snapshot->topics[i])) {
            left++;
        } else if (snapshot->topics[i].presence != TOPIC_UNKNOWN && !had_drifted(check, recorded)) {
            lost++;
            named =
                named == NULL || (named->is_internal && !recorded->is_internal) ? recorded : named;
        }
    }
    int64_t metadata_offset = -1;
    if (lost > 0 && left > 0 && !client_metadata_offset(client, &metadata_offset, failure)) {
        return false;
    }
    round->has_gone_back =
        lost > 0 &&
        (left == 0 || (metadata_offset >= 0 && metadata_offset < check->metadata_offset));
    if (round->has_gone_back) {
        failure_set(
            &round->sign,
            left == 0
                ? "the cluster came back with none of its topics, such as %s"
                : "the cluster came back from an older copy, without topic %s as it was recorded",
            named->facts.name);
    }
    return true;
}

/* Returns whether some of its partitions are left to compare. */
static bool compare_logs(struct topic_baseline *recorded, const struct topic_snapshot *live,
                         struct rollback_round *round)
{
    bool is_open = false;
    for (int32_t i = 0; recorded->facts.partitions != NULL && i < recorded->facts.partition_count;
         i++) {
        int64_t *end_offset = &recorded->facts.partitions[i].end_offset;
        const struct partition_facts *now =
            i < live->facts.partition_count ? &live->facts.partitions[i] : NULL;
        if (*end_offset <= 0 || (now != NULL && now->end_offset >= *end_offset)) {
            *end_offset = -1;
        } else if (now != NULL && now->end_offset < 0) {
            *(now->has_leader ? &round->unanswered : &round->leaderless) += 1;
            is_open = true;
        } else if (!round->has_gone_back ||
                   (round->blames_internal_topic && !recorded->is_internal)) {
            round->has_gone_back = true;
            round->blames_internal_topic = recorded->is_internal;
            failure_set(&round->sign,
                        "the cluster came back with a shorter log: %s-%" PRId32 " ends at %" PRId64
                        ", and ended at %" PRId64,
                        live->facts.name, i, now != NULL ? now->end_offset : 0, *end_offset);
        }
    }
    return is_open;
}

bool rollback_check_run(struct rollback_check *check, const struct client *client,
                        struct rollback_round *round, struct failure *failure)
{
    struct topic_baseline_list *list = &check->remaining;
    struct arena arena = {0};
    struct cluster_snapshot snapshot;
    const char **names = arena_array(&arena, list->count + 1, sizeof *names);
    for (size_t i = 0; i < list->count; i++) {
        names[i] = list->records[i].facts.name;
    }
    *round = (struct rollback_round){0};
    bool ok = topic_facts_read_partitions(client, names, list->count, &arena, &snapshot, failure);
    if (ok && list->cluster_id[0] != '\0' && strcmp(snapshot.cluster_id, list->cluster_id) != 0) {
        round->sign = gate_other_cluster_cause(list->cluster_id, snapshot.cluster_id);
        round->has_gone_back = round->is_other_cluster = true;
    } else if (ok && !check->has_compared_topics) {
        ok = check->has_compared_topics = compare_topics(check, client, &snapshot, round, failure);
    }
    if (ok && !round->has_gone_back) {
        topic_facts_read_offsets(client, &snapshot); /* those missing stay for the next round */
        size_t kept = 0;
        for (size_t i = 0; i < list->count; i++) {
            struct topic_baseline *r = &list->records[i];
            if (is_same_topic(r, &snapshot.topics[i]) &&
                !(r->is_replaced && had_drifted(check, r)) &&
                compare_logs(r, &snapshot.topics[i], round)) {
                list->records[kept++] = *r;
            } else {
                topic_baseline_fini(r);
            }
        }
        list->count = kept;
    }
    arena_fini(&arena);
    return ok;
}
