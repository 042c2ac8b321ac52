/* held_request: one request at the gate, and what the files of the filter share. */
#pragma once

#include "policy/gate_fencing.h"
#include "proxy/gate/filter.h"
#include "proxy/relay/authz_probe.h"
#include "proxy/relay/topic_index.h"

struct held_request;

typedef void held_request_fn(struct held_request *req);
typedef bool fencing_fn(struct gate_fencing *fencing, struct fencing_call call);

/* It lives in the request's arena. */
struct held_request {
    struct gate_filter *filter;
    struct gate *gate;
    struct request_ctx *ctx;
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
    held_request_fn *next;
    struct topic_index rights;
    struct slice response;
};

/* filter.c */

void held_request_count(const struct held_request *req);

/* Counts the request, and responds with `body`, which it frees. It waits a moment, since some
 * clients ask again at once. */
void held_request_refuse(struct held_request *req, struct buffer *body);

/* Ends the request and returns false, unless the request has been decoded and has room. */
bool held_request_is_sound(struct held_request *req, bool is_decoded);

/* About the client; or with a group, about its membership of that. */
bool held_request_ask_fencing(const struct held_request *req, fencing_fn *ask, struct slice group);

/* Notes the question. True now and then, for as long as its connection keeps asking it. */
bool held_request_is_insistent(const struct held_request *req, struct slice question);

/* filter_reads.c */

bool held_request_holds_topic(const struct held_request *req, struct topic_ref topic);

/* Asks the broker about the client's rights on these topics, for held_request_is_denied. */
void held_request_ask_rights(struct held_request *req, const struct topic_ref *topics, size_t count,
                             held_request_fn *next);
bool held_request_is_denied(const struct held_request *req, struct topic_ref topic,
                            enum acl_operation operation);

void gate_filter_fetch(struct held_request *req);
void gate_filter_epochs(struct held_request *req);
void gate_filter_list_offsets(struct held_request *req);
void gate_filter_share_fetch(struct held_request *req);

/* filter_writes.c */
void gate_filter_produce(struct held_request *req);
void gate_filter_transaction(struct held_request *req);

/* filter_metadata.c */
void gate_filter_metadata(struct held_request *req);

/* filter_groups.c */
void gate_filter_group(struct held_request *req);

/* Refuses a ShareFetch and returns true, if its group is held. */
bool held_request_stops_share(struct held_request *req, struct slice group);
