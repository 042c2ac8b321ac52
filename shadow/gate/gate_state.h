/*
 * gate_state: the recovery gate's state, and how two copies of it are joined. The state folder and
 * the store have it as JSON (gate_state_json.c).
 *
 * Copies are compared by their holds, not by any clock. So a hold is ended only by an opening that
 * knew of it, whichever instance made either and whatever the store has lost.
 */
#pragma once

#include <stdatomic.h>

#include "base/failure.h"
#include "base/name_map.h"
#include "policy/gate_stage.h"
#include "shadow/gate/failover_record.h"

enum {
    GATE_STATE_FORMAT = 2, /* with a failover, which an older holdfast must not pass over; else 1 */
    GATE_HOLDS_MAX = 100,
};

/* It is counted, and never changed once it has a second reference. No text is NULL, and each
 * is set with field_repair, so that it can be stored. */
struct gate_state {
    atomic_int references;
    int64_t serial; /* changes with each decision, and follows the clock; 0 before the first */
    int64_t holds[GATE_HOLDS_MAX]; /* ids of the last holds that it went through, oldest first */
    size_t hold_count;
    int64_t steps;        /* how many decisions operators have made since the last hold */
    int64_t adopted_hold; /* the last hold at the time of the last `gate adopt`; or 0 */
    enum gate_stage stage;
    char *cause;      /* why it closed */
    int64_t since_ms; /* when it closed; or 0 */
    char *cluster_id; /* the cluster that applications may use; "" until one has been seen */

    struct name_map topics;    /* held on their own; text: the cause */
    struct name_map topic_ids; /* the same topics; text: the id */
    struct name_map groups;    /* text: the decision */
    struct name_map accepted;  /* problems that `gate adopt` accepted and could not make go away */

    struct failover_record *failover; /* the last; or NULL */
    struct name_map left; /* the addresses and ids of clusters that failovers have left */
    bool is_failing_over; /* the gate has not been open to all since */
};

/* Open, and older than any other. */
MUST_USE struct gate_state *gate_state_new(void);
MUST_USE struct gate_state *gate_state_copy(const struct gate_state *state);

/* Both do nothing for NULL. */
struct gate_state *gate_state_retain(struct gate_state *state);
void gate_state_release(struct gate_state *state);

/* Releases what is in the slot, and puts a new reference there. Either may be NULL. */
void gate_state_assign(struct gate_state **slot, struct gate_state *state);

/* NULL unless the bytes are a sound state. */
MUST_USE struct gate_state *gate_state_decode(struct slice bytes, struct failure *failure);

/* The caller frees the text. */
MUST_USE char *gate_state_encode(const struct gate_state *state);

/* Notes that an operator has adopted the cluster as it is. That lasts until the next hold. */
void gate_state_adopt(struct gate_state *state);
bool gate_state_is_adopted(const struct gate_state *state);

/* Whether it holds anything at all. */
bool gate_state_holds(const struct gate_state *state);

/* Holds everything. What was decided or accepted for an earlier recovery no longer counts. */
void gate_state_hold(struct gate_state *state, const char *cause, int64_t unix_ms);

/* Also releases the topics. */
void gate_state_open(struct gate_state *state, enum gate_stage stage);

/* Makes it newer than it was, by an operator's decision. */
void gate_state_advance(struct gate_state *state, int64_t unix_ms);

/* The same by a hold. Instances that hold for one `cause` from one state make the same hold; with
 * NULL it is like no other. */
void gate_state_note_hold(struct gate_state *state, const char *cause, int64_t unix_ms);

/* 0 before the first failover. */
static inline int64_t gate_state_failover_serial(const struct gate_state *state)
{
    return state->failover != NULL ? state->failover->serial : 0;
}

/* Takes over the record, and accepts its cluster. `settings` name the cluster that is left. */
void gate_state_fail_over(struct gate_state *state, struct failover_record *failover,
                          const struct settings *settings);

/* Notes that the last failover has left these addresses, unless they are of its own cluster. */
void gate_state_leave(struct gate_state *state, const struct upstream_settings *upstream);

/* Whether holdfast is to use the last failover's addresses in place of these. */
bool gate_state_overrides(const struct gate_state *state, const struct upstream_settings *upstream);

struct failure gate_other_cluster_cause(const char *recorded_id, const char *live_id);

/* How the cause of a failover's hold starts. */
#define GATE_FAILOVER_CAUSE "an operator is failing over"

/* Whether the two are at the same point of the same recovery. */
bool gate_state_is_level(const struct gate_state *a, const struct gate_state *b);

/* A state that is behind neither: the later one if it follows from the other, or else one that
 * holds all that either holds. It is a new reference to `own` if that lacks nothing. */
MUST_USE struct gate_state *gate_state_join(struct gate_state *own, struct gate_state *other);
