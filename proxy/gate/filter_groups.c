/* The requests that are held by their group. */
#include "base/wire/consumer_group_heartbeat.h"
#include "base/wire/consumer_protocol.h"
#include "base/wire/errors.h"
#include "base/wire/heartbeat.h"
#include "base/wire/join_group.h"
#include "base/wire/leave_group.h"
#include "base/wire/offset_commit.h"
#include "base/wire/offset_fetch.h"
#include "base/wire/share_fetch.h"
#include "base/wire/share_group_heartbeat.h"
#include "base/wire/streams_group_heartbeat.h"
#include "base/wire/sync_group.h"
#include "proxy/gate/held_request.h"

enum member_role {
    ROLE_NONE,
    ROLE_PASSES, /* it leaves its group, or is a tool */
    ROLE_STARTS, /* it asks where to read from */
    ROLE_JOINS,
    ROLE_MEMBER,
};

/* What a refusal needs of any of them. */
struct group_request {
    enum member_role role;
    struct slice group;
    struct slice member; /* empty unless it is to be taken out of the group */
    const struct topic_ref *topics;
    size_t topic_count;
    struct topic_list list;
    bool is_unattached; /* a commit from no member */
};

static bool is_share(enum api_key key)
{
    return key == API_SHARE_GROUP_HEARTBEAT || key == API_SHARE_FETCH ||
           key == API_SHARE_ACKNOWLEDGE;
}

static void encode_refusal(const struct held_request *req, int16_t error_code, struct buffer *out)
{
    struct group_request *g = req->message;
    bool is_denied = error_code == ERROR_GROUP_AUTHORIZATION_FAILED;
    struct slice message = is_denied ? SLICE_NULL : slice_of(GATE_HELD_MESSAGE);
    struct share_response share = {.error_code =
                                       is_denied ? error_code : ERROR_SHARE_SESSION_NOT_FOUND};
    topic_list_fail(&g->list, error_code);
    switch (req->key) {
    case API_JOIN_GROUP:
        join_group_response_encode(
            &(struct join_group_response){.error_code = error_code, .generation_id = -1},
            req->version, out);
        break;
    case API_SYNC_GROUP:
        sync_group_response_encode(
            &(struct sync_group_response){.error_code = error_for_member(error_code)}, req->version,
            out);
        break;
    case API_HEARTBEAT:
        heartbeat_response_encode(error_for_member(error_code), req->version, out);
        break;
    case API_CONSUMER_GROUP_HEARTBEAT:
    case API_SHARE_GROUP_HEARTBEAT: /* whose response has the same layout */
        consumer_group_heartbeat_response_encode(
            &(struct consumer_group_heartbeat_response){.error_code = error_code,
                                                        .error_message = message},
            req->version, out);
        break;
    case API_STREAMS_GROUP_HEARTBEAT:
        streams_group_heartbeat_refusal_encode(error_code, message, req->version, out);
        break;
    case API_OFFSET_FETCH:
        offset_fetch_response_encode(&(struct offset_fetch){g->group, g->list, error_code},
                                     req->version, out);
        break;
    case API_OFFSET_COMMIT:
        offset_commit_response_encode(&g->list, req->version, out);
        break;
    case API_TXN_OFFSET_COMMIT:
        txn_offset_commit_response_encode(&g->list, req->version, out);
        break;
    case API_SHARE_FETCH:
        share_fetch_response_encode(&share, req->version, out);
        break;
    default:
        share_acknowledge_response_encode(&share, req->version, out);
    }
}

static void respond_now(struct held_request *req, int16_t error_code)
{
    struct buffer body = {0};
    encode_refusal(req, error_code, &body);
    request_ctx_respond(req->ctx, request_ctx_keep(req->ctx, &body));
}

static enum api_key departure_key(enum api_key key)
{
    bool is_classic = key == API_JOIN_GROUP || key == API_SYNC_GROUP || key == API_HEARTBEAT;
    return is_classic ? API_LEAVE_GROUP : key;
}

/* A member that forgot its id while the coordinator still knew it would keep its group occupied
 * until its session ran out. So it is asked to come again until the coordinator has responded. */
