#include "base/log.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "tests/support/unit.h"

struct capture {
    int fd;
    struct log *log;
    off_t taken;
    char text[64 * 1024];
};

static void capture_init(struct capture *c)
{
    c->fd = memfd_create("log", 0);
    c->log = log_new(c->fd);
    c->taken = 0;
}

static void capture_fini(struct capture *c)
{
    log_free(c->log);
    close(c->fd);
}

/* What was written since the last call, from the first line's level on. */
static const char *news(struct capture *c)
{
    ssize_t size = pread(c->fd, c->text, sizeof c->text - 1, c->taken);
    assert_true(size >= 0);
    c->taken += size;
    c->text[size] = '\0';
    return size > 0 ? c->text + strlen("time=2026-01-31T08:15:00.250Z ") : "";
}

static void a_line_has_its_time_level_message_and_fields(void **state)
{
    (void)state;
    struct capture c;
    capture_init(&c);
    log_warn(c.log, "closed a connection", log_text("topic", "orders"), log_number("node", -1),
             log_text("absent", NULL), log_text("empty", ""));
    assert_string_equal(news(&c),
                        "level=warn msg=\"closed a connection\" topic=orders node=-1 empty=\"\"\n");
    assert_memory_equal(c.text, "time=2", 6);
    capture_fini(&c);
}

static void levels_below_the_chosen_one_are_dropped(void **state)
{
    (void)state;
    struct capture c;
    capture_init(&c);
    log_debug(c.log, "hidden");
    assert_string_equal(news(&c), "");
    log_set_level(c.log, LEVEL_DEBUG);
    log_debug(c.log, "shown");
    assert_string_equal(news(&c), "level=debug msg=shown\n");
    log_set_level(c.log, LEVEL_ERROR);
    log_warn(c.log, "hidden");
    log_error(c.log, "shown");
    assert_string_equal(news(&c), "level=error msg=shown\n");
    capture_fini(&c);
}

static void a_users_text_cannot_forge_a_line_or_a_field(void **state)
{
    (void)state;
    static const char forged[] = "a\nlevel=error \"\\\x1b[2J\0\xff%s";
    struct capture c;
    capture_init(&c);
    log_info(c.log, "m", log_slice("a", (struct slice){(const uint8_t *)forged, sizeof forged - 1}),
             log_text("b", "x=y"));
    assert_string_equal(
        news(&c),
        "level=info msg=m a=\"a\\x0alevel=error \\\"\\\\\\x1b[2J\\x00\\xff%s\" b=\"x=y\"\n");
    capture_fini(&c);
}

static void a_long_value_is_cut(void **state)
{
    (void)state;
    uint8_t value[1025];
    memset(value, 'x', sizeof value);
    struct capture c;
    capture_init(&c);
    log_info(c.log, "m", log_slice("v", (struct slice){value, 1024}));
    assert_int_equal(strlen(news(&c)), strlen("level=info msg=m v=\n") + 1024);
    log_info(c.log, "m", log_slice("v", (struct slice){value, 1025}));
    assert_int_equal(strlen(news(&c)), strlen("level=info msg=m v=\"...\"\n") + 1024);
    capture_fini(&c);
}

static void json_has_the_same_fields_whatever_their_bytes(void **state)
{
    (void)state;
    static const char forged[] = "\",\"level\":\"\n\\\x1b\0\xff\xc3\xb6\xe2\x80\xa8";
    static const char parsed[] = "\",\"level\":\"\n\\\x1b\0\xef\xbf\xbd\xc3\xb6\xe2\x80\xa8";
    uint8_t wide[1200]; /* the cut at 1,024 falls inside a character */
    for (size_t i = 0; i < sizeof wide; i++) {
        wide[i] = (uint8_t) "\xe2\x82\xac"[i % 3];
    }
    struct capture c;
    capture_init(&c);
    log_set_format(c.log, LOG_FORMAT_JSON);
    log_warn(c.log, "closed it", log_number("node", -1), log_text("absent", NULL),
             log_slice("a", (struct slice){(const uint8_t *)forged, sizeof forged - 1}),
             log_slice("b", (struct slice){wide, sizeof wide}));
    news(&c);
    assert_ptr_equal(strpbrk(c.text, "\n\x1b"), c.text + strlen(c.text) - 1);

    json_t *line = json_loads(c.text, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, NULL);
    const char *time, *level, *message, *a, *b;
    size_t a_size;
    int node;
    assert_int_equal(json_unpack(line, "{s:s,s:s,s:s,s:i,s:s%,s:s!}", "time", &time, "level",
                                 &level, "msg", &message, "node", &node, "a", &a, &a_size, "b", &b),
                     0);
    assert_string_equal(level, "warn");
    assert_string_equal(message, "closed it");
    assert_int_equal(node, -1);
    assert_int_equal(a_size, sizeof parsed - 1);
    assert_memory_equal(a, parsed, a_size);
    assert_string_equal(b + 1023, "\xe2\x82\xac...");
    json_decref(line);
    capture_fini(&c);
}

