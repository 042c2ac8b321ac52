/*
 * completion: the command that completes a command line in bash, zsh and fish.
 *
 * Each shell's script only hands the line back to holdfast, which answers from its tables: a line
 * "WORD<tab>MEANING" for each way to go on, or ":files" or ":folders".
 */
#pragma once

#include "proxy/cli/subcommand.h"

enum exit_code completion_run(struct invocation *call);
