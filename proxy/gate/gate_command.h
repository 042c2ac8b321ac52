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
    bool has_looked;
    bool is_judged;
    struct arena arena;
    struct topic_baseline_list recorded; /* sorted by name */
    bool is_reached;                     /* the cluster described its topics */
    struct cluster_look look;
    struct view live;

    bool knows_all_groups; /* every broker listed its own, and the store its queues */
    struct group_facts *groups;
    size_t group_count;
    struct group_facts *idle_mirrors; /* of the queues among those */
    size_t idle_mirror_count;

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

/* check.c */

/* Gathers the facts for a zeroed check, and returns whether it has reached the cluster. */
MUST_USE bool cluster_check_read(struct cluster_check *check, struct ledger *ledger,
                                 const struct target_cluster *target, struct failure *failure);

/* Leaves it zeroed. */
void cluster_check_fini(struct cluster_check *check);

void cluster_check_add(struct cluster_check *check, struct gate_verdict verdict);
void cluster_check_add_unchecked(struct cluster_check *check, const char *what, const char *cause);

/* The first gathers the facts of the command's target, and the second has them judged too. Neither
 * repeats what the command has done. */
void gate_command_look(struct gate_command *cmd);
const struct cluster_check *gate_command_run_check(struct gate_command *cmd);

/* Whether that is one of Kafka's own topics. */
bool cluster_check_is_internal(const struct cluster_check *check, const char *name);

/* commands.c: writes the log and the audit log. Frees `text`. */
void gate_command_record(struct gate_command *cmd, const char *verdict, const char *group,
                         char *text);

/* Saves and shares a hold that has just been made. */
json_t *gate_command_confirm_hold(struct gate_command *cmd);

/* cmd_open.c */
MUST_USE json_t *gate_verdict_describe(const struct gate_verdict *verdict);
void gate_command_audit_problems(struct gate_command *cmd, const struct gate_verdict *v);
json_t *gate_command_check(struct gate_command *cmd);
json_t *gate_command_open(struct gate_command *cmd);
json_t *gate_command_adopt(struct gate_command *cmd);

/* Adopts the cluster that a failover has just moved to. On false the cause is in the command. */
MUST_USE bool gate_command_adopt_standby(struct gate_command *cmd, int64_t lost_records);

/* cmd_failover.c */
json_t *gate_command_failover(struct gate_command *cmd);

/* cmd_decide.c */
json_t *gate_command_decide(struct gate_command *cmd);

/* Before the gate opens to that stage: moves the offsets of groups inside their logs, and lists the
 * undecided ones. On false the command has been refused. */
MUST_USE bool gate_command_resume_groups(struct gate_command *cmd, enum gate_stage to,
                                         json_t *undecided);

/* cmd_restore.c */
json_t *gate_command_restore(struct gate_command *cmd);

/* The same for the topics that are members of `chosen`; or for all, if that is NULL. */
json_t *gate_command_restore_topics(struct gate_command *cmd, const json_t *chosen);
