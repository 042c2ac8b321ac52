/* queue_routes: the admin API of the queues and the fleet, and their sections of the status. */
#pragma once

#include "proxy/admin/admin.h"
#include "proxy/fleet/fleet.h"

void queue_routes_add(struct admin *admin, struct fleet *fleet);
