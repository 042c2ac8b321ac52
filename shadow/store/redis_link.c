#include "shadow/store/redis_link.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/mem.h"
#include "base/name_lookup.h"
#include "shadow/store/health.h"
#include "shadow/store/redis_tls.h"

enum {
    READ_BYTES = 16 * 1024,
    WAIT_STEP_MS = 100,
    SENTINEL_TIMEOUT_MS = 1000, /* there are others to ask, and no disk to wait for */
};

struct redis_link {
    redisContext *context;
    SSL *tls;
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

void redis_word(struct redis_words *words, struct slice word)
{
    if ((words->count & (words->count - 1)) == 0) {
        words->sizes = mem_resize(words->sizes, 2 * words->count + 1, sizeof *words->sizes);
    }
    words->sizes[words->count++] = word.size;
    buffer_append(&words->bytes, word);
}

void redis_word_text(struct redis_words *words, const char *word)
{
    redis_word(words, slice_of(word));
}

void redis_word_number(struct redis_words *words, uint64_t number)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRIu64, number);
    redis_word_text(words, text);
}

void redis_words_fini(struct redis_words *words)
{
    buffer_fini(&words->bytes);
    free(words->sizes);
    *words = (struct redis_words){0};
}

/* Waits while `*waited_ms` is below `limit_ms`. It counts steps and not the clock, so that a pause
 * of this process is not held against Redis. */
static bool await_until(const struct redis_link *link, struct pollfd awaited, uint64_t *waited_ms,
                        uint64_t limit_ms, struct failure *failure)
{
    while (*waited_ms < limit_ms) {
        if (poll(&awaited, 1, WAIT_STEP_MS) > 0) {
            return true;
        }
        *waited_ms += WAIT_STEP_MS;
        if (!health_waits_on(link->health, link->peer == PEER_REDIS ? &link->address : NULL,
                             *waited_ms, failure)) {
            return failure_wrap(failure, "gave up waiting for %s", link->name);
        }
    }
    return failure_set(failure, "%s did not answer within %" PRIu64 " ms", link->name,
                       link->timeout_ms);
}

static bool await(const struct redis_link *link, bool sends, struct failure *failure)
{
    bool writes = link->tls != NULL ? SSL_want_write(link->tls) : sends;
    struct pollfd socket = {link->context->fd, writes ? POLLOUT : POLLIN, 0};
    return await_until(link, socket, &(uint64_t){0}, link->timeout_ms, failure);
}

/* Returns how many bytes moved, or 0 after a failure. */
static size_t transfer(struct redis_link *link, bool sends, char *bytes, size_t size,
                       struct failure *failure)
{
    int fd = link->context->fd;
    do {
        errno = 0;
        ssize_t moved = link->tls != NULL
                            ? redis_tls_transfer(link->tls, sends, bytes, size, failure)
                        : sends ? send(fd, bytes, size, MSG_NOSIGNAL)
                                : recv(fd, bytes, size, 0);
        if (moved > 0) {
            return (size_t)moved;
        }
        if (errno == EPROTO) {
            failure_wrap(failure, "TLS with %s failed", link->name);
            return 0;
        }
        if (errno != EAGAIN) {
            failure_set(failure, "%s closed the connection", link->name);
            return 0;
        }
    } while (await(link, sends, failure));
    return 0;
}

static bool send_words(struct redis_link *link, const struct redis_words *words,
                       struct failure *failure)
{
    const char **starts = mem_array(words->count, sizeof *starts);
    struct slice rest = buffer_slice(&words->bytes);
    for (size_t i = 0; i < words->count; i++) {
        starts[i] = (const char *)rest.data;
        rest = slice_skip(rest, words->sizes[i]);
    }
    char *command = NULL;
    long long size = redisFormatCommandArgv(&command, (int)words->count, starts, words->sizes);
    CHECK(size > 0);
    free(starts);

    size_t moved = 1;
    for (size_t sent = 0; sent < (size_t)size && moved > 0; sent += moved) {
        moved = transfer(link, true, command + sent, (size_t)size - sent, failure);
    }
    redisFreeCommand(command);
    return moved > 0;
}

