/*
 * The guard, with a real ledger on a scratch store, in front of a fake cluster.
 *
 * Requests come in on a remote_conn, which has no sockets and shows each step to the test. So the
 * test plays both the client and the broker. Every topic has one partition and a week's retention.
 */
#include "proxy/guard/guard.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "base/wire/metadata.h"
#include "proxy/relay/remote_conn.h"
#include "shadow/ledger/command.h"
#include "shadow/runner/runner.h"
#include "tests/shadow/store/scratch.h"
#include "tests/support/fake_client.h"
#include "tests/support/unit.h"

enum {
    PATIENCE_MS = 60 * 1000,
    VERSION_OF_DELETE_TOPICS = 5,
    VERSION_OF_PRODUCE = 8,
    ALL_OPERATIONS = 0xfff,
};

#define WEEK_MS "604800000"

struct fixture {
    struct settings *settings;
    struct arena *arena;
    int log_fd;
    struct context env;
    struct fake_client client;
    atomic_bool is_cluster_down;
    struct ledger *ledger;
    struct runner *runner;
    struct group_monitor *groups;
    struct guard *guard;
    struct remote_conns *conns;
    struct remote_conn *conn;

    /* The guard's latest step. */
    bool has_step;
    enum remote_conn_step step;
    struct request_header header;
    struct slice body;

    struct request_header request; /* the client's latest */
    struct slice request_body;
};

static bool describe_topics(void *context, const char *const *topics, size_t count,
                            struct arena *arena, struct cluster_view *view, struct failure *failure)
{
    static const char *const all[] = {"logs", "orders"};
    static int32_t node_id = 1;
    static struct address broker = {.host = "127.0.0.1", .port = 1};
    const struct fixture *f = context;
    *view = (struct cluster_view){.cluster_id = "one",
                                  .node_ids = &node_id,
                                  .node_addresses = &broker,
                                  .node_count = 1,
                                  .topic_count = topics != NULL ? count : COUNT_OF(all)};
    view->topics = arena_array(arena, view->topic_count, sizeof *view->topics);
    for (size_t i = 0; i < view->topic_count; i++) {
        const char *name = topics != NULL ? topics[i] : all[i];
        struct partition_view *partition = arena_array(arena, 1, sizeof *partition);
        *partition = (struct partition_view){
            .leader = node_id, .replica_count = 1, .in_sync_count = 1, .leader_address = &broker};
        bool exists = strcmp(name, all[0]) == 0 || strcmp(name, all[1]) == 0;
        view->topics[i] = (struct topic_view){.name = name,
                                              .presence = exists ? TOPIC_PRESENT : TOPIC_ABSENT,
                                              .id = {{(uint8_t)name[0]}},
                                              .partitions = partition,
                                              .partition_count = 1};
    }
    return !f->is_cluster_down || failure_set(failure, "no broker responds");
}

static bool describe_configs(void *context, const struct address *address, enum config_owner owner,
                             struct config_view *views, size_t count, struct arena *arena,
                             struct failure *failure)
{
    (void)context, (void)address, (void)failure;
    struct config_value value = {slice_of("retention.ms"), slice_of(WEEK_MS),
                                 .source = SOURCE_TOPIC};
    if (owner == OWNER_BROKER) {
        value = (struct config_value){slice_of("num.partitions"), slice_of("1"),
                                      .source = SOURCE_BUILT_IN};
    }
    for (size_t i = 0; i < count; i++) {
        views[i].values = arena_array(arena, 1, sizeof *views[i].values);
        views[i].values[0] = value;
        views[i].value_count = 1;
    }
    return true;
}

static bool log_offsets(void *context, const struct address *leader, struct log_offsets *logs,
                        size_t count, struct failure *failure)
{
    (void)context, (void)leader, (void)failure;
    for (size_t i = 0; i < count; i++) {
        logs[i].start_offset = 0;
        logs[i].end_offset = 10;
    }
    return true;
}

static bool metadata_offset(void *context, int64_t *offset, struct failure *failure)
{
    (void)context, (void)failure;
    *offset = -1;
    return true;
}

static void on_step(void *context, enum remote_conn_step step, const struct request_header *header,
                    struct slice body)
{
    struct fixture *f = context;
    f->has_step = true;
    f->step = step;
    f->header = header != NULL ? *header : f->request;
    f->body = arena_slice(f->arena, body);
}

