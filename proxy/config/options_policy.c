/* The rows of the `policy:` section. */
#include "policy/action.h"
#include "proxy/config/option.h"

#define RULE(member) OPTION_FIELD(struct policy_rule, member)
#define RULE_ARRAY(member, count) OPTION_ARRAY(struct policy_rule, member, count)

enum {
    REPLICAS_MAX = INT16_MAX
};

static bool parse_mode(const char *text, void *field, struct arena *arena, struct failure *failure)
{
    (void)arena;
    enum policy_mode *mode = field;
    *mode = strcmp(text, "observe") == 0 ? MODE_OBSERVE : MODE_ENFORCE;
    return *mode == MODE_OBSERVE || strcmp(text, "enforce") == 0 ||
           failure_set(failure, "\"%s\" is not enforce or observe", text);
}

/* A pattern that no topic's name can match would silently protect nothing. */
static bool parse_topic_glob(const char *text, void *field, struct arena *arena,
                             struct failure *failure)
{
    (void)arena;
    size_t legal =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-*?");
    *(const char **)field = text;
    return text[legal] == '\0' ||
           failure_set(failure,
                       "\"%s\" can match no topic: a pattern has letters, digits, '.', '_', '-' "
                       "and the wildcards * and ?, and is not a regular expression",
                       text);
}

/* Kafka's ACLs put "User:" before the names that clients log in with. */
bool option_parse_principal(const char *text, void *field, struct arena *arena,
                            struct failure *failure)
{
    (void)arena;
    (void)failure;
    struct slice type = slice_of("User:");
    *(const char **)field = slice_starts_with(slice_of(text), type) ? text + type.size : text;
    return true;
}

static const struct option rule_rows[] = {
    {"topics", OPTION_VALUES, RULE_ARRAY(topics.globs, topics.count), .parse = parse_topic_glob,
     .form = "GLOB,...",
     .help = "The topics that the rule is for. * stands for any text and ? for one character."},
    {"groups", OPTION_VALUES, RULE_ARRAY(groups.globs, groups.count), .form = "GLOB,...",
     .help =
         "The groups that the rule is for. With neither these nor topics, it is for everything."},
    {"principal", OPTION_VALUES, RULE_ARRAY(principals.globs, principals.count),
     .parse = option_parse_principal, .keeps_commas = true, .form = "GLOB,...",
     .help = "The clients that the rule is for, by SASL name or certificate subject."},
    {"mode", OPTION_CUSTOM, RULE(mode), .parse = parse_mode, .form = "enforce | observe",
     .help = "In place of policy.mode."},
    {"acks", OPTION_CHOICE, RULE(acks), .choices = OPTION_WORDS("force", "reject", "keep"),
     .fallback = "force", .help = "What becomes of a write with acks 0 or 1."},
    {"allow", OPTION_CHOICES, RULE(allow), .choices = action_names,
     .help = "Actions that pass unrecorded. Floors still bind."},
    {"audit", OPTION_CHOICES, RULE(audit), .choices = action_names,
     .help = "Actions that pass and are recorded."},
    {"refuse", OPTION_CHOICES, RULE(refuse), .choices = action_names,
     .help = "Actions that need an approval."},
    {"min_replicas", OPTION_NUMBER, RULE(min_replicas), .min = 1, .max = REPLICAS_MAX,
     .help = "The fewest replicas that a new or reassigned partition may have."},
    {"min_in_sync", OPTION_NUMBER, RULE(min_in_sync), .min = 1, .max = REPLICAS_MAX,
     .help = "The lowest min.insync.replicas that a topic may be given."},
    {"min_retention", OPTION_DURATION, RULE(min_retention_ms),
     .help = "The shortest retention that a topic may be given."},
    {"max_queues", OPTION_NUMBER, RULE(max_queues), .min = 1, .max = QUEUE_COUNT_MAX,
     .help = "How many queues one principal may have begun. Declared ones do not count."},
    {"only_declared_queues", OPTION_BOOL, RULE(only_declared_queues), .fallback = "false",
     .help = "Lets a worker begin only a queue that `queues` or `holdfast queue set` names."},
    {"recovery_time", OPTION_DURATION, RULE(recovery_time_ms), .none = "off",
     .help = "In place of policy.recovery_time."},
    {"refuse_writes_below_floor", OPTION_BOOL, RULE(refuse_writes_below_floor), .fallback = "false",
     .help = "Refuses writes, retriably, to a partition that has fewer replicas than min_replicas "
             "or fewer in sync than min_in_sync."},
};

static void check_rule(void *target, struct option_scope *scope)
{
    struct policy_rule *rule = target;
    rule->has_recovery_time = option_given(scope, "recovery_time");

    uint32_t twice = (rule->allow & rule->audit) | ((rule->allow | rule->audit) & rule->refuse);
    if (twice != 0) {
        option_error(scope, "", "%s is under more than one of allow, audit and refuse",
                     action_name((enum action)__builtin_ctz(twice)));
    }
    if (rule->refuse_writes_below_floor && rule->min_replicas == 0 && rule->min_in_sync == 0) {
        option_error(scope, "refuse_writes_below_floor", "needs min_replicas or min_in_sync");
    }

    /* Read as "no condition", an empty list would widen the rule to everything. */
    const char *const names[] = {"topics", "groups", "principal"};
    const size_t counts[] = {rule->topics.count, rule->groups.count, rule->principals.count};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (option_given(scope, names[i]) && counts[i] == 0) {
            option_error(scope, names[i], "is empty; leave it out for a rule that binds all");
        }
    }
}

static const struct option_table rule = {rule_rows, COUNT_OF(rule_rows), check_rule};

static const struct option rows[] = {
    {"policy.mode", OPTION_CUSTOM, OPTION_FIELD(struct policy_settings, mode), .parse = parse_mode,
     .form = "enforce | observe", .fallback = "enforce",
     .help = "With observe, holdfast changes nothing and records what it would have done."},
    {"policy.approvers", OPTION_NUMBER, OPTION_FIELD(struct policy_settings, approvers),
     .fallback = "1", .min = 1, .max = 2,
     .help = "How many different tokens an approval or an override needs."},
    {"policy.recovery_time", OPTION_DURATION,
     OPTION_FIELD(struct policy_settings, recovery_time_ms), .none = "off", .fallback = "off",
     .help = "How long recovery from a disaster takes. Retention must outlast it."},
    {"policy.transient_topics", OPTION_VALUES,
     OPTION_ARRAY(struct policy_settings, transient_topics.globs, transient_topics.count),
     .parse = parse_topic_glob, .form = "GLOB,...",
     .help = "Topics that may be purged, deleted and re-created. Without it, the repartition and "
             "foreign-key-join topics of Kafka Streams."},
    {"policy.rules", OPTION_LIST, OPTION_ARRAY(struct policy_settings, rules, rule_count),
     .table = &rule, .help = "The first match wins. What it does not name keeps its default."},
};

static void check_policy(void *target, struct option_scope *scope)
{
    struct glob_list *transient = &((struct policy_settings *)target)->transient_topics;
    if (!option_given(scope, "policy.transient_topics")) {
        transient->globs = NULL;
    } else if (transient->count == 0) {
        transient->globs = arena_array(option_arena(scope), 1, sizeof *transient->globs);
    }
}

const struct option_table policy_options = {rows, COUNT_OF(rows), check_policy};
