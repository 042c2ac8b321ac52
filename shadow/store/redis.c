/* The Redis store's handle: its stamp, and running the script. */
#include "shadow/store/redis.h"

#include <ctype.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/random.h"
#include "shadow/store/redis_sentinel.h"

#define STAMP_MARK "holdfast-store"

static struct redis_store *redis_of(struct store *store)
{
    CHECK(store->master.port != 0);
    return CONTAINER_OF(store, struct redis_store, store);
}

static int prefix_size(const struct redis_store *r)
{
    return (int)strcspn(r->stamp_key, ":");
}

/* Puts the store's name before a failure that goes on from it. */
static enum store_result fail_as_store(const struct redis_store *r, struct failure *failure)
{
    struct failure rest = *failure;
    failure_set(failure, "the store \"%.*s\" in %s %s", prefix_size(r), r->stamp_key,
                redis_conn_name(r->conn), rest.cause);
    return STORE_FAILED;
}

enum store_result redis_damaged(struct store *store, struct slice ns, const char *symptom,
                                struct failure *failure)
{
    char where[96] = "";
    if (ns.data != NULL) {
        (void)snprintf(where, sizeof where, " of the space \"%.*s\"",
                       SLICE_ARGS(slice_head(ns, ns.size < 64 ? ns.size : 64)));
    }
    for (char *c = where; *c != '\0'; c++) {
        *c = isprint((unsigned char)*c) ? *c : '?';
    }
    failure_set(failure,
                "is damaged (%s%s): restore it from a backup, or set another store.prefix to start "
                "with an empty one",
                symptom, where);
    return fail_as_store(redis_of(store), failure);
}

static bool is_foreign(struct failure *failure)
{
    return failure_set(failure, "has another program's keys: set another store.prefix");
}

bool redis_stamp_read(struct slice stamp, char id[STORE_ID_SIZE], bool *is_moving,
                      struct failure *failure)
{
    int64_t format = 0;
    if (!slice_is(slice_split(&stamp, ' '), STAMP_MARK)) {
        return is_foreign(failure);
    }
    if (slice_to_int64(slice_split(&stamp, ' '), &format) && format > STORE_FORMAT) {
        return failure_set(failure,
                           "has format %lld, and this holdfast reads up to %d: run the newer "
                           "holdfast that wrote it",
                           (long long)format, STORE_FORMAT);
    }
    struct slice digits = slice_split(&stamp, ' ');
    (void)snprintf(id, STORE_ID_SIZE, "%.*s", SLICE_ARGS(digits));
    *is_moving = stamp.data != NULL;
    return (format >= 1 && digits.size == STORE_ID_SIZE - 1 &&
            strspn(id, "0123456789abcdef") == digits.size &&
            (!*is_moving || slice_is(stamp, "moving"))) ||
           failure_set(failure, "is damaged (its stamp is malformed): restore it from a backup");
}

static void write_stamp(char stamp[REDIS_STAMP_SIZE], const char *id, bool is_moving)
{
    (void)snprintf(stamp, REDIS_STAMP_SIZE, STAMP_MARK " %d %s%s", STORE_FORMAT, id,
                   is_moving ? " moving" : "");
}

static bool load_script(struct redis_store *r, struct failure *failure)
{
    redisReply *reply =
        redis_conn_command(r->conn, REDIS_ARGS("SCRIPT", "LOAD", redis_script), failure);
    bool ok = reply != NULL &&
              ((reply->type == REDIS_REPLY_STRING && reply->len == REDIS_DIGEST_SIZE - 1) ||
               failure_set(failure, "%s runs no scripts", redis_conn_name(r->conn)));
    if (ok) {
        memcpy(r->script_digest, reply->str, reply->len);
    }
    freeReplyObject(reply);
    return ok;
}

struct redis_call redis_call_start(struct store *store, const char *verb)
{
    struct redis_store *r = redis_of(store);
    struct redis_call call = {.redis = r};
    for (const char *const *word =
             REDIS_ARGS("EVALSHA", r->script_digest, "1", r->stamp_key, verb, r->stamp);
         *word != NULL; word++) {
        redis_arg_text(&call.args, *word);
    }
    return call;
}

struct redis_call redis_call_on_namespace(struct store *store, const char *verb, struct slice ns)
{
    struct redis_call call = redis_call_start(store, verb);
    call.ns = ns;
    redis_arg(&call.args, ns);
    return call;
}

