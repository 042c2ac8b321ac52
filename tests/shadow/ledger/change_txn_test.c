/* The whole ledger, on a real store, in front of a cluster of one topic whose responses can lag. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "base/json.h"
#include "shadow/ledger/approval_spending.h"
#include "shadow/ledger/command.h"
#include "shadow/ledger/recovery.h"
#include "tests/shadow/store/scratch.h"
#include "tests/support/fake_client.h"
#include "tests/support/unit.h"

enum {
    PATIENCE_MS = 60 * 1000,
};

struct bench {
    struct settings *settings;
    int log_fd;
    struct context env;
    struct fake_client client;
    struct ledger *ledger;
    struct mailbox *mailbox;

    _Atomic int64_t retention_ms;
    atomic_int stale_responses; /* that still show a retention of 1 */
    atomic_bool is_down;
};

struct call {
    struct change_txn change_txn;
    bool is_back;
};

static bool describe(void *context, const char *const *topics, size_t count, struct arena *arena,
                     struct cluster_view *view, struct failure *failure)
{
    *view = (struct cluster_view){.cluster_id = "one", .topic_count = topics != NULL ? count : 1};
    view->topics = arena_array(arena, view->topic_count, sizeof *view->topics);
    for (size_t i = 0; i < view->topic_count; i++) {
        const char *name = topics != NULL ? topics[i] : "t";
        struct partition_view *partition = arena_array(arena, 1, sizeof *partition);
        *partition = (struct partition_view){.replica_count = 1, .in_sync_count = 1};
        view->topics[i] = (struct topic_view){
            name, strcmp(name, "t") == 0 ? TOPIC_PRESENT : TOPIC_ABSENT, {{7}}, false, partition,
            1};
    }
    return !((struct bench *)context)->is_down || failure_set(failure, "no broker answers");
}

static bool configs(void *context, const struct address *address, enum config_owner owner,
                    struct config_view *views, size_t count, struct arena *arena,
                    struct failure *failure)
{
    (void)address, (void)owner, (void)count, (void)failure;
    struct bench *b = context;
    long long retention_ms = atomic_fetch_sub(&b->stale_responses, 1) > 0 ? 1 : b->retention_ms;
    views->values = arena_array(arena, 1, sizeof *views->values);
    views->values[0] = (struct config_value){slice_of("retention.ms"),
                                             slice_of(arena_format(arena, "%lld", retention_ms)),
                                             .source = SOURCE_TOPIC};
    views->value_count = 1;
    return true;
}

static bool metadata_offset(void *context, int64_t *offset, struct failure *failure)
{
    (void)context, (void)failure;
    *offset = -1;
    return true;
}

static void start(struct bench *b)
{
    b->ledger = ledger_new(&b->env, fake_client_of(&b->client));
    ledger_start(b->ledger);
}

static void stop(struct bench *b)
{
    ledger_stop(b->ledger);
    ledger_free(b->ledger);
}

static int setup(void **state)
{
    int result = scratch_setup(state);
    struct bench *b = mem_alloc(sizeof *b);
    b->settings = *state;
    b->log_fd = open(scratch_path(b->settings, "log"), O_WRONLY | O_CREAT, S_IRWXU);
    b->env = (struct context){.log = log_new(b->log_fd),
                              .metrics = metrics_new(),
                              .settings = settings_source_new(settings_retain(b->settings))};
    b->client = (struct fake_client){b, describe, .describe_configs = configs,
                                     .metadata_offset = metadata_offset};
    b->mailbox = mailbox_new();
    b->retention_ms = 1;
    start(b);
    *state = b;
    return result;
}

static int teardown(void **state)
{
    struct bench *b = *state;
    stop(b);
    mailbox_free(b->mailbox);
    settings_source_free(b->env.settings);
    metrics_free(b->env.metrics);
    log_free(b->env.log);
    close(b->log_fd);
    *state = b->settings;
    free(b);
    return scratch_teardown(state);
}

static void on_back(struct task *task)
{
    CONTAINER_OF(task, struct call, change_txn.task)->is_back = true;
}

static bool await(struct call *c)
{
    while (!c->is_back) {
        assert_int_not_equal(mailbox_wait(c->change_txn.mailbox, PATIENCE_MS), 0);
    }
    c->is_back = false;
    return c->change_txn.ok;
}

static void begin(struct bench *b, struct call *c)
{
    static const char *const topics[] = {"t", "absent", "no such/name", "t"};
    *c = (struct call){.change_txn = {.mailbox = b->mailbox,
                                      .resume = on_back,
                                      .topics = topics,
                                      .topic_count = COUNT_OF(topics),
                                      .actor = {"", "", ""}}};
    ledger_open(b->ledger, &c->change_txn);
}

