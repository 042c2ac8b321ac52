#include "proxy/relay/authz_probe.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/random.h"
#include "base/wire/api_versions.h"
#include "base/wire/consumer_group_describe.h"
#include "base/wire/describe_cluster.h"
#include "base/wire/describe_groups.h"
#include "base/wire/errors.h"
#include "base/wire/heartbeat.h"
#include "base/wire/offset_commit.h"
#include "proxy/relay/connection.h"
#include "proxy/relay/topic_index.h"

enum {
    REMEMBER_MS = 20 * 1000,
    ACL_CACHE_MAX = 256, /* on one connection; then the oldest goes */
    REMEMBERED_NAME_BYTES_MAX = 255,
};

enum probed_resource {
    RESOURCE_GROUP,
    RESOURCE_CLUSTER,
    RESOURCE_TRANSACTIONAL_ID,
};

struct acl_grant {
    UT_hash_handle hh;
    uint64_t until_ms;
    uint8_t key[]; /* resource, operation, name */
};

/* These live in the request's arena. */
struct metadata_probe {
    struct request_ctx *ctx;
    int16_t version;
    probe_topics_fn *done;
    void *context;
};

struct acl_probe {
    struct request_ctx *ctx;
    enum acl_operation operation;
    struct slice key; /* null if the name is too long to remember */
    uint64_t asked_ms;
    probe_verdict_fn *done;
    void *context;
};

static void on_metadata(void *context, const struct slice *body)
{
    const struct metadata_probe *p = context;
    struct arena *arena = request_ctx_arena(p->ctx);
    struct metadata_response *response = NULL;
    if (body != NULL) {
        struct reader r = api_reader(API_METADATA, p->version, arena_slice(arena, *body));
        response = arena_array(arena, 1, sizeof *response);
        response = metadata_response_decode(&r, p->version, arena, response) ? response : NULL;
    }
    p->done(p->context, response);
}

static void ask_metadata(struct request_ctx *ctx, const struct metadata_request *request,
                         int16_t version, probe_topics_fn *done, void *context)
{
    struct metadata_probe *p = arena_array(request_ctx_arena(ctx), 1, sizeof *p);
    *p = (struct metadata_probe){ctx, version, done, context};
    struct buffer body = {0};
    metadata_request_encode(request, version, &body);
    request_ctx_probe(ctx, API_METADATA, version, buffer_slice(&body), on_metadata, p);
    buffer_fini(&body);
}

static int16_t metadata_version(const struct request_ctx *ctx)
{
    int16_t version = request_ctx_broker_version(ctx, API_METADATA);
    return version >= 0 ? version : (int16_t)METADATA_OPERATIONS_VERSION;
}

void probe_topics(struct request_ctx *ctx, const struct topic_ref *topics, size_t count,
                  probe_topics_fn *done, void *context)
{
    int16_t version = metadata_version(ctx);
    bool by_id = count > 0 && topics[0].name.data == NULL;
    if (by_id && request_ctx_broker_version(ctx, API_METADATA) < 0) {
        version = METADATA_BY_ID_VERSION; /* a client that knows ids has a broker that does */
    }
    if (version < (by_id ? METADATA_BY_ID_VERSION : METADATA_NO_AUTO_CREATE_VERSION)) {
        done(context, NULL);
        return;
    }
    const struct metadata_request request = {.topics = (struct topic_ref *)topics,
                                             .topic_count = count,
                                             .include_topic_authorized_operations = true};
    ask_metadata(ctx, &request, version, done, context);
}

static void acl_cache_remove(struct connection *c, struct acl_grant *acl_grant)
{
    HASH_REMOVE(c->acl_cache, acl_grant);
    free(acl_grant);
}

void probe_forget(struct connection *c)
{
    while (c->acl_cache != NULL) {
        acl_cache_remove(c, c->acl_cache);
    }
}

static void conclude(const struct acl_probe *p, enum probe_verdict verdict)
{
    struct connection *c = request_ctx_connection(p->ctx);
    if (verdict == PROBE_ALLOWED && p->key.data != NULL) {
        if (HASH_COUNT(c->acl_cache) >= ACL_CACHE_MAX) {
            acl_cache_remove(c, c->acl_cache);
        }
        struct acl_grant *acl_grant = mem_alloc(sizeof *acl_grant + p->key.size);
        acl_grant->until_ms = p->asked_ms + REMEMBER_MS;
        memcpy(acl_grant->key, p->key.data, p->key.size);
        HASH_ADD_KEYPTR(hh, c->acl_cache, acl_grant->key, (unsigned)p->key.size, acl_grant);
    }
    p->done(p->context, verdict);
}

