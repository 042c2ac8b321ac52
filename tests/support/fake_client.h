/*
 * fake_client: stands in for the typed functions of shadow/client/client.h and fetch_conn.h.
 *
 * A test that calls fake_client_of() is linked with fake_client.c in place of the client's own
 * files. Everything above them, such as topic_facts, queue_admin and the consumer, stays real. Each
 * call goes to its hook, with `context` in place of the client, on whichever thread made it. A hook
 * that is NULL fails. client_request() and client_connect() are not faked, and must not be reached.
 */
#pragma once

#include "shadow/client/fetch_conn.h"

struct fake_client {
    void *context;
    bool (*describe_topics)(void *context, const char *const *topics, size_t topic_count,
                            struct arena *arena, struct cluster_view *view,
                            struct failure *failure);
    bool (*confirm_view)(void *context, const struct cluster_view *view, struct failure *failure);
    bool (*metadata_offset)(void *context, int64_t *offset, struct failure *failure);
    bool (*epoch_end)(void *context, const struct topic_view *topic, int32_t partition,
                      int32_t leader_epoch, struct epoch_end *end, struct failure *failure);
    bool (*describe_configs)(void *context, const struct address *address, enum config_owner owner,
                             struct config_view *views, size_t count, struct arena *arena,
                             struct failure *failure);
    bool (*list_offsets)(void *context, const struct address *leader, struct offset_query *queries,
                         size_t count, struct failure *failure);
    bool (*log_offsets)(void *context, const struct address *leader, struct log_offsets *logs,
                        size_t count, struct failure *failure);
    bool (*list_reassignments)(void *context, struct arena *arena,
                               struct reassignment **reassignments, size_t *count,
                               struct failure *failure);
    bool (*fetch_offsets)(void *context, struct committed_offsets *offsets,
                          struct failure *failure);
    bool (*commit_offsets)(void *context, struct committed_offsets *offsets,
                           struct failure *failure);

    /* CreateTopics, IncrementalAlterConfigs and OffsetDelete. `result` starts as a success. */
    bool (*admin_request)(void *context, enum api_key key, const struct admin_part *body,
                          struct admin_result *result, struct failure *failure);

    /* Opening a fetch_conn always succeeds, and is counted. */
    bool (*fetch)(void *context, const struct fetch_conn_request *request, struct arena *arena,
                  struct fetch_conn_response *response, struct failure *failure);
    bool knows_topic_ids;
    _Atomic int fetch_conns_opened;
};

/* Valid for as long as `fake` is. */
const struct client *fake_client_of(struct fake_client *fake);
