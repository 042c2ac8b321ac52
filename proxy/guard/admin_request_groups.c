/*
 * Names the consumer groups that a refused deletion would cut off.
 *
 * This comes after every verdict is final and the rest of the request has been forwarded, so it
 * changes only words. The audit log is told of any group. The client is told of a group only if its
 * broker lets it describe both that group and the topic, and is given no count of the others.
 */
#include <inttypes.h>

#include "base/format.h"
#include "base/name_map.h"
#include "base/wire/describe_groups.h"
#include "base/wire/errors.h"
#include "policy/refusal.h"
#include "proxy/guard/admin_request.h"

enum {
    GROUPS_NAMED_MAX = 10, /* for one item */
    NAME_BYTES_MAX = 80,
    GROUPS_PROBED_MAX = 200,
};

/* It lives in its request's arena. */
struct cutoff_naming {
    struct guarded_request *request;
    request_ctx_event_fn *done;
    struct cutoff_query query;
    struct deletion *deletions;
    struct topic_index topics; /* as the client may see them */
    struct name_map visible;   /* the groups that it may describe */
    int16_t version;           /* of DescribeGroups */
};

static void on_found(struct cutoff_query *query);
static void on_topics(void *context, const struct metadata_response *response);
static void on_groups(void *context, const struct slice *body);
static void finish(struct cutoff_naming *n);

/* The refused finding that is about deleting records, or NULL. */
static struct finding *deleting_finding(const struct item_state *state)
{
    const struct findings *all = &state->verdict.findings;
    for (struct finding *f = all->items; f < all->items + all->count; f++) {
        enum setting s = SETTING_COUNT;
        bool shortens = f->action == ACTION_SHRINK_RETENTION &&
                        setting_find(slice_of(f->key), &s) &&
                        (s == SETTING_RETENTION_MS || s == SETTING_RETENTION_BYTES ||
                         s == SETTING_CLEANUP_POLICY);
        if (f->decision == DECISION_REFUSED && !f->unverified &&
            (shortens || f->action == ACTION_DELETE_RECORDS || f->action == ACTION_DELETE_TOPIC)) {
            return f;
        }
    }
    return NULL;
}

static void add_deletion(struct cutoff_naming *n, struct deletion deletion)
{
    size_t count = n->query.deletion_count++;
    n->deletions = arena_grow(n->request->arena, n->deletions, count, sizeof deletion);
    n->deletions[count] = deletion;
    n->query.deletions = n->deletions;
}

static int64_t limit_of(const struct config *config, enum setting s)
{
    return config_expires(config) ? config_get(config, s) : CONFIG_UNLIMITED;
}

static void add_if_shortened(struct cutoff_naming *n, size_t item, const struct topic_facts *topic,
                             const struct cluster_facts *after)
{
    struct guarded_request *r = n->request;
    struct topic_facts changed = *topic;
    change_apply_to_topic(&r->states[item].change, &r->eval_input.live->cluster, after, &changed);
    if (limit_of(&changed.config, SETTING_RETENTION_MS) <
            limit_of(&topic->config, SETTING_RETENTION_MS) ||
        limit_of(&changed.config, SETTING_RETENTION_BYTES) <
            limit_of(&topic->config, SETTING_RETENTION_BYTES)) {
        struct config *retention = arena_array(r->arena, 1, sizeof *retention);
        *retention = changed.config;
        add_deletion(n, (struct deletion){topic->name, retention, .tag = item});
    }
}

/* A change of defaults reaches every topic, so only the first of a request's is followed. */
static void list_deletions(struct cutoff_naming *n)
{
    struct guarded_request *r = n->request;
    const struct view *live = r->eval_input.live;
    bool has_defaults = false;
    for (size_t i = 0; live != NULL && i < r->list.count; i++) {
        const struct change *c = &r->states[i].change;
        if (!r->states[i].has_refusal || deleting_finding(&r->states[i]) == NULL) {
            continue;
        }
        const struct topic_facts *topic =
            c->resource.kind == RESOURCE_TOPIC ? view_find(live, c->resource.name) : NULL;
        if (topic != NULL && change_is_of_config(c)) {
            add_if_shortened(n, i, topic, &live->cluster);
        } else if (topic != NULL && c->kind == CHANGE_DELETE_RECORDS) {
            add_deletion(n, (struct deletion){topic->name, NULL, c->partition, c->offset, i});
        } else if (topic != NULL && c->kind == CHANGE_DELETE_TOPIC) {
            add_deletion(n, (struct deletion){topic->name, NULL, NO_PARTITION, -1, i});
        } else if (c->resource.kind != RESOURCE_TOPIC && change_is_of_config(c) && !has_defaults) {
            has_defaults = true;
            struct cluster_facts after = facts_copy_cluster(&live->cluster, r->arena);
            change_apply_to_cluster(c, &after);
            for (size_t k = 0; k < live->topic_count; k++) {
                add_if_shortened(n, i, &live->topics[k], &after);
            }
        }
    }
}

void guarded_request_name_groups(struct guarded_request *r, request_ctx_event_fn *done)
{
    struct cutoff_naming *n = arena_array(r->arena, 1, sizeof *n);
    *n = (struct cutoff_naming){r, done, .query.done = on_found};
    list_deletions(n);
    if (n->query.deletion_count == 0) {
        done(r);
    } else {
        group_monitor_find_cutoffs(r->guard->groups, &n->query, request_ctx_mailbox(r->ctx));
    }
}

static size_t probed_count(const struct cutoff_naming *n)
{
    return n->query.cutoff_count < GROUPS_PROBED_MAX ? n->query.cutoff_count : GROUPS_PROBED_MAX;
}

