#include "proxy/admin/stored_queue_settings.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/topic_name.h"
#include "proxy/config/queue_setting.h"

/* An entry is named queue/TOPIC/GROUP, with no topic for all of a group's. It has {"value",
 * "operator", "time"} for each setting. */
#define ENTRY_PREFIX "queue/"

enum {
    GROUP_BYTES_MAX = 255
};

struct queue_name {
    const char *group;
    const char *topic; /* or NULL */
};

static const json_t *find_entry(const json_t *entries, const char *group, const char *topic)
{
    char *name = mem_format(ENTRY_PREFIX "%s/%s", topic != NULL ? topic : "", group);
    const json_t *entry = json_object_get(entries, name);
    free(name);
    return entry;
}

static bool parse_name(const char *entry, struct arena *arena, struct queue_name *name)
{
    struct slice rest = slice_of(entry);
    if (!slice_starts_with(rest, slice_of(ENTRY_PREFIX))) {
        return false;
    }
    rest = slice_skip(rest, strlen(ENTRY_PREFIX));
    struct slice topic = slice_split(&rest, '/');
    *name = (struct queue_name){arena_string(arena, rest),
                                topic.size > 0 ? arena_string(arena, topic) : NULL};
    return rest.size > 0;
}

static const struct queue_rule *configured_rule(const struct settings *settings,
                                                struct queue_name name)
{
    return queue_rule_find(&settings_as_configured(settings)->queues, name.group,
                           name.topic != NULL ? name.topic : "");
}

static bool apply_entry(struct queue_rule *rule, const json_t *entry, struct arena *arena,
                        struct failure *failure)
{
    const char *setting = NULL;
    json_t *stored = NULL;
    json_object_foreach((json_t *)entry, setting, stored)
    {
        if (!queue_setting_parse(rule, setting, field_text(stored, "value"), arena, failure)) {
            return false;
        }
    }
    rule->sources.has_stored_lease |= json_object_get(entry, "lease") != NULL;
    rule->sources.has_stored_max_deliveries |= json_object_get(entry, "max_deliveries") != NULL;
    return true;
}

/* On false, the rule is the configured one. */
static bool make_rule(const json_t *entries, const struct settings *settings,
                      struct queue_name name, struct arena *arena, struct queue_rule *rule,
                      struct failure *failure)
{
    const char *setting = NULL;
    *rule = *configured_rule(settings, name);
    bool ok = apply_entry(rule, find_entry(entries, name.group, NULL), arena, failure) &&
              apply_entry(rule, find_entry(entries, name.group, name.topic), arena, failure) &&
              (queue_rule_check(rule, &setting, failure) || failure_wrap(failure, "%s", setting));
    if (ok && name.topic != NULL && slice_is(slice_of(rule->dead_letter_topic), name.topic)) {
        ok = failure_set(failure, "dead_letter_topic: must not be the queue's own topic");
    }
    if (!ok) {
        *rule = *configured_rule(settings, name);
    }
    rule->group = name.group;
    rule->topic = name.topic;
    return ok;
}

typedef void stored_rule_fn(void *context, const struct queue_rule *rule,
                            const struct failure *trouble);

static void visit_rule(const json_t *entries, const struct settings *settings,
                       struct queue_name name, struct arena *arena, stored_rule_fn *visit,
                       void *context)
{
    struct queue_rule rule;
    struct failure failure;
    bool ok = make_rule(entries, settings, name, arena, &rule, &failure);
    visit(context, &rule, ok ? NULL : &failure);
}

