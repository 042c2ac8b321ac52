/* Deciding where groups go on from, and committing their offsets to match. */
#include "base/clock.h"
#include "base/format.h"
#include "policy/terms.h"
#include "proxy/gate/deed.h"
#include "shadow/cluster/inquiry.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/permits.h"

enum {
    PATIENCE_MS = 20 * 1000, /* for members to be told that they are held, and to leave */
    RETRY_MS = 1000,
};

enum choice {
    CHOICE_RESUME,
    CHOICE_REPLAY,
    CHOICE_SKIP,
    CHOICE_COUNT,
};

static const char *const choices[CHOICE_COUNT] = {"resume", "replay", "skip"};

struct ruling_on_groups {
    struct deed *deed;
    enum choice choice;
    int64_t time_ms; /* to replay from; negative for the start */
    uint64_t deadline_ms;
    json_t *known; /* {group: {"topics": {topic: {partition: offset}}, "queue", "trouble"}} */
    struct failure failure;
};

static json_t *child(json_t *object, const char *key)
{
    if (json_object_get(object, key) == NULL) {
        json_object_set_new(object, key, json_object());
    }
    return json_object_get(object, key); /* NULL if the key is not UTF-8 */
}

/* The groups that have offsets or a queue, and those whose members have come to the gate. */
static json_t *list_groups(struct deed *d)
{
    const struct inspection *in = deed_inspect(d);
    json_t *known = json_object();
    json_t *waiting = gate_copy_waiting(d->gate);
    for (void *i = json_object_iter(waiting); i != NULL; i = json_object_iter_next(waiting, i)) {
        json_object_set(child(known, json_object_iter_key(i)), "topics", json_object_iter_value(i));
    }
    json_decref(waiting);
    for (size_t i = 0; i < in->group_count; i++) {
        const struct group_facts *facts = &in->groups[i];
        json_t *group = child(known, facts->name);
        field_set_word(group, "trouble", facts->trouble);
        if (facts->is_queue) {
            json_object_set_new(group, "queue", json_true());
        }
        for (size_t k = 0; !facts->is_queue && k < facts->position_count; k++) {
            const struct group_position *p = &facts->positions[k];
            char *partition = mem_format("%d", p->partition);
            field_set_number(child(child(group, "topics"), p->topic), partition, p->offset);
            free(partition);
        }
    }
    return known;
}

/* Negative to leave it as it is. */
static int64_t target_of(const struct ruling_on_groups *r, const struct partition_facts *log,
                         const json_t *committed, int64_t by_time)
{
    if (r->choice == CHOICE_SKIP || (r->time_ms >= 0 && by_time < 0)) {
        return log->end_offset;
    }
    if (r->choice == CHOICE_REPLAY) {
        return r->time_ms >= 0 ? by_time : log->start_offset;
    }
    if (committed == NULL || log->end_offset < 0) {
        return -1;
    }
    int64_t offset = json_integer_value(committed);
    return offset > log->end_offset     ? log->end_offset
           : offset < log->start_offset ? log->start_offset
                                        : -1;
}

static bool commit_patiently(struct ruling_on_groups *r, struct inquiry *inquiry, const char *topic,
                             size_t count, const struct group_offset *offsets)
{
    while (!inquiry_write_group(inquiry, topic, count, offsets, &r->failure)) {
        if (inquiry_was_denied(inquiry) || clock_monotonic_ms() > r->deadline_ms ||
            !deed_pause(r->deed, RETRY_MS)) {
            return failure_wrap(&r->failure,
                                "cannot commit its offsets for %s, which takes a group "
                                "with no members (try again when their sessions have run out)",
                                topic);
        }
    }
    return true;
}

