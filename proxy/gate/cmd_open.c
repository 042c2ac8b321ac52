/*
 * The commands that turn on the check: checking, opening, and adopting what is there.
 *
 * While only topics are held, opening and adopting are about those topics alone.
 */
#include <inttypes.h>

#include "base/format.h"
#include "base/json.h"
#include "proxy/gate/standby.h"
#include "shadow/ledger/permits.h"

static bool is_about_topics(const struct gate_command *cmd)
{
    return cmd->state->stage == GATE_OPEN && gate_state_holds(cmd->state);
}

static bool matters(const struct gate_command *cmd, const struct gate_verdict *v)
{
    return v->grade != GRADE_PASS &&
           (!is_about_topics(cmd) || v->kind == SUBJECT_CLUSTER ||
            (v->kind == SUBJECT_TOPIC && name_map_has(&cmd->state->topics, v->name)));
}

/* Adopting writes these into the ledger. If one comes up afterwards, it is a new disaster. */
static bool is_revised_away(const struct problem *p)
{
    static const char *const codes[] = {"identity", "missing",    "replaced", "truncated",
                                        "empty",    "partitions", "weaker"};
    return slice_index_in(slice_of(p->code), codes, COUNT_OF(codes)) < COUNT_OF(codes);
}

/* The problem's name in the state's `accepted`. */
static const char *key_of(struct gate_command *cmd, const struct gate_verdict *v,
                          const struct problem *p)
{
    struct arena *arena = &cmd->check.arena;
    json_t *key =
        field_string(arena_format(arena, "%s %s %s", p->code, subject_kind_name(v->kind), v->name),
                     AUDIT_TEXT_MAX);
    const char *text = arena_string(arena, slice_of(json_string_value(key)));
    json_decref(key);
    return text;
}

/* The first problem that has not been accepted, or NULL. */
static const struct problem *obstacle(struct gate_command *cmd, const struct gate_verdict *v)
{
    for (size_t i = 0; i < v->problem_count; i++) {
        if (!name_map_has(&cmd->state->accepted, key_of(cmd, v, &v->problems[i]))) {
            return &v->problems[i];
        }
    }
    return NULL;
}

json_t *gate_verdict_describe(const struct gate_verdict *verdict)
{
    json_t *problems = json_array();
    for (size_t i = 0; i < verdict->problem_count; i++) {
        const struct problem *p = &verdict->problems[i];
        json_array_append_new(problems, json_pack("{s:s,s:o,s:o}", "code", p->code, "text",
                                                  field_string(p->text, AUDIT_TEXT_MAX), "next",
                                                  field_string(p->next, 2 * AUDIT_TEXT_MAX)));
    }
    json_t *object = json_pack("{s:s,s:o,s:s,s:I,s:o}", "kind", subject_kind_name(verdict->kind),
                               "name", field_string(verdict->name, AUDIT_TEXT_MAX), "verdict",
                               grade_name(verdict->grade), "lost_records",
                               (json_int_t)verdict->lost_records, "problems", problems);
    field_set_text(object, "note", verdict->note, AUDIT_TEXT_MAX);
    if (verdict->repeated_records > 0) {
        field_set_number(object, "repeated_records", verdict->repeated_records);
    }
    if (verdict->newest_ms > 0) {
        field_set_number(object, "newest_unix_ms", verdict->newest_ms);
    }
    return object;
}

json_t *gate_command_check(struct gate_command *cmd)
{
    bool is_own = cmd->target.other == NULL;
    bool is_standby = false;
    if (!is_own) {
        struct standby standby;
        struct standby_options options = {.lag_max_ms =
                                              (int64_t)cmd->settings->gate.standby_lag_ms};
        is_standby = standby_survey(&standby, cmd, options);
        standby_fini(&standby);
    }
    const struct cluster_check *check = gate_command_run_check(cmd);
    json_t *verdicts = json_array();
    int64_t failed = 0;
    int64_t accepted = 0;
    for (size_t i = 0; i < check->verdict_count; i++) {
        const struct gate_verdict *v = &check->verdicts[i];
        json_t *verdict = gate_verdict_describe(v);
        bool is_accepted = is_own && v->grade != GRADE_PASS && obstacle(cmd, v) == NULL;
        json_object_set_new(verdict, "accepted", json_boolean(is_accepted));
        json_array_append_new(verdicts, verdict);
        failed += v->grade != GRADE_PASS;
        accepted += is_accepted;
    }
    json_t *response =
        json_pack("{s:b,s:I,s:s,s:o}", "passed", failed == 0, "failed", (json_int_t)failed, "stage",
                  gate_stage_name(gate_posture(cmd->gate).stage), "verdicts", verdicts);
    if (is_standby) {
        json_object_set_new(response, "is_standby", json_true());
    }
    if (failed > 0 && accepted == failed) {
        field_set_word(response, "next", gate_next_step(cmd->state));
    }
    return response;
}

