/* Approvals and overrides as they are stored and shown. */
#include <stdio.h>

#include "base/json.h"
#include "shadow/ledger/permits.h"

enum {
    SPENDER_KEY_SIZE = 12,
};

static const struct {
    const char *key;
    size_t offset;
} texts[] = {
    {"permit", offsetof(struct permit, id)},
    {"reason", offsetof(struct permit, reason)},
    {"expires", offsetof(struct permit, expires)},
    {"id", offsetof(struct permit, refusal_id)},
    {"action", offsetof(struct permit, action)},
    {"kind", offsetof(struct permit, resource_kind)},
    {"resource", offsetof(struct permit, resource_name)},
    {"to", offsetof(struct permit, to)},
    {"text", offsetof(struct permit, findings)},
    {"match", offsetof(struct permit, match)},
    {"instance", offsetof(struct permit, instance)},
    {"operator", offsetof(struct permit, operator_name)},
    {"granted", offsetof(struct permit, granted)},
};

static char **text_field(const struct permit *p, size_t index)
{
    return (char **)((const char *)p + texts[index].offset);
}

void permit_set_text(char **field, const char *text)
{
    free(*field);
    *field = mem_string(text);
}

struct permit permit_copy(const struct permit *p)
{
    struct permit copy = *p;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *text_field(&copy, i) = mem_string(*text_field(p, i));
    }
    copy.spendings = mem_array(p->spending_count + 1, sizeof *p->spendings);
    memcpy(copy.spendings, p->spendings, p->spending_count * sizeof *p->spendings);
    json_incref(copy.unknown_members);
    return copy;
}

void permit_fini(struct permit *p)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        free(*text_field(p, i));
    }
    free(p->spendings);
    json_decref(p->unknown_members);
}

static const char *spender_key(int32_t partition, char key[SPENDER_KEY_SIZE])
{
    (void)snprintf(key, SPENDER_KEY_SIZE, "%d", partition);
    return key;
}

static void read_spendings(const json_t *object, struct permit *p)
{
    const json_t *partitions = json_object_get(object, "spent_partitions");
    size_t count = json_array_size(partitions);
    p->spending_count = count + field_flag(object, "spent");
    p->spendings = mem_array(count + 1, sizeof *p->spendings);
    for (size_t i = 0; i < p->spending_count; i++) {
        char key[SPENDER_KEY_SIZE];
        int32_t partition =
            i < count ? (int32_t)json_integer_value(json_array_get(partitions, i)) : NO_PARTITION;
        p->spendings[i] =
            (struct spending){partition, field_number(json_object_get(object, "spenders"),
                                                      spender_key(partition, key))};
    }
}

static void write_spendings(const struct permit *p, json_t *object)
{
    json_t *spenders = json_object();
    json_t *partitions = json_array();
    json_object_set_new(object, "spenders", spenders);
    for (size_t i = 0; i < p->spending_count; i++) {
        char key[SPENDER_KEY_SIZE];
        struct spending s = p->spendings[i];
        field_set_number(spenders, spender_key(s.partition, key), s.spender);
        if (s.partition == NO_PARTITION) {
            json_object_set_new(object, "spent", json_true());
        } else {
            json_array_append_new(partitions, json_integer(s.partition));
            json_object_set(object, "spent_partitions", partitions);
        }
    }
    json_decref(partitions);
}

struct permit permit_from_json(const json_t *object)
{
    static const char *const typed[] = {"expires_ms",       "revoked",  "spent",
                                        "spent_partitions", "spenders", "emergency",
                                        "requested_ttl_ms"};
    struct permit p = {
        .expires_ms = field_number(object, "expires_ms"),
        .is_revoked = field_flag(object, "revoked"),
        .is_emergency = field_flag(object, "emergency"),
        .requested_ttl_ms = field_stamp(object, "requested_ttl_ms"),
        .unknown_members = json_is_object(object) ? json_deep_copy(object) : NULL,
    };
    read_spendings(object, &p);
    for (size_t i = 0; i < COUNT_OF(typed); i++) {
        json_object_del(p.unknown_members, typed[i]);
    }
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        *text_field(&p, i) = mem_string(field_text(object, texts[i].key));
        json_object_del(p.unknown_members, texts[i].key);
    }
    if (permit_read_actions(object, &p.actions, &(struct failure){""})) {
        json_object_del(p.unknown_members, "actions");
    } else {
        p.actions = 0; /* an action of a newer version makes the whole override idle here */
    }
    return p;
}

static json_t *actions_to_json(uint32_t actions)
{
    json_t *names = json_array();
    for (enum action action = 0; action < ACTION_COUNT; action++) {
        if ((actions & action_bit(action)) != 0) {
            json_array_append_new(names, json_string(action_name(action)));
        }
    }
    return names;
}

json_t *permit_to_json(const struct permit *p)
{
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        field_set_word(object, texts[i].key, *text_field(p, i));
        if (text_field(p, i) == &p->expires) {
            field_set_number(object, "expires_ms", p->expires_ms);
        } else if (text_field(p, i) == &p->match && p->actions != 0) {
            json_object_set_new(object, "actions", actions_to_json(p->actions));
        }
    }
    if (p->spending_count > 0) {
        write_spendings(p, object);
    }
    if (p->is_revoked) {
        json_object_set_new(object, "revoked", json_true());
    }
    if (p->is_emergency) {
        json_object_set_new(object, "emergency", json_true());
    }
    if (p->requested_ttl_ms != 0) {
        field_set_number(object, "requested_ttl_ms", p->requested_ttl_ms);
    }
    json_object_update_new(object, json_deep_copy(p->unknown_members));
    return object;
}

struct permit_list permits_from_json(const json_t *array)
{
    struct permit_list list = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        permits_append(&list, permit_from_json(json_array_get(array, i)));
    }
    return list;
}

json_t *permits_to_json(const struct permit_list *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        json_array_append_new(array, permit_to_json(&list->items[i]));
    }
    return array;
}
