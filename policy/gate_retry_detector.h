/*
 * gate_retry_detector: notices a client that sends the same request again and again.
 *
 * Limits   Requests share GATE_REPEAT_SLOTS slots. One that loses its slot starts afresh.
 * Threads  One at a time. It is told the time.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    GATE_REPEAT_SLOTS = 16384,
    GATE_REPEAT_GAP_MS = 10 * 1000, /* a client's retries are spread over its brokers */
    GATE_REPEAT_TURN = 3,
};

/* Zeroed, it has seen nothing. */
struct gate_retry_detector {
    struct repeat_slot {
        uint64_t request_digest;
        uint64_t asked_ms;
        uint64_t count;
    } slots[GATE_REPEAT_SLOTS];
};

/* `request_digest` is a digest of who asks what. Returns true every GATE_REPEAT_TURN times in a run
 * with no longer gap than GATE_REPEAT_GAP_MS. */
bool gate_retry_detector_note(struct gate_retry_detector *detector, uint64_t request_digest,
                              uint64_t now_ms);
