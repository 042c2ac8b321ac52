/*
 * How the catalog is written in the store. An entry is its record, and on a shared store also
 *
 *     seen        what the cluster last showed; {"absent": true} if it was not there
 *       facts     as a record, if they are not the record's own
 *       unwell    index, replicas, in sync and leaders (0 or 1) of each partition that is not like
 *                 the usual one; missing if the partitions have not been seen
 *     deleted_id  of the topic that the guard last let be deleted
 */
#include "base/json.h"
#include "shadow/ledger/catalog.h"

enum {
    UNWELL_NUMBERS = 4,
};

static json_t *write_health(const struct topic_facts *seen)
{
    json_t *unwell = json_array();
    for (int32_t i = 0; i < seen->partition_count; i++) {
        const struct partition_facts *p = &seen->partitions[i];
        if (p->replicas != seen->replicas || p->in_sync != p->replicas || !p->has_leader) {
            const int32_t numbers[UNWELL_NUMBERS] = {i, p->replicas, p->in_sync, p->has_leader};
            for (size_t k = 0; k < UNWELL_NUMBERS; k++) {
                json_array_append_new(unwell, json_integer(numbers[k]));
            }
        }
    }
    return unwell;
}

static json_t *write_observation(const struct catalog_entry *e)
{
    if (e->state == CATALOG_ENTRY_ABSENT) {
        return json_pack("{s:b}", "absent", true);
    }
    struct topic_baseline seen = {e->seen, e->record.is_internal, .others = e->seen_others};
    json_t *observation = json_object();
    if (!topic_baseline_same_portable(&seen, &e->record)) {
        json_object_set_new(observation, "facts",
                            topic_baseline_write(&seen, TOPIC_BASELINE_PORTABLE));
    }
    if (e->seen.partitions != NULL) {
        json_object_set_new(observation, "unwell", write_health(&e->seen));
    }
    if (e->seen.recreated_at_ms != 0) {
        field_set_number(observation, "recreated_at", e->seen.recreated_at_ms);
    }
    return observation;
}

json_t *catalog_write_entry(const struct catalog_entry *e, bool with_observation)
{
    json_t *object = topic_baseline_write(&e->record, TOPIC_BASELINE_STORED);
    char id[UUID_TEXT_SIZE];
    if (with_observation && e->state != CATALOG_ENTRY_UNSEEN) {
        json_object_set_new(object, "seen", write_observation(e));
    }
    if (with_observation && !uuid_is_zero(e->deleted_id)) {
        field_set_word(object, "deleted_id", uuid_format(e->deleted_id, id));
    }
    return object;
}

static int32_t count_of(const json_t *number)
{
    json_int_t value = json_integer_value(number);
    return value > 0 && value <= INT32_MAX ? (int32_t)value : 0;
}

static void read_health(const json_t *unwell, struct topic_facts *seen)
{
    seen->partitions = mem_array((size_t)seen->partition_count, sizeof *seen->partitions);
    for (int32_t i = 0; i < seen->partition_count; i++) {
        seen->partitions[i] =
            (struct partition_facts){seen->replicas, seen->replicas, true, -1, -1};
    }
    for (size_t k = 0; k + UNWELL_NUMBERS <= json_array_size(unwell); k += UNWELL_NUMBERS) {
        int32_t i = count_of(json_array_get(unwell, k));
        if (i < seen->partition_count) {
            seen->partitions[i].replicas = count_of(json_array_get(unwell, k + 1));
            seen->partitions[i].in_sync = count_of(json_array_get(unwell, k + 2));
            seen->partitions[i].has_leader = count_of(json_array_get(unwell, k + 3)) != 0;
        }
    }
}

static bool read_observation(const json_t *observation, struct catalog_entry *e,
                             struct topic_baseline_mistake *mistake)
{
    if (field_flag(observation, "absent")) {
        e->state = CATALOG_ENTRY_ABSENT;
        return true;
    }
    struct topic_baseline own = {0};
    json_t *facts = json_object_get(observation, "facts");
    if (facts != NULL && !topic_baseline_read(facts, TOPIC_BASELINE_PORTABLE, &own, mistake)) {
        return false;
    }
    const struct topic_baseline *from = facts != NULL ? &own : &e->record;
    struct topic_facts seen = topic_baseline_baseline(from);
    seen.may_be_misread = false;
    seen.recreated_at_ms = field_stamp(observation, "recreated_at");
    topic_baseline_assign_facts(&e->seen, &seen);
    e->seen_others = json_incref(from->others);
    e->state = CATALOG_ENTRY_LIVE;
    if (json_object_get(observation, "unwell") != NULL) {
        read_health(json_object_get(observation, "unwell"), &e->seen);
    }
    topic_baseline_fini(&own);
    return true;
}