/* Visits every rule that stored settings give, those with a topic first. `group` may be NULL. */
static void visit_rules(json_t *entries, const struct settings *settings, const char *group,
                        struct arena *arena, stored_rule_fn *visit, void *context)
{
    const struct queue_settings *configured = &settings_as_configured(settings)->queues;
    for (size_t i = 0; i < configured->rule_count; i++) {
        struct queue_name name = {configured->rules[i].group, configured->rules[i].topic};
        if (name.topic != NULL && (group == NULL || strcmp(name.group, group) == 0) &&
            find_entry(entries, name.group, NULL) != NULL &&
            find_entry(entries, name.group, name.topic) == NULL) {
            visit_rule(entries, settings, name, arena, visit, context);
        }
    }
    for (int pass = 0; pass < 2; pass++) {
        for (void *i = json_object_iter(entries); i != NULL;
             i = json_object_iter_next(entries, i)) {
            struct queue_name name;
            if (parse_name(json_object_iter_key(i), arena, &name) &&
                (name.topic != NULL) == (pass == 0) &&
                (group == NULL || strcmp(name.group, group) == 0)) {
                visit_rule(entries, settings, name, arena, visit, context);
            }
        }
    }
}

static void add_rule(void *context, const struct queue_rule *rule, const struct failure *trouble)
{
    (void)trouble;
    struct settings *s = context;
    struct queue_settings *queues = &s->queues;
    queues->rules = arena_grow(&s->arena, queues->rules, queues->rule_count, sizeof *rule);
    queues->rules[queues->rule_count++] = *rule;
}

const struct settings *stored_queue_settings_apply(json_t *entries, const struct settings *settings)
{
    struct settings *s = settings_derive(settings);
    s->queues.rules = NULL;
    s->queues.rule_count = 0;
    visit_rules(entries, settings, NULL, &s->arena, add_rule, s);
    if (s->queues.rule_count == 0) {
        settings_release(s);
        return settings_retain(settings);
    }
    for (size_t i = 0; i < settings->queues.rule_count; i++) {
        add_rule(s, &settings->queues.rules[i], NULL);
    }
    return s;
}

static void add_warning(void *warnings, const struct queue_rule *rule,
                        const struct failure *trouble)
{
    if (trouble != NULL) {
        field_append_format(warnings, "what `queue set` stored for group %s%s%s has no effect: %s",
                            rule->group, rule->topic != NULL ? " on " : "",
                            rule->topic != NULL ? rule->topic : "", trouble->cause);
    }
}

void stored_queue_settings_warn(json_t *entries, const struct settings *settings, json_t *warnings)
{
    struct arena arena = {0};
    visit_rules(entries, settings, NULL, &arena, add_warning, warnings);
    arena_fini(&arena);
}

static json_t *source_of(const struct queue_rule *rule, size_t index, const json_t *of_group,
                         const json_t *of_topic)
{
    const json_t *stored = json_object_get(of_topic, queue_setting_name(index));
    const char *source = stored != NULL ? "topic" : "group";
    stored = stored != NULL ? stored : json_object_get(of_group, queue_setting_name(index));
    if (stored != NULL) {
        return json_pack("{s:s,s:s,s:s}", "source", source, "operator",
                         field_text(stored, "operator"), "time", field_text(stored, "time"));
    }
    uint32_t bit = UINT32_C(1) << index;
    return json_pack("{s:s}", "source",
                     (rule->sources.rule & bit) != 0       ? "queues"
                     : (rule->sources.defaults & bit) != 0 ? "queue_defaults"
                                                           : "default");
}

json_t *stored_queue_settings_show(json_t *entries, const struct settings *settings,
                                   const char *group, const char *topic)
{
    struct arena arena = {0};
    struct queue_rule rule;
    struct failure failure;
    bool ok =
        make_rule(entries, settings, (struct queue_name){group, topic}, &arena, &rule, &failure);
    const json_t *of_group = ok ? find_entry(entries, group, NULL) : NULL;
    const json_t *of_topic = ok && topic != NULL ? find_entry(entries, group, topic) : NULL;
    rule.sources.defaults = settings->queues.defaults.sources.defaults;
    json_t *rows = json_array();
    for (size_t i = 0; queue_setting_name(i) != NULL; i++) {
        json_t *row = json_pack("{s:s,s:s}", "name", queue_setting_name(i), "value",
                                queue_setting_format(&rule, i, &arena));
        json_object_update_new(row, source_of(&rule, i, of_group, of_topic));
        json_array_append_new(rows, row);
    }
    json_t *warnings = json_array();
    add_warning(warnings, &rule, ok ? NULL : &failure);
    arena_fini(&arena);
    return json_pack("{s:o,s:o,s:o,s:o}", "group", json_text(slice_of(group)), "topic",
                     json_text(slice_of(topic)), "settings", rows, "warnings", warnings);
}

