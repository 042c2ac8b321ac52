#include "proxy/queues/share/share_authz.h"

#include "base/clock.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    DENIED_MS = 2000
};

_Static_assert((int)SHARE_TOPICS_MAX <= TOPIC_AUTHZ_TOPICS_MAX, "one request's topics must fit");

struct renewal {
    struct queue_request *req;
    queue_request_fn *next;
    uint64_t asked_ms;
};

const struct topic_right *share_authz_find(const struct queue_request *req, struct uuid id)
{
    return topic_authz_find(&req->conn->authz, id);
}

/* False when the request's topics do not all fit. */
static bool add_topics(struct topic_authz *cache, const struct share_request *request)
{
    for (size_t i = 0; i < request->topic_count; i++) {
        struct uuid id = request->topics[i].topic_id;
        if (topic_authz_find(cache, id) != NULL) {
            continue;
        }
        struct topic_right *right = topic_authz_add(cache, id);
        if (right == NULL) {
            return false;
        }
        right->error_code = ERROR_UNKNOWN_TOPIC_ID;
        right->name = mem_string("");
        /* Metadata takes an id of zero for none, so that one is never asked about. */
        right->until_ms = uuid_is_zero(id) ? UINT64_MAX : 0;
    }
    return true;
}

static void on_topics(void *context, const struct metadata_response *response);

void share_authz_renew(struct queue_request *req, const struct share_request *request,
                       queue_request_fn *next)
{
    struct topic_authz *cache = &req->conn->authz;
    if (req->conn->authz_principal != req->principal || !add_topics(cache, request)) {
        topic_authz_clear(cache);
        req->conn->authz_principal = req->principal;
        CHECK(add_topics(cache, request));
    }
    uint64_t now_ms = clock_monotonic_ms();
    struct topic_ref stale[TOPIC_AUTHZ_TOPICS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < cache->count; i++) {
        if (cache->rights[i].until_ms <= now_ms) {
            stale[count++] = (struct topic_ref){.id = cache->rights[i].id};
        }
    }
    if (count == 0) {
        next(req);
        return;
    }
    struct renewal *renewal = arena_array(&req->arena, 1, sizeof *renewal);
    *renewal = (struct renewal){req, next, now_ms};
    probe_topics(req->ctx, stale, count, on_topics, renewal);
}

static void on_topics(void *context, const struct metadata_response *response)
{
    const struct renewal *renewal = context;
    struct queue_request *req = renewal->req;
    if (response == NULL) {
        queue_request_abort(req, "the broker did not say whether the client may read its topics");
        return;
    }
    struct topic_index index = topic_index_of(response, true, &req->arena);
    for (size_t i = 0; i < req->conn->authz.count; i++) {
        struct topic_right *right = &req->conn->authz.rights[i];
        if (right->until_ms > renewal->asked_ms) {
            continue;
        }
        const struct metadata_topic *topic =
            topic_index_find(&index, (struct topic_ref){.id = right->id});
        int16_t error_code = ERROR_UNKNOWN_TOPIC_ID;
        if (topic != NULL) {
            error_code = topic_error_for(topic, ACL_READ);
            free(right->name);
            right->name = slice_to_string(topic->name);
        }
        /* Java's consumer throws on most other errors, however briefly they last. */
        bool is_plain = error_code == ERROR_NONE || error_code == ERROR_TOPIC_AUTHORIZATION_FAILED;
        right->error_code = is_plain ? error_code : (int16_t)ERROR_UNKNOWN_TOPIC_ID;
        right->until_ms =
            renewal->asked_ms + (error_code == ERROR_NONE ? TOPIC_AUTHZ_ALLOWED_MS : DENIED_MS);
    }
    renewal->next(req);
}
