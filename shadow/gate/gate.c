#include "shadow/gate/gate.h"

#include "base/clock.h"
#include "base/json.h"
#include "shadow/gate/gate_internal.h"

enum {
    ALERTS_MAX = 100,
    TOPICS_SHOWN_MAX = 20,
};

static const struct metric_family stage_family = {
    "holdfast_gate_stage",
    METRIC_GAUGE,
    "Whom the recovery gate lets in: 0 nobody, 1 consumers, 2 producers too, 3 all.",
    {0}};
static const struct metric_family topics_family = {
    "holdfast_gate_held_topics", METRIC_GAUGE, "Topics that are held on their own.", {0}};
static const struct metric_family alerts_family = {
    "holdfast_gate_alerts_total",
    METRIC_COUNTER,
    "Times that the gate closed by itself, or would have but for its settings.",
    {0}};

struct gate *gate_new(const struct context *env, struct ledger *ledger, gate_listener *listener,
                      void *context)
{
    struct gate *g = mem_alloc(sizeof *g);
    *g = (struct gate){.env = env, .ledger = ledger, .listener = listener, .context = context};
    const struct settings *settings = settings_acquire(env->settings);
    g->path = mem_format("%s/gate.json", settings->state_dir);
    g->is_shared = store_is_shared(settings);
    settings_release(settings);
    pthread_mutex_init(&g->file_lock, NULL);
    pthread_mutex_init(&g->store_lock, NULL);
    pthread_mutex_init(&g->lock, NULL);
    g->executor = executor_new(
        (struct executor_config){.name = "gate-sync", .context = g, .tick = gate_sync_tick});

    g->seen_cluster_id = mem_string("");
    metric_add(metrics_series(env->metrics, &alerts_family, NULL), 0);
    gate_publish(g, gate_state_new(), false);
    gate_follow_settings(g);
    gate_read_file(g);
    (void)!gate_share(g, &(struct failure){""});
    return g;
}

void gate_free(struct gate *g)
{
    store_close(g->store);
    gate_state_release(g->in_file);
    gate_state_release(g->in_store);
    gate_state_release(g->state);
    gate_state_release(g->released);
    name_map_clear(&g->held_ids);
    name_map_clear(&g->waiting);
    name_map_clear(&g->alerts);
    executor_free(g->executor);
    pthread_mutex_destroy(&g->lock);
    pthread_mutex_destroy(&g->file_lock);
    pthread_mutex_destroy(&g->store_lock);
    free(g->seen_cluster_id);
    free(g->path);
    free(g);
}

static struct gate_posture posture_of(const struct gate *g)
{
    if (g->is_observing) {
        return (struct gate_posture){
            .stage = GATE_OPEN, .is_observing = true, .is_moving = gate_is_moving(g)};
    }
    return (struct gate_posture){.stage = gate_is_moving(g) ? GATE_HELD : g->state->stage,
                                 .is_moving = gate_is_moving(g),
                                 .holds_topics = name_map_count(&g->state->topics) > 0,
                                 .closes_by_itself = !g->is_alerting,
                                 .is_in_doubt = g->is_cluster_in_doubt && !g->is_alerting,
                                 .released_ms = g->released_ms};
}

static void restrict_ledger(struct gate *g)
{
    struct gate_posture posture = posture_of(g);
    struct gate_restrictions restrictions = {
        .is_held = posture.stage == GATE_HELD,
        .is_closed = posture.stage != GATE_OPEN,
        .closes_by_itself = posture.closes_by_itself,
        .is_cluster_in_doubt = g->is_cluster_in_doubt,
        .topics = posture.holds_topics ? g->state->topics : (struct name_map){0},
    };
    ledger_set_gate(g->ledger, &restrictions);
}

void gate_doubt_cluster(struct gate *g, bool is_in_doubt)
{
    pthread_mutex_lock(&g->lock);
    g->is_cluster_in_doubt = is_in_doubt;
    restrict_ledger(g);
    pthread_mutex_unlock(&g->lock);
}

