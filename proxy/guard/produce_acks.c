/*
 * Produce. A request is streamed when its fate follows from its head and its first topic, and held
 * whole only when it depends on the rest. Acks belong to the request, so one topic that is forced
 * forces the others in it.
 *
 * The ledger's counts of in-sync replicas only raise a suspicion. A write is refused on a fresh
 * answer from the broker, which also says whether the client may write at all.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/wire/errors.h"
#include "policy/format.h"
#include "proxy/guard/api_table.h"
#include "proxy/guard/partial_write.h"
#include "proxy/guard/producer_state.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    SOUND_FOR_MS = 1000,
    TOPIC_ID_VERSION = 13,
};

struct write {
    const struct guard *guard;
    struct request_ctx *exchange;
    struct producer_state *producer;
    struct produce_head head;
    int16_t version;
    uint64_t now_ms;
    struct admin_part request;
    struct request_items docket; /* made only when something may be refused */
    bool counts[TALLY_KIND_COUNT];
};

static bool is_weak(int16_t acks)
{
    return acks == ACKS_NONE || acks == ACKS_LEADER;
}

/* The broker lets this client id write to the topics that hold offsets and transactions. */
static bool unlocks_internal_topics(const struct request_header *header)
{
    return slice_is(header->client_id, "__admin_client");
}

static bool may_refuse(const struct known_topic *t)
{
    return t->refused_count > 0 ||
           (t->terms.rule->refuse_writes_below_floor && clock_monotonic_ms() >= t->sound_until_ms);
}

/* TREAT_BY_TOPIC unless the request's first topic, which comes before any record, settles it. */
static enum treatment treat_by_lead(struct producer_state *p,
                                    const struct produce_question *question)
{
    struct reader r = *question->topics;
    struct produce_first_topic lead;
    if (!produce_first_topic_decode(&r, question->header->version, &lead) ||
        lead.topic.size > TOPIC_NAME_BYTES_MAX) {
        return TREAT_BY_TOPIC;
    }
    producer_state_trim(p);
    const struct known_topic *t =
        producer_state_find(p, (struct topic_ref){lead.topic, lead.topic_id});
    if (t == NULL || may_refuse(t)) {
        return TREAT_BY_TOPIC;
    }
    enum treatment treatment =
        is_weak(question->head->acks) ? producer_state_treatment(&t->terms) : TREAT_KEEP;
    bool binds_the_rest = treatment == TREAT_FORCE && !p->has_floors && !p->has_rejections;
    return lead.topic_count == 1 || binds_the_rest ? treatment : TREAT_BY_TOPIC;
}

enum produce_plan writes_plan(void *guard, const struct produce_question *question)
{
    bool weak = is_weak(question->head->acks);
    if (unlocks_internal_topics(question->header)) {
        return PRODUCE_HOLD;
    }
    if (!weak && question->settings->policy.rule_count == 0) {
        return PRODUCE_KEEP;
    }
    struct producer_state *p = producer_state_of(question);
    enum treatment treatment = weak ? p->treatment : TREAT_KEEP;
    if (p->has_floors || treatment == TREAT_BY_TOPIC) {
        treatment = treat_by_lead(p, question);
    }
    switch (treatment) {
    case TREAT_KEEP:
        return PRODUCE_KEEP;
    case TREAT_FORCE:
        producer_state_count(p, guard, TALLY_ACKS_FORCED);
        return PRODUCE_FORCE;
    case TREAT_WOULD_FORCE:
        producer_state_count(p, guard, TALLY_ACKS_WOULD_FORCE);
        return PRODUCE_KEEP;
    case TREAT_WOULD_REJECT:
        producer_state_count(p, guard, TALLY_WRITES_WOULD_REFUSE);
        return PRODUCE_KEEP;
    default:
        return PRODUCE_HOLD;
    }
}

void writes_close(void *guard, void *connection_state, bool by_client)
{
    (void)by_client;
    (void)guard;
    producer_state_free(connection_state);
}

