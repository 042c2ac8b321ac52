/* audit_format: words the guard's findings as lines of the audit log. docs/ledger.md lists the
 * members. */
#pragma once

#include "base/json.h"
#include "shadow/audit/audit.h"
#include "shadow/audit/change_outcome.h"

void audit_format_set_actor(json_t *line, const struct actor *actor);

/* As "kind" and "resource", which is how permits and operators' requests name one too. */
void field_set_resource(json_t *object, struct resource resource);
MUST_USE bool field_resource(const json_t *object, struct resource *resource);

/* Adds both to the line, and returns it. */
json_t *audit_format_finding(json_t *line, struct resource resource, const struct finding *finding);

/* `reason` is that of the permit that let the finding pass, or NULL. */
struct audit_note audit_format_outcome(const struct actor *actor,
                                       const struct change_outcome *outcome,
                                       const struct finding *finding, const char *reason);
