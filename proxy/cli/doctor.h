/* doctor: `holdfast doctor`, which tries what holdfast's own client does and says what fails. */
#pragma once

#include "proxy/cli/subcommand.h"

enum exit_code doctor_run(struct invocation *call);
