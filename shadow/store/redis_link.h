/*
 * redis_link: one blocking connection to a Redis or a Sentinel, secured and logged in.
 *
 * hiredis connects, and encodes and decodes. The bytes pass through OpenSSL here, because hiredis
 * has no TLS before 1.0 and checks no host name after it.
 *
 * Invariants  A link never reconnects. Once an answer is missed every call fails, so a late answer
 *             cannot be taken for another command's.
 *             No failure repeats a password, or what the server said about one.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "base/buffer.h"
#include "base/settings.h"

struct store_health;

enum redis_peer {
    PEER_REDIS,
    PEER_SENTINEL,
};

/* A command under construction. Zeroed, it is empty. */
struct redis_words {
    struct buffer bytes;
    size_t *sizes;
    size_t count;
};

void redis_word(struct redis_words *words, struct slice word);
void redis_word_text(struct redis_words *words, const char *word);
void redis_word_number(struct redis_words *words, uint64_t number);
void redis_words_fini(struct redis_words *words);

/* `health` may be NULL. If not, it can end a wait before the timeout. */
MUST_USE struct redis_link *redis_link_open(const struct store_settings *settings,
                                            struct store_health *health,
                                            const struct address *address, enum redis_peer peer,
                                            struct failure *failure);
void redis_link_close(struct redis_link *link); /* takes NULL */

/* Such as "Redis at 10.0.0.1:6379". */
const char *redis_link_name(const struct redis_link *link);

/* Returns the answer, for freeReplyObject(), even if that is an error; NULL if none came. */
MUST_USE redisReply *redis_link_send(struct redis_link *link, const struct redis_words *words,
                                     struct failure *failure);

/* Returns `reply`, unless it is an error: that is explained, and freed. Takes NULL. */
MUST_USE redisReply *redis_link_check(const struct redis_link *link, redisReply *reply,
                                      struct failure *failure);

/* Both, for a command of plain words. */
MUST_USE redisReply *redis_link_ask(struct redis_link *link, const char *const *texts,
                                    struct failure *failure);
#define REDIS_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An array's item; null or 0 if there is none of that type. */
struct slice redis_text(const redisReply *array, size_t index);
int64_t redis_integer(const redisReply *array, size_t index);

/* The value of `name` in an array of names and values, or null. */
struct slice redis_field(const redisReply *array, const char *name);
