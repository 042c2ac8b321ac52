#include "proxy/fleet/ownership.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    GROUP_OWNER_KIND = 'g',
    LANE_BLOCK_KIND = 'l',
    ID_BYTES = sizeof(struct uuid),
};

/* Badges. */

void instance_format(const struct instance *badge, char note[STORE_NOTE_SIZE])
{
    const struct instance_stats *f = &badge->figures;
    char pass[UUID_TEXT_SIZE];
    char address[ADDRESS_TEXT_SIZE];
    snprintf(note, STORE_NOTE_SIZE, "%d %d %s %s %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
             badge->oldest_version, badge->newest_version, uuid_format(badge->pass, pass),
             address_format(&badge->address, address), badge->is_leaving, f->queues, f->workers,
             f->unfinished, f->warnings);
}

static uint64_t next_number(struct slice *rest, int64_t most, bool *ok)
{
    int64_t value = 0;
    *ok &= slice_to_int64(slice_split(rest, ' '), &value) && value >= 0 && value <= most;
    return *ok ? (uint64_t)value : 0;
}

bool instance_parse(struct slice lease_name, const struct store_lease *lease,
                    struct instance *badge)
{
    *badge = (struct instance){0};
    memcpy(badge->name, lease->holder, sizeof badge->name);
    bool ok = slice_starts_with(lease_name, slice_of(INSTANCE_PREFIX)) &&
              uuid_parse(slice_skip(lease_name, strlen(INSTANCE_PREFIX)), &badge->id) &&
              !uuid_is_zero(badge->id);
    struct slice rest = slice_of(lease->note);
    badge->oldest_version = (int16_t)next_number(&rest, INT16_MAX, &ok);
    badge->newest_version = (int16_t)next_number(&rest, INT16_MAX, &ok);
    ok &= uuid_parse(slice_split(&rest, ' '), &badge->pass);
    char *address = slice_to_string(slice_split(&rest, ' '));
    struct failure unused;
    ok &= address_parse(&badge->address, address, false, &unused);
    free(address);
    badge->is_leaving = next_number(&rest, 1, &ok) == 1;
    badge->figures.queues = next_number(&rest, INT64_MAX, &ok);
    badge->figures.workers = next_number(&rest, INT64_MAX, &ok);
    badge->figures.unfinished = next_number(&rest, INT64_MAX, &ok);
    badge->figures.warnings = next_number(&rest, INT64_MAX, &ok);
    return ok;
}

struct instance *instances_find(const struct instances *badges, struct uuid id)
{
    for (size_t i = 0; i < badges->count; i++) {
        if (uuid_equal(badges->items[i].id, id)) {
            return &badges->items[i];
        }
    }
    return NULL;
}

struct instance *instances_heir(const struct instances *badges, uint64_t seen_by_ms,
                                struct uuid except, struct uuid favourite)
{
    struct instance *best = NULL;
    for (size_t i = 0; i < badges->count; i++) {
        struct instance *badge = &badges->items[i];
        if (badge->is_leaving || badge->seen_ms > seen_by_ms || uuid_equal(badge->id, except)) {
            continue;
        }
        if (best == NULL || badge->group_count < best->group_count ||
            (badge->group_count == best->group_count && uuid_equal(badge->id, favourite))) {
            best = badge;
        }
    }
    return best;
}

size_t instances_surplus(const struct instances *badges, uint64_t seen_by_ms, struct uuid id)
{
    const struct instance *fullest = NULL;
    size_t groups = 0;
    size_t owners = 0;
    for (size_t i = 0; i < badges->count; i++) {
        const struct instance *badge = &badges->items[i];
        if (badge->is_leaving) {
            continue;
        }
        fullest = fullest == NULL || badge->group_count > fullest->group_count ? badge : fullest;
        if (badge->seen_ms <= seen_by_ms || uuid_equal(badge->id, id)) {
            groups += badge->group_count;
            owners++;
        }
    }
    const struct instance *heir = instances_heir(badges, seen_by_ms, id, id);
    if (heir == NULL || owners == 0 || !uuid_equal(fullest->id, id) ||
        fullest->group_count < heir->group_count + 2) {
        return 0;
    }
    size_t share = (groups + owners - 1) / owners;
    return fullest->group_count > share ? fullest->group_count - share : 1;
}

/* Rows. */

/* Doubles an array whenever its count reaches a power of two. */
static void *make_room(void *items, size_t count, size_t size)
{
    return (count & (count - 1)) == 0 ? mem_resize(items, count > 0 ? 2 * count : 1, size) : items;
}

static struct uuid id_at(struct slice bytes, size_t offset)
{
    struct uuid id;
    memcpy(id.bytes, slice_head(slice_skip(bytes, offset), ID_BYTES).data, ID_BYTES);
    return id;
}

