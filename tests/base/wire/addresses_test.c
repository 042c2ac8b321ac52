/* Each response is built twice from one seed: as the broker sends it, and as a client must get
 * it. */
#include "base/wire/addresses.h"

#include "base/wire/errors.h"
#include "tests/base/wire/wire_sample.h"
#include "tests/support/unit.h"

enum side {
    FROM_BROKER,
    TO_CLIENT
};

enum {
    UNMAPPED_NODE = 3,
    BROKER_PORT = 9092,
    PROXY_PORT = 17093
};

static const char broker_host[] = "real-broker";

/* Long enough to take the tagged field of Produce past a one-byte length. */
static const char proxy_host[] = "holdfast.a-namespace-with-a-rather-long-name.svc.cluster.example";

static bool advertise(void *context, const struct broker_entry *broker, struct address *address)
{
    (void)context;
    assert_slice_is(broker->host, broker_host);
    assert_int_equal(broker->port, BROKER_PORT + broker->node_id);
    return broker->node_id != UNMAPPED_NODE &&
           address_init(address, slice_of(proxy_host), PROXY_PORT + broker->node_id);
}

static void write_endpoint(struct writer *w, enum side side, int32_t node)
{
    writer_int32(w, node);
    writer_string(w, slice_of(node < 0 ? "" : side == FROM_BROKER ? broker_host : proxy_host));
    writer_int32(w, node < 0 ? -1 : (side == FROM_BROKER ? BROKER_PORT : PROXY_PORT) + node);
}

static void write_list(struct wire_sample *s, enum side side, const char *rest, bool reachable)
{
    struct buffer *out = s->w.out;
    struct buffer entries = {0};
    size_t count = 0;
    s->w.out = &entries;
    for (uint64_t left = prng_below(&s->prng, 4); left > 0; left--) {
        size_t start = entries.size;
        int32_t node = (int32_t)prng_below(&s->prng, 5);
        write_endpoint(&s->w, side, node);
        wire_sample_write(s, rest);
        if (side == FROM_BROKER || (reachable && node != UNMAPPED_NODE)) {
            count++;
        } else {
            entries.size = start;
        }
    }
    s->w.out = out;
    writer_array(&s->w, count);
    writer_raw(&s->w, buffer_slice(&entries));
    buffer_fini(&entries);
}

static void build_metadata(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "4@3");
    write_list(s, side, "n@1 t", true);
    wire_sample_write(s, "n@2 4@1 [ 2 s ] t");
}

static void build_describe_cluster(struct wire_sample *s, enum side side)
{
    bool of_controllers = s->version >= 1 && prng_below(&s->prng, 3) == 0;
    wire_sample_write(s, "4 2 n");
    if (s->version >= 1) {
        writer_int8(&s->w, of_controllers ? 2 : 1);
    }
    wire_sample_write(s, "s 4");
    write_list(s, side, "n b@2 t", !of_controllers);
    wire_sample_write(s, "4 t");
}

static void write_coordinator(struct wire_sample *s, enum side side)
{
    int32_t node = (int32_t)prng_below(&s->prng, 5) - 1;
    int16_t error_code = node < 0 ? ERROR_GROUP_AUTHORIZATION_FAILED : ERROR_NONE;
    const char *message = NULL;
    if (side == TO_CLIENT && node == UNMAPPED_NODE) {
        node = -1;
        error_code = ERROR_COORDINATOR_NOT_AVAILABLE;
        message = "holdfast has no port for the coordinator; its log says why";
    }
    if (s->version >= 4) {
        write_endpoint(&s->w, side, node);
    }
    writer_int16(&s->w, error_code);
    if (s->version >= 1) {
        writer_nullable_string(&s->w, slice_of(message));
    }
    if (s->version < 4) {
        write_endpoint(&s->w, side, node);
    }
}

static void build_find_coordinator(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "4@1");
    uint64_t count = s->version >= 4 ? prng_below(&s->prng, 4) : 1;
    if (s->version >= 4) {
        writer_array(&s->w, count);
    }
    for (; count > 0; count--) {
        wire_sample_write(s, "s@4");
        write_coordinator(s, side);
        wire_sample_write(s, "t@4");
    }
    wire_sample_write(s, "t");
}

static void build_produce(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "[ s@0-12 u@13 [ 4 2 8 8 8 [ 4 n ] n ] ] 4");
    if (prng_below(&s->prng, 4) == 0) {
        wire_sample_write(s, "t");
        return;
    }
    struct buffer *out = s->w.out;
    struct buffer endpoints = {0};
    s->w.out = &endpoints;
    write_list(s, side, "n t", true);
    s->w.out = out;
    writer_raw(&s->w, LITERAL_BYTES("\x02\0"));
    writer_uvarint(&s->w, (uint32_t)endpoints.size);
    writer_raw(&s->w, buffer_slice(&endpoints));
    writer_raw(&s->w, LITERAL_BYTES("\x09\x03new"));
    buffer_fini(&endpoints);
}

