/* A byte that picks a reader, then what that reads: the gate's saved state, and its messages. */
#include "proxy/wire/fetch.h"
#include "proxy/wire/group_offsets.h"
#include "proxy/wire/held.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/gate_state.h"

enum {
    READERS = 4,
    FETCH_VERSIONS = 16,
    EPOCH_VERSIONS = 5,
};

static void read_state(struct slice bytes)
{
    struct failure failure;
    json_t *state = gate_state_decode(bytes, &failure);
    if (state == NULL) {
        return;
    }
    json_t *held = json_deep_copy(state);
    gate_state_hold(held, "a cause", 1);
    gate_state_note_hold(held, NULL, 1);
    json_t *joined = gate_state_join(state, held);
    CHECK(gate_state_stage(joined) == GATE_HELD);
    json_decref(joined);
    gate_state_open(state, GATE_OPEN);
    char *text = field_encode(state);
    json_t *again = gate_state_decode(slice_of(text), &failure);
    CHECK(again != NULL && !gate_state_holds(again));
    free(text);
    json_decref(again);
    json_decref(held);
    json_decref(state);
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
    held_keep(API_FETCH, version, body, &m.list, &kept, &out);
    r = api_reader(API_FETCH, version, buffer_slice(&out));
    CHECK(fetch_request_decode(&r, version, arena, &rest));
    CHECK(rest.list.topic_count == kept.topic_count && rest.session_epoch == -1);

    struct buffer ours = {0};
    fetch_response_encode(&(struct fetch_response){.list = m.list}, version, &ours);
    (void)!held_merge(API_FETCH, version, body, buffer_slice(&ours), &out);
    buffer_fini(&ours);
    buffer_fini(&out);
}

static void read_groups(struct slice body, struct arena *arena)
{
    struct reader r = reader_of(body, false);
    struct group_list groups;
    CHECK(!group_list_decode(&r, arena, &groups) || groups.count <= body.size);
    r = reader_of(body, false);
    struct topic_list list;
    int16_t error_code = 0;
    CHECK(!group_offsets_decode(&r, arena, &list, &error_code) || list.topic_count <= body.size);
}

static void refuse_epochs(struct slice body, int16_t version, struct arena *arena)
{
    struct reader r = api_reader(API_OFFSET_FOR_LEADER_EPOCH, version, body);
    struct topic_list list;
    struct buffer out = {0};
    if (epoch_query_decode(&r, version, arena, &list)) {
        epoch_refusal_encode(&list, version, &out);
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
    default:
        refuse_epochs(input, (int16_t)(version % EPOCH_VERSIONS), &arena);
    }
    arena_fini(&arena);
    return 0;
}
