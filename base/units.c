#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/slice.h"
#include <strings.h>

struct unit {
    const char *name;
    uint64_t worth;
};

/* Largest first, and ending with the unit that is worth 1. */
static const struct unit durations[] = {
    {"w", 604800000}, {"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1},
};
static const struct unit sizes[] = {
    {"TiB", UINT64_C(1) << 40}, {"TB", 1000000000000}, {"GiB", 1 << 30},
    {"GB", 1000000000},         {"MiB", 1 << 20},      {"MB", 1000000},
    {"KiB", 1 << 10},           {"kB", 1000},          {"B", 1},
};

/* Operators count retention in days, so weeks are read but not written. */
static const struct unit *const days = &durations[1];

/* A decimal number, as `digits` / `scale`, and the letters after it. */
struct unit_term {
    uint64_t digits;
    uint64_t scale;
    bool overflowed;
    char unit[8];
};

static void take_digits(const char **text, struct unit_term *term, bool fraction)
{
    for (; isdigit((unsigned char)**text); (*text)++) {
        term->overflowed |= __builtin_mul_overflow(term->digits, 10, &term->digits) ||
                            __builtin_add_overflow(term->digits, **text - '0', &term->digits) ||
                            __builtin_mul_overflow(term->scale, fraction ? 10 : 1, &term->scale);
    }
}

static bool take_term(const char **text, struct unit_term *term)
{
    *term = (struct unit_term){.scale = 1};
    if (!isdigit((unsigned char)**text)) {
        return false;
    }
    take_digits(text, term, false);
    if (**text == '.' && isdigit((unsigned char)(*text)[1])) {
        (*text)++;
        take_digits(text, term, true);
    }
    *text += strspn(*text, " ");
    for (size_t i = 0; isalpha((unsigned char)**text) && i + 1 < sizeof term->unit; i++) {
        term->unit[i] = *(*text)++;
    }
    *text += strspn(*text, " ");
    return true;
}

static bool add_term(const struct unit_term *term, uint64_t worth, const char *text, uint64_t *sum,
                     struct failure *failure)
{
    uint64_t scaled = 0;
    if (term->overflowed || __builtin_mul_overflow(term->digits, worth, &scaled) ||
        __builtin_add_overflow(*sum, scaled / term->scale, sum) || *sum > INT64_MAX) {
        return failure_set(failure, "\"%s\" is too large", text);
    }
    return scaled % term->scale == 0 ||
           failure_set(failure, "\"%s\" does not come to a whole number; use a smaller unit", text);
}

bool units_parse_duration(const char *text, uint64_t *ms, struct failure *failure)
{
    uint64_t sum = 0;
    size_t unit = 0; /* only moves on, so that each term has a smaller unit than the last */
    const char *rest = strcmp(text, "0") == 0 ? "0s" : text;
    do {
        struct unit_term term;
        bool is_number = take_term(&rest, &term);
        if (is_number && unit == 0 && term.unit[0] == '\0' && *rest == '\0') {
            return failure_set(failure, "\"%s\" has no unit; add ms, s, m, h or d", text);
        }
        while (unit < COUNT_OF(durations) && strcmp(durations[unit].name, term.unit) != 0) {
            unit++;
        }
        if (unit == COUNT_OF(durations)) {
            return failure_set(failure, "\"%s\" is not a duration such as 500ms, 30s, 5m, 2h or 7d",
                               text);
        }
        if (!add_term(&term, durations[unit++].worth, text, &sum, failure)) {
            return false;
        }
    } while (*rest != '\0');
    *ms = sum;
    return true;
}

bool units_parse_size(const char *text, uint64_t *bytes, struct failure *failure)
{
    struct unit_term term;
    const char *rest = text;
    bool is_number = take_term(&rest, &term) && *rest == '\0';
    for (size_t i = 0; is_number && i < COUNT_OF(sizes); i++) {
        /* Kubernetes writes MiB as Mi. A bare M is left out: it means MB there, and MiB to Java. */
        const char *name = sizes[i].name;
        bool is_short =
            name[1] == 'i' && strlen(term.unit) == 2 && strncmp(name, term.unit, 2) == 0;
        if (is_short || strcasecmp(name, term.unit[0] != '\0' ? term.unit : "B") == 0) {
            *bytes = 0;
            return add_term(&term, sizes[i].worth, text, bytes, failure);
        }
    }
    return failure_set(failure, "\"%s\" is not a size such as 4096, 64KiB, 100MiB or 1GB", text);
}

static const char *format_exact(uint64_t value, const struct unit *unit, char *text)
{
    while (value % unit->worth != 0) {
        unit++;
    }
    (void)snprintf(text, UNITS_TEXT_SIZE, "%" PRIu64 "%s", value / unit->worth, unit->name);
    return text;
}

const char *units_format_duration(uint64_t ms, char text[UNITS_TEXT_SIZE])
{
    return format_exact(ms, ms > 0 ? days : &(struct unit){"s", 1}, text);
}

const char *units_format_size(uint64_t bytes, char text[UNITS_TEXT_SIZE])
{
    return format_exact(bytes, bytes > 0 ? sizes : &sizes[COUNT_OF(sizes) - 1], text);
}

const char *units_format_age(uint64_t ms, char text[UNITS_TEXT_SIZE])
{
    const struct unit *unit = days;
    while (unit->worth > ms && unit->worth > 1) {
        unit++;
    }
    uint64_t lesser = unit->worth > 1000 ? ms % unit->worth / unit[1].worth : 0;
    if (lesser == 0) {
        return units_format_duration(ms - ms % unit->worth, text);
    }
    (void)snprintf(text, UNITS_TEXT_SIZE, "%" PRIu64 "%s%" PRIu64 "%s", ms / unit->worth,
                   unit->name, lesser, unit[1].name);
    return text;
}

static const char *const period_names[] = {"s", "m", "h"};
static const uint64_t periods_ms[] = {1000, 60 * 1000, 60 * 60 * 1000};

bool units_parse_rate(const char *text, uint64_t *count, uint64_t *period_ms,
                      struct failure *failure)
{
    struct slice period = slice_of(text);
    int64_t number = 0;
    bool is_number = slice_to_int64(slice_trim(slice_split(&period, '/')), &number);
    period = slice_is(slice_trim(period), "min") ? slice_of("m") : period;
    size_t index = period.data == NULL
                       ? 0
                       : slice_index_in(slice_trim(period), period_names, COUNT_OF(period_names));
    if (!is_number || number < 1 || number > INT32_MAX || index == COUNT_OF(period_names)) {
        return failure_set(failure, "\"%.40s\" is not a rate such as 100/s, 600/m or 10/h", text);
    }
    *count = (uint64_t)number;
    *period_ms = periods_ms[index];
    return true;
}

const char *units_format_rate(uint64_t count, uint64_t period_ms, char text[UNITS_TEXT_SIZE])
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(periods_ms) && periods_ms[index] < period_ms) {
        index++;
    }
    (void)snprintf(text, UNITS_TEXT_SIZE, "%llu/%s", (unsigned long long)count,
                   period_names[index]);
    return text;
}
