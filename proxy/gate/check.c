/*
 * check: gathers what the gate's check needs from a cluster, the ledger and the queues' store,
 * and has it judged. It changes nothing.
 *
 * Records and positions are read before the logs' ends, so that traffic in between cannot look like
 * a loss.
 */
#include "base/clock.h"
#include "base/format.h"
#include "proxy/gate/gate_command.h"
#include "shadow/client/topic_identity.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/positions.h"

enum {
    CONFIGS_PER_REQUEST = 200
};

void cluster_check_add(struct cluster_check *check, struct gate_verdict verdict)
{
    check->verdicts =
        arena_grow(&check->arena, check->verdicts, check->verdict_count, sizeof verdict);
    check->verdicts[check->verdict_count++] = verdict;
}

void cluster_check_add_unchecked(struct cluster_check *check, const char *what, const char *cause)
{
    cluster_check_add(check, gate_unchecked(SUBJECT_CLUSTER, what, cause, &check->arena));
}

/* Queues are read first. A queue's own state says more than its mirror, but a queue that has lost
 * its state starts from there. */
static bool is_idle_mirror(const struct cluster_check *check, const struct group_facts *group)
{
    if (group->is_queue || !slice_starts_with(slice_of(group->name), slice_of(MIRROR_PREFIX))) {
        return false;
    }
    size_t covered = 0;
    for (size_t i = 0; i < check->group_count && check->groups[i].is_queue; i++) {
        const struct group_facts *queue = &check->groups[i];
        if (queue->position_count == 0 ||
            strcmp(queue->name, group->name + strlen(MIRROR_PREFIX)) != 0) {
            continue;
        }
        for (size_t k = 0; k < group->position_count; k++) {
            covered += strcmp(group->positions[k].topic, queue->positions[0].topic) == 0;
        }
    }
    return covered == group->position_count && group->trouble == NULL;
}

static void add_group(void *context, const struct group_facts *group)
{
    struct cluster_check *check = context;
    if (!is_idle_mirror(check, group)) {
        check->groups = arena_grow(&check->arena, check->groups, check->group_count, sizeof *group);
        check->groups[check->group_count++] = *group;
    } else {
        check->idle_mirrors =
            arena_grow(&check->arena, check->idle_mirrors, check->idle_mirror_count, sizeof *group);
        check->idle_mirrors[check->idle_mirror_count++] = *group;
    }
}

static const struct topic_baseline *find_record(const struct cluster_check *check, const char *name)
{
    struct topic_baseline key = {.facts.name = name};
    return bsearch(&key, check->recorded.records, check->recorded.count, sizeof key,
                   topic_baseline_compare_names);
}

/* Recorded topics are asked for by name: a list of all leaves out those that holdfast may not see,
 * which would pass for missing. */
static bool read_topics(struct cluster_check *check, const struct target_cluster *target,
                        struct failure *failure)
{
    const struct cluster_snapshot *all = &check->look.snapshot;
    const char **names =
        arena_array(&check->arena, all->topic_count + check->recorded.count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < all->topic_count; i++) {
        const struct topic_baseline *r = find_record(check, all->topics[i].facts.name);
        if (r == NULL || r->facts.gone) {
            names[count++] = all->topics[i].facts.name;
        }
    }
    for (size_t i = 0; i < check->recorded.count; i++) {
        if (!check->recorded.records[i].facts.gone) {
            names[count++] = check->recorded.records[i].facts.name;
        }
    }
    qsort(names, count, sizeof *names, compare_strings);
    const char *cluster_id = all->cluster_id;
    check->look.began_ms = clock_monotonic_ms();
    if (!topic_facts_read_partitions(target->client, names, count, &check->arena,
                                     &check->look.snapshot, failure)) {
        return false;
    }
    if (strcmp(cluster_id, check->look.snapshot.cluster_id) != 0) {
        return failure_set(failure, "brokers of two clusters answer at its addresses");
    }
    for (size_t done = 0; done < count; done += CONFIGS_PER_REQUEST) {
        struct cluster_snapshot part = check->look.snapshot;
        part.topics += done;
        part.topic_count = count - done < CONFIGS_PER_REQUEST ? count - done : CONFIGS_PER_REQUEST;
        if (!topic_facts_read_configs(target->client, &part, &check->arena, failure)) {
            return false;
        }
    }
    topic_facts_read_reassignments(target->client, &check->look.snapshot);
    topic_facts_read_offsets(target->client, &check->look.snapshot); /* gaps are reported */
    for (size_t i = 0; i < count; i++) {
        struct topic_snapshot *s = &check->look.snapshot.topics[i];
        const struct topic_baseline *r = find_record(check, s->facts.name);
        if (topic_identity_needs_marker(s)) {
            topic_identity_compare(target->client, &check->look.snapshot, s,
                                   r != NULL && !r->facts.gone ? r->marker : (struct log_marker){0},
                                   0);
        }
    }
    return true;
}

