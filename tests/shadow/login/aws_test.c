/* Only functions without I/O are called, so none of these addresses is dialled. */
#include <stdlib.h>

#include "shadow/login/aws_endpoints.h"
#include "shadow/login/aws_profile.h"
#include "shadow/login/aws_signer.h"
#include "tests/support/unit.h"

static int clear_environment(void **state)
{
    (void)state;
    return clearenv();
}

static void a_brokers_name_tells_its_region(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"b-1.kafka-x.abc.c2.kafka.eu-west-1.amazonaws.com", "eu-west-1"},
        {"boot-x.c1.kafka-serverless.us-east-2.amazonaws.com", "us-east-2"},
        {"b-2.a.b.c3.kafka.cn-north-1.amazonaws.com.cn", "cn-north-1"},
        {"kafka.eu-west-1.example.com", ""},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct slice region = aws_region_of_broker(cases[i][0]);
        assert_slice_is(region.data != NULL ? region : slice_of(""), cases[i][1]);
    }
}

static void sts_is_the_regions_own(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_string_equal(aws_sts_url(NULL, &arena), "https://sts.amazonaws.com/");
    assert_string_equal(aws_sts_url("eu-west-1", &arena), "https://sts.eu-west-1.amazonaws.com/");
    assert_string_equal(aws_sts_url("cn-north-1", &arena),
                        "https://sts.cn-north-1.amazonaws.com.cn/");
    arena_fini(&arena);
}

static void a_containers_token_never_crosses_a_network_in_the_clear(void **state)
{
    (void)state;
    static const struct {
        const char *url;
        bool is_allowed;
    } cases[] = {
        {"http://127.0.0.1:8/a", true},
        {"http://[::1]/a", true},
        {"https://agent.test/a", true},
        {"http://agent.test/a", false},
        {"http://127.0.0.1.test", false},
        {"http://127.0.0.1@agent.test", false},
        {"file:///a", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct failure failure;
        setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", cases[i].url, 1);
        assert_int_equal(aws_container_url(&arena, &failure) != NULL, cases[i].is_allowed);
        arena_fini(&arena);
    }
}

static void a_bad_line_of_a_shared_file_is_numbered_and_not_quoted(void **state)
{
    (void)state;
    struct name_map properties = {0};
    struct failure failure;
    bool is_found = false;
    assert_false(aws_profile_parse(slice_of("[a]\n; note\nhunter2\n"), AWS_FILE_CREDENTIALS, "a",
                                   &properties, &is_found, &failure));
    assert_string_equal(failure.cause, "3: this is neither [NAME] nor KEY = VALUE, in UTF-8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_brokers_name_tells_its_region),
        cmocka_unit_test(sts_is_the_regions_own),
        cmocka_unit_test(a_containers_token_never_crosses_a_network_in_the_clear),
        cmocka_unit_test(a_bad_line_of_a_shared_file_is_numbered_and_not_quoted),
    };
    return cmocka_run_group_tests(tests, clear_environment, NULL);
}
