/*
 * Failing over: holds the gate, carries positions to the standby, and moves the fleet there.
 *
 * The move is one change of the gate's state. Until then the standby has got only offsets and empty
 * topics, so a failover that stops is safe to run again. After it, only the ledger is left to
 * revise, which `gate adopt` does too.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "proxy/gate/groups.h"
#include "proxy/gate/standby.h"
#include "shadow/ledger/permits.h"

enum {
    HOLD_SPREADS_MS = 1500, /* to every instance, and to the writes that were on their way */
    CATCH_UP_MS = 30 * 1000,
    CATCH_UP_POLL_MS = 500,
    COMMIT_PATIENCE_MS = 60 * 1000,
    MOVE_POLL_MS = 10,
    BOOTSTRAP_ADDRESSES_MAX = 32,
};

struct failover_run {
    struct gate_command *cmd;
    struct standby standby;
    struct failure source_trouble; /* empty while the source responds */
    bool is_forced;
};

static bool survey(struct failover_run *f, int64_t lag_max_ms, bool skips_groups)
{
    struct gate_command *cmd = f->cmd;
    const struct failure *trouble = f->source_trouble.cause[0] != '\0' ? &f->source_trouble : NULL;
    standby_fini(&f->standby);
    if (standby_survey(&f->standby, cmd,
                       (struct standby_options){lag_max_ms, skips_groups, trouble})) {
        f->source_trouble = f->standby.source_trouble;
        return true;
    }
    const struct cluster_check *check = &cmd->check;
    if (!check->is_reached) {
        command_refuse(cmd->command, COMMAND_UNAVAILABLE, "cannot read the standby: %s",
                       check->verdicts[check->verdict_count - 1].problems[0].text);
    } else if (cmd->state->cluster_id[0] == '\0' || check->look.snapshot.cluster_id[0] == '\0') {
        command_refuse(cmd->command, COMMAND_CONFLICT,
                       "the id of one of the clusters is not known: see holdfast status");
    } else {
        command_refuse(cmd->command, COMMAND_CONFLICT,
                       "holdfast is in front of cluster %s already. A standby needs an id of its "
                       "own; for another address of this cluster, change upstream.bootstrap",
                       cmd->state->cluster_id);
    }
    return false;
}

/* A source that is lost leaves much unchecked, and MirrorMaker's checkpoints matter only then. */
static bool is_obstacle(const struct failover_run *f, const struct gate_verdict *v,
                        const struct problem *p)
{
    static const char *const passable[] = {"uncarried", "ahead", "retention"};
    if (strcmp(p->code, "uncompared") == 0) {
        return f->source_trouble.cause[0] == '\0';
    }
    if (strcmp(p->code, "unchecked") == 0) {
        return v->kind == SUBJECT_TOPIC;
    }
    return slice_index_in(slice_of(p->code), passable, COUNT_OF(passable)) == COUNT_OF(passable);
}

/* The worst in words, or NULL. */
static const char *find_obstacle(struct failover_run *f)
{
    struct cluster_check *check = &f->cmd->check;
    for (size_t i = 0; !f->is_forced && i < check->verdict_count; i++) {
        const struct gate_verdict *v = &check->verdicts[i];
        for (size_t k = 0; k < v->problem_count; k++) {
            if (is_obstacle(f, v, &v->problems[k])) {
                return arena_format(&check->arena, "%s %s: %s", subject_kind_name(v->kind), v->name,
                                    v->problems[k].text);
            }
        }
    }
    return NULL;
}

static json_t *report(struct failover_run *f)
{
    const struct cluster_check *check = &f->cmd->check;
    json_t *verdicts = json_array();
    int64_t lost = 0;
    int64_t repeated = 0;
    bool is_exact = true;
    for (size_t i = 0; i < check->verdict_count; i++) {
        json_array_append_new(verdicts, gate_verdict_describe(&check->verdicts[i]));
        lost += check->verdicts[i].lost_records;
        repeated += check->verdicts[i].repeated_records;
    }
    for (size_t i = 0; i < f->standby.topic_count; i++) {
        const struct standby_topic *t = &f->standby.topics[i];
        is_exact &= t->copy != NULL && t->facts.unread + t->facts.diverged == 0;
    }
    json_t *response = json_pack("{s:b,s:s,s:o,s:I,s:b,s:I,s:o}", "moved", false, "stage",
                                 gate_stage_name(gate_posture(f->cmd->gate).stage), "cluster_id",
                                 field_string(check->look.snapshot.cluster_id, AUDIT_NAME_MAX),
                                 "lost_records", (json_int_t)lost, "is_loss_exact", is_exact,
                                 "repeated_records", (json_int_t)repeated, "verdicts", verdicts);
    field_set_text(response, "obstacle", find_obstacle(f), AUDIT_TEXT_MAX);
    return response;
}

