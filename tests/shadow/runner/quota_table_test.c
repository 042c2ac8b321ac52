/* Which consumer_byte_rate a worker is under, and with whom it shares it. */
#include "shadow/runner/quota_table.h"

#include "tests/support/unit.h"

enum {
    QUOTAS_MAX = 8
};

/* NULL leaves a kind out, and "*" is its default. */
struct quota {
    const char *user;
    const char *client_id;
    double rate;
};

static void set_quotas(struct quota_table *table, const struct quota *quotas, size_t count)
{
    struct quota_entity entities[QUOTAS_MAX][2];
    struct quota_value values[QUOTAS_MAX];
    struct quota_entry entries[QUOTAS_MAX];
    for (size_t i = 0; i < count; i++) {
        const char *const names[] = {quotas[i].user, quotas[i].client_id};
        entries[i] = (struct quota_entry){entities[i], 0, &values[i], 1};
        for (size_t kind = 0; kind < 2; kind++) {
            if (names[kind] != NULL) {
                entities[i][entries[i].entity_count++] =
                    (struct quota_entity){slice_of(kind == 0 ? "user" : "client-id"),
                                          slice_of(names[kind][0] == '*' ? NULL : names[kind])};
            }
        }
        values[i].key = slice_of("consumer_byte_rate");
        memcpy(&values[i].value, &quotas[i].rate, sizeof values[i].value);
    }
    quota_table_set(table, &(struct describe_client_quotas_response){0, entries, count}, 0);
}

static struct quota_client client(const char *user, const char *id)
{
    return (struct quota_client){user, slice_of(id)};
}

static void the_first_quota_in_kafkas_order_applies(void **state)
{
    (void)state;
    static const struct quota quotas[QUOTAS_MAX] = {
        {"ann", "app", 1}, {"ann", "*", 2}, {"ann", NULL, 3}, {"*", "app", 4},
        {"*", "*", 5},     {"*", NULL, 6},  {NULL, "app", 7}, {NULL, "*", 8},
    };
    for (size_t first = 0; first <= QUOTAS_MAX; first++) {
        struct quota_table table = {0};
        set_quotas(&table, quotas + first, QUOTAS_MAX - first);
        assert_int_equal(quota_table_room(&table, client("ann", "app"), 0),
                         first < QUOTAS_MAX ? first + 1 : SIZE_MAX);
        quota_table_fini(&table);
    }
}

static void a_users_clients_share_and_a_debt_is_paid_off(void **state)
{
    (void)state;
    struct quota_table table = {0};
    set_quotas(&table, &(struct quota){"*", NULL, 1000}, 1);
    quota_table_charge(&table, client("ann", "a"), 3000, 0);
    assert_int_equal(quota_table_room(&table, client("bob", "a"), 0), 1000);
    assert_int_equal(quota_table_room(&table, client("ann", "b"), 2000), 0);
    assert_int_equal(quota_table_room(&table, client("ann", "b"), 2500), 500);
    assert_int_equal(quota_table_room(&table, client("ann", "b"), 60000), 1000);
    quota_table_fini(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_quota_in_kafkas_order_applies),
        cmocka_unit_test(a_users_clients_share_and_a_debt_is_paid_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
