/* cmd_read: the commands that only read the catalog. */
#include "base/json.h"
#include "policy/effective_rule.h"
#include "shadow/audit/audit_format.h"
#include "shadow/ledger/command_handlers.h"

/* An entry, copied so that the work on it needs no lock. */
struct row {
    struct catalog_entry entry;
    struct protection protection;
    bool is_held; /* by the recovery gate */
};

struct topic_report {
    const struct settings *settings;
    struct arena arena;
    struct row *rows; /* by name */
    size_t count;
    const char *cluster_id;
    struct findings cluster_drift;
    bool was_scanned;
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct row *)a)->entry.name, ((const struct row *)b)->entry.name);
}

static void copy_entry(struct topic_report *r, const struct catalog_entry *e)
{
    struct catalog_entry *copy = &r->rows[r->count++].entry;
    *copy = (struct catalog_entry){.record = e->record, .state = e->state};
    copy->name = arena_string(&r->arena, slice_of(e->name));
    copy->record.facts = topic_baseline_lend_facts(&e->record.facts, &r->arena);
    json_incref(copy->record.others);
    /* Before the first observation since the start, the record is all that there is. */
    copy->seen = e->state == CATALOG_ENTRY_LIVE ? topic_baseline_lend_facts(&e->seen, &r->arena)
                                                : topic_baseline_baseline(&copy->record);
}

static bool report_begin(struct ledger *l, struct command *cmd, struct topic_report *r)
{
    *r = (struct topic_report){0};
    pthread_mutex_lock(&l->memory);
    const struct catalog *c = &l->catalog;
    bool is_loaded = l->is_loaded;
    cmd->failure = l->store_trouble;
    if (is_loaded) {
        r->rows = arena_array(&r->arena, HASH_CNT(by_name, c->entries), sizeof *r->rows);
        for (const struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
            if (catalog_entry_has_record(e)) {
                copy_entry(r, e);
                r->rows[r->count - 1].is_held = name_map_has(&l->gate.topics, e->name);
            }
        }
        r->cluster_id = arena_string(&r->arena, slice_of(c->cluster_id));
        r->cluster_drift = catalog_cluster_drift(c, &r->arena);
        r->was_scanned = c->was_scanned;
    }
    pthread_mutex_unlock(&l->memory);
    if (!is_loaded) {
        return false;
    }

    const char *match = field_text(cmd->request, "match");
    for (size_t i = r->count; match[0] != '\0' && i-- > 0;) {
        if (!glob_match(match, slice_of(r->rows[i].entry.name))) {
            json_decref(r->rows[i].entry.record.others);
            r->rows[i] = r->rows[--r->count];
        }
    }
    qsort(r->rows, r->count, sizeof *r->rows, compare_names);
    r->settings = settings_acquire(l->env->settings);
    return true;
}

static json_t *report_end(struct ledger *l, struct topic_report *r, json_t *response)
{
    for (size_t i = 0; i < r->count; i++) {
        json_decref(r->rows[i].entry.record.others);
    }
    settings_release(r->settings);
    arena_fini(&r->arena);
    if (response != NULL) {
        status_add_warnings(l, response);
    }
    return response;
}

static bool exists(const struct catalog_entry *e)
{
    return e->state == CATALOG_ENTRY_LIVE ||
           (e->state == CATALOG_ENTRY_UNSEEN && !e->record.facts.gone);
}

static uint64_t concern_of(const struct row *row)
{
    unsigned level = 2U * row->is_held + (row->protection.level == PROTECTION_AT_RISK);
    level = 2 * level + (row->entry.record.drift_digest != 0);
    return (uint64_t)level << 32 | row->protection.rank;
}

static int compare_concern(const void *a, const void *b)
{
    uint64_t left = concern_of(a);
    uint64_t right = concern_of(b);
    return left != right ? (left < right) - (left > right) : compare_names(a, b);
}