/* The queues' positions are in the store, and the other instances hear of the move through it. */
static bool knows_enough(struct failover_run *f)
{
    struct gate_command *cmd = f->cmd;
    for (size_t i = 0; i < cmd->check.verdict_count; i++) {
        const struct gate_verdict *v = &cmd->check.verdicts[i];
        if (v->kind == SUBJECT_CLUSTER && v->problem_count > 0 &&
            (strcmp(v->name, "ledger") == 0 || strcmp(v->name, "queues") == 0)) {
            command_refuse(cmd->command, COMMAND_UNAVAILABLE, "cannot read the %s: %s", v->name,
                           v->problems[0].text);
            return false;
        }
    }
    return true;
}

static bool wait_for(struct gate_command *cmd, int ms)
{
    cmd->command->status = COMMAND_UNAVAILABLE;
    return executor_sleep(cmd->executor, ms) ||
           failure_set(&cmd->command->failure, "holdfast is stopping");
}

static bool hold(struct failover_run *f)
{
    struct gate_command *cmd = f->cmd;
    struct command *command = cmd->command;
    char *cause = mem_format(GATE_FAILOVER_CAUSE " to %s: %s", field_text(command->request, "to"),
                             field_text(command->request, "reason"));
    command->status = COMMAND_CONFLICT;
    bool is_held = gate_hold(cmd->gate, cause, &command->failure);
    free(cause);
    json_t *confirmed = is_held ? gate_command_confirm_hold(cmd) : NULL;
    json_decref(confirmed);
    gate_state_release(cmd->state);
    cmd->state = gate_copy_state(cmd->gate);
    return confirmed != NULL && wait_for(cmd, HOLD_SPREADS_MS);
}

static bool is_behind(const struct standby *s)
{
    for (size_t i = 0; i < s->topic_count; i++) {
        if (s->topics[i].facts.behind > 0) {
            return true;
        }
    }
    return false;
}

static bool await_mirror(struct failover_run *f)
{
    uint64_t deadline_ms = clock_monotonic_ms() + CATCH_UP_MS;
    while (f->source_trouble.cause[0] == '\0') {
        if (!survey(f, 0, true)) {
            return false;
        }
        if (!is_behind(&f->standby) || clock_monotonic_ms() >= deadline_ms) {
            break;
        }
        if (!wait_for(f->cmd, CATCH_UP_POLL_MS)) {
            return false;
        }
    }
    return true;
}

/* Otherwise their clients would auto-create them. The survey tells of any that stays missing. */
static void create_missing_topics(struct failover_run *f)
{
    json_t *missing = json_object();
    for (size_t i = 0; i < f->standby.topic_count; i++) {
        if (f->standby.topics[i].copy == NULL) {
            json_object_set_new(missing, f->standby.topics[i].record->facts.name, json_true());
        }
    }
    if (json_object_size(missing) > 0) {
        json_decref(gate_command_restore_topics(f->cmd, missing));
    }
    json_decref(missing);
}

static bool commit_positions(struct failover_run *f)
{
    struct gate_command *cmd = f->cmd;
    uint64_t deadline_ms = clock_monotonic_ms() + COMMIT_PATIENCE_MS;
    for (const struct carried_group *g = f->standby.groups; g != NULL; g = g->hh.next) {
        struct gate_group group = {.name = (char *)g->name, .is_share = g->is_share};
        struct offset_reset reset = {cmd, &group, .deadline_ms = deadline_ms};
        for (const struct carried_topic *t = g->topics; t != NULL; t = t->next) {
            const struct topic_facts *copy = &t->topic->copy->facts;
            if (gate_group_offset_store(cmd, &group, copy->name) != KEPT_BY_QUEUE &&
                !offset_reset_set(&reset, copy, t->targets)) {
                command_refuse(
                    cmd->command, COMMAND_UNAVAILABLE,
                    "the gate is held, and nothing has moved. On the standby, group %s: %s",
                    g->name, reset.failure.cause);
                return false;
            }
        }
    }
    return true;
}

static struct failover_record *make_record(const struct failover_run *f)
{
    const struct gate_command *cmd = f->cmd;
    const struct failover_record *last = cmd->state->failover;
    const struct cluster_snapshot *snapshot = &cmd->check.look.snapshot;
    struct failover_record *record =
        failover_record_new(snapshot->cluster_id, cmd->state->cluster_id);
    record->serial = topic_baseline_stamp(gate_state_failover_serial(cmd->state), clock_unix_ms());
    record->count = last != NULL ? last->count + 1 : 1;

