/*
 * The first byte picks an admin API, or a setting; the second a version. The rest is that API's
 * request, taken all the way to a verdict and a response, and also its response; or the value.
 */
#include "base/wire/admin.h"
#include "base/wire/errors.h"
#include "policy/refusal.h"
#include "proxy/guard/api_table.h"
#include "tests/policy/scene.h"

static void check_value(enum setting s, struct slice text)
{
    int64_t value = 0;
    int64_t again = 0;
    char plain[SETTING_TEXT_SIZE];
    if (setting_parse(s, text, &value)) {
        CHECK(setting_parse(s, slice_of(setting_format(s, value, plain)), &again) &&
              again == value);
    }
}

static void evaluate_items(struct scene *s, struct request_items *list,
                           const struct guarded_api *api)
{
    for (size_t i = 0; i < list->count; i++) {
        struct change c;
        if (!api->read(list, &list->items[i], &c)) {
            continue;
        }
        struct verdict v = evaluate_change(&s->eval_input, &c);
        if (v.decision == DECISION_REFUSED) {
            request_items_reject(&list->items[i], ERROR_POLICY_VIOLATION,
                                 slice_of(refusal_message(&v, &c, 1, NULL, &s->arena)));
        } else {
            eval_input_expose(&s->eval_input, &c);
            scene_apply_to(&s->recorded, c);
        }
    }
}

/* What is sent on has exactly the items that passed, and the response has a row for each other. */
static void check_partial_rejection(struct request_items *list, int16_t version)
{
    struct buffer out = {0};
    size_t passing = request_items_select_passing(list);
    if (passing > 0) {
        struct admin_part rest;
        struct request_items sent;
        request_items_encode(list, version, false, &out);
        struct reader r = api_reader(list->key, version, buffer_slice(&out));
        CHECK(admin_request_decode(&r, list->key, version, list->arena, &rest) && r.rest.size == 0);
        CHECK(request_items_init(&sent, list->key, &rest, list->depth, list->arena) &&
              sent.count == passing);
    }
    out.size = 0;
    if (passing < list->count) {
        request_items_encode_response(list, version, &out);
        struct slice response = buffer_slice(&out);
        CHECK(request_items_read_response(list, list->key, version, &response));
    }
    for (size_t i = 0; i < list->count; i++) {
        CHECK(list->items[i].error_code == ERROR_NONE || list->items[i].row != NULL);
    }
    buffer_fini(&out);
}

static void check_message(struct scene *s, enum api_key key, int16_t version, struct slice body)
{
    struct admin_part state;
    struct reader r = api_reader(key, version, body);
    if (admin_response_decode(&r, key, version, &s->arena, &state)) {
        struct buffer out = {0};
        admin_response_encode(&state, key, version, &out);
        r = api_reader(key, version, buffer_slice(&out));
        CHECK(admin_response_decode(&r, key, version, &s->arena, &state) && r.rest.size == 0);
        buffer_fini(&out);
    }

    const struct guarded_api *api = guarded_api_find(key);
    struct request_items list;
    r = api_reader(key, version, body);
    if (admin_request_decode(&r, key, version, &s->arena, &state) && api != NULL &&
        request_items_init(&list, key, &state,
                           state.items.parts == NULL ? DEPTH_REQUEST : api->depth, &s->arena)) {
        struct slice as_response = r.rest;
        bool answered = request_items_read_response(&list, key, version, &as_response);
        CHECK(answered || list.response.items.count == 0);
        evaluate_items(s, &list, api);
        check_partial_rejection(&list, version);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2) {
        return 0;
    }
    struct slice rest = {data + 2, size - 2};
    if (data[0] >= API_KEY_COUNT || admin_layout(data[0])->request == NULL) {
        check_value((enum setting)(data[1] % SETTING_COUNT), rest);
        return 0;
    }
    void *state = NULL;
    scene_setup(&state);
    struct scene *s = state;
    struct policy_rule rule = {.topics = GLOBS("f*"), .min_replicas = 2, .min_retention_ms = DAY};
    s->policy = (struct policy_settings){.rules = &rule, .rule_count = 1};
    scene_topic(s, "a", "");
    scene_topic(s, "c", "cleanup.policy=compact;remote.storage.enable=true");
    scene_topic(s, "f", "retention.ms=-1");
    check_message(s, data[0], (int16_t)(data[1] % (api_find(data[0])->max_version + 1)), rest);
    scene_teardown(&state);
    return 0;
}
