#include "shadow/store/redis_conn.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/net/stream.h"
#include "base/net/tls.h"
#include "shadow/store/health.h"

enum {
    READ_BYTES = 16 * 1024,
    SENTINEL_TIMEOUT_MS = 1000, /* there are others to ask, and no disk to wait for */
};

struct redis_conn {
    struct stream stream;
    struct call_ctx ctx; /* of the wait under way */
    redisReader *reader;
    struct store_health *health;
    struct address address;
    enum redis_peer peer;
    uint64_t timeout_ms;
    bool is_broken;
    char name[ADDRESS_TEXT_SIZE + 16];
};

/* What an error means to an operator, by a word in it: before Redis 7, a script's errors are
 * wrapped in others. */
static const struct {
    const char *word;
    const char *meaning;
} errors[] = {
    {"NOAUTH ", "asks for a password, and the store settings have none for it"},
    {"OOM ", "is out of memory: raise its maxmemory"},
    {"MISCONF ", "cannot write to its disk, which may be full"},
    {"LOADING ", "is still loading its data"},
    {"READONLY ", "is a replica, not the master"},
    {"MASTERDOWN ", "is a replica, not the master"},
    {"NOREPLICAS ", "has fewer replicas than its min-replicas-to-write"},
    {"CLUSTERDOWN ", "is part of a Redis Cluster, which holdfast cannot use"},
    {"MOVED ", "is part of a Redis Cluster, which holdfast cannot use"},
    {"unknown command 'SCRIPT'", "runs no scripts, or is a Sentinel: set store.sentinel.master"},
    {"WRONGTYPE ", "has another program's key under store.prefix"},
};

void redis_arg(struct redis_args *args, struct slice word)
{
    buffer_format(&args->words, "$%zu\r\n", word.size);
    buffer_append(&args->words, word);
    buffer_append(&args->words, slice_of("\r\n"));
    args->count++;
}

void redis_arg_text(struct redis_args *args, const char *word)
{
    redis_arg(args, slice_of(word));
}

void redis_arg_number(struct redis_args *args, uint64_t number)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    redis_arg_text(args, text);
}

static bool on_tick(struct call_ctx *ctx)
{
    struct redis_conn *conn = CONTAINER_OF(ctx, struct redis_conn, ctx);
    return health_waits_on(conn->health, conn->peer == PEER_REDIS ? &conn->address : NULL,
                           ctx->waited_ms, &ctx->failure);
}

/* Starts the timeout afresh. */
static struct call_ctx *begin_wait(struct redis_conn *conn)
{
    conn->ctx.deadline_ms = conn->timeout_ms;
    conn->ctx.waited_ms = 0;
    return &conn->ctx;
}

/* Words the stream's failure, and returns false. */
static bool explain(const struct redis_conn *conn, struct failure *failure)
{
    const char *cause = conn->ctx.failure.cause;
    if (conn->ctx.error_kind == ERROR_KIND_CANCELLED) {
        return failure_set(failure, "gave up waiting for %s: %s", conn->name, cause);
    }
    if (conn->ctx.error_kind == ERROR_KIND_TIMED_OUT) {
        return conn->stream.is_resolved
                   ? failure_set(failure, "%s did not answer within %" PRIu64 " ms", conn->name,
                                 conn->timeout_ms)
                   : failure_set(failure,
                                 "cannot reach %s: DNS did not answer within %" PRIu64 " ms",
                                 conn->name, conn->timeout_ms);
    }
    if (conn->stream.fd < 0) {
        return failure_set(failure, "cannot reach %s: %s", conn->name, cause);
    }
    return conn->stream.has_tls_error
               ? failure_set(failure, "TLS with %s failed: %s", conn->name, cause)
               : failure_set(failure, "%s closed the connection", conn->name);
}

static bool send_args(struct redis_conn *conn, const struct redis_args *args, size_t count,
                      struct failure *failure)
{
    struct buffer command = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_format(&command, "*%zu\r\n", args[i].count);
        buffer_append(&command, buffer_slice(&args[i].words));
    }

    /* The timeout is for silence, so a long command may take longer while it makes progress. */
    struct slice unsent = buffer_slice(&command);
    for (size_t sent = 1; unsent.size > 0 && sent > 0; unsent = slice_skip(unsent, sent)) {
        sent = stream_write_some(&conn->stream, unsent, begin_wait(conn));
    }
    buffer_fini(&command);
    return unsent.size == 0 || explain(conn, failure);
}

