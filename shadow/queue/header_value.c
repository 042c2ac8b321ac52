#include "shadow/queue/header_value.h"

#include <strings.h>

#include "base/mem.h"

/* September 2001. A smaller number is more likely a duration, and would release a record early. */
#define SECONDS_MIN UINT64_C(1000000000)

enum {
    EXPONENT_MAX = 99,
    NANOSECOND_PLACES = 6, /* after those of a millisecond */
};

/* Its first error sticks. */
struct value_scan {
    struct slice rest;
    bool is_bad;
};

static struct slice unquote(struct slice text)
{
    text = slice_trim(text);
    bool is_quoted = text.size >= 2 && slice_contains(slice_of("\"'"), text.data[0]) &&
                     text.data[text.size - 1] == text.data[0];
    return is_quoted ? slice_trim(slice_skip(slice_head(text, text.size - 1), 1)) : text;
}

static bool is_next(const struct value_scan *s, const char *choices)
{
    return s->rest.size > 0 && slice_contains(slice_of(choices), s->rest.data[0]);
}

static bool take(struct value_scan *s, const char *choices)
{
    bool found = is_next(s, choices);
    s->rest = slice_skip(s->rest, found);
    return found;
}

static struct slice take_all(struct value_scan *s, const char *choices)
{
    struct slice start = s->rest;
    while (take(s, choices)) {
    }
    return slice_head(start, start.size - s->rest.size);
}

static bool is_digit_next(const struct value_scan *s)
{
    return s->rest.size > 0 && s->rest.data[0] >= '0' && s->rest.data[0] <= '9';
}

static struct slice take_digits(struct value_scan *s)
{
    struct slice start = s->rest;
    while (is_digit_next(s)) {
        s->rest = slice_skip(s->rest, 1);
    }
    return slice_head(start, start.size - s->rest.size);
}

/* In either case. */
static bool take_word(struct value_scan *s, const char *word)
{
    size_t size = strlen(word);
    bool found = s->rest.size >= size && strncasecmp((const char *)s->rest.data, word, size) == 0;
    s->rest = slice_skip(s->rest, found ? size : 0);
    return found;
}

static void expect(struct value_scan *s, const char *choices)
{
    if (!take(s, choices)) {
        s->is_bad = true;
    }
}

/* Reads a number of `fewest` to `widest` digits. */
static int64_t field(struct value_scan *s, int fewest, int widest, int64_t least, int64_t most)
{
    int64_t number = 0;
    int width = 0;
    for (; width < widest && is_digit_next(s); width++) {
        number = 10 * number + (s->rest.data[0] - '0');
        s->rest = slice_skip(s->rest, 1);
    }
    s->is_bad |= width < fewest || number < least || number > most;
    return s->is_bad ? least : number;
}

/* Numbers. They are kept as digits, since a double would round a time down. */

struct decimal {
    struct slice whole;
    struct slice fraction;
    int64_t exponent;
};

static bool read_decimal(struct slice text, struct decimal *out)
{
    struct value_scan s = {.rest = text};
    take(&s, "+");
    *out = (struct decimal){.whole = take_digits(&s)};
    if (take(&s, ".")) {
        out->fraction = take_digits(&s);
    }
    if (take(&s, "Ee")) {
        take(&s, "+");
        out->exponent = field(&s, 1, 3, 0, EXPONENT_MAX);
    }
    return !s.is_bad && s.rest.size == 0 && out->whole.size > 0;
}

/* The whole part of the number times ten to the `shift`, or UINT64_MAX if that is too large. */
static uint64_t scale(const struct decimal *number, int64_t shift, bool *has_rest)
{
    size_t count = number->whole.size + number->fraction.size;
    int64_t point = (int64_t)number->whole.size + number->exponent + shift;
    uint64_t result = 0;
    *has_rest = false;
    for (size_t i = 0; i < count || (int64_t)i < point; i++) {
        uint8_t digit = i < number->whole.size ? number->whole.data[i]
                        : i < count            ? number->fraction.data[i - number->whole.size]
                                               : '0';
        if ((int64_t)i >= point) {
            *has_rest |= digit != '0';
        } else if (result >= UINT64_MAX / 10) {
            return UINT64_MAX;
        } else {
            result = 10 * result + (uint64_t)(digit - '0');
        }
    }
    return result;
}

