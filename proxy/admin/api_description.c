#include "proxy/admin/api_description.h"

#include <event2/http.h>
#include <inttypes.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "base/json.h"
#include "proxy/config/yaml.h"

/* The value at a path of keys with `separator` between them, or NULL. */
static json_t *descend(json_t *value, struct slice keys, char separator)
{
    while (keys.size > 0) {
        struct slice key = slice_split(&keys, (uint8_t)separator);
        value = json_object_getn(value, (const char *)key.data, key.size);
    }
    return value;
}

/* The same for keys with spaces between them, but it follows the `$ref` that it finds there. */
static json_t *find(json_t *root, json_t *value, const char *keys)
{
    value = descend(value, slice_of(keys), ' ');
    struct slice reference = slice_of(field_text(value, "$ref"));
    return reference.size > 0 ? descend(root, slice_skip(reference, strlen("#/")), '/') : value;
}

/* {"query": {NAME: SCHEMA}, "body": {NAME: SCHEMA}} */
static json_t *read_inputs(json_t *root, json_t *operation)
{
    json_t *query = json_object();
    const json_t *parameters = find(root, operation, "parameters");
    for (size_t i = 0; i < json_array_size(parameters); i++) {
        json_t *parameter = find(root, json_array_get(parameters, i), "");
        json_object_set(query, field_text(parameter, "name"), find(root, parameter, "schema"));
    }
    json_t *body = json_object();
    json_t *schema = find(root, operation, "requestBody content application/json schema");
    const char *name;
    json_t *member;
    json_object_foreach(find(root, schema, "properties"), name, member)
    {
        json_object_set(body, name, find(root, member, ""));
    }
    return json_pack("{s:o,s:o}", "query", query, "body", body);
}

json_t *api_description_read(struct slice text)
{
    struct arena scratch = {0};
    struct config_errors errors = {0};
    const struct node *tree = config_parse_yaml(text, "openapi.yaml", &scratch, &errors);
    CHECK(errors.count == 0);
    json_t *root = node_to_json(tree);
    json_t *description = json_object();
    const char *path;
    json_t *methods;
    json_object_foreach(find(root, root, "paths"), path, methods)
    {
        CHECK(json_object_size(methods) == 1); /* so its path alone names a route */
        json_t *operation = json_object_iter_value(json_object_iter(methods));
        json_object_set_new(description, path, read_inputs(root, operation));
    }
    json_decref(root);
    arena_fini(&scratch);
    return description;
}

/* `what` is "query parameter" or "member". */
static const json_t *find_schema(json_t *schemas, const char *what, const char *name,
                                 struct failure *failure)
{
    const json_t *schema = json_object_get(schemas, name);
    if (schema == NULL) {
        struct buffer names = {0};
        for (void *i = json_object_iter(schemas); i != NULL;
             i = json_object_iter_next(schemas, i)) {
            buffer_format(&names, "%s%s", names.size > 0 ? ", " : "", json_object_iter_key(i));
        }
        failure_set(failure, "there is no %s \"%.80s\" on this route, which takes %s", what, name,
                    names.size > 0 ? buffer_string(&names) : "none");
        buffer_fini(&names);
    }
    return schema;
}

static bool check_value(const json_t *schema, const char *name, const json_t *value,
                        struct failure *failure)
{
    bool has_only_strings = json_is_array(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        has_only_strings &= json_is_string(json_array_get(value, i));
    }
    const struct {
        const char *name;
        bool fits;
        const char *wanted;
    } types[] = {
        {"", json_is_string(value), "a string"}, /* an enum of strings has no type */
        {"string", json_is_string(value), "a string"},
        {"integer", json_is_integer(value), "a whole number"},
        {"boolean", json_is_boolean(value), "true or false"},
        {"array", has_only_strings, "an array of strings"},
        {"object", json_is_object(value), "an object"},
    };
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(types[i].name, field_text(schema, "type")) == 0 && !types[i].fits) {
            return failure_set(failure, "\"%s\" must be %s", name, types[i].wanted);
        }
    }
    int64_t least = 0;
    if (slice_to_int64(slice_of(field_text(schema, "minimum")), &least) &&
        json_integer_value(value) < least) {
        return failure_set(failure, "\"%s\" must be at least %" PRId64, name, least);
    }
    return !slice_to_int64(slice_of(field_text(schema, "minLength")), &least) ||
           (int64_t)json_string_length(value) >= least ||
           failure_set(failure, "\"%s\" must not be empty", name);
}

/* A query has only text. It stands for a number or a truth where the parameter is one. */
static json_t *parameter_value(const char *type, const char *text)
{
    int64_t number = 0;
    if (strcmp(type, "integer") == 0 && slice_to_int64(slice_of(text), &number)) {
        return json_integer(number);
    }
    if (strcmp(type, "boolean") == 0 && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)) {
        return json_boolean(strcmp(text, "true") == 0);
    }
    return json_string_nocheck(text);
}

static bool check_parameter(json_t *schemas, const struct evkeyvalq *query,
                            const struct evkeyval *given, struct failure *failure)
{
    const json_t *schema = find_schema(schemas, "query parameter", given->key, failure);
    if (schema == NULL) {
        return false;
    }
    if (evhttp_find_header(query, given->key) != given->value) {
        return failure_set(failure, "\"%s\" is given twice", given->key);
    }
    json_t *value = parameter_value(field_text(schema, "type"), given->value);
    bool ok = check_value(schema, given->key, value, failure);
    json_decref(value);
    return ok;
}

bool api_description_check(const json_t *description, const char *path,
                           const struct evkeyvalq *query, json_t *body, struct failure *failure)
{
    const json_t *inputs = json_object_get(description, path);
    const struct evkeyval *parameter;
    TAILQ_FOREACH(parameter, query, next)
    {
        if (!check_parameter(json_object_get(inputs, "query"), query, parameter, failure)) {
            return false;
        }
    }
    const char *name;
    json_t *value;
    json_object_foreach(body, name, value)
    {
        const json_t *schema =
            find_schema(json_object_get(inputs, "body"), "member", name, failure);
        if (schema == NULL || !check_value(schema, name, value, failure)) {
            return false;
        }
    }
    return true;
}
