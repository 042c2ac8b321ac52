#include "proxy/fleet/ownership.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    GROUP_OWNER_KIND = 'g',
    LANE_BLOCK_KIND = 'l',
    ID_BYTES = sizeof(struct uuid),
};

/* Instances. */

void instance_format(const struct instance *instance, char note[STORE_NOTE_SIZE])
{
    const struct instance_stats *f = &instance->stats;
    char peer_token[UUID_TEXT_SIZE];
    char address[ADDRESS_TEXT_SIZE];
    snprintf(note, STORE_NOTE_SIZE,
             "%d %d %s %s %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
             instance->oldest_version, instance->newest_version,
             uuid_format(instance->peer_token, peer_token),
             address_format(&instance->address, address), instance->is_leaving, f->queues,
             f->workers, f->unfinished, f->warnings, f->abandoned, f->notes);
}

static uint64_t next_number(struct slice *rest, int64_t most, bool *ok)
{
    int64_t value = 0;
    *ok &= slice_to_int64(slice_split(rest, ' '), &value) && value >= 0 && value <= most;
    return *ok ? (uint64_t)value : 0;
}

bool instance_parse(struct slice lease_name, const struct store_lease *lease,
                    struct instance *instance)
{
    *instance = (struct instance){0};
    memcpy(instance->name, lease->holder, sizeof instance->name);
    bool ok = slice_starts_with(lease_name, slice_of(INSTANCE_PREFIX)) &&
              uuid_parse(slice_skip(lease_name, strlen(INSTANCE_PREFIX)), &instance->id) &&
              !uuid_is_zero(instance->id);
    struct slice rest = slice_of(lease->note);
    instance->oldest_version = (int16_t)next_number(&rest, INT16_MAX, &ok);
    instance->newest_version = (int16_t)next_number(&rest, INT16_MAX, &ok);
    ok &= uuid_parse(slice_split(&rest, ' '), &instance->peer_token);
    char *address = slice_to_string(slice_split(&rest, ' '));
    struct failure unused;
    ok &= address_parse(&instance->address, address, false, &unused);
    free(address);
    instance->is_leaving = next_number(&rest, 1, &ok) == 1;
    instance->stats.queues = next_number(&rest, INT64_MAX, &ok);
    instance->stats.workers = next_number(&rest, INT64_MAX, &ok);
    instance->stats.unfinished = next_number(&rest, INT64_MAX, &ok);
    instance->stats.warnings = next_number(&rest, INT64_MAX, &ok);
    bool has_more = true; /* an earlier release's note ends here */
    instance->stats.abandoned = next_number(&rest, INT64_MAX, &has_more);
    instance->stats.notes = next_number(&rest, INT64_MAX, &has_more);
    return ok;
}

struct instance *instances_find(const struct instances *instances, struct uuid id)
{
    for (size_t i = 0; i < instances->count; i++) {
        if (uuid_equal(instances->items[i].id, id)) {
            return &instances->items[i];
        }
    }
    return NULL;
}

struct instance *instances_least_loaded(const struct instances *instances, uint64_t seen_by_ms,
                                        struct uuid except, struct uuid preferred)
{
    struct instance *best = NULL;
    for (size_t i = 0; i < instances->count; i++) {
        struct instance *instance = &instances->items[i];
        if (instance->is_leaving || instance->seen_ms > seen_by_ms ||
            uuid_equal(instance->id, except)) {
            continue;
        }
        if (best == NULL || instance->group_count < best->group_count ||
            (instance->group_count == best->group_count && uuid_equal(instance->id, preferred))) {
            best = instance;
        }
    }
    return best;
}

size_t instances_surplus(const struct instances *instances, uint64_t seen_by_ms, struct uuid id)
{
    const struct instance *fullest = NULL;
    size_t groups = 0;
    size_t owners = 0;
    for (size_t i = 0; i < instances->count; i++) {
        const struct instance *instance = &instances->items[i];
        if (instance->is_leaving) {
            continue;
        }
        fullest =
            fullest == NULL || instance->group_count > fullest->group_count ? instance : fullest;
        if (instance->seen_ms <= seen_by_ms || uuid_equal(instance->id, id)) {
            groups += instance->group_count;
            owners++;
        }
    }
    const struct instance *target = instances_least_loaded(instances, seen_by_ms, id, id);
    if (target == NULL || owners == 0 || !uuid_equal(fullest->id, id) ||
        fullest->group_count < target->group_count + 2) {
        return 0;
    }
    size_t share = (groups + owners - 1) / owners;
    return fullest->group_count > share ? fullest->group_count - share : 1;
}

/* Rows. */

static struct uuid id_at(struct slice bytes, size_t offset)
{
    struct uuid id;
    memcpy(id.bytes, slice_head(slice_skip(bytes, offset), ID_BYTES).data, ID_BYTES);
    return id;
}