bool ownership_add_row(void *context, struct slice key, struct slice value)
{
    struct ownership *chart = context;
    if (key.size > 1 && key.data[0] == GROUP_OWNER_KIND && value.size >= ID_BYTES) {
        chart->deeds = make_room(chart->deeds, chart->group_owner_count, sizeof *chart->deeds);
        chart->deeds[chart->group_owner_count++] =
            (struct group_owner){arena_slice(&chart->arena, slice_skip(key, 1)), id_at(value, 0)};
    } else if (key.size == 1 + 2 * ID_BYTES && key.data[0] == LANE_BLOCK_KIND &&
               slice_contains(value, '\0')) {
        struct slice bits = arena_slice(&chart->arena, value);
        struct slice name = slice_split(&bits, '\0');
        chart->plots = make_room(chart->plots, chart->lane_block_count, sizeof *chart->plots);
        chart->plots[chart->lane_block_count++] =
            (struct lane_block){id_at(key, 1), id_at(key, 1 + ID_BYTES), name, bits};
    }
    return true;
}

void ownership_fini(struct ownership *chart)
{
    free(chart->deeds);
    free(chart->plots);
    arena_fini(&chart->arena);
    *chart = (struct ownership){0};
}

void ownership_count(const struct ownership *chart, struct instances *badges)
{
    for (size_t i = 0; i < badges->count; i++) {
        badges->items[i].group_count = 0;
    }
    for (size_t i = 0; i < chart->group_owner_count; i++) {
        struct instance *badge = instances_find(badges, chart->deeds[i].owner);
        if (badge != NULL) {
            badge->group_count++;
        }
    }
}

static int by_group(const void *group, const void *deed)
{
    return slice_compare(*(const struct slice *)group, ((const struct group_owner *)deed)->group);
}

const struct group_owner *ownership_deed(const struct ownership *chart, struct slice group)
{
    return chart->group_owner_count == 0 ? NULL
                                         : bsearch(&group, chart->deeds, chart->group_owner_count,
                                                   sizeof *chart->deeds, by_group);
}

static int by_topic(const void *topic, const void *plot)
{
    return memcmp(topic, &((const struct lane_block *)plot)->topic, ID_BYTES);
}

const struct lane_block *ownership_plots(const struct ownership *chart, struct uuid topic,
                                         size_t *count)
{
    *count = 0;
    const struct lane_block *first = chart->lane_block_count == 0
                                         ? NULL
                                         : bsearch(&topic, chart->plots, chart->lane_block_count,
                                                   sizeof *chart->plots, by_topic);
    if (first == NULL) {
        return NULL;
    }
    while (first > chart->plots && uuid_equal(first[-1].topic, topic)) {
        first--;
    }
    while (first + *count < chart->plots + chart->lane_block_count &&
           uuid_equal(first[*count].topic, topic)) {
        ++*count;
    }
    return first;
}

bool lane_block_has(const struct lane_block *plot, int32_t lane)
{
    return lane >= 0 && (size_t)lane / 8 < plot->bits.size &&
           (plot->bits.data[lane / 8] >> lane % 8 & 1) != 0;
}

const struct instance *ownership_lane_owner(const struct ownership *chart,
                                            const struct instances *badges, struct uuid topic,
                                            int32_t lane)
{
    size_t count = 0;
    const struct lane_block *plots = ownership_plots(chart, topic, &count);
    for (size_t i = 0; i < count; i++) {
        const struct instance *badge =
            lane_block_has(&plots[i], lane) ? instances_find(badges, plots[i].owner) : NULL;
        if (badge != NULL) {
            return badge;
        }
    }
    return NULL;
}

/* Changes. */

static struct slice bytes_of(const struct uuid *id)
{
    return (struct slice){id->bytes, ID_BYTES};
}

static void amend(struct ownership_txn *a, struct buffer *key, struct slice value)
{
    a->changes = make_room(a->changes, a->count, sizeof *a->changes);
    a->changes[a->count++] = (struct store_change){arena_slice(&a->arena, buffer_slice(key)),
                                                   arena_slice(&a->arena, value)};
    buffer_fini(key);
}

void amend_deed(struct ownership_txn *a, struct slice group, struct uuid owner)
{
    struct buffer key = {0};
    buffer_append_byte(&key, GROUP_OWNER_KIND);
    buffer_append(&key, group);
    amend(a, &key, uuid_is_zero(owner) ? SLICE_NULL : bytes_of(&owner));
}

void amend_lane_block(struct ownership_txn *a, const struct lane_block *plot)
{
    struct buffer key = {0};
    struct buffer value = {0};
    buffer_append_byte(&key, LANE_BLOCK_KIND);
    buffer_append(&key, bytes_of(&plot->topic));
    buffer_append(&key, bytes_of(&plot->owner));
    buffer_append(&value, plot->name);
    buffer_append_byte(&value, '\0');
    buffer_append(&value, plot->bits);
    amend(a, &key, plot->bits.data != NULL ? buffer_slice(&value) : SLICE_NULL);
    buffer_fini(&value);
}

void ownership_txn_fini(struct ownership_txn *a)
{
    free(a->changes);
    arena_fini(&a->arena);
    *a = (struct ownership_txn){0};
}