static void on_departed(void *context, const struct slice *body)
{
    struct held_request *req = context;
    enum api_key by = departure_key(req->key);
    struct reader r = api_reader(by, member_leave_version(by), body != NULL ? *body : SLICE_NULL);
    int16_t error_code = ERROR_NONE;
    if (!member_leave_response_decode(&r, by, &error_code)) {
        error_code = ERROR_COORDINATOR_NOT_AVAILABLE;
    }
    respond_now(req,
                error_is_between_coordinators(error_code) ? error_code : ERROR_UNKNOWN_MEMBER_ID);
}

/* The broker lets nobody else set a group's offsets while it has members. */
static void evict(struct held_request *req, const struct group_request *g)
{
    enum api_key by = departure_key(req->key);
    held_request_count(req);
    if (is_share(by) && request_ctx_broker_version(req->ctx, by) < member_leave_version(by)) {
        /* The group is the share-group front end's, and the broker would hang up. */
        respond_now(req, ERROR_UNKNOWN_MEMBER_ID);
        return;
    }
    struct buffer departure = {0};
    member_leave_encode(by, g->group, g->member, &departure);
    request_ctx_probe(req->ctx, by, member_leave_version(by),
                      request_ctx_keep(req->ctx, &departure), on_departed, req);
}

static void note_waiting(const struct held_request *req, const struct group_request *g)
{
    gate_note_waiting(req->gate, g->group,
                      is_share(req->key) ? slice_of(SHARE_GROUP_MARK) : SLICE_NULL);
    for (size_t i = 0; i < g->topic_count; i++) {
        gate_note_waiting(req->gate, g->group, g->topics[i].name);
    }
    for (size_t i = 0; req->key == API_OFFSET_FETCH && i < g->list.topic_count; i++) {
        gate_note_waiting(req->gate, g->group, g->list.topics[i].ref.name);
    }
    if (g->is_unattached) {
        held_request_ask_fencing(req, gate_fencing_defer, SLICE_NULL);
    }
}

static void on_rights(void *context, enum probe_verdict verdict)
{
    struct held_request *req = context;
    const struct group_request *g = req->message;
    if (verdict == PROBE_DENIED && req->key == API_OFFSET_FETCH) {
        request_ctx_pass(req->ctx); /* it is no consumer, and Describe is all that this takes */
        return;
    }
    if (verdict == PROBE_DENIED) {
        respond_now(req, ERROR_GROUP_AUTHORIZATION_FAILED);
        return;
    }
    if (verdict == PROBE_ALLOWED && req->holds_groups) {
        note_waiting(req, g);
    }
    if (g->member.size > 0) {
        evict(req, g);
        return;
    }
    struct buffer body = {0};
    encode_refusal(req, ERROR_COORDINATOR_LOAD_IN_PROGRESS, &body);
    held_request_refuse(req, &body);
}

static bool passes_fencing(const struct held_request *req, const struct group_request *g)
{
    if (g->role == ROLE_NONE || req->closings == 0) {
        return true;
    }
    if (g->role == ROLE_MEMBER) {
        return held_request_ask_fencing(req, gate_fencing_keeps, g->group);
    }
    return (!req->holds_groups || held_request_ask_fencing(req, gate_fencing_start, SLICE_NULL)) &&
           (g->role != ROLE_JOINS || held_request_ask_fencing(req, gate_fencing_enrol, g->group));
}

static bool stops(struct held_request *req, struct group_request g)
{
    if (g.role == ROLE_PASSES ||
        (!req->is_held && !gate_holds_group(req->gate, g.group) && passes_fencing(req, &g))) {
        return false;
    }
    struct group_request *kept = req->message = arena_array(req->arena, 1, sizeof g);
    *kept = g;
    probe_group_read(req->ctx, g.group, on_rights, req);
    return true;
}

bool held_request_stops_share(struct held_request *req, struct slice group)
{
    return stops(req, (struct group_request){.group = group});
}

