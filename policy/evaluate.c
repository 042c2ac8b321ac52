#include "policy/evaluate.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "policy/edits.h"
#include "policy/format.h"
#include "policy/violations.h"

enum {
    DAY_MS = 24 * 60 * 60 * 1000
};

/* The topic that a change names. */
struct subject {
    const struct topic_facts *live;
    const struct topic_facts *recorded; /* NULL if it is gone */
    const struct topic_facts *last;     /* the record, gone or not */
};

static struct subject find_subject(const struct eval_state *t)
{
    struct subject s = {.live = view_find(t->eval_input->live, t->change->resource.name),
                        .last = view_find(t->eval_input->recorded, t->change->resource.name)};
    s.recorded = s.last != NULL && !s.last->gone ? s.last : NULL;
    return s;
}

static const struct partition_facts *find_partition(const struct topic_facts *topic, int32_t index)
{
    bool known =
        topic != NULL && topic->partitions != NULL && index >= 0 && index < topic->partition_count;
    return known ? &topic->partitions[index] : NULL;
}

static struct violation count_violation(const struct eval_state *t, enum action action,
                                        const char *key, int64_t before, int64_t after)
{
    return (struct violation){.finding = {action, key, .old_value = format_number(t->arena, before),
                                          .new_value = format_number(t->arena, after)}};
}

static void evaluate_partition_count(struct eval_state *t, const struct subject *s, int32_t count)
{
    const struct topic_facts *earlier = s->last != NULL ? s->last : s->live;
    if (earlier == NULL || count == earlier->partition_count) {
        return;
    }
    if (count == 0) {
        eval_state_add_unverified(
            t, ACTION_RECREATE_TOPIC, false,
            "the cluster's default partition count is not known; give a count");
        return;
    }
    struct violation c =
        count_violation(t, ACTION_RECREATE_TOPIC, "partitions", earlier->partition_count, count);
    c.finding.text = arena_format(t->arena,
                                  "it had %d partitions and would be re-created with %d, which "
                                  "sends keys to other partitions%s",
                                  earlier->partition_count, count,
                                  t->change->partition_count == CLUSTER_DEFAULT
                                      ? "; that is the brokers' default, so give a count"
                                      : "");
    eval_state_add(t, c);
}

/* 0 if it is not known. */
static int32_t count_of_new_topic(int32_t asked, int32_t brokers_default, bool is_controllers)
{
    if (asked != CLUSTER_DEFAULT) {
        return asked;
    }
    return is_controllers ? 0 : brokers_default;
}

static void evaluate_create(struct eval_state *t, const struct subject *s)
{
    const struct change *change = t->change;
    const struct cluster_facts *cluster = &t->eval_input->live->cluster;
    evaluate_partition_count(
        t, s,
        count_of_new_topic(change->partition_count, cluster->default_partitions,
                           change->is_automatic && cluster->controllers_choose_partitions));
    evaluate_new_config(t, cluster, s->live == NULL ? s->last : NULL);

    int32_t replicas =
        count_of_new_topic(change->replicas, cluster->default_replicas,
                           change->is_automatic && cluster->controllers_choose_replicas);
    const char *floor = effective_rule_broken_replica_floor(&t->effective, replicas, t->arena);
    int32_t before = s->live == NULL && s->last != NULL ? s->last->replicas : 0;
    bool must_keep = before > 1 && !eval_state_may_recreate(t);
    if ((floor != NULL || must_keep) && replicas == 0) {
        eval_state_add_unverified(
            t, ACTION_WEAKEN_REPLICATION, false,
            "the cluster's default replication factor is not known; give one");
    } else if (floor != NULL) {
        struct violation c = {.finding = {ACTION_WEAKEN_REPLICATION, .key = "replicas"},
                              .floor = floor};
        c.finding.new_value = format_number(t->arena, replicas);
        c.finding.text = arena_format(t->arena, "its replication factor would be %d", replicas);
        eval_state_add(t, c);
    } else if (must_keep && replicas < before) {
        struct violation c =
            count_violation(t, ACTION_WEAKEN_REPLICATION, "replicas", before, replicas);
        c.finding.text = arena_format(
            t->arena, "it had %d replicas and would be re-created with %d", before, replicas);
        eval_state_add(t, c);
    }
}

