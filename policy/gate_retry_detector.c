#include "policy/gate_retry_detector.h"

bool gate_retry_detector_note(struct gate_retry_detector *repeats, uint64_t question,
                              uint64_t now_ms)
{
    struct repeat_slot *slot = &repeats->slots[question % GATE_REPEAT_SLOTS];
    bool is_repeat = slot->question == question && now_ms <= slot->asked_ms + GATE_REPEAT_GAP_MS;
    *slot = (struct repeat_slot){question, now_ms, is_repeat ? slot->count + 1 : 1};
    return slot->count % GATE_REPEAT_TURN == 0;
}
