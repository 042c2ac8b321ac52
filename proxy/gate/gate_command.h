/*
 * gate_command: one request of an operator, on the command thread.
 *
 * Each handler returns its response, or command_refuse().
 */
#pragma once

#include "base/executor.h"

#include "proxy/gate/target_cluster.h"
#include "shadow/audit/audit_format.h"
#include "shadow/gate/gate.h"
#include "shadow/ledger/command.h"

struct cluster_check {
    bool has_run;
    struct arena arena;
    struct topic_baseline_list recorded; /* sorted by name */
    bool is_reached;                     /* the cluster described its topics */
    struct cluster_look look;
    struct view live;

    bool knows_all_groups; /* every broker listed its own, and the store its queues */
    struct group_facts *groups;
    size_t group_count;

    struct gate_verdict *verdicts; /* worst first */
    size_t verdict_count;
};

struct gate_command {
    const struct context *env;
    const struct client *client;
    struct gate *gate;
    struct ledger *ledger;
    struct fleet *fleet;
    struct executor *executor; /* that runs it */

    struct command *command;
    const struct settings *settings;
    struct target_cluster target;
    struct gate_state *state; /* a copy, to edit and give to gate_replace */
    struct cluster_check check;
};

/* check.c: runs the check, unless this command has. */
const struct cluster_check *gate_command_run_check(struct gate_command *cmd);

/* Whether that is one of Kafka's own topics. */
bool cluster_check_is_internal(const struct cluster_check *check, const char *name);

/* commands.c: writes the log and the audit log. Frees `text`. */
void gate_command_record(struct gate_command *cmd, const char *verdict, const char *group,
                         char *text);

/* cmd_open.c */
json_t *gate_command_check(struct gate_command *cmd);
json_t *gate_command_open(struct gate_command *cmd);
json_t *gate_command_adopt(struct gate_command *cmd);

/* cmd_decide.c */
json_t *gate_command_decide(struct gate_command *cmd);

/* Before the gate opens to that stage: moves the offsets of groups inside their logs, and lists the
 * undecided ones. On false the command has been refused. */
MUST_USE bool gate_command_resume_groups(struct gate_command *cmd, enum gate_stage to,
                                         json_t *undecided);

/* cmd_restore.c */
json_t *gate_command_restore(struct gate_command *cmd);
