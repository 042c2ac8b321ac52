#include "shadow/ledger/catalog_peek.h"

#include "base/json.h"
#include "policy/format.h"
#include "shadow/ledger/ledger_internal.h"

enum {
    HIDDEN_QUEUES_NAMED_MAX = 10
};

static bool is_live(const struct catalog_entry *e)
{
    return e != NULL && e->state == CATALOG_ENTRY_LIVE;
}

bool ledger_is_scanner(struct ledger *l)
{
    pthread_mutex_lock(&l->memory);
    bool is_watching = ledger_is_watching(l);
    pthread_mutex_unlock(&l->memory);
    return is_watching;
}

bool ledger_has_known_since(struct ledger *l, struct slice name, int64_t unix_ms)
{
    pthread_mutex_lock(&l->memory);
    const struct catalog_entry *e = catalog_find(&l->catalog, name);
    bool is_known = e != NULL && !e->record.facts.gone && e->record.born_at_ms != 0 &&
                    e->record.born_at_ms <= unix_ms && e->record.facts.recreated_at_ms <= unix_ms;
    pthread_mutex_unlock(&l->memory);
    return is_known;
}

static void warn_of_suffix(const struct catalog *c, struct slice suffix, json_t *warnings)
{
    struct arena scratch = {0};
    size_t count = 0;
    for (const struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        struct slice name = slice_of(e->name);
        if (!is_live(e) || !slice_ends_with(name, suffix)) {
            continue;
        }
        const struct catalog_entry *behind =
            catalog_find(c, slice_head(name, name.size - suffix.size));
        if (is_live(behind) && ++count <= HIDDEN_QUEUES_NAMED_MAX) {
            const char *sentence = arena_format(
                &scratch,
                "The real topic %s hides the queue of %s, so its workers get none of that topic's "
                "records: delete it, or set lanes.suffix.",
                e->name, behind->name);
            json_array_append_new(warnings, field_string(sentence, SIZE_MAX));
        }
    }
    if (count > HIDDEN_QUEUES_NAMED_MAX) {
        json_array_append_new(warnings, json_sprintf("Real topics hide the queues of %zu more.",
                                                     count - HIDDEN_QUEUES_NAMED_MAX));
    }
    arena_fini(&scratch);
}

void ledger_warn_of_hidden_queues(struct ledger *l, json_t *warnings)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    if (settings->queues.lane_suffix != NULL) {
        pthread_mutex_lock(&l->memory);
        warn_of_suffix(&l->catalog, slice_of(settings->queues.lane_suffix), warnings);
        pthread_mutex_unlock(&l->memory);
    }
    settings_release(settings);
}