static int setup(void **state)
{
    int result = scratch_setup(state);
    struct fixture *f = mem_alloc(sizeof *f);
    f->settings = *state;
    f->settings->limits.memory_bytes = 64 << 20;
    f->settings->threads = 1;
    f->arena = mem_alloc(sizeof *f->arena);
    f->log_fd = open(scratch_path(f->settings, "log"), O_WRONLY | O_CREAT, S_IRWXU);
    f->env = (struct context){.log = log_new(f->log_fd),
                              .metrics = metrics_new(),
                              .settings = settings_source_new(settings_retain(f->settings))};
    f->client = (struct fake_client){
        f, .describe_topics = describe_topics, .describe_configs = describe_configs,
        .log_offsets = log_offsets, .metadata_offset = metadata_offset};
    f->ledger = ledger_new(&f->env, fake_client_of(&f->client));
    f->runner = runner_new(&f->env);
    f->groups = group_monitor_new(&f->env, fake_client_of(&f->client), f->ledger);
    f->guard = guard_new(&f->env, f->ledger, f->groups, (struct guard_queues){.runner = f->runner});
    f->conns = remote_conns_new(&f->env);
    remote_conns_add_filter(f->conns, guard_filter(f->guard));
    f->conn = remote_conn_new(f->conns, on_step, f);
    *state = f;
    return result;
}

static int teardown(void **state)
{
    struct fixture *f = *state;
    remote_conn_close(f->conn, true);
    while (remote_conns_count(f->conns) > 0) {
        assert_true(event_base_loop(remote_conns_loop(f->conns)->base, EVLOOP_ONCE) >= 0);
    }
    ledger_stop(f->ledger);
    remote_conns_free(f->conns);
    guard_free(f->guard);
    group_monitor_stop(f->groups);
    group_monitor_free(f->groups);
    runner_free(f->runner);
    ledger_free(f->ledger);
    settings_source_free(f->env.settings);
    metrics_free(f->env.metrics);
    log_free(f->env.log);
    close(f->log_fd);
    arena_fini(f->arena);
    free(f->arena);
    *state = f->settings;
    free(f);
    return scratch_teardown(state);
}

/* `rule` is the policy's only one, or NULL. */
static struct fixture *start(void **state, struct policy_rule *rule)
{
    struct fixture *f = *state;
    f->settings->policy.rules = rule;
    f->settings->policy.rule_count = rule != NULL ? 1 : 0;
    ledger_start(f->ledger);
    return f;
}

static struct slice keep(struct fixture *f, struct buffer *body)
{
    struct slice kept = arena_slice(f->arena, buffer_slice(body));
    buffer_fini(body);
    return kept;
}

static void send_request(struct fixture *f, enum api_key key, int16_t version,
                         const struct admin_part *request)
{
    struct buffer body = {0};
    admin_request_encode(request, key, version, &body);
    f->request = (struct request_header){key, version, .client_id = slice_of("test")};
    f->request_body = keep(f, &body);
    const struct client_info client = {.address = slice_of("127.0.0.1:1")};
    assert_true(remote_conn_request(f->conn, &client, &f->request, f->request_body));
}

static void expect(struct fixture *f, enum remote_conn_step step, enum api_key key)
{
    while (!f->has_step) {
        assert_int_not_equal(mailbox_wait(remote_conns_loop(f->conns)->mailbox, PATIENCE_MS), 0);
    }
    f->has_step = false;
    if (f->step != step) {
        (void)fwrite(f->body.data, 1, f->body.size, stderr); /* it may hold the cause */
    }
    assert_int_equal(f->step, step);
    assert_int_equal(f->header.api_key, key);
}

static struct admin_part expect_request(struct fixture *f, enum remote_conn_step step)
{
    expect(f, step, f->request.api_key);
    struct reader r = api_reader(f->header.api_key, f->header.version, f->body);
    struct admin_part request;
    assert_true(admin_request_decode(&r, f->header.api_key, f->header.version, f->arena, &request));
    return request;
}

static struct admin_list expect_response(struct fixture *f, size_t row_count)
{
    expect(f, REMOTE_CONN_RESPONSE, f->request.api_key);
    struct reader r = api_reader(f->request.api_key, f->request.version, f->body);
    struct admin_part response;
    assert_true(
        admin_response_decode(&r, f->request.api_key, f->request.version, f->arena, &response));
    assert_int_equal(response.items.count, row_count);
    return response.items;
}