static struct topic_ref ref_of(const struct admin_part *topic)
{
    return (struct topic_ref){topic->name, topic->id};
}

static struct known_topic *find_topic(struct write *w, const struct admin_part *topic)
{
    if (topic->name.size > TOPIC_NAME_BYTES_MAX) {
        return NULL;
    }
    struct known_topic *t = producer_state_find(w->producer, ref_of(topic));
    if (t == NULL) {
        const char *name =
            ledger_peek_name(w->guard->ledger, topic->id, request_ctx_arena(w->exchange));
        t = name != NULL ? producer_state_learn(w->producer, slice_of(name), topic->id) : NULL;
    }
    return t;
}

static bool is_below_floor(const struct effective_rule *terms, size_t replicas, size_t in_sync)
{
    return terms->rule->refuse_writes_below_floor &&
           (replicas < terms->rule->min_replicas || in_sync < terms->rule->min_in_sync);
}

static bool was_below_floor(const struct known_topic *t, const struct topic_facts *facts,
                            int64_t partition)
{
    return partition < 0 || partition >= facts->partition_count ||
           is_below_floor(&t->terms, (size_t)facts->partitions[partition].replicas,
                          (size_t)facts->partitions[partition].in_sync);
}

static bool may_be_below_floor(struct write *w, struct known_topic *t, struct admin_list written)
{
    if (!t->terms.rule->refuse_writes_below_floor || w->now_ms < t->sound_until_ms) {
        return false;
    }
    struct topic_facts facts;
    if (ledger_peek_topic(w->guard->ledger, slice_of(t->name), request_ctx_arena(w->exchange),
                          &facts) != PEEK_FOUND ||
        facts.partitions == NULL) {
        return true;
    }
    bool sound = true;
    for (int32_t i = 0; i < facts.partition_count && sound; i++) {
        sound = !was_below_floor(t, &facts, i);
    }
    t->sound_until_ms = sound ? w->now_ms + SOUND_FOR_MS : 0;
    for (size_t i = 0; i < written.count; i++) {
        if (was_below_floor(t, &facts, written.parts[i].index)) {
            return true;
        }
    }
    return false;
}

static bool is_rejected(const struct write *w, const struct known_topic *t)
{
    return is_weak(w->head.acks) && t->terms.rule->acks == ACKS_RULE_REJECT;
}

static bool is_forbidden_internal(const struct write *w, const struct known_topic *t)
{
    return unlocks_internal_topics(&request_ctx_request(w->exchange)->header) &&
           guarded_api_is_internal(slice_of(t->name)) &&
           effective_rule_decide(&t->terms, ACTION_ALTER_CLUSTER, false) == DECISION_REFUSED;
}

static bool is_suspect(struct write *w, const struct admin_part *topic)
{
    struct known_topic *t = find_topic(w, topic);
    if (t == NULL) {
        return topic->name.data == NULL;
    }
    for (size_t i = 0; i < topic->items.count && t->refused_count > 0; i++) {
        const struct admin_part *p = &topic->items.parts[i];
        if (producer_state_overtakes(t, (int32_t)p->index, p->value, w->now_ms)) {
            return true;
        }
    }
    return (is_rejected(w, t) && !t->terms.observe) || is_forbidden_internal(w, t) ||
           may_be_below_floor(w, t, topic->items);
}

/* Notes what the acks of one topic that is sent on call for. An unknown topic is forced. */
static void treat_acks(struct write *w, const struct admin_part *topic)
{
    if (!is_weak(w->head.acks)) {
        return;
    }
    const struct known_topic *t = find_topic(w, topic);
    enum treatment treatment =
        t != NULL ? producer_state_treatment(&t->terms) : w->producer->treatment;
    w->counts[TALLY_ACKS_WOULD_FORCE] |= treatment == TREAT_WOULD_FORCE;
    w->counts[TALLY_WRITES_WOULD_REFUSE] |= treatment == TREAT_WOULD_REJECT;
    w->counts[TALLY_ACKS_FORCED] |=
        treatment == TREAT_FORCE || treatment == TREAT_REJECT || treatment == TREAT_BY_TOPIC;
}

