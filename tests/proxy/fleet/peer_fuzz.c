/* A byte that picks a reader, then what that reads: a peer's message, or the fleet's rows. */
#include <stdio.h>

#include "proxy/fleet/command_json.h"
#include "proxy/fleet/ownership.h"
#include "proxy/fleet/peer_message.h"

static void read_command(struct slice text)
{
    json_t *json = json_loadb((const char *)text.data, text.size, 0, NULL);
    struct queue_command q = {0};
    if (command_json_decode(&q, json)) {
        json_decref(command_json_encode(&q));
    }
    command_json_decode_result(&q, json);
    json_decref(command_json_encode_result(&q, "an owner"));
    json_decref(q.command.response);
    arena_fini(&q.arena);
    json_decref(json);
}

/* What is read can be written, and is then read as the same. */
static void read_message(struct slice bytes)
{
    struct reader r = reader_of(bytes, true);
    struct peer_message m;
    if (!peer_message_decode(&r, &m) || m.is_too_new) {
        return;
    }
    struct buffer first = {0};
    struct buffer second = {0};
    peer_message_encode(&m, &first);
    r = reader_of(slice_skip(buffer_slice(&first), FRAME_PREFIX_BYTES), true);
    CHECK(peer_message_decode(&r, &m) && r.rest.size == 0);
    peer_message_encode(&m, &second);
    CHECK(slice_equal(buffer_slice(&first), buffer_slice(&second)));
    buffer_fini(&first);
    buffer_fini(&second);
}

static void read_rows(struct slice bytes)
{
    struct store_lease lease = {.holder = "a holder"};
    struct instance instance;
    snprintf(lease.note, sizeof lease.note, "%.*s", SLICE_ARGS(bytes));
    (void)instance_parse(slice_of(INSTANCE_PREFIX "AQAAAAAAAAAAAAAAAAAAAA"), &lease, &instance);

    struct ownership ownership = {0};
    while (bytes.data != NULL) {
        struct slice key = slice_split(&bytes, '=');
        ownership_add_row(&ownership, key, slice_split(&bytes, ';'));
    }
    struct instances instances = {&instance, 1};
    ownership_count(&ownership, &instances);
    for (size_t i = 0; i < ownership.lane_block_count; i++) {
        (void)ownership_lane_owner(&ownership, &instances, ownership.lane_blocks[i].topic,
                                   (int32_t)(i * 7));
    }
    (void)ownership_find_group(&ownership, slice_of("a group"));
    ownership_fini(&ownership);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const readers[])(struct slice bytes) = {read_message, read_command, read_rows};
    if (size > 0) {
        readers[data[0] % COUNT_OF(readers)]((struct slice){data + 1, size - 1});
    }
    return 0;
}
