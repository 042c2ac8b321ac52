/* refusal: what a client and the audit log are told about a change that does not pass. */
#pragma once

#include "policy/change.h"
#include "policy/verdict.h"

/* The command that would let the change through, ready for a POSIX shell. */
const char *refusal_command(const struct verdict *v, const struct change *c, struct arena *arena);

/* The actions, rules and values, then that command. It names no resource but the change's own,
 * and those in `cutoffs`. That is NULL, or says which groups it "would cut off". `unfinished`
 * counts the records of that resource which its queues have yet to finish. */
const char *refusal_message(const struct verdict *v, const struct change *c, uint64_t unfinished,
                            const char *cutoffs, struct arena *arena);

/* A name that a third party chose, as it may stand in a refusal. It has at most `size_max` of the
 * name's bytes, and cannot pass for the command or hold a control character. */
const char *refusal_name(const char *name, size_t size_max, struct arena *arena);
