/* What a handler sees, and answers that come late. integration/cli has the token and the limits. */
#include "proxy/admin/admin.h"

#include <arpa/inet.h>
#include <event2/http.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json.h"
#include "proxy/admin/routes.h"
#include "tests/shadow/store/scratch.h"
#include "tests/support/unit.h"

struct rig {
    struct context env;
    struct loop loop;
    struct admin *admin;
    int listener;
    struct sockaddr_in address;
    struct admin_request *held;
    struct services services;
};

static void hold(const struct services *services, struct admin_request *request)
{
    CONTAINER_OF(services, struct rig, services)->held = request;
}

static void rig_init(struct rig *rig, const struct settings *settings)
{
    static const struct admin_route routes[] = {
        {ADMIN_GET, "/api/v1/topics", hold, .role = ROLE_VIEWER}, {0}};
    *rig = (struct rig){
        .env = {.log = log_new(-1),
                .metrics = metrics_new(),
                .settings = settings_source_new(settings_retain(settings))},
        .listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0),
        .address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)},
    };
    socklen_t size = sizeof rig->address;
    assert_int_equal(bind(rig->listener, (struct sockaddr *)&rig->address, size), 0);
    assert_int_equal(getsockname(rig->listener, (struct sockaddr *)&rig->address, &size), 0);
    assert_int_equal(listen(rig->listener, SOMAXCONN), 0);
    struct failure failure;
    loop_init(&rig->loop);
    rig->admin = admin_new(&rig->env, &rig->loop, routes, &rig->services);
    assert_true(admin_start(rig->admin, rig->listener, &failure));
}

static void rig_fini(struct rig *rig)
{
    admin_free(rig->admin);
    close(rig->listener);
    loop_fini(&rig->loop);
    settings_source_free(rig->env.settings);
    metrics_free(rig->env.metrics);
    log_free(rig->env.log);
}

static int connect_to(const struct rig *rig)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&rig->address, sizeof rig->address), 0);
    return fd;
}

/* Returns once the handler has the request. */
static int ask(struct rig *rig)
{
    int fd = connect_to(rig);
    assert_true(
        file_write_all(fd, slice_of("GET /api/v1/topics?match=a%26b%0A%FF HTTP/1.1\r\n\r\n")));
    for (rig->held = NULL; rig->held == NULL;) {
        event_base_loop(rig->loop.base, EVLOOP_ONCE);
    }
    return fd;
}

static void *response(void *context)
{
    struct admin_request *request = context;
    const char *match = evhttp_find_header(&request->query, "match");
    command_finish(&request->command, json_pack("[o]", json_text(slice_of(match))));
    return NULL;
}

static void assert_response(struct rig *rig, int fd, const char *part)
{
    char text[1024] = "";
    while (recv(fd, text, sizeof text - 1, MSG_DONTWAIT) < 0) {
        event_base_loop(rig->loop.base, EVLOOP_ONCE);
    }
    assert_contains(text, part);
    close(fd);
}

static void another_thread_answers_after_a_crowd_came_and_accepting_stopped(void **state)
{
    struct rig rig;
    rig_init(&rig, *state);
    int fd = ask(&rig);
    int crowd[200];
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        crowd[i] = connect_to(&rig);
        event_base_loop(rig.loop.base, EVLOOP_NONBLOCK);
    }
    assert_int_equal(recv(crowd[0], &(char){0}, 1, MSG_DONTWAIT), 0);
    admin_stop_accepting(rig.admin);

    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, response, rig.held), 0);
    assert_response(&rig, fd, "[\"a&b\\n\xef\xbf\xbd\"]");
    pthread_join(thread, NULL);
    rig_fini(&rig);
    for (size_t i = 0; i < COUNT_OF(crowd); i++) {
        close(crowd[i]);
    }
}

static void an_answer_may_find_its_peer_gone_or_the_loop_stopped(void **state)
{
    struct rig rig;
    rig_init(&rig, *state);
    close(ask(&rig));
    event_base_loop(rig.loop.base, EVLOOP_NONBLOCK);
    response(rig.held);

    int fd = ask(&rig);
    rig.held->command.done(&rig.held->command); /* a success that has no JSON */
    assert_response(&rig, fd, "HTTP/1.1 500");

    close(ask(&rig));
    response(rig.held);
    rig_fini(&rig);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(
            another_thread_answers_after_a_crowd_came_and_accepting_stopped, scratch_setup,
            scratch_teardown),
        cmocka_unit_test_setup_teardown(an_answer_may_find_its_peer_gone_or_the_loop_stopped,
                                        scratch_setup, scratch_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