bool catalog_read_entry(json_t *object, struct catalog_entry *e, struct failure *failure)
{
    struct topic_baseline_mistake mistake;
    const json_t *observation = json_object_get(object, "seen");
    *e = (struct catalog_entry){0};
    if (!topic_baseline_read(object, TOPIC_BASELINE_STORED, &e->record, &mistake) ||
        (observation != NULL && !read_observation(observation, e, &mistake))) {
        catalog_entry_fini(e);
        return failure_set(failure, "%s", mistake.failure.cause);
    }
    if (!uuid_parse(slice_of(field_text(object, "deleted_id")), &e->deleted_id)) {
        e->deleted_id = (struct uuid){0};
    }
    return true;
}

static json_t *write_level(const struct config *config)
{
    json_t *level = json_object();
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        char text[SETTING_TEXT_SIZE];
        if (config_has(config, s)) {
            json_object_set_new(level, setting_key(s),
                                json_string(setting_format(s, config_get(config, s), text)));
        }
    }
    if (config->unknown != 0) {
        json_object_set_new(level, "unknown", topic_baseline_write_keys(config->unknown));
    }
    return level;
}

static struct config read_level(const json_t *level)
{
    struct config config = {0};
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        const char *text = json_string_value(json_object_get(level, setting_key(s)));
        int64_t value = 0;
        if (text != NULL && setting_parse(s, slice_of(text), &value)) {
            config_set(&config, s, value);
        }
    }
    topic_baseline_read_unknown(json_object_get(level, "unknown"), &config);
    return config;
}

json_t *catalog_write_cluster(const struct catalog *c)
{
    json_t *brokers = json_array();
    for (size_t i = 0; i < c->cluster.broker_count; i++) {
        const struct broker_facts *b = &c->cluster.brokers[i];
        json_array_append_new(brokers,
                              json_pack("{s:i,s:o,s:o,s:o}", "node_id", b->node_id, "dynamic",
                                        write_level(&b->dynamic), "fixed", write_level(&b->fixed),
                                        "first_listed", write_level(&b->first_listed)));
    }
    const struct cluster_facts *facts = &c->cluster;
    json_t *controllers =
        json_pack("{s:b,s:b,s:i}", "choose_partitions", facts->controllers_choose_partitions,
                  "choose_replicas", facts->controllers_choose_replicas, "min_in_sync",
                  facts->controller_min_in_sync);
    json_t *object = json_pack("{s:o,s:o,s:i,s:i,s:b,s:b,s:o,s:b}", "brokers", brokers, "defaults",
                               write_level(&facts->defaults), "partitions",
                               facts->default_partitions, "replicas", facts->default_replicas,
                               "auto_create_disabled", facts->auto_create_disabled,
                               "cluster_properties", facts->takes_cluster_properties, "controllers",
                               controllers, "first_listed", facts->has_first_listed);
    field_set_word(object, "id", c->live_cluster_id);
    field_set_number(object, "changed_at", c->cluster_stamp_ms);
    return object;
}

void catalog_take_cluster(struct catalog *c, json_t *object, const struct moment *m)
{
    int64_t stamp_ms = field_stamp(object, "changed_at");
    if (stamp_ms < c->cluster_stamp_ms ||
        (stamp_ms == c->cluster_stamp_ms && c->cluster_is_unsaved)) {
        c->cluster_is_unsaved = true;
        return;
    }
    if (stamp_ms > c->cluster_stamp_ms) {
        c->cluster_stamp_ms = stamp_ms;
        c->cluster_changed_at_ms = m->now_ms;
    }
    const json_t *brokers = json_object_get(object, "brokers");
    const json_t *controllers = json_object_get(object, "controllers");
    size_t count = json_array_size(brokers);
    free(c->cluster.brokers);
    c->cluster = (struct cluster_facts){
        .defaults = read_level(json_object_get(object, "defaults")),
        .brokers = mem_array(count + 1, sizeof *c->cluster.brokers),
        .broker_count = count,
        .default_partitions = count_of(json_object_get(object, "partitions")),
        .default_replicas = count_of(json_object_get(object, "replicas")),
        .auto_create_disabled = field_flag(object, "auto_create_disabled"),
        .controllers_choose_partitions = field_flag(controllers, "choose_partitions"),
        .controllers_choose_replicas = field_flag(controllers, "choose_replicas"),
        .controller_min_in_sync = count_of(json_object_get(controllers, "min_in_sync")),
        .takes_cluster_properties = field_flag(object, "cluster_properties"),
        .has_first_listed = field_flag(object, "first_listed"),
    };
    for (size_t i = 0; i < count; i++) {
        const json_t *b = json_array_get(brokers, i);
        c->cluster.brokers[i] = (struct broker_facts){
            count_of(json_object_get(b, "node_id")), read_level(json_object_get(b, "dynamic")),
            read_level(json_object_get(b, "fixed")), read_level(json_object_get(b, "first_listed")),
            m->now_ms};
    }
    if (field_text(object, "id")[0] != '\0') {
        free(c->live_cluster_id);
        c->live_cluster_id = mem_string(field_text(object, "id"));
    }
    c->cluster_looked_at_ms = m->now_ms;
    c->cluster_is_unsaved = false;
}
