/*
 * Refuses partitions of a buffered Produce request: for weak acks, for too few replicas, for too
 * small an ISR, or because the topic is internal. force_acks.c sends on what is left.
 *
 * The ledger's ISR counts only raise a suspicion. A write is refused on a fresh Metadata response
 * from the broker, which also says whether the client may write at all.
 */
#include "proxy/guard/produce_request.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/wire/errors.h"
#include "policy/format.h"
#include "proxy/guard/api_table.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

enum {
    HEALTHY_FOR_MS = 1000
};

static void on_probed(void *context, const struct metadata_response *seen);
static void evaluate_item(struct produce_request *w, struct item *item,
                          const struct metadata_topic *seen);

static struct topic_ref ref_of(const struct admin_part *topic)
{
    return (struct topic_ref){topic->name, topic->id};
}

struct known_topic *produce_request_topic(struct produce_request *w, const struct admin_part *topic)
{
    if (topic->name.size > TOPIC_NAME_BYTES_MAX) {
        return NULL;
    }
    struct known_topic *t = producer_state_find(w->producer, ref_of(topic));
    if (t == NULL) {
        const char *name = ledger_peek_name(w->guard->ledger, topic->id, request_ctx_arena(w->ctx));
        t = name != NULL ? producer_state_learn(w->producer, slice_of(name), topic->id) : NULL;
    }
    return t;
}

static bool is_below_floor(const struct effective_rule *effective, size_t replicas, size_t in_sync)
{
    return effective->rule->refuse_writes_below_floor &&
           (replicas < effective->rule->min_replicas || in_sync < effective->rule->min_in_sync);
}

static bool was_below_floor(const struct known_topic *t, const struct topic_facts *facts,
                            int64_t partition)
{
    return partition < 0 || partition >= facts->partition_count ||
           is_below_floor(&t->effective, (size_t)facts->partitions[partition].replicas,
                          (size_t)facts->partitions[partition].in_sync);
}

/* The relay keeps such a write, and shows it to the guard again each time that it sends it. */
static bool is_checked_later(const struct produce_request *w, const struct known_topic *t)
{
    return request_ctx_can_keep(w->ctx) &&
           (t == NULL || producer_state_treatment(&t->effective) == TREAT_FORCE);
}

static bool may_be_below_floor(struct produce_request *w, struct known_topic *t,
                               struct admin_list written)
{
    if (!t->effective.rule->refuse_writes_below_floor || w->now_ms < t->healthy_until_ms) {
        return false;
    }
    struct topic_facts facts;
    if (ledger_peek_topic(w->guard->ledger, slice_of(t->name), request_ctx_arena(w->ctx), &facts) !=
            PEEK_FOUND ||
        facts.partitions == NULL) {
        return true;
    }
    bool healthy = true;
    for (int32_t i = 0; i < facts.partition_count && healthy; i++) {
        healthy = !was_below_floor(t, &facts, i);
    }
    t->healthy_until_ms = healthy ? w->now_ms + HEALTHY_FOR_MS : 0;
    for (size_t i = 0; i < written.count; i++) {
        if (was_below_floor(t, &facts, written.parts[i].index)) {
            return true;
        }
    }
    return false;
}

static bool rejects_acks(const struct produce_request *w, const struct known_topic *t)
{
    return acks_is_weak(w->head.acks) && t->effective.rule->acks == ACKS_RULE_REJECT;
}

static bool is_forbidden_internal(const struct produce_request *w, const struct known_topic *t)
{
    return unlocks_internal_topics(&request_ctx_request(w->ctx)->header) &&
           guarded_api_is_internal(slice_of(t->name)) &&
           effective_rule_decide(&t->effective, ACTION_ALTER_CLUSTER, false) == DECISION_REFUSED;
}

static bool is_suspect(struct produce_request *w, const struct admin_part *topic)
{
    struct known_topic *t = produce_request_topic(w, topic);
    if (t == NULL) {
        return topic->name.data == NULL;
    }
    if (is_checked_later(w, t)) {
        return is_forbidden_internal(w, t);
    }
    for (size_t i = 0; i < topic->items.count && t->refused_count > 0; i++) {
        const struct admin_part *p = &topic->items.parts[i];
        if (producer_state_overtakes(t, (int32_t)p->index, p->records, w->now_ms)) {
            return true;
        }
    }
    return (rejects_acks(w, t) && !t->effective.observe) || is_forbidden_internal(w, t) ||
           may_be_below_floor(w, t, topic->items);
}

static bool is_weak_partition(const struct known_topic *t, const struct metadata_partition *p)
{
    return is_below_floor(&t->effective, int32_list_count(p->replica_nodes),
                          int32_list_count(p->isr_nodes));
}

/* Returns why the item cannot be written, with its error; or NULL. */
static const char *find_refusal_cause(struct produce_request *w, struct known_topic *t,
                                      const struct item *item, const struct metadata_partition *p,
                                      int16_t *error_code)
{
    struct arena *arena = request_ctx_arena(w->ctx);
    *error_code = ERROR_POLICY_VIOLATION;
    if (is_forbidden_internal(w, t)) {
        return "only a coordinator may write to it";
    }
    if (rejects_acks(w, t)) {
        return arena_format(arena, "acks is %d; set acks=all in the producer", w->head.acks);
    }
    *error_code = ERROR_NOT_ENOUGH_REPLICAS;
    if (p != NULL && is_weak_partition(t, p)) {
        return arena_format(arena,
                            "partition %d has %zu replicas, %zu in sync, but min_replicas is "
                            "%" PRIu64 " and min_in_sync is %" PRIu64,
                            p->partition_index, int32_list_count(p->replica_nodes),
                            int32_list_count(p->isr_nodes), t->effective.rule->min_replicas,
                            t->effective.rule->min_in_sync);
    }
    if (p != NULL &&
        producer_state_overtakes(t, p->partition_index, item->part->records, w->now_ms)) {
        return "it would overtake an earlier batch that was refused";
    }
    return NULL;
}