/* Returns NULL after answering from memory. */
static struct acl_probe *recall_or_begin(struct request_ctx *ctx, enum probed_resource resource,
                                         struct slice name, enum acl_operation operation,
                                         probe_verdict_fn *done, void *context)
{
    struct connection *c = request_ctx_connection(ctx);
    uint64_t now_ms = clock_monotonic_ms();
    uint8_t bytes[2 + REMEMBERED_NAME_BYTES_MAX] = {(uint8_t)resource, (uint8_t)operation};
    struct slice key = SLICE_NULL;
    struct acl_grant *acl_grant = NULL;
    if (name.size <= REMEMBERED_NAME_BYTES_MAX) {
        memcpy(bytes + 2, name.size > 0 ? name.data : bytes, name.size);
        key = (struct slice){bytes, 2 + name.size};
        HASH_FIND(hh, c->acl_cache, key.data, (unsigned)key.size, acl_grant);
    }
    if (acl_grant != NULL && now_ms < acl_grant->until_ms) {
        done(context, PROBE_ALLOWED);
        return NULL;
    }
    if (acl_grant != NULL) {
        acl_cache_remove(c, acl_grant);
    }
    struct arena *arena = request_ctx_arena(ctx);
    struct acl_probe *p = arena_array(arena, 1, sizeof *p);
    *p = (struct acl_probe){ctx, operation, arena_slice(arena, key), now_ms, done, context};
    return p;
}

static enum probe_verdict verdict_of(int32_t operations, enum acl_operation operation)
{
    return acl_allows(operations, operation) ? PROBE_ALLOWED : PROBE_DENIED;
}

static void on_cluster(void *context, const struct slice *body)
{
    const struct acl_probe *p = context;
    struct reader r = api_reader(API_DESCRIBE_CLUSTER, 0, body != NULL ? *body : SLICE_NULL);
    int16_t error_code = ERROR_NONE;
    int32_t operations = 0;
    bool answered =
        describe_cluster_probe_decode(&r, &error_code, &operations) && error_code == ERROR_NONE;
    conclude(p, answered ? verdict_of(operations, p->operation) : PROBE_UNANSWERED);
}

static void on_cluster_metadata(void *context, const struct metadata_response *response)
{
    const struct acl_probe *p = context;
    conclude(p, response != NULL ? verdict_of(response->cluster_authorized_operations, p->operation)
                                 : PROBE_UNANSWERED);
}

