/* commands_store: `holdfast store ...`. */
#pragma once

#include "proxy/cli/subcommand.h"

extern const struct subcommand_set store_commands;
