/*
 * left_letters: the dead letters that lie below their topic's fetch offset, and are dead still.
 *
 * A redrive of all letters only moves the fetch offset. A redrive or a discard of some takes it
 * past the others too, which are then noted here, as bits.
 *
 * Limits  LEFT_CHUNKS_MAX chunks of LEFT_CHUNK_OFFSETS offsets, in which any letter is left.
 */
#pragma once

#include "shadow/queue/dead_letter_topics.h"

enum {
    LEFT_CHUNK_OFFSETS = 4096,
    LEFT_CHUNKS_MAX = 32768,
};

enum letter_fate {
    LETTER_LEAVE,
    LETTER_REDRIVE, /* only in the first topic of the list */
    LETTER_DISCARD,
};

bool queue_has_left_letter(const struct queue *queue, const char *topic, int64_t offset);
/* No dead letter of that topic lies below this. */
int64_t queue_first_letter(const struct queue *queue, const struct dlq_topic *topic);
/* Forgets those outside `first` up to `end`. */
void queue_trim_left_letters(struct queue *queue, const char *topic, int64_t first, int64_t end);

/*
 * Decides one dead letter of the list's topic `index`. It is a left one, or else the next from the
 * fetch offset on, with no redrive of all under way there. The stream of QUEUE_REDRIVE must be
 * stopped. Returns false, having changed nothing, if there is no room for the result.
 */
MUST_USE bool queue_decide_letter(struct queue *queue, size_t index, const struct record *fetched,
                                  enum letter_fate fate);
