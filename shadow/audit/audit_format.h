/* audit_format: words the guard's findings as lines of the audit log. docs/ledger.md lists the
 * members. */
#pragma once

#include "shadow/audit/audit.h"
#include "shadow/audit/change_outcome.h"

void audit_format_set_actor(json_t *line, const struct actor *actor);
void audit_format_set_finding(json_t *line, const struct finding *finding);

/* `reason` is that of the permit that let the finding pass, or NULL. */
struct audit_note audit_format_outcome(const struct actor *actor,
                                       const struct change_outcome *outcome,
                                       const struct finding *finding, const char *reason);
