/*
 * gate_command: one request of an operator, on the office's thread.
 *
 * Each handler returns its answer, or command_refuse().
 */
#pragma once

#include "base/executor.h"

#include "proxy/gate/check.h"
#include "shadow/audit/audit.h"
#include "shadow/ledger/command.h"

struct gate_command {
    const struct context *env;
    const struct settings *settings;
    struct gate *gate;
    struct fleet *fleet;
    struct executor *executor; /* that runs it */
    struct target_cluster site;
    struct ledger *ledger;
    struct command *command;
    struct gate_state *state; /* a copy, to edit and give to gate_replace */
    struct cluster_check inspection;
    bool was_inspected;
};

/* commands.c */

const struct cluster_check *gate_command_inspect(struct gate_command *d);

/* Writes the log and the audit log. Frees `text`. */
void gate_command_record(struct gate_command *d, const char *verdict, const char *group,
                         char *text);

/* cmd_open.c */
json_t *gate_command_check(struct gate_command *d);
json_t *gate_command_open(struct gate_command *d);
json_t *gate_command_adopt(struct gate_command *d);

/* cmd_decide.c */
json_t *gate_command_decide(struct gate_command *d);

/* Before the gate opens to that stage: moves the offsets of groups inside their logs, and lists the
 * undecided ones. On false the deed has been refused. */
MUST_USE bool gate_command_resume_groups(struct gate_command *d, enum gate_stage to,
                                         json_t *undecided);

/* cmd_restore.c */
json_t *gate_command_restore(struct gate_command *d);
