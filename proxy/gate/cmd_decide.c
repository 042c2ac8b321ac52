/* Deciding where groups go on from, and setting their positions to match. */

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "policy/effective_rule.h"
#include "proxy/gate/groups.h"
#include "shadow/client/queue_admin.h"
#include "shadow/ledger/permits.h"

enum {
    PATIENCE_MS = 60 * 1000, /* outlasts a dead member's session, which is 45 s by default */
};

enum group_decision {
    CHOICE_RESUME,
    CHOICE_REPLAY,
    CHOICE_SKIP,
    CHOICE_COUNT,
};

static const char *const choices[CHOICE_COUNT] = {"resume", "replay", "skip"};

struct decision_request {
    struct gate_command *cmd;
    enum group_decision choice;
    int64_t time_ms; /* to replay from; negative for the start */
    uint64_t deadline_ms;
    bool is_lenient; /* about what could not be looked up, since the check has let that pass */
};

static int64_t clamp(int64_t offset, const struct partition_facts *log)
{
    return offset > log->end_offset     ? log->end_offset
           : offset < log->start_offset ? log->start_offset
                                        : offset;
}

/* A waiting group with no offset in an empty log is given one. If producers came in first, its own
 * reset to the latest offset would skip what they wrote. After a failover it would skip what was
 * mirrored too, so the group is given the start of any log. */
static bool resume_in_topic(struct offset_reset *reset, const struct topic_facts *topic,
                            int64_t *targets)
{
    bool is_waiting = reset->group->is_waiting;
    const struct group_facts *committed = reset->group->committed;
    for (size_t i = 0; committed != NULL && i < committed->position_count; i++) {
        const struct group_position *p = &committed->positions[i];
        if (p->partition >= 0 && p->partition < topic->partition_count &&
            strcmp(p->topic, topic->name) == 0) {
            targets[p->partition] = p->offset;
        }
    }
    int64_t moves = 0;
    int64_t pins = 0;
    for (int32_t i = 0; i < topic->partition_count; i++) {
        const struct partition_facts *log = &topic->partitions[i];
        int64_t offset = targets[i];
        targets[i] = -1;
        if (log->end_offset < 0) {
            continue;
        }
        if (offset >= 0 && clamp(offset, log) != offset) {
            targets[i] = clamp(offset, log);
            moves++;
        } else if (offset < 0 && is_waiting && log->start_offset == log->end_offset) {
            targets[i] = log->end_offset;
            pins++;
        } else if (offset < 0 && is_waiting && reset->cmd->state->is_failing_over) {
            targets[i] = log->start_offset;
            moves++;
        } else {
            reset->unset += offset < 0 && is_waiting;
        }
    }
    if (moves + pins == 0 || offset_reset_set(reset, topic, targets)) {
        reset->moved += moves + pins;
        return true;
    }
    if (moves == 0) { /* it is no worse off than any new group, so this must not stop a recovery */
        reset->unset += pins;
        log_warn(reset->cmd->env->log, "a group is left without offsets in an empty log",
                 log_text("group", reset->group->name), log_text("cause", reset->failure.cause));
    }
    return moves == 0;
}

static bool reset_in_topic(const struct decision_request *r, struct offset_reset *reset,
                           const struct topic_facts *topic, int64_t *targets)
{
    if (r->time_ms >= 0) {
        struct queue_admin *admin = queue_admin_new(r->cmd->target.client, reset->group->name);
        bool is_found = queue_admin_find_offsets(admin, topic->name, (size_t)topic->partition_count,
                                                 targets, &reset->failure);
        queue_admin_free(admin);
        if (!is_found) {
            return false;
        }
    }
    for (int32_t i = 0; i < topic->partition_count; i++) {
        bool is_from_start = r->choice == CHOICE_REPLAY && r->time_ms < 0;
        targets[i] = is_from_start     ? topic->partitions[i].start_offset
                     : targets[i] >= 0 ? targets[i]
                                       : topic->partitions[i].end_offset;
    }
    bool ok = offset_reset_set(reset, topic, targets);
    reset->moved += ok ? topic->partition_count : 0;
    return ok;
}