static struct group_request of_join(const struct join_group_request *m, struct arena *arena)
{
    struct subscription s = {0};
    if (m->protocol_count > 0 && slice_is(m->protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        struct reader r = reader_of(m->protocols[0].metadata, false);
        if (!subscription_decode(&r, arena, &s)) {
            s = (struct subscription){0};
        }
    }
    return (struct group_request){m->member_id.size > 0 ? ROLE_MEMBER : ROLE_JOINS, m->group_id,
                                  m->member_id, s.topics, .topic_count = s.topic_count};
}

/* In the three protocols that have only a heartbeat, its epoch says whether it joins or leaves. A
 * share group needs no fencing, since a ShareFetch names its group. */
static struct group_request of_heartbeat(enum api_key key, struct slice group, struct slice member,
                                         int32_t epoch, const struct topic_ref *topics,
                                         size_t topic_count)
{
    member = epoch > MEMBER_EPOCH_JOIN ? member : SLICE_NULL;
    enum member_role role = epoch < MEMBER_EPOCH_JOIN ? ROLE_PASSES
                            : is_share(key)           ? ROLE_NONE
                            : member.size > 0         ? ROLE_MEMBER
                                                      : ROLE_JOINS;
    return (struct group_request){role, group, member, topics, .topic_count = topic_count};
}

static bool decode_request(struct held_request *req, struct group_request *g)
{
    struct reader *r = &req->reader;
    bool ok = false;
    if (req->key == API_JOIN_GROUP) {
        struct join_group_request m = {0};
        ok = join_group_request_decode(r, req->version, req->arena, &m);
        *g = ok ? of_join(&m, req->arena) : *g;
    } else if (req->key == API_SYNC_GROUP || req->key == API_HEARTBEAT) {
        struct heartbeat_request m = {0};
        ok = heartbeat_request_decode(r, req->version, &m);
        *g = (struct group_request){ROLE_MEMBER, m.group_id, .member = m.member_id};
    } else if (req->key == API_CONSUMER_GROUP_HEARTBEAT) {
        struct consumer_group_heartbeat_request m = {0};
        ok = consumer_group_heartbeat_request_decode(r, req->version, req->arena, &m);
        *g = of_heartbeat(req->key, m.group_id, m.member_id, m.member_epoch, m.subscription.topics,
                          m.subscription.topic_count);
    } else if (req->key == API_STREAMS_GROUP_HEARTBEAT) {
        struct streams_group_heartbeat_head m = {0};
        ok = streams_group_heartbeat_head_decode(r, &m);
        *g = of_heartbeat(req->key, m.group_id, m.member_id, m.member_epoch, NULL, 0);
    } else if (req->key == API_SHARE_GROUP_HEARTBEAT) {
        struct share_heartbeat_request m = {0};
        ok = share_group_heartbeat_request_decode(r, req->arena, &m);
        *g = of_heartbeat(req->key, m.group_id, m.member_id, m.member_epoch, m.topics,
                          m.topic_count);
    } else if (req->key == API_SHARE_ACKNOWLEDGE) {
        g->group = reader_nullable_string(r);
        ok = reader_ok(r);
    } else if (req->key == API_OFFSET_FETCH) {
        /* A consumer that found no offset would reset its position. Tools ask for all topics. */
        struct offset_fetch m = {0};
        ok = offset_fetch_request_decode(r, req->version, req->arena, &m);
        *g = (struct group_request){m.list.topic_count > 0 ? ROLE_STARTS : ROLE_PASSES, m.group_id,
                                    .list = m.list};
    } else {
        /* A topic that is held on its own stops no commit: Java's consumers retry one before a
         * rebalance for minutes, and read none of their other topics meanwhile. */
        bool is_plain = req->key == API_OFFSET_COMMIT;
        struct offset_commit_request m = {0};
        ok = is_plain ? offset_commit_request_decode(r, req->version, req->arena, &m)
                      : txn_offset_commit_request_decode(r, req->version, req->arena, &m);
        bool is_member = is_plain && m.generation_id_or_member_epoch >= 0;
        *g = (struct group_request){is_member ? ROLE_MEMBER : ROLE_NONE, m.group_id, .list = m.list,
                                    .is_unattached = is_plain && !is_member};
    }
    return ok;
}

void gate_filter_group(struct held_request *req)
{
    struct group_request g = {0};
    if (held_request_is_sound(req, decode_request(req, &g)) && !stops(req, g)) {
        request_ctx_pass(req->ctx);
    }
}
