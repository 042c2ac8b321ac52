#include "proxy/relay/probe.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"
#include "proxy/relay/connection.h"
#include "proxy/wire/errors.h"
#include "proxy/wire/probes.h"

enum {
    REMEMBER_MS = 20 * 1000,
    RIGHTS_MAX = 256, /* on one connection; then the oldest goes */
    REMEMBERED_NAME_BYTES_MAX = 255,
};

enum resource {
    RESOURCE_GROUP,
    RESOURCE_CLUSTER,
};

struct right {
    UT_hash_handle hh;
    uint64_t until_ms;
    uint8_t key[]; /* resource, operation, name */
};

/* These live in the exchange's arena. */
struct metadata_probe {
    struct exchange *exchange;
    int16_t version;
    probe_topics_fn *done;
    void *context;
};

struct right_probe {
    struct exchange *exchange;
    enum acl_operation operation;
    struct slice key; /* null if the name is too long to remember */
    uint64_t asked_ms;
    probe_verdict_fn *done;
    void *context;
};

static void on_metadata(void *context, const struct slice *body)
{
    const struct metadata_probe *p = context;
    struct arena *arena = exchange_arena(p->exchange);
    struct metadata_response *answer = NULL;
    if (body != NULL) {
        struct reader r = api_reader(API_METADATA, p->version, arena_slice(arena, *body));
        answer = arena_array(arena, 1, sizeof *answer);
        answer = metadata_response_decode(&r, p->version, arena, answer) ? answer : NULL;
    }
    p->done(p->context, answer);
}

static void ask_metadata(struct exchange *e, const struct metadata_request *request,
                         int16_t version, probe_topics_fn *done, void *context)
{
    struct metadata_probe *p = arena_array(exchange_arena(e), 1, sizeof *p);
    *p = (struct metadata_probe){e, version, done, context};
    struct buffer body = {0};
    metadata_request_encode(request, version, &body);
    exchange_probe(e, API_METADATA, version, buffer_slice(&body), on_metadata, p);
    buffer_fini(&body);
}

static int16_t metadata_version(const struct exchange *e)
{
    int16_t version = exchange_broker_version(e, API_METADATA);
    return version >= 0 ? version : (int16_t)METADATA_OPERATIONS_VERSION;
}

void probe_topics(struct exchange *e, const struct topic_ref *topics, size_t count,
                  probe_topics_fn *done, void *context)
{
    int16_t version = metadata_version(e);
    bool by_id = count > 0 && topics[0].name.data == NULL;
    if (by_id && exchange_broker_version(e, API_METADATA) < 0) {
        version = METADATA_BY_ID_VERSION; /* a client that knows ids has a broker that does */
    }
    if (version < (by_id ? METADATA_BY_ID_VERSION : METADATA_NO_AUTO_CREATE_VERSION)) {
        done(context, NULL);
        return;
    }
    const struct metadata_request request = {.topics = (struct topic_ref *)topics,
                                             .topic_count = count,
                                             .include_topic_authorized_operations = true};
    ask_metadata(e, &request, version, done, context);
}

static void forget_right(struct connection *c, struct right *right)
{
    HASH_REMOVE(c->rights, right);
    free(right);
}

void probe_forget(struct connection *c)
{
    while (c->rights != NULL) {
        forget_right(c, c->rights);
    }
}

static void conclude(const struct right_probe *p, enum probe_verdict verdict)
{
    struct connection *c = exchange_connection(p->exchange);
    if (verdict == PROBE_ALLOWED && p->key.data != NULL) {
        if (HASH_COUNT(c->rights) >= RIGHTS_MAX) {
            forget_right(c, c->rights);
        }
        struct right *right = mem_alloc(sizeof *right + p->key.size);
        right->until_ms = p->asked_ms + REMEMBER_MS;
        memcpy(right->key, p->key.data, p->key.size);
        HASH_ADD_KEYPTR(hh, c->rights, right->key, (unsigned)p->key.size, right);
    }
    p->done(p->context, verdict);
}

