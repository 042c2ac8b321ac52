#include "proxy/fleet/ownership.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    DEED_KIND = 'g',
    PLOT_KIND = 'l',
    ID_BYTES = sizeof(struct uuid),
};

/* Badges. */

void badge_format(const struct badge *badge, char note[STORE_NOTE_SIZE])
{
    const struct figures *f = &badge->figures;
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

bool badge_parse(struct slice lease_name, const struct store_lease *lease, struct badge *badge)
{
    *badge = (struct badge){0};
    memcpy(badge->name, lease->holder, sizeof badge->name);
    bool ok = slice_starts_with(lease_name, slice_of(BADGE_PREFIX)) &&
              uuid_parse(slice_skip(lease_name, strlen(BADGE_PREFIX)), &badge->id) &&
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

struct badge *badges_find(const struct badges *badges, struct uuid id)
{
    for (size_t i = 0; i < badges->count; i++) {
        if (uuid_equal(badges->items[i].id, id)) {
            return &badges->items[i];
        }
    }
    return NULL;
}

struct badge *badges_heir(const struct badges *badges, uint64_t seen_by_ms, struct uuid except,
                          struct uuid favourite)
{
    struct badge *best = NULL;
    for (size_t i = 0; i < badges->count; i++) {
        struct badge *badge = &badges->items[i];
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

size_t badges_surplus(const struct badges *badges, uint64_t seen_by_ms, struct uuid id)
{
    const struct badge *fullest = NULL;
    size_t groups = 0;
    size_t owners = 0;
    for (size_t i = 0; i < badges->count; i++) {
        const struct badge *badge = &badges->items[i];
        if (badge->is_leaving) {
            continue;
        }
        fullest = fullest == NULL || badge->group_count > fullest->group_count ? badge : fullest;
        if (badge->seen_ms <= seen_by_ms || uuid_equal(badge->id, id)) {
            groups += badge->group_count;
            owners++;
        }
    }
    const struct badge *heir = badges_heir(badges, seen_by_ms, id, id);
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

bool chart_add_row(void *context, struct slice key, struct slice value)
{
    struct chart *chart = context;
    if (key.size > 1 && key.data[0] == DEED_KIND && value.size >= ID_BYTES) {
        chart->deeds = make_room(chart->deeds, chart->deed_count, sizeof *chart->deeds);
        chart->deeds[chart->deed_count++] =
            (struct deed){arena_slice(&chart->arena, slice_skip(key, 1)), id_at(value, 0)};
    } else if (key.size == 1 + 2 * ID_BYTES && key.data[0] == PLOT_KIND &&
               slice_contains(value, '\0')) {
        struct slice bits = arena_slice(&chart->arena, value);
        struct slice name = slice_split(&bits, '\0');
        chart->plots = make_room(chart->plots, chart->plot_count, sizeof *chart->plots);
        chart->plots[chart->plot_count++] =
            (struct plot){id_at(key, 1), id_at(key, 1 + ID_BYTES), name, bits};
    }
    return true;
}

void chart_fini(struct chart *chart)
{
    free(chart->deeds);
    free(chart->plots);
    arena_fini(&chart->arena);
    *chart = (struct chart){0};
}

void chart_count(const struct chart *chart, struct badges *badges)
{
    for (size_t i = 0; i < badges->count; i++) {
        badges->items[i].group_count = 0;
    }
    for (size_t i = 0; i < chart->deed_count; i++) {
        struct badge *badge = badges_find(badges, chart->deeds[i].owner);
        if (badge != NULL) {
            badge->group_count++;
        }
    }
}

static int by_group(const void *group, const void *deed)
{
    return slice_compare(*(const struct slice *)group, ((const struct deed *)deed)->group);
}

const struct deed *chart_deed(const struct chart *chart, struct slice group)
{
    return chart->deed_count == 0
               ? NULL
               : bsearch(&group, chart->deeds, chart->deed_count, sizeof *chart->deeds, by_group);
}

static int by_topic(const void *topic, const void *plot)
{
    return memcmp(topic, &((const struct plot *)plot)->topic, ID_BYTES);
}

const struct plot *chart_plots(const struct chart *chart, struct uuid topic, size_t *count)
{
    *count = 0;
    const struct plot *first =
        chart->plot_count == 0
            ? NULL
            : bsearch(&topic, chart->plots, chart->plot_count, sizeof *chart->plots, by_topic);
    if (first == NULL) {
        return NULL;
    }
    while (first > chart->plots && uuid_equal(first[-1].topic, topic)) {
        first--;
    }
    while (first + *count < chart->plots + chart->plot_count &&
           uuid_equal(first[*count].topic, topic)) {
        ++*count;
    }
    return first;
}

bool plot_has(const struct plot *plot, int32_t lane)
{
    return lane >= 0 && (size_t)lane / 8 < plot->bits.size &&
           (plot->bits.data[lane / 8] >> lane % 8 & 1) != 0;
}

const struct badge *chart_lane_owner(const struct chart *chart, const struct badges *badges,
                                     struct uuid topic, int32_t lane)
{
    size_t count = 0;
    const struct plot *plots = chart_plots(chart, topic, &count);
    for (size_t i = 0; i < count; i++) {
        const struct badge *badge =
            plot_has(&plots[i], lane) ? badges_find(badges, plots[i].owner) : NULL;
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

static void amend(struct amendment *a, struct buffer *key, struct slice value)
{
    a->changes = make_room(a->changes, a->count, sizeof *a->changes);
    a->changes[a->count++] = (struct store_change){arena_slice(&a->arena, buffer_slice(key)),
                                                   arena_slice(&a->arena, value)};
    buffer_fini(key);
}

void amend_deed(struct amendment *a, struct slice group, struct uuid owner)
{
    struct buffer key = {0};
    buffer_append_byte(&key, DEED_KIND);
    buffer_append(&key, group);
    amend(a, &key, uuid_is_zero(owner) ? SLICE_NULL : bytes_of(&owner));
}

void amend_plot(struct amendment *a, const struct plot *plot)
{
    struct buffer key = {0};
    struct buffer value = {0};
    buffer_append_byte(&key, PLOT_KIND);
    buffer_append(&key, bytes_of(&plot->topic));
    buffer_append(&key, bytes_of(&plot->owner));
    buffer_append(&value, plot->name);
    buffer_append_byte(&value, '\0');
    buffer_append(&value, plot->bits);
    amend(a, &key, plot->bits.data != NULL ? buffer_slice(&value) : SLICE_NULL);
    buffer_fini(&value);
}

void amendment_fini(struct amendment *a)
{
    free(a->changes);
    arena_fini(&a->arena);
    *a = (struct amendment){0};
}