static redisReply *receive(struct redis_conn *conn, struct failure *failure)
{
    redisReader *reader = conn->reader;
    void *reply = NULL;
    bool ok = redisReaderGetReply(reader, &reply) == REDIS_OK;
    while (ok && reply == NULL) {
        uint8_t bytes[READ_BYTES];
        size_t size = stream_read_some(&conn->stream, bytes, sizeof bytes, begin_wait(conn));
        if (size == 0) {
            explain(conn, failure);
            return NULL;
        }
        ok = redisReaderFeed(reader, (const char *)bytes, size) == REDIS_OK &&
             redisReaderGetReply(reader, &reply) == REDIS_OK;
    }
    if (!ok) {
        failure_set(failure, "what should be %s speaks another protocol", conn->name);
        return NULL;
    }
    return reply;
}

void redis_conn_send_all(struct redis_conn *conn, const struct redis_args *commands,
                         redisReply **replies, size_t count, struct failure *failure)
{
    bool ok = conn->is_broken ? failure_set(failure, "the connection to %s was lost", conn->name)
                              : send_args(conn, commands, count, failure);
    for (size_t i = 0; i < count; i++) {
        replies[i] = ok ? receive(conn, failure) : NULL;
        ok = replies[i] != NULL;
    }
    conn->is_broken = !ok;
}

redisReply *redis_conn_send(struct redis_conn *conn, const struct redis_args *args,
                            struct failure *failure)
{
    redisReply *reply = NULL;
    redis_conn_send_all(conn, args, &reply, 1, failure);
    return reply;
}

redisReply *redis_conn_check(const struct redis_conn *conn, redisReply *reply,
                             struct failure *failure)
{
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR) {
        return reply;
    }
    const char *place = strstr(reply->str, " script: "); /* a digest and a line, of no use here */
    int size = (int)(place != NULL ? (size_t)(place - reply->str) : reply->len);
    failure_set(failure, "%s refused a command: %.*s", conn->name, size, reply->str);
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (strstr(reply->str, errors[i].word) != NULL) {
            failure_set(failure, "%s %s", conn->name, errors[i].meaning);
        }
    }
    freeReplyObject(reply);
    return NULL;
}

redisReply *redis_conn_send_texts(struct redis_conn *conn, const char *const *texts,
                                  struct failure *failure)
{
    struct redis_args args = {0};
    for (; *texts != NULL; texts++) {
        redis_arg_text(&args, *texts);
    }
    redisReply *reply = redis_conn_send(conn, &args, failure);
    buffer_fini(&args.words);
    return reply;
}

redisReply *redis_conn_command(struct redis_conn *conn, const char *const *texts,
                               struct failure *failure)
{
    return redis_conn_check(conn, redis_conn_send_texts(conn, texts, failure), failure);
}

/* Some errors quote the command, so the server's own words are left out. */
static bool log_in(struct redis_conn *conn, const char *user, const char *password,
                   struct failure *failure)
{
    if (password == NULL) {
        return true;
    }
    redisReply *reply = redis_conn_send_texts(
        conn, user != NULL ? REDIS_ARGS("AUTH", user, password) : REDIS_ARGS("AUTH", password),
        failure);
    bool ok = reply != NULL && reply->type != REDIS_REPLY_ERROR;
    if (reply != NULL && !ok) {
        failure_set(failure, "%s %s", conn->name,
                    strstr(reply->str, "without any password") != NULL
                        ? "has no password, and the store settings give one"
                    : strstr(reply->str, "max number of clients") != NULL
                        ? "has reached its maxclients"
                        : "refused the user or the password");
    }
    freeReplyObject(reply);
    return ok;
}

static bool select_database(struct redis_conn *conn, uint32_t database, struct failure *failure)
{
    if (database == 0) {
        return true;
    }
    char number[16];
    (void)snprintf(number, sizeof number, "%" PRIu32, database);
    redisReply *reply = redis_conn_command(conn, REDIS_ARGS("SELECT", number), failure);
    bool ok = reply != NULL;
    freeReplyObject(reply);
    return ok;
}

