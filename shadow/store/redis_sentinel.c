#include "shadow/store/redis_sentinel.h"

#include "shadow/store/redis_conn.h"

struct opinion {
    struct address master;
    int64_t epoch;
};

/* During a failover SENTINEL MASTER gives the new epoch with the old address. The second question
 * gives an address that is at least as new as the epoch. */
static bool ask_one(struct redis_conn *conn, const char *name, struct opinion *opinion,
                    struct failure *failure)
{
    redisReply *state = redis_conn_command(conn, REDIS_ARGS("SENTINEL", "MASTER", name), failure);
    if (state == NULL) {
        return false;
    }
    redisReply *place =
        redis_conn_command(conn, REDIS_ARGS("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name), failure);
    int64_t port = 0;
    bool ok =
        place != NULL && ((slice_to_int64(redis_field(state, "config-epoch"), &opinion->epoch) &&
                           slice_to_int64(redis_text(place, 1), &port) &&
                           address_init(&opinion->master, redis_text(place, 0), port)) ||
                          failure_set(failure, "%s names no master", redis_conn_name(conn)));
    freeReplyObject(place);
    freeReplyObject(state);
    return ok;
}

bool redis_sentinels_ask(struct redis_sentinels *sentinels, const struct store_settings *settings,
                         struct failure *failure)
{
    const struct redis_url *url = &settings->redis;
    struct opinion newest = {.epoch = -1};
    sentinels->answers = 0;
    for (size_t i = 0; i < url->address_count; i++) {
        struct redis_conn **conn = &sentinels->conns[i];
        struct opinion opinion;
        if (*conn == NULL) {
            *conn = redis_conn_open(settings, sentinels->health, &url->addresses[i], PEER_SENTINEL,
                                    failure);
        }
        if (*conn != NULL && ask_one(*conn, settings->sentinel_master, &opinion, failure)) {
            sentinels->answers++;
            newest = opinion.epoch > newest.epoch ? opinion : newest;
        } else {
            redis_conn_close(*conn);
            *conn = NULL;
        }
    }
    if (sentinels->answers == 0) {
        return failure_wrap(failure, "no Sentinel names the master %s", settings->sentinel_master);
    }
    /* Epochs start again when the Sentinels are set up afresh, and then most of them say so. */
    if (newest.epoch >= sentinels->epoch || 2 * sentinels->answers > url->address_count) {
        sentinels->master = newest.master;
        sentinels->epoch = newest.epoch;
    }
    return true;
}

void redis_sentinels_fini(struct redis_sentinels *sentinels)
{
    for (size_t i = 0; i < COUNT_OF(sentinels->conns); i++) {
        redis_conn_close(sentinels->conns[i]);
    }
}
