/* client_internal: what the files of the client and the cluster monitor share. */
#pragma once

#include "shadow/client/broker_pool.h"
#include "shadow/client/client.h"

enum {
    CLIENT_TIMEOUT_MS = 10 * 1000,
    CLIENT_OFFSETS_TIMEOUT_MS = 5 * 1000,
};

struct client {
    struct settings_source *settings;
    struct logins *logins;
    struct broker_pool *pool;
    int stop_fd;
};

/* Waits 100 ms. False if too little time is left for another try, or the call is cancelled. */
bool client_pause_before_retry(const struct call_ctx *ctx);
