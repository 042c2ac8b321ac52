/*
 * Decides whether a Produce request with acks 0 or 1 goes to the broker with acks=all.
 *
 * force_acks_plan is the hot path. A request is streamed when its head and its first topic decide
 * it, and buffered for produce_request.c only when the rest matters. Acks belong to the request, so
 * one topic that is forced forces the others in it.
 *
 * produce_force_acks (base/wire/produce.c) changes the bytes of a request that is streamed. The
 * relay's sender takes the others: it merges them, and keeps those with acks=0 until they are
 * written.
 */
#include "base/clock.h"
#include "proxy/guard/partial_write.h"
#include "proxy/guard/produce_request.h"

static bool may_refuse(const struct known_topic *t)
{
    return t->refused_count > 0 || (t->effective.rule->refuse_writes_below_floor &&
                                    clock_monotonic_ms() >= t->healthy_until_ms);
}

/* TREAT_BY_TOPIC unless the request's first topic, which comes before any record, settles it. */
static enum treatment treat_by_first_topic(struct producer_state *p,
                                           const struct produce_query *query)
{
    struct reader r = *query->topics;
    struct produce_first_topic first;
    if (!produce_first_topic_decode(&r, query->header->version, &first) ||
        first.topic.size > TOPIC_NAME_BYTES_MAX) {
        return TREAT_BY_TOPIC;
    }
    producer_state_trim(p);
    const struct known_topic *t =
        producer_state_find(p, (struct topic_ref){first.topic, first.topic_id});
    if (t == NULL || may_refuse(t)) {
        return TREAT_BY_TOPIC;
    }
    enum treatment treatment =
        acks_is_weak(query->head->acks) ? producer_state_treatment(&t->effective) : TREAT_KEEP;
    bool binds_the_rest = treatment == TREAT_FORCE && !p->has_floors && !p->has_rejections;
    return first.topic_count == 1 || binds_the_rest ? treatment : TREAT_BY_TOPIC;
}

enum produce_plan force_acks_plan(void *guard, const struct produce_query *query)
{
    bool weak = acks_is_weak(query->head->acks);
    if (unlocks_internal_topics(query->header)) {
        return PRODUCE_HOLD;
    }
    if (!weak && query->settings->policy.rule_count == 0) {
        return PRODUCE_KEEP;
    }
    struct producer_state *p = producer_state_of(query);
    enum treatment treatment = weak ? p->treatment : TREAT_KEEP;
    if (p->has_floors || treatment == TREAT_BY_TOPIC) {
        treatment = treat_by_first_topic(p, query);
    }
    switch (treatment) {
    case TREAT_KEEP:
        return PRODUCE_KEEP;
    case TREAT_FORCE:
        producer_state_count(p, guard, PRODUCE_ACKS_FORCED);
        return PRODUCE_FORCE;
    case TREAT_WOULD_FORCE:
        producer_state_count(p, guard, PRODUCE_ACKS_WOULD_FORCE);
        return PRODUCE_KEEP;
    case TREAT_WOULD_REJECT:
        producer_state_count(p, guard, PRODUCE_WRITES_WOULD_REFUSE);
        return PRODUCE_KEEP;
    default:
        return PRODUCE_HOLD;
    }
}

/* Notes what the acks of one topic that is sent on call for. An unknown topic is forced. */
static void treat_acks(struct produce_request *w, const struct admin_part *topic)
{
    if (!acks_is_weak(w->head.acks)) {
        return;
    }
    const struct known_topic *t = produce_request_topic(w, topic);
    enum treatment treatment =
        t != NULL ? producer_state_treatment(&t->effective) : w->producer->treatment;
    w->counts[PRODUCE_ACKS_WOULD_FORCE] |= treatment == TREAT_WOULD_FORCE;
    w->counts[PRODUCE_WRITES_WOULD_REFUSE] |= treatment == TREAT_WOULD_REJECT;
    w->counts[PRODUCE_ACKS_FORCED] |=
        treatment == TREAT_FORCE || treatment == TREAT_REJECT || treatment == TREAT_BY_TOPIC;
}

/* The last use of the connection's topics for this request. */
static void count_request(struct produce_request *w)
{
    producer_state_trim(w->producer);
    for (enum produce_counter_kind kind = 0; kind < PRODUCE_COUNTER_KINDS; kind++) {
        if (w->counts[kind]) {
            producer_state_count(w->producer, w->guard, kind);
        }
    }
}

void force_acks_pass(struct produce_request *w)
{
    for (size_t i = 0; i < w->request.items.count; i++) {
        treat_acks(w, &w->request.items.parts[i]);
    }
    count_request(w);
    if (w->counts[PRODUCE_ACKS_FORCED]) {
        request_ctx_pass_forced(w->ctx);
    } else {
        request_ctx_pass(w->ctx);
    }
}

void force_acks_forward_rest(struct produce_request *w)
{
    struct request_items *list = &w->list;
    if (request_items_select_passing(list) == list->count) {
        force_acks_pass(w);
        return;
    }
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].selected) {
            treat_acks(w, list->items[i].entry);
        }
    }
    count_request(w);
    partial_write(w->ctx, list, w->counts[PRODUCE_ACKS_FORCED]);
}
