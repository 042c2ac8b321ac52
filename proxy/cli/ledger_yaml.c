#include "proxy/cli/ledger_yaml.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <yaml.h>

#include "proxy/config/suggest.h"
#include "proxy/config/value.h"
#include "proxy/config/yaml.h"
#include "shadow/ledger/topic_baseline.h"

static int append_output(void *out, unsigned char *bytes, size_t size)
{
    buffer_append(out, (struct slice){bytes, size});
    return 1;
}

/* Whether every YAML reader takes it for this very text. A topic may be named `no`, or `010`. */
static bool is_plain_word(const char *text)
{
    static const char *const reserved[] = {"null", "true", "false", "yes", "no",
                                           "on",   "off",  "y",     "n"};
    for (size_t i = 0; i < COUNT_OF(reserved); i++) {
        if (strcasecmp(text, reserved[i]) == 0) {
            return false;
        }
    }
    return isalpha((unsigned char)text[0]) || (text[0] == '_' && !isdigit((unsigned char)text[1]));
}

/* Kafka's settings are all text, and mean the same to it when a tool takes them for more. */
static bool is_plain_setting(const char *text)
{
    const char *digits = text + (text[0] == '-');
    int64_t number = 0;
    return strcmp(text, "true") == 0 || strcmp(text, "false") == 0 || strcmp(text, "0") == 0 ||
           (digits[0] != '0' && slice_to_int64(slice_of(text), &number));
}

static int add_scalar(yaml_document_t *yaml, const char *text, bool is_plain)
{
    yaml_scalar_style_t style = is_plain ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    return yaml_document_add_scalar(yaml, NULL, (const yaml_char_t *)text, -1, style);
}

/* Returns the node's id. */
static int add_node(yaml_document_t *yaml, json_t *value, bool is_setting)
{
    int node = 0;
    if (json_is_object(value)) {
        node = yaml_document_add_mapping(yaml, NULL, YAML_BLOCK_MAPPING_STYLE);
        for (void *at = json_object_iter(value); at != NULL;
             at = json_object_iter_next(value, at)) {
            json_t *member = json_object_iter_value(at);
            int key =
                add_scalar(yaml, json_object_iter_key(at), is_plain_word(json_object_iter_key(at)));
            int item = add_node(yaml, member, is_setting || json_is_object(member));
            CHECK(yaml_document_append_mapping_pair(yaml, node, key, item));
        }
    } else if (json_is_array(value)) {
        node = yaml_document_add_sequence(yaml, NULL, YAML_BLOCK_SEQUENCE_STYLE);
        for (size_t i = 0; i < json_array_size(value); i++) {
            int item = add_node(yaml, json_array_get(value, i), false);
            CHECK(yaml_document_append_sequence_item(yaml, node, item));
        }
    } else if (json_is_string(value)) {
        const char *text = json_string_value(value);
        node =
            add_scalar(yaml, text, is_plain_word(text) || (is_setting && is_plain_setting(text)));
    } else {
        char *text = json_dumps(value, JSON_ENCODE_ANY);
        node = add_scalar(yaml, text != NULL ? text : "null", true);
        free(text);
    }
    return node;
}

void ledger_yaml_write(json_t *document, struct buffer *out)
{
    yaml_emitter_t emitter;
    yaml_document_t yaml;
    CHECK(yaml_emitter_initialize(&emitter));
    CHECK(yaml_document_initialize(&yaml, NULL, NULL, NULL, 1, 1));
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_width(&emitter, -1);
    add_node(&yaml, document, false);
    CHECK(yaml_emitter_dump(&emitter, &yaml)); /* which frees the document */
    yaml_emitter_delete(&emitter);
}

/* YAML has many spellings of true and false, and other tools write them. */
static void read_flags(json_t *topic)
{
    for (const char *const *key = OPTION_WORDS("gone", "internal"); *key != NULL; key++) {
        const char *text = json_string_value(json_object_get(topic, *key));
        bool flag = false;
        struct failure left_to_the_reader;
        if (text != NULL && value_parse_bool(text, &flag, &left_to_the_reader)) {
            json_object_set_new(topic, *key, json_boolean(flag));
        }
    }
}

/* Any key under `config` may be a vendor's. But one that is nearly a guarded setting is a typo,
 * which would take that setting out of the record. */
static bool check_spelling(json_t *topic, struct topic_baseline_mistake *mistake)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(json_object_get(topic, "config"), key, value)
    {
        enum setting s = SETTING_COUNT;
        if (setting_find(slice_of(key), &s)) {
            continue;
        }
        struct suggestion suggestion = {.typed = key};
        for (s = 0; s < SETTING_COUNT; s++) {
            suggest_consider(&suggestion, setting_key(s));
        }
        if (suggestion.best != NULL && suggestion.distance <= 1) {
            mistake->where = value;
            return failure_set(&mistake->failure, "unknown setting \"%.80s\"%s", key,
                               suggest_text(&suggestion, ""));
        }
    }
    return true;
}

static bool check_document(json_t *document, struct topic_baseline_mistake *mistake)
{
    const json_t *topics = json_object_get(document, "topics");
    for (size_t i = 0; i < json_array_size(topics); i++) {
        read_flags(json_array_get(topics, i));
        if (!check_spelling(json_array_get(topics, i), mistake)) {
            return false;
        }
    }
    struct topic_baseline_list list;
    if (!topic_baseline_list_read(document, &list, mistake)) {
        return false;
    }
    topic_baseline_list_fini(&list);
    return true;
}

/* The line of `wanted` inside `value`, which was made from `node`; or 0. */
static uint32_t line_of(const json_t *wanted, const json_t *value, const struct node *node)
{
    size_t index = 0;
    for (const struct entry *e = node->first; e != NULL; e = e->next) {
        const json_t *member = node->kind == NODE_LIST ? json_array_get(value, index++)
                                                       : json_object_get(value, e->key);
        uint32_t line = member == wanted ? e->line : line_of(wanted, member, e->value);
        if (line != 0) {
            return line;
        }
    }
    return 0;
}

json_t *ledger_yaml_read(struct slice text, const char *source, struct config_errors *errors)
{
    struct arena arena = {0};
    const struct node *root = config_parse_yaml(text, source, &arena, errors);
    json_t *document = root != NULL && errors->count == 0 ? node_to_json(root) : NULL;
    struct topic_baseline_mistake mistake;
    if (document != NULL && !check_document(document, &mistake)) {
        uint32_t line = line_of(mistake.where, document, root);
        line = line != 0 ? line : root->line;
        config_errors_add(errors, (struct config_position){source, line != 0 ? line : 1}, "%s",
                          mistake.failure.cause);
        json_decref(document);
        document = NULL;
    }
    arena_fini(&arena);
    return document;
}
