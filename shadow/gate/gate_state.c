#include "shadow/gate/gate_state.h"

#include "base/json.h"
#include "base/random.h"

enum {
    ID_SHIFT = 11, /* leaves 53 bits, which any reader of JSON can hold */
};

struct gate_state *gate_state_new(void)
{
    return gate_state_copy(&(struct gate_state){.stage = GATE_OPEN, .cause = "", .cluster_id = ""});
}

struct gate_state *gate_state_copy(const struct gate_state *state)
{
    struct gate_state *copy = mem_alloc(sizeof *copy);
    *copy = (struct gate_state){
        .references = 1,
        .serial = state->serial,
        .hold_count = state->hold_count,
        .steps = state->steps,
        .adopted_hold = state->adopted_hold,
        .stage = state->stage,
        .cause = mem_string(state->cause),
        .since_ms = state->since_ms,
        .cluster_id = mem_string(state->cluster_id),
        .failover = failover_record_retain(state->failover),
        .is_failing_over = state->is_failing_over,
    };
    memcpy(copy->holds, state->holds, sizeof copy->holds);
    name_map_add_missing(&copy->topics, &state->topics);
    name_map_add_missing(&copy->topic_ids, &state->topic_ids);
    name_map_add_missing(&copy->groups, &state->groups);
    name_map_add_missing(&copy->accepted, &state->accepted);
    name_map_add_missing(&copy->left, &state->left);
    return copy;
}

struct gate_state *gate_state_retain(struct gate_state *state)
{
    if (state != NULL) {
        state->references++;
    }
    return state;
}

static void forget_recovery(struct gate_state *state)
{
    name_map_clear(&state->groups);
    name_map_clear(&state->accepted);
}

void gate_state_release(struct gate_state *state)
{
    if (state != NULL && --state->references == 0) {
        forget_recovery(state);
        name_map_clear(&state->topics);
        name_map_clear(&state->topic_ids);
        name_map_clear(&state->left);
        failover_record_release(state->failover);
        free(state->cause);
        free(state->cluster_id);
        free(state);
    }
}

void gate_state_assign(struct gate_state **slot, struct gate_state *state)
{
    gate_state_retain(state);
    gate_state_release(*slot);
    *slot = state;
}

/* 0 before the first. */
static int64_t last_hold(const struct gate_state *state)
{
    return state->hold_count > 0 ? state->holds[state->hold_count - 1] : 0;
}

void gate_state_adopt(struct gate_state *state)
{
    state->adopted_hold = gate_state_holds(state) ? last_hold(state) : 0;
}

bool gate_state_is_adopted(const struct gate_state *state)
{
    return state->adopted_hold != 0 && state->adopted_hold == last_hold(state);
}

bool gate_state_holds(const struct gate_state *state)
{
    return state->stage != GATE_OPEN || name_map_count(&state->topics) > 0;
}

void gate_state_hold(struct gate_state *state, const char *cause, int64_t unix_ms)
{
    if (state->stage != GATE_HELD) {
        state->since_ms = unix_ms;
    }
    state->stage = GATE_HELD;
    field_repair(&state->cause, cause, sizeof(struct failure));
    forget_recovery(state);
}

void gate_state_open(struct gate_state *state, enum gate_stage stage)
{
    state->stage = stage;
    name_map_clear(&state->topics);
    name_map_clear(&state->topic_ids);
    if (stage == GATE_OPEN) {
        state->cause[0] = '\0';
        state->since_ms = state->adopted_hold = 0;
        state->is_failing_over = false;
        forget_recovery(state);
    }
}

static void raise_serial(struct gate_state *state, int64_t unix_ms)
{
    state->serial = state->serial < unix_ms ? unix_ms : state->serial + 1;
}

void gate_state_advance(struct gate_state *state, int64_t unix_ms)
{
    raise_serial(state, unix_ms);
    state->steps++;
}

static bool has_been_through(const struct gate_state *state, int64_t hold)
{
    for (size_t i = 0; i < state->hold_count; i++) {
        if (state->holds[i] == hold) {
            return true;
        }
    }
    return hold == 0;
}

/* Puts a hold before the `newer` newest ones. When there is no room, the oldest hold is dropped. */
static void insert_hold(struct gate_state *state, int64_t hold, size_t newer)
{
    int64_t *holds = state->holds;
    if (state->hold_count == GATE_HOLDS_MAX) {
        memmove(holds, holds + 1, --state->hold_count * sizeof *holds);
    }
    size_t at = state->hold_count > newer ? state->hold_count - newer : 0;
    memmove(holds + at + 1, holds + at, (state->hold_count++ - at) * sizeof *holds);
    holds[at] = hold;
}

void gate_state_note_hold(struct gate_state *state, const char *cause, int64_t unix_ms)
{
    uint8_t key[16] = {0};
    memcpy(key, &(int64_t){last_hold(state)}, sizeof(int64_t));
    uint64_t id = cause != NULL ? hash_keyed(key, cause, strlen(cause)) : random_u64();
    insert_hold(state, (int64_t)(id >> ID_SHIFT | 1), 0);
    state->steps = 0;
    raise_serial(state, unix_ms);
}

static bool names_any(const struct upstream_settings *upstream, const struct name_map *addresses)
{
    for (size_t i = 0; i < upstream->bootstrap_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        if (name_map_has(addresses, address_format(&upstream->bootstrap[i], text))) {
            return true;
        }
    }
    return false;
}

void gate_state_leave(struct gate_state *state, const struct upstream_settings *upstream)
{
    bool is_left = !names_any(upstream, &state->failover->bootstrap);
    for (size_t i = 0; is_left && i < upstream->bootstrap_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        name_map_put(&state->left, address_format(&upstream->bootstrap[i], text), "", 0);
    }
}

