/* The gate's commands and its restart check, with a real ledger and store and a fake cluster. */
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "proxy/gate/commands.h"
#include "proxy/gate/outage_detector.h"
#include "proxy/gate/restart_check.h"
#include "proxy/gate/target_cluster.h"
#include "tests/shadow/store/scratch.h"
#include "tests/support/fake_client.h"
#include "tests/support/unit.h"

enum {
    PATIENCE_MS = 60 * 1000,
};

/* One broker, with one partition of each topic. The group "app" reads "orders". */
static const char *const topic_names[] = {"__consumer_offsets", "orders"};

struct rig {
    struct settings *settings;
    int log_fd;
    struct context env;
    struct fake_client client;
    struct ledger *ledger;
    struct gate *gate;
    struct restart_check *restart_check;
    struct gate_commands *commands;
    struct mailbox *mailbox;
    struct command last; /* its response lasts until the next command */

    const char *_Atomic cluster_id;
    _Atomic int64_t end_offset; /* of each log */
    _Atomic int64_t committed;
    atomic_bool is_down;
};

static bool describe_topics(void *context, const char *const *topics, size_t count,
                            struct arena *arena, struct cluster_view *view, struct failure *failure)
{
    static int32_t node_id = 1;
    static struct address address;
    static struct partition_view partition = {1, 0, 1, 1, &address};
    struct rig *r = context;
    count = topics != NULL ? count : COUNT_OF(topic_names);
    topics = topics != NULL ? topics : topic_names;
    *view = (struct cluster_view){
        r->cluster_id, &node_id, &address, 1, arena_array(arena, count, sizeof *view->topics),
        count};
    for (size_t i = 0; i < count; i++) {
        view->topics[i] = (struct topic_view){.name = arena_string(arena, slice_of(topics[i])),
                                              .presence = TOPIC_ABSENT};
        for (size_t k = 0; k < COUNT_OF(topic_names); k++) {
            if (strcmp(topics[i], topic_names[k]) == 0) {
                view->topics[i] = (struct topic_view){
                    topic_names[k], TOPIC_PRESENT, {{(uint8_t)(k + 7)}}, k == 0, &partition, 1};
            }
        }
    }
    return !r->is_down || failure_set(failure, "no broker responds");
}

static bool describe_configs(void *context, const struct address *address, enum config_owner owner,
                             struct config_view *views, size_t count, struct arena *arena,
                             struct failure *failure)
{
    (void)context, (void)address, (void)owner, (void)failure;
    for (size_t i = 0; i < count; i++) {
        views[i].values = arena_array(arena, 1, sizeof *views[i].values);
        views[i].values[0] = (struct config_value){slice_of("min.insync.replicas"), slice_of("1"),
                                                   .source = SOURCE_BUILT_IN};
        views[i].value_count = 1;
    }
    return true;
}

static bool metadata_offset(void *context, int64_t *offset, struct failure *failure)
{
    (void)context, (void)failure;
    *offset = -1;
    return true;
}

static bool log_offsets(void *context, const struct address *leader, struct log_offsets *logs,
                        size_t count, struct failure *failure)
{
    (void)leader, (void)failure;
    for (size_t i = 0; i < count; i++) {
        logs[i].start_offset = 0;
        logs[i].end_offset = ((struct rig *)context)->end_offset;
    }
    return true;
}

static bool commit_offsets(void *context, struct committed_offsets *offsets,
                           struct failure *failure)
{
    (void)failure;
    ((struct rig *)context)->committed = offsets->items[0].offset;
    return true;
}

/* The linker takes the next functions in place of list_groups.c and outage_detector.c, which need a
 * broker's socket. */

static struct rig *rig_of(const struct context *env)
{
    return CONTAINER_OF((struct context *)env, struct rig, env);
}

bool target_cluster_read_groups(const struct target_cluster *target, const struct address *broker,
                                target_cluster_group_fn *visit, void *context, struct arena *arena,
                                struct failure *failure)
{
    (void)broker, (void)failure;
    struct group_position *position = arena_array(arena, 1, sizeof *position);
    *position = (struct group_position){"orders", 0, .offset = rig_of(target->home)->committed};
    visit(context,
          &(struct group_facts){.name = "app", .positions = position, .position_count = 1});
    return true;
}

struct outage_detector *outage_detector_new(const struct context *env, const struct client *client,
                                            int stop_fd)
{
    (void)client, (void)stop_fd;
    return (struct outage_detector *)rig_of(env);
}

void outage_detector_free(struct outage_detector *c)
{
    (void)c;
}

bool outage_detector_begin(struct outage_detector *c, struct failure *failure)
{
    return outage_detector_saw_none(c, NULL) || failure_set(failure, "no broker responds");
}

