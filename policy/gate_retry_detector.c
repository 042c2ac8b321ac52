#include "policy/gate_retry_detector.h"

bool gate_retry_detector_note(struct gate_retry_detector *detector, uint64_t request_digest,
                              uint64_t now_ms)
{
    struct repeat_slot *slot = &detector->slots[request_digest % GATE_REPEAT_SLOTS];
    bool is_repeat =
        slot->request_digest == request_digest && now_ms <= slot->asked_ms + GATE_REPEAT_GAP_MS;
    *slot = (struct repeat_slot){request_digest, now_ms, is_repeat ? slot->count + 1 : 1};
    return slot->count % GATE_REPEAT_TURN == 0;
}
