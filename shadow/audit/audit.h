/*
 * audit: the newest lines of the audit log, on their way to the store.
 *
 * A line is a JSON object with a rising `seq`. One that repeats within a minute is not added again:
 * the first one's `count` and `last_time` grow, for up to an hour. The store keeps the log in three
 * rings, so that no flood of refusals or forced acks can push out the record of an approval.
 * The journal is this instance's override log (override_log.h).
 * Instances share the log. A line gets its place when it is saved, and then a higher `seq` if
 * another instance has gone past its own.
 *
 * Invariants  A line stays here until it is saved, also while the store is down.
 * Limits      AUDIT_RING_LINES a ring. AUDIT_OPEN_MAX different lines a ring are open for repeats
 *             or unsaved; further ones are counted together, by verdict and action.
 * Threads     Any. What loads, saves, verifies or expires lines runs under the persist lock.
 */
#pragma once

#include "base/buffer.h"
#include "shadow/store/store_txn.h"

enum audit_ring {
    RING_PERMITS, /* what operators did, and the changes that they let through */
    RING_CHANGES, /* other verdicts on changes, and drift */
    RING_WRITES,  /* counts of Produce requests */
    RING_COUNT,
};

enum {
    AUDIT_RING_LINES = 50 * 1000,
    AUDIT_OPEN_MAX = 5000,
    AUDIT_REPEAT_SPAN_MS = 60 * 60 * 1000,
    AUDIT_SEQ_PER_MS = 1000, /* it follows the time, so as to rise across a start with no store */
    AUDIT_KEY_SIZE = 11,
    AUDIT_TEXT_MAX = 1024,
    AUDIT_NAME_MAX = 256,
};

/* Where the stored log ends. */
struct audit_head {
    int64_t seq;
    int64_t ends[RING_COUNT]; /* how many lines each ring has ever had */

    /* {instance: seq}: how far each one's journal is in the log; or NULL. Those that have made room
     * for others are under "*". */
    json_t *journals;
};

struct audit_note {
    json_t *line; /* taken over */
    enum audit_ring ring;
    int64_t count;       /* 0 means 1 */
    bool is_provisional; /* true only if the next save succeeds, and dropped otherwise */
    bool is_journaled;   /* goes to the journal as well */
};

/* Lines will name that instance. The name is borrowed. */
struct audit *audit_new(const char *instance, struct metrics *metrics);
void audit_free(struct audit *a);

/* A line to fill in. */
MUST_USE json_t *audit_line(const char *verdict);

/* When the line last came. */
const char *audit_last_time(const json_t *line);

void audit_add(struct audit *a, struct audit_note note, int64_t unix_ms);

/* Adds a line from the journal, unless the store has it. */
void audit_replay(struct audit *a, json_t *line);

/* Goes on from where the store's log ends. */
void audit_load(struct audit *a, struct audit_head head);

/* Finds out which of the lines in memory the store has, after a commit whose fate is unknown or
 * when the store may have lost some. Nothing else tells whose line is at a position. */
MUST_USE bool audit_verify(struct audit *a, struct store *store, struct failure *failure);

/* Whether a save would add a line; with `or_counts`, whether it would write anything. */
bool audit_is_unsaved(struct audit *a, bool or_counts);

/* Adds what is unsaved to a commit, and returns the head that goes with it, borrowed. */
struct audit_head audit_collect(struct audit *a, struct store_txn *batch);
void audit_saved(struct audit *a, bool is_durable);

/* Forgets the saved lines that can take no more repeats. */
void audit_expire(struct audit *a, int64_t unix_ms);

/* Moves the lines that the journal lacks into `lines`. */
void audit_take_journaled(struct audit *a, struct buffer *lines);

/* An array of copies of the unsaved lines. `seq` gets the newest line's, saved or not, and
 * `saved_seq` the newest saved one's. */
MUST_USE json_t *audit_unsaved(struct audit *a, int64_t *seq, int64_t *saved_seq);

/* Of the newest line that the store is known to have. */
int64_t audit_saved_seq(struct audit *a);

/* The key of a ring's line. Newer lines sort first, and position 0 sorts before all of them. */
struct slice audit_key(enum audit_ring ring, int64_t position, uint8_t key[AUDIT_KEY_SIZE]);
