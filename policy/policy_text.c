#include "policy/policy_text.h"

#include "base/shell.h"
#include "base/units.h"
#include "policy/action.h"

static void write_globs(struct buffer *out, const char *label, struct glob_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        buffer_format(out, "%s", i == 0 ? label : ",");
        shell_quote(out, list.globs[i]);
    }
}

static void write_actions(struct buffer *out, const char *label, uint32_t actions)
{
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        if ((actions & action_bit(action)) != 0) {
            buffer_format(out, "%s%s", label, action_name(action));
            label = ",";
        }
    }
}

static void write_number(struct buffer *out, const char *label, uint64_t number)
{
    if (number > 0) {
        buffer_format(out, "%s%llu", label, (unsigned long long)number);
    }
}

static void write_duration(struct buffer *out, const char *label, uint64_t ms)
{
    char text[UNITS_TEXT_SIZE];
    buffer_format(out, "%s%s", label, ms > 0 ? units_format_duration(ms, text) : "off");
}

static void write_rule(struct buffer *out, const struct policy_rule *rule)
{
    static const char *const modes[] = {"", " mode=enforce", " mode=observe"};
    static const char *const acks[] = {"", " acks=reject", " acks=keep"};
    write_globs(out, " topics=", rule->topics);
    write_globs(out, " groups=", rule->groups);
    write_globs(out, " principal=", rule->principals);
    buffer_format(out, "%s%s", modes[rule->mode], acks[rule->acks]);
    write_actions(out, " allow=", rule->allow);
    write_actions(out, " audit=", rule->audit);
    write_actions(out, " refuse=", rule->refuse);
    write_number(out, " min_replicas=", rule->min_replicas);
    write_number(out, " min_in_sync=", rule->min_in_sync);
    if (rule->min_retention_ms > 0) {
        write_duration(out, " min_retention=", rule->min_retention_ms);
    }
    if (rule->has_recovery_time) {
        write_duration(out, " recovery_time=", rule->recovery_time_ms);
    }
    write_number(out, " max_queues=", rule->max_queues);
    buffer_format(out, "%s%s", rule->only_declared_queues ? " only_declared_queues" : "",
                  rule->refuse_writes_below_floor ? " refuse_writes_below_floor" : "");
}

void policy_text_write(const struct policy_settings *policy, struct buffer *out)
{
    buffer_format(out, "mode=%s\napprovers=%d\n",
                  policy->mode == MODE_OBSERVE ? "observe" : "enforce",
                  policy->approvers > 1 ? 2 : 1);
    write_duration(out, "recovery_time=", policy->recovery_time_ms);
    if (policy->transient_topics.globs != NULL) {
        buffer_format(out, "\ntransient_topics=");
        write_globs(out, "", policy->transient_topics);
    }
    for (size_t i = 0; i < policy->rule_count; i++) {
        buffer_format(out, "\nrule %zu:", i + 1);
        write_rule(out, &policy->rules[i]);
    }
}
