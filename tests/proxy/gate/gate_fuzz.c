/* A byte that picks a reader, then what that reads: the gate's saved state, and its messages. */
#include "base/wire/describe_share_group_offsets.h"
#include "base/wire/fetch.h"
#include "base/wire/leave_group.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/offset_for_leader_epoch.h"
#include "base/wire/produce.h"
#include "base/wire/share_fetch.h"
#include "base/wire/streams_group_heartbeat.h"
#include "base/wire/transactions.h"
#include "shadow/gate/gate_state.h"

enum {
    READERS = 5,
    FETCH_VERSIONS = 16,
    EPOCH_VERSIONS = 5,
    STEP_VERSIONS = 6,
};

static void read_state(struct slice bytes)
{
    struct failure failure;
    struct gate_state *state = gate_state_decode(bytes, &failure);
    if (state == NULL) {
        return;
    }
    struct gate_state *held = gate_state_copy(state);
    gate_state_hold(held, "a cause", 1);
    gate_state_note_hold(held, NULL, 1);
    struct gate_state *joined = gate_state_join(state, held);
    CHECK(joined->stage == GATE_HELD);
    gate_state_release(joined);
    gate_state_open(state, GATE_OPEN);
    char *text = gate_state_encode(state);
    struct gate_state *again = gate_state_decode(slice_of(text), &failure);
    CHECK(again != NULL && !gate_state_holds(again));
    free(text);
    gate_state_release(again);
    gate_state_release(held);
    gate_state_release(state);
}

/* What is left of a Fetch without its first topic is a Fetch, outside any session. */
static void split_fetch(struct slice body, int16_t version, struct arena *arena)
{
    struct reader r = api_reader(API_FETCH, version, body);
    struct fetch_request m;
    struct fetch_request rest;
    if (!fetch_request_decode(&r, version, arena, &m) || m.list.topic_count == 0) {
        return;
    }
    struct topic_list kept = {.topics = m.list.topics + 1, .topic_count = m.list.topic_count - 1};
    struct buffer out = {0};
    fetch_request_keep_topics(API_FETCH, version, body, &m.list, &kept, &out);
    r = api_reader(API_FETCH, version, buffer_slice(&out));
    CHECK(fetch_request_decode(&r, version, arena, &rest));
    CHECK(rest.list.topic_count == kept.topic_count && rest.session_epoch == -1);

    struct buffer ours = {0};
    fetch_response_encode(&(struct fetch_response){.list = m.list}, version, &ours);
    (void)!fetch_responses_merge(API_FETCH, version, body, buffer_slice(&ours), &out);
    buffer_fini(&ours);
    buffer_fini(&out);
}

static void read_groups(struct slice body, struct arena *arena)
{
    struct reader r = reader_of(body, false);
    struct topic_list list;
    int16_t error_code = 0;
    CHECK(!offset_fetch_all_decode(&r, arena, &list, &error_code) || list.topic_count <= body.size);
    r = reader_of(body, true);
    CHECK(!describe_share_group_offsets_first_decode(&r, arena, &list, &error_code) ||
          list.topic_count <= body.size);
}

static void refuse_others(struct slice body, int16_t version, struct arena *arena)
{
    static const enum api_key steps[] = {API_INIT_PRODUCER_ID, API_ADD_PARTITIONS_TO_TXN,
                                         API_ADD_OFFSETS_TO_TXN, API_END_TXN};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct reader r = api_reader(steps[i], version, body);
        struct transaction_request step;
        if (transaction_request_decode(&r, steps[i], version, arena, &step)) {
            transaction_refusal_encode(&step, steps[i], version, 1, &out);
        }
    }
    struct reader r = reader_of(body, true);
    struct share_fetch_head query;
    if (share_fetch_head_decode(&r, version, arena, &query)) {
        fetch_request_keep_topics(API_SHARE_FETCH, version, body, &query.list, &query.list, &out);
    }
    r = reader_of(body, true);
    struct streams_group_heartbeat_head beat;
    CHECK(!streams_group_heartbeat_head_decode(&r, &beat) || beat.group_id.size < body.size);
    r = reader_of(body, false);
    int16_t error_code = 0;
    CHECK(member_leave_response_decode(&r, API_LEAVE_GROUP, &error_code) == (body.size >= 2));
    r = reader_of(body, true);
    CHECK(member_leave_response_decode(&r, API_SHARE_GROUP_HEARTBEAT, &error_code) ==
          (body.size >= 6));
    CHECK(!records_have_sequence(body) || body.size > sizeof(int64_t));
    buffer_fini(&out);
}

static void refuse_epochs(struct slice body, int16_t version, struct arena *arena)
{
    struct reader r = api_reader(API_OFFSET_FOR_LEADER_EPOCH, version, body);
    struct topic_list list;
    struct buffer out = {0};
    if (offset_for_leader_epoch_request_decode(&r, version, arena, &list)) {
        struct buffer merged = {0};
        offset_for_leader_epoch_refusal_encode(&list, version, &out);
        (void)!fetch_responses_merge(API_OFFSET_FOR_LEADER_EPOCH, version, body, buffer_slice(&out),
                                     &merged);
        buffer_fini(&merged);
    }
    buffer_fini(&out);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct arena arena = {0};
    struct slice input = {data + 1, size - 1};
    int version = data[0] / READERS;
    switch (data[0] % READERS) {
    case 0:
        read_state(input);
        break;
    case 1:
        split_fetch(input, (int16_t)(version % FETCH_VERSIONS), &arena);
        break;
    case 2:
        read_groups(input, &arena);
        break;
    case 3:
        refuse_others(input, (int16_t)(version % STEP_VERSIONS), &arena);
        break;
    default:
        refuse_epochs(input, (int16_t)(version % EPOCH_VERSIONS), &arena);
    }
    arena_fini(&arena);
    return 0;
}
