/* The requests that name topics. When only some of those are held, the rest go on. */
#include "proxy/gate/visit.h"
#include "proxy/guard/docket.h"
#include "proxy/relay/probe.h"
#include "proxy/wire/errors.h"
#include "proxy/wire/fetch.h"
#include "proxy/wire/held.h"

#define HELD_MESSAGE "held by holdfast's recovery gate: see holdfast status"

struct split {
    struct topic_list held;
    struct topic_list kept;
};

struct write {
    struct visit *visit;
    struct docket docket;
};

static bool holds(const struct visit *v, struct topic_ref topic)
{
    return v->is_held || (v->holds_topics && gate_holds_topic(v->gate, topic.name, topic.id));
}

static struct split split(const struct visit *v, const struct topic_list *list)
{
    struct split s = {
        .held.topics = arena_array(v->arena, list->topic_count, sizeof *list->topics),
        .kept.topics = arena_array(v->arena, list->topic_count, sizeof *list->topics),
    };
    for (size_t i = 0; i < list->topic_count; i++) {
        struct topic_list *to = holds(v, list->topics[i].ref) ? &s.held : &s.kept;
        to->topics[to->topic_count++] = list->topics[i];
    }
    topic_list_fail(&s.held, ERROR_NOT_LEADER_OR_FOLLOWER);
    return s;
}

static void on_rest_answered(void *visit, const struct slice *theirs)
{
    struct visit *v = visit;
    struct buffer merged = {0};
    if (theirs != NULL && fetch_merge(v->version, *theirs, v->answer, &merged)) {
        exchange_answer(v->exchange, buffer_slice(&merged));
    } else {
        exchange_abort(v->exchange, "the broker did not answer for the topics that are not held");
    }
    buffer_fini(&merged);
}

/* `refusal` is the answer for the held topics alone. */
static void send_the_rest(struct visit *v, const struct topic_list *list, const struct split *s,
                          struct buffer *refusal)
{
    if (s->kept.topic_count == 0) {
        visit_refuse(v, refusal);
        return;
    }
    struct buffer rest = {0};
    visit_count(v, false);
    v->answer = exchange_keep(v->exchange, refusal);
    fetch_keep(v->version, exchange_request(v->exchange)->body, list, &s->kept, &rest);
    exchange_forward(v->exchange, exchange_keep(v->exchange, &rest), on_rest_answered, v);
}

/* A session's later requests need not name its topics. So a session goes on only if it began on
 * this connection since the gate last changed, with a request that had no held topic. */
void screen_fetch(struct visit *v)
{
    struct fetch_request m;
    if (!visit_is_sound(v, fetch_request_decode(&v->reader, v->version, v->arena, &m))) {
        return;
    }
    struct split s = split(v, &m.list);
    bool is_clear = !v->is_held && s.held.topic_count == 0;
    void **has_begun_session = exchange_connection_state(v->exchange);
    struct buffer body = {0};
    if (m.session_epoch > 0 && (!is_clear || *has_begun_session == NULL)) {
        fetch_response_encode(
            &(struct fetch_response){.error_code = ERROR_FETCH_SESSION_ID_NOT_FOUND}, v->version,
            &body);
        visit_refuse(v, &body);
    } else if (is_clear) {
        *has_begun_session = v->screen;
        exchange_pass(v->exchange);
    } else {
        fetch_response_encode(&(struct fetch_response){.list = s.held}, v->version, &body);
        send_the_rest(v, &m.list, &s, &body);
    }
}

/* A consumer that hears of a shorter log moves its position. One that asks about a held topic and
 * others would wait for all of them if it were refused, so that one is let through. */
void screen_epochs(struct visit *v)
{
    struct topic_list list;
    if (!visit_is_sound(v, epoch_query_decode(&v->reader, v->version, v->arena, &list))) {
        return;
    }
    struct split s = split(v, &list);
    if (s.kept.topic_count > 0) {
        exchange_pass(v->exchange);
        return;
    }
    struct buffer body = {0};
    epoch_refusal_encode(&s.held, v->version, &body);
    visit_refuse(v, &body);
}

static void answer_write(struct write *w)
{
    struct buffer body = {0};
    docket_encode_answer(&w->docket, w->visit->version, &body);
    exchange_answer(w->visit->exchange, exchange_keep(w->visit->exchange, &body));
}

static void on_rest_written(void *write, const struct slice *body)
{
    struct write *w = write;
    if (docket_read_answer(&w->docket, API_PRODUCE, w->visit->version, body)) {
        answer_write(w);
    } else {
        exchange_abort(w->visit->exchange, "the broker did not answer a Produce request");
    }
}

void screen_produce(struct visit *v)
{
    struct admin_part request;
    if (!visit_is_sound(
            v, admin_request_decode(&v->reader, API_PRODUCE, v->version, v->arena, &request))) {
        return;
    }
    struct write *w = arena_array(v->arena, 1, sizeof *w);
    struct docket *d = &w->docket;
    w->visit = v;
    if (!docket_init(d, API_PRODUCE, &request, DEPTH_PARTITION, v->arena)) {
        exchange_abort(v->exchange, "a Produce request has too many partitions");
        return;
    }
    for (size_t i = 0; i < d->count; i++) {
        if (holds(v, (struct topic_ref){d->items[i].entry->name, d->items[i].entry->id})) {
            docket_withhold(&d->items[i], ERROR_NOT_ENOUGH_REPLICAS, slice_of(HELD_MESSAGE));
        }
    }
    size_t passing = docket_select_passing(d);
    if (passing == d->count) {
        exchange_pass(v->exchange);
        return;
    }
    visit_count(v, request.type == ACKS_NONE);
    if (passing == 0) {
        answer_write(w);
        return;
    }
    /* The rows of the rest are needed, and acks=0 would bring none. */
    d->request.type = request.type == ACKS_NONE ? ACKS_LEADER : request.type;
    struct buffer body = {0};
    docket_encode(d, v->version, false, &body);
    exchange_forward(v->exchange, exchange_keep(v->exchange, &body), on_rest_written, w);
}

static void on_described(void *visit, const struct slice *body)
{
    struct visit *v = visit;
    if (body != NULL) {
        exchange_answer(v->exchange, *body);
    } else {
        exchange_abort(v->exchange, "the broker did not answer a Metadata request");
    }
}

static void on_probed(void *visit, const struct metadata_response *seen)
{
    struct visit *v = visit;
    if (seen == NULL) {
        on_described(v, NULL);
        return;
    }
    struct buffer body = {0};
    metadata_response_encode(seen, v->version, &body);
    exchange_answer(v->exchange, exchange_keep(v->exchange, &body));
}

/* Whoever may not write may not auto-create either. */
void screen_metadata(struct visit *v)
{
    struct metadata_request m;
    if (!visit_is_sound(v, metadata_request_decode(&v->reader, v->version, v->arena, &m))) {
        return;
    }
    bool is_risky = false;
    for (size_t i = 0; i < m.topic_count && m.allow_auto_topic_creation && !is_risky; i++) {
        is_risky = holds(v, m.topics[i]);
    }
    if (!is_risky) {
        exchange_pass(v->exchange);
    } else if (v->version < METADATA_NO_AUTO_CREATE_VERSION) {
        probe_topics(v->exchange, m.topics, m.topic_count, on_probed, v);
    } else {
        struct buffer body = {0};
        m.allow_auto_topic_creation = false;
        metadata_request_encode(&m, v->version, &body);
        exchange_forward(v->exchange, exchange_keep(v->exchange, &body), on_described, v);
    }
}