/* The unit is the coarsest in which the number is a time before the year 10000. In the next finer
 * one it would be before 1979. */
static bool read_unix_time(const struct decimal *number, int64_t *ms)
{
    bool has_rest = false;
    if (scale(number, 0, &has_rest) < SECONDS_MIN) {
        return false;
    }
    for (int64_t shift = 3; shift >= -NANOSECOND_PLACES; shift -= 3) {
        uint64_t whole_ms = scale(number, shift, &has_rest);
        if (whole_ms <= CONTROL_HEADERS_TIME_MAX) {
            *ms = (int64_t)whole_ms + has_rest;
            return true;
        }
    }
    return false;
}

/* Dates. */

static int64_t days_since_1970(struct value_scan *s, int64_t year, int64_t month, int64_t day)
{
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    const int lengths[] = {31, 28 + is_leap, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    s->is_bad |= day > lengths[month - 1];
    int64_t days = day - 1;
    for (int64_t earlier = 1; earlier < month; earlier++) {
        days += lengths[earlier - 1];
    }
    int64_t leap_days = (year - 1969) / 4 - (year - 1901) / 100 + (year - 1601) / 400;
    return days + 365 * (year - 1970) + leap_days;
}

static int64_t read_year(struct value_scan *s)
{
    return field(s, 4, 4, 1970, 9999);
}

/* 08:00, 08:00:00 or 08:00:00.25, with or without the colons. */
static int64_t read_clock_in_ms(struct value_scan *s)
{
    int64_t minutes = 60 * field(s, 2, 2, 0, 23);
    take(s, ":");
    minutes += field(s, 2, 2, 0, 59);
    if (!take(s, ":") && !is_digit_next(s)) {
        return 60000 * minutes;
    }
    int64_t ms = 60000 * minutes + 1000 * field(s, 2, 2, 0, 60);
    if (take(s, ".,")) {
        struct decimal part = {.fraction = take_digits(s)};
        bool has_rest = false;
        s->is_bad |= part.fraction.size == 0;
        ms += (int64_t)scale(&part, 3, &has_rest);
        ms += has_rest;
    }
    return ms;
}

static bool take_utc(struct value_scan *s)
{
    return take_word(s, "Z") || take_word(s, "UTC") || take_word(s, "GMT") || take_word(s, "UT") ||
           take_word(s, "Etc/UTC") || take_word(s, "Etc/GMT");
}

/* Z, UTC, [UTC], +01, +0100, +01:00 or GMT+0100. Other names need a zone database, and some are
 * used for several zones. */
static int64_t read_zone_in_ms(struct value_scan *s)
{
    take(s, " ");
    if (take(s, "[")) {
        s->is_bad |= !take_utc(s);
        expect(s, "]");
        return 0;
    }
    if (take_utc(s) && !is_next(s, "+-")) {
        return 0;
    }
    int64_t sign = is_next(s, "-") ? -1 : 1;
    expect(s, "+-");
    int64_t minutes = 60 * field(s, 2, 2, 0, 23);
    if (take(s, ":") || is_digit_next(s)) {
        minutes += field(s, 2, 2, 0, 59);
    }
    return sign * 60000 * minutes;
}

/* The offset, and then what adds nothing to it: the zone's name, as Java and JavaScript put it in
 * brackets and Go puts it in capitals, and Go's monotonic clock. */
static int64_t read_named_zone_in_ms(struct value_scan *s)
{
    take(s, " ");
    bool is_numeric = is_next(s, "+-");
    int64_t ms = read_zone_in_ms(s);
    take(s, " ");
    if (is_next(s, "[(")) {
        const char *close = is_next(s, "[") ? "]" : ")";
        while (s->rest.size > 0 && !is_next(s, close)) {
            s->rest = slice_skip(s->rest, 1);
        }
        expect(s, close);
    } else if (is_next(s, "+-")) {
        bool agrees = read_zone_in_ms(s) == ms; /* a zone that has no abbreviation */
        s->is_bad |= !agrees;
    } else if (is_numeric) {
        (void)take_all(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    }
    if (take_word(s, " m=")) {
        (void)take_all(s, "+-.0123456789");
    }
    return ms;
}

/* 2027-01-15T08:00:00Z, or 20270115T080000Z. */
static int64_t read_iso_8601(struct value_scan *s)
{
    int64_t year = read_year(s);
    take(s, "-");
    int64_t month = field(s, 2, 2, 1, 12);
    take(s, "-");
    int64_t days = days_since_1970(s, year, month, field(s, 2, 2, 1, 31));
    expect(s, "Tt ");
    int64_t ms = 86400000 * days + read_clock_in_ms(s);
    return ms - read_named_zone_in_ms(s);
}

/* The name's place among them, from 1; or 0. */
static int64_t take_name(struct value_scan *s, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (take_word(s, names[i])) {
            return (int64_t)i + 1;
        }
    }
    return 0;
}

/* HTTP's "Fri, 15 Jan 2027 08:00:00 GMT", JavaScript's "Fri Jan 15 2027 08:00:00 GMT+0000", or
 * Java's "Fri Jan 15 08:00:00 UTC 2027". */
static int64_t read_english_date(struct value_scan *s)
{
    static const char *const weekdays[] = {"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"};
    static const char *const months[] = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                         "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
    (void)take_name(s, weekdays, COUNT_OF(weekdays));
    (void)take_all(s, ", ");
    int64_t month = take_name(s, months, COUNT_OF(months));
    (void)take_all(s, " ");
    int64_t day = field(s, 1, 2, 1, 31);
    expect(s, " ");
    if (month == 0) {
        month = take_name(s, months, COUNT_OF(months));
        expect(s, " ");
    }
    if (month == 0) {
        s->is_bad = true;
        return 0;
    }
    bool is_year_last = s->rest.size > 2 && s->rest.data[2] == ':';
    int64_t year = 0;
    if (!is_year_last) {
        year = read_year(s);
        expect(s, " ");
    }
    int64_t ms = read_clock_in_ms(s);
    ms -= is_year_last ? read_zone_in_ms(s) : read_named_zone_in_ms(s);
    if (is_year_last) {
        expect(s, " ");
        year = read_year(s);
    }
    return ms + 86400000 * days_since_1970(s, year, month, day);
}

static bool read_date(struct slice text, int64_t (*read)(struct value_scan *s), int64_t *ms)
{
    struct value_scan s = {.rest = text};
    *ms = read(&s);
    return !s.is_bad && s.rest.size == 0 && *ms >= 0;
}

bool header_value_time(struct slice text, int64_t *unix_ms)
{
    text = unquote(text);
    struct decimal number;
    int64_t ms = 0;
    bool ok = read_decimal(text, &number)
                  ? read_unix_time(&number, &ms)
                  : read_date(text, read_iso_8601, &ms) || read_date(text, read_english_date, &ms);
    if (ok) {
        *unix_ms = ms < CONTROL_HEADERS_TIME_MAX ? ms : CONTROL_HEADERS_TIME_MAX;
    }
    return ok;
}

bool header_value_is_number(struct slice text)
{
    struct decimal number;
    return read_decimal(unquote(text), &number);
}

bool header_value_integer(struct slice text, uint64_t most, uint64_t *value)
{
    struct decimal number;
    if (!read_decimal(unquote(text), &number)) {
        return false;
    }
    bool has_rest = false;
    uint64_t whole = scale(&number, 0, &has_rest);
    if (has_rest || whole > most) {
        return false;
    }
    *value = whole;
    return true;
}