void redis_call_end(struct redis_call *call)
{
    buffer_fini(&call->args.words);
    freeReplyObject(call->reply);
    freeReplyObject(call->early_reply);
}

static bool has_status(const struct redis_call *call, const char *status)
{
    return slice_is(redis_text(call->reply, 0), status);
}

static enum store_result check_status(const struct redis_call *call, struct failure *failure)
{
    struct redis_store *r = call->redis;
    if (has_status(call, "ok") || has_status(call, "pending")) {
        return STORE_OK;
    }
    if (has_status(call, "conflict")) {
        return STORE_CONFLICT;
    }
    if (has_status(call, "damaged")) {
        return redis_damaged(&r->store, call->ns, "Redis has lost or evicted a key", failure);
    }
    if (has_status(call, "foreign")) {
        is_foreign(failure);
        return fail_as_store(r, failure);
    }
    if (has_status(call, "forbidden")) {
        failure_set(failure, "holdfast's user on %s needs the ACL rules ~%.*s:*%.*s",
                    redis_conn_name(r->conn), prefix_size(r), r->stamp_key,
                    SLICE_ARGS(redis_text(call->reply, 1)));
        return STORE_FAILED;
    }
    if (has_status(call, "replaced")) {
        failure_set(failure, "was wiped or replaced while in use");
        return fail_as_store(r, failure);
    }
    failure_set(failure, "%s %s", redis_conn_name(r->conn),
                has_status(call, "replica") ? "is a replica, not the master"
                : has_status(call, "cluster")
                    ? "is part of a Redis Cluster, which holdfast cannot use"
                    : "gave an answer that holdfast does not know");
    return STORE_FAILED;
}

void redis_calls_send(struct redis_call *calls, size_t count)
{
    struct redis_store *r = calls[0].redis;
    if (r->has_failed) {
        return;
    }
    struct redis_args *commands = mem_array(count, sizeof *commands);
    redisReply **replies = (redisReply **)mem_array(count, sizeof(redisReply *));
    for (size_t i = 0; i < count; i++) {
        commands[i] = calls[i].args;
    }
    redis_conn_send_all(r->conn, commands, replies, count, &r->cause);
    for (size_t i = 0; i < count; i++) {
        calls[i].early_reply = replies[i];
        r->has_failed |= replies[i] == NULL;
    }
    free((void *)replies);
    free(commands);
}

static bool lacks_script(const redisReply *reply)
{
    return reply != NULL && reply->type == REDIS_REPLY_ERROR &&
           slice_starts_with(slice_of(reply->str), slice_of("NOSCRIPT"));
}

static enum store_result run_once(struct redis_call *call, struct failure *failure)
{
    struct redis_store *r = call->redis;
    redisReply *reply = call->early_reply;
    call->early_reply = NULL;
    if (lacks_script(reply)) { /* an earlier call may have loaded it since */
        freeReplyObject(reply);
        reply = NULL;
    }
    if (reply == NULL && r->has_failed) {
        *failure = r->cause;
        return STORE_FAILED;
    }
    reply = reply != NULL ? reply : redis_conn_send(r->conn, &call->args, failure);
    if (lacks_script(reply)) {
        freeReplyObject(reply);
        reply = load_script(r, failure) ? redis_conn_send(r->conn, &call->args, failure) : NULL;
    }
    freeReplyObject(call->reply);
    call->reply = redis_conn_check(r->conn, reply, failure);
    enum store_result result = call->reply != NULL ? check_status(call, failure) : STORE_FAILED;
    if (result == STORE_FAILED) {
        r->has_failed = true;
        r->cause = *failure;
    }
    return result;
}

enum store_result redis_call_run(struct redis_call *call, struct failure *failure)
{
    enum store_result result = run_once(call, failure);
    while (result == STORE_OK && has_status(call, "pending")) {
        struct redis_call settle = redis_call_on_namespace(&call->redis->store, "settle", call->ns);
        do {
            result = run_once(&settle, failure);
        } while (result == STORE_OK && has_status(&settle, "pending"));
        redis_call_end(&settle);
        result = result == STORE_OK ? run_once(call, failure) : result;
    }
    return result;
}

enum store_result redis_call_finish(struct redis_call *call, struct failure *failure)
{
    enum store_result result = redis_call_run(call, failure);
    redis_call_end(call);
    return result;
}

