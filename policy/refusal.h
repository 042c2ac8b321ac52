/* refusal: what a client and the audit log are told about a change that does not pass. */
#pragma once

#include "policy/change.h"
#include "policy/verdict.h"

/* The command that would let the change through, ready for a POSIX shell. */
const char *refusal_command(const struct verdict *v, const struct change *c, struct arena *arena);

/* The actions, rules and values, then that command. It names no resource but the change's own.
 * `unfinished` counts the records of that resource which its queues have yet to finish. */
const char *refusal_message(const struct verdict *v, const struct change *c, uint64_t unfinished,
                            struct arena *arena);
