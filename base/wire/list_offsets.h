/* list_offsets: ListOffsets, versions 0-11, for a server with one answer to every timestamp. */
#pragma once

#include "base/wire/partitions.h"

MUST_USE bool list_offsets_request_decode(struct reader *r, int16_t version, struct arena *arena,
                                          struct topic_list *m);
void list_offsets_response_encode(const struct topic_list *m, int16_t version, struct buffer *out);
