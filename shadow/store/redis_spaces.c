/* The Redis store's spaces: commits go in pieces, and reads in pages. */
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

#include "shadow/store/redis.h"

enum {
    CLAIM_DIGITS = 32,
    CHECKSUM_SIZE = 4,
    PIECE_CHANGES_MAX = 1000,  /* Lua passes at most 8,000 arguments, and a change takes two */
    PIECE_BYTES = 256 * 1024,  /* at which a piece ends */
    FIRST_PAGE_OF_A_TAIL = 32, /* whoever starts at a key often wants just that one */
    PAGE_ENTRIES_MAX = 1024,
};

/* The answer to a read. */
enum {
    PAGE_CLAIM = 1,
    PAGE_HOLDS_PIN,
    PAGE_LAST_KEY,
    PAGE_ENTRIES,
};

/* NULL stands for any claim. */
static void add_claim(struct redis_call *call, const struct store_claim *claim)
{
    char text[CLAIM_DIGITS + 1] = "";
    if (claim != NULL) {
        (void)snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, claim->token,
                       claim->commit_number);
    }
    redis_word_text(&call->words, text);
}

static enum store_result read_claim(struct store *store, struct slice space, struct slice digits,
                                    struct store_claim *claim, struct failure *failure)
{
    char text[CLAIM_DIGITS + 1];
    (void)snprintf(text, sizeof text, "%.*s", SLICE_ARGS(digits));
    if (digits.size != CLAIM_DIGITS || strspn(text, "0123456789abcdef") != CLAIM_DIGITS) {
        return redis_damaged(store, space, "a malformed head", failure);
    }
    claim->commit_number = strtoull(text + CLAIM_DIGITS / 2, NULL, 16);
    text[CLAIM_DIGITS / 2] = '\0';
    claim->token = strtoull(text, NULL, 16);
    return STORE_OK;
}

static struct redis_call call_with_claim(struct store *store, const char *verb, struct slice space,
                                         const struct store_claim *claim)
{
    struct redis_call call = redis_call_on_space(store, verb, space);
    add_claim(&call, claim);
    return call;
}

enum store_result redis_take(struct store *store, struct slice space,
                             const struct store_claim *claim, struct failure *failure)
{
    struct redis_call call = call_with_claim(store, "take", space, NULL);
    add_claim(&call, claim);
    return redis_call_finish(&call, failure);
}

enum store_result redis_erase(struct store *store, struct slice space,
                              const struct store_claim *claim, struct failure *failure)
{
    struct redis_call call = call_with_claim(store, "erase", space, claim);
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

enum store_result redis_commit(struct store *store, struct slice space,
                               const struct store_claim *claim, const struct store_claim *next,
                               const struct store_change *changes, size_t count,
                               struct failure *failure)
{
    enum store_result result = STORE_OK;
    size_t sent = 0;
    size_t pieces = 0;
    do {
        struct buffer piece = {0};
        sent += count > 0 ? pack(&piece, changes + sent, count - sent) : 0;
        struct redis_call call =
            call_with_claim(store, sent < count ? "stage" : "commit", space, claim);
        add_claim(&call, next);
        redis_word_number(&call.words, pieces++);
        redis_word(&call.words, buffer_slice(&piece));
        buffer_fini(&piece);
        result = redis_call_finish(&call, failure);
    } while (result == STORE_OK && sent < count);

    if (result == STORE_OK && pieces > 1) {
        struct redis_call settle = redis_call_on_space(store, "settle", space);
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
static bool read_page(struct redis_call *page, struct store_claim *found,
                      struct store_visitor visitor, enum store_result *result,
                      struct failure *failure)
{
    struct store *store = &page->redis->store;
    *result = redis_call_run(page, failure);
    if (*result == STORE_OK) {
        *result =
            read_claim(store, page->space, redis_text(page->answer, PAGE_CLAIM), found, failure);
    }
    for (size_t i = PAGE_ENTRIES; *result == STORE_OK; i += 2) {
        struct slice key = redis_text(page->answer, i);
        struct slice value = redis_text(page->answer, i + 1);
        if (key.data == NULL) {
            return redis_text(page->answer, PAGE_LAST_KEY).size > 0;
        }
        if (!unwrap(key, &value)) {
            *result = redis_damaged(store, page->space, "a wrong checksum on an entry", failure);
        } else if (!visitor.visit(visitor.context, key, value)) {
            break;
        }
    }
    return false;
}

enum store_result redis_read(struct store *store, struct slice space, struct store_claim *found,
                             struct slice first, struct store_visitor visitor,
                             struct failure *failure)
{
    struct redis_call page = call_with_claim(store, "read", space, NULL);
    redis_word_bound(&page.words, first, false);
    redis_word_number(&page.words, first.size > 0 ? FIRST_PAGE_OF_A_TAIL : PAGE_ENTRIES_MAX);

    enum store_result result = STORE_OK;
    while (read_page(&page, found, visitor, &result, failure)) {
        struct redis_call next = call_with_claim(store, "read_on", space, found);
        redis_word_bound(&next.words, redis_text(page.answer, PAGE_LAST_KEY), true);
        redis_word_number(&next.words, PAGE_ENTRIES_MAX);
        redis_word_number(&next.words, redis_integer(page.answer, PAGE_HOLDS_PIN) != 0);
        redis_call_end(&page);
        page = next;
    }
    /* After a failure, the pin is left to expire. */
    if (result == STORE_OK && redis_integer(page.answer, PAGE_HOLDS_PIN) != 0) {
        struct redis_call unpin = call_with_claim(store, "unpin", space, found);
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
                             struct store_claim *claims, size_t count, struct failure *failure)
{
    struct redis_call call = redis_call_start(store, "peek");
    for (size_t i = 0; i < count; i++) {
        redis_word(&call.words, spaces[i]);
    }
    enum store_result result = redis_call_run(&call, failure);
    for (size_t i = 0; i < count && result == STORE_OK; i++) {
        result = read_claim(store, spaces[i], redis_text(call.answer, 1 + i), &claims[i], failure);
    }
    redis_call_end(&call);
    return result;
}
