/* The Redis store's namespaces: commits go in pieces, and reads in pages. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "shadow/store/redis.h"

enum {
    VERSION_DIGITS = 32,
    CHECKSUM_SIZE = 4,
    PIECE_CHANGES_MAX = 1000,  /* Lua passes at most 8,000 arguments, and a change takes two */
    PIECE_BYTES = 256 * 1024,  /* at which a piece ends */
    FIRST_PAGE_OF_A_TAIL = 32, /* whoever starts at a key often wants just that one */
    PAGE_ENTRIES_MAX = 1024,
};

/* The answer to a read. */
enum {
    PAGE_VERSION = 1,
    PAGE_HOLDS_PIN,
    PAGE_LAST_KEY,
    PAGE_ENTRIES,
};

/* NULL stands for any version. */
static void add_version(struct redis_call *call, const struct store_version *version)
{
    char text[VERSION_DIGITS + 1] = "";
    if (version != NULL) {
        (void)snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, version->token,
                       version->commit_number);
    }
    redis_arg_text(&call->args, text);
}

static enum store_result read_version(struct store *store, struct slice ns, struct slice digits,
                                      struct store_version *version, struct failure *failure)
{
    char text[VERSION_DIGITS + 1];
    (void)snprintf(text, sizeof text, "%.*s", SLICE_ARGS(digits));
    if (digits.size != VERSION_DIGITS || strspn(text, "0123456789abcdef") != VERSION_DIGITS) {
        return redis_damaged(store, ns, "a malformed head", failure);
    }
    version->commit_number = strtoull(text + VERSION_DIGITS / 2, NULL, 16);
    text[VERSION_DIGITS / 2] = '\0';
    version->token = strtoull(text, NULL, 16);
    return STORE_OK;
}

static struct redis_call call_with_version(struct store *store, const char *verb, struct slice ns,
                                           const struct store_version *version)
{
    struct redis_call call = redis_call_on_namespace(store, verb, ns);
    add_version(&call, version);
    return call;
}

enum store_result store_set_version_redis(struct store *store, struct slice ns,
                                          const struct store_version *version,
                                          struct failure *failure)
{
    struct redis_call call = call_with_version(store, "take", ns, NULL);
    add_version(&call, version);
    return redis_call_finish(&call, failure);
}

enum store_result redis_erase(struct store *store, struct slice ns,
                              const struct store_version *version, struct failure *failure)
{
    struct redis_call call = call_with_version(store, "erase", ns, version);
    return redis_call_finish(&call, failure);
}

static void append_u32(struct buffer *piece, size_t number)
{
    uint32_t big_endian = htobe32((uint32_t)number);
    buffer_append(piece, (struct slice){(const uint8_t *)&big_endian, sizeof big_endian});
}

/* Packs the first changes, and returns how many. A value that is kept starts with its checksum, so
 * an empty one can stand for a deletion. */
static size_t pack(struct buffer *piece, const struct store_change *changes, size_t count)
{
    size_t packed = 0;
    for (; packed < count && packed < PIECE_CHANGES_MAX && piece->size < PIECE_BYTES; packed++) {
        const struct store_change *change = &changes[packed];
        append_u32(piece, change->key.size);
        buffer_append(piece, change->key);
        if (change->value.data == NULL) {
            append_u32(piece, 0);
        } else {
            append_u32(piece, CHECKSUM_SIZE + change->value.size);
            append_u32(piece, store_checksum(change->key, change->value));
            buffer_append(piece, change->value);
        }
    }
    return packed;
}

enum store_result redis_commit(struct store *store, struct slice ns,
                               const struct store_version *version,
                               const struct store_version *next, const struct store_change *changes,
                               size_t count, struct failure *failure)
{
    enum store_result result = STORE_OK;
    size_t sent = 0;
    size_t pieces = 0;
    do {
        struct buffer piece = {0};
        sent += count > 0 ? pack(&piece, changes + sent, count - sent) : 0;
        struct redis_call call =
            call_with_version(store, sent < count ? "stage" : "commit", ns, version);
        add_version(&call, next);
        redis_arg_number(&call.args, pieces++);
        redis_arg(&call.args, buffer_slice(&piece));
        buffer_fini(&piece);
        result = redis_call_finish(&call, failure);
    } while (result == STORE_OK && sent < count);

    if (result == STORE_OK && pieces > 1) {
        struct redis_call settle = redis_call_on_namespace(store, "settle", ns);
        result = redis_call_finish(&settle, failure);
    }
    return result;
}

