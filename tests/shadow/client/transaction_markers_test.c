#include "shadow/client/transaction_markers.h"

#include "tests/support/unit.h"

static void a_markers_group_has_the_hash_code_of_the_workers(void **state)
{
    (void)state;
    /* As Java's String.hashCode() gives them. */
    static const struct {
        const char *group;
        int32_t hash_code;
    } cases[] = {
        {"hello", 99162322}, {"polygenelubricants", INT32_MIN}, {"ß", 223}, {"😀", 1772899}};
    for (size_t i = 0; i < 25 * COUNT_OF(cases); i++) {
        const char *group = cases[i % COUNT_OF(cases)].group;
        char name[MARKER_GROUP_SIZE];
        assert_true(marker_group_name(group, marker_new_id(group), name));
        assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789."), strlen(name));
        uint32_t hash_code = 0;
        for (const char *c = name; *c != '\0'; c++) {
            hash_code = 31U * hash_code + (uint8_t)*c;
        }
        assert_int_equal((int32_t)hash_code, cases[i % COUNT_OF(cases)].hash_code);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_markers_group_has_the_hash_code_of_the_workers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
