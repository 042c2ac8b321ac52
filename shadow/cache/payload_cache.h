/*
 * payload_cache: keeps the payloads that wait in a file, for all queues. See shadow/queue/cache.h.
 *
 * The file is divided into segments. A queue appends to one of its own, and a segment is free again
 * once all of its payloads have been dropped.
 *
 * Limits   It refuses a payload when it is full, when that is larger than a segment, and while its
 *          writes have fallen behind by more than its memory. The last eighth of its size is for
 *          the queues that have little in it.
 * Threads  One, which never waits for the disk.
 */
#pragma once

#include "shadow/cache/cache_file.h"

/* It has no room until it is given limits. `file` must outlast it. */
struct payload_cache *payload_cache_new(struct cache_file *file, struct metrics *metrics);
/* Once it has no user. */
void payload_cache_free(struct payload_cache *cache);
void payload_cache_set_limits(struct payload_cache *cache, uint64_t disk_bytes,
                              size_t memory_bytes);

/* One queue's part. Zeroed but for `cache`, it is empty, and so it is again once all of its
 * payloads have been dropped. */
struct payload_cache_user {
    struct payload_cache *cache;
    size_t segment_count;
    bool has_open_segment;
    uint32_t open_segment;
    size_t written_bytes; /* of that segment */
    struct buffer unwritten;
};

struct queue_cache payload_cache_interface(struct payload_cache_user *user);
/* Hands what has been put to the file. Call it soon after the puts, and before a read. */
void payload_cache_flush(struct payload_cache_user *user);

/* Where cache_file_read() finds a payload that has not been dropped. */
struct cache_frame_address payload_cache_address(const struct payload_cache *cache,
                                                 uint32_t location);
/* Counts a read that has ended, and frees its records. Returns how many were missing or damaged. */
size_t payload_cache_end_read(struct payload_cache *cache, struct queue_cache_read *read);

/* Whether the user has payloads in it, and its writes take half of its memory. */
bool payload_cache_is_behind(const struct payload_cache_user *user);
