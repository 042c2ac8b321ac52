#include "proxy/doors/lanes/source.h"

#include "base/random.h"

struct queue_topic *queue_topic_find(const struct grants *all, struct uuid id)
{
    struct queue_topic *topic = NULL;
    HASH_FIND(hh, all->topics, &id, sizeof id, topic);
    return topic;
}

struct source *source_acquire(struct grants *all, const struct grant_terms *terms,
                              const struct runner_queue_events *events)
{
    struct queue_topic *topic = queue_topic_find(all, terms->id);
    if (topic == NULL) {
        topic = mem_alloc(sizeof *topic);
        topic->id = terms->id;
        topic->name = mem_string(terms->topic);
        pool_init(&topic->pool, all->lane_count, random_u64());
        HASH_ADD(hh, all->topics, id, sizeof topic->id, topic);
    }
    struct source *source = NULL;
    HASH_FIND_STR(topic->sources, terms->group, source);
    if (source == NULL) {
        source = mem_alloc(sizeof *source);
        source->all = all;
        source->topic = topic;
        source->group = mem_string(terms->group);
        source->queue =
            runner_open(all->doorway->runner, source->group, topic->name, events, source);
        HASH_ADD_STR(topic->sources, group, source);
    }
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (--source->references > 0) {
        return;
    }
    struct queue_topic *topic = source->topic;
    runner_close(source->queue);
    HASH_REMOVE(topic->sources, source);
    if (topic->sources == NULL) {
        HASH_REMOVE(source->all->topics, topic);
        pool_fini(&topic->pool);
        free(topic->name);
        free(topic);
    }
    free(source->group);
    free(source);
}
