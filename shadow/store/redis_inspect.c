/* Whether Redis is set up to keep what it confirms. */
#include "shadow/store/health.h"
#include "shadow/store/redis.h"

/* INFO replies with lines of NAME:VALUE. */
static struct slice info_field(struct slice info, const char *name)
{
    while (info.data != NULL) {
        struct slice value = slice_split(&info, '\n');
        if (slice_is(slice_split(&value, ':'), name)) {
            return slice_trim(value);
        }
    }
    return SLICE_NULL;
}

static struct failure *next_warning(struct store_warnings *warnings)
{
    CHECK(warnings->count < STORE_WARNINGS_MAX);
    return &warnings->items[warnings->count++];
}

static void check_disk(struct slice info, struct slice appendfsync, struct store_warnings *warnings)
{
    if (!slice_is(info_field(info, "aof_enabled"), "1")) {
        failure_set(next_warning(warnings),
                    "Redis has appendonly off, so a restart loses confirmed acks and recorded "
                    "changes: set appendonly yes and appendfsync always");
    } else if (appendfsync.data == NULL) {
        failure_set(next_warning(warnings),
                    "Redis does not tell its appendfsync, which must be always: allow holdfast's "
                    "user CONFIG GET");
    } else if (!slice_is(appendfsync, "always")) {
        failure_set(next_warning(warnings),
                    "Redis has appendfsync %s, so a crash loses the last confirmed acks: set "
                    "appendfsync always",
                    slice_is(appendfsync, "no") ? "no" : "everysec");
    }
}

void redis_check_durability(struct slice info, struct slice appendfsync,
                            struct store_warnings *warnings)
{
    check_disk(info, appendfsync, warnings);
    if (!slice_is(info_field(info, "maxmemory_policy"), "noeviction")) {
        failure_set(next_warning(warnings), "Redis may evict holdfast's keys when it is short of "
                                            "memory: set maxmemory-policy noeviction");
    }
}

enum store_result store_inspect(struct store *store, struct store_warnings *warnings,
                                struct failure *failure)
{
    warnings->count = 0;
    if (store->master.port == 0) {
        return STORE_OK;
    }
    struct redis_conn *conn = CONTAINER_OF(store, struct redis_store, store)->conn;
    redisReply *info = redis_conn_command(conn, REDIS_ARGS("INFO"), failure);
    if (info == NULL) {
        return health_conclude_call(store, STORE_FAILED, failure);
    }
    /* Hosted services often refuse CONFIG, which is a warning and not a failure. */
    redisReply *config =
        redis_conn_send_texts(conn, REDIS_ARGS("CONFIG", "GET", "*appendfsync*"), failure);
    enum store_result result = config != NULL ? STORE_OK : STORE_FAILED;
    if (result == STORE_OK) {
        redis_check_durability((struct slice){(const uint8_t *)info->str, info->len},
                               redis_field(config, "appendfsync"), warnings);
    }
    if (slice_is(redis_field(config, "no-appendfsync-on-rewrite"), "yes")) {
        failure_set(next_warning(warnings), "Redis does not sync while it rewrites its file: set "
                                            "no-appendfsync-on-rewrite no");
    }
    freeReplyObject(config);
    freeReplyObject(info);
    return health_conclude_call(store, result, failure);
}