/* The distinct topics or groups of the cutoffs that the client may come to be told of. */
static struct slice *distinct_names(const struct cutoff_naming *n, bool of_groups, size_t *count)
{
    struct slice *names = arena_array(n->request->arena, probed_count(n), sizeof *names);
    struct name_map seen = {0};
    *count = 0;
    for (const struct cutoff *c = n->query.cutoffs; c < n->query.cutoffs + probed_count(n); c++) {
        const char *name = of_groups ? c->group : c->deletion->topic;
        if (!name_map_has(&seen, name)) {
            name_map_put(&seen, name, "", 0);
            names[(*count)++] = slice_of(name);
        }
    }
    name_map_clear(&seen);
    return names;
}

static void on_found(struct cutoff_query *query)
{
    struct cutoff_naming *n = CONTAINER_OF(query, struct cutoff_naming, query);
    struct guarded_request *r = n->request;
    bool has_message = r->list.key != API_DELETE_RECORDS;
    if (query->cutoff_count == 0 || !has_message ||
        probe_broker_lacks(r->ctx, API_DESCRIBE_GROUPS)) {
        finish(n);
        return;
    }
    size_t count = 0;
    const struct slice *names = distinct_names(n, false, &count);
    struct topic_ref *topics = arena_array(r->arena, count, sizeof *topics);
    for (size_t i = 0; i < count; i++) {
        topics[i].name = names[i];
    }
    probe_topics(r->ctx, topics, count, on_topics, n);
}

static void on_topics(void *context, const struct metadata_response *response)
{
    struct cutoff_naming *n = context;
    struct request_ctx *ctx = n->request->ctx;
    n->topics = topic_index_of(response, false, n->request->arena);
    n->version = probe_groups_version(ctx);
    size_t count = 0;
    const struct slice *groups = distinct_names(n, true, &count);
    struct buffer body = {0};
    describe_groups_request_encode(groups, count, n->version, &body);
    request_ctx_probe(ctx, API_DESCRIBE_GROUPS, n->version, request_ctx_keep(ctx, &body), on_groups,
                      n);
}

/* A broker checks the right before it looks for the group's coordinator. */
static void on_groups(void *context, const struct slice *body)
{
    struct cutoff_naming *n = context;
    struct arena scratch = {0};
    struct reader r =
        api_reader(API_DESCRIBE_GROUPS, n->version, body != NULL ? *body : SLICE_NULL);
    struct describe_groups_response response;
    bool ok = describe_groups_response_decode(&r, n->version, &scratch, &response);
    for (size_t i = 0; ok && i < response.group_count; i++) {
        const struct described_group *group = &response.groups[i];
        if (group->error_code == ERROR_NONE || error_is_between_coordinators(group->error_code)) {
            name_map_put(&n->visible, arena_string(&scratch, group->group_id), "", 0);
        }
    }
    arena_fini(&scratch);
    finish(n);
}

static bool is_visible(const struct cutoff_naming *n, const struct cutoff *c)
{
    if (!name_map_has(&n->visible, c->group)) {
        return false;
    }
    const struct metadata_topic *topic =
        topic_index_find(&n->topics, (struct topic_ref){.name = slice_of(c->deletion->topic)});
    return topic != NULL && topic->error_code == ERROR_NONE;
}

/* Such as "would cut off the consumer group a (40 unread records)"; or NULL. */
static const char *describe_cutoffs(const struct cutoff_naming *n, size_t item, bool is_for_client)
{
    struct guarded_request *r = n->request;
    bool names_topics = r->states[item].change.resource.kind != RESOURCE_TOPIC;
    struct buffer list = {0};
    size_t count = 0;
    for (const struct cutoff *c = n->query.cutoffs; c < n->query.cutoffs + n->query.cutoff_count;
         c++) {
        if (c->deletion->tag == item && (!is_for_client || is_visible(n, c)) &&
            ++count <= GROUPS_NAMED_MAX) {
            buffer_format(&list, "%s%s (%" PRIu64 " unread record%s%s%s)", count > 1 ? ", " : "",
                          refusal_name(c->group, NAME_BYTES_MAX, r->arena), c->records,
                          c->records == 1 ? "" : "s", names_topics ? " of " : "",
                          names_topics ? c->deletion->topic : "");
        }
    }
    const char *text = count == 0
                           ? NULL
                           : arena_format(r->arena, "would cut off the consumer group%s %s%s",
                                          count > 1 ? "s" : "", buffer_string(&list),
                                          count > GROUPS_NAMED_MAX ? " and more" : "");
    buffer_fini(&list);
    return text;
}

static void tell(const struct cutoff_naming *n, size_t item)
{
    struct guarded_request *r = n->request;
    struct finding *f = deleting_finding(&r->states[item]);
    const char *all = describe_cutoffs(n, item, false);
    if (all != NULL) {
        f->detail =
            arena_format(r->arena, "%s%sit %s", f->detail, f->detail[0] != '\0' ? "; " : "", all);
    }
    if (n->query.is_incomplete) {
        f->detail = arena_format(r->arena, "%s%snot all consumer groups could be checked",
                                 f->detail, f->detail[0] != '\0' ? "; " : "");
    }
    const char *visible = describe_cutoffs(n, item, true);
    if (visible != NULL) {
        r->list.items[item].first->error_message = guarded_request_refusal(r, item, visible);
    }
}

static void finish(struct cutoff_naming *n)
{
    for (size_t i = 0; i < n->query.deletion_count; i++) {
        if (i == 0 || n->deletions[i].tag != n->deletions[i - 1].tag) {
            tell(n, n->deletions[i].tag);
        }
    }
    name_map_clear(&n->visible);
    arena_fini(&n->query.arena);
    n->done(n->request);
}
