/*
 * redis_conn: one blocking connection to a Redis or a Sentinel, secured and logged in.
 *
 * hiredis only decodes replies. The connection is a stream (base/net/stream.h), because
 * hiredis has no TLS before 1.0 and checks no host name after it.
 *
 * Invariants  A connection never reconnects. Once an answer is missed every call fails, so a late
 * answer cannot be taken for another command's. No failure repeats a password, or what the server
 * said about one.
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
struct redis_args {
    struct buffer words; /* as RESP's bulk strings */
    size_t count;
};

void redis_arg(struct redis_args *args, struct slice word);
void redis_arg_text(struct redis_args *args, const char *word);
void redis_arg_number(struct redis_args *args, uint64_t number);

/* Whether the TLS files that the settings name can be used. Each connection reads them again, so a
 * renewed certificate needs no reload. */
MUST_USE bool redis_tls_check(const struct store_settings *settings, struct failure *failure);

/* `health` may be NULL. If not, it can end a wait before the timeout. */
MUST_USE struct redis_conn *redis_conn_open(const struct store_settings *settings,
                                            struct store_health *health,
                                            const struct address *address, enum redis_peer peer,
                                            struct failure *failure);
void redis_conn_close(struct redis_conn *conn); /* takes NULL */

/* Such as "Redis at 10.0.0.1:6379". */
const char *redis_conn_name(const struct redis_conn *conn);

/* Returns the answer, for freeReplyObject(), even if that is an error; NULL if none came. */
MUST_USE redisReply *redis_conn_send(struct redis_conn *conn, const struct redis_args *args,
                                     struct failure *failure);

/* Sends all the commands before it reads any answer. Once an answer is NULL, so are the rest. */
void redis_conn_send_all(struct redis_conn *conn, const struct redis_args *commands,
                         redisReply **replies, size_t count, struct failure *failure);

/* As redis_conn_send(), for a command of plain strings. */
MUST_USE redisReply *redis_conn_send_texts(struct redis_conn *conn, const char *const *texts,
                                           struct failure *failure);

/* Returns `reply`, unless it is an error: that is explained, and freed. Takes NULL. */
MUST_USE redisReply *redis_conn_check(const struct redis_conn *conn, redisReply *reply,
                                      struct failure *failure);

/* Sends plain strings, and checks the reply. */
MUST_USE redisReply *redis_conn_command(struct redis_conn *conn, const char *const *texts,
                                        struct failure *failure);
#define REDIS_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* An array's item; null or 0 if there is none of that type. */
struct slice redis_text(const redisReply *array, size_t index);
int64_t redis_integer(const redisReply *array, size_t index);

/* The value of `name` in an array of names and values, or null. */
struct slice redis_field(const redisReply *array, const char *name);