static void learn_topic(struct produce_request *w, const struct metadata_topic *seen)
{
    if (seen->error_code != ERROR_NONE || seen->name.data == NULL) {
        return;
    }
    struct known_topic *t = producer_state_learn(w->producer, seen->name, seen->topic_id);
    bool healthy = true;
    for (size_t i = 0; i < seen->partition_count && healthy; i++) {
        healthy = !is_weak_partition(t, &seen->partitions[i]);
    }
    t->healthy_until_ms = healthy ? w->now_ms + HEALTHY_FOR_MS : 0;
}

void produce_request_start(const struct guard *g, struct request_ctx *ctx)
{
    const struct request_header *header = &request_ctx_request(ctx)->header;
    struct arena *arena = request_ctx_arena(ctx);
    struct produce_request *w = arena_array(arena, 1, sizeof *w);
    w->guard = g;
    w->ctx = ctx;
    w->version = header->version;
    w->now_ms = clock_monotonic_ms();
    struct reader r = request_ctx_reader(ctx);
    if (!admin_request_decode(&r, API_PRODUCE, w->version, arena, &w->request)) {
        request_ctx_abort_malformed(ctx, &r);
        return;
    }
    w->head.acks = (int16_t)w->request.acks;
    w->producer = producer_state_of(
        &(struct produce_query){request_ctx_settings(ctx), request_ctx_peer(ctx), header, &w->head,
                                request_ctx_connection_state(ctx), NULL});

    struct admin_list topics = w->request.items;
    struct topic_ref *suspects = arena_array(arena, topics.count, sizeof *suspects);
    size_t count = 0;
    for (size_t i = 0; i < topics.count; i++) {
        if (is_suspect(w, &topics.parts[i])) {
            suspects[count++] = ref_of(&topics.parts[i]);
        }
    }
    if (count == 0) {
        force_acks_pass(w);
        return;
    }
    producer_state_trim(w->producer);
    if (guard_charge(ctx, r.allocated_bytes)) {
        probe_topics(ctx, suspects, count, on_probed, w);
    }
}

static void on_probed(void *context, const struct metadata_response *seen)
{
    struct produce_request *w = context;
    struct arena *arena = request_ctx_arena(w->ctx);
    if (seen == NULL) {
        request_ctx_abort(w->ctx, "the broker did not describe the topics of a write");
        return;
    }
    if (!request_items_init(&w->list, API_PRODUCE, &w->request, DEPTH_PARTITION, arena)) {
        request_ctx_abort(w->ctx, "a write has more than 50,000 partitions");
        return;
    }
    w->now_ms = clock_monotonic_ms();
    for (size_t i = 0; i < seen->topic_count; i++) {
        learn_topic(w, &seen->topics[i]);
    }
    struct topic_index index = topic_index_of(seen, w->version >= PRODUCE_TOPIC_ID_VERSION, arena);
    for (size_t i = 0; i < w->list.count; i++) {
        struct item *item = &w->list.items[i];
        const struct metadata_topic *topic = topic_index_find(&index, ref_of(item->entry));
        if (topic != NULL) {
            evaluate_item(w, item, topic);
        }
    }
    force_acks_forward_rest(w);
}

static void evaluate_item(struct produce_request *w, struct item *item,
                          const struct metadata_topic *seen)
{
    struct known_topic *t = produce_request_topic(w, item->entry);
    int16_t denial = topic_error_before_refusal(seen, ACL_WRITE);
    if (t == NULL || denial != ERROR_NONE) {
        /* Passing it on would race with the topic's creation, or with a new right. */
        if (denial != ERROR_NONE && (t == NULL || !t->effective.observe) &&
            !is_checked_later(w, t)) {
            request_items_reject(item, denial, SLICE_NULL);
        }
        return;
    }
    const struct metadata_partition *p = topic_find_partition(seen, item->part->index);
    int16_t error_code = ERROR_NONE;
    const char *cause = find_refusal_cause(w, t, item, p, &error_code);
    if (cause == NULL || (error_code == ERROR_NOT_ENOUGH_REPLICAS && is_checked_later(w, t))) {
        return;
    }
    w->counts[t->effective.observe ? PRODUCE_WRITES_WOULD_REFUSE : PRODUCE_WRITES_REFUSED] = true;
    if (t->effective.observe) {
        return;
    }
    struct arena *arena = request_ctx_arena(w->ctx);
    const char *rule = effective_rule_label(&t->effective, arena);
    log_warn(w->guard->env->log, "refused a write", log_text("topic", t->name),
             log_text("cause", cause), log_text("rule", rule),
             log_text("client_id", w->producer->actor.client_id));
    request_items_reject(
        item, error_code,
        slice_of(arena_format(arena, "holdfast refused a write to topic %s: %s [under %s]", t->name,
                              cause, rule)));
    if (error_code == ERROR_NOT_ENOUGH_REPLICAS) {
        producer_state_note_refusal(t, p->partition_index, item->part->records, w->now_ms);
    }
}

void produce_on_close(void *guard, void *connection_state, bool by_client)
{
    (void)by_client;
    (void)guard;
    producer_state_free(connection_state);
}
