/*
 * lane_reservations: the lanes that this instance may give to its workers.
 *
 * A Fetch names only a topic and a lane, and a topic's groups may have different owners. So an
 * instance records lanes as its own in the ownership table before it gives them out, a few at a
 * time, and any instance can tell from there where a Fetch belongs.
 *
 * Limits   Of each topic, an instance keeps at most 16 lanes that it does not use.
 * Threads  Any. lane_reservations_follow and lane_reservations_plan are the membership thread's.
 */
#pragma once

#include "proxy/fleet/ownership.h"

struct lane_reservations *lane_reservations_new(size_t lane_count);
void lane_reservations_free(struct lane_reservations *reservations);

enum supply_state {
    LANES_SPARE,
    LANES_COMING, /* the membership thread should be hurried */
    LANES_RUN_OUT,
};

/* Whether a lane can be taken now. If not, some are asked for. They have run out if the ownership
 * table has shown none free since `since_ms`. */
enum supply_state lane_reservations_ask(struct lane_reservations *reservations, struct uuid topic,
                                        struct slice name, uint64_t since_ms, uint64_t now_ms);

/* `choose` is shown which lanes are spare, and returns one of them or -1. So does this. */
int32_t lane_reservations_take(struct lane_reservations *reservations, struct uuid topic,
                               int32_t (*choose)(void *context, const bool *is_spare),
                               void *context);
void lane_reservations_give_back(struct lane_reservations *reservations, struct uuid topic,
                                 int32_t lane);

/* Takes up what the ownership table gives to `self`. False if that lacks a lane which is in use. */
MUST_USE bool lane_reservations_follow(struct lane_reservations *reservations,
                                       const struct ownership *ownership, struct uuid self);

/* Writes off all lanes, in use or not. */
void lane_reservations_forfeit(struct lane_reservations *reservations);

struct reservation_plan {
    struct lane_reservations *reservations;
    const struct ownership *ownership;
    const struct instances *instances;
    struct uuid self;
    uint64_t random; /* where the search for free lanes starts */
    uint64_t now_ms;
    struct store_txn *txn;
};

/* Adds the changes that get the lanes which were asked for, and return those that are not needed.
 */
void lane_reservations_plan(const struct reservation_plan *p);