static bool open_txn(struct bench *b, struct call *c)
{
    begin(b, c);
    return await(c);
}

static void close_txn(struct bench *b, struct call *c)
{
    ledger_close(b->ledger, &c->change_txn);
    await(c);
    arena_fini(&c->change_txn.arena);
}

static bool reserve(struct bench *b, struct call *c, const struct approval_use *uses, size_t count)
{
    c->change_txn.uses = uses;
    c->change_txn.use_count = count;
    ledger_reserve(b->ledger, &c->change_txn);
    return await(c);
}

static json_t *ask(struct bench *b, enum ledger_command_kind kind, json_t *request)
{
    struct command command = {.request = request, .peer = "127.0.0.1"};
    struct completion finished;
    command_prepare_wait(&command, &finished);
    ledger_command_submit(b->ledger, kind, &command);
    command_wait(&command);
    json_decref(request);
    assert_non_null(command.response);
    return command.response;
}

static const char *approve(struct bench *b)
{
    json_t *permit = ask(b, LEDGER_COMMAND_APPROVE,
                         json_pack("{s:s,s:s,s:s,s:s}", "action", "delete-records", "kind", "topic",
                                   "resource", "t", "reason", "r"));
    const char *id = arena_string(&b->settings->arena, slice_of(field_text(permit, "permit")));
    json_decref(permit);
    return id;
}

static size_t usable_approvals(struct bench *b)
{
    json_t *permits = ask(b, LEDGER_COMMAND_PERMITS, json_object());
    size_t count = json_array_size(json_object_get(permits, "approvals"));
    json_decref(permits);
    return count;
}

/* The store and its log as a crash would leave them at this moment. */
static void copy_store(struct bench *b, const char *from, const char *to)
{
    static const char *const suffixes[] = {"", "-wal"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        struct arena *arena = &b->settings->arena;
        struct failure failure;
        struct buffer bytes = {0};
        assert_true(
            file_read(scratch_path(b->settings, arena_format(arena, "%s%s", from, suffixes[i])),
                      SIZE_MAX, &bytes, &failure));
        assert_true(
            file_replace(scratch_path(b->settings, arena_format(arena, "%s%s", to, suffixes[i])),
                         buffer_slice(&bytes), &failure));
        buffer_fini(&bytes);
    }
}

static int64_t retention_in(const struct view *view)
{
    assert_int_equal(view->topic_count, 1);
    return config_get(&view->topics[0].config, SETTING_RETENTION_MS);
}

static void the_next_transaction_waits_and_sees_the_change_past_a_lagging_broker(void **state)
{
    struct bench *b = *state;
    struct call first;
    struct call second;
    assert_true(open_txn(b, &first));
    begin(b, &second);
    assert_int_equal(usable_approvals(b), 0); /* the command thread is free meanwhile */
    assert_false(second.is_back);

    struct config_edit edit = {slice_of("retention.ms"), slice_of("30"), EDIT_SET};
    struct change change = {
        CHANGE_EDIT_CONFIG, {RESOURCE_TOPIC, "t"}, .edits = &edit, .edit_count = 1};
    first.change_txn.outcomes =
        &(struct change_outcome){&change, &(struct verdict){0}, .result = RESULT_DONE};
    first.change_txn.change_outcome_count = 1;
    b->retention_ms = 30;
    b->stale_responses = 1;
    close_txn(b, &first);

    assert_true(await(&second));
    assert_int_equal(retention_in(&second.change_txn.recorded), 30);
    assert_int_equal(retention_in(&second.change_txn.live), 30);
    close_txn(b, &second);
}

static void an_approval_is_spent_for_good_if_holdfast_dies_after_reserving_it(void **state)
{
    struct bench *b = *state;
    struct call c;
    struct approval_use use = {approve(b), NO_PARTITION};
    assert_true(open_txn(b, &c));
    assert_true(reserve(b, &c, &use, 1));
    copy_store(b, "store.db", "crashed");

    c.change_txn.returns = &use;
    c.change_txn.return_count = 1;
    close_txn(b, &c);
    assert_int_equal(usable_approvals(b), 1);

    stop(b);
    copy_store(b, "crashed", "store.db");
    start(b);
    assert_int_equal(usable_approvals(b), 0);
    json_t *audit = ask(b, LEDGER_COMMAND_AUDIT, json_pack("{s:s}", "verdict", "approval-spent"));
    assert_int_equal(json_array_size(json_object_get(audit, "lines")), 1);
    json_decref(audit);
}

