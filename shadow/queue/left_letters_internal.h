/* left_letters_internal: how the engine keeps the letters that were redriven or discarded. */
#pragma once

#include "shadow/queue/left_letters.h"

struct left_chunk {
    uint32_t topic; /* a hash of its name */
    bool is_changed;
    int64_t first_offset;
    uint64_t bits[LEFT_CHUNK_OFFSETS / 64];
};

struct left_letters {
    struct left_chunk **chunks; /* by topic and offset. An empty one lives until it is taken. */
    size_t count;
    bool is_changed;
};

uint32_t left_letters_topic_hash(const char *topic);
/* It is made if need be. NULL at the limit. */
struct left_chunk *left_letters_chunk_for(struct left_letters *left, uint32_t topic,
                                          int64_t offset);
int64_t left_chunk_first(const struct left_chunk *chunk);
void left_letters_fini(struct left_letters *left);