static void a_flood_is_thinned_and_every_line_is_accounted_for(void **state)
{
    (void)state;
    struct capture c;
    capture_init(&c);
    uint64_t start_ms = clock_monotonic_ms();
    uint64_t calls = 0;
    uint64_t written = 0;
    uint64_t suppressed = 0;
    bool hushed = false;
    while (suppressed == 0) {
        log_info(c.log, "flood");
        calls++;
        const char *line = news(&c);
        const char *count = strstr(line, "suppressed=");
        written += *line != '\0';
        suppressed = count != NULL ? strtoull(strchr(count, '=') + 1, NULL, 10) : 0;
        if (*line == '\0' && !hushed) {
            hushed = true;
            log_info(c.log, "another");
            assert_contains(news(&c), "another");
        }
        assert_true(clock_monotonic_ms() - start_ms < 60000);
    }
    assert_int_equal(written + suppressed, calls);
    assert_int_equal(log_suppressed(c.log), suppressed);
    assert_in_range(written, 101, 101 + (clock_monotonic_ms() - start_ms) / 100);
    capture_fini(&c);
}

/* Each message has an allowance of its own, so these are enough to fill any pipe and the log. */
static uint64_t flood(struct log *log)
{
    static const char messages[1000][2];
    char value[1000] = "";
    memset(value, 'v', sizeof value - 1);
    uint64_t count = 0;
    for (; count < 5 * COUNT_OF(messages); count++) {
        const struct log_field fields[] = {
            log_text("value", value), log_number("n", (int64_t)count), {0}};
        log_write(log, LEVEL_INFO, messages[count % COUNT_OF(messages)], fields);
    }
    return count;
}

static void check_stalled_reader(const int ends[2])
{
    alarm(60); /* a write that waits would never end */
    struct log *log = log_new(ends[1]);
    uint64_t kept = flood(log);
    kept -= log_suppressed(log);
    assert_in_range(kept, 950, 2000);

    FILE *reader = fdopen(ends[0], "r");
    char line[2000];
    for (uint64_t n = 0; n < kept; n++) {
        log_flush(log);
        assert_non_null(fgets(line, sizeof line, reader));
        assert_memory_equal(line, "time=", 5);
        assert_int_equal(strtoull(strrchr(line, '=') + 1, NULL, 10), n);
    }
    flood(log);
    assert_non_null(fgets(line, sizeof line, reader));
    assert_contains(line, " n=0 suppressed=");

    log_free(log);
    assert_int_equal(fclose(reader), 0);
    close(ends[1]);
    alarm(0);
}

static void a_stalled_reader_holds_up_no_caller_and_later_gets_whole_lines(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    check_stalled_reader(ends);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    check_stalled_reader(ends);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_line_has_its_time_level_message_and_fields),
        cmocka_unit_test(levels_below_the_chosen_one_are_dropped),
        cmocka_unit_test(a_users_text_cannot_forge_a_line_or_a_field),
        cmocka_unit_test(a_long_value_is_cut),
        cmocka_unit_test(json_has_the_same_fields_whatever_their_bytes),
        cmocka_unit_test(a_flood_is_thinned_and_every_line_is_accounted_for),
        cmocka_unit_test(a_stalled_reader_holds_up_no_caller_and_later_gets_whole_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
