/* The look-ups that use DescribeConfigs. */
#include "base/format.h"
#include "policy/setting_table.h"
#include "shadow/client/topic_facts.h"

enum {
    TOPICS_PER_REQUEST = 200, /* a response has over a kilobyte for each */
};

static bool check_view(const struct config_view *view, const char *owner, struct failure *failure)
{
    if (view->is_forbidden) {
        return failure_set(failure,
                           "holdfast's own user (upstream.credentials) needs DescribeConfigs on %s",
                           owner);
    }
    if (view->error != NULL) {
        return failure_set(failure, "DescribeConfigs failed with %s", view->error);
    }
    return view->value_count > 0 || failure_set(failure, "the broker showed no configuration");
}

static const struct config_value *find_entry(const struct config_view *view, const char *key)
{
    for (size_t i = 0; i < view->value_count; i++) {
        if (slice_is(view->values[i].key, key)) {
            return &view->values[i];
        }
    }
    return NULL;
}

static struct slice value_of(const struct config_view *view, const char *key)
{
    const struct config_value *entry = find_entry(view, key);
    return entry != NULL ? entry->value : SLICE_NULL;
}

bool topic_facts_pick_settings(const struct config_view *view, const char *topic,
                               struct property *settings, struct arena *arena,
                               struct failure *failure)
{
    if (!check_view(view, topic, failure)) {
        return false;
    }
    for (; settings->name != NULL; settings++) {
        struct slice value = value_of(view, settings->name);
        settings->value = value.data != NULL ? arena_string(arena, value) : settings->value;
    }
    return true;
}

bool topic_facts_read_settings(const struct client *client, const char *topic,
                               struct property *settings, bool *is_forbidden, struct arena *arena,
                               struct failure *failure)
{
    struct config_view view = {.name = slice_of(topic)};
    bool ok = client_describe_configs(client, NULL, OWNER_TOPIC, &view, 1, arena, failure) &&
              topic_facts_pick_settings(&view, topic, settings, arena, failure);
    *is_forbidden = view.is_forbidden;
    return ok;
}

static int compare_properties(const void *a, const void *b)
{
    return strcmp(((const struct property *)a)->name, ((const struct property *)b)->name);
}

static bool read_topic(const struct config_view *view, struct topic_snapshot *s,
                       struct arena *arena, struct failure *failure)
{
    for (size_t i = 0; i < view->value_count; i++) {
        const struct config_value *v = &view->values[i];
        enum setting setting = SETTING_COUNT;
        if (!config_read_topic_entry(&s->facts.config, v->key, v->value)) {
            return failure_set(failure, "the broker's value of %.*s cannot be read",
                               SLICE_ARGS(v->key));
        }
        if (v->value.data == NULL || v->source != SOURCE_TOPIC) {
            continue;
        }
        if (setting_find(v->key, &setting)) {
            s->facts.overridden |= setting_bit(setting);
            continue;
        }
        if (s->others == NULL) {
            s->others = arena_array(arena, view->value_count - i, sizeof *s->others);
        }
        s->others[s->other_count++] =
            (struct property){arena_string(arena, v->key), arena_string(arena, v->value)};
    }
    for (enum setting each = 0; each < SETTING_COUNT; each++) {
        if (setting_row(each)->universal && !config_has(&s->facts.config, each)) {
            config_set_unknown(&s->facts.config, each);
        }
    }
    if (s->others != NULL) {
        qsort(s->others, s->other_count, sizeof *s->others, compare_properties);
    }
    return true;
}

static bool read_topics(const struct client *client, struct topic_snapshot **topics, size_t count,
                        struct arena *arena, struct failure *failure)
{
    struct arena scratch = {0};
    struct config_view *views = arena_array(&scratch, count, sizeof *views);
    for (size_t i = 0; i < count; i++) {
        views[i].name = slice_of(topics[i]->facts.name);
    }
    bool ok = client_describe_configs(client, NULL, OWNER_TOPIC, views, count, &scratch, failure);
    for (size_t i = 0; ok && i < count; i++) {
        struct failure why;
        if (!check_view(&views[i], "it", &why) || !read_topic(&views[i], topics[i], arena, &why)) {
            topics[i]->presence = TOPIC_UNKNOWN;
            topics[i]->cause = arena_string(arena, slice_of(why.cause));
        }
    }
    arena_fini(&scratch);
    return ok;
}

