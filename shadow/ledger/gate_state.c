#include "shadow/ledger/gate_state.h"

#include "shadow/ledger/field.h"

enum {
    STATE_FORMAT = 1
};

json_t *gate_state_new(void)
{
    return json_pack("{s:i,s:i,s:s,s:{},s:{},s:{}}", "format", STATE_FORMAT, "serial", 0, "stage",
                     gate_stage_name(GATE_OPEN), "topics", "groups", "accepted");
}

static bool is_sound(json_t *state, struct failure *failure)
{
    enum gate_stage stage;
    int64_t serial = field_number(state, "serial");
    if (field_number(state, "format") > STATE_FORMAT) {
        return failure_set(failure, "it was written by a newer holdfast");
    }
    bool ok = field_number(state, "format") == STATE_FORMAT && serial >= 0 &&
              serial < INT64_MAX / 2 && gate_stage_find(field_text(state, "stage"), &stage) &&
              json_is_object(json_object_get(state, "topics")) &&
              json_is_object(json_object_get(state, "groups")) &&
              json_is_object(json_object_get(state, "accepted"));
    return ok || failure_set(failure, "it is damaged");
}

json_t *gate_state_decode(struct slice bytes, struct failure *failure)
{
    json_t *state = field_decode(bytes);
    if (!is_sound(state, failure)) {
        json_decref(state);
        return NULL;
    }
    return state;
}

enum gate_stage gate_state_stage(const json_t *state)
{
    enum gate_stage stage = GATE_HELD;
    CHECK(gate_stage_find(field_text(state, "stage"), &stage));
    return stage;
}

bool gate_state_holds(const json_t *state)
{
    return gate_state_stage(state) != GATE_OPEN ||
           json_object_size(json_object_get(state, "topics")) > 0;
}

static void forget_recovery(json_t *state)
{
    json_object_clear(json_object_get(state, "groups"));
    json_object_clear(json_object_get(state, "accepted"));
}

void gate_state_hold(json_t *state, const char *cause, int64_t unix_ms)
{
    if (gate_state_stage(state) != GATE_HELD) {
        field_set_number(state, "since_ms", unix_ms);
    }
    field_set_word(state, "stage", gate_stage_name(GATE_HELD));
    json_object_set_new(state, "cause", field_string(cause, sizeof(struct failure)));
    forget_recovery(state);
}

void gate_state_open(json_t *state, enum gate_stage stage)
{
    field_set_word(state, "stage", gate_stage_name(stage));
    json_object_clear(json_object_get(state, "topics"));
    if (stage == GATE_OPEN) {
        json_object_del(state, "cause");
        json_object_del(state, "since_ms");
        forget_recovery(state);
    }
}

void gate_state_advance(json_t *state, int64_t unix_ms)
{
    int64_t next = field_number(state, "serial") + 1;
    field_set_number(state, "serial", next > unix_ms ? next : unix_ms);
}

bool gate_state_is_newer(const json_t *state, const json_t *than)
{
    return field_number(state, "serial") > field_number(than, "serial");
}
