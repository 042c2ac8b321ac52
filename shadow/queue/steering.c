#include "shadow/queue/steering.h"

#include "base/settings.h"

/* A smaller number is a time before 1974, or more likely one in seconds. As an expiry it would
 * discard the record at once. */
#define PLAUSIBLE_MS_MIN INT64_C(100000000000)

/* Its first error sticks. */
struct scan {
    struct slice rest;
    bool is_bad;
};

static bool take(struct scan *s, const char *choices)
{
    bool found = s->rest.size > 0 && slice_contains(slice_of(choices), s->rest.data[0]);
    s->rest = slice_skip(s->rest, found);
    return found;
}

/* Reads one of the bytes in `before`, unless that is empty, and then a number of fixed width. */
static int64_t field(struct scan *s, const char *before, int digits, int64_t least, int64_t most)
{
    s->is_bad |= before[0] != '\0' && !take(s, before);
    int64_t number = 0;
    while (digits-- > 0 && !s->is_bad) {
        const uint8_t *digit = s->rest.data;
        s->is_bad = !take(s, "0123456789");
        number = s->is_bad ? 0 : 10 * number + (*digit - '0');
    }
    s->is_bad |= number < least || number > most;
    return s->is_bad ? least : number;
}

static int64_t read_date_in_days(struct scan *s)
{
    int64_t year = field(s, "", 4, 1970, 9999);
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int lengths[] = {31, 28 + is_leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    int64_t month = field(s, "-", 2, 1, 12);
    int64_t days = field(s, "-", 2, 1, lengths[month - 1]) - 1;
    for (int64_t earlier = 1; earlier < month; earlier++) {
        days += lengths[earlier - 1];
    }
    int64_t leap_days = (year - 1969) / 4 - (year - 1901) / 100 + (year - 1601) / 400;
    return days + 365 * (year - 1970) + leap_days;
}

static int64_t read_fraction_in_ms(struct scan *s)
{
    if (!take(s, ".")) {
        return 0;
    }
    int64_t ms = 100 * field(s, "", 1, 0, 9);
    bool has_more = false;
    for (int64_t weight = 10;; weight /= 10) {
        const uint8_t *digit = s->rest.data;
        if (!take(s, "0123456789")) {
            return ms + has_more;
        }
        ms += weight * (*digit - '0');
        has_more |= weight == 0 && *digit != '0';
    }
}

static int64_t read_zone_in_minutes(struct scan *s)
{
    if (take(s, "Zz")) {
        return 0;
    }
    int64_t sign = slice_starts_with(s->rest, slice_of("-")) ? -1 : 1;
    int64_t hours = field(s, "+-", 2, 0, 23);
    return sign * (60 * hours + field(s, ":", 2, 0, 59));
}

bool steering_parse_time(struct slice text, int64_t *unix_ms)
{
    int64_t ms = 0;
    if (slice_to_int64(text, &ms)) {
        if (ms < PLAUSIBLE_MS_MIN || ms > STEERING_TIME_MAX) {
            return false;
        }
        *unix_ms = ms;
        return true;
    }
    struct scan s = {.rest = text};
    int64_t minutes = 24 * 60 * read_date_in_days(&s);
    minutes += 60 * field(&s, "Tt ", 2, 0, 23);
    minutes += field(&s, ":", 2, 0, 59);
    ms = 1000 * field(&s, ":", 2, 0, 60);
    ms += read_fraction_in_ms(&s);
    ms += 60000 * (minutes - read_zone_in_minutes(&s));
    if (s.is_bad || s.rest.size > 0 || ms < 0 || ms > STEERING_TIME_MAX) {
        return false;
    }
    *unix_ms = ms;
    return true;
}

static void read_time(const struct record *record, const char *name, int64_t *unix_ms,
                      struct steering *steering)
{
    const struct record_header *header = record_header(record, name);
    steering->malformed += header != NULL && !steering_parse_time(header->value, unix_ms);
}

static int64_t after_timestamp(const struct record *record, uint64_t ms, int64_t otherwise)
{
    if (ms == 0 || record->timestamp_ms <= 0) {
        return otherwise;
    }
    uint64_t sum = (uint64_t)record->timestamp_ms + ms;
    return sum < STEERING_TIME_MAX ? (int64_t)sum : STEERING_TIME_MAX;
}

/* The times are those of the queue's rule. */
static struct steering read_headers(const struct record *record, int64_t deliver_at_ms,
                                    int64_t expires_at_ms)
{
    struct steering steering = {.deliver_at_ms = deliver_at_ms, .expires_at_ms = INT64_MAX};
    read_time(record, "holdfast-deliver-at", &steering.deliver_at_ms, &steering);
    read_time(record, "holdfast-expires-at", &steering.expires_at_ms, &steering);
    if (expires_at_ms < steering.expires_at_ms) {
        steering.expires_at_ms = expires_at_ms;
    }

    const struct record_header *header = record_header(record, "holdfast-priority");
    if (header != NULL) {
        int64_t level = 0;
        bool is_good =
            slice_to_int64(header->value, &level) && level >= 0 && level < PRIORITY_LEVELS;
        steering.priority = is_good ? (uint8_t)level : 0;
        steering.malformed += !is_good;
    }
    header = record_header(record, "holdfast-id");
    if (header != NULL) {
        steering.id = header->value;
        steering.malformed += header->value.size == 0;
    }
    return steering;
}

static bool has_steering_header(const struct record *record)
{
    const struct slice prefix = slice_of("holdfast-");
    for (size_t i = 0; i < record->header_count; i++) {
        struct slice name = record->headers[i].name;
        if (name.size > prefix.size && slice_equal(slice_head(name, prefix.size), prefix)) {
            return true;
        }
    }
    return false;
}

struct steering steering_of(const struct record *record, const struct queue_rule *rule)
{
    int64_t deliver_at_ms = after_timestamp(record, rule->delay_ms, 0);
    int64_t expires_at_ms = after_timestamp(record, rule->expire_after_ms, INT64_MAX);
    if (has_steering_header(record)) {
        return read_headers(record, deliver_at_ms, expires_at_ms);
    }
    return (struct steering){.deliver_at_ms = deliver_at_ms, .expires_at_ms = expires_at_ms};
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

bool steering_matches(const struct record *record, const struct queue_rule *rule)
{
    for (size_t i = 0; i < rule->match_header_count; i++) {
        const struct record_header *header = record_header(record, rule->match_headers[i].name);
        if (header == NULL || !fits(rule->match_headers[i].value, header->value)) {
            return false;
        }
    }
    return rule->match_key == NULL || fits(rule->match_key, record->key);
}
