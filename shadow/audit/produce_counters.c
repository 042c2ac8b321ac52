#include "shadow/audit/produce_counters.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/json.h"
#include "shadow/audit/audit_format.h"

enum {
    CLIENTS_MAX = 2000,
};

static const char *const verdicts[PRODUCE_COUNTER_KINDS] = {
    [PRODUCE_ACKS_FORCED] = "acks-forced",
    [PRODUCE_ACKS_WOULD_FORCE] = "would-force-acks",
    [PRODUCE_WRITES_REFUSED] = "writes-refused",
    [PRODUCE_WRITES_WOULD_REFUSE] = "would-refuse-writes",
};

struct produce_counter {
    struct metric counter;
    char *line; /* encoded */
    UT_hash_handle hh;
};

struct produce_counters {
    pthread_mutex_t lock;
    struct produce_counter *all;
    struct arena arena; /* of those */
    struct metric *crowded;
};

struct produce_counters *produce_counters_new(struct metrics *metrics)
{
    struct produce_counters *c = mem_alloc(sizeof *c);
    pthread_mutex_init(&c->lock, NULL);
    c->crowded = metrics_limit(metrics, "audit.clients");
    return c;
}

void produce_counters_free(struct produce_counters *c)
{
    HASH_CLEAR(hh, c->all);
    arena_fini(&c->arena);
    pthread_mutex_destroy(&c->lock);
    free(c);
}

/* NULL if there is no such counter and there are `most` already. */
static struct produce_counter *find(struct produce_counters *c, enum produce_counter_kind kind,
                                    struct actor actor, size_t most)
{
    json_t *json = audit_line(verdicts[kind]);
    audit_format_set_actor(json, &actor);
    char *line = field_encode(json);
    json_decref(json);

    struct produce_counter *counter = NULL;
    pthread_mutex_lock(&c->lock);
    HASH_FIND_STR(c->all, line, counter);
    if (counter == NULL && HASH_COUNT(c->all) < most) {
        counter = arena_array(&c->arena, 1, sizeof *counter);
        counter->line = arena_string(&c->arena, slice_of(line));
        HASH_ADD_KEYPTR(hh, c->all, counter->line, strlen(counter->line), counter);
    }
    pthread_mutex_unlock(&c->lock);
    free(line);
    return counter;
}

struct metric *produce_counters_find(struct produce_counters *c, enum produce_counter_kind kind,
                                     const struct actor *actor)
{
    struct produce_counter *counter = find(c, kind, *actor, CLIENTS_MAX);
    if (counter == NULL) {
        metric_add(c->crowded, 1);
        counter = find(c, kind, (struct actor){actor->principal, "(others)", ""}, 2 * CLIENTS_MAX);
    }
    if (counter == NULL) {
        counter = find(c, kind, (struct actor){"(others)", "(others)", ""}, SIZE_MAX);
    }
    return &counter->counter;
}

void produce_counters_drain(struct produce_counters *c, struct audit *audit, int64_t unix_ms)
{
    pthread_mutex_lock(&c->lock);
    struct produce_counter *counter = c->all;
    while (counter != NULL) {
        int64_t count = atomic_exchange(&counter->counter.value, 0);
        if (count > 0) { /* slow enough that new connections should not wait for it */
            pthread_mutex_unlock(&c->lock);
            audit_add(audit,
                      (struct audit_note){field_decode(slice_of(counter->line)), RING_WRITES,
                                          .count = count},
                      unix_ms);
            pthread_mutex_lock(&c->lock);
        }
        counter = counter->hh.next;
    }
    pthread_mutex_unlock(&c->lock);
}
