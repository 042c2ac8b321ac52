/*
 * group_alarms: which groups retention is about to overtake, or has, from one round to the next.
 *
 * An alarm is for one group in one topic. It stays as it is through a round that cannot see it.
 * Offsets are read before the logs' starts, and Kafka Streams deletes records as soon as it has
 * committed them. So a group counts as overtaken only if two rounds find it at the same offsets.
 *
 * Limits  2,000 alarms.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/format.h"
#include "shadow/audit/audit_format.h"
#include "shadow/groups/group_monitor_internal.h"

enum {
    ALARMS_MAX = METRIC_SERIES_MAX,
    WARNINGS_MAX = 5, /* of each kind */
};

enum group_danger {
    DANGER_AT_RISK,
    DANGER_OVERTAKEN,
    DANGER_COUNT,
};

static const struct {
    const char *verdict;
    const char *member; /* of the status */
    const char *fate;
    const char *advice;
    struct metric_family family;
} dangers[DANGER_COUNT] = {
    {"group-at-risk",
     "groups_at_risk",
     "retention will soon delete",
     "Add consumers, lengthen the retention, or delete a group that is no longer used.",
     {"holdfast_consumer_at_risk_records",
      METRIC_GAUGE,
      "Records that a consumer group has not read, and that retention will soon delete.",
      {"group", "topic"}}},
    {"group-overtaken",
     "groups_overtaken",
     "the log no longer has",
     "Its consumers will go where auto.offset.reset says, which by default is the end of the log.",
     {"holdfast_consumer_overtaken_records",
      METRIC_GAUGE,
      "Records between a consumer group's offset and the start of the log.",
      {"group", "topic"}}},
};

static const struct metric_family unchecked_family = {
    "holdfast_consumer_check_incomplete",
    METRIC_GAUGE,
    "Whether the last check of consumer groups had to leave some out.",
    {NULL}};

struct group_alarm {
    UT_hash_handle hh;
    char *key; /* the topic, a space and the group */
    char *topic;
    const char *group;
    uint64_t records[DANGER_COUNT];
    struct metric *gauges[DANGER_COUNT];
    uint64_t stuck_at; /* in the last round */
    bool is_seen;      /* in this round */
};

struct group_alarms {
    const struct context *env;
    struct ledger *ledger;
    struct group_alarm *all;
    struct metric *is_incomplete;
    struct metric *limit_hits;

    size_t unseen_topic_count; /* these two are of this round */
    size_t dropped_count;
};

struct group_alarms *group_alarms_new(const struct context *env, struct ledger *ledger)
{
    struct group_alarms *a = mem_alloc(sizeof *a);
    a->env = env;
    a->ledger = ledger;
    a->is_incomplete = metrics_series(env->metrics, &unchecked_family, NULL);
    a->limit_hits = metrics_limit(env->metrics, "consumers.groups");
    return a;
}

static void remove_alarm(struct group_alarms *a, struct group_alarm *alarm)
{
    HASH_REMOVE(a->all, alarm);
    for (size_t i = 0; i < DANGER_COUNT; i++) {
        metrics_release(a->env->metrics, alarm->gauges[i]);
    }
    free(alarm->key);
    free(alarm->topic);
    free(alarm);
}

void group_alarms_clear(struct group_alarms *a)
{
    while (a->all != NULL) {
        remove_alarm(a, a->all);
    }
    metric_set(a->is_incomplete, 0);
}

void group_alarms_free(struct group_alarms *a)
{
    group_alarms_clear(a);
    free(a);
}

/* NULL if there is none, and none is wanted or has room. */
static struct group_alarm *alarm_of(struct group_alarms *a, const struct listed_offset *at,
                                    bool is_wanted)
{
    char *key = mem_format("%s %s", at->topic, at->group);
    struct group_alarm *alarm = NULL;
    HASH_FIND_STR(a->all, key, alarm);
    if (alarm != NULL || !is_wanted || HASH_COUNT(a->all) == ALARMS_MAX) {
        a->dropped_count += alarm == NULL && is_wanted;
        free(key);
        return alarm;
    }
    alarm = mem_alloc(sizeof *alarm);
    alarm->key = key;
    alarm->topic = mem_string(at->topic);
    alarm->group = key + strlen(at->topic) + 1;
    for (size_t i = 0; i < DANGER_COUNT; i++) {
        alarm->gauges[i] = metrics_series(a->env->metrics, &dangers[i].family,
                                          (const char *[]){at->group, at->topic});
    }
    HASH_ADD_KEYPTR(hh, a->all, key, strlen(key), alarm);
    return alarm;
}

