#include "proxy/fleet/command_json.h"

#include "proxy/fleet/queue_json.h"

static const char *const kinds[] = {
    [QUEUE_COMMAND_SHOW] = "show",       [QUEUE_COMMAND_LIST_LETTERS] = "dead-letters",
    [QUEUE_COMMAND_PAUSE] = "pause",     [QUEUE_COMMAND_RESUME] = "resume",
    [QUEUE_COMMAND_REPLAY] = "replay",   [QUEUE_COMMAND_SEEK] = "seek",
    [QUEUE_COMMAND_REDRIVE] = "redrive", [QUEUE_COMMAND_EJECT] = "eject",
    [QUEUE_COMMAND_DELETE] = "delete",
};

static const char *const outcomes[] = {
    [QUEUE_COMMAND_DONE] = "done",
    [QUEUE_COMMAND_NO_QUEUE] = "no-queue",
    [QUEUE_COMMAND_REFUSED] = "refused",
    [QUEUE_COMMAND_UNAVAILABLE] = "unavailable",
};

/* `count` if there is no such word. */
static size_t index_of(const char *word, const char *const *words, size_t count)
{
    size_t i = 0;
    while (i < count && !slice_is(slice_of(word), words[i])) {
        i++;
    }
    return i;
}

/* A group's name is any bytes but NUL, and JSON has only UTF-8. */
static json_t *bytes_json(const char *text)
{
    json_t *bytes = json_array();
    for (size_t i = 0; text[i] != '\0'; i++) {
        json_array_append_new(bytes, json_integer((uint8_t)text[i]));
    }
    return bytes;
}

static const char *read_bytes(json_t *bytes, struct arena *arena)
{
    uint8_t *text = arena_array(arena, json_array_size(bytes) + 1, 1);
    for (size_t i = 0; i < json_array_size(bytes); i++) {
        text[i] = (uint8_t)json_integer_value(json_array_get(bytes, i));
    }
    return (const char *)text;
}

json_t *order_request_json(const struct runner_order *order)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < order->target_count; i++) {
        json_array_append_new(targets, json_integer(order->targets[i]));
    }
    return json_pack("{s:s,s:o,s:o,s:o,s:i,s:I,s:I,s:I,s:o}", "order", kinds[order->kind], "group",
                     bytes_json(order->group), "topic", json_text(slice_of(order->topic)), "peer",
                     json_text(slice_of(order->peer)), "partition", order->partition, "time_ms",
                     (json_int_t)order->time_ms, "offset", (json_int_t)order->offset, "limit",
                     (json_int_t)order->limit, "targets", targets);
}

static const char *text_at(json_t *object, const char *name, struct arena *arena)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? arena_string(arena, slice_of(text)) : NULL;
}

static int64_t number_at(json_t *object, const char *name)
{
    return json_integer_value(json_object_get(object, name));
}

bool order_read_request(struct runner_order *order, json_t *request)
{
    struct arena *arena = &order->arena;
    const char *name = text_at(request, "order", arena);
    size_t kind = index_of(name, kinds, COUNT_OF(kinds));
    int64_t partition = number_at(request, "partition");
    int64_t limit = number_at(request, "limit");
    if (kind == COUNT_OF(kinds) || partition < QUEUE_COMMAND_ALL_PARTITIONS ||
        partition > INT32_MAX || limit < 0 || limit > QUEUE_COMMAND_LETTERS_MAX) {
        order->outcome = QUEUE_COMMAND_REFUSED;
        return failure_set(&order->failure,
                           "the queue's owner does not know this form of \"%s\": upgrade it first",
                           name != NULL ? name : "");
    }
    order->kind = (enum queue_command_kind)kind;
    order->group = read_bytes(json_object_get(request, "group"), arena);
    order->topic = text_at(request, "topic", arena);
    order->peer = text_at(request, "peer", arena);
    order->partition = (int32_t)partition;
    order->time_ms = number_at(request, "time_ms");
    order->offset = number_at(request, "offset");
    order->limit = (size_t)limit;

    json_t *list = json_object_get(request, "targets");
    int64_t *targets = arena_array(arena, json_array_size(list), sizeof *targets);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *target = json_array_get(list, i);
        targets[i] = json_is_integer(target) ? json_integer_value(target) : QUEUE_NO_OFFSET;
    }
    order->targets = targets;
    order->target_count = json_array_size(list);
    return true;
}

json_t *order_report_json(const struct runner_order *order, const char *owner)
{
    bool is_done = order->outcome == QUEUE_COMMAND_DONE;
    return json_pack("{s:s,s:o,s:I,s:o}", "outcome", outcomes[order->outcome], "topic",
                     json_text(slice_of(order->topic)), "count", (json_int_t)order->count,
                     is_done ? "result" : "cause",
                     is_done ? order_json(order, owner)
                             : json_text(slice_of(order->failure.cause)));
}

void order_read_report(struct runner_order *order, json_t *report)
{
    struct arena *arena = &order->arena;
    size_t outcome = index_of(text_at(report, "outcome", arena), outcomes, COUNT_OF(outcomes));
    const char *cause = text_at(report, "cause", arena);
    const char *topic = text_at(report, "topic", arena);
    char *result = json_dumps(json_object_get(report, "result"), JSON_COMPACT);
    bool is_known =
        outcome < COUNT_OF(outcomes) && (outcome != QUEUE_COMMAND_DONE || result != NULL);
    order->outcome = is_known ? (enum queue_command_outcome)outcome : QUEUE_COMMAND_UNAVAILABLE;
    failure_set(&order->failure, "%s", cause != NULL ? cause : "the queue's owner gave no reason");
    order->topic = topic != NULL ? topic : order->topic;
    order->count = (uint64_t)number_at(report, "count");
    order->report = arena_string(arena, slice_of(result));
    free(result);
}