/* As the broker: gives every item of `request` this error. */
static void reply(struct fixture *f, const struct admin_part *request, int16_t error_code)
{
    struct admin_part response = admin_failed_row(request, error_code, SLICE_NULL, f->arena);
    struct buffer body = {0};
    admin_response_encode(&response, f->header.api_key, f->header.version, &body);
    struct slice kept = keep(f, &body);
    assert_true(remote_conn_reply(f->conn, &kept));
}

/* As the broker: expects a Metadata probe about one topic, and reports these operations on it. */
static void grant(struct fixture *f, const char *name, int32_t operations)
{
    expect(f, REMOTE_CONN_PROBE, API_METADATA);
    struct metadata_topic topic = {.name = slice_of(name),
                                   .topic_authorized_operations = operations};
    struct buffer body = {0};
    metadata_response_encode(&(struct metadata_response){.topics = &topic, .topic_count = 1},
                             f->header.version, &body);
    struct slice kept = keep(f, &body);
    assert_true(remote_conn_reply(f->conn, &kept));
}

static json_t *run_command(struct fixture *f, enum ledger_command_kind kind, json_t *request)
{
    struct command command = {.request = request, .peer = "127.0.0.1"};
    struct completion finished;
    command_prepare_wait(&command, &finished);
    ledger_command_submit(f->ledger, kind, &command);
    command_wait(&command);
    json_decref(request);
    assert_non_null(command.response);
    return command.response;
}

static size_t approvals_left(struct fixture *f)
{
    json_t *permits = run_command(f, LEDGER_COMMAND_PERMITS, json_object());
    size_t count = json_array_size(json_object_get(permits, "approvals"));
    json_decref(permits);
    return count;
}

static void approve(struct fixture *f, const char *action)
{
    json_decref(run_command(f, LEDGER_COMMAND_APPROVE,
                            json_pack("{s:s,s:s,s:s,s:s}", "action", action, "kind", "topic",
                                      "resource", "orders", "reason", "r")));
    assert_int_equal(approvals_left(f), 1);
}

static void delete_orders(struct fixture *f, int32_t operations)
{
    struct admin_part topic = {.name = slice_of("orders")};
    send_request(f, API_DELETE_TOPICS, VERSION_OF_DELETE_TOPICS,
                 &(struct admin_part){.items = {&topic, 1}});
    grant(f, "orders", operations);
}

static void shrink_orders(struct fixture *f)
{
    struct admin_part edit = {.name = slice_of("retention.ms"), .value = slice_of("1000")};
    struct admin_part topic = {
        .name = slice_of("orders"), .resource_type = CONFIG_OF_TOPIC, .configs = {&edit, 1}};
    send_request(f, API_INCREMENTAL_ALTER_CONFIGS, 1, &(struct admin_part){.items = {&topic, 1}});
}

/* As the broker: allows the probe about "orders", which must be unable to change anything. */
static void allow_dry_run(struct fixture *f)
{
    struct admin_part probe = expect_request(f, REMOTE_CONN_PROBE);
    assert_true(probe.validate_only);
    assert_int_equal(probe.items.count, 1);
    assert_slice_is(probe.items.parts->name, "orders");
    assert_int_equal(probe.items.parts->configs.count, 0);
    reply(f, &probe, ERROR_NONE);
}

static void assert_refused(struct fixture *f, const struct admin_part *row, const char *cause)
{
    assert_int_equal(row->error_code, ERROR_POLICY_VIOLATION);
    assert_contains(arena_string(f->arena, row->error_message), cause);
}

static void a_refused_deletion_is_not_forwarded_and_names_its_approval(void **state)
{
    struct fixture *f = start(state, NULL);
    delete_orders(f, ALL_OPERATIONS);
    assert_refused(f, expect_response(f, 1).parts, "run `holdfast approve ");
}

static void an_approved_change_is_forwarded_as_it_came_after_the_approval_is_spent(void **state)
{
    struct fixture *f = start(state, NULL);
    approve(f, "shrink-retention");
    shrink_orders(f);
    allow_dry_run(f);
    struct admin_part forwarded = expect_request(f, REMOTE_CONN_FORWARD);
    assert_slices_equal(f->body, f->request_body);
    assert_int_equal(approvals_left(f), 0);
    reply(f, &forwarded, ERROR_NONE);
    assert_int_equal(expect_response(f, 1).parts->error_code, ERROR_NONE);
    assert_int_equal(approvals_left(f), 0);
}