void probe_cluster_right(struct request_ctx *ctx, enum acl_operation operation,
                         probe_verdict_fn *done, void *context)
{
    struct acl_probe *p =
        recall_or_begin(ctx, RESOURCE_CLUSTER, SLICE_NULL, operation, done, context);
    if (p == NULL) {
        return;
    }
    if (request_ctx_broker_version(ctx, API_DESCRIBE_CLUSTER) >= 0) {
        struct buffer body = {0};
        describe_cluster_probe_encode(&body);
        request_ctx_probe(ctx, API_DESCRIBE_CLUSTER, 0, buffer_slice(&body), on_cluster, p);
        buffer_fini(&body);
    } else if (metadata_version(ctx) >= METADATA_OPERATIONS_VERSION) {
        const struct metadata_request request = {.include_cluster_authorized_operations = true};
        ask_metadata(ctx, &request, METADATA_OPERATIONS_VERSION, on_cluster_metadata, p);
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
    conclude(context, heartbeat_probe_decode(&r, &error_code) ? verdict_of_heartbeat(error_code)
                                                              : PROBE_UNANSWERED);
}

void probe_group_read(struct request_ctx *ctx, struct slice group, probe_verdict_fn *done,
                      void *context)
{
    struct acl_probe *p = recall_or_begin(ctx, RESOURCE_GROUP, group, ACL_READ, done, context);
    if (p != NULL) {
        char member_id[33];
        random_hex(member_id, sizeof member_id);
        struct buffer body = {0};
        heartbeat_probe_encode(group, slice_of(member_id), &body);
        request_ctx_probe(ctx, API_HEARTBEAT, 0, buffer_slice(&body), on_heartbeat, p);
        buffer_fini(&body);
    }
}

static int16_t txn_commit_version(const struct request_ctx *ctx)
{
    int16_t version = request_ctx_request(ctx)->header.version;
    return version < TXN_OFFSET_COMMIT_MEMBER_VERSION ? version
                                                      : (int16_t)TXN_OFFSET_COMMIT_MEMBER_VERSION;
}

/* The broker checks this right before all else. */
static void on_txn_commit(void *context, const struct slice *body)
{
    const struct acl_probe *p = context;
    int16_t version = txn_commit_version(p->ctx);
    struct reader r = api_reader(API_TXN_OFFSET_COMMIT, version, body != NULL ? *body : SLICE_NULL);
    struct topic_list list;
    int16_t error_code = offset_commit_outcome_decode(&r, API_TXN_OFFSET_COMMIT, version,
                                                      request_ctx_arena(p->ctx), &list)
                             ? topic_list_first_error(&list, ERROR_NONE)
                             : (int16_t)ERROR_NONE;
    bool is_past_it = error_code == ERROR_UNKNOWN_TOPIC_OR_PARTITION ||
                      error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
                      error_code == ERROR_TOPIC_AUTHORIZATION_FAILED;
    conclude(p, is_past_it                                                  ? PROBE_ALLOWED
                : error_code == ERROR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED ? PROBE_DENIED
                                                                            : PROBE_UNANSWERED);
}

/* It is of no producer, and for a partition that no topic has. */
void probe_transaction_write(struct request_ctx *ctx, struct slice transactional_id,
                             struct slice group, struct slice topic, probe_verdict_fn *done,
                             void *context)
{
    struct acl_probe *p =
        recall_or_begin(ctx, RESOURCE_TRANSACTIONAL_ID, transactional_id, ACL_WRITE, done, context);
    if (p != NULL) {
        struct topic_entry entry = {.ref.name = topic,
                                    .partitions = &(struct partition_entry){.index = -1},
                                    .partition_count = 1};
        const struct offset_commit_request request = {group,
                                                      .generation_id_or_member_epoch = -1,
                                                      .member_id = slice_of(""),
                                                      .list = {.topics = &entry, .topic_count = 1},
                                                      .transactional_id = transactional_id,
                                                      .producer_id = -1,
                                                      .producer_epoch = -1};
        struct buffer body = {0};
        txn_offset_commit_request_encode(&request, txn_commit_version(ctx), &body);
        request_ctx_probe(ctx, API_TXN_OFFSET_COMMIT, txn_commit_version(ctx),
                          request_ctx_keep(ctx, &body), on_txn_commit, p);
    }
}

int16_t topic_error_before_refusal(const struct metadata_topic *topic, enum acl_operation operation)
{
    if (!topic_reports_operations(topic)) {
        return topic->error_code;
    }
    return topic_error_for(topic, operation);
}

bool probe_broker_lacks(const struct request_ctx *ctx, enum api_key key)
{
    return request_ctx_broker_version(ctx, API_METADATA) >= 0 &&
           request_ctx_broker_version(ctx, key) < 0;
}

int16_t probe_groups_version(const struct request_ctx *ctx)
{
    int16_t newest = request_ctx_broker_version(ctx, API_DESCRIBE_GROUPS);
    if (newest < 0) {
        return DESCRIBE_GROUPS_OPERATIONS_VERSION;
    }
    return newest < DESCRIBE_GROUPS_ANY_KIND_VERSION ? newest
                                                     : (int16_t)DESCRIBE_GROUPS_ANY_KIND_VERSION;
}

/* A group's state. DescribeGroups calls every group "Dead" that is not a classic one. */

static const enum api_key newer_group_apis[] = {API_CONSUMER_GROUP_DESCRIBE,
                                                API_STREAMS_GROUP_DESCRIBE};

struct group_probe {
    struct request_ctx *ctx;
    struct slice group;
    int16_t version;  /* of DescribeGroups */
    size_t next_kind; /* in newer_group_apis */
    probe_group_fn *done;
    void *context;
};

static void ask_for_newer_group(struct group_probe *p);

static void on_newer_group(void *context, const struct slice *body)
{
    struct group_probe *p = context;
    struct reader r = reader_of(body != NULL ? *body : SLICE_NULL, true);
    int16_t error_code = ERROR_NONE;
    struct slice state = SLICE_NULL;
    if (!group_state_probe_decode(&r, &error_code, &state)) {
        p->done(p->context, (struct group_state){.error_code = ERROR_COORDINATOR_NOT_AVAILABLE});
    } else if (error_code == ERROR_GROUP_ID_NOT_FOUND || error_code == ERROR_UNSUPPORTED_VERSION) {
        ask_for_newer_group(p);
    } else if (error_code == ERROR_NONE || error_code == ERROR_TOPIC_AUTHORIZATION_FAILED) {
        /* The broker hides a group whose members have a topic that the client may not see. */
        p->done(p->context, (struct group_state){.exists = true,
                                                 .subscribes = true,
                                                 .has_members = !slice_is(state, "Empty")});
    } else {
        p->done(p->context, (struct group_state){.error_code = error_code});
    }
}

static void ask_for_newer_group(struct group_probe *p)
{
    while (p->next_kind < COUNT_OF(newer_group_apis)) {
        enum api_key key = newer_group_apis[p->next_kind++];
        if (request_ctx_broker_version(p->ctx, key) >= 0) {
            struct buffer body = {0};
            group_state_probe_encode(p->group, &body);
            request_ctx_probe(p->ctx, key, 0, request_ctx_keep(p->ctx, &body), on_newer_group, p);
            return;
        }
    }
    p->done(p->context, (struct group_state){0});
}

static void on_classic_group(void *context, const struct slice *body)
{
    struct group_probe *p = context;
    struct reader r =
        api_reader(API_DESCRIBE_GROUPS, p->version, body != NULL ? *body : SLICE_NULL);
    struct describe_groups_response response;
    if (!describe_groups_response_decode(&r, p->version, request_ctx_arena(p->ctx), &response) ||
        response.group_count != 1) {
        p->done(p->context, (struct group_state){.error_code = ERROR_COORDINATOR_NOT_AVAILABLE});
    } else if (response.groups->error_code != ERROR_NONE) {
        p->done(p->context, (struct group_state){.error_code = response.groups->error_code});
    } else if (slice_is(response.groups->group_state, "Dead")) {
        ask_for_newer_group(p);
    } else {
        p->done(p->context, (struct group_state){
                                .exists = true,
                                .subscribes = response.groups->protocol_type.size > 0,
                                .has_members = response.groups->member_count > 0,
                            });
    }
}

void probe_group_state(struct request_ctx *ctx, struct slice group, probe_group_fn *done,
                       void *context)
{
    if (probe_broker_lacks(ctx, API_DESCRIBE_GROUPS)) {
        done(context, (struct group_state){.error_code = ERROR_UNSUPPORTED_VERSION});
        return;
    }
    struct group_probe *p = arena_array(request_ctx_arena(ctx), 1, sizeof *p);
    *p = (struct group_probe){ctx, group, probe_groups_version(ctx), 0, done, context};
    struct buffer body = {0};
    describe_groups_request_encode(&group, 1, p->version, &body);
    request_ctx_probe(ctx, API_DESCRIBE_GROUPS, p->version, request_ctx_keep(ctx, &body),
                      on_classic_group, p);
}

/* Share groups. Kafka 4.1 and 4.2 run them under `group.share.enable` without `share.version`, and
 * only a share request shows that. */

struct share_probe {
    struct request_ctx *ctx;
    probe_verdict_fn *done;
    void *context;
};

static void on_share_group(void *context, const struct slice *body)
{
    const struct share_probe *p = context;
    struct connection *c = request_ctx_connection(p->ctx);
    struct reader r = reader_of(body != NULL ? *body : SLICE_NULL, true);
    int16_t error_code = ERROR_NONE;
    struct slice state = SLICE_NULL;
    if (!group_state_probe_decode(&r, &error_code, &state)) {
        p->done(p->context, PROBE_UNANSWERED);
        return;
    }
    bool is_enabled = error_code != ERROR_UNSUPPORTED_VERSION;
    c->versions.share_groups = is_enabled ? SHARE_SUPPORT_ON : SHARE_SUPPORT_OFF;
    c->thread->shared->brokers_enable_share = is_enabled;
    p->done(p->context, PROBE_ALLOWED);
}

static void ask_for_share_group(struct share_probe *p)
{
    struct buffer body = {0};
    group_state_probe_encode(slice_of("holdfast.probe"), &body);
    request_ctx_probe(p->ctx, API_SHARE_GROUP_DESCRIBE,
                      share_oldest_version(API_SHARE_GROUP_DESCRIBE),
                      request_ctx_keep(p->ctx, &body), on_share_group, p);
}

/* The relay has learnt from this response as from any other. */
static void on_features(void *context, const struct slice *body)
{
    struct share_probe *p = context;
    if (body != NULL && request_ctx_connection(p->ctx)->versions.lacks_share_version) {
        ask_for_share_group(p);
    } else {
        p->done(p->context, body != NULL ? PROBE_ALLOWED : PROBE_UNANSWERED);
    }
}

void probe_share_support(struct request_ctx *ctx, probe_verdict_fn *done, void *context)
{
    struct share_probe *p = arena_array(request_ctx_arena(ctx), 1, sizeof *p);
    *p = (struct share_probe){ctx, done, context};
    if (request_ctx_connection(ctx)->versions.lacks_share_version) {
        ask_for_share_group(p);
        return;
    }
    /* A client that has come as far as a share request has logged in, so the broker takes a second
     * ApiVersions. */
    struct buffer body = {0};
    api_versions_request_encode(&body);
    request_ctx_probe(ctx, API_API_VERSIONS, API_VERSIONS_FEATURES_VERSION,
                      request_ctx_keep(ctx, &body), on_features, p);
}
