#include "shadow/audit/resource_json.h"

enum {
    RESOURCE_NAME_MAX = 1024,
};

void field_set_resource(json_t *object, struct resource resource)
{
    field_set_word(object, "kind", resource_kind_name(resource.kind));
    field_set_text(object, "resource", resource.name, RESOURCE_NAME_MAX);
}

bool field_resource(const json_t *object, struct resource *resource)
{
    for (enum resource_kind kind = RESOURCE_TOPIC; kind <= RESOURCE_CLUSTER; kind++) {
        if (strcmp(field_text(object, "kind"), resource_kind_name(kind)) == 0) {
            *resource = (struct resource){kind, field_text(object, "resource")};
            return true;
        }
    }
    return false;
}