static bool move_in_topic(struct ruling_on_groups *r, struct inquiry *inquiry,
                          const struct topic_facts *topic, const json_t *committed, int64_t *moved)
{
    struct arena arena = {0};
    size_t count = (size_t)topic->partition_count;
    struct group_offset *offsets = arena_array(&arena, count, sizeof *offsets);
    int64_t *by_time = arena_array(&arena, count, sizeof *by_time);
    for (size_t i = 0; i < count; i++) {
        by_time[i] = r->time_ms;
    }
    bool ok =
        r->time_ms < 0 || inquiry_find_offsets(inquiry, topic->name, count, by_time, &r->failure);
    int64_t changes = 0;
    for (size_t i = 0; ok && i < count; i++) {
        ok = r->choice == CHOICE_RESUME || topic->partitions[i].end_offset >= 0 ||
             failure_set(&r->failure, "the offsets of %s-%zu are not to be had", topic->name, i);
        int64_t target =
            target_of(r, &topic->partitions[i],
                      json_object_get(committed, arena_format(&arena, "%zu", i)), by_time[i]);
        offsets[i].offset = target >= 0 ? target : GROUP_OFFSET_UNCHANGED;
        changes += target >= 0;
    }
    ok = ok && (changes == 0 || commit_patiently(r, inquiry, topic->name, count, offsets));
    *moved += ok ? changes : 0;
    arena_fini(&arena);
    return ok;
}

static bool apply(struct ruling_on_groups *r, const char *name, json_t *group, int64_t *moved)
{
    if (r->choice != CHOICE_RESUME && field_flag(group, "queue")) {
        return failure_set(&r->failure, "it is a queue: decide resume, and then use holdfast queue "
                                        "replay or holdfast queue delete");
    }
    if (field_text(group, "trouble")[0] != '\0') {
        return failure_set(&r->failure, "%s", field_text(group, "trouble"));
    }
    const json_t *chosen = json_object_get(r->deed->errand.request, "topics");
    json_t *topics =
        json_array_size(chosen) > 0 ? json_object() : json_incref(child(group, "topics"));
    for (size_t i = 0; i < json_array_size(chosen); i++) {
        child(topics, json_string_value(json_array_get(chosen, i)));
    }
    struct inquiry *inquiry = inquiry_new(r->deed->env, name);
    bool ok = true;
    for (void *i = json_object_iter(topics); ok && i != NULL;
         i = json_object_iter_next(topics, i)) {
        const struct topic_facts *topic =
            view_find(&r->deed->inspection.live, json_object_iter_key(i));
        ok = topic == NULL || move_in_topic(r, inquiry, topic, json_object_iter_value(i), moved);
    }
    inquiry_free(inquiry);
    json_decref(topics);
    return ok && (r->choice == CHOICE_RESUME || *moved > 0 ||
                  failure_set(&r->failure, "its topics are not known: name them with --topic"));
}

static bool is_decided(const struct deed *d, const char *name)
{
    return json_object_get(json_object_get(d->state, "groups"), name) != NULL;
}

bool deed_resume_undecided(struct deed *d, json_t *names)
{
    struct ruling_on_groups r = {d, CHOICE_RESUME, -1, clock_monotonic_ms() + PATIENCE_MS,
                                 .known = list_groups(d)};
    bool moves =
        strcmp(field_text(d->errand.request, "stage"), gate_stage_name(GATE_CONSUMERS)) != 0;
    bool ok = true;
    for (void *i = json_object_iter(r.known); ok && i != NULL;
         i = json_object_iter_next(r.known, i)) {
        const char *name = json_object_iter_key(i);
        int64_t moved = 0;
        if (is_decided(d, name)) {
            continue;
        }
        json_array_append_new(names, json_string(name));
        json_object_del(json_object_iter_value(i), "trouble"); /* the check has let that pass */
        ok = !moves || apply(&r, name, json_object_iter_value(i), &moved);
        if (!ok) {
            deed_refuse(d, ERRAND_UNAVAILABLE, "group %s is outside its log: %s", name,
                        r.failure.cause);
        } else if (moved > 0) {
            deed_record(d, "gate-moved", name,
                        mem_format("moved %lld offsets back inside the log", (long long)moved));
        }
    }
    json_decref(r.known);
    return ok;
}