static void an_approval_comes_back_only_when_the_change_has_surely_failed(void **state)
{
    struct fixture *f = start(state, NULL);
    approve(f, "shrink-retention");
    static const int16_t errors[] = {ERROR_INVALID_CONFIG, ERROR_REQUEST_TIMED_OUT};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        shrink_orders(f);
        allow_dry_run(f);
        struct admin_part forwarded = expect_request(f, REMOTE_CONN_FORWARD);
        reply(f, &forwarded, errors[i]);
        assert_int_equal(expect_response(f, 1).parts->error_code, errors[i]);
        assert_int_equal(approvals_left(f), errors[i] == ERROR_INVALID_CONFIG);
    }
}

static void a_lost_response_closes_the_connection_and_the_approval_stays_spent(void **state)
{
    struct fixture *f = start(state, NULL);
    approve(f, "shrink-retention");
    shrink_orders(f);
    allow_dry_run(f);
    expect(f, REMOTE_CONN_FORWARD, API_INCREMENTAL_ALTER_CONFIGS);
    assert_true(remote_conn_reply(f->conn, NULL));
    expect(f, REMOTE_CONN_ABORT, API_INCREMENTAL_ALTER_CONFIGS);
    assert_int_equal(approvals_left(f), 0);
}

static void an_unauthorised_client_gets_the_broker_s_denial_and_spends_nothing(void **state)
{
    struct fixture *f = start(state, NULL);
    approve(f, "delete-topic");
    delete_orders(f, 1 << ACL_DESCRIBE);
    const struct admin_part *row = expect_response(f, 1).parts;
    assert_int_equal(row->error_code, ERROR_TOPIC_AUTHORIZATION_FAILED);
    assert_slice_is(row->error_message, "Topic authorization failed.");
    assert_int_equal(approvals_left(f), 1);
}

static void without_facts_a_change_is_refused_despite_an_approval(void **state)
{
    struct fixture *f = start(state, NULL);
    approve(f, "shrink-retention");
    f->is_cluster_down = true;
    shrink_orders(f);
    allow_dry_run(f);
    const struct admin_part *row = expect_response(f, 1).parts;
    assert_int_not_equal(row->error_code, ERROR_NONE);
    assert_contains(arena_string(f->arena, row->error_message), "no broker responds");
    assert_int_equal(approvals_left(f), 1);
}

static void observe_mode_forwards_what_would_be_refused(void **state)
{
    static struct policy_rule rule = {.mode = MODE_OBSERVE};
    struct fixture *f = start(state, &rule);
    shrink_orders(f);
    struct admin_part forwarded = expect_request(f, REMOTE_CONN_FORWARD);
    reply(f, &forwarded, ERROR_NONE);
    assert_int_equal(expect_response(f, 1).parts->error_code, ERROR_NONE);
}

static void a_refused_item_spoils_no_other(void **state)
{
    struct fixture *f = start(state, NULL);
    struct admin_part edits[] = {
        {.name = slice_of("retention.ms"), .value = slice_of("1000")},
        {.name = slice_of("retention.ms"), .value = slice_of(WEEK_MS "0")},
    };
    struct admin_part resources[] = {
        {.name = slice_of("orders"), .resource_type = CONFIG_OF_TOPIC, .configs = {&edits[0], 1}},
        {.name = slice_of("logs"), .resource_type = CONFIG_OF_TOPIC, .configs = {&edits[1], 1}},
    };
    send_request(f, API_INCREMENTAL_ALTER_CONFIGS, 1,
                 &(struct admin_part){.items = {resources, 2}});
    allow_dry_run(f);

    struct admin_part forwarded = expect_request(f, REMOTE_CONN_FORWARD);
    assert_int_equal(forwarded.items.count, 1);
    assert_slice_is(forwarded.items.parts->name, "logs");
    reply(f, &forwarded, ERROR_NONE);

    struct admin_list rows = expect_response(f, 2);
    assert_refused(f, &rows.parts[0], "retention.ms would go from " WEEK_MS);
    assert_int_equal(rows.parts[1].error_code, ERROR_NONE);
}

