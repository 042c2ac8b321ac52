/* held_request: one request at the gate, and what the files of the screen share. */
#pragma once

#include "policy/gate_fencing.h"
#include "proxy/gate/filter.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

#define HELD_MESSAGE "held by holdfast's recovery gate: see holdfast status"

struct visit;

typedef void visit_fn(struct visit *v);
typedef bool fencing_fn(struct gate_fencing *roll, struct fencing_call call);

/* It lives in the exchange's arena. */
struct visit {
    struct screen *screen;
    struct gate *gate;
    struct request_ctx *exchange;
    enum api_key key;
    int16_t version;
    struct reader reader;
    struct arena *arena;
    uint64_t closings; /* 0 if it has never held everything */
    bool is_held;      /* whatever its group and its topics are */
    bool holds_topics;
    bool holds_groups;
    bool is_waiting; /* its client has tried to read, and still may not */

    void *message; /* decoded, for a step that follows a probe */
    visit_fn *next;
    struct topic_index rights;
    struct slice answer;
};

/* filter.c */

void visit_count(const struct visit *v, bool is_unheard);

/* Counts the request, and answers with `body`, which it frees. It waits a moment, since some
 * clients ask again at once. */
void visit_refuse(struct visit *v, struct buffer *body);

/* Ends the exchange and returns false, unless the request has been decoded and has room. */
bool visit_is_sound(struct visit *v, bool is_decoded);

/* About the client; or with a group, about its membership of that. */
bool visit_ask_fencing(const struct visit *v, fencing_fn *ask, struct slice group);

/* Notes the question. True now and then, for as long as its connection keeps asking it. */
bool visit_is_insistent(const struct visit *v, struct slice question);

/* filter_reads.c */

bool visit_holds_topic(const struct visit *v, struct topic_ref topic);

/* Asks the broker about the client's rights on these topics, for visit_is_denied. */
void visit_ask_rights(struct visit *v, const struct topic_ref *topics, size_t count,
                      visit_fn *next);
bool visit_is_denied(const struct visit *v, struct topic_ref topic, enum acl_operation operation);

void screen_fetch(struct visit *v);
void screen_epochs(struct visit *v);
void screen_list_offsets(struct visit *v);
void screen_share_fetch(struct visit *v);

/* filter_writes.c */
void screen_produce(struct visit *v);
void screen_transaction(struct visit *v);

/* filter_metadata.c */
void screen_metadata(struct visit *v);

/* filter_groups.c */
void screen_join(struct visit *v);
void screen_member(struct visit *v);
void screen_heartbeat(struct visit *v);
void screen_streams_heartbeat(struct visit *v);
void screen_share_heartbeat(struct visit *v);
void screen_share_acknowledge(struct visit *v);
void screen_offset_fetch(struct visit *v);
void screen_commit(struct visit *v);

/* Refuses a ShareFetch or ShareAcknowledge and returns true, if its group is held. */
bool visit_stops_share(struct visit *v, struct slice group);
