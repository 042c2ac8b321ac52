#include "proxy/queues/lanes/lane_topic.h"

#include "base/clock.h"
#include "base/random.h"
#include "proxy/fleet/lane_reservations.h"

enum {
    FREE_LOW_LANES_MIN = 16 /* so that a freed one waits while at least 16 others are given */
};

static uint16_t *low_lane_start(struct lane_assignments *all, struct uuid id)
{
    uint16_t hash; /* the end of a queue topic's id is a hash of its name */
    memcpy(&hash, &id.bytes[sizeof id.bytes - sizeof hash], sizeof hash);
    return &all->low_lane_starts[hash % LOW_LANE_STARTS];
}

struct lane_topic *lane_topic_find(const struct lane_assignments *all, struct uuid id)
{
    struct lane_topic *topic = NULL;
    HASH_FIND(hh, all->topics, &id, sizeof id, topic);
    return topic;
}

struct lane_topic *lane_topic_acquire(struct lane_assignments *all,
                                      const struct lane_assignment_terms *terms)
{
    struct lane_topic *topic = lane_topic_find(all, terms->id);
    if (topic == NULL) {
        topic = mem_alloc(sizeof *topic);
        topic->all = all;
        topic->id = terms->id;
        lane_allocator_init(&topic->allocator, all->lane_count, random_u64());
        if (all->handles.frontend->fleet == NULL) {
            uint16_t start = *low_lane_start(all, topic->id);
            lane_allocator_set_low(&topic->allocator,
                                   shown_lanes_limit(all->shown, slice_of(terms->topic)),
                                   start != 0 ? start : random_u64());
        }
        HASH_ADD(hh, all->topics, id, sizeof topic->id, topic);
    }
    topic->references++;
    return topic;
}

void lane_topic_release(struct lane_topic *topic)
{
    if (--topic->references == 0) {
        HASH_REMOVE(topic->all->topics, topic);
        lane_allocator_fini(&topic->allocator);
        free(topic);
    }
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

static int32_t take_low_lane(struct lane_topic *topic, const struct lane_assignment_terms *terms,
                             struct lane_assignment *assignment)
{
    struct lane_allocator *allocator = &topic->allocator;
    while (allocator->low_count < allocator->count &&
           lane_allocator_free_low(allocator) <= FREE_LOW_LANES_MIN) {
        allocator->low_count = shown_lanes_grow(topic->all->shown, slice_of(terms->topic));
    }
    int32_t lane = lane_allocator_take_low(allocator, assignment);
    *low_lane_start(topic->all, topic->id) = (uint16_t)(lane + 1);
    return lane;
}

int32_t lane_topic_take_lane(struct lane_topic *topic, const struct lane_assignment_terms *terms,
                             struct lane_assignment *assignment)
{
    struct fleet *fleet = topic->all->handles.frontend->fleet;
    struct lane_choice choice = {&topic->allocator, terms->layout, assignment};
    if (fleet == NULL) {
        return terms->library.is_shown_few_lanes
                   ? take_low_lane(topic, terms, assignment)
                   : lane_allocator_take(choice.allocator, choice.layout, assignment);
    }
    /* If no lane is reserved, this has some reserved in time for the member's next heartbeat. */
    uint64_t now_ms = clock_monotonic_ms();
    (void)lane_reservations_ask(fleet_lane_reservations(fleet), terms->id, slice_of(terms->name),
                                now_ms, now_ms);
    return lane_reservations_take(fleet_lane_reservations(fleet), terms->id, choose, &choice);
}

void lane_topic_give_back(struct lane_topic *topic, int32_t lane)
{
    struct fleet *fleet = topic->all->handles.frontend->fleet;
    lane_allocator_give_back(&topic->allocator, lane);
    if (fleet != NULL) {
        lane_reservations_give_back(fleet_lane_reservations(fleet), topic->id, lane);
    }
}
