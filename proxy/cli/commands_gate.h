/* commands_gate: the commands of the recovery gate, and `holdfast restore`. */
#pragma once

#include "proxy/cli/subcommand.h"

extern const struct subcommand_set gate_commands;
