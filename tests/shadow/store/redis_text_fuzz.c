/* The texts that the Redis store reads itself: a URL, a stamp and an answer to INFO. */
#include "shadow/store/redis.h"
#include "shadow/store/redis_url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice text = {data, size};
    struct failure failure;
    struct arena arena = {0};
    struct buffer url = {0};
    buffer_format(&url, "redis://%.*s", SLICE_ARGS(text));
    struct store_settings store = {.url = buffer_string(&url),
                                   .sentinel_master = size % 2 == 0 ? "m" : NULL};
    if (redis_url_read(&store, &arena, &failure)) {
        CHECK(store.redis.address_count > 0 && store.redis.addresses[0].port != 0);
        CHECK(store.password == NULL || store.password[0] != '\0');
    }
    buffer_fini(&url);
    arena_fini(&arena);

    char id[STORE_ID_SIZE];
    bool is_moving = false;
    CHECK(!redis_stamp_read(text, id, &is_moving, &failure) || strlen(id) == STORE_ID_SIZE - 1);

    struct store_warnings warnings = {0};
    redis_check_durability(text, text, &warnings);
    return 0;
}