static bool apply_to_topic(const struct decision_request *r, struct offset_reset *reset,
                           const char *name)
{
    const struct topic_facts *topic = view_find(&r->cmd->check.live, name);
    enum offset_store kept_by = gate_group_offset_store(r->cmd, reset->group, name);
    if (r->choice == CHOICE_RESUME && kept_by == KEPT_BY_QUEUE) {
        return true; /* it finds for itself where its log was cut */
    }
    if (topic == NULL) {
        return r->is_lenient || !view_is_blind_to(&r->cmd->check.live, name) ||
               failure_set(&reset->failure, "%s cannot be looked up: see holdfast gate check",
                           name);
    }
    for (int32_t i = 0; !r->is_lenient && i < topic->partition_count; i++) {
        if (topic->partitions[i].end_offset < 0) {
            return failure_set(&reset->failure, "the offsets of %s-%d are not to be had", name, i);
        }
    }
    int64_t *targets = mem_array((size_t)topic->partition_count, sizeof *targets);
    for (int32_t i = 0; i < topic->partition_count; i++) {
        targets[i] = r->time_ms; /* -1 unless it replays from a time */
    }
    bool ok = r->choice == CHOICE_RESUME ? resume_in_topic(reset, topic, targets)
                                         : reset_in_topic(r, reset, topic, targets);
    free(targets);
    return ok;
}

static bool apply(const struct decision_request *r, const struct gate_group *group,
                  struct offset_reset *reset)
{
    *reset = (struct offset_reset){r->cmd, group, .deadline_ms = r->deadline_ms};
    if (!r->is_lenient && reset->group->trouble != NULL) {
        return failure_set(&reset->failure, "%s", reset->group->trouble);
    }
    const json_t *chosen =
        r->choice != CHOICE_RESUME ? json_object_get(r->cmd->command->request, "topics") : NULL;
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(chosen); i++) {
        ok = apply_to_topic(r, reset, json_string_value(json_array_get(chosen, i)));
    }
    if (json_array_size(chosen) == 0) {
        NAME_MAP_EACH (topic, &reset->group->topics) {
            ok = ok && apply_to_topic(r, reset, topic->name);
        }
    }
    return ok && (r->choice == CHOICE_RESUME || reset->moved > 0 ||
                  failure_set(&reset->failure, "its topics are not known: name them with --topic"));
}

static bool is_decided(const struct gate_command *cmd, const char *name)
{
    return name_map_has(&cmd->state->groups, name);
}

/* A group that was decided while the gate was held may have lost more of its log since. */
bool gate_command_resume_groups(struct gate_command *cmd, enum gate_stage to, json_t *undecided)
{
    struct gate_group *groups = gate_groups_new(cmd);
    struct decision_request r = {cmd, CHOICE_RESUME, -1, clock_monotonic_ms() + PATIENCE_MS,
                                 .is_lenient = true};
    bool ok = true;
    for (const struct gate_group *group = groups; ok && group != NULL; group = group->hh.next) {
        const char *name = group->name;
        if (!is_decided(cmd, name)) {
            json_array_append_new(undecided, json_string(name));
        }
        if (is_decided(cmd, name) ? cmd->state->stage != GATE_HELD : to == GATE_CONSUMERS) {
            continue;
        }
        struct offset_reset reset;
        ok = apply(&r, group, &reset);
        if (!ok) {
            command_refuse(cmd->command, COMMAND_UNAVAILABLE, "group %s is outside its log: %s",
                           name, reset.failure.cause);
        } else if (reset.moved > 0) {
            gate_command_record(cmd, "gate-moved", name,
                                mem_format("set %lld offsets that were missing or outside the log",
                                           (long long)reset.moved));
        }
    }
    gate_groups_free(groups);
    return ok;
}

