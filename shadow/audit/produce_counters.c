#include "shadow/audit/produce_counters.h"

#include <pthread.h>

#include "base/hash.h"
#include "base/json.h"
#include "shadow/audit/audit_format.h"

enum {
    CLIENTS_MAX = 2000,
};

static const char *const verdicts[TALLY_KIND_COUNT] = {
    [TALLY_ACKS_FORCED] = "acks-forced",
    [TALLY_ACKS_WOULD_FORCE] = "would-force-acks",
    [TALLY_WRITES_REFUSED] = "writes-refused",
    [TALLY_WRITES_WOULD_REFUSE] = "would-refuse-writes",
};

struct produce_counter {
    struct metric counter;
    char *line; /* encoded */
    UT_hash_handle hh;
};

struct produce_counters {
    pthread_mutex_t lock;
    struct produce_counter *all;
    struct metric *crowded;
};

struct produce_counters *produce_counters_new(struct metrics *metrics)
{
    struct produce_counters *t = mem_alloc(sizeof *t);
    pthread_mutex_init(&t->lock, NULL);
    t->crowded = metrics_limit(metrics, "audit.clients");
    return t;
}

void produce_counters_free(struct produce_counters *t)
{
    struct produce_counter *tally = t->all;
    HASH_CLEAR(hh, t->all);
    while (tally != NULL) {
        struct produce_counter *next = tally->hh.next;
        free(tally->line);
        free(tally);
        tally = next;
    }
    pthread_mutex_destroy(&t->lock);
    free(t);
}

/* NULL if there is no such tally and there are `most` already. */
static struct produce_counter *find(struct produce_counters *t, enum tally_kind kind,
                                    struct actor actor, size_t most)
{
    json_t *json = audit_line(verdicts[kind]);
    audit_format_set_actor(json, &actor);
    char *line = field_encode(json);
    json_decref(json);

    struct produce_counter *tally = NULL;
    pthread_mutex_lock(&t->lock);
    HASH_FIND_STR(t->all, line, tally);
    if (tally == NULL && HASH_COUNT(t->all) < most) {
        tally = mem_alloc(sizeof *tally);
        tally->line = mem_string(line);
        HASH_ADD_KEYPTR(hh, t->all, tally->line, strlen(tally->line), tally);
    }
    pthread_mutex_unlock(&t->lock);
    free(line);
    return tally;
}

struct metric *produce_counters_find(struct produce_counters *t, enum tally_kind kind,
                                     const struct actor *actor)
{
    struct produce_counter *tally = find(t, kind, *actor, CLIENTS_MAX);
    if (tally == NULL) {
        metric_add(t->crowded, 1);
        tally = find(t, kind, (struct actor){actor->principal, "(others)", ""}, 2 * CLIENTS_MAX);
    }
    if (tally == NULL) {
        tally = find(t, kind, (struct actor){"(others)", "(others)", ""}, SIZE_MAX);
    }
    return &tally->counter;
}

void produce_counters_drain(struct produce_counters *t, struct audit *audit, int64_t unix_ms)
{
    pthread_mutex_lock(&t->lock);
    struct produce_counter *tally = t->all;
    while (tally != NULL) {
        int64_t count = atomic_exchange(&tally->counter.value, 0);
        if (count > 0) { /* slow enough that new connections should not wait for it */
            pthread_mutex_unlock(&t->lock);
            audit_add(audit,
                      (struct audit_note){field_decode(slice_of(tally->line)), RING_WRITES,
                                          .count = count},
                      unix_ms);
            pthread_mutex_lock(&t->lock);
        }
        tally = tally->hh.next;
    }
    pthread_mutex_unlock(&t->lock);
}
