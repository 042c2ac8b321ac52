#include "proxy/queues/lanes/queue_handle.h"

#include "base/clock.h"
#include "base/random.h"
#include "proxy/fleet/lane_reservations.h"

struct queue_topic *queue_topic_find(const struct lane_assignments *all, struct uuid id)
{
    struct queue_topic *topic = NULL;
    HASH_FIND(hh, all->topics, &id, sizeof id, topic);
    return topic;
}

struct queue_handle *queue_handle_acquire(struct lane_assignments *all,
                                          const struct lane_assignment_terms *terms,
                                          const struct runner_queue_events *events)
{
    struct queue_topic *topic = queue_topic_find(all, terms->id);
    if (topic == NULL) {
        topic = mem_alloc(sizeof *topic);
        topic->id = terms->id;
        topic->name = mem_string(terms->topic);
        lane_allocator_init(&topic->pool, all->lane_count, random_u64());
        HASH_ADD(hh, all->topics, id, sizeof topic->id, topic);
    }
    struct queue_handle *source = NULL;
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

void queue_handle_release(struct queue_handle *source)
{
    if (--source->references > 0) {
        return;
    }
    struct queue_topic *topic = source->topic;
    runner_close(source->queue);
    HASH_REMOVE(topic->sources, source);
    if (topic->sources == NULL) {
        HASH_REMOVE(source->all->topics, topic);
        lane_allocator_fini(&topic->pool);
        free(topic->name);
        free(topic);
    }
    free(source->group);
    free(source);
}

struct lane_choice {
    struct lane_allocator *pool;
    struct lane_layout layout;
    struct lane_assignment *grant;
};

static int32_t choose(void *context, const bool *is_spare)
{
    const struct lane_choice *choice = context;
    return lane_allocator_take_among(choice->pool, choice->layout, is_spare, choice->grant);
}

int32_t queue_handle_take_lane(struct queue_handle *source,
                               const struct lane_assignment_terms *terms,
                               struct lane_assignment *grant)
{
    struct fleet *fleet = source->all->doorway->fleet;
    struct lane_choice choice = {&source->topic->pool, terms->layout, grant};
    if (fleet == NULL) {
        return lane_allocator_take(choice.pool, choice.layout, grant);
    }
    /* If there is none, this has some got for the member's next heartbeat. */
    uint64_t now_ms = clock_monotonic_ms();
    (void)lane_reservations_ask(fleet_lane_reservations(fleet), terms->id, slice_of(terms->name),
                                now_ms, now_ms);
    return lane_reservations_take(fleet_lane_reservations(fleet), terms->id, choose, &choice);
}

void queue_handle_give_back(struct queue_handle *source, int32_t lane)
{
    struct fleet *fleet = source->all->doorway->fleet;
    lane_allocator_give_back(&source->topic->pool, lane);
    if (fleet != NULL) {
        lane_reservations_give_back(fleet_lane_reservations(fleet), source->topic->id, lane);
    }
}