void redis_arg_bound(struct redis_args *args, struct slice key, bool is_after)
{
    struct buffer bound = {0};
    buffer_append_byte(&bound, is_after || key.size == 0 ? '(' : '[');
    buffer_append(&bound, key);
    redis_arg(args, buffer_slice(&bound));
    buffer_fini(&bound);
}

enum store_result
redis_list_pages(struct store *store, const char *verb, struct slice prefix, size_t width,
                 bool (*visit)(void *context, const redisReply *page, size_t index), void *context,
                 struct failure *failure)
{
    struct redis_call page = {0};
    enum store_result result = STORE_OK;
    for (bool goes_on = true; goes_on;) {
        struct redis_call next = redis_call_start(store, verb);
        bool is_first = page.reply == NULL;
        redis_arg(&next.args, prefix);
        redis_arg_bound(&next.args, is_first ? prefix : redis_text(page.reply, 1), !is_first);
        redis_call_end(&page);
        page = next;
        result = redis_call_run(&page, failure);
        goes_on = result == STORE_OK;
        for (size_t i = 2; goes_on && redis_text(page.reply, i).data != NULL; i += width) {
            goes_on = visit(context, page.reply, i);
        }
        goes_on = goes_on && redis_text(page.reply, 1).size > 0;
    }
    redis_call_end(&page);
    return result;
}

enum store_result store_restamp_redis(struct store *store, const char *id, bool is_moving,
                                      struct failure *failure)
{
    char stamp[REDIS_STAMP_SIZE];
    write_stamp(stamp, id, is_moving);
    struct redis_call call = redis_call_start(store, "restamp");
    redis_arg_text(&call.args, stamp);
    redis_arg_number(&call.args, strcmp(id, store->id) != 0);
    enum store_result result = redis_call_finish(&call, failure);
    if (result == STORE_OK) {
        memcpy(redis_of(store)->stamp, stamp, sizeof stamp);
        CHECK(redis_stamp_read(slice_of(stamp), store->id, &store->is_in_move, failure));
    }
    return result;
}

static void close_store(struct store *store)
{
    struct redis_store *r = redis_of(store);
    redis_conn_close(r->conn);
    free(r->stamp_key);
    free(r);
}

static const struct store_backend backend = {
    .close = close_store,
    .commit = redis_commit,
    .erase = redis_erase,
    .read = redis_read,
    .list = redis_list,
    .peek = redis_peek,
};

/* Offers a fresh stamp, and takes the one that the store then has. */
static bool agree_on_stamp(struct redis_store *r, bool creates, struct failure *failure)
{
    random_hex(r->store.id, sizeof r->store.id);
    write_stamp(r->stamp, r->store.id, false);
    struct redis_call call = redis_call_start(&r->store, "open");
    redis_arg_number(&call.args, creates);
    bool ok = redis_call_run(&call, failure) == STORE_OK;
    struct slice stamp = redis_text(call.reply, 1);
    if (ok && !redis_stamp_read(stamp, r->store.id, &r->store.is_in_move, failure)) {
        fail_as_store(r, failure);
        ok = false;
    }
    (void)snprintf(r->stamp, sizeof r->stamp, "%.*s", SLICE_ARGS(stamp));
    redis_call_end(&call);
    return ok;
}

struct store *store_open_redis(const struct store_settings *settings, struct store_health *health,
                               const struct address *master, bool creates, struct failure *failure)
{
    struct redis_sentinels sentinels = {.health = health, .master = settings->redis.addresses[0]};
    bool is_found = master != NULL || settings->sentinel_master == NULL ||
                    redis_sentinels_ask(&sentinels, settings, failure);
    redis_sentinels_fini(&sentinels);
    if (!is_found) {
        return NULL;
    }
    struct redis_store *r = mem_alloc(sizeof *r);
    r->store.backend = &backend;
    r->stamp_key = mem_format("%s:store", settings->prefix);
    r->store.master = master != NULL ? *master : sentinels.master;
    r->conn = redis_conn_open(settings, health, &r->store.master, PEER_REDIS, failure);
    if (r->conn == NULL || !load_script(r, failure) || !agree_on_stamp(r, creates, failure)) {
        close_store(&r->store);
        return NULL;
    }
    return &r->store;
}
