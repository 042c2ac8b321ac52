/* What operators are shown of the fleet. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "proxy/fleet/fleet_internal.h"
#include "proxy/fleet/peer_message.h"
#include "proxy/fleet/queue_json.h"
#include "shadow/runner/summary.h"

enum {
    QUEUE_LINES_MAX = 100, /* of warnings, and of notes: an outage gives each queue one */
    FAILURE_SHOWN_MS = 30000,
    OWNERS_ADVISED = 100, /* each reads the leases of all */
};

static struct instance_stats stats_elsewhere(struct fleet *fleet)
{
    struct instance_stats sum = {0};
    pthread_mutex_lock(&fleet->lock);
    for (size_t i = 0; i < fleet->instances.count; i++) {
        if (!uuid_equal(fleet->instances.items[i].peer_token, fleet->peer_token)) {
            const struct instance_stats *more = &fleet->instances.items[i].stats;
            sum.queues += more->queues;
            sum.workers += more->workers;
            sum.unfinished += more->unfinished;
            sum.warnings += more->warnings;
            sum.abandoned += more->abandoned;
            sum.notes += more->notes;
        }
    }
    pthread_mutex_unlock(&fleet->lock);
    return sum;
}

json_t *fleet_gaps(struct fleet *fleet)
{
    json_t *warnings = json_array();
    pthread_mutex_lock(&fleet->lock);
    int64_t unowned = fleet->metrics[FLEET_METRIC_UNOWNED_GROUPS]->value;
    if (fleet->round_failed > fleet->round_read) {
        field_append_format(warnings, "queues wait, because the store cannot say who owns them: %s",
                            fleet->store_failure.cause);
    } else if (fleet->round_read == 0) {
        field_append_format(warnings, "the store has yet to say who owns the queues");
    } else if (fleet->instances.count == 0 && !fleet->owns_queues) {
        field_append_format(warnings,
                            "no instance that can own queues is running: start one without "
                            "fleet.own_queues: false");
    } else if (unowned > 0) {
        field_append_format(warnings, "%" PRId64 " queue groups wait for a new owner", unowned);
    }
    pthread_mutex_unlock(&fleet->lock);
    return warnings;
}

static json_t *instance_json(const struct instance *instance)
{
    char address[ADDRESS_TEXT_SIZE];
    return json_pack("{s:o,s:o,s:s,s:I,s:I,s:I}", "id", json_text(slice_of(instance->name)),
                     "address", json_text(slice_of(address_format(&instance->address, address))),
                     "state", instance->is_leaving ? "stopping" : "up", "groups",
                     (json_int_t)instance->group_count, "queues",
                     (json_int_t)instance->stats.queues, "workers",
                     (json_int_t)instance->stats.workers);
}

/* An instance's name is its host's and a random part. */
static bool is_on_this_host(const struct fleet *fleet, const struct instance *instance)
{
    const char *own = fleet->env->instance_id;
    return strncmp(own, instance->name, (size_t)(strrchr(own, '-') - own) + 1) == 0;
}

json_t *fleet_status(struct fleet *fleet)
{
    json_t *warnings = fleet_gaps(fleet);
    json_t *instances = json_array();
    pthread_mutex_lock(&fleet->lock);
    for (size_t i = 0; i < fleet->instances.count; i++) {
        const struct instance *instance = &fleet->instances.items[i];
        json_array_append_new(instances, instance_json(instance));
        if (peer_message_common_version(instance->oldest_version, instance->newest_version) < 0) {
            field_append_format(warnings,
                                "the release of %s is too far from this one's for them to talk",
                                instance->name);
        } else if (address_is_loopback(&instance->address) && !is_on_this_host(fleet, instance)) {
            field_append_format(
                warnings, "%s is on another host, and its peer port on loopback: give it --peer",
                instance->name);
        }
    }
    if (fleet->instances.count > OWNERS_ADVISED) {
        field_append_format(warnings,
                            "over %d instances may own queues, which burdens the store: set "
                            "fleet.own_queues: false on sidecars",
                            OWNERS_ADVISED);
    }
    if (clock_monotonic_ms() - fleet->peer_failure_ms < FAILURE_SHOWN_MS &&
        instances_find(&fleet->instances, fleet->failed_peer) != NULL) {
        field_append_format(warnings, "%s", fleet->peer_failure.cause);
    }
    pthread_mutex_unlock(&fleet->lock);
    return json_pack("{s:s,s:b,s:o,s:o}", "instance", fleet->env->instance_id, "owns_queues",
                     fleet->owns_queues, "instances", instances, "warnings", warnings);
}

json_t *fleet_groups(struct fleet *fleet)
{
    json_t *groups = json_array();
    pthread_mutex_lock(&fleet->lock);
    for (size_t i = 0; i < fleet->ownership.group_owner_count; i++) {
        const struct group_owner *group_owner = &fleet->ownership.group_owners[i];
        const struct instance *instance = instances_find(&fleet->instances, group_owner->owner);
        json_array_append_new(
            groups, json_pack("{s:o,s:o}", "group", json_text(group_owner->group), "owner",
                              json_text(slice_of(instance != NULL ? instance->name : NULL))));
    }
    pthread_mutex_unlock(&fleet->lock);
    return groups;
}

struct queue_totals {
    struct instance_stats stats;
    json_t *warnings;
    json_t *notes;
};

static void add_line(json_t *lines, const struct queue_summary *summary, const char *text)
{
    if (text != NULL && json_array_size(lines) == QUEUE_LINES_MAX) {
        json_array_append_new(lines, json_string("and more: see `holdfast queue list`"));
    } else if (text != NULL && json_array_size(lines) < QUEUE_LINES_MAX) {
        char *line = mem_format("group %s on %s: %s", summary->group, summary->topic, text);
        json_array_append_new(lines, json_text(slice_of(line)));
        free(line);
    }
}

static void add_to_totals(void *context, const struct queue_summary *summary)
{
    struct queue_totals *totals = context;
    totals->stats.queues++;
    totals->stats.workers += summary->workers;
    totals->stats.unfinished += summary->stats.unfinished + summary->unread;
    totals->stats.abandoned += summary->is_abandoned || summary->is_retired;
    for (size_t i = 0; i < ALARM_COUNT; i++) {
        add_line(totals->warnings, summary, summary->alarms[i]);
    }
    char *note = queue_note(summary);
    add_line(totals->notes, summary, note);
    free(note);
}

json_t *fleet_queues_status(struct fleet *fleet)
{
    struct queue_totals totals = {.warnings = json_array(), .notes = json_array()};
    if (fleet_is_shared(fleet)) {
        totals.stats = stats_elsewhere(fleet);
    }
    if (totals.stats.warnings > 0) {
        field_append_format(
            totals.warnings,
            "queues that other instances own need attention: see `holdfast queue list`");
    }
    if (totals.stats.notes > 0) {
        json_array_append_new(
            totals.notes, json_string("queues that other instances own began after older "
                                      "records. For how to deliver those: holdfast queue list"));
    }
    runner_summarise(fleet_runner(fleet), add_to_totals, &totals);
    const struct instance_stats *f = &totals.stats;
    return json_pack("{s:I,s:I,s:I,s:I,s:o,s:o}", "queues", (json_int_t)f->queues, "abandoned",
                     (json_int_t)f->abandoned, "workers", (json_int_t)f->workers, "unfinished",
                     (json_int_t)f->unfinished, "warnings", totals.warnings, "notes", totals.notes);
}
