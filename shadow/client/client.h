/*
 * client: holdfast's own Kafka client. It uses holdfast's codec, because librdkafka 2.0 has no
 * topic ids or leader epochs, and cannot log in to Kafka 4 with SCRAM.
 *
 * client_request() is the one way to the cluster, but for the callers of client_connect(). It finds
 * the target's broker, takes a connection from the pool, chooses the version, retries, and words
 * the failure. The typed functions below it only encode and decode, in the files that are named
 * beside them.
 *
 * Invariants  A request may be sent more than once, so a repeat must do no harm.
 *             Each new connection uses the newest settings, so a reload needs no call here.
 * Threads     Any but a relay loop. Calls block, for ten seconds at most unless they say otherwise.
 */
#pragma once

#include "base/wire/describe_configs.h"
#include "shadow/client/broker_conn.h"
#include "shadow/client/cluster_view.h"

struct admin_part;
struct client;
struct logins;

/* Does no I/O. Calls fail once `stop_fd` is readable; it is borrowed, and may be -1. */
struct client *client_new(struct settings_source *settings, struct logins *logins, int stop_fd);
void client_free(struct client *client);

/* The same client with its connections, whose calls this descriptor cancels instead. The caller
 * frees it with free(). */
MUST_USE struct client *client_with_stop_fd(const struct client *client, int stop_fd);
bool client_is_cancelled(const struct client *client);

struct client_target {
    enum {
        CLIENT_TO_BROKER,
        CLIENT_TO_COORDINATOR,
        CLIENT_TO_CONTROLLER,
    } kind;
    const struct address *address; /* of a broker; NULL for any */
    const char *group;             /* of a coordinator */
    struct address *remembered;    /* optional: spares a look-up unless it is zeroed, and is set */
};

#define TO_ANY_BROKER TO_BROKER(NULL)
#define TO_BROKER(at) ((struct client_target){CLIENT_TO_BROKER, .address = (at)})
#define TO_COORDINATOR(name) ((struct client_target){CLIENT_TO_COORDINATOR, .group = (name)})
#define TO_CONTROLLER ((struct client_target){.kind = CLIENT_TO_CONTROLLER})

/*
 * Succeeds once a broker has responded, also with an error. A coordinator or the controller is
 * looked up, and again while `error_code` says that it has moved and time is left. An error of the
 * look-up is given as the request's, which then has no response.
 *
 * `ctx` is NULL for ten seconds and the client's `stop_fd`; else it also gets the bare cause of a
 * failure. `failure` may be NULL, and else gets "<API> failed: <cause>".
 */
MUST_USE bool client_request(const struct client *client, struct client_target target,
                             struct kafka_request *request, struct call_ctx *ctx,
                             struct failure *failure);

/* A connection for the caller alone, logged in; or NULL. */
MUST_USE struct broker_conn *client_connect(const struct client *client,
                                            const struct address *address, struct call_ctx *ctx);

/* metadata.c */

/* The response lists at least one broker. */
MUST_USE bool client_request_metadata(const struct client *client, struct client_target target,
                                      const struct metadata_request *request, struct arena *arena,
                                      struct metadata_response *response, struct call_ctx *ctx);

/* Fails when `expected` is set, and is not the id in the response. */
MUST_USE bool client_check_cluster(const struct metadata_response *response, const char *expected,
                                   struct failure *failure);

/* describe_topics.c */

/* Describes the named topics, or all when `topics` is NULL. Never creates one. */
MUST_USE bool client_describe_topics(const struct client *client, const char *const *topics,
                                     size_t topic_count, struct arena *arena,
                                     struct cluster_view *view, struct failure *failure);

/* metadata_lag.c */

/* How far a broker has read the cluster's metadata log, or -1: see base/wire/api_versions.h. */
MUST_USE bool client_metadata_offset(const struct client *client, int64_t *offset,
                                     struct failure *failure);

/* A broker that is cut off from the controllers goes on describing the past. So this fails unless
 * every broker in `view` responds, none has a later epoch for its one topic, and none stays behind
 * the others in that log. With NULL it asks which brokers there are, and checks no topic. */
MUST_USE bool client_confirm_view(const struct client *client, const struct cluster_view *view,
                                  struct failure *failure);

/* offset_for_leader_epoch.c */

struct epoch_end {
    int32_t leader_epoch; /* the largest that is not above the one asked for; -1 if none is */
    int64_t end_offset;   /* -1 if the leader cannot tell */
};

/* Asks a partition's leader where an epoch's records end. */
MUST_USE bool client_epoch_end(const struct client *client, const struct topic_view *topic,
                               int32_t partition, int32_t leader_epoch, struct epoch_end *end,
                               struct failure *failure);

