/* holdfast queue list, show, pause, resume, replay, redrive, eject and delete. */
#pragma once

#include "proxy/cli/command.h"

extern const struct command_set queue_commands;
