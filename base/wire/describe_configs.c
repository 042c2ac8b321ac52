#include "base/wire/describe_configs.h"

#include "base/wire/errors.h"

enum {
    DOCUMENTATION_VERSION = 3,
};

void describe_configs_request_encode(enum config_owner owner, const struct config_view *views,
                                     size_t count, int16_t version, struct buffer *out)
{
    struct writer w = api_writer(API_DESCRIBE_CONFIGS, version, out);
    writer_array(&w, count);
    for (size_t i = 0; i < count; i++) {
        writer_int8(&w, (int8_t)owner);
        writer_string(&w, views[i].name);
        writer_null_array(&w); /* configuration_keys */
        writer_tags(&w);
    }
    writer_bool(&w, owner == OWNER_BROKER); /* include_synonyms */
    if (version >= DOCUMENTATION_VERSION) {
        writer_bool(&w, false);
    }
    writer_tags(&w);
}

static void read_value(struct reader *r, int16_t version, struct arena *arena,
                       struct config_value *v)
{
    v->key = reader_string(r);
    v->value = reader_nullable_string(r);
    reader_bool(r); /* read_only */
    v->source = reader_int8(r);
    reader_bool(r); /* is_sensitive */
    v->synonyms = reader_items(r, arena, sizeof *v->synonyms, &v->synonym_count);
    for (size_t i = 0; i < v->synonym_count && reader_ok(r); i++) {
        v->synonyms[i].key = reader_string(r);
        v->synonyms[i].value = reader_nullable_string(r);
        v->synonyms[i].source = reader_int8(r);
        reader_tags(r);
    }
    if (version >= DOCUMENTATION_VERSION) {
        reader_int8(r);            /* config_type */
        reader_nullable_string(r); /* documentation */
    }
    reader_tags(r);
}

bool describe_configs_response_decode(struct reader *r, int16_t version, struct arena *arena,
                                      struct config_view **views, size_t *count)
{
    reader_int32(r); /* throttle_time_ms */
    *views = reader_items(r, arena, sizeof **views, count);
    for (size_t i = 0; i < *count && reader_ok(r); i++) {
        struct config_view *view = &(*views)[i];
        int16_t error_code = reader_int16(r);
        view->error = error_code != ERROR_NONE ? error_name(error_code) : NULL;
        view->is_forbidden = error_code == ERROR_TOPIC_AUTHORIZATION_FAILED ||
                             error_code == ERROR_GROUP_AUTHORIZATION_FAILED ||
                             error_code == ERROR_CLUSTER_AUTHORIZATION_FAILED;
        reader_nullable_string(r); /* error_message */
        reader_int8(r);            /* resource_type */
        view->name = reader_string(r);
        view->values = reader_items(r, arena, sizeof *view->values, &view->value_count);
        for (size_t j = 0; j < view->value_count && reader_ok(r); j++) {
            read_value(r, version, arena, &view->values[j]);
        }
        reader_tags(r);
    }
    return reader_ok(r);
}