static redisReply *receive(struct redis_link *link, struct failure *failure)
{
    redisReader *reader = link->context->reader;
    void *reply = NULL;
    while (reply == NULL) {
        char bytes[READ_BYTES];
        size_t size = transfer(link, false, bytes, sizeof bytes, failure);
        if (size == 0) {
            return NULL;
        }
        if (redisReaderFeed(reader, bytes, size) != REDIS_OK ||
            redisReaderGetReply(reader, &reply) != REDIS_OK) {
            failure_set(failure, "what should be %s speaks another protocol", link->name);
            return NULL;
        }
    }
    return reply;
}

redisReply *redis_link_send(struct redis_link *link, const struct redis_words *words,
                            struct failure *failure)
{
    if (link->is_broken) {
        failure_set(failure, "the connection to %s was lost", link->name);
        return NULL;
    }
    redisReply *reply = send_words(link, words, failure) ? receive(link, failure) : NULL;
    link->is_broken = reply == NULL;
    return reply;
}

redisReply *redis_link_check(const struct redis_link *link, redisReply *reply,
                             struct failure *failure)
{
    if (reply == NULL || reply->type != REDIS_REPLY_ERROR) {
        return reply;
    }
    const char *place = strstr(reply->str, " script: "); /* a digest and a line, of no use here */
    int size = (int)(place != NULL ? (size_t)(place - reply->str) : reply->len);
    failure_set(failure, "%s refused a command: %.*s", link->name, size, reply->str);
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        if (strstr(reply->str, errors[i].word) != NULL) {
            failure_set(failure, "%s %s", link->name, errors[i].meaning);
        }
    }
    freeReplyObject(reply);
    return NULL;
}

static redisReply *send_texts(struct redis_link *link, const char *const *texts,
                              struct failure *failure)
{
    struct redis_words words = {0};
    for (; *texts != NULL; texts++) {
        redis_word_text(&words, *texts);
    }
    redisReply *reply = redis_link_send(link, &words, failure);
    redis_words_fini(&words);
    return reply;
}

redisReply *redis_link_ask(struct redis_link *link, const char *const *texts,
                           struct failure *failure)
{
    return redis_link_check(link, send_texts(link, texts, failure), failure);
}

/* Some errors quote the command, so the server's own words are left out. */
static bool log_in(struct redis_link *link, const char *user, const char *password,
                   struct failure *failure)
{
    if (password == NULL) {
        return true;
    }
    redisReply *reply = send_texts(
        link, user != NULL ? REDIS_WORDS("AUTH", user, password) : REDIS_WORDS("AUTH", password),
        failure);
    bool ok = reply != NULL && reply->type != REDIS_REPLY_ERROR;
    if (reply != NULL && !ok) {
        failure_set(failure, "%s %s", link->name,
                    strstr(reply->str, "without any password") != NULL
                        ? "has no password, and the store settings give one"
                    : strstr(reply->str, "max number of clients") != NULL
                        ? "has reached its maxclients"
                        : "refused the user or the password");
    }
    freeReplyObject(reply);
    return ok;
}

static bool select_database(struct redis_link *link, uint32_t database, struct failure *failure)
{
    if (database == 0) {
        return true;
    }
    char number[16];
    (void)snprintf(number, sizeof number, "%" PRIu32, database);
    redisReply *reply = redis_link_ask(link, REDIS_WORDS("SELECT", number), failure);
    bool ok = reply != NULL;
    freeReplyObject(reply);
    return ok;
}

