#include "shadow/store/move.h"

#include <stdio.h>

#include "shadow/store/backend_internal.h"

enum {
    BATCH_CHANGES = 1000,
    BATCH_BYTES = 1024 * 1024,
};

struct namespace_names {
    struct arena arena;
    struct slice *items;
    size_t count;
};

/* What a namespace holds, in brief. */
struct move_totals {
    uint64_t entries;
    uint64_t bytes;
    uint64_t digest;
};

struct copy {
    struct store *to;
    struct slice ns;
    struct store_version version;
    struct move_totals tally;
    struct arena arena;
    struct store_change changes[BATCH_CHANGES];
    size_t count;
    size_t bytes;
    bool has_failed;
    struct failure *failure;
};

static bool add_name(void *context, struct slice name, struct slice value)
{
    (void)value;
    struct namespace_names *names = context;
    if ((names->count & (names->count - 1)) == 0) {
        names->items = mem_resize(names->items, 2 * names->count + 1, sizeof *names->items);
    }
    names->items[names->count++] = arena_slice(&names->arena, name);
    return true;
}

static void names_fini(struct namespace_names *names)
{
    arena_fini(&names->arena);
    free(names->items);
}

static bool add_to_tally(void *context, struct slice key, struct slice value)
{
    struct move_totals *tally = context;
    tally->entries++;
    tally->bytes += key.size + value.size;
    tally->digest += store_checksum(key, value);
    return true;
}

static bool flush(struct copy *c)
{
    c->has_failed =
        store_commit(c->to, c->ns, &c->version, c->changes, c->count, c->failure) != STORE_OK;
    arena_fini(&c->arena);
    c->count = c->bytes = 0;
    return !c->has_failed;
}

static bool copy_entry(void *context, struct slice key, struct slice value)
{
    struct copy *c = context;
    add_to_tally(&c->tally, key, value);
    c->changes[c->count++] =
        (struct store_change){arena_slice(&c->arena, key), arena_slice(&c->arena, value)};
    c->bytes += key.size + value.size;
    return (c->count < BATCH_CHANGES && c->bytes < BATCH_BYTES) || flush(c);
}

static bool copy_namespace(struct store *from, struct store *to, struct slice ns,
                           struct store_move *move, struct failure *failure)
{
    struct copy c = {.to = to, .ns = ns, .failure = failure};
    struct store_version version;
    struct move_totals copied = {0};
    bool ok = store_snapshot(from, ns, SLICE_NULL, &version, copy_entry, &c, failure) == STORE_OK &&
              !c.has_failed && flush(&c) &&
              store_set_version_redis(to, ns, &version, failure) == STORE_OK &&
              store_read(to, ns, SLICE_NULL, add_to_tally, &copied, failure) == STORE_OK &&
              (memcmp(&copied, &c.tally, sizeof copied) == 0 ||
               failure_set(failure, "what Redis gave back differs from what was copied"));
    arena_fini(&c.arena);
    move->entries += copied.entries;
    move->bytes += copied.bytes;
    return ok;
}

/* An earlier run may have left part of an older state. */
static bool empty_out(struct store *to, struct failure *failure)
{
    struct namespace_names names = {0};
    bool ok = store_list(to, SLICE_NULL, add_name, &names, failure) == STORE_OK;
    for (size_t i = 0; ok && i < names.count; i++) {
        struct store_version version;
        ok = store_peek(to, &names.items[i], &version, 1, failure) == STORE_OK &&
             store_erase(to, names.items[i], &version, failure) == STORE_OK;
    }
    names_fini(&names);
    return ok;
}

static bool copy_all(struct store *from, struct store *to, struct store_move *move,
                     struct failure *failure)
{
    struct namespace_names names = {0};
    bool ok = store_list(from, SLICE_NULL, add_name, &names, failure) == STORE_OK;
    for (; ok && move->spaces < names.count; move->spaces++) {
        move->show_progress(move->spaces, names.count);
        ok = copy_namespace(from, to, names.items[move->spaces], move, failure);
    }
    names_fini(&names);
    return ok;
}

static bool carry_out(struct store *from, struct store *to, struct store_move *move,
                      struct failure *failure)
{
    bool is_same = strcmp(from->id, to->id) == 0;
    if (is_same && !to->is_in_move) {
        move->was_done = true; /* and if this is a backup from before, it is as stale */
        return store_retire_sqlite(from, failure);
    }
    if (!is_same && from->is_in_move && !move->copies_again) {
        return failure_set(failure,
                           "the embedded store was moved before, and has stood still since. If the "
                           "store that it was moved to is gone for good, --again copies this old "
                           "state");
    }
    enum store_result result = store_restamp_redis(to, from->id, true, failure);
    if (result == STORE_CONFLICT) {
        return failure_set(failure,
                           "Redis already holds another store under this prefix, and stores cannot "
                           "be merged: set another store.prefix");
    }
    return result == STORE_OK &&
           ((empty_out(to, failure) && copy_all(from, to, move, failure) &&
             store_retire_sqlite(from, failure) &&
             store_restamp_redis(to, from->id, false, failure) == STORE_OK) ||
            failure_wrap(failure, "the move is unfinished, and can be run again"));
}

bool store_move(const struct settings *settings, struct store_move *move, struct failure *failure)
{
    struct store *from = store_open_sqlite(settings->state_dir, failure);
    struct store *to =
        from != NULL ? store_open_redis(&settings->store, NULL, NULL, true, failure) : NULL;
    bool ok = to != NULL && carry_out(from, to, move, failure);
    if (ok) {
        (void)snprintf(move->id, sizeof move->id, "%s", from->id);
    }
    store_close(to);
    store_close(from);
    return ok;
}

bool store_is_left_behind(const struct settings *settings, struct failure *warning)
{
    struct store *store =
        store_has_file(settings) ? store_open_sqlite(settings->state_dir, warning) : NULL;
    bool is_left = store != NULL && !store->is_in_move;
    store_close(store);
    failure_set(warning,
                "%s/" STORE_FILE " was never moved to Redis, so its ledger and queues are not in "
                "use: see holdfast store move, or delete it",
                settings->state_dir);
    return is_left;
}
