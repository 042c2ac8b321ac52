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
        lane_allocator_init(&topic->allocator, all->lane_count, random_u64());
        HASH_ADD(hh, all->topics, id, sizeof topic->id, topic);
    }
    struct queue_handle *handle = NULL;
    HASH_FIND_STR(topic->sources, terms->group, handle);
    if (handle == NULL) {
        handle = mem_alloc(sizeof *handle);
        handle->all = all;
        handle->topic = topic;
        handle->group = mem_string(terms->group);
        handle->queue =
            runner_open(all->frontend->runner, handle->group, topic->name, events, handle);
        HASH_ADD_STR(topic->sources, group, handle);
    }
    handle->references++;
    return handle;
}

void queue_handle_release(struct queue_handle *handle)
{
    if (--handle->references > 0) {
        return;
    }
    struct queue_topic *topic = handle->topic;
    runner_close(handle->queue);
    HASH_REMOVE(topic->sources, handle);
    if (topic->sources == NULL) {
        HASH_REMOVE(handle->all->topics, topic);
        lane_allocator_fini(&topic->allocator);
        free(topic->name);
        free(topic);
    }
    free(handle->group);
    free(handle);
}

struct lane_choice {
    struct lane_allocator *allocator;
    struct lane_layout layout;
    struct lane_assignment *assignment;
};

static int32_t choose(void *context, const bool *is_spare)
{
    const struct lane_choice *choice = context;
    return lane_allocator_take_among(choice->allocator, choice->layout, is_spare,
                                     choice->assignment);
}

int32_t queue_handle_take_lane(struct queue_handle *handle,
                               const struct lane_assignment_terms *terms,
                               struct lane_assignment *assignment)
{
    struct fleet *fleet = handle->all->frontend->fleet;
    struct lane_choice choice = {&handle->topic->allocator, terms->layout, assignment};
    if (fleet == NULL) {
        return lane_allocator_take(choice.allocator, choice.layout, assignment);
    }
    /* If there is none, this has some got for the member's next heartbeat. */
    uint64_t now_ms = clock_monotonic_ms();
    (void)lane_reservations_ask(fleet_lane_reservations(fleet), terms->id, slice_of(terms->name),
                                now_ms, now_ms);
    return lane_reservations_take(fleet_lane_reservations(fleet), terms->id, choose, &choice);
}

void queue_handle_give_back(struct queue_handle *handle, int32_t lane)
{
    struct fleet *fleet = handle->all->frontend->fleet;
    lane_allocator_give_back(&handle->topic->allocator, lane);
    if (fleet != NULL) {
        lane_reservations_give_back(fleet_lane_reservations(fleet), handle->topic->id, lane);
    }
}