static void a_reservation_is_all_or_nothing_and_by_partition(void **state)
{
    struct bench *b = *state;
    struct call c;
    const char *id = approve(b);
    assert_true(open_txn(b, &c));
    assert_false(reserve(b, &c, (struct approval_use[]){{id, 0}, {"revoked", 0}}, 2));
    assert_true(reserve(b, &c, (struct approval_use[]){{id, 0}, {id, 1}}, 2));
    assert_false(reserve(b, &c, (struct approval_use[]){{id, 1}}, 1));
    c.change_txn.returns = &(struct approval_use){id, 0};
    c.change_txn.return_count = 1;
    close_txn(b, &c);

    assert_true(open_txn(b, &c));
    assert_int_equal(c.change_txn.approvals[0].spent_count, 1);
    assert_int_equal(c.change_txn.approvals[0].spent_partitions[0], 1);
    close_txn(b, &c);
}

static void a_reservation_that_the_store_does_not_take_fails_and_spends_nothing(void **state)
{
    struct bench *b = *state;
    struct call c;
    struct approval_use use = {approve(b), NO_PARTITION};
    json_decref(ask(b, LEDGER_COMMAND_TOPICS, json_pack("{s:b}", "fresh", true)));
    assert_true(open_txn(b, &c));
    struct failure failure;
    assert_true(file_replace(scratch_path(b->settings, "store.db-wal"), slice_of(""), &failure));
    assert_true(file_replace(scratch_path(b->settings, "store.db"),
                             slice_of("not a database, by any means"), &failure));
    assert_false(reserve(b, &c, &use, 1));
    assert_contains(c.change_txn.failure.cause, "store.db");
    close_txn(b, &c);
    assert_int_equal(usable_approvals(b), 1);
}

static void what_either_history_spent_stays_spent(void **state)
{
    (void)state;
    struct failure failure;
    json_t *array = json_pack("[{s:s},{s:s}]", "permit", "whole", "permit", "parts");
    struct permit_list stored = permits_from_json(array);
    struct permit_list known = permits_copy(&stored);
    struct approval_returns returns = {0};
    struct approval_use whole = {"whole", NO_PARTITION};
    assert_true(approval_spend(&known, whole, 1, &failure));
    approval_returns_add(&returns, whole, 1);
    assert_true(approval_returns_apply(&returns, &known));
    assert_true(approval_spend(&stored, whole, 2, &failure));
    assert_true(approval_spend(&known, (struct approval_use){"parts", 0}, 3, &failure));
    assert_true(approval_spend(&stored, (struct approval_use){"parts", 1}, 4, &failure));

    permits_merge(&stored, &known, true);
    assert_false(approval_returns_apply(&returns, &stored));
    assert_false(approval_spend(&stored, whole, 5, &failure));
    for (int32_t i = 0; i < 3; i++) {
        assert_int_equal(approval_spend(&stored, (struct approval_use){"parts", i}, 5, &failure),
                         i == 2);
    }

    /* The store shows a spending only after its change has been given up. */
    approval_returns_add(&returns, (struct approval_use){"parts", 1}, 4);
    assert_true(approval_returns_apply(&returns, &stored));
    assert_true(approval_spend(&stored, (struct approval_use){"parts", 1}, 6, &failure));
    assert_false(approval_returns_apply(&returns, &stored));
    approval_returns_fini(&returns);
    permits_fini(&known);
    permits_fini(&stored);
    json_decref(array);
}

static void stored_permits_are_written_back_as_they_were(void **state)
{
    (void)state;
    static const char stored[] =
        "[{\"permit\":\"a\",\"reason\":\"r\",\"expires\":\"e\",\"expires_ms\":9,"
        "\"action\":\"delete-records\",\"kind\":\"topic\",\"resource\":\"t\",\"operator\":\"o\","
        "\"granted\":\"g\",\"spenders\":{\"2\":7},\"spent_partitions\":[2],\"revoked\":true},"
        "{\"permit\":\"b\",\"expires_ms\":9,\"id\":\"i\",\"text\":\"x\",\"spenders\":{\"-1\":8},"
        "\"spent\":true},"
        "{\"permit\":\"c\",\"expires_ms\":9,\"match\":\"*\",\"actions\":[\"delete-records\"],"
        "\"instance\":\"n\",\"later\":1},"
        "{\"permit\":\"d\",\"expires_ms\":9,\"match\":\"*\","
        "\"actions\":[\"delete-records\",\"later\"]}]";
    json_t *array = json_loads(stored, 0, NULL);
    struct permit_list list = permits_from_json(array);
    json_t *again = permits_to_json(&list);
    char *text = field_encode(again);
    assert_string_equal(text, stored);
    assert_int_equal(list.items[3].actions, 0);
    free(text);
    json_decref(again);
    permits_fini(&list);
    json_decref(array);
}