/* Returns the entry as it is to be, or NULL. */
static json_t *change_entry(const json_t *old, struct command *command)
{
    json_t *entry = old != NULL ? json_copy((json_t *)old) : json_object();
    char now[CLOCK_TEXT_SIZE];
    const char *setting = NULL;
    json_t *value = NULL;
    bool ok = true;
    json_object_foreach(json_object_get(command->request, "settings"), setting, value)
    {
        if (json_is_string(value)) {
            json_object_set_new(entry, setting,
                                json_pack("{s:O,s:s,s:s}", "value", value, "operator",
                                          command->operator_name, "time",
                                          clock_format(clock_unix_ms(), now)));
        } else if (!json_is_null(value)) {
            ok = failure_set(&command->failure, "%.80s: give its value as text, or null", setting);
        } else if (json_object_del(entry, setting) != 0) {
            ok = failure_set(&command->failure, "\"%.80s\" has no stored value here to remove",
                             setting);
        }
    }
    if (!ok) {
        json_decref(entry);
    }
    return ok ? entry : NULL;
}

static void keep_trouble(void *failure, const struct queue_rule *rule,
                         const struct failure *trouble)
{
    (void)rule;
    if (trouble != NULL) {
        *(struct failure *)failure = *trouble;
    }
}

json_t *stored_queue_settings_select(json_t *entries)
{
    json_t *selected = json_object();
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(entries, name, entry)
    {
        if (slice_starts_with(slice_of(name), slice_of(ENTRY_PREFIX))) {
            json_object_set(selected, name, entry);
        }
    }
    return selected;
}

json_t *stored_queue_settings_edit(json_t *entries, const struct settings *settings,
                                   struct command *command)
{
    const char *group = field_text(command->request, "group");
    const char *topic = json_string_value(json_object_get(command->request, "topic"));
    if (group[0] == '\0' || strlen(group) > GROUP_BYTES_MAX) {
        return command_refuse(command, COMMAND_INVALID, "\"group\" must have 1 to %d bytes",
                              GROUP_BYTES_MAX);
    }
    const char *suffix = settings->queues.lane_suffix;
    if (topic != NULL && (!topic_name_is_valid(slice_of(topic)) ||
                          (suffix != NULL && slice_ends_with(slice_of(topic), slice_of(suffix))))) {
        return command_refuse(command, COMMAND_INVALID, "\"%.80s\" is not a real topic's name",
                              topic);
    }
    if (json_object_size(json_object_get(command->request, "settings")) == 0) {
        return command_refuse(command, COMMAND_INVALID, "\"settings\" names none");
    }
    json_t *entry = change_entry(find_entry(entries, group, topic), command);
    if (entry == NULL) {
        return command_fail(command, COMMAND_INVALID);
    }
    struct arena arena = {0};
    const char *name =
        arena_format(&arena, ENTRY_PREFIX "%s/%s", topic != NULL ? topic : "", group);
    json_object_set_new(entries, name, entry);
    if (json_object_size(entry) == 0) {
        json_object_del(entries, name);
    }
    struct failure trouble = {""};
    visit_rules(entries, settings, group, &arena, keep_trouble, &trouble);
    arena_fini(&arena);
    if (trouble.cause[0] != '\0') {
        return command_refuse(command, COMMAND_INVALID, "%s", trouble.cause);
    }
    json_t *all = stored_queue_settings_select(entries);
    size_t count = json_object_size(all);
    json_decref(all);
    if (count > QUEUE_COUNT_MAX) {
        return command_refuse(command, COMMAND_CONFLICT,
                              "%d queues have stored settings, which is the limit",
                              QUEUE_COUNT_MAX);
    }
    return stored_queue_settings_show(entries, settings, group, topic);
}
