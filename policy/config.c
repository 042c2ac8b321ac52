/*
 * The broker reads more than this does: digits of any script, hexadecimal floats, "falſe". What is
 * read here means the same to both, and the rest is refused.
 */
#include "policy/config.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "policy/setting_table.h"

static const char *const flag_words[] = {"false", "true"};
static const char *const timestamp_words[] = {"CreateTime", "LogAppendTime"};
static const char *const cleanup_words[] = {"", "delete", "compact", "compact,delete"};

void config_set(struct config *c, enum setting s, int64_t value)
{
    c->present |= setting_bit(s);
    c->unknown &= ~setting_bit(s);
    c->values[s] = value;
}

void config_set_unknown(struct config *c, enum setting s)
{
    c->present &= ~setting_bit(s);
    c->unknown |= setting_bit(s);
}

void config_copy(struct config *to, const struct config *from, enum setting s)
{
    uint64_t bit = setting_bit(s);
    to->present = (to->present & ~bit) | (from->present & bit);
    to->unknown = (to->unknown & ~bit) | (from->unknown & bit);
    to->values[s] = from->values[s];
}

int64_t config_get(const struct config *c, enum setting s)
{
    return config_has(c, s) ? c->values[s] : setting_row(s)->built_in;
}

bool config_equal(const struct config *a, const struct config *b)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (config_get(a, s) != config_get(b, s)) {
            return false;
        }
    }
    return a->present == b->present && a->unknown == b->unknown;
}

bool config_expires(const struct config *c)
{
    return (config_get(c, SETTING_CLEANUP_POLICY) & CLEANUP_DELETE) != 0;
}

bool config_compacts(const struct config *c)
{
    return (config_get(c, SETTING_CLEANUP_POLICY) & CLEANUP_COMPACT) != 0;
}

static bool parse_integer(struct slice text, enum negative_means negative, int64_t *value)
{
    if (text.size > 1 && text.data[0] == '+' && text.data[1] != '-') {
        text = slice_skip(text, 1);
    }
    if (!slice_to_int64(text, value)) {
        return false;
    }
    if ((negative == NEGATIVE_UNLIMITED && *value < 0) ||
        (negative == MINUS_ONE_UNLIMITED && *value == -1)) {
        *value = CONFIG_UNLIMITED;
    }
    return true;
}

static bool parse_flag(struct slice text, int64_t *value)
{
    for (*value = 0; *value < (int64_t)COUNT_OF(flag_words); (*value)++) {
        const char *word = flag_words[*value];
        if (text.size == strlen(word) &&
            strncasecmp((const char *)text.data, word, text.size) == 0) {
            return true;
        }
    }
    return false;
}

static bool parse_ratio(struct slice text, int64_t *value)
{
    char copy[64] = {0};
    if (text.size == 0 || text.size >= sizeof copy) {
        return false;
    }
    memcpy(copy, text.data, text.size);
    char *end = NULL;
    double ratio = strtod(copy, &end);
    if (strspn(copy, "0123456789.eE+-") != text.size || *end != '\0' || ratio < 0 || ratio > 1) {
        return false;
    }
    *value = llround(ratio * RATIO_ONE);
    return true;
}

static bool parse_cleanup(struct slice text, int64_t *value)
{
    *value = 0;
    if (slice_is(text, "none")) { /* Redpanda's word for an empty list */
        return true;
    }
    for (struct slice rest = text; text.size > 0 && rest.data != NULL;) {
        struct slice word = slice_trim(slice_split(&rest, ','));
        if (slice_is(word, cleanup_words[CLEANUP_DELETE])) {
            *value |= CLEANUP_DELETE;
        } else if (slice_is(word, cleanup_words[CLEANUP_COMPACT])) {
            *value |= CLEANUP_COMPACT;
        } else {
            return false;
        }
    }
    return true;
}

bool setting_parse(enum setting s, struct slice text, int64_t *value)
{
    if (text.data == NULL) {
        return false;
    }
    text = slice_trim(text);
    /* Redpanda reports its switch for the whole cluster, and "no limit" as an unsigned -1. */
    if (s == SETTING_WRITE_CACHING && slice_is(text, "disabled")) {
        *value = false;
        return true;
    }
    if (setting_row(s)->type == TYPE_BYTES && slice_is(text, "18446744073709551615")) {
        *value = CONFIG_UNLIMITED;
        return true;
    }
    switch (setting_row(s)->type) {
    case TYPE_FLAG:
        return parse_flag(text, value);
    case TYPE_RATIO:
        return parse_ratio(text, value);
    case TYPE_CLEANUP:
        return parse_cleanup(text, value);
    case TYPE_TIMESTAMP:
        *value = slice_is(text, timestamp_words[TIMESTAMP_LOG_APPEND_TIME]);
        return slice_is(text, timestamp_words[*value]);
    default:
        return parse_integer(text, setting_row(s)->negative, value);
    }
}

const char *setting_format(enum setting s, int64_t value, char text[SETTING_TEXT_SIZE])
{
    const struct setting_row *row = setting_row(s);
    bool has_minus_one =
        row->negative == NEGATIVE_UNLIMITED || row->negative == MINUS_ONE_UNLIMITED;
    switch (row->type) {
    case TYPE_FLAG:
        (void)snprintf(text, SETTING_TEXT_SIZE, "%s", flag_words[value != 0]);
        break;
    case TYPE_TIMESTAMP:
        (void)snprintf(text, SETTING_TEXT_SIZE, "%s", timestamp_words[value != 0]);
        break;
    case TYPE_CLEANUP:
        (void)snprintf(text, SETTING_TEXT_SIZE, "%s",
                       cleanup_words[value & (CLEANUP_DELETE | CLEANUP_COMPACT)]);
        break;
    case TYPE_RATIO:
        (void)snprintf(text, SETTING_TEXT_SIZE, "%.9g", (double)value / RATIO_ONE);
        break;
    default:
        (void)snprintf(text, SETTING_TEXT_SIZE, "%" PRId64,
                       value == CONFIG_UNLIMITED && has_minus_one ? -1 : value);
    }
    return text;
}

bool config_read_topic_entry(struct config *c, struct slice key, struct slice value)
{
    enum setting s = 0;
    int64_t number = 0;
    if (value.data == NULL || !setting_find(key, &s)) {
        return true;
    }
    if (!setting_parse(s, value, &number)) {
        return false;
    }
    config_set(c, s, number);
    return true;
}

bool config_read_broker_entry(struct config *c, struct slice key, struct slice value)
{
    enum setting s = 0;
    int64_t unit_ms = 1;
    int64_t number = 0;
    if (value.data == NULL || !setting_find_on_broker(key, &s, &unit_ms) || config_has(c, s)) {
        return true;
    }
    if (!setting_parse(s, value, &number) ||
        (number != CONFIG_UNLIMITED && __builtin_mul_overflow(number, unit_ms, &number))) {
        return false;
    }
    config_set(c, s, number);
    return true;
}
