#include "shadow/queue/control_headers.h"

#include "base/settings.h"

#define PREFIX "holdfast-"
#define BARE_TIME_AHEAD_MAX_MS (INT64_C(7305) * 24 * 60 * 60 * 1000) /* 20 years */

enum control_header {
    CONTROL_DELIVER_AT,
    CONTROL_EXPIRES_AT,
    CONTROL_PRIORITY,
    CONTROL_ID,
    CONTROL_DELIVERIES,   /* the front ends add this to a delivery */
    CONTROL_ORIGIN_TOPIC, /* a dead letter has this and the next */
    CONTROL_CAUSE,
    CONTROL_COUNT,
};

static inline bool name_starts_with(struct slice name, struct slice start)
{
    if (slice_starts_with(name, start)) {
        return true;
    }
    for (size_t i = 0; i < start.size && i < name.size; i++) {
        int byte = name.data[i];
        byte = byte == '_' ? '-' : byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte;
        if (byte != start.data[i]) {
            return false;
        }
    }
    return name.size >= start.size;
}

/* Leaves NULL for those that the record lacks. Returns whether it has any. */
static bool find_headers(const struct record *record,
                         const struct record_header *found[CONTROL_COUNT])
{
    const struct slice names[CONTROL_COUNT] = {
        [CONTROL_DELIVER_AT] = slice_of("deliver-at"),
        [CONTROL_EXPIRES_AT] = slice_of("expires-at"),
        [CONTROL_PRIORITY] = slice_of("priority"),
        [CONTROL_ID] = slice_of("id"),
        [CONTROL_DELIVERIES] = slice_of("deliveries"),
        [CONTROL_ORIGIN_TOPIC] = slice_of("origin-topic"),
        [CONTROL_CAUSE] = slice_of("cause"),
    };
    bool has_any = false;
    for (size_t i = 0; i < record->header_count; i++) {
        if (!name_starts_with(record->headers[i].name, slice_of(PREFIX))) {
            continue;
        }
        struct slice name = slice_skip(record->headers[i].name, strlen(PREFIX));
        for (size_t which = 0; which < CONTROL_COUNT; which++) {
            if (name.size == names[which].size && name_starts_with(name, names[which])) {
                found[which] = &record->headers[i];
                has_any = true;
                break;
            }
        }
    }
    return has_any;
}

bool control_headers_has_id(const struct record *record)
{
    const struct record_header *found[CONTROL_COUNT] = {0};
    return find_headers(record, found) && found[CONTROL_ID] != NULL;
}

static int64_t after_timestamp(const struct record *record, uint64_t ms, int64_t otherwise)
{
    if (ms == 0 || record->timestamp_ms <= 0) {
        return otherwise;
    }
    uint64_t sum = (uint64_t)record->timestamp_ms + ms;
    return sum < CONTROL_HEADERS_TIME_MAX ? (int64_t)sum : CONTROL_HEADERS_TIME_MAX;
}

static void note_malformed(struct control_headers *controls, enum queue_cause cause)
{
    controls->malformed++;
    controls->cause = controls->cause != QUEUE_CAUSE_NONE ? controls->cause : cause;
}

/* As a time or as a duration, 0 means at once. As an expiry it may as well mean never.
 * A bare number that is decades ahead is more likely a duration, or the digits of a date. */
static bool read_deliver_at(struct slice text, int64_t now_unix_ms, int64_t *unix_ms)
{
    uint64_t zero = 0;
    if (header_value_integer(text, 0, &zero)) {
        *unix_ms = 0;
        return true;
    }
    int64_t time_ms = 0;
    if (!header_value_time(text, &time_ms) ||
        (time_ms - now_unix_ms > BARE_TIME_AHEAD_MAX_MS && header_value_is_number(text))) {
        return false;
    }
    *unix_ms = time_ms;
    return true;
}

