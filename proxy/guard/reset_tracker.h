/*
 * reset_tracker: remembers which offsets clients have looked up and then begun to fetch from.
 *
 * A client is its host, principal and client id, since many use one connection to fetch, a second
 * to look offsets up and a third to commit. It does no I/O, and is told the time.
 *
 * Limits   The newest 16,384 look-ups, and as many jumps and erased offsets. A look-up counts for
 * 30 s. Threads  Any, under one lock. The two functions for hot paths take none.
 */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum {
    RESET_TRACKER_ENTRIES_MAX = 16384,
    RESET_TRACKER_LOOKUP_MS = 30 * 1000,
};

struct client_partition {
    uint64_t client; /* a keyed hash */
    struct slice topic;
    int32_t partition;
};

/* A client has begun to fetch at an offset that it looked up. */
struct offset_jump {
    int64_t offset;
    int64_t log_start; /* at that time */
};

struct reset_tracker *reset_tracker_new(void);
void reset_tracker_free(struct reset_tracker *t);

/* For hot paths: false if the calls below would certainly find nothing for this client. */
bool reset_tracker_has_lookups(const struct reset_tracker *t, uint64_t client, uint64_t now_ms);
bool reset_tracker_has_jumps(const struct reset_tracker *t, uint64_t client);

/* `is_start` says that the client asked for the log's start. */
void reset_tracker_see_lookup(struct reset_tracker *t, struct client_partition at, int64_t offset,
                              bool is_start, uint64_t now_ms);

enum fetch_origin {
    FETCH_GOES_ON,
    FETCH_FROM_START,
    FETCH_FROM_LOOKUP, /* of the end, or of a time */
};

/* Only the first Fetch of a partition after a look-up can follow from it. */
enum fetch_origin reset_tracker_see_fetch(struct reset_tracker *t, struct client_partition at,
                                          int64_t offset, uint64_t now_ms);

void reset_tracker_add_jump(struct reset_tracker *t, struct client_partition at,
                            struct offset_jump jump);

/* True for a group's first commit at or past the client's last jump. Several groups may share a
 * client, so the jump stays for the others. */
MUST_USE bool reset_tracker_see_commit(struct reset_tracker *t, struct client_partition at,
                                       struct slice group, int64_t offset,
                                       struct offset_jump *jump);

/* For a commit that failed, so that the next one counts as the first. */
void reset_tracker_forget_commit(struct reset_tracker *t, struct client_partition at,
                                 struct slice group);

/* kafkajs commits a negative offset in place of one that is out of range, before it looks another
 * up. These keep the old one for the next commit; the second returns -1 if there is none. */
void reset_tracker_keep_erased(struct reset_tracker *t, struct client_partition at,
                               struct slice group, int64_t offset);
int64_t reset_tracker_take_erased(struct reset_tracker *t, struct client_partition at,
                                  struct slice group);
