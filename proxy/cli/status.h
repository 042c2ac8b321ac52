/* status: `holdfast status`, which prints whatever sections a running holdfast has, and `ready`. */
#pragma once

#include "proxy/cli/subcommand.h"

enum exit_code status_run(struct invocation *call);
enum exit_code status_ready(struct invocation *call);
