/* The requests that are held by their group. */
#include "proxy/gate/visit.h"
#include "proxy/wire/classic_group.h"
#include "proxy/wire/consumer_group.h"
#include "proxy/wire/errors.h"
#include "proxy/wire/held.h"
#include "proxy/wire/offset_commit.h"
#include "proxy/wire/offset_fetch.h"
#include "proxy/wire/share_fetch.h"

#define HELD_MESSAGE "held by holdfast's recovery gate"

/* Passes the request on, or ends it as malformed, unless its group is held. */
static bool stops(struct visit *v, bool is_decoded, const struct slice *group)
{
    if (!visit_is_sound(v, is_decoded)) {
        return false;
    }
    if (!v->is_held && !gate_holds_group(v->gate, *group)) {
        exchange_pass(v->exchange);
        return false;
    }
    gate_note_waiting(v->gate, *group, SLICE_NULL);
    return true;
}

static void note_topics(const struct visit *v, struct slice group, const struct subscription *s)
{
    for (size_t i = 0; i < s->topic_count; i++) {
        gate_note_waiting(v->gate, group, s->topics[i].name);
    }
}

static void on_departed(void *visit, const struct slice *body)
{
    (void)body; /* if that failed, the member's session runs out instead */
    visit_answer_late(visit);
}

/* The broker lets nobody else set a group's offsets while it has members. */
static void evict(struct visit *v, enum api_key by, struct slice group, struct slice member,
                  struct buffer *answer)
{
    struct buffer departure = {0};
    visit_count(v, false);
    v->answer = exchange_keep(v->exchange, answer);
    departure_encode(by, group, member, &departure);
    exchange_probe(v->exchange, by, 0, exchange_keep(v->exchange, &departure), on_departed, v);
}

void screen_join(struct visit *v)
{
    struct join_group_request m;
    if (!stops(v, join_group_request_decode(&v->reader, v->version, v->arena, &m), &m.group_id)) {
        return;
    }
    if (m.protocol_count > 0 && slice_is(m.protocol_type, CONSUMER_PROTOCOL_TYPE)) {
        struct reader r = reader_of(m.protocols[0].metadata, false);
        struct subscription subscription;
        if (subscription_decode(&r, v->arena, &subscription)) {
            note_topics(v, m.group_id, &subscription);
        }
    }
    /* A member that joins again must not stay in the group at the broker either. */
    bool is_member = m.member_id.size > 0;
    struct join_group_response refusal = {
        .error_code = is_member ? ERROR_UNKNOWN_MEMBER_ID : ERROR_COORDINATOR_LOAD_IN_PROGRESS,
        .generation_id = -1};
    struct buffer body = {0};
    join_group_response_encode(&refusal, v->version, &body);
    if (is_member) {
        evict(v, API_LEAVE_GROUP, m.group_id, m.member_id, &body);
    } else {
        visit_refuse(v, &body);
    }
}

void screen_member(struct visit *v)
{
    struct heartbeat_request m;
    if (!stops(v, heartbeat_request_decode(&v->reader, v->version, &m), &m.group_id)) {
        return;
    }
    struct buffer body = {0};
    if (v->key == API_HEARTBEAT) {
        heartbeat_response_encode(ERROR_UNKNOWN_MEMBER_ID, v->version, &body);
    } else {
        sync_group_response_encode(
            &(struct sync_group_response){.error_code = ERROR_UNKNOWN_MEMBER_ID}, v->version,
            &body);
    }
    evict(v, API_LEAVE_GROUP, m.group_id, m.member_id, &body);
}

/* ShareGroupHeartbeat's answer has the same layout. */
static void encode_heartbeat_refusal(const struct visit *v, int16_t error_code, struct buffer *out)
{
    struct consumer_group_heartbeat_response refusal = {.error_code = error_code,
                                                        .error_message = slice_of(HELD_MESSAGE)};
    consumer_group_heartbeat_response_encode(&refusal, v->version, out);
}

