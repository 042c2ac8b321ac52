/* Re-creating the topics that the ledger has and the cluster lacks. It only ever creates. */
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/wire/errors.h"
#include "policy/format.h"
#include "proxy/gate/gate_command.h"

enum {
    SERVED_WITHIN_MS = 3000,
    POLL_MS = 50,
};

struct restoration {
    struct gate_command *cmd;
    struct arena arena;
    struct topic_baseline_list recorded;
    const struct topic_baseline **wanted;
    struct cluster_snapshot snapshot; /* of the wanted topics, in their order */
    struct cluster_facts cluster;
};

static bool look(struct restoration *r, const json_t *chosen, struct failure *failure)
{
    const struct client *client = r->cmd->target.client;
    if (!ledger_copy_records(r->cmd->ledger, &r->recorded, &r->arena, failure)) {
        return false;
    }
    size_t count = 0;
    const char **names = arena_array(&r->arena, r->recorded.count, sizeof *names);
    r->wanted = arena_array(&r->arena, r->recorded.count, sizeof(struct topic_baseline *));
    for (size_t i = 0; i < r->recorded.count; i++) {
        const struct topic_baseline *record = &r->recorded.records[i];
        if (!record->facts.gone && !record->is_internal &&
            (chosen == NULL || json_object_get(chosen, record->facts.name) != NULL)) {
            names[count] = record->facts.name;
            r->wanted[count++] = record;
        }
    }
    return topic_facts_read_partitions(client, names, count, &r->arena, &r->snapshot, failure) &&
           topic_facts_read_brokers(client, &r->snapshot, &r->arena, &r->cluster, failure);
}

static json_t *config_of(struct restoration *r, const struct topic_baseline *record)
{
    json_t *config = record->others != NULL ? json_deep_copy(record->others) : json_object();
    uint64_t needed = gate_settings_to_restore(&record->facts, &r->cluster);
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((needed & setting_bit(s)) != 0) {
            const char *value = format_value(&r->arena, s, config_get(&record->facts.config, s));
            json_object_set_new(config, setting_key(s), json_string(value));
        }
    }
    return config;
}

/* Brokers learn of a new topic a moment later, and a check that followed at once would miss it. */
static struct topic_snapshot await_served(struct restoration *r, const char *name)
{
    struct topic_snapshot seen = {
        .presence = TOPIC_UNKNOWN,
        .cause = "another client has just created it, and it is not served yet: "
                 "run holdfast restore again"};
    uint64_t deadline_ms = clock_monotonic_ms() + SERVED_WITHIN_MS;
    do {
        struct cluster_snapshot snapshot;
        if (topic_facts_read_partitions(r->cmd->target.client, &name, 1, &r->arena, &snapshot,
                                        &(struct failure){""}) &&
            snapshot.topics[0].presence == TOPIC_PRESENT) {
            topic_facts_read_offsets(r->cmd->target.client, &snapshot);
            seen = snapshot.topics[0];
        }
    } while ((seen.presence != TOPIC_PRESENT || facts_record_count(&seen.facts) < 0) &&
             clock_monotonic_ms() < deadline_ms && executor_sleep(r->cmd->executor, POLL_MS));
    return seen;
}

static int16_t create(struct restoration *r, const struct topic_facts *facts, json_t *config,
                      struct failure *failure)
{
    struct admin_part topic = {
        .name = slice_of(facts->name),
        .num_partitions = facts->partition_count,
        .replication_factor = facts->replicas,
        .assignments.parts = arena_array(&r->arena, 1, sizeof topic),
        .configs.parts = arena_array(&r->arena, json_object_size(config), sizeof topic),
    };
    for (void *i = json_object_iter(config); i != NULL; i = json_object_iter_next(config, i)) {
        topic.configs.parts[topic.configs.count++] =
            (struct admin_part){.name = slice_of(json_object_iter_key(i)),
                                .value = slice_of(json_string_value(json_object_iter_value(i)))};
    }
    struct call_ctx ctx = call_ctx_within(TARGET_CLUSTER_TIMEOUT_MS, r->cmd->target.stop_fd);
    struct admin_result result;
    bool has_response = client_create_topic(r->cmd->target.client, &topic, &result, &ctx);
    int16_t error_code = target_cluster_error(has_response, &result, &ctx, failure);
    if (error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        failure_wrap(failure, "holdfast's own user needs Create on it (see holdfast doctor)");
    }
    return error_code;
}

