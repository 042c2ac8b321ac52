/* A byte that picks a reader, then what that reads: all that reaches the ledger from outside. */
#include "base/json.h"
#include "base/wire/describe_configs.h"
#include "base/wire/list_offsets.h"
#include "proxy/cli/ledger_yaml.h"
#include "shadow/ledger/approval_spending.h"
#include "shadow/ledger/catalog.h"
#include "shadow/ledger/topic_baseline.h"

static void read_stored_record(json_t *stored)
{
    struct topic_baseline record;
    struct topic_baseline_mistake mistake;
    if (topic_baseline_read(stored, TOPIC_BASELINE_STORED, &record, &mistake)) {
        json_t *written = topic_baseline_write(&record, TOPIC_BASELINE_STORED);
        topic_baseline_fini(&record);
        CHECK(topic_baseline_read(written, TOPIC_BASELINE_STORED, &record, &mistake));
        json_t *again = topic_baseline_write(&record, TOPIC_BASELINE_STORED);
        CHECK(json_equal(written, again));
        json_decref(again);
        json_decref(written);
        topic_baseline_fini(&record);
    }
}

/* What another instance saved: taken in, reconciled with itself, and fit to be saved again. */
static void read_shared(json_t *stored)
{
    struct policy_settings policy = {0};
    struct moment m = {&policy, 10, 10};
    struct catalog c = {.shares_observations = true};
    struct failure failure;
    catalog_take_cluster(&c, stored, &m);
    json_decref(catalog_write_cluster(&c));
    if (catalog_take_entry(&c, stored, 1, false, &m, &failure)) {
        json_t *written = catalog_write_entry(c.entries, true);
        CHECK(catalog_take_entry(&c, written, 2, true, &m, &failure));
        json_decref(written);
    }
    catalog_fini(&c);
}

/* Whatever value the ledger takes from a broker, it must be able to load again. */
static void read_broker_value(struct slice value)
{
    struct slice key = slice_split(&value, '=');
    struct topic_baseline record = {.facts = {.name = "t", .partition_count = 1, .replicas = 1}};
    struct topic_baseline_mistake mistake;
    if (config_read_broker_entry(&record.facts.config, key, value) &&
        config_read_topic_entry(&record.facts.config, key, value)) {
        struct topic_baseline loaded;
        json_t *written = topic_baseline_write(&record, TOPIC_BASELINE_STORED);
        CHECK(topic_baseline_read(written, TOPIC_BASELINE_STORED, &loaded, &mistake));
        CHECK(topic_baseline_same_settings(&loaded.facts, &record.facts));
        topic_baseline_fini(&loaded);
        json_decref(written);
    }
}

/* A file is refused with a line, or it survives an export and another import. */
static void read_import(struct slice text)
{
    struct config_errors mistakes = {0};
    json_t *document = ledger_yaml_read(text, "f", &mistakes);
    CHECK((document == NULL) == (mistakes.count > 0));
    if (document != NULL) {
        struct buffer exported = {0};
        ledger_yaml_write(document, &exported);
        json_t *again = ledger_yaml_read(buffer_slice(&exported), "f", &mistakes);
        CHECK(json_equal(document, again));
        json_decref(again);
        json_decref(document);
        buffer_fini(&exported);
    }
    config_errors_fini(&mistakes);
}

/* As an operator's request, and as a stored permit. What is granted must be usable. */
static void read_permit(json_t *object, struct arena *arena)
{
    struct failure failure;
    struct approval *approvals = NULL;
    struct override *overrides = NULL;
    struct permit_list list = {0};
    struct permit permit;
    if (permit_init_approval(&permit, object, 0, &failure)) {
        permits_append(&list, permit);
        CHECK(permits_approvals(&list, 0, arena, &approvals) == 1);
    }
    if (permit_init_override(&permit, object, 0, &failure)) {
        permits_append(&list, permit);
        CHECK(permits_overrides(&list, 0, arena, &overrides) == 1);
    }
    permits_append(&list, permit_from_json(object));
    permits_overrides(&list, 0, arena, &overrides);
    size_t count = permits_approvals(&list, 0, arena, &approvals);
    for (size_t i = 0; i < count; i++) {
        struct approval_use use = {approvals[i].id, (int32_t)i - 1};
        if (approval_spend(&list, use, 1, &failure)) {
            CHECK(!approval_spend(&list, use, 2, &failure));
            struct approval_returns returns = {0};
            approval_returns_add(&returns, use, 1);
            CHECK(approval_returns_apply(&returns, &list));
            approval_returns_fini(&returns);
        }
    }
    json_t *written = permits_to_json(&list);
    struct permit_list loaded = permits_from_json(written);
    CHECK(permits_count(&loaded, 0) == permits_count(&list, 0));
    permits_fini(&loaded);
    json_decref(written);

    struct permit_list lost = {0};
    permits_merge(&lost, &list, true);
    CHECK(field_text(object, "permit")[0] == '\0' || permits_count(&lost, 0) == 0);
    permits_fini(&lost);
    permits_tidy(&list, 1);
    permits_fini(&list);
}

static void read_responses(struct slice body, int16_t version, struct arena *arena)
{
    struct config_view *views = NULL;
    size_t count = 0;
    struct topic_list list;
    int16_t configs_version = (int16_t)(1 + version % 4);
    struct reader r = api_reader(API_DESCRIBE_CONFIGS, configs_version, body);
    CHECK(!describe_configs_response_decode(&r, configs_version, arena, &views, &count) ||
          count <= body.size);
    r = api_reader(API_LIST_OFFSETS, version, body);
    CHECK(!list_offsets_response_decode(&r, version, arena, &list) ||
          list.topic_count <= body.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct arena arena = {0};
    struct slice input = {data + 1, size - 1};
    if (data[0] == 'j') {
        json_t *object = field_decode(input);
        if (object != NULL) {
            read_stored_record(object);
            read_shared(object);
            read_permit(object, &arena);
        }
        json_decref(object);
    } else if (data[0] == 'b') {
        read_broker_value(input);
    } else if (data[0] == 'y') {
        read_import(input);
    } else {
        read_responses(input, (int16_t)(1 + data[0] % 11), &arena);
    }
    arena_fini(&arena);
    return 0;
}
