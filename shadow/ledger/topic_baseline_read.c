/* Reads records back. An import is a user's text, and the store's may be damaged: trust neither. */
#include "base/buffer.h"
#include "base/json.h"
#include "shadow/client/topic_facts.h"
#include "shadow/ledger/topic_baseline.h"

enum {
    CONFIG_VALUE_MAX = 32767, /* Kafka's own limit */
};

static const char *const topic_keys[] = {
    "name", "id", "gone", "internal", "partitions", "replicas", "config", "inherited",
};
static const char *const document_keys[] = {"format", "cluster_id", "topics"};

/* For `return failure_set(at(mistake, value), ...)`. */
static struct failure *at(struct topic_baseline_mistake *mistake, const json_t *where)
{
    mistake->where = where;
    return &mistake->failure;
}

static bool check_keys(json_t *object, const char *const *known, size_t count,
                       struct topic_baseline_mistake *mistake)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(object, key, value)
    {
        if (slice_index_in(slice_of(key), known, count) == count) {
            struct buffer choices = {0};
            for (size_t i = 0; i < count; i++) {
                buffer_format(&choices, "%s%s", i > 0 ? ", " : "", known[i]);
            }
            failure_set(at(mistake, value), "unknown key \"%.80s\"; the keys here are %s", key,
                        buffer_string(&choices));
            buffer_fini(&choices);
            return false;
        }
    }
    return true;
}

static bool read_count(const json_t *object, const char *key, int32_t most, int32_t *count,
                       struct topic_baseline_mistake *mistake)
{
    const json_t *member = json_object_get(object, key);
    if (member == NULL) {
        return failure_set(at(mistake, object), "%s is missing", key);
    }
    int64_t value = json_integer_value(member);
    if ((json_is_string(member) && !slice_to_int64(slice_of(json_string_value(member)), &value)) ||
        value < 1 || value > most) {
        return failure_set(at(mistake, member), "%s must be a whole number from 1 to %d", key,
                           most);
    }
    *count = (int32_t)value;
    return true;
}

static bool read_flag(const json_t *object, const char *key, bool *flag,
                      struct topic_baseline_mistake *mistake)
{
    const json_t *member = json_object_get(object, key);
    *flag = json_is_true(member) || strcmp(field_text(object, key), "true") == 0;
    return *flag || member == NULL || json_is_false(member) ||
           strcmp(field_text(object, key), "false") == 0 ||
           failure_set(at(mistake, member), "%s must be true or false", key);
}

static bool read_identity(const json_t *object, struct topic_facts *facts,
                          struct topic_baseline_mistake *mistake)
{
    const json_t *name = json_object_get(object, "name");
    const json_t *id = json_object_get(object, "id");
    if (name == NULL) {
        return failure_set(at(mistake, object), "a topic needs a name");
    }
    if (!topic_name_is_valid(slice_of(json_string_value(name)))) {
        return failure_set(
            at(mistake, name),
            "a topic's name has 1 to 249 letters, digits, dots, dashes and underscores");
    }
    facts->name = mem_string(json_string_value(name));
    return id == NULL || uuid_parse(slice_of(json_string_value(id)), &facts->id) ||
           failure_set(at(mistake, id), "id must be a topic id as Kafka shows it, or be left out");
}

