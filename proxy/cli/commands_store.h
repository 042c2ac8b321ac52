/* commands_store: `holdfast store ...`. */
#pragma once

#include "proxy/cli/command.h"

extern const struct command_set store_commands;