bool outage_detector_saw_none(struct outage_detector *c, const struct settings *settings)
{
    (void)settings;
    return !((struct rig *)c)->is_down;
}

void outage_detector_maintain(struct outage_detector *c)
{
    (void)c;
}

void outage_detector_wait(struct outage_detector *c, int fd, int timeout_ms)
{
    (void)c;
    (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout_ms);
}

static void on_gate_change(void *context, bool has_closed)
{
    (void)context, (void)has_closed;
}

static void start(struct rig *r)
{
    const struct client *client = fake_client_of(&r->client);
    r->ledger = ledger_new(&r->env, client);
    r->gate = gate_new(&r->env, r->ledger, on_gate_change, NULL);
    r->restart_check = restart_check_new(&r->env, client, r->gate);
    r->commands = gate_commands_new(&r->env, client, r->gate, r->ledger, NULL);
    gate_start(r->gate);
    restart_check_start(r->restart_check);
    ledger_start(r->ledger);
    gate_commands_start(r->commands);
}

static void stop(struct rig *r)
{
    gate_commands_stop(r->commands);
    restart_check_stop(r->restart_check);
    ledger_stop(r->ledger);
    gate_stop(r->gate);
    gate_commands_free(r->commands);
    restart_check_free(r->restart_check);
    gate_free(r->gate);
    ledger_free(r->ledger);
}

static void on_let_in(struct task *task)
{
    (void)task;
}

/* Waits as a new connection does. */
static void await_restart_check(struct rig *r)
{
    struct check_wait wait = {.mailbox = r->mailbox, .resume = on_let_in};
    if (restart_check_await(r->restart_check, r->settings, &wait)) {
        assert_int_equal(mailbox_wait(r->mailbox, PATIENCE_MS), 1);
    }
}

/* Connections may go on a moment before the doubt ends. */
static void await_end_of_doubt(struct rig *r)
{
    uint64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    while (gate_posture(r->gate).is_in_doubt) {
        assert_true(clock_monotonic_ms() < deadline_ms);
        mailbox_wait(r->mailbox, 1);
    }
}

static int setup(void **state)
{
    int result = scratch_setup(state);
    struct rig *r = mem_alloc(sizeof *r);
    r->settings = *state;
    r->log_fd = open(scratch_path(r->settings, "log"), O_WRONLY | O_CREAT, S_IRWXU);
    r->env = (struct context){.log = log_new(r->log_fd),
                              .metrics = metrics_new(),
                              .settings = settings_source_new(settings_retain(r->settings))};
    r->client = (struct fake_client){r,
                                     describe_topics,
                                     .describe_configs = describe_configs,
                                     .metadata_offset = metadata_offset,
                                     .log_offsets = log_offsets,
                                     .commit_offsets = commit_offsets};
    r->mailbox = mailbox_new();
    r->cluster_id = "one";
    r->end_offset = 100;
    r->committed = 90;
    start(r);
    ledger_rescan(r->ledger);
    *state = r;
    return result;
}

static int teardown(void **state)
{
    struct rig *r = *state;
    stop(r);
    json_decref(r->last.response);
    mailbox_free(r->mailbox);
    settings_source_free(r->env.settings);
    metrics_free(r->env.metrics);
    log_free(r->env.log);
    close(r->log_fd);
    *state = r->settings;
    free(r);
    return scratch_teardown(state);
}

static enum command_status run(struct rig *r, enum gate_command_kind kind, json_t *request)
{
    json_decref(r->last.response);
    r->last = (struct command){.request = request, .peer = "127.0.0.1"};
    field_set_word(request, "reason", "a test");
    struct completion finished;
    command_prepare_wait(&r->last, &finished);
    gate_commands_submit(r->commands, kind, &r->last);
    command_wait(&r->last);
    json_decref(request);
    return r->last.status;
}

static enum command_status open_to(struct rig *r, const char *stage)
{
    return run(r, GATE_COMMAND_OPEN, json_pack("{s:s}", "stage", stage));
}

static bool check_passes(struct rig *r)
{
    assert_int_equal(run(r, GATE_COMMAND_CHECK, json_object()), COMMAND_OK);
    return field_flag(r->last.response, "passed");
}

static void assert_status_says(struct rig *r, const char *part)
{
    json_t *status = gate_status(r->gate);
    char *text = field_encode(status);
    if (strstr(text, part) == NULL) {
        fail_msg("no \"%s\" in %s", part, text);
    }
    free(text);
    json_decref(status);
}

static void come_back_from_an_older_copy(struct rig *r)
{
    stop(r);
    r->end_offset = 40;
    start(r);
    await_restart_check(r);
}