/* Returns NULL after answering from memory. */
static struct right_probe *recall_or_begin(struct exchange *e, enum resource resource,
                                           struct slice name, enum acl_operation operation,
                                           probe_verdict_fn *done, void *context)
{
    struct connection *c = exchange_connection(e);
    uint64_t now_ms = clock_monotonic_ms();
    uint8_t bytes[2 + REMEMBERED_NAME_BYTES_MAX] = {(uint8_t)resource, (uint8_t)operation};
    struct slice key = SLICE_NULL;
    struct right *right = NULL;
    if (name.size <= REMEMBERED_NAME_BYTES_MAX) {
        memcpy(bytes + 2, name.size > 0 ? name.data : bytes, name.size);
        key = (struct slice){bytes, 2 + name.size};
        HASH_FIND(hh, c->rights, key.data, (unsigned)key.size, right);
    }
    if (right != NULL && now_ms < right->until_ms) {
        done(context, PROBE_ALLOWED);
        return NULL;
    }
    if (right != NULL) {
        forget_right(c, right);
    }
    struct arena *arena = exchange_arena(e);
    struct right_probe *p = arena_array(arena, 1, sizeof *p);
    *p = (struct right_probe){e, operation, arena_slice(arena, key), now_ms, done, context};
    return p;
}

static enum probe_verdict verdict_of(int32_t operations, enum acl_operation operation)
{
    return acl_allows(operations, operation) ? PROBE_ALLOWED : PROBE_DENIED;
}

static void on_cluster(void *context, const struct slice *body)
{
    const struct right_probe *p = context;
    struct reader r = api_reader(API_DESCRIBE_CLUSTER, 0, body != NULL ? *body : SLICE_NULL);
    int16_t error_code = ERROR_NONE;
    int32_t operations = 0;
    bool answered = cluster_probe_decode(&r, &error_code, &operations) && error_code == ERROR_NONE;
    conclude(p, answered ? verdict_of(operations, p->operation) : PROBE_UNANSWERED);
}

static void on_cluster_metadata(void *context, const struct metadata_response *answer)
{
    const struct right_probe *p = context;
    conclude(p, answer != NULL ? verdict_of(answer->cluster_authorized_operations, p->operation)
                               : PROBE_UNANSWERED);
}

void probe_cluster_right(struct exchange *e, enum acl_operation operation, probe_verdict_fn *done,
                         void *context)
{
    struct right_probe *p =
        recall_or_begin(e, RESOURCE_CLUSTER, SLICE_NULL, operation, done, context);
    if (p == NULL) {
        return;
    }
    if (exchange_broker_version(e, API_DESCRIBE_CLUSTER) >= 0) {
        struct buffer body = {0};
        cluster_probe_encode(&body);
        exchange_probe(e, API_DESCRIBE_CLUSTER, 0, buffer_slice(&body), on_cluster, p);
        buffer_fini(&body);
    } else if (metadata_version(e) >= METADATA_OPERATIONS_VERSION) {
        const struct metadata_request request = {.include_cluster_authorized_operations = true};
        ask_metadata(e, &request, METADATA_OPERATIONS_VERSION, on_cluster_metadata, p);
    } else {
        conclude(p, PROBE_UNANSWERED);
    }
}

/* The broker checks the right before it looks for the group or its coordinator. */
static enum probe_verdict verdict_of_heartbeat(int16_t error_code)
{
    switch (error_code) {
    case ERROR_NONE:
    case ERROR_COORDINATOR_LOAD_IN_PROGRESS:
    case ERROR_COORDINATOR_NOT_AVAILABLE:
    case ERROR_NOT_COORDINATOR:
    case ERROR_UNKNOWN_MEMBER_ID:
        return PROBE_ALLOWED;
    case ERROR_GROUP_AUTHORIZATION_FAILED:
        return PROBE_DENIED;
    default:
        return PROBE_UNANSWERED;
    }
}

static void on_heartbeat(void *context, const struct slice *body)
{
    struct reader r = api_reader(API_HEARTBEAT, 0, body != NULL ? *body : SLICE_NULL);
    int16_t error_code = ERROR_NONE;
    conclude(context, group_probe_decode(&r, &error_code) ? verdict_of_heartbeat(error_code)
                                                          : PROBE_UNANSWERED);
}

void probe_group_read(struct exchange *e, struct slice group, probe_verdict_fn *done, void *context)
{
    struct right_probe *p = recall_or_begin(e, RESOURCE_GROUP, group, ACL_READ, done, context);
    if (p != NULL) {
        char member_id[33];
        random_hex(member_id, sizeof member_id);
        struct buffer body = {0};
        group_probe_encode(group, slice_of(member_id), &body);
        exchange_probe(e, API_HEARTBEAT, 0, buffer_slice(&body), on_heartbeat, p);
        buffer_fini(&body);
    }
}
