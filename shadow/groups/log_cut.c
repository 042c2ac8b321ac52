#include "shadow/groups/log_cut.h"

#include "base/wire/errors.h"

enum {
    PARTITIONS_PER_REQUEST = 2000
};

static int64_t higher(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

struct log_cut log_cut_of(const struct topic_snapshot *topic, const struct group_listing *listing,
                          bool is_forecast, struct arena *arena)
{
    return (struct log_cut){
        .topic = topic,
        .groups = group_listing_find(listing, topic->facts.name),
        .below = arena_array(arena, (size_t)topic->facts.partition_count, sizeof(int64_t)),
        .kept_ms = CONFIG_UNLIMITED,
        .kept_bytes = CONFIG_UNLIMITED,
        .is_forecast = is_forecast,
    };
}

static int64_t kept(const struct log_cut *cut, const struct config *config, enum setting s)
{
    int64_t limit = config_get(config, s);
    if (!config_expires(config) || limit == CONFIG_UNLIMITED) {
        return CONFIG_UNLIMITED;
    }
    return cut->is_forecast ? limit - limit / FORECAST_MARGIN : limit;
}

void log_cut_set_retention(struct log_cut *cut, const struct config *config)
{
    cut->kept_ms = kept(cut, config, SETTING_RETENTION_MS);
    cut->kept_bytes = kept(cut, config, SETTING_RETENTION_BYTES);
}

/* Counting. */

/* NULL if the topic has no such partition now. */
static const struct partition_facts *log_of(const struct log_cut *cut,
                                            const struct listed_offset *at)
{
    const struct topic_facts *topic = &cut->topic->facts;
    return at->partition >= 0 && at->partition < topic->partition_count
               ? &topic->partitions[at->partition]
               : NULL;
}

static bool is_behind(const struct log_cut *cut, const struct partition_facts *log, int64_t offset)
{
    return offset < log->end_offset - (cut->is_forecast ? 1 : 0);
}

struct unread_records log_cut_count(const struct log_cut *cut, struct listed_offsets group)
{
    struct unread_records unread = {.is_incomplete = cut->topic->presence == TOPIC_UNKNOWN};
    for (size_t i = 0; i < group.count && cut->topic->presence == TOPIC_PRESENT; i++) {
        const struct listed_offset *at = &group.items[i];
        const struct partition_facts *log = log_of(cut, at);
        unread.is_incomplete |= log != NULL && log->end_offset < 0;
        if (log == NULL || !is_behind(cut, log, at->offset)) {
            continue;
        }
        if (at->offset < log->start_offset) {
            unread.overtaken += (uint64_t)(log->start_offset - at->offset);
            unread.stuck_at += (uint64_t)at->offset + 1;
        }
        int64_t below = cut->below[at->partition];
        unread.is_incomplete |= below == CUT_UNKNOWN;
        below = below < log->end_offset ? below : log->end_offset;
        unread.cut_off += (uint64_t)higher(below - higher(at->offset, log->start_offset), 0);
    }
    return unread;
}

int64_t log_cut_by_size(const struct log_cut *cut, const struct partition_facts *log, int64_t bytes)
{
    int64_t count = log->end_offset - log->start_offset;
    if (bytes < 0 && cut->is_forecast) { /* a log that has lost its start may be at its limit */
        return log->start_offset > 0 ? log->start_offset + count / FORECAST_MARGIN : 0;
    }
    if (bytes < 0 || bytes <= cut->kept_bytes) {
        return bytes < 0 ? CUT_UNKNOWN : 0;
    }
    return log->end_offset - (int64_t)((double)count * ((double)cut->kept_bytes / (double)bytes));
}

/* Asking the leaders. */

struct cut_partition {
    struct log_cut *cut;
    int32_t index;
    int32_t leader;
};

static void raise_cut(const struct cut_partition *p, int64_t offset)
{
    int64_t *below = &p->cut->below[p->index];
    *below = *below == CUT_UNKNOWN || offset == CUT_UNKNOWN ? CUT_UNKNOWN : higher(*below, offset);
}

/* Appends those that still have records which some group has not read. */
static void list_unread_partitions(struct log_cut *cut, struct buffer *partitions)
{
    const struct topic_facts *topic = &cut->topic->facts;
    bool *is_unread = mem_array((size_t)topic->partition_count + 1, sizeof *is_unread);
    for (size_t i = 0; i < cut->groups.count; i++) {
        const struct listed_offset *at = &cut->groups.items[i];
        const struct partition_facts *log = log_of(cut, at);
        if (log != NULL && log->start_offset < log->end_offset && is_behind(cut, log, at->offset)) {
            is_unread[at->partition] = true;
        }
    }
    for (int32_t i = 0; i < topic->partition_count; i++) {
        if (is_unread[i]) {
            struct cut_partition p = {cut, i, cut->topic->leaders[i]};
            buffer_append(partitions, (struct slice){(uint8_t *)&p, sizeof p});
        }
    }
    free(is_unread);
}

static void locate_by_time(const struct client *client, const struct address *leader,
                           const struct cut_partition *partitions, size_t count, int64_t unix_ms)
{
    struct offset_query *queries = mem_array(count, sizeof *queries);
    size_t asked = 0;
    for (const struct cut_partition *p = partitions; p < partitions + count; p++) {
        if (p->cut->kept_ms < unix_ms) {
            queries[asked++] = (struct offset_query){p->cut->topic->facts.name, p->index,
                                                     .time_ms = unix_ms - p->cut->kept_ms};
        }
    }
    bool ok = asked > 0 && !client_is_cancelled(client) &&
              client_list_offsets(client, leader, queries, asked, &(struct failure){""});
    const struct offset_query *query = queries;
    for (const struct cut_partition *p = partitions; p < partitions + count; p++) {
        if (p->cut->kept_ms < unix_ms) {
            raise_cut(p, !ok || query->error_code != ERROR_NONE ? CUT_UNKNOWN
                         : query->offset >= 0                   ? query->offset
                                                                : INT64_MAX);
            query++;
        }
    }
    free(queries);
}

static void locate_by_size(const struct client *client, const struct address *leader,
                           const struct cut_partition *partitions, size_t count)
{
    struct log_bytes *sizes = mem_array(count, sizeof *sizes);
    size_t asked = 0;
    for (const struct cut_partition *p = partitions; p < partitions + count; p++) {
        if (p->cut->kept_bytes != CONFIG_UNLIMITED) {
            sizes[asked++] = (struct log_bytes){p->cut->topic->facts.name, p->index, -1};
        }
    }
    if (asked > 0) {
        client_log_sizes(client, leader, sizes, asked);
    }
    const struct log_bytes *size = sizes;
    for (const struct cut_partition *p = partitions; p < partitions + count; p++) {
        if (p->cut->kept_bytes != CONFIG_UNLIMITED) {
            const struct topic_facts *topic = &p->cut->topic->facts;
            /* A broker tells only the local part of a tiered log. */
            bool is_tiered = config_get(&topic->config, SETTING_REMOTE_STORAGE) != 0;
            raise_cut(p, log_cut_by_size(p->cut, &topic->partitions[p->index],
                                         is_tiered ? -1 : size->bytes));
            size++;
        }
    }
    free(sizes);
}

void log_cuts_locate(const struct client *client, const struct cluster_snapshot *cluster,
                     struct log_cut *cuts, size_t count, int64_t unix_ms)
{
    struct buffer listed = {0};
    for (struct log_cut *cut = cuts; cut < cuts + count; cut++) {
        if (cut->topic->presence == TOPIC_PRESENT &&
            (cut->kept_ms != CONFIG_UNLIMITED || cut->kept_bytes != CONFIG_UNLIMITED)) {
            list_unread_partitions(cut, &listed);
        }
    }
    const struct cut_partition *all = (const void *)listed.data;
    size_t total = listed.size / sizeof *all;
    struct cut_partition *led = mem_array(PARTITIONS_PER_REQUEST, sizeof *led);
    for (size_t node = 0; node < cluster->node_count; node++) {
        size_t taken = 0;
        for (size_t i = 0; i < total; i++) {
            if (all[i].leader == cluster->node_ids[node]) {
                led[taken++] = all[i];
            }
            if (taken == PARTITIONS_PER_REQUEST || (taken > 0 && i + 1 == total)) {
                locate_by_time(client, &cluster->node_addresses[node], led, taken, unix_ms);
                locate_by_size(client, &cluster->node_addresses[node], led, taken);
                taken = 0;
            }
        }
    }
    free(led);
    buffer_fini(&listed);
}
