#include "tests/support/fake_client.h"

#define FAKE(handle) ((struct fake_client *)(handle))

#define CALL_HOOK(handle, hook, failure, ...)                                                     \
    (FAKE(handle)->hook != NULL ? FAKE(handle)->hook(FAKE(handle)->context, __VA_ARGS__, failure) \
                                : failure_set(failure, "the fake client has no " #hook))

const struct client *fake_client_of(struct fake_client *fake)
{
    return (const struct client *)fake;
}

bool client_describe_topics(const struct client *client, const char *const *topics,
                            size_t topic_count, struct arena *arena, struct cluster_view *view,
                            struct failure *failure)
{
    return CALL_HOOK(client, describe_topics, failure, topics, topic_count, arena, view);
}

bool client_confirm_view(const struct client *client, const struct cluster_view *view,
                         struct failure *failure)
{
    return view == NULL || CALL_HOOK(client, confirm_view, failure, view);
}

bool client_metadata_offset(const struct client *client, int64_t *offset, struct failure *failure)
{
    return CALL_HOOK(client, metadata_offset, failure, offset);
}

bool client_epoch_end(const struct client *client, const struct topic_view *topic,
                      int32_t partition, int32_t leader_epoch, struct epoch_end *end,
                      struct failure *failure)
{
    return CALL_HOOK(client, epoch_end, failure, topic, partition, leader_epoch, end);
}

bool client_describe_configs(const struct client *client, const struct address *address,
                             enum config_owner owner, struct config_view *views, size_t count,
                             struct arena *arena, struct failure *failure)
{
    return CALL_HOOK(client, describe_configs, failure, address, owner, views, count, arena);
}

bool client_list_offsets(const struct client *client, const struct address *leader,
                         struct offset_query *queries, size_t count, struct failure *failure)
{
    return CALL_HOOK(client, list_offsets, failure, leader, queries, count);
}

bool client_log_offsets(const struct client *client, const struct address *leader,
                        struct log_offsets *logs, size_t count, struct failure *failure)
{
    return CALL_HOOK(client, log_offsets, failure, leader, logs, count);
}

bool client_list_reassignments(const struct client *client, struct arena *arena,
                               struct reassignment **reassignments, size_t *count,
                               struct failure *failure)
{
    return CALL_HOOK(client, list_reassignments, failure, arena, reassignments, count);
}

bool client_fetch_offsets(const struct client *client, struct committed_offsets *offsets,
                          struct failure *failure)
{
    return CALL_HOOK(client, fetch_offsets, failure, offsets);
}

bool client_commit_offsets(const struct client *client, struct committed_offsets *offsets,
                           struct failure *failure)
{
    return CALL_HOOK(client, commit_offsets, failure, offsets);
}

bool client_admin_request(const struct client *client, struct client_target target,
                          enum api_key key, int16_t min_version, int16_t max_version,
                          const struct admin_part *body, struct admin_result *result,
                          struct call_ctx *ctx)
{
    (void)target, (void)min_version, (void)max_version;
    *result = (struct admin_result){0};
    return CALL_HOOK(client, admin_request, &ctx->failure, key, body, result);
}

struct fetch_conn *fetch_conn_open(const struct client *client, const struct address *broker,
                                   int stop_fd, struct failure *failure)
{
    (void)broker, (void)stop_fd, (void)failure;
    FAKE(client)->fetch_conns_opened++;
    return (struct fetch_conn *)client;
}

void fetch_conn_close(struct fetch_conn *conn)
{
    (void)conn;
}

bool fetch_conn_knows_topic_ids(const struct fetch_conn *conn)
{
    return FAKE(conn)->knows_topic_ids;
}

/* The hook fills in a copy of the reads, like a broker that has no sessions. */
bool fetch_conn_fetch(struct fetch_conn *conn, const struct fetch_conn_request *request,
                      struct arena *arena, struct fetch_conn_response *response,
                      struct failure *failure)
{
    *response = (struct fetch_conn_response){
        .reads = arena_array(arena, request->count, sizeof *response->reads),
        .count = request->count};
    for (size_t i = 0; i < request->count; i++) {
        response->reads[i] = request->reads[i];
    }
    return CALL_HOOK(conn, fetch, failure, request, arena, response);
}
