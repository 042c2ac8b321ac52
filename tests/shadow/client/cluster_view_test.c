#include "shadow/client/cluster_view.h"

#include "base/wire/errors.h"
#include "base/wire/metadata.h"
#include "tests/support/unit.h"

static void topics_come_in_the_order_asked_and_partitions_by_index(void **state)
{
    (void)state;
    struct arena arena = {0};
    const int32_t nodes[] = {1, 2, 3};
    struct metadata_partition partitions[] = {
        {.partition_index = 1, .leader_id = -1, .leader_epoch = 4},
        {.partition_index = 0,
         .leader_id = 2,
         .replica_nodes = int32_list_of(&arena, nodes, 3),
         .isr_nodes = int32_list_of(&arena, nodes, 2)},
    };
    struct metadata_topic topics[] = {
        {.name = slice_of("secret"), .error_code = ERROR_TOPIC_AUTHORIZATION_FAILED},
        {.name = slice_of("orders"), .partitions = partitions, .partition_count = 2},
        {.name = slice_of("gone"), .error_code = ERROR_UNKNOWN_TOPIC_OR_PARTITION},
    };
    struct topic_ref asked[] = {{.name = slice_of("orders")},
                                {.name = slice_of("unanswered")},
                                {.name = slice_of("secret")},
                                {.name = slice_of("gone")}};
    struct metadata_request request = {.topics = asked, .topic_count = COUNT_OF(asked)};
    struct metadata_response response = {.topics = topics, .topic_count = COUNT_OF(topics)};
    struct cluster_view view;
    struct failure failure;

    assert_true(cluster_view_init(&view, &request, &response, &arena, &failure));
    const enum topic_presence expected[] = {TOPIC_PRESENT, TOPIC_UNKNOWN, TOPIC_UNKNOWN,
                                            TOPIC_ABSENT};
    assert_int_equal(view.topic_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_slice_is(asked[i].name, view.topics[i].name);
        assert_int_equal(view.topics[i].presence, expected[i]);
    }
    const struct partition_view *seen = view.topics[0].partitions;
    assert_true(seen[0].leader == 2 && seen[0].replica_count == 3 && seen[0].in_sync_count == 2);
    assert_true(seen[1].leader == -1 && seen[1].leader_epoch == 4);

    const int32_t bad_indexes[] = {0, 2, -1};
    for (size_t i = 0; i < COUNT_OF(bad_indexes); i++) {
        partitions[0].partition_index = bad_indexes[i];
        assert_false(cluster_view_init(&view, &request, &response, &arena, &failure));
        assert_contains(failure.cause, "partitions of orders has a gap");
    }
    arena_fini(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(topics_come_in_the_order_asked_and_partitions_by_index),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