static bool read_setting(struct topic_baseline *r, const char *key, json_t *value, bool is_override,
                         struct topic_baseline_mistake *mistake)
{
    struct slice text = slice_of(json_string_value(value));
    enum setting s = SETTING_COUNT;
    int64_t number = 0;
    if (text.data == NULL || text.size > CONFIG_VALUE_MAX) {
        return failure_set(at(mistake, value), "%.80s must be one text of up to %d bytes", key,
                           CONFIG_VALUE_MAX);
    }
    if (!setting_find(slice_of(key), &s)) {
        if (!is_override) {
            return failure_set(at(mistake, value),
                               "\"%.80s\" is not a setting that holdfast guards", key);
        }
        if (key[0] == '\0') { /* any other may be a vendor's, which the ledger must read back */
            return failure_set(at(mistake, value), "a setting needs a name");
        }
        r->others = r->others != NULL ? r->others : json_object();
        return json_object_set(r->others, key, value) == 0;
    }
    if (config_has(&r->facts.config, s)) {
        return failure_set(at(mistake, value), "%s is under both config and inherited", key);
    }
    if (!is_override && slice_is(text, TOPIC_BASELINE_UNKNOWN)) {
        config_set_unknown(&r->facts.config, s);
        return true;
    }
    if (!setting_parse(s, text, &number)) {
        return failure_set(at(mistake, value), "Kafka would not take \"%.80s\" for %s",
                           json_string_value(value), key);
    }
    config_set(&r->facts.config, s, number);
    r->facts.overridden |= is_override ? setting_bit(s) : 0;
    return true;
}

static bool read_level(json_t *object, const char *level, bool is_override,
                       struct topic_baseline *r, struct topic_baseline_mistake *mistake)
{
    json_t *settings = json_object_get(object, level);
    if (settings != NULL && !json_is_object(settings)) {
        return failure_set(at(mistake, settings), "%s must map settings to their values", level);
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(settings, key, value)
    {
        if (!read_setting(r, key, value, is_override, mistake)) {
            return false;
        }
    }
    return true;
}

void topic_baseline_read_unknown(const json_t *keys, struct config *config)
{
    for (size_t i = 0; i < json_array_size(keys); i++) {
        enum setting s = SETTING_COUNT;
        if (setting_find(slice_of(json_string_value(json_array_get(keys, i))), &s) &&
            !config_has(config, s)) {
            config_set_unknown(config, s);
        }
    }
}

static bool read_history(const json_t *object, struct topic_baseline *r,
                         struct topic_baseline_mistake *mistake)
{
    r->facts.may_be_misread = field_number(object, "format") < TOPIC_BASELINE_LIST_FORMAT;
    topic_baseline_read_unknown(json_object_get(object, "unknown"), &r->facts.config);
    r->offsets_at_ms = field_number(object, "offsets_at");
    r->facts.recreated_at_ms = field_number(object, "recreated_at");
    r->gone_at_ms = field_number(object, "gone_at");
    r->drift_since_ms = field_number(object, "drift_since");
    r->drift_digest = field_number(object, "drift_digest");
    r->born_at_ms = field_stamp(object, "born_at");
    r->changed_at_ms = field_stamp(object, "changed_at");
    r->eased_at_ms = field_stamp(object, "eased_at");
    r->marker =
        (struct log_marker){field_stamp(object, "marker_at"), field_stamp(object, "marker_offset"),
                            (int32_t)(field_stamp(object, "marker_partition") & INT32_MAX)};
    r->is_replaced = field_number(object, "replaced") != 0;