/* The last use of the connection's topics for this request. */
static void count_request(struct write *w)
{
    producer_state_trim(w->producer);
    for (enum tally_kind kind = 0; kind < TALLY_KIND_COUNT; kind++) {
        if (w->counts[kind]) {
            producer_state_count(w->producer, w->guard, kind);
        }
    }
}

static void pass_whole(struct write *w)
{
    for (size_t i = 0; i < w->request.items.count; i++) {
        treat_acks(w, &w->request.items.parts[i]);
    }
    count_request(w);
    if (w->counts[TALLY_ACKS_FORCED]) {
        request_ctx_pass_forced(w->exchange);
    } else {
        request_ctx_pass(w->exchange);
    }
}

static void write_the_rest(struct write *w)
{
    struct request_items *d = &w->docket;
    if (request_items_select_passing(d) == d->count) {
        pass_whole(w);
        return;
    }
    for (size_t i = 0; i < d->count; i++) {
        if (d->items[i].selected) {
            treat_acks(w, d->items[i].entry);
        }
    }
    count_request(w);
    partial_write(w->exchange, d, w->counts[TALLY_ACKS_FORCED]);
}

static const struct metadata_partition *find_partition(const struct metadata_topic *topic,
                                                       int64_t index)
{
    if (index >= 0 && (size_t)index < topic->partition_count &&
        topic->partitions[index].partition_index == index) {
        return &topic->partitions[index];
    }
    for (size_t i = 0; i < topic->partition_count && (size_t)index < topic->partition_count; i++) {
        if (topic->partitions[i].partition_index == index) {
            return &topic->partitions[i];
        }
    }
    return NULL;
}

static bool is_weak_partition(const struct known_topic *t, const struct metadata_partition *p)
{
    return is_below_floor(&t->terms, int32_list_count(p->replica_nodes),
                          int32_list_count(p->isr_nodes));
}

/* Returns why the item cannot be written, with its error; or NULL. */
static const char *find_fault(struct write *w, struct known_topic *t, const struct item *item,
                              const struct metadata_partition *p, int16_t *error_code)
{
    struct arena *arena = request_ctx_arena(w->exchange);
    *error_code = ERROR_POLICY_VIOLATION;
    if (is_forbidden_internal(w, t)) {
        return "only a coordinator may write to it";
    }
    if (is_rejected(w, t)) {
        return arena_format(arena, "acks is %d; set acks=all in the producer", w->head.acks);
    }
    *error_code = ERROR_NOT_ENOUGH_REPLICAS;
    if (p != NULL && is_weak_partition(t, p)) {
        return arena_format(arena,
                            "partition %d has %zu replicas, %zu in sync, but min_replicas is "
                            "%" PRIu64 " and min_in_sync is %" PRIu64,
                            p->partition_index, int32_list_count(p->replica_nodes),
                            int32_list_count(p->isr_nodes), t->terms.rule->min_replicas,
                            t->terms.rule->min_in_sync);
    }
    if (p != NULL &&
        producer_state_overtakes(t, p->partition_index, item->part->records, w->now_ms)) {
        return "it would overtake an earlier batch that was refused";
    }
    return NULL;
}

