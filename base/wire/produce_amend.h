/* produce_amend: gives a better cause for topics that a broker's Produce answer calls unknown. */
#pragma once

#include "base/wire/produce.h"

/* Returns true once it has changed the outcome's error code and message. */
typedef bool produce_amend_fn(void *context, struct produce_outcome *outcome);

/* Copies an answer from `r` to `out`, and offers `amend` each partition that failed. Returns
 * whether the answer was well formed and something was changed. */
MUST_USE bool produce_response_amend(struct reader *r, int16_t version, produce_amend_fn *amend,
                                     void *context, struct buffer *out);
