/* base's text parsers, and its two writers of text that users choose. Each sees every input. */
#include <errno.h>
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/address.h"
#include "base/log.h"
#include "base/mem.h"
#include "base/metrics.h"
#include "base/units.h"
#include "base/utf8.h"
#include "base/uuid.h"

static void check_address(const char *text)
{
    struct address first;
    struct address second;
    struct failure failure;
    char written[ADDRESS_TEXT_SIZE];
    if (address_parse(&first, text, true, &failure) && first.port != 0) {
        CHECK(address_parse(&second, address_format(&first, written), false, &failure));
        CHECK(address_equal(&first, &second));
        CHECK(!address_is_wildcard(&first) || !address_is_loopback(&first));
    }
}

static void check_units(const char *text)
{
    uint64_t first = 0;
    uint64_t second = 0;
    struct failure failure;
    char written[UNITS_TEXT_SIZE];
    if (units_parse_duration(text, &first, &failure)) {
        CHECK(units_parse_duration(units_format_duration(first, written), &second, &failure));
        CHECK(second == first);
        CHECK(units_parse_duration(units_format_age(first, written), &second, &failure));
        CHECK(second <= first);
    }
    if (units_parse_size(text, &first, &failure)) {
        CHECK(units_parse_size(units_format_size(first, written), &second, &failure));
        CHECK(second == first);
    }
}

static void check_numbers_and_ids(struct slice bytes, const char *text)
{
    int64_t number = 0;
    if (slice_to_int64(bytes, &number)) {
        char *end = NULL;
        errno = 0;
        CHECK(strtoll(text, &end, 10) == number && errno == 0 && end == text + bytes.size);
    }
    struct uuid id;
    char written[UUID_TEXT_SIZE];
    if (uuid_parse(bytes, &id)) {
        /* The last digit has four spare bits, which Kafka ignores too. */
        CHECK(memcmp(uuid_format(id, written), text, bytes.size - 1) == 0);
    }
}

static void check_printable_lines(struct slice text, size_t expected)
{
    size_t lines = 0;
    for (size_t i = 0; i < text.size; i++) {
        CHECK(text.data[i] == '\n' || (text.data[i] >= ' ' && text.data[i] <= '~'));
        lines += text.data[i] == '\n';
    }
    CHECK(lines == expected);
}

static void check_utf8_lines(struct slice text, size_t expected)
{
    size_t lines = 0;
    while (text.size > 0) {
        uint32_t character = 0;
        size_t size = utf8_decode(text, &character);
        CHECK(size > 0 && (character == '\n' || !utf8_is_control(character)));
        lines += character == '\n';
        text = slice_skip(text, size);
    }
    CHECK(lines == expected);
}

static void check_log(struct slice bytes)
{
    uint8_t line[8192];
    int fd = memfd_create("log", 0);
    struct log *log = log_new(fd);
    log_info(log, "fuzzed", log_slice("value", bytes));
    ssize_t size = pread(fd, line, sizeof line, 0);
    CHECK(size > 0);
    check_printable_lines((struct slice){line, (size_t)size}, 1);

    log_set_format(log, LOG_FORMAT_JSON);
    log_info(log, "fuzzed", log_slice("value", bytes));
    size = pread(fd, line, sizeof line, size);
    check_utf8_lines((struct slice){line, (size_t)size}, 1);
    json_t *parsed = json_loadb((const char *)line, (size_t)size, JSON_ALLOW_NUL, NULL);
    CHECK(json_object_size(parsed) == 4);
    json_decref(parsed);
    log_free(log);
    close(fd);
}

static void check_metrics(const char *text)
{
    static const struct metric_family family = {"fuzzed", METRIC_COUNTER, "Help.", {"label"}};
    struct metrics *metrics = metrics_new();
    struct buffer page = {0};
    metric_add(metrics_series(metrics, &family, &text), 1);
    metrics_render(metrics, &page);
    check_utf8_lines(buffer_slice(&page), 3);
    buffer_fini(&page);
    metrics_free(metrics);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {data, size};
    char *text = slice_to_string(bytes);
    check_address(text);
    check_units(text);
    check_numbers_and_ids(bytes, text);
    check_log(bytes);
    check_metrics(text);
    free(text);
    return 0;
}
