/* help: what --help prints. */
#pragma once

#include "base/buffer.h"
#include "proxy/cli/subcommand.h"

/* The commands whose names start with `prefix`: "" for all, or such as "queue ". */
void help_overview(const char *prefix, struct buffer *out);

void help_command(const struct subcommand *command, struct buffer *out);

/* Such as "holdfast approve ID --reason TEXT [flags]". */
void help_usage(const struct subcommand *command, struct buffer *out);
