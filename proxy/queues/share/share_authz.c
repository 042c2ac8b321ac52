#include "proxy/queues/share/share_authz.h"

#include <stdio.h>

#include "base/clock.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    ALLOWED_MS = 20000,
    DENIED_MS = 2000,
};

struct share_authz {
    uint64_t principal;
    uint64_t asked_ms;
    size_t count;
    struct authorized_topic items[];
};

static struct authorized_topic *find(struct share_authz *sights, struct uuid id)
{
    for (size_t i = 0; i < sights->count; i++) {
        if (uuid_equal(sights->items[i].id, id)) {
            return &sights->items[i];
        }
    }
    return NULL;
}

const struct authorized_topic *share_authz_find(const struct queue_request *req, struct uuid id)
{
    return find(req->conn->memo, id);
}

/* False when they do not all fit. */
static bool add_topics(struct conn_state *conn, const struct share_request *request)
{
    for (size_t i = 0; i < request->topic_count; i++) {
        struct share_authz *sights = conn->memo;
        struct uuid id = request->topics[i].topic_id;
        if (find(sights, id) != NULL) {
            continue;
        }
        if (sights->count == SHARE_TOPICS_MAX) {
            return false;
        }
        conn->memo = sights =
            mem_resize(sights, 1, sizeof *sights + (sights->count + 1) * sizeof *sights->items);
        /* Metadata takes an id of zero for none, so that one is never asked about. */
        sights->items[sights->count++] = (struct authorized_topic){
            id, ERROR_UNKNOWN_TOPIC_ID, uuid_is_zero(id) ? UINT64_MAX : 0, ""};
    }
    return true;
}

static void on_topics(void *context, const struct metadata_response *response)
{
    struct queue_request *req = context;
    struct share_authz *sights = req->conn->memo;
    if (response == NULL) {
        queue_request_abort(req, "the broker did not say whether the client may read its topics");
        return;
    }
    struct topic_index index = topic_index_of(response, true, &req->arena);
    for (struct authorized_topic *s = sights->items; s < sights->items + sights->count; s++) {
        if (s->until_ms > sights->asked_ms) {
            continue;
        }
        const struct metadata_topic *topic =
            topic_index_find(&index, (struct topic_ref){.id = s->id});
        int16_t error_code = ERROR_UNKNOWN_TOPIC_ID;
        if (topic != NULL) {
            error_code = topic_error_for(topic, ACL_READ);
            snprintf(s->name, sizeof s->name, "%.*s", SLICE_ARGS(topic->name));
        }
        /* Java's consumer throws on most other errors, however briefly they last. */
        bool is_plain = error_code == ERROR_NONE || error_code == ERROR_TOPIC_AUTHORIZATION_FAILED;
        s->error_code = is_plain ? error_code : (int16_t)ERROR_UNKNOWN_TOPIC_ID;
        s->until_ms = sights->asked_ms + (error_code == ERROR_NONE ? ALLOWED_MS : DENIED_MS);
    }
    req->next(req);
}

void share_authz_renew(struct queue_request *req, const struct share_request *request,
                       queue_request_fn *next)
{
    struct conn_state *conn = req->conn;
    const struct share_authz *old = conn->memo;
    if (old == NULL || old->principal != req->principal || !add_topics(conn, request)) {
        free(conn->memo);
        conn->memo = mem_alloc(sizeof(struct share_authz));
        CHECK(add_topics(conn, request));
    }
    struct share_authz *sights = conn->memo;
    sights->principal = req->principal;
    sights->asked_ms = clock_monotonic_ms();

    struct topic_ref stale[SHARE_TOPICS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < sights->count; i++) {
        if (sights->items[i].until_ms <= sights->asked_ms) {
            stale[count++] = (struct topic_ref){.id = sights->items[i].id};
        }
    }
    req->next = next;
    if (count > 0) {
        probe_topics(req->ctx, stale, count, on_topics, req);
    } else {
        next(req);
    }
}