/* describe_configs.c */

/* Fills in views of which only the names, all different, are set. It asks the broker at `address`,
 * or any when that is NULL; a broker describes no other broker. */
MUST_USE bool client_describe_configs(const struct client *client, const struct address *address,
                                      enum config_owner owner, struct config_view *views,
                                      size_t count, struct arena *arena, struct failure *failure);

/* list_offsets.c. In both calls, a topic's partitions must be next to each other. */

enum {
    /* As a time: the last stable offset, where the earliest open transaction begins. All queries of
     * a request must ask for it. */
    OFFSETS_STABLE_END = -100
};

struct offset_query {
    const char *topic;
    int32_t partition;
    int64_t time_ms; /* or Kafka's -1 for the high watermark and -2 for the log start offset */

    int16_t error_code;
    int64_t offset;       /* of the first record from that time on, or -1 */
    int64_t timestamp_ms; /* of that record */
};

/* Takes five seconds at most, and goes on working after `stop_fd` is readable. */
MUST_USE bool client_list_offsets(const struct client *client, const struct address *leader,
                                  struct offset_query *queries, size_t count,
                                  struct failure *failure);

struct log_offsets {
    const char *topic;
    int32_t partition;
    int64_t start_offset; /* either is -1 if the broker would not tell */
    int64_t end_offset;   /* the high watermark, whatever transactions are open */
};

MUST_USE bool client_log_offsets(const struct client *client, const struct address *leader,
                                 struct log_offsets *logs, size_t count, struct failure *failure);

/* describe_log_dirs.c. A topic's partitions must be next to each other. */

struct log_bytes {
    const char *topic;
    int32_t partition;
    int64_t bytes; /* on the broker's own disks; -1 if it would not tell */
};

void client_log_sizes(const struct client *client, const struct address *leader,
                      struct log_bytes *logs, size_t count);

/* admin_request.c */

/* A partition that is being reassigned. Metadata lists its old and its new replicas together. */
struct reassignment {
    struct slice topic;
    int32_t old_replicas;
};

MUST_USE bool client_list_reassignments(const struct client *client, struct arena *arena,
                                        struct reassignment **reassignments, size_t *count,
                                        struct failure *failure);

/* group_offsets.c. These take five seconds at most, and go on working after `stop_fd` is readable:
 * the queues commit their mirrors as they stop. They succeed also with an `error_code`. */

struct partition_offset {
    int32_t partition;
    int64_t offset;
    struct slice metadata;
};

/* A group's offsets in some partitions of a topic, which are in rising order. */
struct committed_offsets {
    const char *group;
    const char *topic;
    struct partition_offset *items;
    size_t count;
    struct arena *arena;
    int16_t error_code; /* the broker's first, or 0 */
};

/* With no `topic`, it sets `items` and `count` to the group's offsets in all topics. */
MUST_USE bool client_fetch_offsets(const struct client *client, struct committed_offsets *offsets,
                                   struct failure *failure);

/* Commits as no member of the group. */
MUST_USE bool client_commit_offsets(const struct client *client, struct committed_offsets *offsets,
                                    struct failure *failure);

/* admin_request.c: the other requests that base/wire/admin.h encodes, about one topic each. They
 * succeed also with an `error_code`. After a failure, the cause is in `ctx`. */

struct admin_result {
    int16_t error_code;     /* the first at any level; see also kafka_request */
    struct failure message; /* the broker's own words, which may be empty */
};

MUST_USE bool client_admin_request(const struct client *client, struct client_target target,
                                   enum api_key key, int16_t min_version, int16_t max_version,
                                   const struct admin_part *body, struct admin_result *result,
                                   struct call_ctx *ctx);

/* topic_admin.c */

/* `topic` is an entry of the request. */
MUST_USE bool client_create_topic(const struct client *client, struct admin_part *topic,
                                  struct admin_result *result, struct call_ctx *ctx);

/* Sets one of a topic's settings, and keeps the others. */
MUST_USE bool client_set_topic_config(const struct client *client, const char *topic,
                                      struct property setting, struct admin_result *result,
                                      struct call_ctx *ctx);

/* Deletes a group's offsets in `count` partitions, from `first` on. */
MUST_USE bool client_delete_offsets(const struct client *client, const char *group,
                                    const char *topic, size_t first, size_t count,
                                    struct admin_result *result, struct call_ctx *ctx);

struct describe_client_quotas_response;

/* All of the cluster's client quotas. Kafka has them from 2.6 on. */
MUST_USE bool client_describe_quotas(const struct client *client, struct arena *arena,
                                     struct describe_client_quotas_response *quotas,
                                     struct failure *failure);
