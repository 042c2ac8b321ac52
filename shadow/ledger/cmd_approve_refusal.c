/* What `approve ID` finds out about its refusal: what was refused, and whether that still stands.
 */
#include "base/format.h"
#include "base/json.h"
#include "policy/format.h"
#include "shadow/audit/audit_format.h"
#include "shadow/ledger/command_handlers.h"

/* A change is judged against the record and the live topic, so its old value may be either's. */
struct old_value {
    const json_t *line;
    const char *now; /* NULL if the ledger cannot tell */
    bool stands;
    enum setting setting; /* that the line is about, or SETTING_COUNT */
    struct arena arena;
};

static void compare(struct old_value *v, const char *now)
{
    v->now = now;
    v->stands |= strcmp(now, field_text(v->line, "old")) == 0;
}

static void compare_topic(struct old_value *v, const struct topic_facts *topic)
{
    const char *key = field_text(v->line, "key");
    int64_t index = field_number(v->line, "partition");
    const struct partition_facts *p =
        topic->partitions != NULL && index >= 0 && index < topic->partition_count
            ? &topic->partitions[index]
            : NULL;
    char id[UUID_TEXT_SIZE];
    if (v->setting != SETTING_COUNT) {
        compare(v, format_value(&v->arena, v->setting, config_get(&topic->config, v->setting)));
    } else if (strcmp(key, "partitions") == 0) {
        compare(v, format_number(&v->arena, topic->partition_count));
    } else if (strcmp(key, "replicas") == 0) {
        compare(v, format_number(&v->arena, p != NULL ? p->replicas : topic->replicas));
        compare(v, format_number(&v->arena, topic->replicas));
    } else if (strcmp(key, "start_offset") == 0 && p != NULL && p->start_offset >= 0) {
        compare(v, format_number(&v->arena, p->start_offset));
    } else if (strcmp(key, "topic") == 0) {
        compare(v, topic->gone ? "deleted"
                               : arena_string(&v->arena, slice_of(uuid_format(topic->id, id))));
    }
}

static void compare_brokers(struct old_value *v, const struct cluster_facts *cluster)
{
    enum setting s = v->setting;
    for (size_t i = 0; i < cluster->broker_count; i++) {
        compare(v, format_value(&v->arena, s, facts_inherited(cluster, &cluster->brokers[i], s)));
    }
}

static bool inherits(const struct old_value *v, const struct topic_facts *topic)
{
    return v->setting != SETTING_COUNT && !topic->gone &&
           (topic->overridden & setting_bit(v->setting)) == 0;
}

/* A record has the weakest broker's value, and a refusal may name a stronger broker's. */
static void compare_on_any_broker(struct old_value *v, const struct cluster_facts *cluster,
                                  const struct topic_facts *topic)
{
    if (inherits(v, topic) && facts_account_for(cluster, topic, v->setting)) {
        compare_brokers(v, cluster);
    }
    compare_topic(v, topic);
}

static void compare_defaults(struct old_value *v, const struct catalog *c)
{
    for (const struct catalog_entry *e = c->entries; e != NULL && !v->stands;
         e = catalog_entry_next(e)) {
        if (catalog_entry_has_record(e) && inherits(v, &e->record.facts)) {
            compare_topic(v, &e->record.facts);
        }
    }
    compare_brokers(v, &c->cluster);
}

/* With `memory`. */
static void compare_with_ledger(struct old_value *v, const struct catalog *c)
{
    struct resource resource;
    const char *old = field_text(v->line, "old");
    if (!field_resource(v->line, &resource) || old[0] == '\0' || strcmp(old, "unknown") == 0) {
        return;
    }
    const struct catalog_entry *e = catalog_find(c, slice_of(resource.name));
    bool is_setting = setting_find(slice_of(field_text(v->line, "key")), &v->setting);
    if (is_setting && (resource.kind == RESOURCE_CLUSTER || resource.kind == RESOURCE_BROKER)) {
        compare_defaults(v, c);
    } else if (resource.kind == RESOURCE_TOPIC && e != NULL && catalog_entry_has_record(e)) {
        compare_on_any_broker(v, &c->cluster, &e->record.facts);
        if (e->state == CATALOG_ENTRY_LIVE) {
            compare_on_any_broker(v, &c->cluster, &e->seen);
        }
    }
}

/* With `memory`. Whether an approval that was granted since the refusal has been spent. */
static bool was_let_through(const struct ledger *l, const json_t *line)
{
    const char *refused_at = audit_last_time(line);
    for (size_t i = 0; i < l->approvals.count; i++) {
        const struct permit *approval = &l->approvals.items[i];
        if (strcmp(approval->refusal_id, field_text(line, "id")) == 0 &&
            permit_spending(approval, NO_PARTITION) != NULL &&
            strcmp(approval->granted, refused_at) > 0) {
            return true;
        }
    }
    return false;
}

static bool still_stands(struct ledger *l, struct command *cmd, const json_t *lines)
{
    size_t count = json_array_size(lines);
    bool is_compared = false;
    bool stands = true;
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; stands && i < count; i++) {
        struct old_value v = {.line = json_array_get(lines, i)};
        compare_with_ledger(&v, &l->catalog);
        is_compared |= v.now != NULL;
        stands = v.now == NULL || v.stands;
        if (!stands) {
            command_refuse(cmd, COMMAND_CONFLICT,
                           "%s has changed since that refusal: it was %s, and is now %s. If a "
                           "change is still wanted, make it again and approve the new refusal",
                           field_text(v.line, "key"), field_text(v.line, "old"), v.now);
        }
        arena_fini(&v.arena);
    }
    if (!is_compared && was_let_through(l, json_array_get(lines, count - 1))) {
        stands = false;
        command_refuse(cmd, COMMAND_CONFLICT,
                       "that refusal has been approved, and its change was sent. If it is wanted "
                       "once more, make it again and approve the new refusal");
    }
    pthread_mutex_unlock(&l->memory);
    return stands;
}

/* Says in the approval what was refused, so that the operator sees what it covers. */
static void describe(struct permit *approval, const json_t *lines)
{
    struct name_map texts = {0};
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *finding = field_text(json_array_get(lines, i), "text");
        if (!name_map_has(&texts, finding)) {
            buffer_format(&text, "%s%s", text.size > 0 ? "; " : "", finding);
            name_map_put(&texts, finding, "", 0);
        }
    }
    const json_t *first = json_array_get(lines, 0);
    permit_set_text(&approval->action, field_text(first, "action"));
    permit_set_text(&approval->resource_kind, field_text(first, "kind"));
    permit_set_text(&approval->resource_name, field_text(first, "resource"));
    field_repair(&approval->findings, buffer_string(&text), AUDIT_TEXT_MAX);
    buffer_fini(&text);
    name_map_clear(&texts);
}

bool refusal_look_up(struct ledger *l, struct command *cmd, struct permit *approval)
{
    const char *id = approval->refusal_id;
    json_t *lines = audit_search_refusal(l, cmd, id);
    if (lines != NULL && json_array_size(lines) == 0) {
        command_refuse(cmd, COMMAND_NOT_FOUND,
                       "the audit log has no refusal with the id \"%s\": see holdfast audit "
                       "--verdict refused",
                       id);
    }
    bool ok = json_array_size(lines) > 0 && still_stands(l, cmd, lines);
    if (ok) {
        describe(approval, lines);
    }
    json_decref(lines);
    return ok;
}