bool topic_facts_read_configs(const struct client *client, struct cluster_snapshot *snapshot,
                              struct arena *arena, struct failure *failure)
{
    struct topic_snapshot *batch[TOPICS_PER_REQUEST];
    size_t count = 0;
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        if (snapshot->topics[i].presence == TOPIC_PRESENT) {
            batch[count++] = &snapshot->topics[i];
        }
        if (count == TOPICS_PER_REQUEST || (count > 0 && i + 1 == snapshot->topic_count)) {
            if (!read_topics(client, batch, count, arena, failure)) {
                return false;
            }
            count = 0;
        }
    }
    return true;
}

/* The first value at each level wins. Redpanda lists a cluster property under its own name, and
 * calls it static although it is the cluster's default, and can be deleted. */
static void read_synonym(const struct config_value *synonym, enum setting s,
                         struct broker_facts *broker, struct cluster_facts *cluster)
{
    enum setting named = SETTING_COUNT;
    bool is_property = setting_find_cluster_property(synonym->key, &named);
    cluster->takes_cluster_properties |= is_property;
    struct config *level = &broker->fixed;
    if (synonym->source == SOURCE_DYNAMIC_BROKER) {
        level = &broker->dynamic;
    } else if (synonym->source == SOURCE_DYNAMIC_DEFAULT ||
               (is_property && synonym->source == SOURCE_STATIC_BROKER)) {
        level = &cluster->defaults;
    }
    struct slice key = is_property ? slice_of(setting_row(s)->broker_keys[0]) : synonym->key;
    if (!config_is_unknown(level, s) && !config_read_broker_entry(level, key, synonym->value)) {
        config_set_unknown(level, s);
    }
}

/* A broker lists its entries in no order, and each with only the synonyms that it outranks. So
 * they are read in the table's order, which is Kafka's order of precedence. */
static void read_setting(const struct config_view *view, enum setting s,
                         struct broker_facts *broker, struct cluster_facts *cluster)
{
    const struct setting_row *row = setting_row(s);
    for (size_t k = 0; k < SYNONYMS_MAX && row->broker_keys[k] != NULL; k++) {
        const struct config_value *entry = find_entry(view, row->broker_keys[k]);
        if (entry != NULL && entry->synonym_count == 0) {
            read_synonym(entry, s, broker, cluster);
        }
        for (size_t i = 0; entry != NULL && i < entry->synonym_count; i++) {
            read_synonym(&entry->synonyms[i], s, broker, cluster);
        }
    }
    bool has_default = row->broker_keys[0] != NULL || row->cluster_property != NULL;
    if (has_default && !config_has(&broker->fixed, s)) {
        config_set_unknown(&broker->fixed, s);
    }
}

static struct config read_first_listed(const struct config_view *view)
{
    struct config first = {0};
    for (const struct config_value *v = view->values; v < view->values + view->value_count; v++) {
        for (size_t i = 0; i < v->synonym_count; i++) {
            const struct config_value *synonym = &v->synonyms[i];
            if (synonym->source != SOURCE_DYNAMIC_BROKER &&
                synonym->source != SOURCE_DYNAMIC_DEFAULT &&
                !config_read_broker_entry(&first, synonym->key, synonym->value)) {
                return (struct config){0}; /* such a broker was not read at all */
            }
        }
    }
    return first;
}

/* Leaves 0 unless every broker so far has had the same value. */
static void agree(int32_t *shared, bool is_first, struct slice text)
{
    int64_t value = 0;
    bool ok = slice_to_int64(text, &value) && value > 0 && value <= INT32_MAX;
    *shared = ok && (is_first || *shared == value) ? (int32_t)value : 0;
}

static void read_broker(const struct config_view *view, int32_t node_id,
                        struct cluster_facts *cluster)
{
    struct broker_facts broker = {.node_id = node_id, .first_listed = read_first_listed(view)};
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        read_setting(view, s, &broker, cluster);
    }
    bool is_first = cluster->broker_count == 0;
    agree(&cluster->default_partitions, is_first, value_of(view, "num.partitions"));
    agree(&cluster->default_replicas, is_first, value_of(view, "default.replication.factor"));
    cluster->auto_create_disabled = (is_first || cluster->auto_create_disabled) &&
                                    slice_is(value_of(view, "auto.create.topics.enable"), "false");
    cluster->brokers[cluster->broker_count++] = broker;
}

