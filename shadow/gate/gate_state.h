/*
 * gate_state: the recovery gate's state, which is the same JSON object in memory, in the state
 * folder and in the store.
 *
 *     serial      changes with each decision, and follows the clock; 0 before the first
 *     holds       the ids of the last GATE_HOLDS_MAX holds that it has been through, oldest first
 *     steps       how many decisions operators have made since the last of those
 *     stage       as gate_stage_name
 *     cause       why it closed
 *     since_ms    when
 *     cluster_id  the cluster that applications may use; missing until one has been seen
 *     topics      {name: {id, cause}}, held on their own
 *     groups      {name: decision}
 *     accepted    {problem: true}, that `gate adopt` accepted and could not make go away
 *
 * Copies are compared by their holds, not by any clock. So a hold is ended only by an opening that
 * knew of it, whichever instance made either and whatever the store has lost.
 */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "policy/gate_stage.h"

enum {
    GATE_STATE_FORMAT = 1,
    GATE_HOLDS_MAX = 100,
};

/* Open, and older than any other. */
MUST_USE json_t *gate_state_new(void);

/* NULL unless every member that the functions below rely on is sound. */
MUST_USE json_t *gate_state_decode(struct slice bytes, struct failure *failure);

enum gate_stage gate_state_stage(const json_t *state);

/* Whether it holds anything at all. */
bool gate_state_holds(const json_t *state);

/* Holds everything. What was decided or accepted for an earlier recovery no longer counts. */
void gate_state_hold(json_t *state, const char *cause, int64_t unix_ms);

/* Also releases the topics. */
void gate_state_open(json_t *state, enum gate_stage stage);

/* Makes it newer than it was, by an operator's decision. */
void gate_state_advance(json_t *state, int64_t unix_ms);

/* The same by a hold. Instances that hold for one `cause` from one state make the same hold; with
 * NULL it is like no other. */
void gate_state_note_hold(json_t *state, const char *cause, int64_t unix_ms);

/* The cause, for a cluster that has another id. The caller frees it. */
MUST_USE char *gate_word_other_cluster(const char *recorded_id, const char *live_id);

/* Whether the two are at the same point of the same recovery. */
bool gate_state_is_level(const json_t *a, const json_t *b);

/* A state that is behind neither: the later one if it follows from the other, or else one that
 * holds all that either holds. It is a new reference to `own` if that lacks nothing. */
MUST_USE json_t *gate_state_join(json_t *own, json_t *other);
