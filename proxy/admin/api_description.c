#include "proxy/admin/api_description.h"

#include <inttypes.h>
#include <sys/queue.h>

#include "base/buffer.h"
#include "proxy/admin/assets.h"
#include "proxy/config/yaml.h"

enum value_type {
    TYPE_STRING,
    TYPE_INTEGER,
    TYPE_BOOLEAN,
    TYPE_ARRAY, /* of strings */
    TYPE_OBJECT,
};

static const struct {
    const char *name;
    const char *wanted;
} types[] = {
    [TYPE_STRING] = {"string", "a string"},        [TYPE_INTEGER] = {"integer", "a whole number"},
    [TYPE_BOOLEAN] = {"boolean", "true or false"}, [TYPE_ARRAY] = {"array", "an array of strings"},
    [TYPE_OBJECT] = {"object", "an object"},
};

/* A query parameter, or a member of a body. */
struct api_input {
    const char *name;
    enum value_type type;
    int64_t minimum; /* of a number, or of a string's length */
};

struct api_inputs {
    struct api_input *items;
    size_t count;
};

struct api_operation {
    const char *method;
    const char *path;
    struct api_inputs parameters;
    struct api_inputs members;
    const struct api_operation *next;
};

struct api_description {
    struct arena arena;
    const struct api_operation *operations;
};

/* Takes NULL, and gives NULL when the key is missing. */
static const struct node *child(const struct node *map, struct slice key)
{
    for (const struct entry *entry = map != NULL ? map->first : NULL; entry != NULL;
         entry = entry->next) {
        if (slice_is(key, entry->key)) {
            return entry->value;
        }
    }
    return NULL;
}

/* The node at a path of keys with spaces between them, or what its `$ref` names. */
static const struct node *find(const struct node *root, const struct node *node, const char *keys)
{
    for (struct slice rest = slice_of(keys); rest.size > 0;) {
        node = child(node, slice_split(&rest, ' '));
    }
    const struct node *reference = child(node, slice_of("$ref"));
    if (reference == NULL) {
        return node;
    }
    node = root;
    for (struct slice rest = slice_skip(slice_of(reference->text), strlen("#/")); rest.size > 0;) {
        node = child(node, slice_split(&rest, '/'));
    }
    CHECK(node != NULL);
    return node;
}

static struct api_input read_input(const char *name, const struct node *schema, struct arena *arena)
{
    struct api_input input = {arena_string(arena, slice_of(name)), TYPE_STRING, INT64_MIN};
    const struct node *type = child(schema, slice_of("type")); /* an enum of strings has none */
    while (type != NULL && strcmp(types[input.type].name, type->text) != 0) {
        input.type++;
        CHECK(input.type < COUNT_OF(types));
    }
    const struct node *minimum =
        child(schema, slice_of(input.type == TYPE_STRING ? "minLength" : "minimum"));
    CHECK(minimum == NULL || slice_to_int64(slice_of(minimum->text), &input.minimum));
    return input;
}

/* `listed` is a list of parameters, a map of properties, or NULL. */
static struct api_inputs read_inputs(const struct node *root, const struct node *listed,
                                     struct arena *arena)
{
    struct api_inputs inputs = {0};
    if (listed == NULL) {
        return inputs;
    }
    inputs.items = arena_array(arena, listed->count, sizeof *inputs.items);
    for (const struct entry *entry = listed->first; entry != NULL; entry = entry->next) {
        const struct node *node = find(root, entry->value, "");
        inputs.items[inputs.count++] =
            listed->kind == NODE_MAP
                ? read_input(entry->key, node, arena)
                : read_input(find(root, node, "name")->text, find(root, node, "schema"), arena);
    }
    return inputs;
}

static void add_operation(struct api_description *d, const struct node *root, const char *path,
                          const struct entry *method)
{
    const struct node *body =
        find(root, method->value, "requestBody content application/json schema");
    struct api_operation *operation = arena_array(&d->arena, 1, sizeof *operation);
    *operation = (struct api_operation){
        .method = arena_string(&d->arena, slice_of(method->key)),
        .path = arena_string(&d->arena, slice_of(path)),
        .parameters = read_inputs(root, find(root, method->value, "parameters"), &d->arena),
        .members = read_inputs(root, find(root, body, "properties"), &d->arena),
        .next = d->operations,
    };
    d->operations = operation;
}

struct api_description *api_description_new(void)
{
    const struct asset *file = assets;
    while (strcmp(file->path, "/api/v1/openapi.yaml") != 0) {
        file++;
    }
    struct arena scratch = {0};
    struct config_errors errors = {0};
    const struct node *root = config_parse_yaml(file->bytes, file->path, &scratch, &errors);
    CHECK(errors.count == 0);

