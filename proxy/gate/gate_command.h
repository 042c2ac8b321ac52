/*
 * gate_command: one request of an operator, on the office's thread.
 *
 * Each handler returns its answer, or deed_refuse().
 */
#pragma once

#include "proxy/admin/request.h"
#include "proxy/gate/check.h"
#include "shadow/ledger/command_handlers.h"

struct deed {
    const struct context *env;
    const struct settings *settings;
    struct gate *gate;
    struct fleet *fleet;
    struct site site;
    struct ledger_command errand; /* has the request, and takes the cause of a refusal */
    json_t *state;                /* a copy, to edit and give to gate_replace */
    struct inspection inspection;
    bool was_inspected;
};

#define deed_refuse(d, ...) ledger_command_refuse(&(d)->errand, __VA_ARGS__)

/* commands.c */

const struct inspection *deed_inspect(struct deed *d);

/* Waits, and returns false if holdfast is stopping. */
bool deed_pause(const struct deed *d, int ms);

/* Writes the log and the audit log. Frees `text`. */
void deed_record(struct deed *d, const char *verdict, const char *group, char *text);

/* cmd_open.c */
json_t *deed_check(struct deed *d);
json_t *deed_open(struct deed *d);
json_t *deed_adopt(struct deed *d);

/* cmd_decide.c */
json_t *deed_decide(struct deed *d);

/* Before the gate opens to that stage: moves the offsets of groups inside their logs, and lists the
 * undecided ones. On false the deed has been refused. */
MUST_USE bool deed_resume_groups(struct deed *d, enum gate_stage to, json_t *undecided);

/* cmd_restore.c */
json_t *deed_restore(struct deed *d);