static void evaluate_delete(struct eval_state *t, const struct subject *s)
{
    bool lags =
        s->live == NULL || (s->recorded != NULL && uuid_equal(s->recorded->id, s->live->id) &&
                            s->recorded->partition_count > s->live->partition_count);
    int64_t records = lags ? -1 : facts_record_count(s->live);
    if (records == 0 || (s->live == NULL && s->recorded == NULL)) {
        return;
    }
    /* The count is left out of the values, so that the refusal's id outlasts further writes. */
    char id[UUID_TEXT_SIZE];
    uuid_format((s->live != NULL ? s->live : s->recorded)->id, id);
    struct violation c = {.finding = {ACTION_DELETE_TOPIC, "topic", .new_value = "deleted"}};
    c.finding.old_value = arena_string(t->arena, slice_of(id));
    c.finding.text = records < 0 ? "it may hold records, which would be deleted"
                                 : arena_format(t->arena,
                                                "it holds %" PRId64 " record%s, which would be "
                                                "deleted",
                                                records, records == 1 ? "" : "s");
    eval_state_add(t, c);
}

static bool is_compacted(const struct topic_facts *topic)
{
    return topic != NULL && config_compacts(&topic->config);
}

static void evaluate_growth(struct eval_state *t, const struct subject *s)
{
    const struct topic_facts *topic = s->live != NULL ? s->live : s->recorded;
    int32_t count = t->change->partition_count;
    if (topic == NULL || count <= topic->partition_count) {
        return;
    }
    const char *worry = NULL;
    if (s->last != NULL && s->last->partition_count == count) {
        worry = NULL; /* it returns to the shape on record */
    } else if (is_compacted(s->live) || is_compacted(s->recorded)) {
        worry = " on a compacted topic, where a key's old value would outlive its new one";
    } else if (s->last != NULL &&
               (s->last->gone || (s->last->recreated_at_ms != 0 &&
                                  t->eval_input->now_ms - s->last->recreated_at_ms < DAY_MS))) {
        worry = " within a day of the topic's re-creation";
    }
    struct violation c =
        count_violation(t, ACTION_ADD_PARTITIONS, "partitions", topic->partition_count, count);
    c.finding.text = arena_format(t->arena, "partitions would go from %d to %d%s",
                                  topic->partition_count, count, worry != NULL ? worry : "");
    c.grave = worry != NULL;
    eval_state_add(t, c);
}

static void evaluate_truncation(struct eval_state *t, const struct subject *s)
{
    const struct change *change = t->change;
    const struct partition_facts *p = find_partition(s->live, change->partition);
    bool known = p != NULL && p->start_offset >= 0 && p->end_offset >= 0;
    int64_t offset = change->offset == -1 && known ? p->end_offset : change->offset;
    if ((known && offset <= p->start_offset) || change->offset == 0) {
        return;
    }
    struct violation c = {.finding = {ACTION_DELETE_RECORDS, .key = "start_offset"}};
    c.finding.old_value = known ? format_number(t->arena, p->start_offset) : "unknown";
    c.finding.new_value = format_number(t->arena, change->offset);
    c.finding.text = arena_format(t->arena, "the start of partition %d would go from %s to %s",
                                  change->partition, c.finding.old_value,
                                  offset == -1 ? "its end" : format_number(t->arena, offset));
    eval_state_add(t, c);
}

/* Kafka drops the replicas that the reassignment was adding, in sync or not. If no other is in
 * sync, it elects one that is not, where the topic allows that. */
