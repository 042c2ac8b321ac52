/* resource_json: how audit entries and stored rows name a topic, a broker or the cluster. */
#pragma once

#include "base/json.h"
#include "policy/action.h"

/* As "kind" and "resource". */
void field_set_resource(json_t *object, struct resource resource);
MUST_USE bool field_resource(const json_t *object, struct resource *resource);

MUST_USE bool resource_kind_parse(const char *name, enum resource_kind *kind);
