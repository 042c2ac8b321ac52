/*
 * override_log: the file overrides.log in the state folder, one line of the audit log after
 * another.
 *
 * Overrides are for when the store is down or the disk is full. So all that concerns them is
 * written here first, into room that was set aside while there was some.
 *
 * Limits   At 8 MiB the file becomes overrides.log.1, which replaces the one before.
 * Threads  One at a time. Calls block.
 */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "base/slice.h"

/* Shows `visit` every whole line, oldest first, and sets room aside. */
void override_log_replay(const char *path, void (*visit)(void *context, json_t *line),
                         void *context);

/* Appends lines that each end in a newline. They are durable on true. */
MUST_USE bool override_log_append(const char *path, struct slice lines, struct failure *failure);
