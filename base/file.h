/* file: small files, read and replaced whole. These calls block. */
#pragma once

#include "base/buffer.h"
#include "base/failure.h"

/* On false, errno has the cause. */
bool file_write_all(int fd, struct slice bytes);

/* Appends the file to `contents`; fails on one larger than `size_max`. */
MUST_USE bool file_read(const char *path, size_t size_max, struct buffer *contents,
                        struct failure *failure);

/* Replaces the file atomically and durably. Only its owner may read it. */
MUST_USE bool file_replace(const char *path, struct slice contents, struct failure *failure);

/* Creates a folder and its missing parents, for their owner only. */
MUST_USE bool file_make_folder(const char *path, struct failure *failure);

/* The file to flock() for a folder, which is created if need be. Returns a descriptor, or -1. */
MUST_USE int file_open_lock(const char *folder, struct failure *failure);
