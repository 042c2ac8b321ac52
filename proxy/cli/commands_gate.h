/* commands_gate: the commands of the recovery gate, and `holdfast restore`. */
#pragma once

#include "proxy/cli/command.h"

extern const struct command_set gate_commands;
