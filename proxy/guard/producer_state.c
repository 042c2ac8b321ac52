#include "proxy/guard/producer_state.h"

#include "proxy/guard/api_table.h"

enum {
    KNOWN_TOPICS_MAX = 1024,
    /* Batches behind a refused one are already on their way; its retry may go to another broker. */
    OVERTAKING_MS = 5000,
};

enum treatment producer_state_treatment(const struct effective_rule *effective)
{
    switch (effective->rule->acks) {
    case ACKS_RULE_KEEP:
        return TREAT_KEEP;
    case ACKS_RULE_REJECT:
        return effective->observe ? TREAT_WOULD_REJECT : TREAT_REJECT;
    default:
        return effective->observe ? TREAT_WOULD_FORCE : TREAT_FORCE;
    }
}

static const char *principal_of(const struct producer_state *p)
{
    return p->actor.principal[0] != '\0' ? p->actor.principal : NULL;
}

static void forget_topics(struct producer_state *p)
{
    struct known_topic *t = p->by_name;
    HASH_CLEAR(by_id, p->by_id);
    HASH_CLEAR(by_name, p->by_name);
    while (t != NULL) {
        struct known_topic *next = t->by_name.next;
        free((char *)t->name);
        free(t->refused);
        free(t);
        t = next;
    }
}

static void adopt_settings(struct producer_state *p, const struct settings *settings)
{
    forget_topics(p);
    if (p->settings != NULL) {
        settings_release(p->settings);
    }
    p->settings = settings_retain(settings);
    p->has_floors = p->has_rejections = false;
    struct effective_rule effective;
    bool first = true;
    for (size_t cursor = 0;
         effective_rule_next(&settings->policy, principal_of(p), &cursor, &effective);) {
        enum treatment treatment = producer_state_treatment(&effective);
        p->treatment = first || treatment == p->treatment ? treatment : TREAT_BY_TOPIC;
        p->has_floors |= effective.rule->refuse_writes_below_floor;
        p->has_rejections |= effective.rule->acks == ACKS_RULE_REJECT;
        first = false;
    }
}

/* One allocation of just the right size, since every idle producer has one. */
static struct producer_state *producer_state_new(const struct produce_query *query)
{
    struct arena arena = {0};
    struct actor actor = guard_actor(query->peer, query->header->client_id, &arena);
    const char **texts[] = {&actor.principal, &actor.client_id, &actor.address};
    size_t size = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size += strlen(*texts[i]) + 1;
    }
    struct producer_state *p = mem_alloc(sizeof *p + size);
    char *next = p->names;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        size = strlen(*texts[i]) + 1;
        *texts[i] = memcpy(next, *texts[i], size);
        next += size;
    }
    p->actor = actor;
    arena_fini(&arena);
    return p;
}

struct producer_state *producer_state_of(const struct produce_query *query)
{
    struct producer_state *p = *query->connection_state;
    const char *principal = query->peer->principal;
    if (p != NULL && principal != NULL && strcmp(principal, p->actor.principal) != 0) {
        producer_state_free(p);
        p = NULL;
    }
    if (p == NULL) {
        p = *query->connection_state = producer_state_new(query);
    }
    if (p->settings != query->settings) {
        adopt_settings(p, query->settings);
    }
    return p;
}

void producer_state_free(struct producer_state *p)
{
    forget_topics(p);
    settings_release(p->settings);
    free(p);
}

void producer_state_count(struct producer_state *p, const struct guard *g,
                          enum produce_counter_kind kind)
{
    if (p->counters[kind] == NULL) {
        p->counters[kind] = ledger_produce_counter(g->ledger, kind, &p->actor);
    }
    metric_add(p->counters[kind], 1);
    metric_add(g->writes[kind], 1);
}

struct known_topic *producer_state_learn(struct producer_state *p, struct slice name,
                                         struct uuid id)
{
    struct known_topic *t = NULL;
    HASH_FIND(by_name, p->by_name, name.data, name.size, t);
    if (t == NULL) {
        char *copy = mem_alloc(name.size + 1);
        memcpy(copy, name.data, name.size);
        t = mem_alloc(sizeof *t);
        t->name = copy;
        t->effective =
            effective_rule_find(&p->settings->policy, RESOURCE_TOPIC, name, principal_of(p));
        HASH_ADD_KEYPTR(by_name, p->by_name, t->name, name.size, t);
    }
    if (!uuid_is_zero(id) && !uuid_equal(id, t->id)) {
        if (!uuid_is_zero(t->id)) {
            HASH_DELETE(by_id, p->by_id, t);
        }
        t->id = id;
        HASH_ADD(by_id, p->by_id, id, sizeof t->id, t);
    }
    return t;
}

struct known_topic *producer_state_find(struct producer_state *p, struct topic_ref ref)
{
    if (ref.name.data != NULL) {
        return producer_state_learn(p, ref.name, (struct uuid){0});
    }
    struct known_topic *t = NULL;
    HASH_FIND(by_id, p->by_id, &ref.id, sizeof ref.id, t);
    return t;
}

void producer_state_trim(struct producer_state *p)
{
    if (HASH_CNT(by_name, p->by_name) > KNOWN_TOPICS_MAX) {
        forget_topics(p);
    }
}

static bool read_batch(struct slice records, struct refused_batch *batch)
{
    struct reader r = reader_of(records, false);
    (void)reader_take(&r, BATCH_PRODUCER_ID_OFFSET);
    batch->producer_id = reader_int64(&r);
    batch->producer_epoch = reader_int16(&r);
    batch->base_sequence = reader_int32(&r);
    return reader_ok(&r) && batch->producer_id >= 0;
}

bool producer_state_overtakes(struct known_topic *t, int32_t partition, struct slice records,
                              uint64_t now_ms)
{
    struct refused_batch batch;
    if (partition < 0 || (size_t)partition >= t->refused_count || !read_batch(records, &batch)) {
        return false;
    }
    struct refused_batch *first = &t->refused[partition];
    if (now_ms >= first->until_ms || batch.producer_id != first->producer_id ||
        batch.producer_epoch != first->producer_epoch) {
        return false;
    }
    if (batch.base_sequence == first->base_sequence) {
        first->until_ms = 0;
    }
    return batch.base_sequence > first->base_sequence;
}

/* The partition is one that the broker listed, which bounds the array. */
void producer_state_note_refusal(struct known_topic *t, int32_t partition, struct slice records,
                                 uint64_t now_ms)
{
    struct refused_batch batch = {.until_ms = now_ms + OVERTAKING_MS};
    if (!read_batch(records, &batch) || producer_state_overtakes(t, partition, records, now_ms)) {
        return;
    }
    if ((size_t)partition >= t->refused_count) {
        t->refused = mem_resize(t->refused, (size_t)partition + 1, sizeof *t->refused);
        while (t->refused_count <= (size_t)partition) {
            t->refused[t->refused_count++] = (struct refused_batch){0};
        }
    }
    t->refused[partition] = batch;
}