static void read_positions(struct cluster_check *check, const struct target_cluster *target)
{
    struct failure failure;
    check->knows_all_groups =
        positions_read(target->home, add_group, check, &check->arena, &failure);
    if (!check->knows_all_groups) {
        cluster_check_add_unchecked(check, "queues", failure.cause);
    }
    for (size_t i = 0; i < check->look.snapshot.node_count; i++) {
        if (!target_cluster_read_groups(target, &check->look.snapshot.node_addresses[i], add_group,
                                        check, &check->arena, &failure)) {
            check->knows_all_groups = false;
            cluster_check_add_unchecked(check,
                                        arena_format(&check->arena, "groups of broker %d",
                                                     check->look.snapshot.node_ids[i]),
                                        failure.cause);
        }
    }
}

static enum log_evidence evidence_of(const struct topic_baseline *recorded,
                                     const struct topic_snapshot *s)
{
    if (recorded == NULL || s->identity == LOG_NOT_COMPARED || s->identity == LOG_SAME) {
        return EVIDENCE_ENOUGH;
    }
    return s->identity == LOG_OTHER || recorded->is_replaced ? EVIDENCE_OTHER_LOG : EVIDENCE_NONE;
}

static void judge_topics(struct cluster_check *check, const struct policy_settings *policy)
{
    for (size_t i = 0; i < check->look.snapshot.topic_count; i++) {
        struct topic_snapshot *s = &check->look.snapshot.topics[i];
        const struct topic_baseline *r = find_record(check, s->facts.name);
        const struct topic_facts *recorded = r != NULL ? &r->facts : NULL;
        if (s->presence == TOPIC_UNKNOWN) {
            cluster_check_add(
                check, gate_unchecked(SUBJECT_TOPIC, s->facts.name, s->cause, &check->arena));
        } else if (s->presence == TOPIC_PRESENT) {
            facts_resolve(&check->live.cluster, &s->facts);
            cluster_check_add(check, gate_check_topic(policy, recorded, &s->facts,
                                                      evidence_of(r, s), &check->arena));
        } else if (r != NULL && !r->facts.gone && !r->is_internal) {
            cluster_check_add(
                check, gate_check_topic(policy, recorded, NULL, EVIDENCE_ENOUGH, &check->arena));
        }
    }
}

/* The gate and the ledger each keep an id, and either may have been lost. */
static void judge_cluster(struct cluster_check *check, const struct gate_state *state)
{
    const char *accepted_id = state->cluster_id;
    const char *live_id = check->look.snapshot.cluster_id;
    bool asks_ledger = check->recorded.cluster_id[0] != '\0' &&
                       (accepted_id[0] == '\0' || strcmp(accepted_id, live_id) == 0);
    cluster_check_add(check,
                      gate_check_cluster(asks_ledger ? check->recorded.cluster_id : accepted_id,
                                         live_id, &check->arena));
}

/* A queue keeps the positions of the cluster that a failover has left until it is next loaded, and
 * then starts from its mirror. */
static void judge_groups(struct cluster_check *check, const struct gate_state *state)
{
    for (size_t i = 0; i < check->group_count; i++) {
        struct group_facts group = check->groups[i];
        if (group.cluster_id != NULL && name_map_has(&state->left, group.cluster_id)) {
            group.position_count = 0;
        }
        cluster_check_add(check, gate_check_group(&group, &check->live, &check->arena));
    }
}

bool cluster_check_read(struct cluster_check *check, struct ledger *ledger,
                        const struct target_cluster *target, struct failure *failure)
{
    check->has_looked = true;
    if (!ledger_copy_records(ledger, &check->recorded, &check->arena, failure)) {
        cluster_check_add_unchecked(check, "ledger", failure->cause);
    }
    if (topic_facts_read_partitions(target->client, NULL, 0, &check->arena, &check->look.snapshot,
                                    failure)) {
        read_positions(check, target);
        check->is_reached = read_topics(check, target, failure);
    }
    return check->is_reached;
}

void cluster_check_fini(struct cluster_check *check)
{
    topic_baseline_list_fini(&check->recorded);
    arena_fini(&check->arena);
    *check = (struct cluster_check){0};
}

void gate_command_look(struct gate_command *cmd)
{
    struct cluster_check *check = &cmd->check;
    struct failure failure;
    if (check->has_looked) {
        return;
    }
    if (!cluster_check_read(check, cmd->ledger, &cmd->target, &failure)) {
        cluster_check_add_unchecked(check, "topics and groups", failure.cause);
        return;
    }
    check->look.has_cluster = topic_facts_read_brokers(
        cmd->target.client, &check->look.snapshot, &check->arena, &check->look.cluster, &failure);
    if (!check->look.has_cluster) {
        cluster_check_add_unchecked(check, "brokers' settings", failure.cause);
    }
    check->live = cluster_look_view(&check->look, &check->arena);
}

const struct cluster_check *gate_command_run_check(struct gate_command *cmd)
{
    struct cluster_check *check = &cmd->check;
    gate_command_look(cmd);
    if (check->is_reached && !check->is_judged) {
        struct gate_state *state = gate_copy_state(cmd->gate);
        check->is_judged = true;
        judge_cluster(check, state);
        judge_topics(check, &cmd->settings->policy);
        judge_groups(check, state);
        gate_sort_verdicts(check->verdicts, check->verdict_count);
        gate_state_release(state);
    }
    return check;
}

bool cluster_check_is_internal(const struct cluster_check *check, const char *name)
{
    const struct topic_baseline *r = find_record(check, name);
    return r != NULL && r->is_internal;
}