static bool read_choice(struct gate_command *cmd, struct decision_request *r)
{
    const json_t *request = cmd->command->request;
    struct failure *failure = &cmd->command->failure;
    r->choice = (enum group_decision)slice_index_in(slice_of(field_text(request, "decision")),
                                                    choices, CHOICE_COUNT);
    const json_t *time = json_object_get(request, "time_ms");
    const json_t *topics = json_object_get(request, "topics");
    r->time_ms = time != NULL ? json_integer_value(time) : -1;
    if (time != NULL && (!json_is_integer(time) || r->time_ms < 0)) {
        return failure_set(failure, "time_ms must be a Unix time in milliseconds");
    }
    if (topics != NULL && !json_is_array(topics)) {
        return failure_set(failure, "topics must be an array of names");
    }
    if (r->choice == CHOICE_COUNT || field_text(request, "group")[0] == '\0') {
        return failure_set(failure, "name a group, and then resume, replay or skip");
    }
    if (r->time_ms >= 0 && r->choice != CHOICE_REPLAY) {
        return failure_set(failure, "only replay takes --since");
    }
    if (json_array_size(topics) > 0 && r->choice == CHOICE_RESUME) {
        return failure_set(failure, "only replay and skip take --topic");
    }
    if (!permits_check_reason(request, failure)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(topics); i++) {
        const char *name = json_string_value(json_array_get(topics, i));
        if (name == NULL || (gate_command_run_check(cmd)->is_reached &&
                             view_find(&cmd->check.live, name) == NULL)) {
            return failure_set(failure, "there is no topic %s",
                               name != NULL ? name : "without a name");
        }
    }
    return true;
}

/* Returns {group, moved, unset}, and an error if it failed. */
static json_t *decide_one(struct decision_request *r, const struct gate_group *group)
{
    struct offset_reset reset;
    bool ok = apply(r, group, &reset);
    json_t *outcome = json_pack("{s:s,s:I,s:I}", "group", group->name, "moved",
                                (json_int_t)reset.moved, "unset", (json_int_t)reset.unset);
    if (ok) {
        name_map_put(&r->cmd->state->groups, group->name, choices[r->choice], 0);
    } else {
        field_set_text(outcome, "error", reset.failure.cause, AUDIT_TEXT_MAX);
    }
    return outcome;
}

static void record_decisions(const struct decision_request *r, const json_t *outcomes)
{
    char time[CLOCK_TEXT_SIZE];
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        const json_t *outcome = json_array_get(outcomes, i);
        if (json_object_get(outcome, "error") == NULL) {
            gate_command_record(r->cmd, "gate-decided", field_text(outcome, "group"),
                                mem_format("%s%s%s, which set %lld offsets", choices[r->choice],
                                           r->time_ms >= 0 ? " from " : "",
                                           r->time_ms >= 0 ? clock_format(r->time_ms, time) : "",
                                           (long long)field_number(outcome, "moved")));
        }
    }
}

/* A pattern decides only the groups that are undecided; a name also changes a decision. */
json_t *gate_command_decide(struct gate_command *cmd)
{
    struct decision_request r = {.cmd = cmd};
    if (cmd->state->stage == GATE_OPEN) {
        return command_refuse(cmd->command, COMMAND_CONFLICT,
                              "no group is held: the gate is open to all");
    }
    if (!read_choice(cmd, &r)) {
        return command_fail(cmd->command, COMMAND_INVALID);
    }
    if (!gate_command_run_check(cmd)->is_reached || !cmd->check.knows_all_groups) {
        return command_refuse(cmd->command, COMMAND_UNAVAILABLE,
                              "cannot read %s: see holdfast gate check",
                              cmd->check.is_reached ? "all groups and queues" : "the cluster");
    }
    const char *glob = field_text(cmd->command->request, "group");
    bool is_pattern = strpbrk(glob, "*?") != NULL;
    struct gate_group *groups = gate_groups_new(cmd);
    r.deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    if (!is_pattern) {
        gate_groups_add(&groups, glob);
    }
    json_t *outcomes = json_array();
    for (const struct gate_group *group = groups; group != NULL; group = group->hh.next) {
        if (glob_match(glob, slice_of(group->name)) &&
            !(is_pattern && is_decided(cmd, group->name))) {
            json_array_append_new(outcomes, decide_one(&r, group));
        }
    }
    json_t *response = NULL;
    if (json_array_size(outcomes) == 0) {
        command_refuse(cmd->command, COMMAND_NOT_FOUND, "no undecided group matches %s", glob);
    } else if (!gate_replace(cmd->gate, cmd->state, &cmd->command->failure)) {
        command_fail(cmd->command, COMMAND_UNAVAILABLE);
    } else {
        record_decisions(&r, outcomes);
        response = json_pack("{s:s,s:O}", "decision", choices[r.choice], "groups", outcomes);
    }
    json_decref(outcomes);
    gate_groups_free(groups);
    return response;
}
