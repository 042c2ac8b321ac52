#include "tests/proxy/cli/loading.h"
#include "tests/support/unit.h"

#define UPSTREAM "upstream.bootstrap: k:1\n"
#define CREDENTIALS UPSTREAM "upstream.credentials:\n"

static const struct settings *read_well(struct loading *l, const char *text)
{
    if (!loading_read(l, slice_of(text))) {
        fail_msg("%s", buffer_string(&l->errors));
    }
    return l->settings;
}

static void assert_address(const struct address *address, const char *expected)
{
    char text[ADDRESS_TEXT_SIZE];
    assert_string_equal(address_format(address, text), expected);
}

static void one_address_is_enough(void **state)
{
    (void)state;
    struct loading l = {0};
    const struct settings *s = read_well(&l, UPSTREAM);
    assert_address(&s->listen, "127.0.0.1:17092");
    assert_address(&s->advertise, "127.0.0.1:17092");
    assert_address(&s->admin, "127.0.0.1:17091");
    assert_string_equal(s->state_dir, "/home/me/.local/state/holdfast");
    assert_int_equal(s->limits.frame_bytes, 100 << 20);
    assert_int_equal(s->limits.drain_timeout_ms, 30000);
    assert_int_equal(s->log_level, LEVEL_INFO);
    assert_true(s->upstream.tls.verify_hostname && !s->upstream.tls.enabled);

    l.environment = (char *const[]){"XDG_STATE_HOME=/state", NULL};
    s = read_well(&l, UPSTREAM "listen: '[::]:9092'\nadvertise: gate\nupstream.tls.ca: ca.pem");
    assert_address(&s->advertise, "gate:9092");
    assert_address(&s->admin, "127.0.0.1:9091");
    assert_string_equal(s->state_dir, "/state/holdfast");
    assert_true(s->upstream.tls.enabled);
    loading_fini(&l);
}

static void flags_beat_variables_which_beat_the_file(void **state)
{
    (void)state;
    struct loading l = {
        .environment =
            (char *const[]){"HOME=/h", "HOLDFAST_THREADS=2", "HOLDFAST_LIMITS_CONNECTIONS=2",
                            "HOLDFAST_LIMITS_FRAME=", "HOLDFAST_UPSTREAM=e:2",
                            "HOLDFAST_PORT=tcp://10.0.0.1:80", "HOLDFAST_PORTS_1=11",
                            "HOLDFAST_UPSTREAM_CREDENTIALS_SASL_PASSWORD=${a}=b", NULL},
        .flags = &(struct property){"threads", "3"},
        .flag_count = 1,
    };
    const struct settings *s = read_well(
        &l, CREDENTIALS "  {sasl.mechanism: PLAIN, sasl.username: u, sasl.password: old}\n"
                        "threads: 1\nlimits: {connections: 1, frame: 1MiB}\n"
                        "ports: {2: 22, 1: 10}");
    assert_int_equal(s->threads, 3);
    assert_int_equal(s->limits.connections, 2);
    assert_int_equal(s->limits.frame_bytes, 1 << 20);
    assert_address(&s->upstream.bootstrap[0], "e:2");
    assert_int_equal(s->upstream.credential_count, 3);
    assert_string_equal(settings_credential(s, "sasl.password"), "${a}=b");
    assert_true(s->port_count == 2 && s->ports[0].port == 11 && s->ports[1].port == 22);

    l.flags = &(struct property){"threads", "0"};
    l.environment =
        (char *const[]){"HOME=/h", "HOLDFAST_LOG_LEVEL=wran", "HOLDFAST_PORTS_X=1", NULL};
    assert_false(loading_read(&l, slice_of(UPSTREAM)));
    assert_string_equal(buffer_string(&l.errors),
                        "HOLDFAST_PORTS_X: the key is not a broker's node id\n"
                        "--threads: 0 is less than the least allowed, 1\n"
                        "HOLDFAST_LOG_LEVEL: \"wran\" is not debug, info, warn or error; "
                        "did you mean \"warn\"?\n");
    loading_fini(&l);
}

static void a_list_of_brokers_may_be_written_in_many_ways(void **state)
{
    (void)state;
    const char *const texts[] = {
        "upstream: {bootstrap: [a:1, '[::1]:2']}",
        "upstream:\n  bootstrap:\n  - a:1\n  - \"[::1]:2\"",
        "upstream.bootstrap: a:1 , [::1]:2,",
        "upstream.bootstrap: ['a:1,[::1]:2']",
        "upstream.bootstrap: PLAINTEXT://a:1,plaintext://[::1]:2",
        "upstream.bootstrap: ${FIRST}:${PORT:-1},[::1]:2",
    };
    struct loading l = {.environment = (char *const[]){"HOME=/h", "FIRST=a", NULL}};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        const struct upstream_settings *upstream = &read_well(&l, texts[i])->upstream;
        assert_int_equal(upstream->bootstrap_count, 2);
        assert_address(&upstream->bootstrap[0], "a:1");
        assert_address(&upstream->bootstrap[1], "[::1]:2");
    }
    loading_fini(&l);
}

