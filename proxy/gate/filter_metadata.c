/*
 * Metadata, while the gate holds anything and for the settle time after.
 *
 * A log that is rebuilt, or comes back from a copy, has lower leader epochs than its clients
 * remember. They take such a response for a stale one, keep the old leader and epoch, and ask again
 * for ever. What makes them forget is a partition with neither leader nor epoch, so a connection
 * that keeps asking is shown that now and then. Without a leader it cannot read meanwhile, and it
 * checks its position as usual once the true response follows.
 *
 * Other clients must not be shown it: librdkafka's look-ups of offsets fail on a cached response
 * without a leader, and do not ask again.
 */
#include "base/wire/errors.h"
#include "proxy/gate/held_request.h"

static void pass_response(void *context, const struct slice *body)
{
    struct held_request *req = context;
    if (body != NULL) {
        request_ctx_respond(req->ctx, *body);
    } else {
        request_ctx_abort(req->ctx, "the broker did not respond to a Metadata request");
    }
}

static void encode_response(void *context, const struct metadata_response *m)
{
    struct held_request *req = context;
    if (m == NULL) {
        pass_response(req, NULL);
        return;
    }
    struct buffer body = {0};
    metadata_response_encode(m, req->version, &body);
    request_ctx_respond(req->ctx, request_ctx_keep(req->ctx, &body));
}

/* Lanes have no epoch to forget, and nor have the partitions of an old version. */
static void hide_leaders(struct metadata_topic *topic)
{
    for (size_t i = 0; i < topic->partition_count; i++) {
        struct metadata_partition *p = &topic->partitions[i];
        if (p->leader_epoch >= 0) {
            p->error_code = ERROR_LEADER_NOT_AVAILABLE;
            p->leader_id = -1;
            p->leader_epoch = -1;
        }
    }
}

static void pass_leaderless(void *context, const struct slice *body)
{
    struct held_request *req = context;
    struct reader r = api_reader(API_METADATA, req->version, body != NULL ? *body : SLICE_NULL);
    struct metadata_response m;
    if (!metadata_response_decode(&r, req->version, req->arena, &m) ||
        !request_ctx_charge(req->ctx, r.allocated_bytes)) {
        pass_response(req, body);
        return;
    }
    uint64_t settle_time_ms = request_ctx_settings(req->ctx)->gate.settle_time_ms;
    for (size_t i = 0; i < m.topic_count; i++) {
        if (gate_has_held_topic(req->gate, m.topics[i].name, settle_time_ms)) {
            hide_leaders(&m.topics[i]);
        }
    }
    encode_response(req, &m);
}

/* Whoever may not write may not auto-create either. */
static bool may_create_held_topic(const struct held_request *req, const struct metadata_request *m)
{
    for (size_t i = 0; i < m->topic_count && m->allow_auto_topic_creation; i++) {
        if (held_request_holds_topic(req, m->topics[i])) {
            return true;
        }
    }
    return false;
}

void gate_filter_metadata(struct held_request *req)
{
    struct slice question = req->reader.rest;
    struct metadata_request m;
    if (!held_request_is_sound(
            req, metadata_request_decode(&req->reader, req->version, req->arena, &m))) {
        return;
    }
    bool is_risky = may_create_held_topic(req, &m);
    bool is_leaderless = m.topic_count > 0 && held_request_is_insistent(req, question);
    if (!is_risky && !is_leaderless) {
        request_ctx_pass(req->ctx);
    } else if (is_risky && req->version < METADATA_NO_AUTO_CREATE_VERSION) {
        probe_topics(req->ctx, m.topics, m.topic_count, encode_response, req);
    } else {
        struct buffer body = {0};
        m.allow_auto_topic_creation &= !is_risky;
        metadata_request_encode(&m, req->version, &body);
        request_ctx_forward(req->ctx, request_ctx_keep(req->ctx, &body),
                            is_leaderless ? pass_leaderless : pass_response, req);
    }
}
