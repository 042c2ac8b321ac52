/*
 * cache_file: the payload cache's file, and the thread that does all of its I/O.
 *
 * The file is made in the state folder at the first write. Only its owner may read it, and it has
 * no name, so no backup copies it and it ends with the process. Nothing is synced.
 *
 * Invariants  Writes, releases and the reads on its executor happen in the order of their calls.
 *             A write that fails is only missed by the read that follows.
 * Limits      It allows itself half of the disk's free space beyond CACHE_FILE_RESERVE_BYTES, and
 *             empties itself once less than that is free.
 * Threads     One thread calls in and never waits, except where a function says otherwise.
 */
#pragma once

#include "base/context.h"
#include "base/executor.h"
#include "shadow/queue/cache.h"

enum {
    CACHE_FILE_RESERVE_BYTES = 256 * 1024 * 1024,
    CACHE_SEGMENT_BYTES = 1024 * 1024, /* no frame lies in two */
};

struct cache_frame_address {
    uint64_t position;
    uint64_t stamp;
};

/* The bytes that are free on the disk of that folder, or 0 if that cannot be told. It may block. */
typedef uint64_t free_space_fn(const char *folder);
free_space_fn cache_file_free_space;

struct cache_file *cache_file_new(struct log *log, free_space_fn *free_space);
/* `folder` is copied. */
void cache_file_start(struct cache_file *file, const char *folder);
/* Waits for the thread, which skips the writes that are left. */
void cache_file_stop(struct cache_file *file);
void cache_file_free(struct cache_file *file);

/* How large it may be, as last measured. 0 for a while after a write has failed. */
uint64_t cache_file_allowed_bytes(const struct cache_file *file);
/* The memory of the writes that have yet to be made. */
size_t cache_file_queued_bytes(const struct cache_file *file);

/* Takes the buffer's memory, and leaves it empty. */
void cache_file_write(struct cache_file *file, uint64_t position, struct buffer *bytes);
/* Gives a segment's space back to the disk. */
void cache_file_release(struct cache_file *file, uint64_t position);

struct executor *cache_file_executor(struct cache_file *file);
/* On that executor. `addresses` has one for each of the read's locations. */
void cache_file_read(struct cache_file *file, const struct cache_frame_address *addresses,
                     struct queue_cache_read *read);
