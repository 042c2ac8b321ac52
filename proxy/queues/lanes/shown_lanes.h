/*
 * shown_lanes: how many lanes each queue topic shows to librdkafka, which spends 1.6 KB on every
 * partition that it is shown. Its workers are given lanes below that count.
 *
 * librdkafka looks a lane up by itself when it is given one beyond the count that it knows. But it
 * gives the application an error if the count falls below its lane, even after a restart of
 * holdfast. So counts are kept in lanes.json, in the state folder. Where workers may have lanes
 * that this file does not cover, all lanes are shown until the next start: on the first start after
 * an upgrade, or after the file could not be read or written. A fleet always shows all, since an
 * instance learns late of the lanes that others give out.
 *
 * Invariants  A count never falls, and is saved before any worker hears of a lane that it added.
 * Limits      10,000 topics whose count has grown. Past that, all lanes are shown.
 * Threads     shown_lanes_count is for any, once shown_lanes_start has returned. Growth is the
 *             runner's, which waits for the disk then: at most four times in a topic's life.
 */
#pragma once

#include "base/context.h"
#include "base/slice.h"

/* Before the store is opened, so that a new state folder can be told from an old one. */
struct shown_lanes *shown_lanes_new(const struct context *env);
/* Once the state folder is locked. */
void shown_lanes_start(struct shown_lanes *shown);
void shown_lanes_free(struct shown_lanes *shown);

/* `topic` is the real one. The count to put in Metadata, which is at least the next function's. */
size_t shown_lanes_count(struct shown_lanes *shown, struct slice topic);
/* The count below which librdkafka's workers get their lanes. */
size_t shown_lanes_limit(struct shown_lanes *shown, struct slice topic);

/* Raises that limit and returns it. It stops at `lanes.count`. */
size_t shown_lanes_grow(struct shown_lanes *shown, struct slice topic);
/* Writes the file, if any count has grown. */
void shown_lanes_save(struct shown_lanes *shown);