static json_t *describe_topic(const struct row *row)
{
    const struct topic_facts *facts = &row->entry.seen;
    json_t *topic = json_object();
    json_t *concerns = json_array();
    char id[UUID_TEXT_SIZE];
    for (size_t i = 0; i < row->protection.concern_count; i++) {
        json_array_append_new(concerns, field_string(row->protection.concerns[i], SIZE_MAX));
    }
    field_set_word(topic, "name", row->entry.name);
    field_set_word(topic, "id", uuid_is_zero(facts->id) ? "" : uuid_format(facts->id, id));
    field_set_word(topic, "protection", protection_level_name(row->protection.level));
    field_set_word(topic, "summary", row->protection.summary);
    json_object_set_new(topic, "concerns", concerns);
    field_set_number(topic, "partitions", facts->partition_count);
    field_set_number(topic, "replicas", facts->replicas);
    json_object_set_new(topic, "drifted", json_boolean(row->entry.record.drift_digest != 0));
    json_object_set_new(topic, "held", json_boolean(row->is_held));
    if (row->entry.record.gone_at_ms != 0) {
        field_set_time(topic, "deleted", row->entry.record.gone_at_ms);
    }

    /* The recorded offsets: the scanner's last, but never lower than they have been. */
    int64_t records = facts_record_count(&row->entry.record.facts);
    if (records >= 0) {
        field_set_number(topic, "records", records);
    }
    return topic;
}

json_t *handle_topics(struct ledger *l, struct command *cmd)
{
    struct topic_report r;
    int64_t limit = INT64_MAX;
    if (!command_number(cmd, "limit", INT64_MAX, &limit)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    if (!report_begin(l, cmd, &r)) {
        return command_fail(cmd, COMMAND_UNAVAILABLE);
    }
    for (size_t i = 0; i < r.count; i++) {
        r.rows[i].protection =
            protection_assess(&r.settings->policy, &r.rows[i].entry.seen, &r.arena);
    }
    qsort(r.rows, r.count, sizeof *r.rows, compare_concern);

    json_t *topics = json_array();
    bool wants_deleted = command_flag(cmd, "deleted");
    bool wants_weak = command_flag(cmd, "weak");
    int64_t total = 0;
    for (size_t i = 0; i < r.count; i++) {
        if (exists(&r.rows[i].entry) != wants_deleted &&
            (!wants_weak || r.rows[i].protection.level != PROTECTION_SOUND) && total++ < limit) {
            json_array_append_new(topics, describe_topic(&r.rows[i]));
        }
    }
    return report_end(l, &r, json_pack("{s:o,s:I}", "topics", topics, "total", (json_int_t)total));
}

static void add_drift(json_t *list, struct resource resource, struct findings findings,
                      int64_t since_ms)
{
    for (size_t i = 0; i < findings.count; i++) {
        json_t *item = audit_format_finding(json_object(), resource, &findings.items[i]);
        if (since_ms != 0) {
            field_set_time(item, "since", since_ms);
        }
        json_array_append_new(list, item);
    }
}

json_t *handle_drift(struct ledger *l, struct command *cmd)
{
    struct topic_report r;
    if (!report_begin(l, cmd, &r)) {
        return command_fail(cmd, COMMAND_UNAVAILABLE);
    }
    json_t *drift = json_array();
    add_drift(drift, (struct resource){RESOURCE_CLUSTER, ""}, r.cluster_drift, 0);
    for (size_t i = 0; i < r.count; i++) {
        const struct catalog_entry *entry = &r.rows[i].entry;
        add_drift(drift, (struct resource){RESOURCE_TOPIC, entry->name},
                  catalog_drift(entry, &r.settings->policy, &r.arena),
                  entry->record.drift_since_ms);
    }
    return report_end(l, &r, json_pack("{s:o}", "drift", drift));
}

json_t *handle_export(struct ledger *l, struct command *cmd)
{
    struct topic_report r;
    if (!report_begin(l, cmd, &r)) {
        return command_fail(cmd, COMMAND_UNAVAILABLE);
    }
    if (!r.was_scanned) { /* half a ledger would look like a whole one in version control */
        command_refuse(
            cmd, COMMAND_UNAVAILABLE,
            "the ledger is not complete, since holdfast has never scanned the cluster to "
            "the end: see holdfast status");
        return report_end(l, &r, NULL);
    }
    json_t *topics = json_array();
    for (size_t i = 0; i < r.count; i++) {
        json_array_append_new(
            topics, topic_baseline_write(&r.rows[i].entry.record, TOPIC_BASELINE_PORTABLE));
    }
    json_t *document = json_object();
    field_set_number(document, "format", TOPIC_BASELINE_LIST_FORMAT);
    field_set_word(document, "cluster_id", r.cluster_id);
    json_object_set_new(document, "topics", topics);
    return report_end(l, &r, json_pack("{s:o}", "ledger", document));
}