static bool passes(struct gate_command *cmd)
{
    ledger_rescan(cmd->ledger); /* or an old observation would close the gate again */
    const struct cluster_check *check = gate_command_run_check(cmd);
    for (size_t i = 0; i < check->verdict_count; i++) {
        const struct gate_verdict *v = &check->verdicts[i];
        const struct problem *p = matters(cmd, v) ? obstacle(cmd, v) : NULL;
        if (p != NULL) {
            command_refuse(
                cmd->command, COMMAND_CONFLICT,
                "the check does not pass: see holdfast gate check, or accept the loss with "
                "holdfast gate adopt --reason TEXT. The worst is %s %s: %s",
                subject_kind_name(v->kind), v->name, p->text);
            return false;
        }
    }
    return true;
}

json_t *gate_command_open(struct gate_command *cmd)
{
    enum gate_stage from = cmd->state->stage;
    enum gate_stage to = GATE_HELD;
    if (!gate_stage_find(field_text(cmd->command->request, "stage"), &to) || to == GATE_HELD) {
        return command_refuse(cmd->command, COMMAND_INVALID,
                              "the stages are consumers, producers and all");
    }
    if (to < from) {
        return command_refuse(cmd->command, COMMAND_CONFLICT,
                              "the gate is open to %s already: to go back, run holdfast gate hold",
                              gate_stage_name(from));
    }
    json_t *undecided = json_array();
    json_t *response = json_pack("{s:s,s:o}", "stage", gate_stage_name(to), "undecided", undecided);
    if (!gate_state_holds(cmd->state)) {
        return response;
    }
    /* Offsets past the end must be back before anything is written, or records would be skipped. */
    bool ok = passes(cmd);
    if (ok && from != GATE_OPEN) {
        ok = gate_command_resume_groups(cmd, to, undecided);
    }
    if (ok) {
        gate_state_open(cmd->state, to);
        cmd->command->status = COMMAND_UNAVAILABLE;
        ok = gate_replace(cmd->gate, cmd->state, &cmd->command->failure);
    }
    if (!ok) {
        json_decref(response);
        return NULL;
    }
    gate_command_record(cmd, "gate-opened", NULL,
                        mem_format("opened the gate to %s", gate_stage_name(to)));
    for (size_t i = 0; to == GATE_OPEN && i < json_array_size(undecided); i++) {
        gate_command_record(cmd, "gate-decided", json_string_value(json_array_get(undecided, i)),
                            mem_string("resume, since the gate opened to all"));
    }
    field_set_word(response, "next", to != GATE_OPEN ? gate_next_step(cmd->state) : NULL);
    return response;
}

static bool revise_ledger(struct gate_command *cmd, int64_t lost_records)
{
    const char *text =
        arena_format(&cmd->check.arena, "adopted %s cluster %s, with %" PRId64 " records lost",
                     is_about_topics(cmd) ? "the held topics of" : "the whole of",
                     cmd->check.look.snapshot.cluster_id, lost_records);
    return ledger_adopt(cmd->ledger, cmd->command, &cmd->check.look,
                        is_about_topics(cmd) ? &cmd->state->topics : NULL, text);
}

void gate_command_audit_problems(struct gate_command *cmd, const struct gate_verdict *v)
{
    for (size_t i = 0; i < v->problem_count; i++) {
        const struct problem *p = &v->problems[i];
        json_t *line = ledger_command_line(cmd->command, "gate-accepted");
        enum resource_kind kind = v->kind == SUBJECT_CLUSTER ? RESOURCE_CLUSTER
                                  : v->kind == SUBJECT_TOPIC ? RESOURCE_TOPIC
                                                             : RESOURCE_GROUP;
        field_set_resource(line, (struct resource){kind, kind == RESOURCE_CLUSTER ? "" : v->name});
        field_set_text(line, "text", p->text, AUDIT_TEXT_MAX);
        ledger_audit_line(cmd->ledger, line);
    }
}