    struct api_description *description = mem_alloc(sizeof *description);
    for (const struct entry *path = find(root, root, "paths")->first; path != NULL;
         path = path->next) {
        for (const struct entry *method = path->value->first; method != NULL;
             method = method->next) {
            add_operation(description, root, path->key, method);
        }
    }
    arena_fini(&scratch);
    return description;
}

void api_description_free(struct api_description *description)
{
    arena_fini(&description->arena);
    free(description);
}

/* `what` is "query parameter" or "member". */
static const struct api_input *find_input(struct api_inputs inputs, const char *what,
                                          const char *name, struct failure *failure)
{
    for (size_t i = 0; i < inputs.count; i++) {
        if (strcmp(inputs.items[i].name, name) == 0) {
            return &inputs.items[i];
        }
    }
    struct buffer names = {0};
    for (size_t i = 0; i < inputs.count; i++) {
        buffer_format(&names, "%s%s", i > 0 ? ", " : "", inputs.items[i].name);
    }
    failure_set(failure, "there is no %s \"%.80s\" on this route, which takes %s", what, name,
                inputs.count > 0 ? buffer_string(&names) : "none");
    buffer_fini(&names);
    return NULL;
}

static bool has_type(const json_t *value, enum value_type type)
{
    for (size_t i = 0; i < json_array_size(value); i++) {
        if (!json_is_string(json_array_get(value, i))) {
            return false;
        }
    }
    const bool verdicts[] = {
        [TYPE_STRING] = json_is_string(value),   [TYPE_INTEGER] = json_is_integer(value),
        [TYPE_BOOLEAN] = json_is_boolean(value), [TYPE_ARRAY] = json_is_array(value),
        [TYPE_OBJECT] = json_is_object(value),
    };
    return verdicts[type];
}

static bool check_value(const struct api_input *input, const json_t *value, struct failure *failure)
{
    if (!has_type(value, input->type)) {
        return failure_set(failure, "\"%s\" must be %s", input->name, types[input->type].wanted);
    }
    if (json_is_integer(value) && json_integer_value(value) < input->minimum) {
        return failure_set(failure, "\"%s\" must be at least %" PRId64, input->name,
                           input->minimum);
    }
    return !json_is_string(value) || (int64_t)json_string_length(value) >= input->minimum ||
           failure_set(failure, "\"%s\" must not be empty", input->name);
}

/* A query has only text. It stands for a number or a truth where the parameter is one. */
static json_t *parameter_value(enum value_type type, const char *text)
{
    int64_t number = 0;
    if (type == TYPE_INTEGER && slice_to_int64(slice_of(text), &number)) {
        return json_integer(number);
    }
    if (type == TYPE_BOOLEAN && (strcmp(text, "true") == 0 || strcmp(text, "false") == 0)) {
        return json_boolean(strcmp(text, "true") == 0);
    }
    return json_string_nocheck(text);
}

static bool check_parameter(struct api_inputs inputs, const struct evkeyvalq *query,
                            const struct evkeyval *given, struct failure *failure)
{
    const struct api_input *input = find_input(inputs, "query parameter", given->key, failure);
    if (input == NULL) {
        return false;
    }
    for (const struct evkeyval *other = TAILQ_FIRST(query); other != given;
         other = TAILQ_NEXT(other, next)) {
        if (strcmp(other->key, given->key) == 0) {
            return failure_set(failure, "\"%s\" is given twice", input->name);
        }
    }
    json_t *value = parameter_value(input->type, given->value);
    bool ok = check_value(input, value, failure);
    json_decref(value);
    return ok;
}

bool api_description_check(const struct api_description *description, const struct api_call *call,
                           struct failure *failure)
{
    static const struct api_operation undescribed = {0};
    const struct api_operation *operation = description->operations;
    while (operation != NULL && (strcmp(operation->path, call->path) != 0 ||
                                 strcmp(operation->method, call->method) != 0)) {
        operation = operation->next;
    }
    operation = operation != NULL ? operation : &undescribed;

    const struct evkeyval *parameter;
    TAILQ_FOREACH(parameter, call->query, next)
    {
        if (!check_parameter(operation->parameters, call->query, parameter, failure)) {
            return false;
        }
    }
    const char *name;
    json_t *value;
    json_object_foreach(call->body, name, value)
    {
        const struct api_input *input = find_input(operation->members, "member", name, failure);
        if (input == NULL || !check_value(input, value, failure)) {
            return false;
        }
    }
    return true;
}
