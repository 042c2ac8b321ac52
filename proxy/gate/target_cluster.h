/*
 * target_cluster: a cluster under inspection, which is holdfast's own or another, reached as
 * holdfast itself.
 *
 * Threads  One, and never a relay loop. Calls block, and fail once `stop_fd` is readable.
 */
#pragma once

#include "base/context.h"
#include "base/wire/admin.h"
#include "policy/gate_check.h"
#include "shadow/client/topic_facts.h"

enum {
    TARGET_CLUSTER_TIMEOUT_MS = 15 * 1000,
};

struct target_cluster {
    const struct context *home; /* holdfast's own, which knows the store */
    const struct client *client;
    int stop_fd;

    /* For another cluster. */
    const struct address *other;
    struct settings_source *other_settings;
    const struct settings *borrowed;
    struct client *other_client;
};

/* `other` is NULL for holdfast's own cluster, and else is borrowed. */
void target_cluster_init(struct target_cluster *target, const struct context *env,
                         const struct client *own, struct address *other, int stop_fd);
void target_cluster_fini(struct target_cluster *target);

typedef void target_cluster_group_fn(void *context, const struct group_facts *group);

/* list_groups.c: shows each group that one broker coordinates. Its texts live in the arena. */
MUST_USE bool target_cluster_read_groups(const struct target_cluster *target,
                                         const struct address *broker,
                                         target_cluster_group_fn *visit, void *context,
                                         struct arena *arena, struct failure *failure);

/* Kafka's error for an admin request, with or without a response. `failure` puts it in words. */
int16_t target_cluster_error(bool has_response, const struct admin_result *result,
                             const struct call_ctx *ctx, struct failure *failure);
