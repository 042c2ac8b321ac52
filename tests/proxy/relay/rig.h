/*
 * rig: one real connection, between a client, a filter and a broker that all follow a script.
 *
 * Any bytes are a script. They choose what is sent, how it is cut up and who runs when. The rig
 * aborts when a response is out of order or damaged, when a write reaches the broker without
 * acks=all, twice or out of order, when a merged write is given a wrong offset,
 * when work is left undone without a fault, or when memory is not given back.
 */
#pragma once

#include "base/slice.h"

struct rig_totals {
    size_t responses;
    size_t swallowed;
    size_t merged;
    size_t closed_early;
};

/* With `has_faults`, the script may also close sockets, drain, pass time and send garbage. */
void rig_play(struct slice script, bool has_faults, struct rig_totals *totals);
