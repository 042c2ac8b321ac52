#include "proxy/guard/reset_tracker.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"

enum {
    CLIENT_SLOTS = 4096, /* clients that share one only cost each other a little work */
    GROUPS_PER_JUMP = 4,
};

struct tracked_key {
    uint64_t client;
    uint64_t topic;
    int64_t partition;
};

struct tracked_partition {
    UT_hash_handle hh;
    struct tracked_key key;
    union {
        struct {
            int64_t start; /* either is 0 if it was not looked up */
            int64_t other;
            uint64_t until_ms;
        } lookup;
        struct {
            struct offset_jump to;
            uint64_t groups[GROUPS_PER_JUMP]; /* the last that have committed past it */
            size_t next_group;
        } jump;
        int64_t erased_offset;
    };
};

struct reset_tracker {
    _Atomic uint64_t lookups_until_ms[CLIENT_SLOTS];
    _Atomic uint32_t jump_counts[CLIENT_SLOTS];
    pthread_mutex_t lock;
    struct tracked_partition *lookups; /* all oldest first */
    struct tracked_partition *jumps;
    struct tracked_partition *erased;
};

struct reset_tracker *reset_tracker_new(void)
{
    struct reset_tracker *t = mem_alloc(sizeof *t);
    pthread_mutex_init(&t->lock, NULL);
    return t;
}

static struct tracked_key key_of(struct client_partition at)
{
    return (struct tracked_key){at.client, hash_bytes(at.topic.data, at.topic.size), at.partition};
}

static struct tracked_partition *find(struct tracked_partition *table, struct client_partition at)
{
    struct tracked_key key = key_of(at);
    struct tracked_partition *entry = NULL;
    HASH_FIND(hh, table, &key, sizeof key, entry);
    return entry;
}

static void drop(struct reset_tracker *t, struct tracked_partition **table,
                 struct tracked_partition *entry)
{
    t->jump_counts[entry->key.client % CLIENT_SLOTS] -= table == &t->jumps;
    HASH_REMOVE(*table, entry);
    free(entry);
}

/* A zeroed entry at the end of the table, in place of `old` if there is one. */
static struct tracked_partition *renew(struct reset_tracker *t, struct tracked_partition **table,
                                       struct tracked_partition *old, struct client_partition at)
{
    if (old != NULL || HASH_COUNT(*table) == RESET_TRACKER_ENTRIES_MAX) {
        drop(t, table, old != NULL ? old : *table);
    }
    struct tracked_partition *entry = mem_alloc(sizeof *entry);
    entry->key = key_of(at);
    HASH_ADD(hh, *table, key, sizeof entry->key, entry);
    t->jump_counts[at.client % CLIENT_SLOTS] += table == &t->jumps;
    return entry;
}

void reset_tracker_free(struct reset_tracker *t)
{
    while (t->lookups != NULL) {
        drop(t, &t->lookups, t->lookups);
    }
    while (t->jumps != NULL) {
        drop(t, &t->jumps, t->jumps);
    }
    while (t->erased != NULL) {
        drop(t, &t->erased, t->erased);
    }
    pthread_mutex_destroy(&t->lock);
    free(t);
}

bool reset_tracker_has_lookups(const struct reset_tracker *t, uint64_t client, uint64_t now_ms)
{
    return now_ms < t->lookups_until_ms[client % CLIENT_SLOTS];
}

bool reset_tracker_has_jumps(const struct reset_tracker *t, uint64_t client)
{
    return t->jump_counts[client % CLIENT_SLOTS] > 0;
}

void reset_tracker_see_lookup(struct reset_tracker *t, struct client_partition at, int64_t offset,
                              bool is_start, uint64_t now_ms)
{
    pthread_mutex_lock(&t->lock);
    struct tracked_partition *entry = find(t->lookups, at);
    if (entry == NULL || now_ms >= entry->lookup.until_ms) {
        entry = renew(t, &t->lookups, entry, at);
    }
    *(is_start ? &entry->lookup.start : &entry->lookup.other) = offset;
    entry->lookup.until_ms = now_ms + RESET_TRACKER_LOOKUP_MS;
    t->lookups_until_ms[at.client % CLIENT_SLOTS] = entry->lookup.until_ms;
    pthread_mutex_unlock(&t->lock);
}

enum fetch_origin reset_tracker_see_fetch(struct reset_tracker *t, struct client_partition at,
                                          int64_t offset, uint64_t now_ms)
{
    enum fetch_origin origin = FETCH_GOES_ON;
    pthread_mutex_lock(&t->lock);
    struct tracked_partition *entry = find(t->lookups, at);
    if (entry != NULL) {
        if (offset > 0 && now_ms < entry->lookup.until_ms) {
            origin = offset == entry->lookup.start   ? FETCH_FROM_START
                     : offset == entry->lookup.other ? FETCH_FROM_LOOKUP
                                                     : FETCH_GOES_ON;
        }
        drop(t, &t->lookups, entry);
    }
    pthread_mutex_unlock(&t->lock);
    return origin;
}

void reset_tracker_add_jump(struct reset_tracker *t, struct client_partition at,
                            struct offset_jump jump)
{
    pthread_mutex_lock(&t->lock);
    renew(t, &t->jumps, find(t->jumps, at), at)->jump.to = jump;
    pthread_mutex_unlock(&t->lock);
}

static uint64_t hash_group(struct slice group)
{
    return hash_bytes(group.data, group.size) | 1;
}

/* NULL if the group has not committed past the jump. */
static uint64_t *find_group(struct tracked_partition *entry, struct slice group)
{
    uint64_t hash = hash_group(group);
    for (size_t i = 0; i < GROUPS_PER_JUMP; i++) {
        if (entry->jump.groups[i] == hash) {
            return &entry->jump.groups[i];
        }
    }
    return NULL;
}

bool reset_tracker_see_commit(struct reset_tracker *t, struct client_partition at,
                              struct slice group, int64_t offset, struct offset_jump *jump)
{
    pthread_mutex_lock(&t->lock);
    struct tracked_partition *entry = find(t->jumps, at);
    bool is_first =
        entry != NULL && offset >= entry->jump.to.offset && find_group(entry, group) == NULL;
    if (is_first) {
        entry->jump.groups[entry->jump.next_group++ % GROUPS_PER_JUMP] = hash_group(group);
        *jump = entry->jump.to;
    }
    pthread_mutex_unlock(&t->lock);
    return is_first;
}

void reset_tracker_forget_commit(struct reset_tracker *t, struct client_partition at,
                                 struct slice group)
{
    pthread_mutex_lock(&t->lock);
    struct tracked_partition *entry = find(t->jumps, at);
    uint64_t *seen = entry != NULL ? find_group(entry, group) : NULL;
    if (seen != NULL) {
        *seen = 0;
    }
    pthread_mutex_unlock(&t->lock);
}

void reset_tracker_keep_erased(struct reset_tracker *t, struct client_partition at,
                               struct slice group, int64_t offset)
{
    at.client += hash_group(group);
    pthread_mutex_lock(&t->lock);
    renew(t, &t->erased, find(t->erased, at), at)->erased_offset = offset;
    pthread_mutex_unlock(&t->lock);
}

int64_t reset_tracker_take_erased(struct reset_tracker *t, struct client_partition at,
                                  struct slice group)
{
    int64_t offset = -1;
    at.client += hash_group(group);
    pthread_mutex_lock(&t->lock);
    struct tracked_partition *entry = find(t->erased, at);
    if (entry != NULL) {
        offset = entry->erased_offset;
        drop(t, &t->erased, entry);
    }
    pthread_mutex_unlock(&t->lock);
    return offset;
}
