/* status: `holdfast status`, which prints whatever sections the running holdfast has. */
#pragma once

#include "proxy/cli/command.h"

enum exit_code status_run(struct call *call);