static bool connect_to(struct redis_link *link, const struct addrinfo *target, uint64_t *waited_ms,
                       struct failure *failure)
{
    char ip[NI_MAXHOST];
    CHECK(getnameinfo(target->ai_addr, target->ai_addrlen, ip, sizeof ip, NULL, 0,
                      NI_NUMERICHOST) == 0);
    redisFree(link->context);
    link->context = redisConnectNonBlock(ip, link->address.port);
    CHECK(link->context != NULL);
    if (link->context->err != 0) {
        return failure_set(failure, "cannot reach %s: %s", link->name, link->context->errstr);
    }
    /* An IP address that stays silent must leave time for the next. */
    uint64_t limit_ms =
        target->ai_next != NULL ? (*waited_ms + link->timeout_ms) / 2 : link->timeout_ms;
    if (!await_until(link, (struct pollfd){link->context->fd, POLLOUT, 0}, waited_ms, limit_ms,
                     failure)) {
        return false;
    }
    int fd = link->context->fd;
    int error = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}) != 0 ||
        error != 0) {
        return failure_set(failure, "cannot reach %s: %s", link->name,
                           strerror(error != 0 ? error : errno));
    }
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void)redisEnableKeepAlive(link->context); /* or a firewall forgets an idle link */
    return true;
}

static const struct addrinfo *await_addresses(const struct redis_link *link,
                                              const struct name_lookup *lookup, uint64_t *waited_ms,
                                              struct failure *failure)
{
    struct pollfd ended = {name_lookup_fd(lookup), POLLIN, 0};
    if (!await_until(link, ended, waited_ms, link->timeout_ms, failure)) {
        if (*waited_ms >= link->timeout_ms) {
            failure_set(failure, "cannot reach %s: DNS did not answer within %" PRIu64 " ms",
                        link->name, link->timeout_ms);
        }
        return NULL;
    }
    const struct addrinfo *found = name_lookup_result(lookup, failure);
    if (found == NULL) {
        failure_wrap(failure, "cannot reach %s", link->name);
    }
    return found;
}

/* The look-up and all of the host's IP addresses share the one timeout. */
static bool dial(struct redis_link *link, struct failure *failure)
{
    struct name_lookup *lookup = name_lookup_start(&link->address, failure);
    if (lookup == NULL) {
        return failure_wrap(failure, "cannot reach %s", link->name);
    }
    uint64_t waited_ms = 0;
    const struct addrinfo *target = await_addresses(link, lookup, &waited_ms, failure);
    while (target != NULL && !connect_to(link, target, &waited_ms, failure)) {
        target = target->ai_next;
    }
    bool is_connected = target != NULL;
    name_lookup_free(lookup);
    return is_connected;
}

static bool secure(struct redis_link *link, const struct store_settings *settings,
                   struct failure *failure)
{
    link->tls = redis_tls_new(settings, link->context->fd, link->address.host, failure);
    bool ok = link->tls != NULL;
    while (ok && !redis_tls_shake_hands(link->tls, failure)) {
        ok = errno == EAGAIN &&
             (await(link, false, failure) ||
              failure_set(failure, "no answer to the handshake; is this its TLS port?"));
    }
    return ok || failure_wrap(failure, "TLS with %s failed", link->name);
}

struct redis_link *redis_link_open(const struct store_settings *settings,
                                   struct store_health *health, const struct address *address,
                                   enum redis_peer peer, struct failure *failure)
{
    struct redis_link *link = mem_alloc(sizeof *link);
    *link = (struct redis_link){.health = health, .address = *address, .peer = peer};
    bool is_sentinel = peer == PEER_SENTINEL;
    char text[ADDRESS_TEXT_SIZE];
    (void)snprintf(link->name, sizeof link->name, "%s at %s", is_sentinel ? "Sentinel" : "Redis",
                   address_format(address, text));
    link->timeout_ms = is_sentinel && settings->timeout_ms > SENTINEL_TIMEOUT_MS
                           ? SENTINEL_TIMEOUT_MS
                           : settings->timeout_ms;
    bool ok = dial(link, failure) && (!settings->redis.uses_tls || secure(link, settings, failure));
    if (is_sentinel) {
        ok = ok && log_in(link, settings->sentinel_username, settings->sentinel_password, failure);
    } else {
        ok = ok && log_in(link, settings->username, settings->password, failure) &&
             select_database(link, settings->redis.database, failure);
    }
    if (!ok) {
        redis_link_close(link);
        return NULL;
    }
    return link;
}

void redis_link_close(struct redis_link *link)
{
    if (link != NULL) {
        SSL_free(link->tls);
        redisFree(link->context);
        free(link);
    }
}

const char *redis_link_name(const struct redis_link *link)
{
    return link->name;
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
