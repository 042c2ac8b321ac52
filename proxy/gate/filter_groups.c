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

enum standing {
    STANDING_NONE,
    STANDING_STARTS, /* it asks where to read from */
    STANDING_JOINS,
    STANDING_MEMBER,
};

/* What a refusal needs of any of them. */
struct group_request {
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

static void encode_share_refusal(const struct held_request *v, int16_t error_code,
                                 struct buffer *out)
{
    struct share_response m = {.error_code = error_code};
    if (error_code != ERROR_GROUP_AUTHORIZATION_FAILED) {
        m.error_code = ERROR_SHARE_SESSION_NOT_FOUND;
    }
    if (v->key == API_SHARE_FETCH) {
        share_fetch_response_encode(&m, v->version, out);
    } else {
        share_acknowledge_response_encode(&m, v->version, out);
    }
}

static void encode_refusal(const struct held_request *v, int16_t error_code, struct buffer *out)
{
    struct group_request *p = v->message;
    struct slice message =
        error_code != ERROR_GROUP_AUTHORIZATION_FAILED ? slice_of(HELD_MESSAGE) : SLICE_NULL;
    topic_list_fail(&p->list, error_code);
    switch (v->key) {
    case API_JOIN_GROUP:
        join_group_response_encode(
            &(struct join_group_response){.error_code = error_code, .generation_id = -1},
            v->version, out);
        break;
    case API_SYNC_GROUP:
        sync_group_response_encode(
            &(struct sync_group_response){.error_code = error_for_member(error_code)}, v->version,
            out);
        break;
    case API_HEARTBEAT:
        heartbeat_response_encode(error_for_member(error_code), v->version, out);
        break;
    case API_CONSUMER_GROUP_HEARTBEAT:
    case API_SHARE_GROUP_HEARTBEAT: /* whose answer has the same layout */
        consumer_group_heartbeat_response_encode(
            &(struct consumer_group_heartbeat_response){.error_code = error_code,
                                                        .error_message = message},
            v->version, out);
        break;
    case API_STREAMS_GROUP_HEARTBEAT:
        streams_group_heartbeat_refusal_encode(error_code, message, v->version, out);
        break;
    case API_OFFSET_FETCH:
        offset_fetch_response_encode(&(struct offset_fetch){p->group, p->list, error_code},
                                     v->version, out);
        break;
    case API_OFFSET_COMMIT:
        offset_commit_response_encode(&p->list, v->version, out);
        break;
    case API_TXN_OFFSET_COMMIT:
        txn_offset_commit_response_encode(&p->list, v->version, out);
        break;
    default:
        encode_share_refusal(v, error_code, out);
    }
}

static void answer_now(struct held_request *v, int16_t error_code)
{
    struct buffer body = {0};
    encode_refusal(v, error_code, &body);
    request_ctx_respond(v->exchange, request_ctx_keep(v->exchange, &body));
}

static enum api_key departure_key(enum api_key key)
{
    bool is_classic = key == API_JOIN_GROUP || key == API_SYNC_GROUP || key == API_HEARTBEAT;
    return is_classic ? API_LEAVE_GROUP : key;
}

/* A member that forgot its id while the coordinator still knew it would keep its group occupied
 * until its session ran out. So it is asked to come again until the coordinator has answered. */
static void on_departed(void *visit, const struct slice *body)
{
    struct held_request *v = visit;
    enum api_key by = departure_key(v->key);
    struct reader r = api_reader(by, member_leave_version(by), body != NULL ? *body : SLICE_NULL);
    int16_t error_code = ERROR_NONE;
    if (!member_leave_response_decode(&r, by, &error_code)) {
        error_code = ERROR_COORDINATOR_NOT_AVAILABLE;
    }
    answer_now(v, error_is_between_coordinators(error_code) ? error_code : ERROR_UNKNOWN_MEMBER_ID);
}

/* The broker lets nobody else set a group's offsets while it has members. */
static void evict(struct held_request *v, const struct group_request *p)
{
    enum api_key by = departure_key(v->key);
    held_request_count(v, false);
    if (is_share(by) && request_ctx_broker_version(v->exchange, by) < member_leave_version(by)) {
        answer_now(v, ERROR_UNKNOWN_MEMBER_ID); /* the share door's: the broker would hang up */
        return;
    }
    struct buffer departure = {0};
    member_leave_encode(by, p->group, p->member, &departure);
    request_ctx_probe(v->exchange, by, member_leave_version(by),
                      request_ctx_keep(v->exchange, &departure), on_departed, v);
}

static void note_waiting(const struct held_request *v, const struct group_request *p)
{
    gate_note_waiting(v->gate, p->group,
                      is_share(v->key) ? slice_of(SHARE_GROUP_MARK) : SLICE_NULL);
    for (size_t i = 0; i < p->topic_count; i++) {
        gate_note_waiting(v->gate, p->group, p->topics[i].name);
    }
    for (size_t i = 0; v->key == API_OFFSET_FETCH && i < p->list.topic_count; i++) {
        gate_note_waiting(v->gate, p->group, p->list.topics[i].ref.name);
    }
    if (p->is_unattached) {
        held_request_ask_fencing(v, gate_fencing_defer, SLICE_NULL);
    }
}

static void on_rights(void *visit, enum probe_verdict verdict)
{
    struct held_request *v = visit;
    const struct group_request *p = v->message;
    if (verdict == PROBE_DENIED && v->key == API_OFFSET_FETCH) {
        request_ctx_pass(v->exchange); /* it is no consumer, and Describe is all that this takes */
        return;
    }
    if (verdict == PROBE_DENIED) {
        answer_now(v, ERROR_GROUP_AUTHORIZATION_FAILED);
        return;
    }
    if (verdict == PROBE_ALLOWED && v->holds_groups) {
        note_waiting(v, p);
    }
    if (p->member.size > 0) {
        evict(v, p);
        return;
    }
    struct buffer body = {0};
    encode_refusal(v, ERROR_COORDINATOR_LOAD_IN_PROGRESS, &body);
    held_request_refuse(v, &body);
}

static bool is_on_the_fencing(const struct held_request *v, struct slice group,
                              enum standing standing)
{
    if (standing == STANDING_NONE || v->closings == 0) {
        return true;
    }
    if (standing == STANDING_MEMBER) {
        return held_request_ask_fencing(v, gate_fencing_keeps, group);
    }
    return (!v->holds_groups || held_request_ask_fencing(v, gate_fencing_start, SLICE_NULL)) &&
           (standing != STANDING_JOINS || held_request_ask_fencing(v, gate_fencing_enrol, group));
}

static bool stops(struct held_request *v, struct group_request p, enum standing standing)
{
    if (!v->is_held && !gate_holds_group(v->gate, p.group) &&
        is_on_the_fencing(v, p.group, standing)) {
        return false;
    }
    struct group_request *kept = v->message = arena_array(v->arena, 1, sizeof p);
    *kept = p;
    probe_group_read(v->exchange, p.group, on_rights, v);
    return true;
}

static void gate_filter_group_request(struct held_request *v, struct group_request p,
                                      enum standing standing)
{
    if (!stops(v, p, standing)) {
        request_ctx_pass(v->exchange);
    }
}

static void gate_filter_membership(struct held_request *v, struct group_request p)
{
    gate_filter_group_request(v, p, p.member.size > 0 ? STANDING_MEMBER : STANDING_JOINS);
}

void gate_filter_join(struct held_request *v)
{
    struct join_group_request m;
    if (!held_request_is_sound(v,
                               join_group_request_decode(&v->reader, v->version, v->arena, &m))) {
        return;
    }
    struct subscription s = {0};
    if (m.protocol_count > 0 && slice_is(m.protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        struct reader r = reader_of(m.protocols[0].metadata, false);
        if (!subscription_decode(&r, v->arena, &s)) {
            s = (struct subscription){0};
        }
    }
    gate_filter_membership(
        v, (struct group_request){m.group_id, m.member_id, s.topics, .topic_count = s.topic_count});
}

void gate_filter_member(struct held_request *v)
{
    struct heartbeat_request m;
    if (held_request_is_sound(v, heartbeat_request_decode(&v->reader, v->version, &m))) {
        gate_filter_group_request(v, (struct group_request){m.group_id, .member = m.member_id},
                                  STANDING_MEMBER);
    }
}

/* In the three protocols that have only a heartbeat, its epoch says whether it joins or leaves. */
static void gate_filter_beat(struct held_request *v, struct group_request p, int32_t member_epoch)
{
    p.member = member_epoch > MEMBER_EPOCH_JOIN ? p.member : SLICE_NULL;
    if (member_epoch < MEMBER_EPOCH_JOIN) {
        request_ctx_pass(v->exchange);
    } else if (is_share(v->key)) {
        gate_filter_group_request(v, p, STANDING_NONE); /* a ShareFetch names its group */
    } else {
        gate_filter_membership(v, p);
    }
}

void gate_filter_heartbeat(struct held_request *v)
{
    struct consumer_group_heartbeat_request m;
    if (held_request_is_sound(
            v, consumer_group_heartbeat_request_decode(&v->reader, v->version, v->arena, &m))) {
        struct group_request p = {m.group_id, m.member_id, m.subscription.topics,
                                  .topic_count = m.subscription.topic_count};
        gate_filter_beat(v, p, m.member_epoch);
    }
}

void gate_filter_streams_heartbeat(struct held_request *v)
{
    struct streams_group_heartbeat_head m;
    if (held_request_is_sound(v, streams_group_heartbeat_head_decode(&v->reader, &m))) {
        gate_filter_beat(v, (struct group_request){m.group_id, .member = m.member_id},
                         m.member_epoch);
    }
}

void gate_filter_share_heartbeat(struct held_request *v)
{
    struct share_heartbeat_request m;
    if (held_request_is_sound(v, share_group_heartbeat_request_decode(&v->reader, v->arena, &m))) {
        struct group_request p = {m.group_id, m.member_id, m.topics, .topic_count = m.topic_count};
        gate_filter_beat(v, p, m.member_epoch);
    }
}

bool held_request_stops_share(struct held_request *v, struct slice group)
{
    return stops(v, (struct group_request){.group = group}, STANDING_NONE);
}

void gate_filter_share_acknowledge(struct held_request *v)
{
    struct slice group = reader_nullable_string(&v->reader);
    if (held_request_is_sound(v, reader_ok(&v->reader))) {
        gate_filter_group_request(v, (struct group_request){.group = group}, STANDING_NONE);
    }
}

/* A consumer that found no offset would reset its position. Tools ask for all topics, and pass. */
void gate_filter_offset_fetch(struct held_request *v)
{
    struct offset_fetch m;
    if (!held_request_is_sound(v,
                               offset_fetch_request_decode(&v->reader, v->version, v->arena, &m))) {
        return;
    }
    if (m.list.topic_count == 0) {
        request_ctx_pass(v->exchange);
    } else {
        gate_filter_group_request(v, (struct group_request){m.group_id, .list = m.list},
                                  STANDING_STARTS);
    }
}

/* A topic that is held on its own stops no commit: Java's consumers retry one before a rebalance
 * for minutes, and read none of their other topics meanwhile. */
void gate_filter_commit(struct held_request *v)
{
    bool is_plain = v->key == API_OFFSET_COMMIT;
    struct offset_commit_request m;
    bool is_decoded = is_plain
                          ? offset_commit_request_decode(&v->reader, v->version, v->arena, &m)
                          : txn_offset_commit_request_decode(&v->reader, v->version, v->arena, &m);
    if (held_request_is_sound(v, is_decoded)) {
        struct group_request p = {m.group_id, .list = m.list,
                                  .is_unattached = is_plain && m.generation_id_or_member_epoch < 0};
        gate_filter_group_request(v, p,
                                  is_plain && !p.is_unattached ? STANDING_MEMBER : STANDING_NONE);
    }
}
