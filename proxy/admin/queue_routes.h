/* queue_routes: the admin API under /api/v1/queues, and the "queues" section of the status. */
#pragma once

#include "proxy/admin/admin.h"
#include "shadow/runner/runner.h"

void queue_routes_add(struct admin *admin, struct runner *runner);