/* These two return the result's name. */
static const char *report_existing(const struct topic_facts *recorded,
                                   const struct topic_snapshot *seen, struct failure *failure)
{
    *failure = (struct failure){""};
    if (seen->presence == TOPIC_UNKNOWN) {
        failure_set(failure, "%s", seen->cause);
        return "failed";
    }
    if (seen->facts.partition_count == recorded->partition_count) {
        return "exists";
    }
    failure_set(failure, "it exists with %d partitions, and is left alone",
                seen->facts.partition_count);
    return "differs";
}

static const char *restore_missing(struct restoration *r, const struct topic_facts *facts,
                                   json_t *config, struct failure *failure)
{
    if ((size_t)facts->replicas > r->snapshot.node_count) {
        failure_set(failure,
                    "it needs %d brokers and the cluster has %zu: start more, since its replicas "
                    "are not lowered",
                    facts->replicas, r->snapshot.node_count);
        return "failed";
    }
    if (command_flag(r->cmd->command, "dry_run")) {
        return "missing";
    }
    int16_t error_code = create(r, facts, config, failure);
    if (error_code != ERROR_NONE && error_code != ERROR_TOPIC_ALREADY_EXISTS) {
        return "failed";
    }
    struct topic_snapshot seen = await_served(r, facts->name);
    if (error_code == ERROR_TOPIC_ALREADY_EXISTS) {
        return report_existing(facts, &seen, failure);
    }
    gate_command_record(r->cmd, "restored", NULL,
                        mem_format("created %s, empty, with %d partitions of %d replicas",
                                   facts->name, facts->partition_count, facts->replicas));
    *failure = (struct failure){""}; /* it has the words for "no error" */
    return "created";
}

static json_t *restore_topic(struct restoration *r, const struct topic_baseline *record,
                             const struct topic_snapshot *seen)
{
    const struct topic_facts *facts = &record->facts;
    json_t *config = config_of(r, record);
    struct failure failure = {""};
    const char *result = seen->presence == TOPIC_ABSENT
                             ? restore_missing(r, facts, config, &failure)
                             : report_existing(facts, seen, &failure);
    json_t *outcome =
        json_pack("{s:s,s:s,s:i,s:i,s:o}", "name", facts->name, "result", result, "partitions",
                  facts->partition_count, "replicas", facts->replicas, "config", config);
    field_set_text(outcome, "error", failure.cause, AUDIT_TEXT_MAX);
    return outcome;
}

json_t *gate_command_restore_topics(struct gate_command *cmd, const json_t *chosen)
{
    struct restoration r = {.cmd = cmd};
    json_t *response = NULL;
    cmd->command->status = COMMAND_UNAVAILABLE;
    if (look(&r, chosen, &cmd->command->failure)) {
        json_t *outcomes = json_array();
        for (size_t i = 0; i < r.snapshot.topic_count; i++) {
            json_array_append_new(outcomes, restore_topic(&r, r.wanted[i], &r.snapshot.topics[i]));
        }
        response = json_pack("{s:o}", "topics", outcomes);
    }
    topic_baseline_list_fini(&r.recorded);
    arena_fini(&r.arena);
    return response;
}

json_t *gate_command_restore(struct gate_command *cmd)
{
    return gate_command_restore_topics(cmd, json_object_get(cmd->command->request, "topics"));
}
