/* The Redis store's namespaces: commits go in pieces, and reads in pages. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "shadow/store/redis.h"

enum {
    VERSION_DIGITS = 32,
    CHECKSUM_SIZE = 4,
    PIECE_CHANGES_MAX = 1000,     /* Lua passes at most 8,000 arguments, and a change takes two */
    PIECE_BYTES = 256 * 1024,     /* at which a piece ends */
    PIPELINE_BYTES = 1024 * 1024, /* of first pieces, at which a round trip ends */
    FIRST_PAGE_OF_A_TAIL = 32,    /* whoever starts at a key often wants just that one */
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

/* The call for a write's next piece. `sent` counts the changes that have been packed. */
static struct redis_call piece_call(struct store *store, const struct store_write *write,
                                    size_t index, size_t *sent)
{
    struct buffer piece = {0};
    *sent += write->count > 0 ? pack(&piece, write->changes + *sent, write->count - *sent) : 0;
    struct redis_call call = call_with_version(store, *sent < write->count ? "stage" : "commit",
                                               write->ns, &write->version);
    add_version(&call, &write->next);
    redis_arg_number(&call.args, index);
    redis_arg(&call.args, buffer_slice(&piece));
    buffer_fini(&piece);
    return call;
}

static enum store_result finish_commit(struct store *store, const struct store_write *write,
                                       struct redis_call *first, size_t sent)
{
    enum store_result result = redis_call_finish(first, write->failure);
    size_t pieces = 1;
    while (result == STORE_OK && sent < write->count) {
        struct redis_call call = piece_call(store, write, pieces++, &sent);
        result = redis_call_finish(&call, write->failure);
    }
    if (result == STORE_OK && pieces > 1) {
        struct redis_call settle = redis_call_on_namespace(store, "settle", write->ns);
        result = redis_call_finish(&settle, write->failure);
    }
    return result;
}

/* Most commits are one piece, so the first pieces of all go together. */
void redis_commit(struct store *store, struct store_write *const *writes, size_t count)
{
    struct redis_call *calls = mem_array(count, sizeof *calls);
    size_t *sent = mem_array(count, sizeof *sent);
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (size_t bytes = 0; end < count && bytes < PIPELINE_BYTES; end++) {
            calls[end] = piece_call(store, writes[end], 0, &sent[end]);
            bytes += calls[end].args.words.size;
        }
        redis_calls_send(calls + first, end - first);
        for (size_t i = first; i < end; i++) {
            writes[i]->result = finish_commit(store, writes[i], &calls[i], sent[i]);
        }
    }
    free(sent);
    free(calls);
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
