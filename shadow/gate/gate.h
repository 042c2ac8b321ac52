/*
 * gate: whom the recovery gate holds now. It closes by itself, and keeps its state.
 *
 * Invariants  A hold takes effect before it is saved, and an opening after.
 *             The copies in memory, the state folder and the store are joined (gate_state.h). So a
 *             store that is missing or older opens nothing, and a damaged copy holds.
 *             Instances that share the store share the gate.
 *             An instance holds everything from when it learns of a failover until it has moved.
 *             In observe mode nothing is held, whatever the state says.
 * Limits      GATE_WAITING_MAX groups, and topics of each, are remembered as waiting.
 * Threads     Any. Only those that say so wait for the disk, the store or the cluster.
 */
#pragma once

#include "shadow/gate/gate_state.h"
#include "shadow/ledger/recovery.h"

enum {
    GATE_WAITING_MAX = 10 * 1000
};

/* Called after every change, on any thread, with the gate's lock held. */
typedef void gate_listener(void *context, bool has_closed);

/* Reads the local copy, and waits for a shared store's, since the relay starts before the gate. */
struct gate *gate_new(const struct context *env, struct ledger *ledger, gate_listener *listener,
                      void *context);

/* Before the ledger's start. It tries the store once, and its own thread goes on from there. */
void gate_start(struct gate *g);
void gate_stop(struct gate *g);
void gate_free(struct gate *g);

struct gate_posture {
    enum gate_stage stage;
    bool holds_topics;
    bool closes_by_itself;
    bool is_observing;
    bool is_moving;       /* to the cluster of the last failover */
    bool is_in_doubt;     /* it would close if the cluster has gone back, which is not known yet */
    uint64_t released_ms; /* when it last stopped holding anything, in monotonic time; or 0 */
};

struct gate_posture gate_posture(struct gate *g);

/* A topic is given by its name or, when that is null, by its id. */
bool gate_holds_topic(struct gate *g, struct slice name, struct uuid id);
bool gate_holds_group(struct gate *g, struct slice group);

/* Whether the topic is held, alone or at any stage, or was released within that time. */
bool gate_has_held_topic(struct gate *g, struct slice name, uint64_t within_ms);

/* A broker has named its cluster. Another than the accepted one closes the gate. */
void gate_see_cluster(struct gate *g, struct slice id);

/* Whether the cluster has yet to be compared with the ledger, after a start or a break. */
void gate_doubt_cluster(struct gate *g, bool is_in_doubt);

/* That comparison shows that the cluster has gone back, which closes the gate. */
void gate_see_rollback(struct gate *g, const char *cause);

/* A member of a held group has come. `topic` is one that it subscribes to, or null. */
void gate_note_waiting(struct gate *g, struct slice group, struct slice topic);

/* The groups that wait have one entry each, and one more for each of their topics. An entry's text
 * is the group, and this is its topic, or "". */
static inline const char *gate_waiting_topic(const struct name_entry *entry)
{
    return entry->name + entry->number;
}

/* The caller's own copies: of the state; of the groups that wait; of the id last seen, or "". The
 * first two wait for a shared store, so as to have what every instance knows. */
MUST_USE struct gate_state *gate_copy_state(struct gate *g);
MUST_USE struct name_map gate_copy_waiting(struct gate *g);
MUST_USE char *gate_copy_seen_cluster(struct gate *g);

/* Fails only in observe mode. */
MUST_USE bool gate_hold(struct gate *g, const char *cause, struct failure *failure);

/* Writes the local copy if it is behind, and waits for the disk. */
MUST_USE bool gate_save(struct gate *g, struct failure *failure);

/* Waits until a shared store has the state. On false, other instances have not been told yet. */
MUST_USE bool gate_share(struct gate *g, struct failure *failure);

/* Saves an edited copy of the state and goes over to it, unless the gate has changed since the copy
 * was taken. It waits for the disk, and tries to share the state. */
MUST_USE bool gate_replace(struct gate *g, const struct gate_state *edited,
                           struct failure *failure);

/* The settings to run with: `configured`, as the last failover changes them. The caller releases
 * them, and says when they are in use. */
MUST_USE const struct settings *gate_apply_failover(struct gate *g,
                                                    const struct settings *configured);
void gate_confirm_failover(struct gate *g, const struct settings *in_use);

/* The ledger that it was made with. */
struct ledger *gate_ledger(const struct gate *g);

/* The "gate" section of the status. */
json_t *gate_status(void *gate);

/* The command that moves a recovery on from that state, in a sentence. */
const char *gate_next_step(const struct gate_state *state);
