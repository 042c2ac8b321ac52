#include "shadow/store/redis_url.h"

#include <ctype.h>

enum {
    REDIS_PORT = 6379,
    SENTINEL_PORT = 26379,
};

/* Undoes percent-encoding. An empty part leaves `*field` as it is. */
static bool read_login_part(const char *setting, struct slice part, const char **field,
                            struct arena *arena, struct failure *failure)
{
    if (part.size == 0) {
        return true;
    }
    if (*field != NULL) {
        return failure_set(failure, "store.%s is set too; keep one of them", setting);
    }
    char *text = arena_string(arena, part);
    char *out = text;
    for (const char *in = text; *in != '\0'; in++) {
        char byte = *in;
        if (byte == '%') {
            bool is_hex = isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
            byte = (char)(is_hex ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : 0);
            if (byte == '\0') {
                return failure_set(failure, "the %s has a stray %%; write it as %%25", setting);
            }
            in += 2;
        }
        *out++ = byte;
    }
    *out = '\0';
    *field = text;
    return true;
}

static bool read_addresses(struct store_settings *store, struct slice rest, struct arena *arena,
                           struct failure *failure)
{
    struct redis_url *url = &store->redis;
    bool has_sentinels = store->sentinel_master != NULL;
    do {
        if (url->address_count == STORE_ADDRESSES_MAX) {
            return failure_set(failure, "there are more than %d addresses", STORE_ADDRESSES_MAX);
        }
        struct address *address = &url->addresses[url->address_count++];
        if (!address_parse(address, arena_string(arena, slice_split(&rest, ',')), true, failure)) {
            return failure_set(failure, "address %u is not HOST, HOST:PORT or [IPV6]:PORT",
                               url->address_count);
        }
        if (address->port == 0) {
            address->port = has_sentinels ? SENTINEL_PORT : REDIS_PORT;
        }
    } while (rest.data != NULL);
    return url->address_count == 1 || has_sentinels ||
           failure_set(failure, "several addresses are Sentinels, and need store.sentinel.master; "
                                "Redis Cluster is not supported");
}

bool redis_url_read(struct store_settings *store, struct arena *arena, struct failure *failure)
{
    store->redis.uses_tls = slice_starts_with(slice_of(store->url), slice_of("rediss://"));
    if (!store->redis.uses_tls && !slice_starts_with(slice_of(store->url), slice_of("redis://"))) {
        return failure_set(failure, "this must start with redis:// or rediss://");
    }
    const char *start = strstr(store->url, "//") + 2;
    const char *at = strrchr(start, '@');
    if (at != NULL) {
        struct slice login = slice_head(slice_of(start), (size_t)(at - start));
        struct slice user = slice_split(&login, ':');
        if (!read_login_part("username", user, &store->username, arena, failure) ||
            !read_login_part("password", login, &store->password, arena, failure)) {
            return false;
        }
        start = at + 1;
    }
    if (strchr(start, '?') != NULL) {
        return failure_set(failure, "this takes no ?options; they are settings under store");
    }
    struct slice path = slice_of(start);
    struct slice addresses = slice_split(&path, '/');
    int64_t database = 0;
    if (path.size > 0 &&
        (!slice_to_int64(path, &database) || database < 0 || database > INT32_MAX)) {
        return failure_set(failure, "what follows the slash is not a database's number");
    }
    store->redis.database = (uint32_t)database;
    return read_addresses(store, addresses, arena, failure);
}
