/* queue_routes: the admin API under /api/v1/queues, and the "queues" section of the status. */
#pragma once

#include "proxy/admin/admin.h"
#include "proxy/fleet/fleet.h"

void queue_routes_add(struct admin *admin, struct fleet *fleet);
