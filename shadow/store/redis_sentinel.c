#include "shadow/store/redis_sentinel.h"

#include "shadow/store/redis_link.h"

struct opinion {
    struct address master;
    int64_t epoch;
};

/* During a failover SENTINEL MASTER gives the new epoch with the old address. The second question
 * gives an address that is at least as new as the epoch. */
static bool ask_one(struct redis_link *link, const char *name, struct opinion *opinion,
                    struct failure *failure)
{
    redisReply *state = redis_link_ask(link, REDIS_WORDS("SENTINEL", "MASTER", name), failure);
    if (state == NULL) {
        return false;
    }
    redisReply *place =
        redis_link_ask(link, REDIS_WORDS("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name), failure);
    int64_t port = 0;
    bool ok =
        place != NULL && ((slice_to_int64(redis_field(state, "config-epoch"), &opinion->epoch) &&
                           slice_to_int64(redis_text(place, 1), &port) &&
                           address_init(&opinion->master, redis_text(place, 0), port)) ||
                          failure_set(failure, "%s names no master", redis_link_name(link)));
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
        struct redis_link **link = &sentinels->links[i];
        struct opinion opinion;
        if (*link == NULL) {
            *link = redis_link_open(settings, sentinels->health, &url->addresses[i], PEER_SENTINEL,
                                    failure);
        }
        if (*link != NULL && ask_one(*link, settings->sentinel_master, &opinion, failure)) {
            sentinels->answers++;
            newest = opinion.epoch > newest.epoch ? opinion : newest;
        } else {
            redis_link_close(*link);
            *link = NULL;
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
    for (size_t i = 0; i < COUNT_OF(sentinels->links); i++) {
        redis_link_close(sentinels->links[i]);
    }
}
