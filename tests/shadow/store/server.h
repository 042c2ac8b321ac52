/* server: a cmocka fixture with a Redis of its own. TEST_REDIS_SERVER names another program. */
#pragma once

#include "shadow/store/redis_conn.h"

/* The state is as scratch.h's, with a store in that Redis. */
int server_setup(void **state);
int server_teardown(void **state);

/* Kills Redis, and starts it again on the files that it left. */
void server_restart(struct settings *settings);

/* Runs a command that must work, as the default user. The answer lives as long as the settings: a
 * text, a number in digits, or an array's items with a namespace after each. */
const char *server_run(struct settings *settings, const char *const *args);
#define SERVER_RUN(settings, ...) server_run(settings, REDIS_ARGS(__VA_ARGS__))
