/* queue_routes: turns a request of the admin port into a queue's command, and back. */
#pragma once

#include "proxy/admin/admin.h"

struct fleet;

/* The route's `kind` is the command's. */
void queue_routes_submit(struct fleet *fleet, struct admin_request *request);
