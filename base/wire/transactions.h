/*
 * transactions: InitProducerId, AddPartitionsToTxn, AddOffsetsToTxn and EndTxn, in the versions on
 * offer, as far as the recovery gate needs. TxnOffsetCommit is in offset_commit.h.
 */
#pragma once

#include "base/wire/topic_list.h"

struct transaction_request {
    struct slice transactional_id; /* null for a producer that is only idempotent, or a broker */
    struct topic_list list;        /* of AddPartitionsToTxn */
};

MUST_USE bool transaction_request_decode(struct reader *r, enum api_key key, int16_t version,
                                         struct arena *arena, struct transaction_request *m);
void transaction_refusal_encode(struct transaction_request *m, enum api_key key, int16_t version,
                                int16_t error_code, struct buffer *out);

/* Copies an InitProducerId response to `out`, and sets these bits in the id if it gives one. */
MUST_USE bool init_producer_id_response_mark(struct reader *r, int64_t bits, struct buffer *out);
