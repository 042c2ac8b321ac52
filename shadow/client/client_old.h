/* client_old: older names, for callers that have not moved to those of client.h. */
#pragma once

#define topology client
#define log_bounds log_offsets
#define partition_move reassignment

struct client {
    void *context;
    bool (*describe)(void *, const char *const *, size_t, struct arena *, struct cluster_view *,
                     struct failure *);
    bool (*epoch_end)(void *, const struct topic_view *, int32_t, int32_t, struct epoch_end *,
                      struct failure *);
    bool (*configs)(void *, const struct address *, enum config_owner, struct config_view *, size_t,
                    struct arena *, struct failure *);
    bool (*moves)(void *, struct arena *, struct reassignment **, size_t *, struct failure *);
    bool (*confirm)(void *, const struct cluster_view *, struct failure *);
    bool (*metadata_offset)(void *, int64_t *, struct failure *);

    struct settings_source *settings;
    struct broker_pool *pool;
    int stop_fd;
};

#define CLIENT_OLD_TABLE(self)                                              \
    (self), (void *)client_describe_topics, (void *)client_epoch_end,       \
        (void *)client_describe_configs, (void *)client_list_reassignments, \
        (void *)client_confirm_view, (void *)client_metadata_offset

#define OLD_CLIENT(p) (&(struct client){.pool = (p)})
#define client_metadata(p, at, ...) \
    client_request_metadata(OLD_CLIENT(p), TO_BROKER(at), __VA_ARGS__)
#define acls_ask(p, ...) client_allowed_operations(OLD_CLIENT(p), __VA_ARGS__)
#define cluster_monitor_topology cluster_monitor_client
#define lookup_is_topic_name topic_name_is_valid
#define lookup_shapes topic_facts_read_partitions
#define lookup_configs topic_facts_read_configs
#define lookup_settings topic_facts_read_settings
#define lookup_moves topic_facts_read_reassignments
#define lookup_offsets topic_facts_read_offsets
#define lookup_cluster topic_facts_read_brokers
#define lookup_contradicts topic_facts_contradict_brokers
#define CONSUMER_SIDE CONSUMER_DLQ
#define consumer_hear_epoch consumer_observe_epoch
#define queue_admin_ask_leaders queue_admin_find_offsets_in_view