bool gate_state_overrides(const struct gate_state *state, const struct upstream_settings *upstream)
{
    return state->failover != NULL && names_any(upstream, &state->left) &&
           !names_any(upstream, &state->failover->bootstrap);
}

void gate_state_fail_over(struct gate_state *state, struct failover_record *failover,
                          const struct settings *settings)
{
    if (state->failover != NULL) {
        name_map_add_missing(&state->left, &state->failover->bootstrap);
    }
    failover_record_release(state->failover);
    state->failover = failover;
    state->is_failing_over = true;
    gate_state_leave(state, &settings_as_configured(settings)->upstream);
    name_map_put(&state->left, failover->left_cluster_id, "", 0);
    name_map_remove(&state->left, failover->cluster_id);
    NAME_MAP_EACH (address, &failover->bootstrap) {
        name_map_remove(&state->left, address->name);
    }
    field_repair(&state->cluster_id, failover->cluster_id, SIZE_MAX);
}

/* The later failover counts, whichever copy has the later hold. */
static void join_failover(struct gate_state *joined, const struct gate_state *from)
{
    if (gate_state_failover_serial(from) > gate_state_failover_serial(joined)) {
        failover_record_release(joined->failover);
        joined->failover = failover_record_retain(from->failover);
        joined->is_failing_over = from->is_failing_over && joined->stage != GATE_OPEN;
        field_repair(&joined->cluster_id, from->cluster_id, SIZE_MAX);
        name_map_clear(&joined->left);
    }
    if (gate_state_failover_serial(from) == gate_state_failover_serial(joined)) {
        name_map_add_missing(&joined->left, &from->left);
    }
}

bool gate_state_is_level(const struct gate_state *a, const struct gate_state *b)
{
    return last_hold(a) == last_hold(b) && a->steps == b->steps && a->stage == b->stage &&
           name_map_equal(&a->groups, &b->groups) && name_map_equal(&a->accepted, &b->accepted) &&
           gate_state_failover_serial(a) == gate_state_failover_serial(b) &&
           name_map_equal(&a->left, &b->left);
}

/* Operators worked on one recovery through two instances. */
static struct gate_state *join_decisions(const struct gate_state *own,
                                         const struct gate_state *other)
{
    int64_t lead = (int64_t)own->stage - (int64_t)other->stage;
    lead = lead != 0 ? lead : own->steps - other->steps;
    const struct gate_state *behind = lead > 0 ? other : own;
    struct gate_state *joined = gate_state_copy(lead > 0 ? own : other);
    if (joined->stage != GATE_OPEN) {
        name_map_add_missing(&joined->groups, &behind->groups);
        name_map_add_missing(&joined->accepted, &behind->accepted);
    }
    return joined;
}

struct failure gate_other_cluster_cause(const char *recorded_id, const char *live_id)
{
    struct failure f;
    failure_set(&f, "the cluster's id is %s and was %s, so it is another cluster, or was rebuilt",
                live_id, recorded_id);
    return f;
}

/* An instance that was cut off during a recovery closes for the cluster that the rest adopted. */
static bool is_answered(const struct gate_state *held, const struct gate_state *by)
{
    struct failure other = gate_other_cluster_cause(held->cluster_id, by->cluster_id);
    return held->stage == GATE_HELD && strcmp(held->cause, other.cause) == 0;
}

/* Each has been through a hold that the other knows nothing of. */
static struct gate_state *join_holds(const struct gate_state *own, const struct gate_state *other)
{
    int64_t lead = (int64_t)other->stage - (int64_t)own->stage;
    lead = lead != 0 ? lead : gate_state_holds(own) - gate_state_holds(other);
    lead = lead != 0 ? lead : own->serial - other->serial;
    int answered = is_answered(other, own) - is_answered(own, other);
    lead = answered != 0 ? answered : lead;
    const struct gate_state *stricter = lead > 0 ? own : other;
    const struct gate_state *laxer = lead > 0 ? other : own;
    struct gate_state *joined = gate_state_copy(stricter);

    /* Recent holds matter most, so the holds of the two alternate in what room there is. */
    size_t newer = 1;
    for (size_t i = laxer->hold_count; i-- > 0 && newer < GATE_HOLDS_MAX;) {
        if (!has_been_through(stricter, laxer->holds[i])) {
            insert_hold(joined, laxer->holds[i], newer);
            newer += 2;
        }
    }
    if (answered == 0 && gate_state_holds(laxer)) {
        name_map_add_missing(&joined->topics, &laxer->topics);
        name_map_add_missing(&joined->topic_ids, &laxer->topic_ids);
        if (laxer->stage != GATE_OPEN) {
            forget_recovery(joined);
        }
        gate_state_note_hold(joined, NULL, laxer->serial);
    }
    return joined;
}

struct gate_state *gate_state_join(struct gate_state *own, struct gate_state *other)
{
    bool own_follows = has_been_through(own, last_hold(other));
    bool other_follows = has_been_through(other, last_hold(own));
    struct gate_state *joined = last_hold(own) == last_hold(other) ? join_decisions(own, other)
                                : own_follows == other_follows
                                    ? join_holds(own, other)
                                    : gate_state_copy(own_follows ? own : other);
    join_failover(joined, own);
    join_failover(joined, other);
    if (gate_state_is_level(joined, own) && own_follows) {
        gate_state_release(joined);
        return gate_state_retain(own);
    }
    if (joined->serial == own->serial) {
        raise_serial(joined, 0);
    }
    return joined;
}
