/*
 * lane_reservations: the lanes that this instance may give to its workers.
 *
 * A Fetch names only a topic and a lane, and a topic's groups may have different owners. So an
 * instance records lanes as its own in the chart before it gives them out, a few at a time, and any
 * instance can tell from there where a Fetch belongs.
 *
 * Limits   Of each topic, an instance keeps at most 16 lanes that it does not use.
 * Threads  Any. stock_follow and stock_plan are the steward's.
 */
#pragma once

#include "proxy/fleet/ownership.h"

struct stock *stock_new(size_t lane_count);
void stock_free(struct stock *stock);

enum supply_state {
    LANES_SPARE,
    LANES_COMING, /* the steward should be hurried */
    LANES_RUN_OUT,
};

/* Whether a lane can be taken now. If not, some are asked for. They have run out if the chart has
 * shown none free since `since_ms`. */
enum supply_state stock_ask(struct stock *stock, struct uuid topic, struct slice name,
                            uint64_t since_ms, uint64_t now_ms);

/* `choose` is shown which lanes are spare, and returns one of them or -1. So does this. */
int32_t stock_take(struct stock *stock, struct uuid topic,
                   int32_t (*choose)(void *context, const bool *is_spare), void *context);
void stock_give_back(struct stock *stock, struct uuid topic, int32_t lane);

/* Takes up what the chart gives to `self`. False if that lacks a lane which is in use. */
MUST_USE bool stock_follow(struct stock *stock, const struct chart *chart, struct uuid self);

/* Writes off all lanes, in use or not. */
void stock_forfeit(struct stock *stock);

/* Adds the changes that get the lanes which were asked for, and return those that are not needed.
 * The search for free ones starts at `random`. */
void stock_plan(struct stock *stock, const struct chart *chart, const struct badges *badges,
                struct uuid self, uint64_t random, uint64_t now_ms, struct amendment *amendment);
