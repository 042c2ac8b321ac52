/* The gate's state as it is saved, in gate.json and in the store. */
#include "base/json.h"
#include "shadow/gate/gate_state.h"

static json_t *names_to_json(const struct name_map *names)
{
    json_t *object = json_object();
    NAME_MAP_EACH (entry, names) {
        json_object_set_new(object, entry->name, json_true());
    }
    return object;
}

static json_t *failover_to_json(const struct gate_state *state)
{
    const struct failover_record *f = state->failover;
    json_t *topic_ids = json_object();
    for (size_t i = 0; i < f->aliases.count; i++) {
        char from[UUID_TEXT_SIZE];
        char to[UUID_TEXT_SIZE];
        json_object_set_new(topic_ids, uuid_format(f->aliases.items[i].from, from),
                            json_string(uuid_format(f->aliases.items[i].to, to)));
    }
    return json_pack("{s:I,s:I,s:s,s:s,s:o,s:o,s:o,s:b}", "serial", (json_int_t)f->serial, "count",
                     (json_int_t)f->count, "cluster_id", f->cluster_id, "left_cluster_id",
                     f->left_cluster_id, "bootstrap", names_to_json(&f->bootstrap), "left",
                     names_to_json(&state->left), "topic_ids", topic_ids, "is_under_way",
                     state->is_failing_over);
}

char *gate_state_encode(const struct gate_state *state)
{
    json_t *topics = json_object();
    json_t *groups = json_object();
    json_t *accepted = names_to_json(&state->accepted);
    json_t *holds = json_array();
    NAME_MAP_EACH (topic, &state->topics) {
        const char *id = name_map_find(&state->topic_ids, slice_of(topic->name))->text;
        json_object_set_new(topics, topic->name,
                            json_pack("{s:s,s:s}", "id", id, "cause", topic->text));
    }
    NAME_MAP_EACH (group, &state->groups) {
        json_object_set_new(groups, group->name, json_string(group->text));
    }
    int format = state->failover != NULL ? GATE_STATE_FORMAT : 1;
    for (size_t i = 0; i < state->hold_count; i++) {
        json_array_append_new(holds, json_integer(state->holds[i]));
    }
    json_t *object =
        json_pack("{s:i,s:I,s:s,s:o,s:o,s:o,s:o}", "format", format, "serial",
                  (json_int_t)state->serial, "stage", gate_stage_name(state->stage), "topics",
                  topics, "groups", groups, "accepted", accepted, "holds", holds);
    field_set_word(object, "cluster_id", state->cluster_id);
    if (state->since_ms != 0) {
        field_set_number(object, "since_ms", state->since_ms);
    }
    field_set_word(object, "cause", state->cause);
    if (state->serial != 0) {
        field_set_number(object, "steps", state->steps);
    }
    if (gate_state_is_adopted(state)) {
        field_set_number(object, "adopted_hold", state->adopted_hold);
    }
    if (state->failover != NULL) {
        json_object_set_new(object, "failover", failover_to_json(state));
    }
    char *text = field_encode(object);
    json_decref(object);
    return text;
}

/* Each text is the member's value or, with `key`, that member of its value. */
static bool read_map(json_t *object, const char *key, struct name_map *map)
{
    for (void *i = json_object_iter(object); i != NULL; i = json_object_iter_next(object, i)) {
        const char *name = json_object_iter_key(i);
        name_map_put(
            map, name,
            key != NULL ? field_text(json_object_iter_value(i), key) : field_text(object, name), 0);
    }
    return json_is_object(object);
}

static bool read_aliases(json_t *ids, struct topic_alias_table *table)
{
    table->items = mem_array(json_object_size(ids) + 1, sizeof *table->items);
    for (void *i = json_object_iter(ids); i != NULL; i = json_object_iter_next(ids, i)) {
        struct topic_alias *alias = &table->items[table->count++];
        if (!uuid_parse(slice_of(json_object_iter_key(i)), &alias->from) ||
            !uuid_parse(slice_of(json_string_value(json_object_iter_value(i))), &alias->to)) {
            return false;
        }
    }
    topic_alias_sort(*table);
    return json_is_object(ids);
}

static bool read_failover(json_t *object, struct gate_state *state)
{
    struct failover_record *f = state->failover = failover_record_new(
        field_text(object, "cluster_id"), field_text(object, "left_cluster_id"));
    f->serial = field_stamp(object, "serial");
    f->count = field_stamp(object, "count");
    state->is_failing_over = field_flag(object, "is_under_way");
    bool ok = f->serial > 0 && f->count > 0 && f->cluster_id[0] != '\0' &&
              read_map(json_object_get(object, "bootstrap"), NULL, &f->bootstrap) &&
              read_map(json_object_get(object, "left"), NULL, &state->left) &&
              read_aliases(json_object_get(object, "topic_ids"), &f->aliases);
    NAME_MAP_EACH (address, &f->bootstrap) {
        ok = ok && address_parse(&(struct address){0}, address->name, false, &(struct failure){""});
    }
    return ok && name_map_count(&f->bootstrap) > 0;
}

static bool read_state(json_t *object, struct gate_state *state)
{
    const json_t *holds = json_object_get(object, "holds");
    if (!json_is_array(holds) || json_array_size(holds) > GATE_HOLDS_MAX) {
        return false;
    }
    int64_t last_hold = 0;
    while (state->hold_count < json_array_size(holds)) {
        last_hold = json_integer_value(json_array_get(holds, state->hold_count));
        state->holds[state->hold_count++] = last_hold;
    }
    json_t *failover = json_object_get(object, "failover");
    return field_number(object, "format") == (failover != NULL ? GATE_STATE_FORMAT : 1) &&
           (failover == NULL || read_failover(failover, state)) && state->serial >= 0 &&
           state->serial < INT64_MAX / 2 &&
           gate_stage_find(field_text(object, "stage"), &state->stage) &&
           read_map(json_object_get(object, "topics"), "cause", &state->topics) &&
           read_map(json_object_get(object, "topics"), "id", &state->topic_ids) &&
           read_map(json_object_get(object, "groups"), NULL, &state->groups) &&
           read_map(json_object_get(object, "accepted"), NULL, &state->accepted) &&
           (last_hold != 0 || !gate_state_holds(state));
}

struct gate_state *gate_state_decode(struct slice bytes, struct failure *failure)
{
    json_t *object = field_decode(bytes);
    struct gate_state *state = mem_alloc(sizeof *state);
    *state = (struct gate_state){
        .references = 1,
        .serial = field_number(object, "serial"),
        .steps = field_stamp(object, "steps"),
        .adopted_hold = field_number(object, "adopted_hold"),
        .cause = mem_string(field_text(object, "cause")),
        .since_ms = field_number(object, "since_ms"),
        .cluster_id = mem_string(field_text(object, "cluster_id")),
    };
    if (!read_state(object, state)) {
        bool is_newer = field_number(object, "format") > GATE_STATE_FORMAT;
        failure_set(failure, "%s",
                    is_newer ? "it was written by a newer holdfast" : "it is damaged");
        gate_state_release(state);
        state = NULL;
    }
    json_decref(object);
    return state;
}