static char *describe(const struct group_alarm *alarm, enum group_danger danger)
{
    return mem_format("%s %" PRIu64 " unread record%s of %s", dangers[danger].fate,
                      alarm->records[danger], alarm->records[danger] == 1 ? "" : "s", alarm->topic);
}

static void set_records(struct group_alarms *a, struct group_alarm *alarm, enum group_danger danger,
                        uint64_t records)
{
    bool begins = alarm->records[danger] == 0 && records > 0;
    alarm->records[danger] = records;
    metric_set(alarm->gauges[danger], records < INT64_MAX ? (int64_t)records : INT64_MAX);
    if (begins) {
        char *text = describe(alarm, danger);
        log_warn(a->env->log, "a consumer group is too far behind", log_text("group", alarm->group),
                 log_text("topic", alarm->topic), log_text("cause", text));
        json_t *line = audit_line(dangers[danger].verdict);
        field_set_resource(line, (struct resource){RESOURCE_GROUP, alarm->group});
        field_set_text(line, "key", alarm->topic, AUDIT_NAME_MAX);
        field_set_text(line, "text", text, AUDIT_TEXT_MAX);
        ledger_audit_observation(a->ledger, line);
        free(text);
    }
}

/* Returns whether all was known. */
static bool observe_group(struct group_alarms *a, const struct log_cut *cut,
                          struct listed_offsets group)
{
    struct unread_records unread = log_cut_count(cut, group);
    bool is_behind = unread.cut_off > 0 || unread.overtaken > 0;
    struct group_alarm *alarm = alarm_of(a, group.items, is_behind);
    if (alarm != NULL && (is_behind || unread.is_incomplete)) {
        alarm->is_seen = true;
        if (unread.cut_off > 0 || !unread.is_incomplete) {
            set_records(a, alarm, DANGER_AT_RISK, unread.cut_off);
        }
        if (unread.overtaken > 0 ? unread.stuck_at == alarm->stuck_at : !unread.is_incomplete) {
            set_records(a, alarm, DANGER_OVERTAKEN, unread.overtaken);
        }
        alarm->stuck_at = unread.stuck_at;
    }
    return !unread.is_incomplete;
}

static void look_at_topics(struct group_alarms *a, const struct client *client,
                           const struct group_listing *listing, const char *const *names,
                           size_t count)
{
    struct arena arena = {0};
    struct cluster_snapshot cluster;
    struct failure failure;
    if (topic_facts_read_partitions(client, names, count, &arena, &cluster, &failure) &&
        topic_facts_read_configs(client, &cluster, &arena, &failure)) {
        topic_facts_read_offsets(client, &cluster);
    } else {
        cluster = (struct cluster_snapshot){
            .topics = arena_array(&arena, count, sizeof *cluster.topics), .topic_count = count};
        for (size_t i = 0; i < count; i++) {
            cluster.topics[i] = (struct topic_snapshot){TOPIC_UNKNOWN, .facts.name = names[i]};
        }
    }
    struct log_cut *cuts = arena_array(&arena, count, sizeof *cuts);
    for (size_t i = 0; i < count; i++) {
        cuts[i] = log_cut_of(&cluster.topics[i], listing, true, &arena);
        log_cut_set_retention(&cuts[i], &cluster.topics[i].facts.config);
    }
    log_cuts_locate(client, &cluster, cuts, count, clock_unix_ms());
    for (size_t i = 0; i < count; i++) {
        bool is_known = true;
        for (struct listed_offsets rest = cuts[i].groups; rest.count > 0;) {
            is_known &= observe_group(a, &cuts[i], listed_offsets_take_group(&rest));
        }
        a->unseen_topic_count += !is_known;
    }
    arena_fini(&arena);
}

