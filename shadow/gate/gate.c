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
    settings_release(settings);
    pthread_mutex_init(&g->file_lock, NULL);
    pthread_mutex_init(&g->store_lock, NULL);
    pthread_mutex_init(&g->lock, NULL);
    pthread_cond_init(&g->changed, NULL);
    g->waiting = json_object();
    g->alerts = json_object();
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
    json_decref(g->in_file);
    json_decref(g->in_store);
    json_decref(g->state);
    json_decref(g->released);
    json_decref(g->held_ids);
    json_decref(g->waiting);
    json_decref(g->alerts);
    pthread_cond_destroy(&g->changed);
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
        return (struct gate_posture){.stage = GATE_OPEN, .is_observing = true};
    }
    return (struct gate_posture){.stage = gate_state_stage(g->state),
                                 .holds_topics =
                                     json_object_size(json_object_get(g->state, "topics")) > 0,
                                 .closes_by_itself = !g->is_alerting,
                                 .released_ms = g->released_ms};
}

void gate_publish(struct gate *g, json_t *next, bool has_closed)
{
    if (g->state != NULL && gate_state_holds(g->state) && !gate_state_holds(next)) {
        json_decref(g->released);
        g->released = json_incref(g->state);
        g->released_ms = clock_monotonic_ms();
    }
    json_decref(g->state);
    json_decref(g->held_ids);
    g->state = next;
    g->held_ids = json_object();
    json_t *topics = json_object_get(next, "topics");
    for (void *i = json_object_iter(topics); i != NULL; i = json_object_iter_next(topics, i)) {
        json_object_set_new(g->held_ids, field_text(json_object_iter_value(i), "id"), json_true());
    }
    struct gate_posture posture = posture_of(g);
    if (posture.stage == GATE_OPEN) {
        json_object_clear(g->waiting);
        g->waiting_count = 0;
    }
    pthread_mutex_lock(&g->ledger->memory);
    g->ledger->catalog.is_frozen = posture.stage == GATE_HELD;
    json_decref(g->ledger->closed_gate);
    g->ledger->closed_gate =
        posture.stage != GATE_OPEN || posture.holds_topics ? json_incref(next) : NULL;
    g->ledger->gate_closes_by_itself = posture.closes_by_itself;
    pthread_mutex_unlock(&g->ledger->memory);
    metric_set(metrics_series(g->env->metrics, &stage_family, NULL), posture.stage);
    metric_set(metrics_series(g->env->metrics, &topics_family, NULL),
               posture.holds_topics ? (int64_t)json_object_size(topics) : 0);
    g->listener(g->context, has_closed && posture.stage != GATE_OPEN);
    pthread_cond_signal(&g->changed);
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
        json_object_clear(g->alerts);
        gate_publish(g, json_incref(g->state), true);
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

static json_t *member(const json_t *object, struct slice key)
{
    return json_object_getn(object, key.data != NULL ? (const char *)key.data : "", key.size);
}

bool gate_holds_topic(struct gate *g, struct slice name, struct uuid id)
{
    char text[UUID_TEXT_SIZE];
    pthread_mutex_lock(&g->lock);
    const json_t *found = name.data != NULL ? member(json_object_get(g->state, "topics"), name)
                                            : json_object_get(g->held_ids, uuid_format(id, text));
    bool holds = found != NULL && !g->is_observing;
    pthread_mutex_unlock(&g->lock);
    return holds;
}

static bool covers(const json_t *state, struct slice topic)
{
    return gate_state_stage(state) != GATE_OPEN ||
           member(json_object_get(state, "topics"), topic) != NULL;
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
    bool is_decided = member(json_object_get(g->state, "groups"), group) != NULL;
    bool holds = !gate_stage_lets_group(posture_of(g).stage, is_decided);
    pthread_mutex_unlock(&g->lock);
    return holds;
}

/* A name that JSON cannot hold is left out: only `gate open all` lets such a group in. */
static json_t *remember(struct gate *g, json_t *object, struct slice name)
{
    if (object != NULL && name.size > 0 && name.size <= AUDIT_TEXT_MAX &&
        !slice_contains(name, 0) && member(object, name) == NULL &&
        g->waiting_count < GATE_WAITING_MAX &&
        json_object_setn_new(object, (const char *)name.data, name.size, json_object()) == 0) {
        g->waiting_count++;
    }
    return member(object, name);
}

void gate_note_waiting(struct gate *g, struct slice group, struct slice topic)
{
    pthread_mutex_lock(&g->lock);
    remember(g, remember(g, g->waiting, group), topic);
    pthread_mutex_unlock(&g->lock);
}

void gate_audit(struct gate *g, json_t *line)
{
    audit_add(g->ledger->audit, (struct audit_note){line, .ring = RING_PERMITS}, clock_unix_ms());
}

const char *gate_next_step(const json_t *state)
{
    switch (gate_state_stage(state)) {
    case GATE_HELD:
        return "run `holdfast gate check`. If you replaced a test cluster on purpose, run "
               "`holdfast gate adopt --drop-missing --reason test && holdfast gate open all`";
    case GATE_CONSUMERS:
        return "decide each group with `holdfast gate decide GROUP resume|replay|skip --reason "
               "TEXT`, then run `holdfast gate open producers`";
    case GATE_PRODUCERS:
        return "run `holdfast gate open all` to let in connectors and the undecided groups";
    default:
        return !gate_state_holds(state)
                   ? "nothing"
                   : "run `holdfast gate check`. To keep what is there now, run "
                     "`holdfast gate adopt --reason TEXT && holdfast gate open all`";
    }
}

static void hold(struct gate *g, const char *cause, bool is_automatic)
{
    json_t *next = json_deep_copy(g->state);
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
    gate_audit(g, line);
    metric_add(metrics_series(g->env->metrics, &alerts_family, NULL), 1);
}

static void alert(struct gate *g, const char *cause)
{
    if (json_object_get(g->alerts, cause) == NULL && json_object_size(g->alerts) < ALERTS_MAX &&
        json_object_set_new(g->alerts, cause, json_true()) == 0) {
        record_alert(g, "gate-would-hold", cause);
        log_warn(g->env->log, "the recovery gate would close, but is set only to report",
                 log_text("cause", cause));
    }
}

void gate_close_by_itself(struct gate *g, const char *cause)
{
    if (!posture_of(g).closes_by_itself) {
        alert(g, cause);
    } else if (gate_state_stage(g->state) != GATE_HELD) {
        hold(g, cause, true);
        record_alert(g, "gate-held", cause);
    }
}

/* Following a held topic to its new id is no decision, so the serial stays: it must not overtake
 * the operator who has just restored that topic and is adopting it. */
void gate_close_topics(struct gate *g, json_t *topics)
{
    json_t *next = NULL;
    for (void *i = json_object_iter(topics); i != NULL; i = json_object_iter_next(topics, i)) {
        const char *name = json_object_iter_key(i);
        json_t *topic = json_object_iter_value(i);
        const json_t *held = json_object_get(json_object_get(g->state, "topics"), name);
        const char *cause = field_text(topic, "cause");
        if (!posture_of(g).closes_by_itself) {
            alert(g, cause);
            continue;
        }
        if (!json_equal(topic, held)) {
            next = next != NULL ? next : json_deep_copy(g->state);
            json_object_set(json_object_get(next, "topics"), name, topic);
        }
        if (held == NULL || strcmp(field_text(held, "cause"), cause) != 0) {
            gate_state_note_hold(next, cause, clock_unix_ms());
            record_alert(g, "gate-held", cause);
            log_error(g->env->log, "the recovery gate holds a topic", log_text("topic", name),
                      log_text("cause", cause), log_text("next", gate_next_step(next)));
        }
    }
    if (next != NULL) {
        gate_publish(g, next, false);
    }
}

/* This is no decision, so the serial stays: it must not outrank a hold that the store has. */
static void learn_cluster(struct gate *g, const char *seen_id)
{
    json_t *next = json_deep_copy(g->state);
    pthread_mutex_lock(&g->ledger->memory);
    const char *recorded_id = g->ledger->catalog.cluster_id;
    field_set_word(next, "cluster_id", recorded_id != NULL ? recorded_id : seen_id);
    pthread_mutex_unlock(&g->ledger->memory);
    gate_publish(g, next, false);
}

void gate_see_cluster(struct gate *g, struct slice id)
{
    char *text = slice_to_string(id);
    json_t *repaired = field_string(text, AUDIT_NAME_MAX);
    const char *seen_id = json_string_value(repaired);
    free(text);
    pthread_mutex_lock(&g->lock);
    if (seen_id[0] != '\0') {
        free(g->seen_cluster_id);
        g->seen_cluster_id = mem_string(seen_id);
        if (field_text(g->state, "cluster_id")[0] == '\0') {
            learn_cluster(g, seen_id);
        }
        if (strcmp(field_text(g->state, "cluster_id"), seen_id) != 0) {
            char *cause = gate_word_other_cluster(field_text(g->state, "cluster_id"), seen_id);
            gate_close_by_itself(g, cause);
            free(cause);
        }
    }
    pthread_mutex_unlock(&g->lock);
    json_decref(repaired);
}

json_t *gate_copy_state(struct gate *g)
{
    (void)!gate_share(g, &(struct failure){""});
    pthread_mutex_lock(&g->lock);
    json_t *copy = json_deep_copy(g->state);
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

static void warn(json_t *warnings, char *text)
{
    json_array_append_new(warnings, field_string(text, AUDIT_TEXT_MAX));
    free(text);
}

static void add_warnings(const struct gate *g, json_t *warnings)
{
    struct gate_posture posture = posture_of(g);
    if (posture.stage != GATE_OPEN) {
        warn(warnings, mem_format("Applications are held, because %s. Next, %s.",
                                  field_text(g->state, "cause"), gate_next_step(g->state)));
    }
    json_t *topics = json_object_get(g->state, "topics");
    void *i = posture.holds_topics ? json_object_iter(topics) : NULL;
    for (size_t n = 0; i != NULL && n < TOPICS_SHOWN_MAX;
         n++, i = json_object_iter_next(topics, i)) {
        warn(warnings,
             mem_format("A topic is held, because %s. Next, %s.",
                        field_text(json_object_iter_value(i), "cause"), gate_next_step(g->state)));
    }
    for (i = json_object_iter(g->alerts); i != NULL; i = json_object_iter_next(g->alerts, i)) {
        warn(warnings, mem_format("It would have closed, because %s.", json_object_iter_key(i)));
    }
    if (g->file_trouble.cause[0] != '\0') {
        warn(warnings, mem_format("Its state is not saved: %s.", g->file_trouble.cause));
    }
    if (g->store_trouble.cause[0] != '\0' && g->ledger->is_shared) {
        warn(warnings, mem_format("It neither follows nor reaches the other instances: %s.",
                                  g->store_trouble.cause));
    } else if (g->store_trouble.cause[0] != '\0' && gate_state_holds(g->state)) {
        warn(warnings, mem_format("Its state is not in the store: %s.", g->store_trouble.cause));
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
        json_t *decided = json_object_get(g->state, "groups");
        int64_t waiting = 0;
        for (void *i = json_object_iter(g->waiting); i != NULL;
             i = json_object_iter_next(g->waiting, i)) {
            waiting += json_object_get(decided, json_object_iter_key(i)) == NULL;
        }
        field_set_number(status, "closed_unix_ms", field_number(g->state, "since_ms"));
        field_set_number(status, "decided_groups", (int64_t)json_object_size(decided));
        field_set_number(status, "waiting_groups", waiting);
    }
    if (posture.holds_topics) {
        field_set_number(status, "held_topics",
                         (int64_t)json_object_size(json_object_get(g->state, "topics")));
    }
    add_warnings(g, warnings);
    pthread_mutex_unlock(&g->lock);
    json_object_set_new(status, "warnings", warnings);
    return status;
}
