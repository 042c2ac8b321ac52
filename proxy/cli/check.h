/* check: the command that finds the errors in a configuration. */
#pragma once

#include "proxy/cli/subcommand.h"

enum exit_code check_run(struct invocation *call);
