#include "proxy/cli/ledger_yaml.h"

#include "shadow/ledger/topic_baseline.h"
#include "tests/support/unit.h"

#define HEAD "format: 1\ntopics:\n"
#define TOPIC "- name: a\n  partitions: 1\n  replicas: 1\n"

static void an_export_reads_back_as_the_same_text(void **state)
{
    (void)state;
    static const char text[] = HEAD "- name: \"no\"\n"
                                    "  id: \"-AECAwQFBgcICQoLDA0ODw\"\n"
                                    "  gone: true\n"
                                    "  partitions: 12\n"
                                    "  replicas: 3\n"
                                    "  config:\n"
                                    "    cleanup.policy: \"\"\n"
                                    "    retention.ms: -1\n"
                                    "    vendor.note: \"\\e[2J\\n\\u202E: #\"\n"
                                    "  inherited:\n"
                                    "    min.insync.replicas: 2\n"
                                    "- name: \"010\"\n"
                                    "  partitions: 1\n"
                                    "  replicas: 1\n";
    struct config_errors errors = {0};
    struct topic_baseline_list list;
    struct topic_baseline_mistake mistake;
    json_t *document = ledger_yaml_read(slice_of(text), "f", &errors);
    assert_true(topic_baseline_list_read(document, &list, &mistake));
    assert_int_equal(config_get(&list.records[0].facts.config, SETTING_MIN_IN_SYNC), 2);

    json_t *exported = json_pack("{s:i,s:[o,o]}", "format", 1, "topics",
                                 topic_baseline_write(&list.records[0], TOPIC_BASELINE_PORTABLE),
                                 topic_baseline_write(&list.records[1], TOPIC_BASELINE_PORTABLE));
    struct buffer written = {0};
    ledger_yaml_write(exported, &written);
    assert_string_equal(buffer_string(&written), text);
    buffer_fini(&written);
    json_decref(exported);
    topic_baseline_list_fini(&list);
    json_decref(document);
}

static void a_flag_may_be_spelt_as_yaml_allows(void **state)
{
    (void)state;
    struct config_errors errors = {0};
    struct topic_baseline_list list;
    struct topic_baseline_mistake mistake;
    json_t *document =
        ledger_yaml_read(slice_of(HEAD TOPIC "  gone: True\n  internal: no\n"), "f", &errors);
    assert_true(topic_baseline_list_read(document, &list, &mistake));
    assert_true(list.records[0].facts.gone);
    assert_false(list.records[0].is_internal);
    topic_baseline_list_fini(&list);
    json_decref(document);
}

static void each_error_names_its_line(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        const char *message;
    } cases[] = {
        {"", "f:1: a ledger file has"},
        {"topics: []\n", "f:1: format is missing"},
        {"\nformat: 3\nnew: x\n", "f:2: this is format 3"},
        {HEAD, "f:2: topics must be a list"},
        {HEAD TOPIC "topic: x\n", "f:6: unknown key \"topic\""},
        {HEAD TOPIC "- b\n", "f:6: a topic must have"},
        {HEAD TOPIC TOPIC, "f:6: topic a is listed twice"},
        {HEAD TOPIC "- name: b\n  replicas: 1\n", "f:6: topic b: partitions is missing"},
        {HEAD "- partitions: 1\n  name: a b\n", "f:4: a topic's name has"},
        {HEAD "- name: a\n  partitions: 1e3\n", "f:4: topic a: partitions must be"},
        {HEAD "- name: a\n  partitions: 1000001\n", "f:4: topic a: partitions must be"},
        {HEAD TOPIC "  replica: 3\n", "f:6: unknown key \"replica\""},
        {HEAD TOPIC "  replicas: 3\n", "f:6: "},
        {HEAD TOPIC "  id: 12\n", "f:6: topic a: id must be"},
        {HEAD TOPIC "  gone: flase\n", "f:6: topic a: gone must be"},
        {HEAD TOPIC "  config:\n    x: 1\n    cleanup.policy:\n",
         "f:8: topic a: cleanup.policy must"},
        {HEAD TOPIC "  config:\n    retention.ms: 7d\n", "f:7: topic a: Kafka would not take"},
        {HEAD TOPIC "  config:\n    retention_ms: 1\n",
         "f:7: unknown setting \"retention_ms\"; did"},
        {HEAD TOPIC "  config:\n    min.insync.replica: 2\n", "mean \"min.insync.replicas\"?"},
        {HEAD TOPIC "  inherited:\n    retension.ms: 1\n", "f:7: topic a: \"retension.ms\" is not"},
        {HEAD TOPIC "  config: {flush.ms: 1}\n  inherited: {flush.ms: 1}\n",
         "f:7: topic a: flush.ms is under both"},
        {HEAD TOPIC "<<<<<<< HEAD\n", "f:"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config_errors errors = {0};
        assert_null(ledger_yaml_read(slice_of(cases[i].text), "f", &errors));
        assert_int_equal(errors.count, 1);
        assert_contains(errors.kept[0].text, cases[i].message);
        config_errors_fini(&errors);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_export_reads_back_as_the_same_text),
        cmocka_unit_test(a_flag_may_be_spelt_as_yaml_allows),
        cmocka_unit_test(each_error_names_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
