/*
 * gate_state: the recovery gate's state, which is the same JSON object in memory, in the state
 * folder and in the store.
 *
 *     serial      rises with each decision, and follows the clock; 0 before the first
 *     stage       as gate_stage_name
 *     cause       why it closed
 *     since_ms    when
 *     cluster_id  the cluster that applications may use; missing until one has been seen
 *     topics      {name: {id, cause}}, held on their own
 *     groups      {name: decision}
 *     accepted    {problem: true}, that `gate adopt` accepted and could not make go away
 */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "policy/gate_stage.h"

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

/* Makes it newer than it was, and than any copy that was lost. */
void gate_state_advance(json_t *state, int64_t unix_ms);

bool gate_state_is_newer(const json_t *state, const json_t *than);
