/* partial_write: ends the exchange of a Produce request of which some partitions are withheld. */
#pragma once

#include "base/wire/request_items.h"
#include "proxy/relay/request_ctx.h"

/* Sends the other partitions to the broker, if there are any, and gives one answer for all. The
 * docket must live as long as the exchange. */
void partial_write(struct request_ctx *e, struct request_items *d, bool forces_acks);
