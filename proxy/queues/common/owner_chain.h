/*
 * owner_chain: the last filter in a fleet, for admin requests whose groups may have several owners.
 *
 * A front end answers these by asking onward and adding its own groups to the response. So the
 * request goes through each owner's front ends in turn, and then to the broker, and gathers its
 * response on the way back.
 *
 * Invariants  A listing leaves out an owner that cannot be reached. Any other request fails.
 * Threads     As queues.h.
 */
#pragma once

#include "proxy/fleet/fleet.h"

struct request_filter owner_chain_filter(struct fleet *fleet);

/* Whether anyone behind the share front end may understand this request: another owner, or the
 * broker.
 */
bool owner_chain_may_relay(const struct request_ctx *ctx);

/* The cause, when nobody may. */
#define OWNER_CHAIN_CANNOT_RELAY "a share group is to be relayed, and the broker lacks this request"