static bool read_choice(struct deed *d, struct ruling_on_groups *r)
{
    const json_t *request = d->errand.request;
    struct failure *failure = &d->errand.failure;
    while (r->choice < CHOICE_COUNT &&
           strcmp(choices[r->choice], field_text(request, "decision")) != 0) {
        r->choice++;
    }
    r->time_ms =
        json_object_get(request, "time_ms") != NULL ? field_number(request, "time_ms") : -1;
    const json_t *topics = json_object_get(request, "topics");
    if (r->choice == CHOICE_COUNT || field_text(request, "group")[0] == '\0') {
        return failure_set(failure, "name a group, and then resume, replay or skip");
    }
    if (r->time_ms >= 0 && r->choice != CHOICE_REPLAY) {
        return failure_set(failure, "only replay takes --since");
    }
    if (json_array_size(topics) > 0 && r->choice == CHOICE_RESUME) {
        return failure_set(failure, "only replay and skip take --topic");
    }
    if (!permits_check_reason(request, failure)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(topics); i++) {
        const char *name = json_string_value(json_array_get(topics, i));
        if (name == NULL ||
            (deed_inspect(d)->is_reached && view_find(&d->inspection.live, name) == NULL)) {
            return failure_set(failure, "there is no topic %s",
                               name != NULL ? name : "without a name");
        }
    }
    return true;
}

static json_t *decide_one(struct ruling_on_groups *r, const char *name, json_t *group)
{
    int64_t moved = 0;
    bool ok = apply(r, name, group, &moved);
    json_t *outcome = json_pack("{s:s,s:I}", "group", name, "moved", (json_int_t)moved);
    if (ok) {
        field_set_word(json_object_get(r->deed->state, "groups"), name, choices[r->choice]);
    } else {
        field_set_text(outcome, "error", r->failure.cause, AUDIT_TEXT_MAX);
    }
    return outcome;
}

static void record_decisions(const struct ruling_on_groups *r, const json_t *outcomes)
{
    char time[CLOCK_TEXT_SIZE];
    for (size_t i = 0; i < json_array_size(outcomes); i++) {
        const json_t *outcome = json_array_get(outcomes, i);
        if (json_object_get(outcome, "error") == NULL) {
            deed_record(r->deed, "gate-decided", field_text(outcome, "group"),
                        mem_format("%s%s%s, which set %lld offsets", choices[r->choice],
                                   r->time_ms >= 0 ? " from " : "",
                                   r->time_ms >= 0 ? clock_format(r->time_ms, time) : "",
                                   (long long)field_number(outcome, "moved")));
        }
    }
}

/* A pattern decides only the groups that are undecided; a name also changes a decision. */
json_t *deed_decide(struct deed *d)
{
    struct ruling_on_groups r = {.deed = d};
    if (gate_state_stage(d->state) == GATE_OPEN) {
        return deed_refuse(d, ERRAND_CONFLICT, "no group is held: the gate is open to all");
    }
    if (!read_choice(d, &r)) {
        return errand_fail(&d->errand, ERRAND_MISTAKE);
    }
    if (!deed_inspect(d)->is_reached) {
        return deed_refuse(d, ERRAND_UNAVAILABLE,
                           "cannot read the cluster: see holdfast gate check");
    }
    const char *glob = field_text(d->errand.request, "group");
    bool is_pattern = strpbrk(glob, "*?") != NULL;
    r.known = list_groups(d);
    r.deadline_ms = clock_monotonic_ms() + PATIENCE_MS;
    if (!is_pattern) {
        child(r.known, glob);
    }
    json_t *outcomes = json_array();
    for (void *i = json_object_iter(r.known); i != NULL; i = json_object_iter_next(r.known, i)) {
        const char *name = json_object_iter_key(i);
        if (glob_match(glob, slice_of(name)) && !(is_pattern && is_decided(d, name))) {
            json_array_append_new(outcomes, decide_one(&r, name, json_object_iter_value(i)));
        }
    }
    json_t *answer = NULL;
    if (json_array_size(outcomes) == 0) {
        deed_refuse(d, ERRAND_NOT_FOUND, "no undecided group matches %s", glob);
    } else if (!gate_replace(d->gate, d->state, &d->errand.failure)) {
        errand_fail(&d->errand, ERRAND_UNAVAILABLE);
    } else {
        record_decisions(&r, outcomes);
        answer = json_pack("{s:s,s:O}", "decision", choices[r.choice], "groups", outcomes);
    }
    json_decref(outcomes);
    json_decref(r.known);
    return answer;
}