static void a_failed_open_names_its_cause_and_holds_no_lock(void **state)
{
    struct bench *b = *state;
    struct call failed;
    struct call next;
    b->is_down = true;
    assert_false(open_txn(b, &failed));
    assert_contains(failed.change_txn.failure.cause, "no broker answers");
    b->is_down = false;
    assert_true(open_txn(b, &next));
    close_txn(b, &failed);
    close_txn(b, &next);
}

static void every_step_comes_back_after_the_stop_and_before_the_start(void **state)
{
    struct bench *b = *state;
    struct call holder;
    struct call waiter;
    assert_true(open_txn(b, &holder));
    begin(b, &waiter);
    ledger_stop(b->ledger);
    assert_false(await(&waiter));
    assert_false(reserve(b, &holder, NULL, 0));
    close_txn(b, &waiter);
    close_txn(b, &holder);
    ledger_free(b->ledger);

    b->ledger = ledger_new(&b->env, fake_client_of(&b->client));
    assert_false(open_txn(b, &waiter));
    assert_contains(waiter.change_txn.failure.cause, "try again");
    close_txn(b, &waiter);
}

static void an_override_outlives_a_restart_and_a_torn_line_but_not_its_revocation(void **state)
{
    struct bench *b = *state;
    json_t *permits[2];
    for (size_t i = 0; i < COUNT_OF(permits); i++) {
        int fd = open(scratch_path(b->settings, "overrides.log"), O_WRONLY | O_APPEND);
        assert_true(file_write_all(fd, slice_of("{\"seq\":1,\"verd")));
        close(fd);
        permits[i] = ask(
            b, LEDGER_COMMAND_OVERRIDE,
            json_pack("{s:s,s:[s],s:s}", "match", "*", "actions", "delete-topic", "reason", "r"));
    }
    json_decref(ask(b, LEDGER_COMMAND_REVOKE, permits[0]));
    stop(b);
    assert_int_equal(unlink(scratch_path(b->settings, "store.db")), 0);
    start(b);

    struct override *overrides = NULL;
    assert_int_equal(ledger_overrides(b->ledger, &b->settings->arena, &overrides), 1);
    assert_string_equal(overrides[0].id, field_text(permits[1], "permit"));
    json_decref(permits[1]);
}

static void a_prune_is_not_confirmed_while_the_cluster_is_in_doubt(void **state)
{
    struct bench *b = *state;
    ledger_set_gate(b->ledger, &(struct gate_restrictions){.is_cluster_in_doubt = true});
    json_decref(ask(b, LEDGER_COMMAND_IMPORT,
                    json_pack("{s:{s:i,s:[{s:s,s:b,s:i,s:i}]}}", "ledger", "format", 2, "topics",
                              "name", "old", "gone", true, "partitions", 1, "replicas", 1)));

    json_t *prune = json_pack("{s:b,s:{s:i,s:[]}}", "prune", true, "ledger", "format", 2, "topics");
    struct command command = {.request = prune, .peer = "127.0.0.1"};
    struct completion finished;
    command_prepare_wait(&command, &finished);
    ledger_command_submit(b->ledger, LEDGER_COMMAND_IMPORT, &command);
    command_wait(&command);
    assert_int_equal(command.status, COMMAND_UNAVAILABLE);
    assert_contains(command.failure.cause, "run it again to finish pruning");

    ledger_set_gate(b->ledger, &(struct gate_restrictions){0});
    json_decref(ask(b, LEDGER_COMMAND_IMPORT, prune));
}

int main(void)
{
#define CASE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stored_permits_are_written_back_as_they_were),
        CASE(the_next_transaction_waits_and_sees_the_change_past_a_lagging_broker),
        CASE(an_approval_is_spent_for_good_if_holdfast_dies_after_reserving_it),
        CASE(a_reservation_is_all_or_nothing_and_by_partition),
        CASE(a_reservation_that_the_store_does_not_take_fails_and_spends_nothing),
        cmocka_unit_test(what_either_history_spent_stays_spent),
        CASE(a_failed_open_names_its_cause_and_holds_no_lock),
        CASE(every_step_comes_back_after_the_stop_and_before_the_start),
        CASE(an_override_outlives_a_restart_and_a_torn_line_but_not_its_revocation),
        CASE(a_prune_is_not_confirmed_while_the_cluster_is_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
