#include "shadow/runner/positions.h"

#include "base/clock.h"
#include "base/format.h"
#include "shadow/runner/queue_instance.h"

static struct group_facts read_queue(const struct settings *settings, struct store *store,
                                     struct slice store_namespace, struct arena *arena)
{
    struct slice rest = slice_skip(store_namespace, strlen(QUEUE_NAMESPACE_PREFIX));
    const char *topic = arena_string(arena, slice_split(&rest, '/'));
    struct group_facts facts = {.name = arena_string(arena, rest), .is_queue = true};
    const struct queue_rule *rule = queue_rule_find(&settings->queues, facts.name, topic);
    size_t half = settings->queues.memory_bytes / 2;
    struct queue_config config = {*rule, queue_limits_within(half, half, rule)};
    config.rule.group = facts.name;
    config.rule.topic = topic;

    struct failure failure;
    struct queue_rows rows = {0};
    struct queue *queue = NULL;
    if (store_read(store, store_namespace, slice_of(""), runner_row_collect, &rows, &failure) !=
            STORE_OK ||
        !runner_row_take(&rows, &(struct runner_row){0}, &failure) ||
        (rows.count > 0 &&
         (queue = queue_load(&rows, &config, 0, (struct queue_moment){1, clock_unix_ms()},
                             &failure)) == NULL)) {
        facts.trouble = arena_format(arena, "its state for %s: %s", topic, failure.cause);
    } else if (queue != NULL) {
        facts.position_count = (size_t)queue_partition_count(queue);
        facts.positions = arena_array(arena, facts.position_count, sizeof *facts.positions);
        for (int32_t i = 0; i < queue_partition_count(queue); i++) {
            struct queue_position at = queue_position(queue, i);
            int64_t unfinished = (int64_t)queue_unfinished_below(queue, i, at.fetch_offset);
            facts.positions[i] =
                (struct group_position){topic, i, at.fetch_offset, at.start_offset,
                                        at.fetch_offset - at.start_offset - unfinished};
        }
        facts.cluster_id = arena_string(arena, slice_of(queue_identity(queue)->cluster_id));
        facts.topic_id = queue_identity(queue)->topic_id;
        queue_free(queue);
    }
    queue_rows_fini(&rows);
    return facts;
}

bool positions_read(const struct context *env, positions_visit_fn *visit, void *context,
                    struct arena *arena, struct failure *failure)
{
    struct queue_rows namespaces = {0};
    struct store *store = store_connect(env, failure);
    const struct settings *settings = settings_acquire(env->settings);
    bool ok = store != NULL && store_list(store, slice_of(QUEUE_NAMESPACE_PREFIX),
                                          runner_row_collect, &namespaces, failure) == STORE_OK;
    for (size_t i = 0; ok && i < namespaces.count; i++) {
        struct group_facts facts = read_queue(settings, store, namespaces.items[i].key, arena);
        visit(context, &facts);
    }
    settings_release(settings);
    store_close(store);
    queue_rows_fini(&namespaces);
    return ok;
}
