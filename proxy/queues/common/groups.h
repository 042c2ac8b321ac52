/*
 * groups: the groups that one front end coordinates, and their members.
 *
 * Each front end has its own table, and embeds a member in a struct with its protocol's state:
 * lanes/members.h and share/members.h.
 *
 * Invariants  A group exists exactly as long as it has a member.
 * Threads     The runner's, but any thread may read `member_count`.
 */
#pragma once

#include "base/hash.h"
#include "proxy/queues/common/member_inflight.h"
#include "proxy/queues/common/queue_request.h"

struct member {
    struct group *group;
    char *id;
    char *instance_id; /* NULL unless the member is static */
    char *client_id;
    char *principal; /* or NULL */
    char host[PEER_ADDRESS_SIZE];
    char *label; /* the client id and the host, for operators */
    struct member_inflight inflight;
    struct runner_timer *timer; /* for its session timeout */
    UT_hash_handle hh;
    UT_hash_handle by_instance;
};

struct group {
    struct group_table *table;
    char *id;
    struct member *members;
    struct member *instances; /* the static members again, by instance id */
    UT_hash_handle hh;
};

/* Zeroed but for `frontend`, it is empty. */
struct group_table {
    struct frontend_ctx *frontend;
    struct group *groups;
    atomic_size_t member_count;
};

struct group *group_find(const struct group_table *table, struct slice group_id);

/* These take a NULL group and an empty id, and then find nothing. */
struct member *member_find(const struct group *group, struct slice member_id);
struct member *member_find_static(const struct group *group, struct slice instance_id);

struct member_ids {
    struct slice group_id;
    struct slice member_id;
    struct slice instance_id; /* empty unless the member is static */
};

/* Adds a zeroed member, as the client of `req`. Neither of its ids may be in use. Its timer is not
 * set, and calls `on_timer` with the member. */
void member_init(struct member *member, struct group_table *table, const struct queue_request *req,
                 struct member_ids ids, void (*on_timer)(void *member));
void member_fini(struct member *member);

static inline uint64_t member_now_ms(const struct member *member)
{
    return runner_now_ms(member->group->table->frontend->runner);
}