static bool unwrap(struct slice key, struct slice *value)
{
    uint32_t big_endian = 0;
    if (value->size < CHECKSUM_SIZE) {
        return false;
    }
    memcpy(&big_endian, value->data, CHECKSUM_SIZE);
    *value = slice_skip(*value, CHECKSUM_SIZE);
    return be32toh(big_endian) == store_checksum(key, *value);
}

/* Runs the call, visits its page, and returns whether another is wanted. */
static bool read_page(struct redis_call *page, struct store_version *found,
                      struct store_visitor visitor, enum store_result *result,
                      struct failure *failure)
{
    struct store *store = &page->redis->store;
    *result = redis_call_run(page, failure);
    if (*result == STORE_OK) {
        *result =
            read_version(store, page->ns, redis_text(page->reply, PAGE_VERSION), found, failure);
    }
    for (size_t i = PAGE_ENTRIES; *result == STORE_OK; i += 2) {
        struct slice key = redis_text(page->reply, i);
        struct slice value = redis_text(page->reply, i + 1);
        if (key.data == NULL) {
            return redis_text(page->reply, PAGE_LAST_KEY).size > 0;
        }
        if (!unwrap(key, &value)) {
            *result = redis_damaged(store, page->ns, "a wrong checksum on an entry", failure);
        } else if (!visitor.visit(visitor.context, key, value)) {
            break;
        }
    }
    return false;
}

enum store_result redis_read(struct store *store, struct slice ns, struct store_version *found,
                             struct slice first, struct store_visitor visitor,
                             struct failure *failure)
{
    struct redis_call page = call_with_version(store, "read", ns, NULL);
    redis_arg_bound(&page.args, first, false);
    redis_arg_number(&page.args, first.size > 0 ? FIRST_PAGE_OF_A_TAIL : PAGE_ENTRIES_MAX);

    enum store_result result = STORE_OK;
    while (read_page(&page, found, visitor, &result, failure)) {
        struct redis_call next = call_with_version(store, "read_on", ns, found);
        redis_arg_bound(&next.args, redis_text(page.reply, PAGE_LAST_KEY), true);
        redis_arg_number(&next.args, PAGE_ENTRIES_MAX);
        redis_arg_number(&next.args, redis_integer(page.reply, PAGE_HOLDS_PIN) != 0);
        redis_call_end(&page);
        page = next;
    }
    /* After a failure, the pin is left to expire. */
    if (result == STORE_OK && redis_integer(page.reply, PAGE_HOLDS_PIN) != 0) {
        struct redis_call unpin = call_with_version(store, "unpin", ns, found);
        result = redis_call_finish(&unpin, failure);
    }
    redis_call_end(&page);
    return result;
}

static bool visit_name(void *context, const redisReply *page, size_t index)
{
    const struct store_visitor *visitor = context;
    return visitor->visit(visitor->context, redis_text(page, index), slice_of(""));
}

enum store_result redis_list(struct store *store, struct slice prefix, struct store_visitor visitor,
                             struct failure *failure)
{
    return redis_list_pages(store, "list", prefix, 1, visit_name, &visitor, failure);
}

enum store_result redis_peek(struct store *store, const struct slice *spaces,
                             struct store_version *versions, size_t count, struct failure *failure)
{
    struct redis_call call = redis_call_start(store, "peek");
    for (size_t i = 0; i < count; i++) {
        redis_arg(&call.args, spaces[i]);
    }
    enum store_result result = redis_call_run(&call, failure);
    for (size_t i = 0; i < count && result == STORE_OK; i++) {
        result =
            read_version(store, spaces[i], redis_text(call.reply, 1 + i), &versions[i], failure);
    }
    redis_call_end(&call);
    return result;
}