static void accept_problems(struct gate_command *cmd, const struct gate_verdict *v)
{
    for (size_t i = 0; i < v->problem_count; i++) {
        if (!is_revised_away(&v->problems[i]) && gate_state_holds(cmd->state)) {
            name_map_put(&cmd->state->accepted, key_of(cmd, v, &v->problems[i]), "", 0);
        }
    }
}

/* Without credentials of its own, holdfast knows the cluster only through its clients. */
static bool take_cluster_id(struct gate_command *cmd)
{
    const struct cluster_check *check = &cmd->check;
    char *seen_id = gate_copy_seen_cluster(cmd->gate);
    bool is_blind = check->recorded.cluster_id[0] == '\0' && seen_id[0] != '\0';
    if (check->is_reached || is_blind) {
        field_repair(&cmd->state->cluster_id,
                     check->is_reached ? check->look.snapshot.cluster_id : seen_id, SIZE_MAX);
    } else {
        command_refuse(cmd->command, COMMAND_UNAVAILABLE, "there is nothing to adopt: %s",
                       check->verdicts[check->verdict_count - 1].problems[0].text);
    }
    free(seen_id);
    return check->is_reached || is_blind;
}

json_t *gate_command_adopt(struct gate_command *cmd)
{
    if (!permits_check_reason(cmd->command->request, &cmd->command->failure)) {
        return command_fail(cmd->command, COMMAND_INVALID);
    }
    const struct cluster_check *check = gate_command_run_check(cmd);
    int64_t lost_records = 0;
    for (size_t i = 0; i < check->verdict_count; i++) {
        const struct gate_verdict *v = &check->verdicts[i];
        if (!matters(cmd, v)) {
            continue;
        }
        if (strcmp(v->problems[0].code, "missing") == 0 &&
            !command_flag(cmd->command, "drop_missing")) {
            return command_refuse(
                cmd->command, COMMAND_CONFLICT,
                "topics are missing, such as %s: run holdfast restore first, or add "
                "--drop-missing to do without them",
                v->name);
        }
        if (!cluster_check_is_internal(check, v->name) &&
            v->lost_records < INT64_MAX - lost_records) {
            lost_records += v->lost_records;
        }
    }
    if (!take_cluster_id(cmd) || (check->is_reached && !revise_ledger(cmd, lost_records))) {
        return NULL;
    }
    json_t *accepted = json_array();
    for (size_t i = 0; i < check->verdict_count; i++) {
        if (matters(cmd, &check->verdicts[i])) {
            gate_command_audit_problems(cmd, &check->verdicts[i]);
            accept_problems(cmd, &check->verdicts[i]);
            json_array_append_new(accepted, gate_verdict_describe(&check->verdicts[i]));
        }
    }
    gate_state_adopt(cmd->state);
    if (!gate_replace(cmd->gate, cmd->state, &cmd->command->failure)) {
        json_decref(accepted);
        return command_fail(cmd->command, COMMAND_UNAVAILABLE);
    }
    return json_pack("{s:o,s:I,s:s,s:b}", "verdicts", accepted, "lost_records",
                     (json_int_t)lost_records, "stage", gate_stage_name(cmd->state->stage),
                     "is_holding", gate_state_holds(cmd->state));
}

bool gate_command_adopt_standby(struct gate_command *cmd, int64_t lost_records)
{
    const struct cluster_check *check = gate_command_run_check(cmd);
    if (!check->is_reached ||
        strcmp(check->look.snapshot.cluster_id, cmd->state->cluster_id) != 0) {
        return failure_set(&cmd->command->failure, "the standby no longer responds");
    }
    if (!revise_ledger(cmd, lost_records)) {
        return false;
    }
    for (size_t i = 0; i < check->verdict_count; i++) {
        accept_problems(cmd, &check->verdicts[i]);
    }
    gate_state_adopt(cmd->state);
    return gate_replace(cmd->gate, cmd->state, &cmd->command->failure);
}
