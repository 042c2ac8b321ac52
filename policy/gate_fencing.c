#include "policy/gate_fencing.h"

#include "base/hash.h"

struct fencing_entry {
    uint64_t client;
    uint64_t fetched_ms; /* in vain; 0 if never, like the next */
    uint64_t deferred_ms;
    bool has_started;
    UT_hash_handle hh;
};

void gate_fencing_clear(struct gate_fencing *fencing)
{
    HASH_CLEAR(hh, fencing->entries);
    arena_fini(&fencing->arena);
    *fencing = (struct gate_fencing){0};
}

static struct fencing_entry *find(struct gate_fencing *fencing, struct fencing_call call)
{
    if (call.is_let_in && fencing->opened_ms == 0) {
        fencing->opened_ms = call.now_ms;
    }
    struct fencing_entry *entry = NULL;
    HASH_FIND(hh, fencing->entries, &call.client, sizeof call.client, entry);
    return entry;
}

/* NULL when there is no room. */
static struct fencing_entry *find_or_add(struct gate_fencing *fencing, struct fencing_call call)
{
    struct fencing_entry *entry = find(fencing, call);
    if (entry == NULL && HASH_COUNT(fencing->entries) < GATE_FENCING_MAX) {
        entry = arena_array(&fencing->arena, 1, sizeof *entry);
        entry->client = call.client;
        HASH_ADD(hh, fencing->entries, client, sizeof entry->client, entry);
    }
    fencing->has_overflowed |= entry == NULL;
    return entry;
}

static bool has_lasted(uint64_t since_ms, uint64_t ms, struct fencing_call call)
{
    return call.now_ms >= since_ms + ms;
}

static bool is_settled(const struct gate_fencing *fencing, struct fencing_call call)
{
    return call.is_let_in && has_lasted(fencing->opened_ms, call.settle_time_ms, call);
}

static bool may_read(const struct gate_fencing *fencing, const struct fencing_entry *entry,
                     struct fencing_call call)
{
    if (entry != NULL && entry->has_started) {
        return call.is_let_in;
    }
    return is_settled(fencing, call) && (entry == NULL || entry->deferred_ms == 0 ||
                                         has_lasted(entry->deferred_ms, call.settle_time_ms, call));
}

bool gate_fencing_fetch(struct gate_fencing *fencing, struct fencing_call call)
{
    if (gate_fencing_keeps(fencing, call)) {
        return true;
    }
    struct fencing_entry *entry = find_or_add(fencing, call);
    if (entry != NULL) {
        entry->fetched_ms = call.now_ms;
    }
    return false;
}

bool gate_fencing_start(struct gate_fencing *fencing, struct fencing_call call)
{
    struct fencing_entry *entry = find_or_add(fencing, call);
    if (entry == NULL || !call.is_let_in) {
        return is_settled(fencing, call);
    }
    uint64_t quiet_ms =
        entry->fetched_ms > fencing->opened_ms ? entry->fetched_ms : fencing->opened_ms;
    entry->has_started |= is_settled(fencing, call) || has_lasted(quiet_ms, GATE_QUIET_MS, call);
    return entry->has_started;
}

bool gate_fencing_enrol(struct gate_fencing *fencing, struct fencing_call call)
{
    struct fencing_entry *entry = find_or_add(fencing, call);
    if (entry != NULL) {
        entry->has_started = call.is_let_in;
    }
    return may_read(fencing, entry, call);
}

bool gate_fencing_is_settled(struct gate_fencing *fencing, struct fencing_call call)
{
    find(fencing, call);
    return is_settled(fencing, call);
}

bool gate_fencing_keeps(struct gate_fencing *fencing, struct fencing_call call)
{
    const struct fencing_entry *entry = find(fencing, call);
    return may_read(fencing, entry, call);
}

bool gate_fencing_defer(struct gate_fencing *fencing, struct fencing_call call)
{
    struct fencing_entry *entry = find_or_add(fencing, call);
    if (entry != NULL) {
        entry->deferred_ms = call.now_ms;
    }
    return entry != NULL;
}

bool gate_fencing_is_waiting(struct gate_fencing *fencing, struct fencing_call call)
{
    const struct fencing_entry *entry = find(fencing, call);
    return entry != NULL && entry->fetched_ms != 0 && !may_read(fencing, entry, call);
}
