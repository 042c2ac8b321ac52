#include "proxy/config/queue_setting.h"

#include "base/clock.h"
#include "base/format.h"
#include "base/topic_name.h"
#include "base/units.h"
#include "proxy/config/suggest.h"
#include "proxy/config/value.h"

const char *queue_setting_name(size_t index)
{
    return index < queue_behaviour_options.count ? queue_behaviour_options.rows[index].name : NULL;
}

bool queue_setting_parse(struct queue_rule *rule, const char *name, const char *text,
                         struct arena *arena, struct failure *failure)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < queue_behaviour_options.count; i++) {
        const struct option *row = &queue_behaviour_options.rows[i];
        char *field = (char *)rule + row->offset;
        if (strcmp(row->name, name) != 0) {
            suggest_consider(&suggestion, row->name);
        } else if (row->none != NULL && strcmp(row->none, text) == 0) {
            memset(field, 0, row->size);
            return true;
        } else {
            return value_parse(row, text, field, arena, failure) ||
                   failure_wrap(failure, "%s", name);
        }
    }
    return failure_set(failure, "\"%.80s\" is not a setting of queue_defaults%s", name,
                       suggest_text(&suggestion, ""));
}

static const char *format_start(struct queue_start start, struct arena *arena)
{
    switch (start.kind) {
    case QUEUE_START_EARLIEST:
        return "earliest";
    case QUEUE_START_LATEST:
        return "latest";
    case QUEUE_START_TIME:
        return clock_format(start.unix_ms, arena_array(arena, CLOCK_TEXT_SIZE, 1));
    case QUEUE_START_AGO:
        return units_format_duration(start.ago_ms, arena_array(arena, UNITS_TEXT_SIZE, 1));
    default:
        return "";
    }
}

const char *queue_setting_format(const struct queue_rule *rule, size_t index, struct arena *arena)
{
    static const struct queue_rule zero;
    const struct option *row = &queue_behaviour_options.rows[index];
    const char *field = (const char *)rule + row->offset;
    if (row->none != NULL && memcmp(field, (const char *)&zero + row->offset, row->size) == 0) {
        return row->none;
    }
    if (field == (const char *)&rule->start) {
        return format_start(rule->start, arena);
    }
    if (field == (const char *)&rule->rate_limit) {
        return units_format_rate(rule->rate_limit.records, rule->rate_limit.period_ms,
                                 arena_array(arena, UNITS_TEXT_SIZE, 1));
    }
    if (row->type == OPTION_TEXT) {
        const char *text = *(const char *const *)field;
        return text != NULL ? text : "";
    }
    return row->type == OPTION_CHOICE ? row->choices[*(const uint32_t *)field]
                                      : value_format(row, "", field, arena);
}

bool queue_rule_check(const struct queue_rule *rule, const char **name, struct failure *failure)
{
    const char *dead_letters = rule->dead_letter_topic;
    if (rule->backoff_max_ms < rule->backoff_first_ms) {
        *name = "backoff.first";
        return failure_set(failure, "must not be longer than backoff.max");
    }
    if (rule->expire_after_ms > 0 && rule->expire_after_ms <= rule->delay_ms) {
        *name = "expire_after";
        return failure_set(failure, "must be longer than delay, or every record expires");
    }
    *name = "dead_letter_topic";
    return dead_letters == NULL || topic_name_is_valid(slice_of(dead_letters)) ||
           failure_set(failure,
                       "must be a topic's name: up to 249 letters, digits, '.', '_' and '-'");
}
