/* commands: what commands.c lists: each file's set of commands, or the `run` of its one command. */
#pragma once

#include "proxy/cli/subcommand.h"

extern const struct subcommand_set ledger_commands;
extern const struct subcommand_set audit_commands;
extern const struct subcommand_set permit_commands;
extern const struct subcommand_set gate_commands;
extern const struct subcommand_set store_commands;

enum exit_code serve_run(struct invocation *call);
enum exit_code check_run(struct invocation *call);
enum exit_code doctor_run(struct invocation *call);
enum exit_code status_run(struct invocation *call);
enum exit_code status_ready(struct invocation *call);
enum exit_code completion_run(struct invocation *call);
extern const struct subcommand_set token_commands;
