#include "shadow/ledger/topic_baseline.h"

#include "base/json.h"
#include "policy/setting_table.h"

void topic_baseline_free_facts(struct topic_facts *owned)
{
    free((char *)owned->name);
    free(owned->partitions);
    *owned = (struct topic_facts){0};
}

void topic_baseline_assign_facts(struct topic_facts *owned, const struct topic_facts *from)
{
    struct topic_facts next = *from;
    next.name = mem_string(from->name);
    if (from->partitions != NULL) {
        size_t count = (size_t)from->partition_count;
        next.partitions = mem_array(count, sizeof *next.partitions);
        memcpy(next.partitions, from->partitions, count * sizeof *next.partitions);
    }
    topic_baseline_free_facts(owned);
    *owned = next;
}

struct topic_facts topic_baseline_lend_facts(const struct topic_facts *facts, struct arena *arena)
{
    struct topic_facts lent = *facts;
    lent.name = arena_string(arena, slice_of(facts->name));
    if (facts->partitions != NULL) {
        size_t count = (size_t)facts->partition_count;
        lent.partitions = arena_array(arena, count, sizeof *lent.partitions);
        memcpy(lent.partitions, facts->partitions, count * sizeof *lent.partitions);
    }
    return lent;
}

void topic_baseline_fini(struct topic_baseline *r)
{
    topic_baseline_free_facts(&r->facts);
    json_decref(r->others);
    *r = (struct topic_baseline){0};
}

struct topic_baseline topic_baseline_copy(const struct topic_baseline *r)
{
    struct topic_baseline copy = *r;
    copy.facts = (struct topic_facts){0};
    topic_baseline_assign_facts(&copy.facts, &r->facts);
    json_incref(copy.others);
    return copy;
}

int topic_baseline_compare_names(const void *a, const void *b)
{
    return strcmp(((const struct topic_baseline *)a)->facts.name,
                  ((const struct topic_baseline *)b)->facts.name);
}

bool topic_baseline_same_settings(const struct topic_facts *a, const struct topic_facts *b)
{
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if (config_get(&a->config, s) != config_get(&b->config, s) &&
            !config_is_unknown(&a->config, s) && !config_is_unknown(&b->config, s)) {
            return false;
        }
    }
    return a->partition_count == b->partition_count && a->overridden == b->overridden;
}

static struct partition_facts *unknown_offsets(int32_t count)
{
    struct partition_facts *partitions = mem_array((size_t)count, sizeof *partitions);
    for (int32_t i = 0; i < count; i++) {
        partitions[i] = (struct partition_facts){.start_offset = -1, .end_offset = -1};
    }
    return partitions;
}

void topic_baseline_revise(struct topic_baseline *r, const struct topic_facts *facts,
                           bool is_same_log)
{
    struct topic_facts next = *facts;
    next.name = mem_string(facts->name);
    next.partitions = NULL;
    if (is_same_log && r->facts.partitions != NULL) {
        next.partitions = unknown_offsets(next.partition_count);
        for (int32_t i = 0; i < next.partition_count && i < r->facts.partition_count; i++) {
            next.partitions[i] = r->facts.partitions[i];
        }
    } else {
        r->offsets_at_ms = 0;
    }
    if (!is_same_log) {
        r->marker = (struct log_marker){0};
        r->is_replaced = false;
    }
    topic_baseline_free_facts(&r->facts);
    r->facts = next;
}

struct topic_facts topic_baseline_baseline(const struct topic_baseline *r)
{
    struct topic_facts baseline = r->facts;
    baseline.partitions = NULL;
    return baseline;
}

bool topic_baseline_take_offsets(struct topic_baseline *r, const struct topic_facts *live,
                                 int64_t unix_ms)
{
    struct topic_facts *kept = &r->facts;
    bool moved = false;
    for (int32_t i = 0;
         live->partitions != NULL && i < live->partition_count && i < kept->partition_count; i++) {
        const struct partition_facts *seen = &live->partitions[i];
        if (seen->end_offset < 0) {
            continue;
        }
        if (kept->partitions == NULL) {
            kept->partitions = unknown_offsets(kept->partition_count);
        }
        struct partition_facts *p = &kept->partitions[i];
        moved = moved || seen->start_offset > p->start_offset || seen->end_offset > p->end_offset;
        p->start_offset =
            seen->start_offset > p->start_offset ? seen->start_offset : p->start_offset;
        p->end_offset = seen->end_offset > p->end_offset ? seen->end_offset : p->end_offset;
    }
    if (moved) {
        r->offsets_at_ms = unix_ms;
    }
    return moved;
}

