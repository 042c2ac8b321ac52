#include "shadow/runner/quota_table.h"

#include "base/hash.h"

/* How a key names a user, or a client id. */
enum quota_part {
    PART_NAMED,
    PART_DEFAULT,
    PART_ABSENT,
};

struct byte_rate {
    uint64_t key;
    double per_second;
    UT_hash_handle hh;
};

struct byte_allowance {
    uint64_t key;
    double bytes;
    double per_second;
    uint64_t credited_ms;
    UT_hash_handle hh;
};

static uint64_t key_of(enum quota_part user_part, struct slice user, enum quota_part id_part,
                       struct slice id)
{
    const uint64_t parts[] = {user_part, id_part,
                              user_part == PART_NAMED ? hash_bytes(user.data, user.size) : 0,
                              id_part == PART_NAMED ? hash_bytes(id.data, id.size) : 0};
    return hash_bytes(parts, sizeof parts);
}

static void clear_rates(struct quota_table *table)
{
    while (table->rates != NULL) {
        struct byte_rate *rate = table->rates;
        HASH_REMOVE(table->rates, rate);
        free(rate);
    }
}

void quota_table_fini(struct quota_table *table)
{
    clear_rates(table);
    while (table->allowances != NULL) {
        struct byte_allowance *allowance = table->allowances;
        HASH_REMOVE(table->allowances, allowance);
        free(allowance);
    }
}

static void add_rate(struct quota_table *table, const struct quota_entry *entry, double per_second)
{
    enum quota_part parts[] = {PART_ABSENT, PART_ABSENT};
    struct slice names[2] = {0};
    for (size_t i = 0; i < entry->entity_count; i++) {
        const struct quota_entity *entity = &entry->entity[i];
        size_t kind = slice_is(entity->entity_type, "client-id");
        if (kind == 1 || slice_is(entity->entity_type, "user")) {
            parts[kind] = entity->entity_name.data != NULL ? PART_NAMED : PART_DEFAULT;
            names[kind] = entity->entity_name;
        }
    }
    struct byte_rate *rate = mem_alloc(sizeof *rate);
    rate->key = key_of(parts[0], names[0], parts[1], names[1]);
    rate->per_second = per_second;
    HASH_ADD(hh, table->rates, key, sizeof rate->key, rate);
}

static void credit(struct byte_allowance *a, uint64_t now_ms)
{
    a->bytes += a->per_second * (double)(now_ms - a->credited_ms) / 1000;
    a->bytes = a->bytes < a->per_second ? a->bytes : a->per_second;
    a->credited_ms = now_ms;
}

void quota_table_set(struct quota_table *table, const struct describe_client_quotas_response *all,
                     uint64_t now_ms)
{
    clear_rates(table);
    for (size_t i = 0; i < all->entry_count; i++) {
        for (size_t k = 0; k < all->entries[i].value_count; k++) {
            const struct quota_value *value = &all->entries[i].values[k];
            double per_second = 0;
            memcpy(&per_second, &value->value, sizeof per_second);
            if (slice_is(value->key, "consumer_byte_rate") && per_second >= 1) {
                add_rate(table, &all->entries[i], per_second < 1e15 ? per_second : 1e15);
            }
        }
    }
    struct byte_allowance *allowance, *next;
    HASH_ITER (hh, table->allowances, allowance, next) {
        credit(allowance, now_ms);
        if (allowance->bytes >= allowance->per_second) {
            HASH_REMOVE(table->allowances, allowance);
            free(allowance);
        }
    }
}

static struct byte_allowance *find_allowance(struct quota_table *table, uint64_t key,
                                             double per_second, uint64_t now_ms)
{
    struct byte_allowance *found = NULL;
    HASH_FIND(hh, table->allowances, &key, sizeof key, found);
    if (found == NULL) {
        found = mem_alloc(sizeof *found);
        *found = (struct byte_allowance){key, per_second, .credited_ms = now_ms};
        HASH_ADD(hh, table->allowances, key, sizeof key, found);
    }
    found->per_second = per_second;
    credit(found, now_ms);
    return found;
}

static struct byte_allowance *allowance_of(struct quota_table *table, struct quota_client client,
                                           uint64_t now_ms)
{
    struct slice user = slice_of(client.user != NULL ? client.user : "ANONYMOUS");
    for (enum quota_part u = PART_NAMED; u <= PART_ABSENT && table->rates != NULL; u++) {
        for (enum quota_part c = PART_NAMED; c <= PART_ABSENT; c++) {
            uint64_t key = key_of(u, user, c, client.client_id);
            const struct byte_rate *rate = NULL;
            HASH_FIND(hh, table->rates, &key, sizeof key, rate);
            if (rate != NULL) {
                key = key_of(u == PART_ABSENT ? u : PART_NAMED, user,
                             c == PART_ABSENT ? c : PART_NAMED, client.client_id);
                return find_allowance(table, key, rate->per_second, now_ms);
            }
        }
    }
    return NULL;
}

size_t quota_table_room(struct quota_table *table, struct quota_client client, uint64_t now_ms)
{
    const struct byte_allowance *a = allowance_of(table, client, now_ms);
    return a == NULL ? SIZE_MAX : a->bytes > 0 ? (size_t)a->bytes : 0;
}

void quota_table_charge(struct quota_table *table, struct quota_client client, size_t bytes,
                        uint64_t now_ms)
{
    struct byte_allowance *a = allowance_of(table, client, now_ms);
    if (a != NULL) {
        a->bytes -= (double)bytes;
    }
}
