/*
 * gate_fencing: which clients may read while the gate is open to some groups and not to others.
 *
 * A Fetch names no group. And a member hears that it has lost its partitions only at its next
 * heartbeat: until then it reads on, from a position that it had before the gate closed. So from
 * the opening until the settle time is over, by when every member has heard or its session has run
 * out, only a client that has started afresh in a decided group may read.
 *
 * Clients are told apart by host, principal and client id, which many consumers share. So a client
 * starts afresh only once no Fetch has come under its name for GATE_QUIET_MS: a consumer that is
 * joining fetches nothing, and one that has yet to hear never stops trying.
 *
 * That position may be wrong for the log that has come back. So for the settle time, and even once
 * the gate is open to all, a member that has not joined its group anew may not stay in it.
 *
 * Limits   GATE_FENCING_MAX clients and memberships. Any further one waits for the settle time.
 * Threads  One at a time. It is told the time, which is above 0.
 */
#pragma once

#include "base/arena.h"

enum {
    GATE_QUIET_MS = 3000, /* stock clients try a refused Fetch again within about a second */
    GATE_FENCING_MAX = 100 * 1000,
};

/* Zeroed as the gate closes. */
struct gate_fencing {
    struct fencing_entry *entries;
    struct arena arena;  /* of those */
    bool has_overflowed; /* for the caller to count and reset */
    uint64_t opened_ms;  /* 0 until it has seen the gate open */
};

struct fencing_call {
    uint64_t client; /* a digest of what it is known by; for a membership, with the group */
    uint64_t now_ms;
    uint64_t settle_time_ms;
    bool is_let_in; /* by the gate's stage */
};

/* Leaves it zeroed. */
void gate_fencing_clear(struct gate_fencing *fencing);

/* A Fetch has come. Returns whether it may pass. */
bool gate_fencing_fetch(struct gate_fencing *fencing, struct fencing_call call);

/* A consumer with no position asks to join a decided group, or for its offsets. Returns whether it
 * may; its client may then read. */
bool gate_fencing_start(struct gate_fencing *fencing, struct fencing_call call);

/* For a membership: it begins anew, unless there is no room; and whether it may go on. */
bool gate_fencing_enrol(struct gate_fencing *fencing, struct fencing_call call);
bool gate_fencing_keeps(struct gate_fencing *fencing, struct fencing_call call);

bool gate_fencing_is_settled(struct gate_fencing *fencing, struct fencing_call call);

/* A consumer that assigns itself partitions has tried to commit for a held group. It has no session
 * that could run out, so its settle time starts again. False if there is no room for that. */
bool gate_fencing_defer(struct gate_fencing *fencing, struct fencing_call call);

/* Whether this client has tried to read, and still may not. */
bool gate_fencing_is_waiting(struct gate_fencing *fencing, struct fencing_call call);
