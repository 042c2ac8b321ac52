#include "shadow/gate/gate_state.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/random.h"

enum {
    ID_SHIFT = 11, /* leaves 53 bits, which any reader of JSON can hold */
};

json_t *gate_state_new(void)
{
    return json_pack("{s:i,s:i,s:s,s:{},s:{},s:{},s:[]}", "format", GATE_STATE_FORMAT, "serial", 0,
                     "stage", gate_stage_name(GATE_OPEN), "topics", "groups", "accepted", "holds");
}

/* 0 before the first. */
static int64_t last_hold(const json_t *state)
{
    const json_t *holds = json_object_get(state, "holds");
    return json_integer_value(json_array_get(holds, json_array_size(holds) - 1));
}

static bool is_sound(json_t *state, struct failure *failure)
{
    enum gate_stage stage;
    int64_t serial = field_number(state, "serial");
    if (field_number(state, "format") > GATE_STATE_FORMAT) {
        return failure_set(failure, "it was written by a newer holdfast");
    }
    bool ok = field_number(state, "format") == GATE_STATE_FORMAT && serial >= 0 &&
              serial < INT64_MAX / 2 && gate_stage_find(field_text(state, "stage"), &stage) &&
              json_is_object(json_object_get(state, "topics")) &&
              json_is_object(json_object_get(state, "groups")) &&
              json_is_object(json_object_get(state, "accepted")) &&
              json_is_array(json_object_get(state, "holds")) &&
              json_array_size(json_object_get(state, "holds")) <= GATE_HOLDS_MAX &&
              (last_hold(state) != 0 || !gate_state_holds(state));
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

static void raise_serial(json_t *state, int64_t unix_ms)
{
    int64_t next = field_number(state, "serial") + 1;
    field_set_number(state, "serial", next > unix_ms ? next : unix_ms);
}

void gate_state_advance(json_t *state, int64_t unix_ms)
{
    raise_serial(state, unix_ms);
    field_set_number(state, "steps", field_stamp(state, "steps") + 1);
}

static bool has_been_through(const json_t *state, int64_t hold)
{
    const json_t *holds = json_object_get(state, "holds");
    for (size_t i = 0; i < json_array_size(holds); i++) {
        if (json_integer_value(json_array_get(holds, i)) == hold) {
            return true;
        }
    }
    return hold == 0;
}

static void trim_holds(json_t *state)
{
    json_t *holds = json_object_get(state, "holds");
    while (json_array_size(holds) > GATE_HOLDS_MAX) {
        json_array_remove(holds, 0);
    }
}

void gate_state_note_hold(json_t *state, const char *cause, int64_t unix_ms)
{
    uint8_t key[16] = {0};
    memcpy(key, &(int64_t){last_hold(state)}, sizeof(int64_t));
    uint64_t id = cause != NULL ? hash_keyed(key, cause, strlen(cause)) : random_u64();
    json_array_append_new(json_object_get(state, "holds"),
                          json_integer((json_int_t)(id >> ID_SHIFT | 1)));
    trim_holds(state);
    field_set_number(state, "steps", 0);
    raise_serial(state, unix_ms);
}

static bool same_member(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

bool gate_state_is_level(const json_t *a, const json_t *b)
{
    return last_hold(a) == last_hold(b) && field_number(a, "steps") == field_number(b, "steps") &&
           same_member(a, b, "stage") && same_member(a, b, "groups") &&
           same_member(a, b, "accepted");
}

static void add_missing(json_t *state, const json_t *from, const char *key)
{
    json_t *copy = json_deep_copy(json_object_get(from, key));
    json_object_update_missing(json_object_get(state, key), copy);
    json_decref(copy);
}

/* Operators worked on one recovery through two instances. */
static json_t *join_decisions(const json_t *own, const json_t *other)
{
    int64_t lead = (int64_t)gate_state_stage(own) - (int64_t)gate_state_stage(other);
    lead = lead != 0 ? lead : field_stamp(own, "steps") - field_stamp(other, "steps");
    json_t *joined = json_deep_copy(lead > 0 ? own : other);
    if (gate_state_stage(joined) != GATE_OPEN) {
        add_missing(joined, lead > 0 ? other : own, "groups");
        add_missing(joined, lead > 0 ? other : own, "accepted");
    }
    return joined;
}

char *gate_word_other_cluster(const char *recorded_id, const char *live_id)
{
    return mem_format("the cluster's id is %s and was %s, so it is another cluster, or was rebuilt",
                      live_id, recorded_id);
}

/* An instance that was cut off during a recovery closes for the cluster that the rest adopted. */
static bool is_answered(const json_t *held, const json_t *by)
{
    char *cause =
        gate_word_other_cluster(field_text(held, "cluster_id"), field_text(by, "cluster_id"));
    bool is_so =
        gate_state_stage(held) == GATE_HELD && strcmp(field_text(held, "cause"), cause) == 0;
    free(cause);
    return is_so;
}

/* Each has been through a hold that the other knows nothing of. */
static json_t *join_holds(const json_t *own, const json_t *other)
{
    int64_t lead = (int64_t)gate_state_stage(other) - (int64_t)gate_state_stage(own);
    lead = lead != 0 ? lead : gate_state_holds(own) - gate_state_holds(other);
    lead = lead != 0 ? lead : field_number(own, "serial") - field_number(other, "serial");
    int answered = is_answered(other, own) - is_answered(own, other);
    lead = answered != 0 ? answered : lead;
    const json_t *laxer = lead > 0 ? other : own;
    json_t *joined = json_deep_copy(lead > 0 ? own : other);

    /* Recent holds matter most, so those of the two take turns in what room there is. */
    json_t *holds = json_object_get(joined, "holds");
    const json_t *more = json_object_get(laxer, "holds");
    size_t after = 1;
    for (size_t i = json_array_size(more); i-- > 0 && after < GATE_HOLDS_MAX;) {
        json_int_t id = json_integer_value(json_array_get(more, i));
        if (!has_been_through(joined, id)) {
            size_t count = json_array_size(holds);
            json_array_insert_new(holds, count > after ? count - after : 0, json_integer(id));
            after += 2;
        }
    }
    trim_holds(joined);
    if (answered == 0 && gate_state_holds(laxer)) {
        add_missing(joined, laxer, "topics");
        if (gate_state_stage(laxer) != GATE_OPEN) {
            forget_recovery(joined);
        }
        gate_state_note_hold(joined, NULL, field_number(laxer, "serial"));
    }
    return joined;
}

json_t *gate_state_join(json_t *own, json_t *other)
{
    bool own_follows = has_been_through(own, last_hold(other));
    bool other_follows = has_been_through(other, last_hold(own));
    json_t *joined = last_hold(own) == last_hold(other) ? join_decisions(own, other)
                     : own_follows == other_follows     ? join_holds(own, other)
                                                        : json_deep_copy(own_follows ? own : other);
    if (gate_state_is_level(joined, own) && has_been_through(own, last_hold(other))) {
        json_decref(joined);
        return json_incref(own);
    }
    if (field_number(joined, "serial") == field_number(own, "serial")) {
        raise_serial(joined, 0);
    }
    return joined;
}
