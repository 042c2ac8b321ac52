/*
 * redis: the store in Redis or Valkey. Each call runs redis.lua, once or a few times; that file
 * says why. Only the backend's own files include this.
 *
 * Invariants  Every run checks that the server is a master and holds the store that the handle
 *             opened. After one failure, a handle only fails.
 */
#pragma once

#include "shadow/store/backend_internal.h"
#include "shadow/store/redis_conn.h"

enum {
    REDIS_STAMP_SIZE = 128,
    REDIS_DIGEST_SIZE = 41,
};

struct redis_store {
    struct store store;
    struct redis_conn *conn;
    char *stamp_key;
    char stamp[REDIS_STAMP_SIZE];
    char script_digest[REDIS_DIGEST_SIZE];
    bool has_failed;
    struct failure cause;
};

/* One run of the script: start it, add its arguments to `args`, run it, read `reply`, end it. */
struct redis_call {
    struct redis_store *redis;
    struct redis_args args;
    struct slice ns; /* if it is about one */
    redisReply *reply;
    redisReply *early_reply; /* from redis_calls_send() */
};

extern const char redis_script[]; /* redis.lua */

struct redis_call redis_call_start(struct store *store, const char *verb);
struct redis_call redis_call_on_namespace(struct store *store, const char *verb, struct slice ns);

/* First finishes any commit to the namespace that is still being applied. */
MUST_USE enum store_result redis_call_run(struct redis_call *call, struct failure *failure);
void redis_call_end(struct redis_call *call);

/* Sends the calls together, and keeps each answer for redis_call_run(), which judges it. */
void redis_calls_send(struct redis_call *calls, size_t count);

/* Runs and ends a call whose answer is only a status. */
MUST_USE enum store_result redis_call_finish(struct redis_call *call, struct failure *failure);

/* Adds the start of a range of keys: at `key`, or just after it. Empty is the very start. */
void redis_arg_bound(struct redis_args *args, struct slice key, bool is_after);

/* Runs a verb that answers with pages of names, `width` items for each, until `visit` says no. */
MUST_USE enum store_result
redis_list_pages(struct store *store, const char *verb, struct slice prefix, size_t width,
                 bool (*visit)(void *context, const redisReply *page, size_t index), void *context,
                 struct failure *failure);

/* Says that the namespace (or, if that is null, the store) is damaged, and returns STORE_FAILED. */
enum store_result redis_damaged(struct store *store, struct slice ns, const char *symptom,
                                struct failure *failure);

/* Checks a stamp, "holdfast-store FORMAT ID[ moving]". A failure goes on from the store's name. */
MUST_USE bool redis_stamp_read(struct slice stamp, char id[STORE_ID_SIZE], bool *is_moving,
                               struct failure *failure);

/* Adds the warnings that an answer to INFO and the value of appendfsync (or null) call for. */
void redis_check_durability(struct slice info, struct slice appendfsync,
                            struct store_warnings *warnings);

/* The members of struct store_backend. */
backend_commit_fn redis_commit;
backend_erase_fn redis_erase;
backend_read_fn redis_read;
backend_list_fn redis_list;
backend_peek_fn redis_peek;