static void judge_item(struct write *w, struct item *item, const struct metadata_topic *seen)
{
    struct known_topic *t = find_topic(w, item->entry);
    int16_t denial = topic_error_before_refusal(seen, ACL_WRITE);
    if (t == NULL || denial != ERROR_NONE) {
        /* Passing it on would race with the topic's creation, or with a new right. */
        if (denial != ERROR_NONE && (t == NULL || !t->terms.observe)) {
            request_items_reject(item, denial, SLICE_NULL);
        }
        return;
    }
    const struct metadata_partition *p = find_partition(seen, item->part->index);
    int16_t error_code = ERROR_NONE;
    const char *fault = find_fault(w, t, item, p, &error_code);
    if (fault == NULL) {
        return;
    }
    w->counts[t->terms.observe ? TALLY_WRITES_WOULD_REFUSE : TALLY_WRITES_REFUSED] = true;
    if (t->terms.observe) {
        return;
    }
    struct arena *arena = request_ctx_arena(w->exchange);
    const char *rule = effective_rule_label(&t->terms, arena);
    log_warn(w->guard->env->log, "refused a write", log_text("topic", t->name),
             log_text("cause", fault), log_text("rule", rule),
             log_text("client_id", w->producer->actor.client_id));
    request_items_reject(
        item, error_code,
        slice_of(arena_format(arena, "holdfast refused a write to topic %s: %s [under %s]", t->name,
                              fault, rule)));
    if (error_code == ERROR_NOT_ENOUGH_REPLICAS) {
        producer_state_note_refusal(t, p->partition_index, item->part->records, w->now_ms);
    }
}

static void learn_topic(struct write *w, const struct metadata_topic *seen)
{
    if (seen->error_code != ERROR_NONE || seen->name.data == NULL) {
        return;
    }
    struct known_topic *t = producer_state_learn(w->producer, seen->name, seen->topic_id);
    bool sound = true;
    for (size_t i = 0; i < seen->partition_count && sound; i++) {
        sound = !is_weak_partition(t, &seen->partitions[i]);
    }
    t->sound_until_ms = sound ? w->now_ms + SOUND_FOR_MS : 0;
}

static void on_probed(void *context, const struct metadata_response *seen)
{
    struct write *w = context;
    struct arena *arena = request_ctx_arena(w->exchange);
    if (seen == NULL) {
        request_ctx_abort(w->exchange, "the broker did not describe the topics of a write");
        return;
    }
    if (!request_items_init(&w->docket, API_PRODUCE, &w->request, DEPTH_PARTITION, arena)) {
        request_ctx_abort(w->exchange, "a write has more than 50,000 partitions");
        return;
    }
    w->now_ms = clock_monotonic_ms();
    for (size_t i = 0; i < seen->topic_count; i++) {
        learn_topic(w, &seen->topics[i]);
    }
    struct topic_index index = topic_index_of(seen, w->version >= TOPIC_ID_VERSION, arena);
    for (size_t i = 0; i < w->docket.count; i++) {
        struct item *item = &w->docket.items[i];
        const struct metadata_topic *topic = topic_index_find(&index, ref_of(item->entry));
        if (topic != NULL) {
            judge_item(w, item, topic);
        }
    }
    write_the_rest(w);
}

void writes_request(const struct guard *g, struct request_ctx *e)
{
    const struct request_header *header = &request_ctx_request(e)->header;
    struct arena *arena = request_ctx_arena(e);
    struct write *w = arena_array(arena, 1, sizeof *w);
    w->guard = g;
    w->exchange = e;
    w->version = header->version;
    w->now_ms = clock_monotonic_ms();
    struct reader r = request_ctx_reader(e);
    if (!admin_request_decode(&r, API_PRODUCE, w->version, arena, &w->request)) {
        request_ctx_abort_malformed(e, &r);
        return;
    }
    w->head.acks = (int16_t)w->request.type;
    w->producer = producer_state_of(
        &(struct produce_question){request_ctx_settings(e), request_ctx_peer(e), header, &w->head,
                                   request_ctx_connection_state(e), NULL});

    struct admin_list topics = w->request.items;
    struct topic_ref *suspects = arena_array(arena, topics.count, sizeof *suspects);
    size_t count = 0;
    for (size_t i = 0; i < topics.count; i++) {
        if (is_suspect(w, &topics.parts[i])) {
            suspects[count++] = ref_of(&topics.parts[i]);
        }
    }
    if (count == 0) {
        pass_whole(w);
        return;
    }
    producer_state_trim(w->producer);
    if (guard_charge(e, r.allocated_bytes)) {
        probe_topics(e, suspects, count, on_probed, w);
    }
}