    char text[ADDRESS_TEXT_SIZE];
    name_map_put(&record->bootstrap, address_format(cmd->target.other, text), "", 0);
    for (size_t i = 0; i < snapshot->node_count && i < BOOTSTRAP_ADDRESSES_MAX; i++) {
        if (snapshot->node_addresses[i].port != 0) {
            name_map_put(&record->bootstrap, address_format(&snapshot->node_addresses[i], text), "",
                         0);
        }
    }

    struct topic_alias_table *aliases = &record->aliases;
    aliases->items = mem_array(f->standby.topic_count + 1, sizeof *aliases->items);
    for (size_t i = 0; i < f->standby.topic_count; i++) {
        const struct standby_topic *t = &f->standby.topics[i];
        struct uuid known = t->record->facts.id;
        known = last != NULL ? topic_alias_find(last->aliases, known) : known;
        if (t->copy != NULL && topic_ids_differ(t->copy->facts.id, known)) {
            aliases->items[aliases->count++] = (struct topic_alias){t->copy->facts.id, known};
        }
    }
    topic_alias_sort(*aliases);
    return record;
}

static void record_move(struct failover_run *f, const json_t *response)
{
    struct gate_command *cmd = f->cmd;
    gate_command_record(cmd, "failed-over", NULL,
                        mem_format("moved from cluster %s to %s at %s, with %s%" PRId64
                                   " records lost and at most %" PRId64 " to be repeated",
                                   cmd->state->failover->left_cluster_id, cmd->state->cluster_id,
                                   cmd->state->failover->bootstrap.first->name,
                                   field_flag(response, "is_loss_exact") ? "" : "at least ",
                                   field_number(response, "lost_records"),
                                   field_number(response, "repeated_records")));
    for (size_t i = 0; i < cmd->check.verdict_count; i++) {
        const struct gate_verdict *v = &cmd->check.verdicts[i];
        if (v->kind == SUBJECT_TOPIC) {
            gate_command_audit_problems(cmd, v);
        } else if (v->note != NULL) {
            gate_command_record(cmd, "gate-moved", v->name, mem_string(v->note));
        }
    }
}

/* Takes over the report. */
static json_t *move(struct failover_run *f, json_t *response)
{
    struct gate_command *cmd = f->cmd;
    gate_state_fail_over(cmd->state, make_record(f), cmd->settings);
    if (!gate_replace(cmd->gate, cmd->state, &cmd->command->failure)) {
        json_decref(response);
        return command_fail(cmd->command, COMMAND_UNAVAILABLE);
    }
    record_move(f, response);
    json_object_set_new(response, "moved", json_true());
    bool is_running = true;
    while (is_running && gate_posture(cmd->gate).is_moving) {
        is_running = wait_for(cmd, MOVE_POLL_MS);
    }
    standby_fini(&f->standby);
    cluster_check_fini(&cmd->check);
    gate_state_release(cmd->state);
    cmd->state = gate_copy_state(cmd->gate);
    if (!is_running || !gate_command_adopt_standby(cmd, field_number(response, "lost_records"))) {
        failure_wrap(&cmd->command->failure,
                     "run holdfast gate adopt, since the ledger is not revised");
        field_set_text(response, "warning", cmd->command->failure.cause, AUDIT_TEXT_MAX);
    }
    return response;
}

static json_t *fail_over(struct failover_run *f)
{
    struct gate_command *cmd = f->cmd;
    bool is_dry = command_flag(cmd->command, "dry_run");
    if (!survey(f, (int64_t)cmd->settings->gate.standby_lag_ms, false) || !knows_enough(f)) {
        return NULL;
    }
    if (is_dry || find_obstacle(f) != NULL) {
        return report(f);
    }
    if (f->source_trouble.cause[0] == '\0') {
        ledger_rescan(cmd->ledger); /* the hold stops it, and a topic may be new */
    }
    if (!hold(f) || !await_mirror(f)) {
        return NULL;
    }
    if (f->is_forced) {
        create_missing_topics(f);
    }
    if (!survey(f, 0, false) || !knows_enough(f)) {
        return NULL;
    }
    if (find_obstacle(f) != NULL) {
        return report(f);
    }
    return commit_positions(f) ? move(f, report(f)) : NULL;
}

json_t *gate_command_failover(struct gate_command *cmd)
{
    if (cmd->target.other == NULL) {
        return command_refuse(cmd->command, COMMAND_INVALID,
                              "name the standby as HOST:PORT in `to`");
    }
    if (!command_flag(cmd->command, "dry_run") &&
        !permits_check_reason(cmd->command->request, &cmd->command->failure)) {
        return command_fail(cmd->command, COMMAND_INVALID);
    }
    struct failover_run f = {cmd, .is_forced = command_flag(cmd->command, "force")};
    json_t *response = fail_over(&f);
    standby_fini(&f.standby);
    return response;
}
