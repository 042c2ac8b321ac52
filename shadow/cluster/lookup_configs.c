/* The look-ups that use DescribeConfigs. */
#include "base/format.h"
#include "shadow/cluster/lookup.h"

enum {
    TOPICS_PER_REQUEST = 200, /* an answer has over a kilobyte for each */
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

bool lookup_settings(const struct topology *t, const char *topic, struct property *settings,
                     bool *is_forbidden, struct arena *arena, struct failure *failure)
{
    struct config_view view = {.name = slice_of(topic)};
    bool ok = t->configs(t->context, NULL, OWNER_TOPIC, &view, 1, arena, failure) &&
              check_view(&view, topic, failure);
    *is_forbidden = view.is_forbidden;
    for (; ok && settings->name != NULL; settings++) {
        for (size_t i = 0; i < view.value_count; i++) {
            if (view.values[i].value.data != NULL && slice_is(view.values[i].key, settings->name)) {
                settings->value = arena_string(arena, view.values[i].value);
            }
        }
    }
    return ok;
}

static bool unreadable(const struct config_value *v, struct failure *failure)
{
    return failure_set(failure, "the broker's value of %.*s cannot be read", SLICE_ARGS(v->key));
}

static int compare_properties(const void *a, const void *b)
{
    return strcmp(((const struct property *)a)->name, ((const struct property *)b)->name);
}

static bool read_topic(const struct config_view *view, struct sighting *s, struct arena *arena,
                       struct failure *failure)
{
    for (size_t i = 0; i < view->value_count; i++) {
        const struct config_value *v = &view->values[i];
        enum setting setting = SETTING_COUNT;
        if (!config_read_topic_entry(&s->facts.config, v->key, v->value)) {
            return unreadable(v, failure);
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
    if (s->others != NULL) {
        qsort(s->others, s->other_count, sizeof *s->others, compare_properties);
    }
    return true;
}

static bool read_topics(const struct topology *t, struct sighting **topics, size_t count,
                        struct arena *arena, struct failure *failure)
{
    struct arena scratch = {0};
    struct config_view *views = arena_array(&scratch, count, sizeof *views);
    for (size_t i = 0; i < count; i++) {
        views[i].name = slice_of(topics[i]->facts.name);
    }
    bool ok = t->configs(t->context, NULL, OWNER_TOPIC, views, count, &scratch, failure);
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

bool lookup_configs(const struct topology *t, struct survey *survey, struct arena *arena,
                    struct failure *failure)
{
    struct sighting *batch[TOPICS_PER_REQUEST];
    size_t count = 0;
    for (size_t i = 0; i < survey->topic_count; i++) {
        if (survey->topics[i].presence == TOPIC_PRESENT) {
            batch[count++] = &survey->topics[i];
        }
        if (count == TOPICS_PER_REQUEST || (count > 0 && i + 1 == survey->topic_count)) {
            if (!read_topics(t, batch, count, arena, failure)) {
                return false;
            }
            count = 0;
        }
    }
    return true;
}

static bool read_levels(const struct config_value *v, struct broker_facts *broker,
                        struct config *defaults, struct failure *failure)
{
    for (size_t i = 0; i < v->synonym_count; i++) {
        const struct config_value *synonym = &v->synonyms[i];
        struct config *level = &broker->fixed;
        if (synonym->source == SOURCE_DYNAMIC_BROKER) {
            level = &broker->dynamic;
        } else if (synonym->source == SOURCE_DYNAMIC_DEFAULT) {
            level = defaults;
        }
        if (!config_read_broker_entry(level, synonym->key, synonym->value)) {
            return unreadable(synonym, failure);
        }
    }
    return true;
}

/* Leaves 0 unless every broker so far has had the same value. */
static void agree(int32_t *shared, bool is_first, struct slice text)
{
    int64_t value = 0;
    bool ok = slice_to_int64(text, &value) && value > 0 && value <= INT32_MAX;
    *shared = ok && (is_first || *shared == value) ? (int32_t)value : 0;
}

static bool read_broker(const struct config_view *view, int32_t node_id,
                        struct cluster_facts *cluster, struct failure *failure)
{
    struct broker_facts broker = {.node_id = node_id};
    bool is_first = cluster->broker_count == 0;
    for (size_t i = 0; i < view->value_count; i++) {
        const struct config_value *v = &view->values[i];
        if (slice_is(v->key, "num.partitions")) {
            agree(&cluster->default_partitions, is_first, v->value);
        } else if (slice_is(v->key, "default.replication.factor")) {
            agree(&cluster->default_replicas, is_first, v->value);
        } else if (slice_is(v->key, "auto.create.topics.enable")) {
            cluster->auto_create_disabled =
                (is_first || cluster->auto_create_disabled) && slice_is(v->value, "false");
        } else if (!read_levels(v, &broker, &cluster->defaults, failure)) {
            return false;
        }
    }
    cluster->brokers[cluster->broker_count++] = broker;
    return true;
}

static int compare_brokers(const void *a, const void *b)
{
    int32_t left = ((const struct broker_facts *)a)->node_id;
    int32_t right = ((const struct broker_facts *)b)->node_id;
    return (left > right) - (left < right);
}

bool lookup_cluster(const struct topology *t, const struct survey *survey, struct arena *arena,
                    struct cluster_facts *cluster, struct failure *failure)
{
    *cluster = (struct cluster_facts){
        .brokers = arena_array(arena, survey->node_count, sizeof *cluster->brokers),
    };
    failure_set(failure, "the cluster lists no broker");
    for (size_t i = 0; i < survey->node_count; i++) {
        struct arena scratch = {0};
        struct config_view view = {.name =
                                       slice_of(arena_format(&scratch, "%d", survey->node_ids[i]))};
        if (t->configs(t->context, &survey->node_addresses[i], OWNER_BROKER, &view, 1, &scratch,
                       failure) &&
            check_view(&view, "the cluster", failure)) {
            read_broker(&view, survey->node_ids[i], cluster, failure);
        }
        arena_fini(&scratch);
    }
    qsort(cluster->brokers, cluster->broker_count, sizeof *cluster->brokers, compare_brokers);
    return cluster->broker_count > 0 ||
           failure_wrap(failure, "cannot read the brokers' configuration");
}