static void build_share_fetch(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "4 2 n 4@1 [ u [ 4 2 n 2 n 4 4 t r [ 8 8 2 ] ] ]");
    write_list(s, side, "n t", true);
    wire_sample_write(s, "t");
}

static void build_share_acknowledge(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "4 2 n 4@2 [ u [ 4 2 n 4 4 t ] ]");
    write_list(s, side, "n t", true);
    wire_sample_write(s, "t");
}

static void build_describe_quorum(struct wire_sample *s, enum side side)
{
    wire_sample_write(s, "2 n [ s [ 4 2 n 4 4 8 [ 4 u 8 8 8 ] [ 4 u 8 8 8 ] ] ]");
    uint64_t nodes = prng_below(&s->prng, 3);
    writer_array(&s->w, nodes);
    for (; nodes > 0; nodes--) {
        wire_sample_write(s, "4");
        size_t start = s->w.out->size;
        wire_sample_write(s, "[ s s 2 ]");
        if (side == TO_CLIENT) {
            s->w.out->size = start;
            writer_array(&s->w, 0);
        }
        wire_sample_write(s, "t");
    }
    wire_sample_write(s, "t");
}

typedef void build_fn(struct wire_sample *s, enum side side);

static build_fn *const builders[API_KEY_COUNT] = {
    [API_PRODUCE] = build_produce,
    [API_METADATA] = build_metadata,
    [API_FIND_COORDINATOR] = build_find_coordinator,
    [API_DESCRIBE_QUORUM] = build_describe_quorum,
    [API_DESCRIBE_CLUSTER] = build_describe_cluster,
    [API_SHARE_FETCH] = build_share_fetch,
    [API_SHARE_ACKNOWLEDGE] = build_share_acknowledge,
};

static struct buffer build(enum api_key key, int16_t version, uint64_t seed, enum side side)
{
    struct buffer body = {0};
    struct wire_sample s = wire_sample_of(key, version, seed, &body);
    assert_non_null(builders[key]);
    builders[key](&s, side);
    return body;
}

static enum rewrite_result rewrite(enum api_key key, int16_t version, struct slice body,
                                   struct buffer *out)
{
    struct reader r = api_reader(key, version, body);
    return addresses_rewrite(&r, key, version, &(struct address_map){NULL, advertise}, out);
}

static void for_every_response(uint64_t seeds, void (*check)(enum api_key, int16_t, uint64_t))
{
    for (enum api_key key = 0; key < API_KEY_COUNT; key++) {
        for (int16_t version = 0; version <= api_find((int)key)->max_version; version++) {
            for (uint64_t seed = 0; seed < seeds && addresses_possible(key, version); seed++) {
                check(key, version, seed);
            }
        }
    }
}

static void check_whole(enum api_key key, int16_t version, uint64_t seed)
{
    struct buffer given = build(key, version, seed, FROM_BROKER);
    struct buffer expected = build(key, version, seed, TO_CLIENT);
    struct buffer out = {0};
    enum rewrite_result result = rewrite(key, version, buffer_slice(&given), &out);
    struct slice sent = buffer_slice(result == REWRITE_CHANGED ? &out : &given);
    if (result == REWRITE_MALFORMED || !slice_equal(sent, buffer_slice(&expected))) {
        fail_msg("%s v%d, seed %d", api_find((int)key)->name, version, (int)seed);
    }
    assert_true(result == REWRITE_CHANGED || out.size == 0);
    buffer_fini(&out);
    buffer_fini(&expected);
    buffer_fini(&given);
}

static void addresses_change_and_nothing_else_does(void **state)
{
    (void)state;
    for_every_response(200, check_whole);
}

static void check_truncated(enum api_key key, int16_t version, uint64_t seed)
{
    struct buffer given = build(key, version, seed, FROM_BROKER);
    for (size_t size = 0; size < given.size; size++) {
        struct buffer out = {0};
        struct slice sent = {given.data, size};
        enum rewrite_result result = rewrite(key, version, sent, &out);
        sent = result == REWRITE_CHANGED ? buffer_slice(&out) : sent;
        if (result != REWRITE_MALFORMED) {
            assert_null(memmem(sent.data, sent.size, broker_host, 4));
        }
        buffer_fini(&out);
    }
    buffer_fini(&given);
}

static void no_address_escapes_in_a_truncated_response(void **state)
{
    (void)state;
    for_every_response(5, check_truncated);
}

static void a_list_that_outruns_its_tagged_field_is_malformed(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct slice body = LITERAL_BYTES("\x01\0\0\0\0\x01\0\x05\x02\0\0\0\x01\x01\0\0\0\0\0\0");
    assert_int_equal(rewrite(API_PRODUCE, 10, body, &out), REWRITE_MALFORMED);
    buffer_fini(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_change_and_nothing_else_does),
        cmocka_unit_test(no_address_escapes_in_a_truncated_response),
        cmocka_unit_test(a_list_that_outruns_its_tagged_field_is_malformed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
