#include "base/metrics.h"

#include <pthread.h>
#include <stdio.h>

#include "tests/support/unit.h"

static const struct metric_family open_family = {"open", METRIC_GAUGE, "Open now.", {NULL}};
static const struct metric_family sent_family = {"sent", METRIC_COUNTER, "Sent.", {"to", "by"}};

static struct metric *sent(struct metrics *m, const char *to)
{
    return metrics_series(m, &sent_family, (const char *[]){to, "us"});
}

static void assert_page_has(struct metrics *m, const char *part)
{
    struct buffer page = {0};
    metrics_render(m, &page);
    assert_contains(buffer_string(&page), part);
    buffer_fini(&page);
}

static void series_are_grouped_by_family(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    metric_add(sent(m, "a"), 2);
    metric_set(metrics_series(m, &open_family, NULL), -3);
    metric_add(sent(m, "b"), INT64_MAX);
    metric_add(sent(m, "a"), 3);
    assert_page_has(m, "# HELP sent Sent.\n# TYPE sent counter\n"
                       "sent{to=\"a\",by=\"us\"} 5\n"
                       "sent{to=\"b\",by=\"us\"} 9223372036854775807\n"
                       "# HELP open Open now.\n# TYPE open gauge\nopen -3\n");
    metrics_free(m);
}

static void a_users_text_cannot_forge_a_sample(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    sent(m, "\"} 1\nx\\\xff");
    assert_page_has(m, "\nsent{to=\"\\\"} 1\\\\x0ax\\\\\\\\xff\",by=\"us\"} 0\n");
    metrics_free(m);
}

static void series_past_the_limit_share_one(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    for (int i = 0; i < 1500; i++) {
        char name[16];
        (void)snprintf(name, sizeof name, "%d", i);
        metric_add(sent(m, name), 1);
    }
    metric_add(sent(m, "999"), 1);
    assert_page_has(m, "sent{to=\"999\",by=\"us\"} 2\nsent{to=\"_other\",by=\"_other\"} 500\n");
    metrics_free(m);
}

static void *count_to_1000(void *m)
{
    for (int i = 0; i < 1000; i++) {
        metric_add(sent(m, "a"), 1);
    }
    return NULL;
}

static void threads_lose_no_count(void **state)
{
    (void)state;
    struct metrics *m = metrics_new();
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, count_to_1000, m), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    assert_page_has(m, "} 4000\n");
    metrics_free(m);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(series_are_grouped_by_family),
        cmocka_unit_test(a_users_text_cannot_forge_a_sample),
        cmocka_unit_test(series_past_the_limit_share_one),
        cmocka_unit_test(threads_lose_no_count),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