void gate_publish(struct gate *g, struct gate_state *next, bool has_closed)
{
    if (g->state != NULL && gate_state_holds(g->state) && !gate_state_holds(next)) {
        gate_state_assign(&g->released, g->state);
        g->released_ms = clock_monotonic_ms();
    }
    gate_state_release(g->state);
    g->state = next;
    name_map_clear(&g->held_ids);
    NAME_MAP_EACH (topic, &next->topic_ids) {
        name_map_put(&g->held_ids, topic->text, "", 0);
    }
    struct gate_posture posture = posture_of(g);
    if (posture.stage == GATE_OPEN) {
        name_map_clear(&g->waiting);
    }
    restrict_ledger(g);
    metric_set(metrics_series(g->env->metrics, &stage_family, NULL), posture.stage);
    metric_set(metrics_series(g->env->metrics, &topics_family, NULL),
               posture.holds_topics ? (int64_t)name_map_count(&next->topics) : 0);
    g->listener(g->context, has_closed && posture.stage != GATE_OPEN);
    executor_wake(g->executor);
}

void gate_follow_settings(struct gate *g)
{
    const struct settings *settings = settings_acquire(g->env->settings);
    bool is_observing = settings->policy.mode == MODE_OBSERVE;
    bool is_alerting = settings->gate.auto_hold == AUTO_HOLD_ALERT;
    settings_release(settings);
    pthread_mutex_lock(&g->lock);
    if (is_observing != g->is_observing || is_alerting != g->is_alerting) {
        g->is_observing = is_observing;
        g->is_alerting = is_alerting;
        name_map_clear(&g->alerts);
        gate_publish(g, gate_state_retain(g->state), true);
    }
    pthread_mutex_unlock(&g->lock);
}

struct gate_posture gate_posture(struct gate *g)
{
    pthread_mutex_lock(&g->lock);
    struct gate_posture posture = posture_of(g);
    pthread_mutex_unlock(&g->lock);
    return posture;
}

bool gate_holds_topic(struct gate *g, struct slice name, struct uuid id)
{
    char text[UUID_TEXT_SIZE];
    pthread_mutex_lock(&g->lock);
    const struct name_entry *found =
        name.data != NULL ? name_map_find(&g->state->topics, name)
                          : name_map_find(&g->held_ids, slice_of(uuid_format(id, text)));
    bool holds = found != NULL && !g->is_observing;
    pthread_mutex_unlock(&g->lock);
    return holds;
}

static bool covers(const struct gate_state *state, struct slice topic)
{
    return state->stage != GATE_OPEN || name_map_find(&state->topics, topic) != NULL;
}

bool gate_has_held_topic(struct gate *g, struct slice name, uint64_t within_ms)
{
    pthread_mutex_lock(&g->lock);
    bool is_recent = g->released != NULL && clock_monotonic_ms() < g->released_ms + within_ms;
    bool has_held = covers(g->state, name) || (is_recent && covers(g->released, name));
    pthread_mutex_unlock(&g->lock);
    return has_held;
}

bool gate_holds_group(struct gate *g, struct slice group)
{
    pthread_mutex_lock(&g->lock);
    bool is_decided = name_map_find(&g->state->groups, group) != NULL;
    bool holds = !gate_stage_lets_group(posture_of(g).stage, is_decided);
    pthread_mutex_unlock(&g->lock);
    return holds;
}

struct ledger *gate_ledger(const struct gate *g)
{
    return g->ledger;
}

const char *gate_next_step(const struct gate_state *state)
{
    switch (state->stage) {
    case GATE_HELD:
        if (gate_state_is_adopted(state)) {
            return "run `holdfast gate open consumers`";
        }
        if (slice_starts_with(slice_of(state->cause), slice_of(GATE_FAILOVER_CAUSE))) {
            return "let the failover finish. If it has stopped, do as it says";
        }
        return "run `holdfast gate check`, and `holdfast restore` if topics are missing. If you "
               "replaced a test cluster on purpose, run "
               "`holdfast gate adopt --drop-missing --reason test && holdfast gate open all`";
    case GATE_CONSUMERS:
        return "decide whether each group is to resume, replay or skip. For all to resume, run "
               "`holdfast gate decide '*' resume --reason TEXT`. Then run "
               "`holdfast gate open producers`";
    case GATE_PRODUCERS:
        return "run `holdfast gate open all` to let in connectors and the undecided groups";
    default:
        if (gate_state_is_adopted(state)) {
            return "run `holdfast gate open all`";
        }
        return !gate_state_holds(state)
                   ? "nothing"
                   : "run `holdfast gate check`. To keep what is there now, run "
                     "`holdfast gate adopt --reason TEXT && holdfast gate open all`";
    }
}

