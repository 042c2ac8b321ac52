#include "proxy/queues/common/topic_authz.h"

#include "base/mem.h"

struct topic_right *topic_authz_find(const struct topic_authz *cache, struct uuid id)
{
    for (size_t i = 0; i < cache->count; i++) {
        if (uuid_equal(cache->rights[i].id, id)) {
            return &cache->rights[i];
        }
    }
    return NULL;
}

struct topic_right *topic_authz_add(struct topic_authz *cache, struct uuid id)
{
    if (cache->count == TOPIC_AUTHZ_TOPICS_MAX) {
        return NULL;
    }
    cache->rights = mem_resize(cache->rights, cache->count + 1, sizeof *cache->rights);
    cache->rights[cache->count] = (struct topic_right){.id = id};
    return &cache->rights[cache->count++];
}

void topic_authz_clear(struct topic_authz *cache)
{
    for (size_t i = 0; i < cache->count; i++) {
        free(cache->rights[i].name);
    }
    free(cache->rights);
    *cache = (struct topic_authz){0};
}
