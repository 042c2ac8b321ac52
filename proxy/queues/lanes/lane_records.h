/* lane_records: writes deliveries as a lane's records, each with the headers of its origin. Pure.
 */
#pragma once

#include "base/wire/records/record_batch_writer.h"
#include "proxy/queues/lanes/lane.h"

/* Adds the delivery's records from `offset` on, as far as the room's bytes go. Returns the offset
 * after the last that it has added, or `offset` for none. */
int64_t lane_records_write(struct batch_writer *batch, const struct delivery *delivery,
                           int64_t offset, struct queue_room room);