static void hold(struct gate *g, const char *cause, bool is_automatic)
{
    struct gate_state *next = gate_state_copy(g->state);
    gate_state_hold(next, cause, clock_unix_ms());
    gate_state_note_hold(next, is_automatic ? cause : NULL, clock_unix_ms());
    gate_publish(g, next, true);
    log_error(g->env->log, "the recovery gate is closed: applications are held",
              log_text("cause", cause), log_text("next", gate_next_step(next)));
}

bool gate_hold(struct gate *g, const char *cause, struct failure *failure)
{
    pthread_mutex_lock(&g->lock);
    bool may_hold = !g->is_observing;
    if (may_hold) {
        hold(g, cause, false);
    }
    pthread_mutex_unlock(&g->lock);
    return may_hold || failure_set(failure, "policy.mode is observe, in which nothing is held");
}

static void record_alert(struct gate *g, const char *verdict, const char *cause)
{
    json_t *line = audit_line(verdict);
    field_set_text(line, "text", cause, AUDIT_TEXT_MAX);
    ledger_audit_line(g->ledger, line);
    metric_add(metrics_series(g->env->metrics, &alerts_family, NULL), 1);
}

static void alert(struct gate *g, const char *cause)
{
    if (!name_map_has(&g->alerts, cause) && name_map_count(&g->alerts) < ALERTS_MAX) {
        name_map_put(&g->alerts, cause, "", 0);
        record_alert(g, "gate-would-hold", cause);
        log_warn(g->env->log, "the recovery gate would close, but is set only to report",
                 log_text("cause", cause));
    }
}

void gate_close_by_itself(struct gate *g, const char *cause)
{
    if (!posture_of(g).closes_by_itself) {
        alert(g, cause);
    } else if (posture_of(g).stage != GATE_HELD) {
        hold(g, cause, true);
        record_alert(g, "gate-held", cause);
    }
}

/* A held topic that was made anew stays held, also for the clients that name it by id. Following
 * it to its new id is no decision, so the serial stays: it must not overtake the operator who has
 * just restored that topic and is adopting it. */
void gate_close_topics(struct gate *g, const struct disaster_signs *signs)
{
    struct gate_state *next = NULL;
    NAME_MAP_EACH (topic, &signs->topic_ids) {
        struct slice name = slice_of(topic->name);
        const struct name_entry *held = name_map_find(&g->state->topics, name);
        const struct name_entry *misshapen = name_map_find(&signs->misshapen, name);
        CHECK(misshapen != NULL || held != NULL);
        const char *cause = misshapen != NULL ? misshapen->text : held->text;
        if (!posture_of(g).closes_by_itself) {
            alert(g, cause);
            continue;
        }
        bool is_new_hold = held == NULL || strcmp(held->text, cause) != 0;
        if (is_new_hold ||
            strcmp(name_map_find(&g->state->topic_ids, name)->text, topic->text) != 0) {
            next = next != NULL ? next : gate_state_copy(g->state);
            name_map_put(&next->topics, topic->name, cause, 0);
            name_map_put(&next->topic_ids, topic->name, topic->text, 0);
        }
        if (is_new_hold) {
            gate_state_note_hold(next, cause, clock_unix_ms());
            record_alert(g, "gate-held", cause);
            log_error(g->env->log, "the recovery gate holds a topic",
                      log_text("topic", topic->name), log_text("cause", cause),
                      log_text("next", gate_next_step(next)));
        }
    }
    if (next != NULL) {
        gate_publish(g, next, false);
    }
}

