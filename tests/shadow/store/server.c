#include "tests/shadow/store/server.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/format.h"
#include "tests/shadow/store/scratch.h"
#include "tests/support/unit.h"

enum {
    PATIENCE_MS = 60 * 1000
};

static uint16_t free_port(void)
{
    struct sockaddr_in at = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof at;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&at, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&at, &size), 0);
    close(fd);
    return ntohs(at.sin_port);
}

static redisReply *ask(const struct settings *settings, const char *const *args,
                       struct failure *failure)
{
    const struct store_settings plain = {.timeout_ms = PATIENCE_MS};
    struct redis_conn *conn =
        redis_conn_open(&plain, NULL, settings->store.redis.addresses, PEER_REDIS, failure);
    redisReply *reply = conn != NULL ? redis_conn_command(conn, args, failure) : NULL;
    redis_conn_close(conn);
    return reply;
}

static void start(struct settings *settings)
{
    const char *chosen = getenv("TEST_REDIS_SERVER");
    const char *program = chosen != NULL ? chosen : "redis-server";
    const char *port = arena_format(&settings->arena, "%u", settings->store.redis.addresses->port);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execlp(program, program, "--bind", "127.0.0.1", "--port", port, "--dir",
               settings->state_dir, "--logfile", "log", "--save", "", "--appendonly", "yes",
               "--appendfsync", "always", NULL);
        _exit(EXIT_FAILURE);
    }
    struct failure failure;
    redisReply *reply = NULL;
    uint64_t deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    while ((reply = ask(settings, REDIS_ARGS("DBSIZE"), &failure)) == NULL) {
        if (waitpid(child, NULL, WNOHANG) != 0 || clock_monotonic_ms() > deadline_ms) {
            fail_msg("%s did not start: %s", program, failure.cause);
        }
        usleep(2000);
    }
    freeReplyObject(reply);
}

static void kill_server(struct settings *settings)
{
    const char *line = strstr(SERVER_RUN(settings, "INFO", "server"), "process_id:");
    pid_t pid = (pid_t)strtol(line + strlen("process_id:"), NULL, 10);
    assert_int_equal(waitpid(pid, NULL, WNOHANG), 0); /* it is our child */
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

int server_setup(void **state)
{
    int result = scratch_setup(state);
    struct settings *settings = *state;
    settings->store = (struct store_settings){
        .redis = {.addresses = {{"127.0.0.1", free_port()}}, .address_count = 1},
        .prefix = "hf",
        .timeout_ms = PATIENCE_MS,
    };
    start(settings);
    return result;
}

int server_teardown(void **state)
{
    kill_server(*state);
    return scratch_teardown(state);
}

void server_restart(struct settings *settings)
{
    kill_server(settings);
    start(settings);
}

const char *server_run(struct settings *settings, const char *const *args)
{
    struct failure failure;
    redisReply *reply = ask(settings, args, &failure);
    if (reply == NULL) {
        fail_msg("%s: %s", args[0], failure.cause);
        return "";
    }
    struct buffer text = {0};
    if (reply->type == REDIS_REPLY_INTEGER) {
        buffer_format(&text, "%lld", reply->integer);
    }
    buffer_append(&text, (struct slice){(const uint8_t *)reply->str, reply->len});
    for (size_t i = 0; i < reply->elements; i++) {
        buffer_format(&text, "%.*s ", SLICE_ARGS(redis_text(reply, i)));
    }
    const char *kept = arena_string(&settings->arena, buffer_slice(&text));
    buffer_fini(&text);
    freeReplyObject(reply);
    return kept;
}