static void a_near_miss_is_understood_or_told_what_to_write(void **state)
{
    (void)state;
    static const struct property cases[] = {
        {"upstream.bootstrap: a:1 b:2", "put commas between several"},
        {"upstream.bootstrap: $BROKERS", "a variable is written ${NAME}"},
        {UPSTREAM "listen: 9092", "write 127.0.0.1:9092"},
        {UPSTREAM "listen: :9092", "write 127.0.0.1:9092"},
    };
    struct loading l = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_false(loading_read(&l, slice_of(cases[i].name)));
        assert_non_null(strstr(buffer_string(&l.errors), cases[i].value));
    }
    const struct settings *s = read_well(
        &l, CREDENTIALS "  {sasl.mechanism: scram-sha-512, sasl.username: u, sasl.password: p}");
    assert_string_equal(settings_credential(s, "sasl.mechanism"), "SCRAM-SHA-512");
    loading_fini(&l);
}

static void a_queue_starts_at_an_end_or_a_time(void **state)
{
    (void)state;
    struct loading l = {0};
    const struct queue_settings *q =
        &read_well(&l, UPSTREAM "queues:\n"
                                "- {group: a, start: earliest, ack_mode: explicit}\n"
                                "- {group: b, start: latest}\n"
                                "- {group: c, start: '2027-01-15T08:00:00Z'}\n"
                                "- {group: d, start: 2h}\n")
             ->queues;
    assert_int_equal(q->defaults.start.kind, QUEUE_START_UNSET);
    assert_int_equal(q->defaults.ack_mode, QUEUE_ACK_IMPLICIT);
    assert_int_equal(q->rules[0].ack_mode, QUEUE_ACK_EXPLICIT);
    assert_int_equal(q->rules[0].start.kind, QUEUE_START_EARLIEST);
    assert_int_equal(q->rules[1].start.kind, QUEUE_START_LATEST);
    assert_int_equal(q->rules[2].start.kind, QUEUE_START_TIME);
    assert_int_equal(q->rules[2].start.unix_ms, 1800000000000);
    assert_int_equal(q->rules[3].start.kind, QUEUE_START_AGO);
    assert_int_equal(q->rules[3].start.ago_ms, 7200000);
    loading_fini(&l);
}

static void items_inherit_defaults_wherever_those_stand(void **state)
{
    (void)state;
    struct loading l = {0};
    const struct queue_settings *q =
        &read_well(&l, UPSTREAM "x-slow: &slow {lease: 1h}\n"
                                "queues:\n"
                                "- {group: '$${a}', backoff: {first: 2s}}\n"
                                "- {group: b, <<: *slow}\n"
                                "queue_defaults: {lease: 5s, backoff.max: 9s}\n"
                                "lanes: {suffix: off}")
             ->queues;
    assert_int_equal(q->rule_count, 2);
    assert_string_equal(q->rules[0].group, "${a}");
    assert_true(q->rules[0].lease_ms == 5000 && q->rules[0].backoff_first_ms == 2000);
    assert_true(q->rules[1].lease_ms == 3600000 && q->rules[1].backoff_first_ms == 1000);
    assert_true(q->rules[1].backoff_max_ms == 9000 && q->rules[1].max_deliveries == 5);
    assert_null(q->lane_suffix);
    loading_fini(&l);
}

