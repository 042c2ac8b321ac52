/* holdfast queue list, show, pause, resume, replay, redrive, eject and delete. */
#pragma once

#include "proxy/cli/subcommand.h"

extern const struct subcommand_set queue_commands;
