#include "proxy/fleet/peer_message.h"

#include "proxy/fleet/command_json.h"
#include "tests/support/unit.h"

static bool decode(struct slice frame, struct peer_message *m)
{
    struct reader r = reader_of(slice_skip(frame, FRAME_PREFIX_BYTES), true);
    return peer_message_decode(&r, m);
}

/* These bytes are version 1 of the protocol. Later releases must still read them. */
static void a_request_keeps_its_layout(void **state)
{
    (void)state;
    static const char call[] = "\0\0\0\0\1"
                               "\0\1\0\17\2c"   /* Fetch v15, the client's id */
                               "\0\0\0\3\2a\2p" /* node, address, principal */
                               "\3\4\377\2\1"   /* versions, share groups, room */
                               "\2b"
                               "\2s\0\0\0\0\0\0\0\7 and a later field"; /* software, worker */
    struct peer_message m;
    assert_true(decode((struct slice){(const uint8_t *)call, sizeof call}, &m));
    assert_true(m.kind == PEER_MESSAGE_REQUEST && m.header.api_key == API_FETCH &&
                m.header.version == 15);
    assert_slice_is(m.header.client_id, "c");
    assert_true(m.origin.node_id == 3 && m.origin.has_room);
    assert_slice_is(m.origin.address, "a");
    assert_slice_is(m.origin.principal, "p");
    assert_int_equal(versions_newest(&m.origin.versions, API_PRODUCE), 3);
    assert_int_equal(versions_newest(&m.origin.versions, API_FETCH),
                     api_find(API_FETCH)->max_version);
    assert_int_equal(m.origin.versions.share_groups, SHARE_SUPPORT_ON);
    assert_slice_is(m.body, "b");
    assert_slice_is(m.origin.software, "s");
    assert_int_equal(m.origin.worker_id, 7);

    size_t without_software = sizeof call - sizeof "\2s\0\0\0\0\0\0\0\7 and a later field";
    assert_true(decode((struct slice){(const uint8_t *)call, without_software}, &m));
    assert_slice_is(m.body, "b");
    assert_int_equal(m.origin.software.size, 0);
}

static void an_owner_can_ask_a_clients_connection_only_about_rights_and_groups(void **state)
{
    (void)state;
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        struct buffer frame = {0};
        struct peer_message m = {PEER_MESSAGE_PROBE, .header.api_key = key};
        peer_message_encode(&m, &frame);
        assert_int_equal(decode(buffer_slice(&frame), &m),
                         key == API_METADATA || key == API_HEARTBEAT ||
                             key == API_DESCRIBE_GROUPS || key == API_CONSUMER_GROUP_DESCRIBE ||
                             key == API_STREAMS_GROUP_DESCRIBE || key == API_API_VERSIONS ||
                             key == API_TXN_OFFSET_COMMIT);
        buffer_fini(&frame);
    }
}

static void two_releases_speak_the_newest_version_that_both_have(void **state)
{
    (void)state;
    assert_int_equal(peer_message_common_version(0, PEER_VERSION_NEWEST + 1), PEER_VERSION_NEWEST);
    assert_int_equal(peer_message_common_version(0, PEER_VERSION_OLDEST - 1), -1);
    assert_int_equal(peer_message_common_version(PEER_VERSION_NEWEST + 1, INT16_MAX), -1);
}

static void a_command_arrives_as_it_was_given_or_is_refused_by_name(void **state)
{
    (void)state;
    const int64_t targets[] = {QUEUE_NO_OFFSET, INT64_MAX};
    const struct queue_command given = {.kind = QUEUE_COMMAND_SEEK,
                                        .group = "not UTF-8: \xff",
                                        .partition = 3,
                                        .targets = targets,
                                        .target_count = COUNT_OF(targets)};
    json_t *request = command_json_encode(&given);
    struct queue_command read = {0};
    assert_true(command_json_decode(&read, request));
    assert_true(read.kind == QUEUE_COMMAND_SEEK && read.partition == 3 && read.topic == NULL);
    assert_string_equal(read.group, given.group);
    assert_int_equal(read.target_count, COUNT_OF(targets));
    assert_memory_equal(read.targets, targets, sizeof targets);

    json_object_set_new(request, "order", json_string("shuffle"));
    assert_false(command_json_decode(&read, request));
    assert_contains(read.command.failure.cause, "shuffle");
    json_decref(request);
    arena_fini(&read.arena);
}

/* These words are on the wire, so the previous release must find them. */
static void a_result_keeps_its_words(void **state)
{
    (void)state;
    static const struct {
        enum command_status status;
        const char *word;
    } cases[] = {{COMMAND_OK, "done"},
                 {COMMAND_NOT_FOUND, "no-queue"},
                 {COMMAND_CONFLICT, "refused"},
                 {COMMAND_UNAVAILABLE, "unavailable"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct queue_command sent = {.command.status = cases[i].status,
                                           .kind = QUEUE_COMMAND_PAUSE,
                                           .group = "g",
                                           .topic = "t"};
        json_t *result = command_json_encode_result(&sent, "an owner");
        assert_string_equal(json_string_value(json_object_get(result, "outcome")), cases[i].word);
        struct queue_command read = {0};
        command_json_decode_result(&read, result);
        assert_int_equal(read.command.status, cases[i].status);
        assert_int_equal(read.command.response != NULL, cases[i].status == COMMAND_OK);
        json_decref(read.command.response);
        json_decref(result);
        arena_fini(&read.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_keeps_its_layout),
        cmocka_unit_test(an_owner_can_ask_a_clients_connection_only_about_rights_and_groups),
        cmocka_unit_test(two_releases_speak_the_newest_version_that_both_have),
        cmocka_unit_test(a_command_arrives_as_it_was_given_or_is_refused_by_name),
        cmocka_unit_test(a_result_keeps_its_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
