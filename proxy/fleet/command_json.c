#include "proxy/fleet/command_json.h"

#include "proxy/fleet/queue_json.h"

static const char *const kinds[] = {
    [QUEUE_COMMAND_SHOW] = "show",       [QUEUE_COMMAND_LIST_LETTERS] = "dead-letters",
    [QUEUE_COMMAND_PAUSE] = "pause",     [QUEUE_COMMAND_RESUME] = "resume",
    [QUEUE_COMMAND_REPLAY] = "replay",   [QUEUE_COMMAND_SEEK] = "seek",
    [QUEUE_COMMAND_REDRIVE] = "redrive", [QUEUE_COMMAND_EJECT] = "eject",
    [QUEUE_COMMAND_DELETE] = "delete",   [QUEUE_COMMAND_FIND] = "find",
    [QUEUE_COMMAND_DISCARD] = "discard", [QUEUE_COMMAND_PURGE] = "purge",
};

/* An owner that knows no selection must refuse this, and not take it for all letters. */
#define SELECTING "-selected"

static bool selects(const struct queue_command *q)
{
    const struct job_selection *s = &q->selection;
    return q->kind == QUEUE_COMMAND_REDRIVE
               ? queue_command_selects(q)
               : q->kind == QUEUE_COMMAND_LIST_LETTERS &&
                     (q->wants_whole || s->key != NULL || s->id != NULL || s->cause != NULL);
}

static const char *const outcomes[] = {
    [COMMAND_OK] = "done",
    [COMMAND_NOT_FOUND] = "no-queue",
    [COMMAND_CONFLICT] = "refused",
    [COMMAND_UNAVAILABLE] = "unavailable",
};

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

json_t *command_json_encode(const struct queue_command *q)
{
    json_t *targets = json_array();
    for (size_t i = 0; i < q->target_count; i++) {
        json_array_append_new(targets, json_integer(q->targets[i]));
    }
    json_t *json =
        json_pack("{s:s+,s:o,s:o,s:o,s:i,s:I,s:I,s:I,s:o}", "order", kinds[q->kind],
                  selects(q) ? SELECTING : "", "group", bytes_json(q->group), "topic",
                  json_text(slice_of(q->topic)), "peer", json_text(slice_of(q->command.peer)),
                  "partition", q->partition, "time_ms", (json_int_t)q->time_ms, "offset",
                  (json_int_t)q->offset, "limit", (json_int_t)q->limit, "targets", targets);
    const struct job_selection *s = &q->selection;
    json_object_update_new(
        json, json_pack("{s:s*,s:s*,s:s*,s:s*,s:b}", "key", s->key, "id", s->id, "cause", s->cause,
                        "state", s->state != JOB_STATE_COUNT ? job_state_name(s->state) : NULL,
                        "whole", q->wants_whole));
    return json;
}

static const char *text_at(json_t *object, const char *name, struct arena *arena)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text != NULL ? arena_string(arena, slice_of(text)) : NULL;
}

bool command_json_decode(struct queue_command *q, json_t *request)
{
    struct arena *arena = &q->arena;
    const char *name = field_text(request, "order");
    struct slice order = slice_of(name);
    bool is_selecting = slice_ends_with(order, slice_of(SELECTING));
    order.size -= is_selecting ? strlen(SELECTING) : 0;
    size_t kind = slice_index_in(order, kinds, COUNT_OF(kinds));
    int64_t partition = field_number(request, "partition");
    int64_t limit = field_number(request, "limit");
    bool lists = kind == QUEUE_COMMAND_LIST_LETTERS || kind == QUEUE_COMMAND_FIND;
    if (kind == COUNT_OF(kinds) || partition < QUEUE_COMMAND_ALL_PARTITIONS ||
        partition > INT32_MAX || limit < 0 || (lists && limit > QUEUE_COMMAND_LETTERS_MAX)) {
        q->command.status = COMMAND_CONFLICT;
        return failure_set(&q->command.failure,
                           "the queue's owner does not know this form of \"%s\": upgrade it first",
                           name);
    }
    q->kind = (enum queue_command_kind)kind;
    q->group = read_bytes(json_object_get(request, "group"), arena);
    q->topic = text_at(request, "topic", arena);
    q->command.peer = text_at(request, "peer", arena);
    q->partition = (int32_t)partition;
    q->time_ms = field_number(request, "time_ms");
    q->offset = field_number(request, "offset");
    q->limit = kind == QUEUE_COMMAND_REDRIVE && !is_selecting ? 0 : (size_t)limit;
    q->wants_whole = field_flag(request, "whole");
    q->selection =
        (struct job_selection){text_at(request, "key", arena), text_at(request, "id", arena),
                               .cause = text_at(request, "cause", arena)};
    (void)!job_state_parse(field_text(request, "state"), &q->selection.state);

    json_t *list = json_object_get(request, "targets");
    int64_t *targets = arena_array(arena, json_array_size(list), sizeof *targets);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *target = json_array_get(list, i);
        targets[i] = json_is_integer(target) ? json_integer_value(target) : QUEUE_NO_OFFSET;
    }
    q->targets = targets;
    q->target_count = json_array_size(list);
    return true;
}

json_t *command_json_encode_result(const struct queue_command *q, const char *owner)
{
    bool is_done = q->command.status == COMMAND_OK;
    return json_pack(
        "{s:s,s:o,s:I,s:o}", "outcome", outcomes[q->command.status], "topic",
        json_text(slice_of(q->topic)), "count", (json_int_t)q->count, is_done ? "result" : "cause",
        is_done ? queue_command_json(q, owner) : json_text(slice_of(q->command.failure.cause)));
}

void command_json_decode_result(struct queue_command *q, json_t *result_json)
{
    struct arena *arena = &q->arena;
    size_t outcome =
        slice_index_in(slice_of(field_text(result_json, "outcome")), outcomes, COUNT_OF(outcomes));
    const char *cause = text_at(result_json, "cause", arena);
    const char *topic = text_at(result_json, "topic", arena);
    json_t *result = json_object_get(result_json, "result");
    bool is_known = outcome < COUNT_OF(outcomes) && outcomes[outcome] != NULL &&
                    (outcome != COMMAND_OK || json_is_object(result));
    q->command.status = is_known ? (enum command_status)outcome : COMMAND_UNAVAILABLE;
    failure_set(&q->command.failure, "%s",
                cause != NULL ? cause : "the queue's owner gave no reason");
    q->topic = topic != NULL ? topic : q->topic;
    q->count = (uint64_t)field_number(result_json, "count");
    q->command.response = q->command.status == COMMAND_OK ? json_incref(result) : NULL;
}