/* A controller's configuration can be read only where it is also a broker. */
struct controllers {
    size_t listed; /* in the brokers' own configuration */
    size_t read;
    int64_t min_in_sync;
    bool choose_partitions;
    bool choose_replicas;
};

static size_t count_items(struct slice list, const char *wanted)
{
    size_t count = 0;
    while (list.size > 0) {
        struct slice item = slice_trim(slice_split(&list, ','));
        count += wanted == NULL || slice_is(item, wanted) ? 1 : 0;
    }
    return count;
}

/* From Kafka 4.3, which is also the first to have cordoned.log.dirs, a broker that does not set a
 * count leaves it to the controller when it creates a topic for a Metadata request. */
static bool leaves_to_controller(const struct config_view *view, const char *key)
{
    const struct config_value *entry = find_entry(view, key);
    return entry != NULL && entry->source == SOURCE_BUILT_IN &&
           find_entry(view, "cordoned.log.dirs") != NULL;
}

static void read_controllers(const struct config_view *view, const struct broker_facts *broker,
                             struct controllers *c)
{
    size_t listed = count_items(value_of(view, "controller.quorum.voters"), NULL);
    if (listed == 0) {
        listed = count_items(value_of(view, "controller.quorum.bootstrap.servers"), NULL);
    }
    c->listed = listed > c->listed ? listed : c->listed;
    c->choose_partitions |= leaves_to_controller(view, "num.partitions");
    c->choose_replicas |= leaves_to_controller(view, "default.replication.factor");
    if (count_items(value_of(view, "process.roles"), "controller") > 0) {
        int64_t own = config_get(&broker->fixed, SETTING_MIN_IN_SYNC);
        c->min_in_sync = c->read++ == 0 || own < c->min_in_sync ? own : c->min_in_sync;
    }
}

static void note_controllers(const struct controllers *c, struct cluster_facts *cluster)
{
    bool are_read = c->read > 0 && c->read >= c->listed;
    cluster->controllers_choose_partitions = c->choose_partitions && !are_read;
    cluster->controllers_choose_replicas = c->choose_replicas && !are_read;
    if (are_read && c->min_in_sync > 0 && c->min_in_sync <= INT32_MAX) {
        cluster->controller_min_in_sync = (int32_t)c->min_in_sync;
    }
}

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct broker_facts *)a)->node_id;
    int32_t right = ((const struct broker_facts *)b)->node_id;
    return (left > right) - (left < right);
}

bool topic_facts_read_brokers(const struct client *client, const struct cluster_snapshot *snapshot,
                              struct arena *arena, struct cluster_facts *cluster,
                              struct failure *failure)
{
    *cluster = (struct cluster_facts){
        .brokers = arena_array(arena, snapshot->node_count, sizeof *cluster->brokers),
        .has_first_listed = true,
    };
    struct controllers controllers = {0};
    failure_set(failure, "the cluster lists no broker");
    for (size_t i = 0; i < snapshot->node_count; i++) {
        struct arena scratch = {0};
        struct config_view view = {
            .name = slice_of(arena_format(&scratch, "%d", snapshot->node_ids[i]))};
        if (client_describe_configs(client, &snapshot->node_addresses[i], OWNER_BROKER, &view, 1,
                                    &scratch, failure) &&
            check_view(&view, "the cluster", failure)) {
            read_broker(&view, snapshot->node_ids[i], cluster);
            read_controllers(&view, &cluster->brokers[cluster->broker_count - 1], &controllers);
        }
        arena_fini(&scratch);
    }
    note_controllers(&controllers, cluster);
    qsort(cluster->brokers, cluster->broker_count, sizeof *cluster->brokers, compare_brokers);
    return cluster->broker_count > 0 ||
           failure_wrap(failure, "cannot read the brokers' configuration");
}

bool topic_facts_contradict_brokers(const struct cluster_snapshot *snapshot,
                                    const struct cluster_facts *cluster)
{
    for (size_t i = 0; i < snapshot->topic_count; i++) {
        if (snapshot->topics[i].presence == TOPIC_PRESENT &&
            facts_contradict(cluster, &snapshot->topics[i].facts)) {
            return true;
        }
    }
    return false;
}