void gate_take_cluster_id(struct gate *g, const char *id)
{
    if (strcmp(g->state->cluster_id, id) != 0) {
        struct gate_state *next = gate_state_copy(g->state);
        field_repair(&next->cluster_id, id, SIZE_MAX);
        gate_publish(g, next, false);
    }
}

void gate_see_cluster(struct gate *g, struct slice id)
{
    char *text = slice_to_string(id);
    pthread_mutex_lock(&g->lock);
    if (text[0] != '\0') {
        field_repair(&g->seen_cluster_id, text, AUDIT_NAME_MAX);
        const char *seen_id = g->seen_cluster_id;
        if (g->state->cluster_id[0] == '\0') {
            struct ledger_summary ledger = ledger_summary(g->ledger);
            gate_take_cluster_id(g, ledger.cluster_id[0] != '\0' ? ledger.cluster_id : seen_id);
        }
        if (strcmp(g->state->cluster_id, seen_id) != 0) {
            struct failure other = gate_other_cluster_cause(g->state->cluster_id, seen_id);
            gate_close_by_itself(g, other.cause);
        }
    }
    pthread_mutex_unlock(&g->lock);
    free(text);
}

struct gate_state *gate_copy_state(struct gate *g)
{
    (void)!gate_share(g, &(struct failure){""});
    pthread_mutex_lock(&g->lock);
    struct gate_state *copy = gate_state_copy(g->state);
    pthread_mutex_unlock(&g->lock);
    return copy;
}

char *gate_copy_seen_cluster(struct gate *g)
{
    pthread_mutex_lock(&g->lock);
    char *copy = mem_string(g->seen_cluster_id);
    pthread_mutex_unlock(&g->lock);
    return copy;
}

static void add_warnings(const struct gate *g, json_t *warnings)
{
    struct gate_posture posture = posture_of(g);
    if (posture.stage != GATE_OPEN) {
        field_append_format(warnings, "Applications are held, because %s. Next, %s.",
                            g->state->cause, gate_next_step(g->state));
    }
    size_t shown = 0;
    NAME_MAP_EACH (topic, &g->state->topics) {
        if (!posture.holds_topics || shown++ == TOPICS_SHOWN_MAX) {
            break;
        }
        field_append_format(warnings, "A topic is held, because %s. Next, %s.", topic->text,
                            gate_next_step(g->state));
    }
    NAME_MAP_EACH (cause, &g->alerts) {
        field_append_format(warnings, "It would have closed, because %s.", cause->name);
    }
    if (g->file_trouble.cause[0] != '\0') {
        field_append_format(warnings, "Its state is not saved: %s.", g->file_trouble.cause);
    }
    if (g->store_trouble.cause[0] != '\0' && g->is_shared) {
        field_append_format(warnings, "It neither follows nor reaches the other instances: %s.",
                            g->store_trouble.cause);
    } else if (g->store_trouble.cause[0] != '\0' && gate_state_holds(g->state)) {
        field_append_format(warnings, "Its state is not in the store: %s.", g->store_trouble.cause);
    }
}

json_t *gate_status(void *gate)
{
    struct gate *g = gate;
    json_t *warnings = json_array();
    pthread_mutex_lock(&g->lock);
    struct gate_posture posture = posture_of(g);
    json_t *status = json_pack("{s:s}", "stage", gate_stage_name(posture.stage));
    if (posture.stage != GATE_OPEN) {
        const struct name_map *decided = &g->state->groups;
        field_set_number(status, "closed_unix_ms", g->state->since_ms);
        field_set_number(status, "decided_groups", (int64_t)name_map_count(decided));
        field_set_number(status, "waiting_groups",
                         (int64_t)gate_count_waiting(&g->waiting, decided));
    }
    if (posture.holds_topics) {
        field_set_number(status, "held_topics", (int64_t)name_map_count(&g->state->topics));
    }
    if (posture.stage != GATE_OPEN || posture.holds_topics) {
        json_object_set_new(status, "adopted", json_boolean(gate_state_is_adopted(g->state)));
    }
    add_warnings(g, warnings);
    gate_add_failover_status(g, status, warnings);
    pthread_mutex_unlock(&g->lock);
    json_object_set_new(status, "warnings", warnings);
    return status;
}