static void each_error_is_reported_once_with_its_position(void **state)
{
    (void)state;
    const char *const cases[][2] = {
        {"", "upstream.bootstrap: this is required; give --upstream"},
        {"- a", "f:1: the file must hold KEY: VALUE lines"},
        {"upstream.bootstrap: []", "f:1: upstream.bootstrap: the list is empty"},
        {"upstream.bootstrap:\n- a:1\n- b", "f:3: upstream.bootstrap: \"b\" has no port"},
        {"upstream.bootstrap: SSL://a:1", "set upstream.tls.enabled"},
        {"upstream.bootstrap: 127.0.0.1:17092", "is holdfast's own listen address"},
        {UPSTREAM "upstream: {bootstrap: b:1}", "f:2: \"upstream.bootstrap\" is repeated"},
        {UPSTREAM "therads: 1", "f:2: unknown key \"therads\"; did you mean \"threads\"?"},
        {UPSTREAM "stateDir: a", "did you mean \"state_dir\"?"},
        {UPSTREAM "limits:\nframe: 1MiB",
         "f:3: unknown key \"frame\"; did you mean \"limits.frame\""},
        {UPSTREAM "limits: 3", "f:2: limits: this is a section"},
        {UPSTREAM "threads:", "f:2: threads: the value is missing"},
        {UPSTREAM "threads: [1]", "f:2: threads: this takes one value"},
        {UPSTREAM "threads: 1.5", "not a whole number"},
        {UPSTREAM "threads: -1", "not a whole number"},
        {UPSTREAM "threads: 257", "more than the most allowed, 256"},
        {UPSTREAM "threads: 99999999999999999999", "too large"},
        {UPSTREAM "threads: ${UNSET}", "f:2: threads: the environment variable UNSET is not set"},
        {UPSTREAM "proxy_protocol: flase", "\"flase\" is not true or false"},
        {UPSTREAM "limits.frame_timeout: 30", "\"30\" has no unit"},
        {UPSTREAM "limits.frame: 300MiB", "f:2: limits.frame: limits.memory (512MiB) must be"},
        {UPSTREAM "listen: 0.0.0.0:9092", "f:2: listen: a wildcard address needs --advertise"},
        {UPSTREAM "advertise: '[::]'", "clients cannot dial"},
        {UPSTREAM "admin: localhost:17092", "f:2: admin: port 17092 is the listen port"},
        {UPSTREAM "ports: {1: 5, 2: 5}", "nodes 1 and 2 both have port 5"},
        {UPSTREAM "ports: {1: 5, 01: 6}", "node 1 is repeated"},
        {UPSTREAM "ports: {1: 17091}", "which is the admin port"},
        {UPSTREAM "ports:\n  1: 70000", "f:3: ports.1: \"70000\" is not a port"},
        {UPSTREAM "tls: {client_ca: a}", "tls.client_ca: this needs tls.certificate"},
        {UPSTREAM "tls: {certificate: a, client_auth: required}", "this needs tls.client_ca"},
        {UPSTREAM "tls: {certificate: a, sni: b.x}", "needs {id}"},
        {UPSTREAM "tls: {certificate: a, sni: '{id}{id}'}", "with one {id}"},
        {UPSTREAM "queues: {group: a}", "f:2: queues: this takes a list"},
        {UPSTREAM "queues:\n- group: a\n- lease: 2s", "f:4: queues[1].group: this is required"},
        {UPSTREAM "queues:\n- group: a\n  leas: 2s", "f:4: unknown key \"queues[0].leas\""},
        {CREDENTIALS "  acks: 0", "f:3: upstream.credentials.acks: this is not one of"},
        {CREDENTIALS "  sasl.pasword: hunter2", "did you mean \"sasl.password\"?"},
        {CREDENTIALS "  {sasl.password:hunter2}", "sasl.password: the value is missing"},
        {CREDENTIALS "  sasl.password: ${hunter2", "a ${ has no }"},
        {CREDENTIALS "  sasl.password: *hunter2", "quote a value that starts with *"},
        {CREDENTIALS "  security.protocol: hunter2", "does not accept this value"},
        {CREDENTIALS "  security.protocol: ssl", "upstream.tls.enabled is false"},
        {CREDENTIALS "  sasl.mechanism: GSSAPI", "sasl.kerberos.principal is missing"},
        {CREDENTIALS "  sasl.mechanism: NTLM", "cannot log in with NTLM"},
        {CREDENTIALS "  {sasl.mechanism: PLAIN, sasl.username: u}", "sasl.password is missing"},
        {CREDENTIALS "  {sasl.username: u, sasl.password: hunter2}", "set sasl.mechanism"},
    };
    struct loading l = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        loading_read(&l, slice_of(cases[i][0]));
        const char *errors = buffer_string(&l.errors);
        assert_contains(errors, cases[i][1]);
        assert_string_equal(strchr(errors, '\n'), "\n");
        assert_null(strstr(errors, "hunter2"));
    }
    loading_fini(&l);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_address_is_enough),
        cmocka_unit_test(flags_beat_variables_which_beat_the_file),
        cmocka_unit_test(a_list_of_brokers_may_be_written_in_many_ways),
        cmocka_unit_test(a_near_miss_is_understood_or_told_what_to_write),
        cmocka_unit_test(a_queue_starts_at_an_end_or_a_time),
        cmocka_unit_test(items_inherit_defaults_wherever_those_stand),
        cmocka_unit_test(each_error_is_reported_once_with_its_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