/* `controls` starts with the times that the queue's rule gives. */
static void read_headers(const struct record_header *const found[CONTROL_COUNT],
                         int64_t now_unix_ms, struct control_headers *controls)
{
    const struct record_header *header = found[CONTROL_DELIVER_AT];
    if (header != NULL && !read_deliver_at(header->value, now_unix_ms, &controls->deliver_at_ms)) {
        note_malformed(controls, QUEUE_CAUSE_MALFORMED_DELIVER_AT);
    }
    int64_t expires_at_ms = INT64_MAX;
    header = found[CONTROL_EXPIRES_AT];
    if (header != NULL && !header_value_time(header->value, &expires_at_ms)) {
        note_malformed(controls, QUEUE_CAUSE_MALFORMED_EXPIRES_AT);
    }
    if (expires_at_ms < controls->expires_at_ms) {
        controls->expires_at_ms = expires_at_ms;
    }
    uint64_t priority = 0;
    header = found[CONTROL_PRIORITY];
    if (header != NULL && !header_value_integer(header->value, PRIORITY_LEVELS - 1, &priority)) {
        note_malformed(controls, QUEUE_CAUSE_MALFORMED_PRIORITY);
    }
    controls->priority = (uint8_t)priority;

    header = found[CONTROL_ID];
    bool is_copy = found[CONTROL_DELIVERIES] != NULL || found[CONTROL_CAUSE] != NULL;
    if (header != NULL && !is_copy) {
        controls->id = header->value;
        controls->malformed += header->value.size == 0; /* an empty id can only mean no id */
    }
}

/* A dead letter that someone has published again, from a lane or to its own topic, is a job once
 * more. */
static bool is_dead_letter(const struct record_header *const found[CONTROL_COUNT],
                           const struct queue_rule *rule)
{
    const struct record_header *origin = found[CONTROL_ORIGIN_TOPIC];
    const struct record_header *deliveries = found[CONTROL_DELIVERIES];
    return origin != NULL && found[CONTROL_CAUSE] != NULL &&
           !slice_is(origin->value, rule->topic) && (deliveries == NULL || deliveries < origin);
}

struct control_headers control_headers_read(const struct record *record,
                                            const struct queue_rule *rule, int64_t unix_ms)
{
    struct control_headers controls = {
        .deliver_at_ms = after_timestamp(record, rule->delay_ms, 0),
        .expires_at_ms = after_timestamp(record, rule->expire_after_ms, INT64_MAX),
    };
    const struct record_header *found[CONTROL_COUNT] = {0};
    if (record->header_count > 0 && find_headers(record, found) && !is_dead_letter(found, rule)) {
        read_headers(found, unix_ms > record->timestamp_ms ? unix_ms : record->timestamp_ms,
                     &controls);
    }
    return controls;
}

/* `*` stands for any bytes. Keys and headers may hold NUL, which rules out fnmatch. */
static bool fits(const char *pattern, struct slice text)
{
    struct slice rest = slice_of(pattern);
    struct slice piece = slice_split(&rest, '*');
    if (text.data == NULL || !slice_starts_with(text, piece)) {
        return false;
    }
    text = slice_skip(text, piece.size);
    while (rest.data != NULL) {
        piece = slice_split(&rest, '*');
        if (rest.data == NULL) {
            return slice_ends_with(text, piece);
        }
        const uint8_t *found = memmem(text.data, text.size, piece.data, piece.size);
        if (found == NULL) {
            return false;
        }
        text = slice_skip(text, (size_t)(found - text.data) + piece.size);
    }
    return text.size == 0;
}

bool control_headers_matches(const struct record *record, const struct queue_rule *rule)
{
    for (size_t i = 0; i < rule->match_header_count; i++) {
        const struct record_header *header = record_header(record, rule->match_headers[i].name);
        if (header == NULL || !fits(rule->match_headers[i].value, header->value)) {
            return false;
        }
    }
    return rule->match_key == NULL || fits(rule->match_key, record->key);
}