void screen_heartbeat(struct visit *v)
{
    struct consumer_group_heartbeat_request m;
    bool is_decoded = consumer_group_heartbeat_request_decode(&v->reader, v->version, v->arena, &m);
    if (is_decoded && m.member_epoch < MEMBER_EPOCH_JOIN) {
        exchange_pass(v->exchange);
        return;
    }
    if (!stops(v, is_decoded, &m.group_id)) {
        return;
    }
    struct buffer body = {0};
    note_topics(v, m.group_id, &m.subscription);
    if (m.member_epoch == MEMBER_EPOCH_JOIN) {
        encode_heartbeat_refusal(v, ERROR_COORDINATOR_LOAD_IN_PROGRESS, &body);
        visit_refuse(v, &body);
    } else {
        encode_heartbeat_refusal(v, ERROR_UNKNOWN_MEMBER_ID, &body);
        evict(v, API_CONSUMER_GROUP_HEARTBEAT, m.group_id, m.member_id, &body);
    }
}

static void hang_up(void *visit)
{
    exchange_abort(((struct visit *)visit)->exchange, "a streams group is " HELD_MESSAGE);
}

/* All of these requests start with their group. */
void screen_other_group(struct visit *v)
{
    struct slice group = reader_nullable_string(&v->reader);
    if (!stops(v, reader_ok(&v->reader), &group)) {
        return;
    }
    struct buffer body = {0};
    if (v->key == API_STREAMS_GROUP_HEARTBEAT) {
        visit_count(v, false);
        exchange_linger(v->exchange, hang_up, v);
        return;
    }
    const struct share_response no_session = {.error_code = ERROR_SHARE_SESSION_NOT_FOUND};
    if (v->key == API_SHARE_GROUP_HEARTBEAT) {
        encode_heartbeat_refusal(v, ERROR_COORDINATOR_LOAD_IN_PROGRESS, &body);
    } else if (v->key == API_SHARE_FETCH) {
        share_fetch_response_encode(&no_session, v->version, &body);
    } else {
        share_acknowledge_response_encode(&no_session, v->version, &body);
    }
    visit_refuse(v, &body);
}

/* A consumer that found no offset would reset its position. Tools ask for all topics, and pass. */
void screen_offset_fetch(struct visit *v)
{
    struct offset_fetch m;
    bool is_decoded = offset_fetch_request_decode(&v->reader, v->version, v->arena, &m);
    if (is_decoded && m.list.topic_count == 0) {
        exchange_pass(v->exchange);
        return;
    }
    if (!stops(v, is_decoded, &m.group_id)) {
        return;
    }
    for (size_t i = 0; i < m.list.topic_count; i++) {
        gate_note_waiting(v->gate, m.group_id, m.list.topics[i].ref.name);
    }
    struct buffer body = {0};
    m.error_code = ERROR_COORDINATOR_LOAD_IN_PROGRESS;
    topic_list_fail(&m.list, m.error_code);
    offset_fetch_response_encode(&m, v->version, &body);
    visit_refuse(v, &body);
}

/* A topic that is held on its own stops no commit: Java's consumers retry one before a rebalance
 * for minutes, and read none of their other topics meanwhile. */
void screen_commit(struct visit *v)
{
    bool is_plain = v->key == API_OFFSET_COMMIT;
    struct offset_commit_request m;
    bool is_decoded = is_plain
                          ? offset_commit_request_decode(&v->reader, v->version, v->arena, &m)
                          : txn_offset_commit_request_decode(&v->reader, v->version, v->arena, &m);
    if (!stops(v, is_decoded, &m.group_id)) {
        return;
    }
    struct buffer body = {0};
    topic_list_fail(&m.list, ERROR_COORDINATOR_LOAD_IN_PROGRESS);
    if (is_plain) {
        offset_commit_response_encode(&m.list, v->version, &body);
    } else {
        txn_offset_commit_response_encode(&m.list, v->version, &body);
    }
    visit_refuse(v, &body);
}