static void a_restart_before_an_unchanged_cluster_holds_nothing(void **state)
{
    struct rig *r = *state;
    stop(r);
    start(r);
    await_restart_check(r);
    assert_int_equal(gate_posture(r->gate).stage, GATE_OPEN);
    await_end_of_doubt(r);
    assert_true(check_passes(r));
}

static void a_hold_outlasts_a_restart_and_each_stage_lets_in_more(void **state)
{
    struct rig *r = *state;
    assert_int_equal(run(r, GATE_COMMAND_HOLD, json_object()), COMMAND_OK);
    stop(r);
    start(r);
    assert_int_equal(gate_posture(r->gate).stage, GATE_HELD);

    assert_int_equal(open_to(r, "consumers"), COMMAND_OK);
    assert_true(gate_holds_group(r->gate, slice_of("app")));
    json_t *skip = json_pack("{s:s,s:s}", "group", "a*", "decision", "skip");
    assert_int_equal(run(r, GATE_COMMAND_DECIDE, skip), COMMAND_OK);
    assert_int_equal(r->committed, 100);
    assert_false(gate_holds_group(r->gate, slice_of("app")));
    assert_true(gate_holds_group(r->gate, slice_of("another")));

    assert_int_equal(open_to(r, "all"), COMMAND_OK);
    assert_false(gate_holds_group(r->gate, slice_of("another")));
    assert_int_equal(open_to(r, "consumers"), COMMAND_CONFLICT);
}

static void the_cluster_is_in_doubt_until_the_restart_check_has_reached_it(void **state)
{
    struct rig *r = *state;
    stop(r);
    r->is_down = true;
    r->end_offset = 40;
    start(r);
    assert_true(gate_posture(r->gate).is_in_doubt);
    assert_int_equal(gate_posture(r->gate).stage, GATE_OPEN);

    r->is_down = false;
    await_restart_check(r);
    assert_int_equal(gate_posture(r->gate).stage, GATE_HELD);
    await_end_of_doubt(r);
}

static void a_shorter_log_keeps_the_gate_closed_until_it_is_adopted(void **state)
{
    struct rig *r = *state;
    come_back_from_an_older_copy(r);
    assert_status_says(r, "orders-0 ends at 40, and ended at 100");
    assert_false(check_passes(r));
    assert_null(json_object_get(r->last.response, "next"));
    assert_int_equal(open_to(r, "consumers"), COMMAND_CONFLICT);

    assert_int_equal(run(r, GATE_COMMAND_ADOPT, json_object()), COMMAND_OK);
    assert_int_equal(field_number(r->last.response, "lost_records"), 60); /* of orders alone */
    assert_int_equal(gate_posture(r->gate).stage, GATE_HELD);
    assert_int_equal(open_to(r, "all"), COMMAND_OK);
    assert_int_equal(r->committed, 40); /* or the group would skip the next 50 records */
    assert_true(check_passes(r));
}

static void after_an_adoption_the_next_step_is_to_open_until_a_new_hold(void **state)
{
    struct rig *r = *state;
    come_back_from_an_older_copy(r);
    assert_status_says(r, "Next, run `holdfast gate check`");
    assert_int_equal(run(r, GATE_COMMAND_ADOPT, json_object()), COMMAND_OK);
    stop(r);
    start(r);
    assert_status_says(r, "Next, run `holdfast gate open consumers`");
    assert_false(check_passes(r)); /* the group is still past the end */
    assert_string_equal(field_text(r->last.response, "next"), "run `holdfast gate open consumers`");

    assert_int_equal(run(r, GATE_COMMAND_HOLD, json_object()), COMMAND_OK);
    assert_status_says(r, "Next, run `holdfast gate check`");
}

static void another_cluster_closes_the_gate_until_it_is_adopted(void **state)
{
    struct rig *r = *state;
    r->cluster_id = "two";
    gate_see_cluster(r->gate, slice_of("two"));
    assert_status_says(r, "the cluster's id is two and was one");
    assert_int_equal(open_to(r, "all"), COMMAND_CONFLICT);
    assert_int_equal(run(r, GATE_COMMAND_ADOPT, json_object()), COMMAND_OK);
    assert_int_equal(open_to(r, "all"), COMMAND_OK);
    gate_see_cluster(r->gate, slice_of("two"));
    assert_int_equal(gate_posture(r->gate).stage, GATE_OPEN);
}

#define CASE(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(a_restart_before_an_unchanged_cluster_holds_nothing),
        CASE(a_hold_outlasts_a_restart_and_each_stage_lets_in_more),
        CASE(the_cluster_is_in_doubt_until_the_restart_check_has_reached_it),
        CASE(a_shorter_log_keeps_the_gate_closed_until_it_is_adopted),
        CASE(after_an_adoption_the_next_step_is_to_open_until_a_new_hold),
        CASE(another_cluster_closes_the_gate_until_it_is_adopted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
