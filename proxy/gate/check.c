#include "proxy/gate/check.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "shadow/audit/audit.h"
#include "shadow/client/log_marker.h"
#include "shadow/runner/mirror_metadata.h"
#include "shadow/runner/positions.h"

enum {
    CONFIGS_PER_REQUEST = 200
};

static void add_verdict(struct cluster_check *in, struct gate_verdict verdict)
{
    if (in->verdict_count == in->verdict_capacity) {
        in->verdict_capacity = 2 * in->verdict_capacity + 16;
        in->verdicts = mem_resize(in->verdicts, in->verdict_capacity, sizeof *in->verdicts);
    }
    in->verdicts[in->verdict_count++] = verdict;
}

static void add_unchecked(struct cluster_check *in, const char *what, const char *cause)
{
    add_verdict(in, gate_unchecked(SUBJECT_CLUSTER, what, cause, &in->arena));
}

/* Queues are read first. A queue's own state says more than its mirror, but a queue that has lost
 * its state starts from there. */
static bool is_idle_mirror(const struct cluster_check *in, const struct group_facts *group)
{
    if (group->is_queue || !slice_starts_with(slice_of(group->name), slice_of(MIRROR_PREFIX))) {
        return false;
    }
    size_t covered = 0;
    for (size_t i = 0; i < in->group_count && in->groups[i].is_queue; i++) {
        const struct group_facts *queue = &in->groups[i];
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

static void add_group(void *inspection, const struct group_facts *group)
{
    struct cluster_check *in = inspection;
    if (is_idle_mirror(in, group)) {
        return;
    }
    if (in->group_count == in->group_capacity) {
        in->group_capacity = 2 * in->group_capacity + 16;
        in->groups = mem_resize(in->groups, in->group_capacity, sizeof *in->groups);
    }
    in->groups[in->group_count++] = *group;
}

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct topic_baseline *)a)->facts.name,
                  ((const struct topic_baseline *)b)->facts.name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static const struct topic_baseline *find_record(const struct cluster_check *in, const char *name)
{
    struct topic_baseline key = {.facts.name = name};
    return bsearch(&key, in->recorded.records, in->recorded.count, sizeof key, compare_records);
}

/* Recorded topics are asked for by name: a list of all leaves out those that holdfast may not see,
 * which would pass for missing. */
static bool survey_topics(struct cluster_check *in, const struct target_cluster *site,
                          struct failure *failure)
{
    const struct cluster_snapshot *all = &in->survey;
    const char **names =
        arena_array(&in->arena, all->topic_count + in->recorded.count, sizeof *names);
    size_t count = 0;
    for (size_t i = 0; i < all->topic_count; i++) {
        const struct topic_baseline *r = find_record(in, all->topics[i].facts.name);
        if (r == NULL || r->facts.gone) {
            names[count++] = all->topics[i].facts.name;
        }
    }
    for (size_t i = 0; i < in->recorded.count; i++) {
        if (!in->recorded.records[i].facts.gone) {
            names[count++] = in->recorded.records[i].facts.name;
        }
    }
    qsort(names, count, sizeof *names, compare_names);
    const char *cluster_id = all->cluster_id;
    in->began_ms = clock_monotonic_ms();
    if (!topic_facts_read_partitions(site->client, names, count, &in->arena, &in->survey,
                                     failure)) {
        return false;
    }
    if (strcmp(cluster_id, in->survey.cluster_id) != 0) {
        return failure_set(failure, "brokers of two clusters answer at its addresses");
    }
    for (size_t done = 0; done < count; done += CONFIGS_PER_REQUEST) {
        struct cluster_snapshot part = in->survey;
        part.topics += done;
        part.topic_count = count - done < CONFIGS_PER_REQUEST ? count - done : CONFIGS_PER_REQUEST;
        if (!topic_facts_read_configs(site->client, &part, &in->arena, failure)) {
            return false;
        }
    }
    topic_facts_read_reassignments(site->client, &in->survey);
    topic_facts_read_offsets(site->client, &in->survey); /* those that are missing are reported */
    for (size_t i = 0; i < count; i++) {
        struct topic_snapshot *s = &in->survey.topics[i];
        const struct topic_baseline *r = find_record(in, s->facts.name);
        if (log_marker_is_needed(s)) {
            log_marker_compare(site->client, &in->survey, s,
                               r != NULL && !r->facts.gone ? r->marker : (struct log_marker){0}, 0);
        }
    }
    return true;
}

