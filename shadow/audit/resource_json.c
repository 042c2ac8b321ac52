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
    resource->name = field_text(object, "resource");
    return resource_kind_parse(field_text(object, "kind"), &resource->kind);
}

bool resource_kind_parse(const char *name, enum resource_kind *kind)
{
    for (enum resource_kind k = RESOURCE_TOPIC; k <= RESOURCE_CLUSTER; k++) {
        if (strcmp(name, resource_kind_name(k)) == 0) {
            *kind = k;
            return true;
        }
    }
    return false;
}