static void evaluate_cancellation(struct eval_state *t, const struct subject *s)
{
    const struct change *change = t->change;
    if (change->in_sync == IN_SYNC_UNKNOWN) {
        eval_state_add_unverified(t, ACTION_WEAKEN_REPLICATION, false,
                                  "the broker did not tell this client which replicas are in sync");
        return;
    }
    int64_t needed = s->live != NULL ? config_get(&s->live->config, SETTING_MIN_IN_SYNC) : 1;
    needed = needed < change->moving_from ? needed : change->moving_from;
    if (change->in_sync_kept == change->in_sync || change->in_sync_kept >= needed) {
        return;
    }
    struct violation c = count_violation(t, ACTION_WEAKEN_REPLICATION, "in_sync", change->in_sync,
                                         change->in_sync_kept);
    c.finding.text = arena_format(
        t->arena, "cancelling would take the in-sync replicas of partition %d from %d to %d, %s",
        change->partition, change->in_sync, change->in_sync_kept,
        change->in_sync_kept == 0 ? "since only the new replicas have every record"
                                  : "which is below min.insync.replicas");
    eval_state_add(t, c);
}

/* `what` names the count in the finding's text. */
static void evaluate_replicas(struct eval_state *t, const char *what, int32_t before, int32_t after)
{
    if (after < before) {
        struct violation c =
            count_violation(t, ACTION_WEAKEN_REPLICATION, "replicas", before, after);
        c.floor = effective_rule_broken_replica_floor(&t->effective, after, t->arena);
        c.finding.text = arena_format(t->arena, "%s would go from %d to %d", what, before, after);
        eval_state_add(t, c);
    }
}

static void evaluate_reassignment(struct eval_state *t, const struct subject *s)
{
    const struct change *change = t->change;
    if (change->cancels) {
        evaluate_cancellation(t, s);
        return;
    }
    const struct partition_facts *p = find_partition(s->live, change->partition);
    int32_t before = change->moving_from == 0 && p != NULL ? p->replicas : change->moving_from;
    if (s->recorded != NULL && s->recorded->replicas > before) {
        before = s->recorded->replicas;
    }
    evaluate_replicas(t, arena_format(t->arena, "the replicas of partition %d", change->partition),
                      before, change->replicas);
}

static void evaluate_replication_factor(struct eval_state *t)
{
    int32_t factor = edits_replication_factor(t->change);
    if (factor == FACTOR_UNCHANGED) {
        return;
    }
    if (factor == FACTOR_UNREADABLE || t->eval_input->live == NULL) {
        eval_state_add_unverified(t, ACTION_WEAKEN_REPLICATION, false,
                                  factor == FACTOR_UNREADABLE
                                      ? "the value of replication.factor is not a plain count"
                                      : t->eval_input->no_facts);
        return;
    }
    struct subject s = find_subject(t);
    int32_t before = s.recorded != NULL ? s.recorded->replicas : 0;
    for (int32_t i = 0; find_partition(s.live, i) != NULL; i++) {
        before = s.live->partitions[i].replicas > before ? s.live->partitions[i].replicas : before;
    }
    evaluate_replicas(t, "replication.factor", before, factor);
}

static void evaluate_plain(struct eval_state *t)
{
    const struct change *change = t->change;
    struct violation c = {.finding = {change->action, change->key, .new_value = change->value}};
    c.finding.old_value = change->old_value;
    c.finding.text = change->effect != NULL
                         ? change->effect
                         : arena_format(t->arena, "%s would be %s", change->key, change->value);
    if (change->resource.kind == RESOURCE_CLUSTER && change->action == ACTION_WEAKEN_REPLICATION) {
        eval_state_add_for_any_topic(t, c);
    } else {
        eval_state_add(t, c);
    }
}

/* The kinds of change that are about one topic's shape or records. */
static const struct {
    void (*evaluate_change)(struct eval_state *t, const struct subject *s);
    enum action action;
} topic_changes[] = {
    [CHANGE_CREATE_TOPIC] = {evaluate_create, ACTION_RECREATE_TOPIC},
    [CHANGE_DELETE_TOPIC] = {evaluate_delete, ACTION_DELETE_TOPIC},
    [CHANGE_ADD_PARTITIONS] = {evaluate_growth, ACTION_ADD_PARTITIONS},
    [CHANGE_DELETE_RECORDS] = {evaluate_truncation, ACTION_DELETE_RECORDS},
    [CHANGE_REASSIGN] = {evaluate_reassignment, ACTION_WEAKEN_REPLICATION},
};