/* What the relay is told to do with a Produce request to one topic, on a new connection. */
static enum produce_plan plan(struct fixture *f, const char *name, int16_t acks)
{
    struct admin_part topic = {.name = slice_of(name)};
    struct buffer body = {0};
    admin_request_encode(&(struct admin_part){.acks = acks, .items = {&topic, 1}}, API_PRODUCE,
                         VERSION_OF_PRODUCE, &body);
    struct reader r = api_reader(API_PRODUCE, VERSION_OF_PRODUCE, keep(f, &body));
    struct produce_head head;
    assert_true(produce_head_decode(&r, VERSION_OF_PRODUCE, &head));

    struct request_filter filter = guard_filter(f->guard);
    const struct request_header header = {API_PRODUCE, VERSION_OF_PRODUCE, 0, slice_of("test")};
    const struct peer peer = {.address = "127.0.0.1:1"};
    void *connection_state = NULL;
    enum produce_plan result =
        filter.plan_produce(filter.context, &(struct produce_query){f->settings, &peer, &header,
                                                                    &head, &connection_state, &r});
    if (connection_state != NULL) {
        filter.on_close(filter.context, connection_state, true);
    }
    return result;
}

static void weak_acks_are_forced_unless_the_topic_s_rule_says_otherwise(void **state)
{
    static const char *logs[] = {"logs"};
    static struct policy_rule rule = {.topics = {logs, 1}, .acks = ACKS_RULE_KEEP};
    struct fixture *f = start(state, &rule);
    assert_int_equal(plan(f, "orders", ACKS_NONE), PRODUCE_FORCE);
    assert_int_equal(plan(f, "orders", ACKS_LEADER), PRODUCE_FORCE);
    assert_int_equal(plan(f, "orders", ACKS_ALL), PRODUCE_KEEP);
    assert_int_equal(plan(f, "logs", ACKS_LEADER), PRODUCE_KEEP);
}

static void a_write_loses_the_topic_that_rejects_its_acks_and_the_rest_is_forced(void **state)
{
    static const char *orders[] = {"orders"};
    static struct policy_rule rule = {.topics = {orders, 1}, .acks = ACKS_RULE_REJECT};
    struct fixture *f = start(state, &rule);
    assert_int_equal(plan(f, "orders", ACKS_LEADER), PRODUCE_HOLD);

    struct admin_part partition = {.records = slice_of("records")};
    struct admin_part topics[] = {{.name = slice_of("orders"), .items = {&partition, 1}},
                                  {.name = slice_of("logs"), .items = {&partition, 1}}};
    send_request(f, API_PRODUCE, VERSION_OF_PRODUCE,
                 &(struct admin_part){.acks = ACKS_LEADER, .items = {topics, 2}});
    grant(f, "orders", ALL_OPERATIONS);

    struct admin_part forwarded = expect_request(f, REMOTE_CONN_FORWARD);
    assert_int_equal(forwarded.acks, ACKS_ALL);
    assert_int_equal(forwarded.items.count, 1);
    assert_slice_is(forwarded.items.parts->name, "logs");
    assert_slice_is(forwarded.items.parts->items.parts->records, "records");
    reply(f, &forwarded, ERROR_NONE);

    struct admin_list rows = expect_response(f, 2);
    assert_refused(f, rows.parts[0].items.parts, "acks is 1; set acks=all");
    assert_int_equal(rows.parts[1].items.parts->error_code, ERROR_NONE);
}

#define GUARD_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        GUARD_TEST(a_refused_deletion_is_not_forwarded_and_names_its_approval),
        GUARD_TEST(an_approved_change_is_forwarded_as_it_came_after_the_approval_is_spent),
        GUARD_TEST(an_approval_comes_back_only_when_the_change_has_surely_failed),
        GUARD_TEST(a_lost_response_closes_the_connection_and_the_approval_stays_spent),
        GUARD_TEST(an_unauthorised_client_gets_the_broker_s_denial_and_spends_nothing),
        GUARD_TEST(without_facts_a_change_is_refused_despite_an_approval),
        GUARD_TEST(observe_mode_forwards_what_would_be_refused),
        GUARD_TEST(a_refused_item_spoils_no_other),
        GUARD_TEST(weak_acks_are_forced_unless_the_topic_s_rule_says_otherwise),
        GUARD_TEST(a_write_loses_the_topic_that_rejects_its_acks_and_the_rest_is_forced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