static void look_at_all_topics(struct group_alarms *a, const struct client *client,
                               const struct group_listing *listing)
{
    const char *names[TOPICS_PER_LOOK];
    size_t count = 0;
    NAME_MAP_EACH (topic, &listing->topics) {
        if (topic_name_is_valid(slice_of(topic->name))) {
            names[count++] = topic->name;
        }
        if (count == TOPICS_PER_LOOK || (count > 0 && topic->hh.next == NULL)) {
            look_at_topics(a, client, listing, names, count);
            count = 0;
        }
    }
}

/* A group that was not listed is gone, unless a broker could not be asked. */
static void end_other_alarms(struct group_alarms *a, const struct group_listing *listing)
{
    for (struct group_alarm *alarm = a->all, *next = NULL; alarm != NULL; alarm = next) {
        next = alarm->hh.next;
        bool is_hidden =
            listing->trouble.cause[0] != '\0' && !name_map_has(&listing->groups, alarm->group);
        if (alarm->is_seen || is_hidden) {
            alarm->is_seen = false;
        } else {
            remove_alarm(a, alarm);
        }
    }
}

static void report_danger(const struct group_alarms *a, enum group_danger danger, json_t *report,
                          json_t *warnings)
{
    struct name_map groups = {0};
    size_t count = 0;
    for (const struct group_alarm *alarm = a->all; alarm != NULL; alarm = alarm->hh.next) {
        if (alarm->records[danger] == 0) {
            continue;
        }
        name_map_put(&groups, alarm->group, "", 0);
        if (++count <= WARNINGS_MAX) {
            char *text = describe(alarm, danger);
            char *sentence = mem_format("For the group %.*s, %s. %s", AUDIT_NAME_MAX, alarm->group,
                                        text, dangers[danger].advice);
            json_array_append_new(warnings, field_string(sentence, SIZE_MAX));
            free(sentence);
            free(text);
        }
    }
    if (count > WARNINGS_MAX) {
        field_append_format(warnings, "There are %zu more like that: see the metric %s.",
                            count - WARNINGS_MAX, dangers[danger].family.name);
    }
    field_set_number(report, dangers[danger].member, (int64_t)name_map_count(&groups));
    name_map_clear(&groups);
}

static void report_gaps(const struct group_alarms *a, const struct group_listing *listing,
                        json_t *warnings)
{
    size_t before = json_array_size(warnings);
    if (listing->trouble.cause[0] != '\0') {
        field_append_format(warnings, "Not all groups could be checked: %s.",
                            listing->trouble.cause);
    }
    if (listing->forbidden_count > 0) {
        field_append_format(warnings,
                            "holdfast may not describe %zu of the groups. Grant it Describe on "
                            "every group, or list them in consumers.ignore.",
                            listing->forbidden_count);
    }
    if (listing->is_full) {
        field_append_format(warnings,
                            "Only the first %d groups or %d offsets are checked. List those that "
                            "do not matter in consumers.ignore.",
                            GROUP_LISTING_GROUPS_MAX, GROUP_LISTING_OFFSETS_MAX);
    }
    if (a->unseen_topic_count > 0) {
        field_append_format(warnings,
                            "The offsets or the retention of %zu of the groups' topics could not "
                            "be read.",
                            a->unseen_topic_count);
    }
    if (a->dropped_count > 0) {
        field_append_format(warnings,
                            "Only %d pairs of a group and a topic are reported, and %zu more are "
                            "too far behind.",
                            ALARMS_MAX, a->dropped_count);
    }
    metric_set(a->is_incomplete, json_array_size(warnings) > before);
    metric_add(a->limit_hits, listing->is_full || a->dropped_count > 0);
}

json_t *group_alarms_update(struct group_alarms *a, const struct client *client,
                            const struct group_listing *listing)
{
    a->unseen_topic_count = a->dropped_count = 0;
    look_at_all_topics(a, client, listing);
    end_other_alarms(a, listing);

    json_t *report = json_object();
    json_t *warnings = json_array();
    field_set_number(report, "groups", (int64_t)name_map_count(&listing->groups));
    report_danger(a, DANGER_AT_RISK, report, warnings);
    report_danger(a, DANGER_OVERTAKEN, report, warnings);
    report_gaps(a, listing, warnings);
    field_set_number(report, "last_check_unix_ms", clock_unix_ms());
    json_object_set_new(report, "warnings", warnings);
    return report;
}