json_t *topic_baseline_write_keys(uint64_t settings)
{
    json_t *keys = json_array();
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        if ((settings & setting_bit(s)) != 0) {
            json_array_append_new(keys, json_string(setting_key(s)));
        }
    }
    return keys;
}

static void set_unless_empty(json_t *object, const char *key, json_t *member)
{
    if (json_object_size(member) > 0) {
        json_object_set(object, key, member);
    }
    json_decref(member);
}

/* An inherited value that is Kafka's built-in default goes without saying. */
static void write_config(const struct topic_baseline *r, json_t *object)
{
    json_t *overrides = json_object();
    json_t *inherited = json_object();
    for (enum setting s = 0; s < SETTING_COUNT; s++) {
        char text[SETTING_TEXT_SIZE];
        int64_t value = config_get(&r->facts.config, s);
        bool is_override = (r->facts.overridden & setting_bit(s)) != 0;
        if (!is_override && config_is_unknown(&r->facts.config, s) && setting_row(s)->universal) {
            json_object_set_new(inherited, setting_key(s), json_string(TOPIC_BASELINE_UNKNOWN));
        } else if (is_override || value != setting_row(s)->built_in) {
            json_object_set_new(is_override ? overrides : inherited, setting_key(s),
                                json_string(setting_format(s, value, text)));
        }
    }
    if (r->others != NULL) {
        json_object_update(overrides, r->others);
    }
    set_unless_empty(object, "config", overrides);
    set_unless_empty(object, "inherited", inherited);
}

static void write_history(const struct topic_baseline *r, json_t *object)
{
    if (!r->facts.may_be_misread) {
        field_set_number(object, "format", TOPIC_BASELINE_LIST_FORMAT);
    }
    if (r->facts.config.unknown != 0) {
        json_object_set_new(object, "unknown", topic_baseline_write_keys(r->facts.config.unknown));
    }
    if (r->facts.partitions != NULL) {
        json_t *offsets = json_array();
        for (int32_t i = 0; i < r->facts.partition_count; i++) {
            json_array_append_new(offsets, json_integer(r->facts.partitions[i].start_offset));
            json_array_append_new(offsets, json_integer(r->facts.partitions[i].end_offset));
        }
        json_object_set_new(object, "offsets", offsets);
    }
    const struct {
        const char *key;
        int64_t value;
    } numbers[] = {
        {"offsets_at", r->offsets_at_ms},
        {"recreated_at", r->facts.recreated_at_ms},
        {"gone_at", r->gone_at_ms},
        {"drift_since", r->drift_since_ms},
        {"drift_digest", r->drift_digest},
        {"born_at", r->born_at_ms},
        {"changed_at", r->changed_at_ms},
        {"eased_at", r->eased_at_ms},
        {"marker_at", r->marker.timestamp_ms},
        {"marker_offset", r->marker.offset},
        {"marker_partition", r->marker.partition},
        {"replaced", r->is_replaced},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        if (numbers[i].value != 0) {
            field_set_number(object, numbers[i].key, numbers[i].value);
        }
    }
}

json_t *topic_baseline_write(const struct topic_baseline *r, enum topic_baseline_form form)
{
    json_t *object = json_object();
    char id[UUID_TEXT_SIZE];
    field_set_word(object, "name", r->facts.name);
    if (!uuid_is_zero(r->facts.id)) {
        field_set_word(object, "id", uuid_format(r->facts.id, id));
    }
    if (r->facts.gone) {
        json_object_set_new(object, "gone", json_true());
    }
    if (r->is_internal) {
        json_object_set_new(object, "internal", json_true());
    }
    field_set_number(object, "partitions", r->facts.partition_count);
    field_set_number(object, "replicas", r->facts.replicas);
    write_config(r, object);
    if (form == TOPIC_BASELINE_STORED) {
        write_history(r, object);
    }
    return object;
}

bool topic_baseline_same_portable(const struct topic_baseline *a, const struct topic_baseline *b)
{
    json_t *left = topic_baseline_write(a, TOPIC_BASELINE_PORTABLE);
    json_t *right = topic_baseline_write(b, TOPIC_BASELINE_PORTABLE);
    bool is_same = json_equal(left, right);
    json_decref(left);
    json_decref(right);
    return is_same;
}