static void evaluate_topic_change(struct eval_state *t)
{
    enum change_kind kind = t->change->kind;
    CHECK(kind < COUNT_OF(topic_changes) && topic_changes[kind].evaluate_change != NULL);
    if (t->eval_input->live != NULL) {
        struct subject s = find_subject(t);
        topic_changes[kind].evaluate_change(t, &s);
        return;
    }
    eval_state_add_unverified(t, topic_changes[kind].action, false, t->eval_input->no_facts);
    for (enum action a = 0; a < ACTION_COUNT && kind == CHANGE_CREATE_TOPIC; a++) {
        if (effective_rule_have_floor(&t->effective, a)) {
            eval_state_add_unverified(t, a, false, t->eval_input->no_facts);
        }
    }
}

static void digest_text(struct buffer *b, const char *text)
{
    buffer_append(b, slice_of(text));
    buffer_append_byte(b, 0);
}

/* Findings are summed, so that the id does not depend on the order in which they came up. */
static void name_refusal(const struct eval_state *t, struct verdict *v)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < v->findings.count; i++) {
        const struct finding *f = &v->findings.items[i];
        if (f->decision < DECISION_OBSERVED) {
            continue;
        }
        if (f->unverified) {
            return;
        }
        struct buffer b = {0};
        buffer_format(&b, "%d %d %d ", (int)t->change->resource.kind, t->change->partition,
                      (int)f->action);
        digest_text(&b, t->change->resource.name);
        digest_text(&b, f->key);
        digest_text(&b, f->old_value);
        digest_text(&b, f->new_value);
        sum += hash_keyed(t->eval_input->id_key, b.data, b.size);
        buffer_fini(&b);
    }
    (void)snprintf(v->id, sizeof v->id, "%012" PRIx64, sum >> 16);
}

/* Why the available facts do not cover this change, or NULL. */
static const char *why_facts_are_missing(const struct view *live, const struct change *c)
{
    if (c->name_unknown) {
        return "no topic that holdfast can see has this id";
    }
    bool blind = c->resource.kind == RESOURCE_TOPIC ? view_is_blind_to(live, c->resource.name)
                                                    : live->unseen_count > 0;
    return blind ? live->unseen_cause : NULL;
}

struct verdict evaluate_change(const struct eval_input *eval_input, const struct change *c)
{
    struct eval_input own = *eval_input;
    const char *cause =
        eval_input->live != NULL ? why_facts_are_missing(eval_input->live, c) : NULL;
    if (cause != NULL) {
        own.live = own.recorded = NULL;
        own.no_facts = cause;
    }
    struct eval_state t = {.eval_input = &own, .change = c, .arena = eval_input->arena};
    eval_state_set_resource(&t, c->resource);
    if (change_is_of_config(c)) {
        if (c->key != NULL) {
            evaluate_plain(&t);
        }
        evaluate_replication_factor(&t);
        evaluate_config(&t);
        evaluate_elr(&t);
    } else if (c->kind == CHANGE_PLAIN) {
        evaluate_plain(&t);
    } else {
        evaluate_topic_change(&t);
    }
    struct verdict v = {.findings = t.findings};
    verdict_conclude(&v);
    if (v.decision >= DECISION_OBSERVED && eval_input->id_key != NULL) {
        name_refusal(&t, &v);
    }
    return v;
}

bool change_needs_facts(const struct eval_input *eval_input, const struct change *c)
{
    if (c->kind == CHANGE_EDIT_CONFIG) {
        return edits_apply(c, &(struct config){0}, NULL).touched != 0 ||
               edits_replication_factor(c) != FACTOR_UNCHANGED;
    }
    if (c->kind == CHANGE_DELETE_RECORDS) {
        struct effective_rule effective = effective_rule_find(
            eval_input->policy, RESOURCE_TOPIC, slice_of(c->resource.name), eval_input->principal);
        return effective_rule_decide(&effective, ACTION_DELETE_RECORDS, false) != DECISION_ALLOWED;
    }
    return c->kind != CHANGE_PLAIN;
}