static SSL_CTX *tls_context(const struct store_settings *s, struct failure *failure)
{
    struct upstream_tls_settings files = {
        .ca = s->tls_ca, .certificate = s->tls_certificate, .key = s->tls_key};
    return tls_upstream_context(&files, failure);
}

bool redis_tls_check(const struct store_settings *settings, struct failure *failure)
{
    SSL_CTX *context = tls_context(settings, failure);
    bool ok = context != NULL;
    SSL_CTX_free(context);
    return ok;
}

static bool start_tls(struct redis_conn *conn, const struct store_settings *settings,
                      struct failure *failure)
{
    SSL_CTX *context = tls_context(settings, failure);
    if (context != NULL) {
        SSL *session = SSL_new(context);
        SSL_CTX_free(context);
        CHECK(session != NULL && tls_expect_host(session, conn->address.host, true));
        SSL_set_hostflags(session, 0); /* a partial wildcard, such as db*.example, may match */
        if (stream_start_tls(&conn->stream, session, begin_wait(conn))) {
            return true;
        }
        long verdict = SSL_get_verify_result(session);
        enum error_kind kind = conn->ctx.error_kind;
        failure_set(failure, "%s",
                    verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                    : kind == ERROR_KIND_TIMED_OUT || kind == ERROR_KIND_CANCELLED
                        ? "no answer to the handshake; is this its TLS port?"
                        : conn->ctx.failure.cause);
    }
    return failure_wrap(failure, "TLS with %s failed", conn->name);
}

struct redis_conn *redis_conn_open(const struct store_settings *settings,
                                   struct store_health *health, const struct address *address,
                                   enum redis_peer peer, struct failure *failure)
{
    struct redis_conn *conn = mem_alloc(sizeof *conn);
    *conn = (struct redis_conn){
        .ctx = {.stop_fd = -1, .on_tick = on_tick},
        .reader = redisReaderCreate(),
        .health = health,
        .address = *address,
        .peer = peer,
    };
    CHECK(conn->reader != NULL);
    bool is_sentinel = peer == PEER_SENTINEL;
    char text[ADDRESS_TEXT_SIZE];
    (void)snprintf(conn->name, sizeof conn->name, "%s at %s", is_sentinel ? "Sentinel" : "Redis",
                   address_format(address, text));
    conn->timeout_ms = is_sentinel && settings->timeout_ms > SENTINEL_TIMEOUT_MS
                           ? SENTINEL_TIMEOUT_MS
                           : settings->timeout_ms;
    bool ok = stream_connect(&conn->stream, address, begin_wait(conn)) || explain(conn, failure);
    if (ok && settings->redis.uses_tls) {
        ok = start_tls(conn, settings, failure);
    }
    if (is_sentinel) {
        ok = ok && log_in(conn, settings->sentinel_username, settings->sentinel_password, failure);
    } else {
        ok = ok && log_in(conn, settings->username, settings->password, failure) &&
             select_database(conn, settings->redis.database, failure);
    }
    if (!ok) {
        redis_conn_close(conn);
        return NULL;
    }
    return conn;
}

void redis_conn_close(struct redis_conn *conn)
{
    if (conn != NULL) {
        stream_close(&conn->stream);
        redisReaderFree(conn->reader);
        free(conn);
    }
}

const char *redis_conn_name(const struct redis_conn *conn)
{
    return conn->name;
}

static const redisReply *item_of(const redisReply *array, size_t index, int type)
{
    bool is_there = array != NULL && array->type == REDIS_REPLY_ARRAY && index < array->elements;
    return is_there && array->element[index]->type == type ? array->element[index] : NULL;
}

struct slice redis_text(const redisReply *array, size_t index)
{
    const redisReply *item = item_of(array, index, REDIS_REPLY_STRING);
    return item != NULL ? (struct slice){(const uint8_t *)item->str, item->len} : SLICE_NULL;
}

int64_t redis_integer(const redisReply *array, size_t index)
{
    const redisReply *item = item_of(array, index, REDIS_REPLY_INTEGER);
    return item != NULL ? item->integer : 0;
}

struct slice redis_field(const redisReply *array, const char *name)
{
    for (size_t i = 0; redis_text(array, i).data != NULL; i += 2) {
        if (slice_is(redis_text(array, i), name)) {
            return redis_text(array, i + 1);
        }
    }
    return SLICE_NULL;
}