    const json_t *offsets = json_object_get(object, "offsets");
    size_t count = (size_t)r->facts.partition_count;
    if (offsets == NULL) {
        return true;
    }
    if (json_array_size(offsets) != 2 * count) {
        return failure_set(at(mistake, offsets), "the offsets do not match the partitions");
    }
    r->facts.partitions = mem_array(count, sizeof *r->facts.partitions);
    for (size_t i = 0; i < count; i++) {
        struct partition_facts *p = &r->facts.partitions[i];
        p->start_offset = json_integer_value(json_array_get(offsets, 2 * i));
        p->end_offset = json_integer_value(json_array_get(offsets, 2 * i + 1));
        if (p->start_offset < -1 || p->end_offset < p->start_offset) {
            return failure_set(at(mistake, offsets), "a log ends before it starts");
        }
    }
    return true;
}

bool topic_baseline_read(json_t *object, enum topic_baseline_form form, struct topic_baseline *r,
                         struct topic_baseline_mistake *mistake)
{
    *r = (struct topic_baseline){0};
    if (!json_is_object(object)) {
        return failure_set(at(mistake, object),
                           "a topic must have a name, partitions and replicas");
    }
    bool ok = (form == TOPIC_BASELINE_STORED ||
               check_keys(object, topic_keys, COUNT_OF(topic_keys), mistake)) &&
              read_identity(object, &r->facts, mistake) &&
              read_flag(object, "gone", &r->facts.gone, mistake) &&
              read_flag(object, "internal", &r->is_internal, mistake) &&
              read_count(object, "partitions", TOPIC_BASELINE_PARTITIONS_MAX,
                         &r->facts.partition_count, mistake) &&
              read_count(object, "replicas", INT16_MAX, &r->facts.replicas, mistake) &&
              read_level(object, "config", true, r, mistake) &&
              read_level(object, "inherited", false, r, mistake) &&
              (form == TOPIC_BASELINE_PORTABLE || read_history(object, r, mistake));
    if (!ok && r->facts.name != NULL) {
        failure_wrap(&mistake->failure, "topic %s", r->facts.name);
    }
    if (!ok) {
        topic_baseline_fini(r);
    }
    return ok;
}

static bool read_head(json_t *document, int32_t *format, struct topic_baseline_mistake *mistake)
{
    if (!json_is_object(document)) {
        return failure_set(at(mistake, document), "a ledger file has the keys format and topics");
    }
    if (!read_count(document, "format", INT32_MAX, format, mistake)) {
        return false;
    }
    if (*format > TOPIC_BASELINE_LIST_FORMAT) {
        return failure_set(at(mistake, json_object_get(document, "format")),
                           "this is format %d, and this holdfast reads up to %d", *format,
                           TOPIC_BASELINE_LIST_FORMAT);
    }
    const json_t *id = json_object_get(document, "cluster_id");
    if (id != NULL && (!json_is_string(id) || json_string_length(id) > LEDGER_CLUSTER_ID_MAX)) {
        return failure_set(at(mistake, id), "cluster_id must be one text of up to %d bytes",
                           LEDGER_CLUSTER_ID_MAX);
    }
    const json_t *topics = json_object_get(document, "topics");
    if (!json_is_array(topics) || json_array_size(topics) > TOPIC_BASELINE_LIST_MAX) {
        return failure_set(at(mistake, topics != NULL ? topics : document),
                           "topics must be a list of up to %d topics", TOPIC_BASELINE_LIST_MAX);
    }
    return check_keys(document, document_keys, COUNT_OF(document_keys), mistake);
}

bool topic_baseline_list_read(json_t *document, struct topic_baseline_list *list,
                              struct topic_baseline_mistake *mistake)
{
    *list = (struct topic_baseline_list){0};
    int32_t format = 0;
    if (!read_head(document, &format, mistake)) {
        return false;
    }
    json_t *topics = json_object_get(document, "topics");
    json_t *names = json_object();
    list->cluster_id = field_text(document, "cluster_id");
    list->records = mem_array(json_array_size(topics), sizeof *list->records);
    bool ok = true;
    while (ok && list->count < json_array_size(topics)) {
        json_t *topic = json_array_get(topics, list->count);
        const char *name = field_text(topic, "name");
        ok = topic_baseline_read(topic, TOPIC_BASELINE_PORTABLE, &list->records[list->count++],
                                 mistake) &&
             (json_object_get(names, name) == NULL ||
              failure_set(at(mistake, topic), "topic %s is listed twice", name));
        json_object_set_new(names, name, json_true());
        list->records[list->count - 1].facts.may_be_misread = format < TOPIC_BASELINE_LIST_FORMAT;
    }
    json_decref(names);
    if (!ok) {
        topic_baseline_list_fini(list);
    }
    return ok;
}

void topic_baseline_list_fini(struct topic_baseline_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        topic_baseline_fini(&list->records[i]);
    }
    free(list->records);
    *list = (struct topic_baseline_list){0};
}