static void read_positions(struct cluster_check *in, struct target_cluster *site)
{
    struct failure failure;
    in->knows_all_groups = positions_read(site->home, add_group, in, &in->arena, &failure);
    if (!in->knows_all_groups) {
        add_unchecked(in, "queues", failure.cause);
    }
    for (size_t i = 0; i < in->survey.node_count; i++) {
        if (!target_cluster_read_groups(site, &in->survey.node_addresses[i], add_group, in,
                                        &in->arena, &failure)) {
            in->knows_all_groups = false;
            add_unchecked(in,
                          arena_format(&in->arena, "groups of broker %d", in->survey.node_ids[i]),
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

static void judge_topics(struct cluster_check *in, const struct policy_settings *policy)
{
    in->live.topics = arena_array(&in->arena, in->survey.topic_count, sizeof *in->live.topics);
    for (size_t i = 0; i < in->survey.topic_count; i++) {
        struct topic_snapshot *s = &in->survey.topics[i];
        const struct topic_baseline *r = find_record(in, s->facts.name);
        const struct topic_facts *recorded = r != NULL ? &r->facts : NULL;
        if (s->presence == TOPIC_UNKNOWN) {
            add_verdict(in, gate_unchecked(SUBJECT_TOPIC, s->facts.name, s->cause, &in->arena));
        } else if (s->presence == TOPIC_PRESENT) {
            facts_resolve(&in->live.cluster, &s->facts);
            in->live.topics[in->live.topic_count++] = s->facts;
            add_verdict(
                in, gate_check_topic(policy, recorded, &s->facts, evidence_of(r, s), &in->arena));
        } else if (r != NULL && !r->facts.gone && !r->is_internal) {
            add_verdict(in, gate_check_topic(policy, recorded, NULL, EVIDENCE_ENOUGH, &in->arena));
        }
    }
}

/* The gate and the ledger each keep an id, and either may have been lost. */
static void judge_cluster(struct cluster_check *in, struct gate *gate)
{
    struct gate_state *state = gate_copy_state(gate);
    const char *accepted_id = state->cluster_id;
    const char *live_id = in->survey.cluster_id;
    bool asks_ledger = in->recorded.cluster_id[0] != '\0' &&
                       (accepted_id[0] == '\0' || strcmp(accepted_id, live_id) == 0);
    add_verdict(in, gate_check_cluster(asks_ledger ? in->recorded.cluster_id : accepted_id, live_id,
                                       &in->arena));
    gate_state_release(state);
}

void cluster_check_run(struct cluster_check *in, struct gate *gate, struct target_cluster *site,
                       const struct settings *settings)
{
    struct failure failure;
    *in = (struct cluster_check){0};
    in->has_records = ledger_copy_records(gate_ledger(gate), &in->recorded, &in->arena, &failure);
    if (!in->has_records) {
        add_unchecked(in, "ledger", failure.cause);
    }
    qsort(in->recorded.records, in->recorded.count, sizeof *in->recorded.records, compare_records);
    if (topic_facts_read_partitions(site->client, NULL, 0, &in->arena, &in->survey, &failure)) {
        read_positions(in, site);
        in->is_reached = survey_topics(in, site, &failure);
    }
    if (!in->is_reached) {
        add_unchecked(in, "topics and groups", failure.cause);
        return;
    }
    if (!topic_facts_read_brokers(site->client, &in->survey, &in->arena, &in->live.cluster,
                                  &failure)) {
        in->live.cluster = (struct cluster_facts){0};
        add_unchecked(in, "brokers' settings", failure.cause);
    }
    judge_cluster(in, gate);
    judge_topics(in, &settings->policy);
    for (size_t i = 0; i < in->group_count; i++) {
        add_verdict(in, gate_check_group(&in->groups[i], &in->live, &in->arena));
    }
    gate_sort_verdicts(in->verdicts, in->verdict_count);
}

void cluster_check_fini(struct cluster_check *in)
{
    topic_baseline_list_fini(&in->recorded);
    free(in->groups);
    free(in->verdicts);
    arena_fini(&in->arena);
}

bool cluster_check_is_internal(const struct cluster_check *in, const char *name)
{
    const struct topic_baseline *r = find_record(in, name);
    return r != NULL && r->is_internal;
}

static int compare_sightings(const void *name, const void *sighting)
{
    return strcmp(name, ((const struct topic_snapshot *)sighting)->facts.name);
}

bool cluster_check_missed_topic(const struct cluster_check *in, const char *name)
{
    const struct topic_snapshot *s =
        bsearch(name, in->survey.topics, in->survey.topic_count, sizeof *s, compare_sightings);
    return s != NULL && s->presence == TOPIC_UNKNOWN;
}

json_t *cluster_check_describe(const struct gate_verdict *verdict)
{
    json_t *problems = json_array();
    for (size_t i = 0; i < verdict->problem_count; i++) {
        const struct problem *p = &verdict->problems[i];
        json_array_append_new(problems, json_pack("{s:s,s:o,s:o}", "code", p->code, "text",
                                                  field_string(p->text, AUDIT_TEXT_MAX), "next",
                                                  field_string(p->next, 2 * AUDIT_TEXT_MAX)));
    }
    return json_pack("{s:s,s:o,s:s,s:I,s:o}", "kind", subject_kind_name(verdict->kind), "name",
                     field_string(verdict->name, AUDIT_TEXT_MAX), "verdict",
                     grade_name(verdict->grade), "lost_records", (json_int_t)verdict->lost_records,
                     "problems", problems);
}