bool ownership_add_row(void *context, struct slice key, struct slice value)
{
    struct ownership *ownership = context;
    if (key.size > 1 && key.data[0] == GROUP_OWNER_KIND && value.size >= ID_BYTES) {
        ownership->group_owners =
            arena_grow(&ownership->arena, ownership->group_owners, ownership->group_owner_count,
                       sizeof *ownership->group_owners);
        ownership->group_owners[ownership->group_owner_count++] = (struct group_owner){
            arena_slice(&ownership->arena, slice_skip(key, 1)), id_at(value, 0)};
    } else if (key.size == 1 + 2 * ID_BYTES && key.data[0] == LANE_BLOCK_KIND &&
               slice_contains(value, '\0')) {
        struct slice bits = arena_slice(&ownership->arena, value);
        struct slice name = slice_split(&bits, '\0');
        ownership->lane_blocks =
            arena_grow(&ownership->arena, ownership->lane_blocks, ownership->lane_block_count,
                       sizeof *ownership->lane_blocks);
        ownership->lane_blocks[ownership->lane_block_count++] =
            (struct lane_block){id_at(key, 1), id_at(key, 1 + ID_BYTES), name, bits};
    }
    return true;
}

void ownership_fini(struct ownership *ownership)
{
    arena_fini(&ownership->arena);
    *ownership = (struct ownership){0};
}

void ownership_count(const struct ownership *ownership, struct instances *instances)
{
    for (size_t i = 0; i < instances->count; i++) {
        instances->items[i].group_count = 0;
    }
    for (size_t i = 0; i < ownership->group_owner_count; i++) {
        struct instance *instance = instances_find(instances, ownership->group_owners[i].owner);
        if (instance != NULL) {
            instance->group_count++;
        }
    }
}

static int by_group(const void *group, const void *group_owner)
{
    return slice_compare(*(const struct slice *)group,
                         ((const struct group_owner *)group_owner)->group);
}

const struct group_owner *ownership_find_group(const struct ownership *ownership,
                                               struct slice group)
{
    return ownership->group_owner_count == 0
               ? NULL
               : bsearch(&group, ownership->group_owners, ownership->group_owner_count,
                         sizeof *ownership->group_owners, by_group);
}

const struct lane_block *ownership_lane_blocks(const struct ownership *ownership, struct uuid topic,
                                               size_t *count)
{
    const struct lane_block *blocks = ownership->lane_blocks;
    size_t first = 0;
    for (size_t end = ownership->lane_block_count; first < end;) {
        size_t middle = first + (end - first) / 2;
        if (memcmp(&blocks[middle].topic, &topic, ID_BYTES) < 0) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    *count = 0;
    while (first + *count < ownership->lane_block_count &&
           uuid_equal(blocks[first + *count].topic, topic)) {
        ++*count;
    }
    return *count > 0 ? &blocks[first] : NULL;
}

bool lane_block_has(const struct lane_block *block, int32_t lane)
{
    return lane >= 0 && (size_t)lane / 8 < block->bits.size &&
           (block->bits.data[lane / 8] >> lane % 8 & 1) != 0;
}

const struct instance *ownership_lane_owner(const struct ownership *ownership,
                                            const struct instances *instances, struct uuid topic,
                                            int32_t lane)
{
    size_t count = 0;
    const struct lane_block *lane_blocks = ownership_lane_blocks(ownership, topic, &count);
    for (size_t i = 0; i < count; i++) {
        const struct instance *instance = lane_block_has(&lane_blocks[i], lane)
                                              ? instances_find(instances, lane_blocks[i].owner)
                                              : NULL;
        if (instance != NULL) {
            return instance;
        }
    }
    return NULL;
}

/* Changes. */

static struct slice bytes_of(const struct uuid *id)
{
    return (struct slice){id->bytes, ID_BYTES};
}

void ownership_set_owner(struct store_txn *txn, struct slice group, struct uuid owner)
{
    struct buffer key = {0};
    buffer_append_byte(&key, GROUP_OWNER_KIND);
    buffer_append(&key, group);
    store_txn_put_bytes(txn, buffer_slice(&key),
                        uuid_is_zero(owner) ? SLICE_NULL : bytes_of(&owner));
    buffer_fini(&key);
}

void ownership_set_lanes(struct store_txn *txn, const struct lane_block *block)
{
    struct buffer key = {0};
    struct buffer value = {0};
    buffer_append_byte(&key, LANE_BLOCK_KIND);
    buffer_append(&key, bytes_of(&block->topic));
    buffer_append(&key, bytes_of(&block->owner));
    buffer_append(&value, block->name);
    buffer_append_byte(&value, '\0');
    buffer_append(&value, block->bits);
    store_txn_put_bytes(txn, buffer_slice(&key),
                        block->bits.data != NULL ? buffer_slice(&value) : SLICE_NULL);
    buffer_fini(&key);
    buffer_fini(&value);
}
