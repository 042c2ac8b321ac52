#include "proxy/queues/lanes/topic_ids.h"

#include <pthread.h>

#include "base/hash.h"

enum {
    ENTRIES_MAX = 10000,
    MARK_BYTES = sizeof QUEUE_TOPIC_ID_MARK - 1,
};

struct topic_id_entry {
    struct uuid id;
    char *name;
    UT_hash_handle hh;
};

struct topic_ids {
    pthread_mutex_t lock;
    struct topic_id_entry *entries; /* oldest first */
};

struct uuid queue_topic_id(struct slice name)
{
    static const uint8_t key[16] = "holdfast lanes 1";
    struct uuid id;
    memcpy(id.bytes, QUEUE_TOPIC_ID_MARK, MARK_BYTES);
    uint64_t hash = hash_keyed(key, name.data, name.size);
    for (size_t i = MARK_BYTES; i < sizeof id.bytes; i++, hash >>= 8) {
        id.bytes[i] = (uint8_t)hash;
    }
    return id;
}

bool is_queue_topic_id(struct uuid id)
{
    return memcmp(id.bytes, QUEUE_TOPIC_ID_MARK, MARK_BYTES) == 0;
}

struct topic_ids *topic_ids_new(void)
{
    struct topic_ids *ids = mem_alloc(sizeof *ids);
    pthread_mutex_init(&ids->lock, NULL);
    return ids;
}

static void drop(struct topic_ids *ids, struct uuid id)
{
    struct topic_id_entry *entry = NULL;
    HASH_FIND(hh, ids->entries, &id, sizeof id, entry);
    if (entry != NULL) {
        HASH_REMOVE(ids->entries, entry);
        free(entry->name);
        free(entry);
    }
}

void topic_ids_free(struct topic_ids *ids)
{
    while (ids->entries != NULL) {
        drop(ids, ids->entries->id);
    }
    pthread_mutex_destroy(&ids->lock);
    free(ids);
}

void topic_ids_add(struct topic_ids *ids, struct slice name)
{
    struct topic_id_entry *entry = mem_alloc(sizeof *entry);
    entry->id = queue_topic_id(name);
    entry->name = slice_to_string(name);

    pthread_mutex_lock(&ids->lock);
    drop(ids, entry->id);
    if (HASH_COUNT(ids->entries) == ENTRIES_MAX) {
        drop(ids, ids->entries->id);
    }
    HASH_ADD(hh, ids->entries, id, sizeof entry->id, entry);
    pthread_mutex_unlock(&ids->lock);
}

void topic_ids_remove(struct topic_ids *ids, struct uuid id)
{
    pthread_mutex_lock(&ids->lock);
    drop(ids, id);
    pthread_mutex_unlock(&ids->lock);
}

struct slice topic_ids_name(struct topic_ids *ids, struct uuid id, struct arena *arena)
{
    struct topic_id_entry *entry = NULL;
    pthread_mutex_lock(&ids->lock);
    HASH_FIND(hh, ids->entries, &id, sizeof id, entry);
    struct slice name = entry != NULL ? arena_slice(arena, slice_of(entry->name)) : SLICE_NULL;
    pthread_mutex_unlock(&ids->lock);
    return name;
}
