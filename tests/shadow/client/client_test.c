/* The client's routing, against scripted brokers on loopback that name themselves the controller.
 */
#include "shadow/client/client.h"

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/net/endpoint.h"
#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "base/wire/header.h"
#include "base/wire/metadata.h"
#include "tests/support/unit.h"

enum {
    PATIENCE_MS = 60 * 1000,
    METADATA_VERSION = 4,
    CREATE_TOPICS_VERSION = 3,
    FEATURES_EPOCH_TAG = 1,
};

struct scripted_broker {
    int listener;
    struct address address;
    pthread_t thread;
    struct settings_source *settings;
    struct client *client;

    atomic_int not_controller_count; /* how many more CreateTopics get NOT_CONTROLLER */
    atomic_int metadata_count;
    atomic_int create_version;

    struct scripted_broker *other; /* a second broker, which this one lists */
    _Atomic int64_t *metadata_log; /* its end, which each look at it moves on; NULL if cut off */
};

static void write_response(struct scripted_broker *b, const struct request_header *header,
                           struct buffer *body)
{
    if (header->api_key == API_API_VERSIONS && header->version > 0) {
        struct writer w = api_writer(API_API_VERSIONS, header->version, body);
        writer_int16(&w, ERROR_NONE);
        writer_array(&w, 0);
        writer_int32(&w, 0);
        writer_uvarint(&w, 1);
        writer_uvarint(&w, FEATURES_EPOCH_TAG);
        writer_uvarint(&w, sizeof(int64_t));
        writer_int64(&w, b->metadata_log != NULL ? atomic_fetch_add(b->metadata_log, 100) : 1);
    } else if (header->api_key == API_API_VERSIONS) {
        static const int16_t ranges[] = {API_METADATA,      0, METADATA_VERSION,
                                         API_CREATE_TOPICS, 0, CREATE_TOPICS_VERSION,
                                         API_API_VERSIONS,  0, 3};
        struct writer w = api_writer(API_API_VERSIONS, 0, body);
        writer_int16(&w, ERROR_NONE);
        writer_array(&w, COUNT_OF(ranges) / 3);
        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            writer_int16(&w, ranges[i]);
        }
    } else if (header->api_key == API_METADATA) {
        b->metadata_count++;
        struct broker_entry all[2] = {{7, slice_of(b->address.host), .port = b->address.port}};
        struct metadata_response m = {.brokers = all, .broker_count = 1, .controller_id = 7};
        if (b->other != NULL) {
            all[m.broker_count++] =
                (struct broker_entry){8, all[0].host, .port = b->other->address.port};
        }
        metadata_response_encode(&m, header->version, body);
    } else {
        b->create_version = header->version;
        struct admin_part topic = {.name = slice_of("t"), .error_message = slice_of("why")};
        topic.error_code =
            b->not_controller_count-- > 0 ? ERROR_NOT_CONTROLLER : ERROR_POLICY_VIOLATION;
        admin_response_encode(&(struct admin_part){.items = {&topic, 1}}, header->api_key,
                              header->version, body);
    }
}

/* Serves one connection, which the client must keep between its requests. */
static void *serve(void *context)
{
    struct scripted_broker *b = context;
    int fd = accept(b->listener, NULL, NULL);
    uint8_t bytes[1024];
    while (recv(fd, bytes, FRAME_PREFIX_BYTES, MSG_WAITALL) == FRAME_PREFIX_BYTES) {
        struct reader r = reader_of((struct slice){bytes, FRAME_PREFIX_BYTES}, false);
        size_t size = (size_t)reader_int32(&r);
        CHECK(size <= sizeof bytes && recv(fd, bytes, size, MSG_WAITALL) == (ssize_t)size);
        struct request_header header;
        r = reader_of((struct slice){bytes, size}, false);
        request_header_decode_start(&r, &header);

        struct buffer body = {0};
        struct buffer frame = {0};
        write_response(b, &header, &body);
        response_head_encode(&header, body.size, &frame);
        buffer_append(&frame, buffer_slice(&body));
        CHECK(send(fd, frame.data, frame.size, MSG_NOSIGNAL) == (ssize_t)frame.size);
        buffer_fini(&body);
        buffer_fini(&frame);
    }
    close(fd);
    return NULL;
}

static int set_up(void **state)
{
    struct scripted_broker *b = *state = mem_alloc(sizeof *b);
    union endpoint at = {.v4 = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
    b->listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(bind(b->listener, &at.any, sizeof at.v4) == 0 && listen(b->listener, 1) == 0);
    CHECK(getsockname(b->listener, &at.any, &(socklen_t){sizeof at}) == 0);
    CHECK(address_init(&b->address, slice_of("127.0.0.1"), endpoint_port(&at)));
    struct settings *settings = settings_new();
    settings->upstream.bootstrap = &b->address;
    settings->upstream.bootstrap_count = 1;
    b->settings = settings_source_new(settings);
    b->client = client_new(b->settings, NULL, -1);
    return pthread_create(&b->thread, NULL, serve, b);
}

static int tear_down(void **state)
{
    struct scripted_broker *b = *state;
    client_free(b->client);
    shutdown(b->listener, SHUT_RDWR);
    pthread_join(b->thread, NULL);
    close(b->listener);
    settings_source_free(b->settings);
    free(b);
    return 0;
}

static void the_controller_is_looked_up_again_while_it_has_moved(void **state)
{
    struct scripted_broker *b = *state;
    struct call_ctx ctx = call_ctx_within(PATIENCE_MS, -1);
    struct admin_result result;
    b->not_controller_count = 2;
    assert_true(
        client_create_topic(b->client, &(struct admin_part){.name = slice_of("t")}, &result, &ctx));
    assert_int_equal(result.error_code, ERROR_POLICY_VIOLATION);
    assert_string_equal(result.message.cause, "why");
    assert_int_equal(b->metadata_count, 3);
    assert_int_equal(b->create_version, CREATE_TOPICS_VERSION);
}

static void an_api_that_the_broker_lacks_fails_at_once_and_is_named(void **state)
{
    struct scripted_broker *b = *state;
    struct call_ctx ctx = call_ctx_within(PATIENCE_MS, -1);
    struct admin_result result;
    assert_false(
        client_set_topic_config(b->client, "t", (struct property){"a", "b"}, &result, &ctx));
    assert_int_equal(result.error_code, ERROR_UNSUPPORTED_VERSION);
    assert_contains(ctx.failure.cause, "IncrementalAlterConfigs failed: 127.0.0.1:");
    assert_int_equal(b->metadata_count, 1);
}

static int set_up_pair(void **state)
{
    void *other = NULL;
    int error = set_up(&other) | set_up(state);
    ((struct scripted_broker *)*state)->other = other;
    return error;
}

static int tear_down_pair(void **state)
{
    void *other = ((struct scripted_broker *)*state)->other;
    tear_down(state); /* first, since its client has the connections to both */
    return tear_down(&other);
}

static void brokers_are_confirmed_however_fast_the_metadata_changes(void **state)
{
    struct scripted_broker *b = *state;
    static _Atomic int64_t log_end;
    struct failure failure;
    b->metadata_log = b->other->metadata_log = &log_end;
    assert_true(client_confirm_view(b->client, NULL, &failure));

    b->other->metadata_log = NULL;
    assert_false(client_confirm_view(b->client, NULL, &failure));
    assert_contains(failure.cause, "lags behind");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_controller_is_looked_up_again_while_it_has_moved,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_api_that_the_broker_lacks_fails_at_once_and_is_named,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(brokers_are_confirmed_however_fast_the_metadata_changes,
                                        set_up_pair, tear_down_pair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
