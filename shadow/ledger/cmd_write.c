/* cmd_write: the commands in which an operator replaces records. Each changes all or nothing. */
#include "base/clock.h"
#include "base/format.h"
#include "base/json.h"
#include "policy/effective_rule.h"
#include "shadow/audit/audit_format.h"
#include "shadow/ledger/command_handlers.h"

struct replacement {
    struct catalog_entry *entry;
    struct topic_baseline record; /* an empty one forgets the topic */
};

struct revision {
    struct persist_edit edit;
    struct ledger *ledger;
    struct command *command;
    int64_t lock_token;
    struct arena arena;
    struct replacement *items;
    size_t count;
    char *cluster_id; /* NULL leaves it */
    bool sets_cluster_id;
    int64_t cluster_id_set_at_ms;
    json_t *lines;   /* about single topics, for the audit log */
    json_t *summary; /* its own line */
};

/* Takes the persist lock until revision_end, whatever it returns. */
static bool revision_begin(struct revision *r, struct ledger *l, struct command *cmd,
                           int64_t lock_token)
{
    *r = (struct revision){
        .ledger = l, .command = cmd, .lock_token = lock_token, .lines = json_array()};
    cmd->status = COMMAND_UNAVAILABLE;
    return persist_begin(l, &cmd->failure);
}

static void revision_add(struct revision *r, struct catalog_entry *entry,
                         struct topic_baseline record)
{
    r->items = arena_grow(&r->arena, r->items, r->count, sizeof *r->items);
    r->items[r->count++] = (struct replacement){entry, record};
}

static void revision_end(struct revision *r)
{
    persist_end(r->ledger);
    for (size_t i = 0; i < r->count; i++) {
        topic_baseline_fini(&r->items[i].record);
    }
    arena_fini(&r->arena);
    free(r->cluster_id);
    json_decref(r->lines);
    json_decref(r->summary);
}

/* Doing this twice puts everything back. */
static void swap(struct ledger *l, struct persist_edit *edit)
{
    struct revision *r = CONTAINER_OF(edit, struct revision, edit);
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; i < r->count; i++) {
        struct topic_baseline old = r->items[i].entry->record;
        r->items[i].entry->record = r->items[i].record;
        r->items[i].record = old;
        catalog_mark_unsaved(&l->catalog, r->items[i].entry);
    }
    if (r->sets_cluster_id) {
        char *old = l->catalog.cluster_id;
        int64_t old_ms = l->catalog.cluster_id_set_at_ms;
        l->catalog.cluster_id = r->cluster_id;
        l->catalog.cluster_id_set_at_ms = r->cluster_id_set_at_ms;
        l->catalog.head_is_unsaved = true;
        r->cluster_id = old;
        r->cluster_id_set_at_ms = old_ms;
    }
    pthread_mutex_unlock(&l->memory);
}

static void review(struct ledger *l, const struct revision *r)
{
    for (size_t i = 0; i < r->count; i++) {
        struct catalog_entry *e = r->items[i].entry;
        struct moment m = ledger_enter(l);
        catalog_note_deletion(&l->catalog, e->name); /* if it is one */
        if (catalog_entry_has_record(e)) {
            e->look_due_ms = m.now_ms;
            catalog_review(&l->catalog, e, &m);
        } else {
            catalog_remove(&l->catalog, e);
        }
        ledger_leave(l, &m);
    }
    scanner_hurry(l);
    status_publish_metrics(l);
}

/* So that no instance that missed the revision takes its own records for the better ones. */
static void stamp(struct ledger *l, struct revision *r)
{
    int64_t unix_ms = clock_unix_ms();
    pthread_mutex_lock(&l->memory);
    for (size_t i = 0; i < r->count; i++) {
        const struct topic_baseline *old = &r->items[i].entry->record;
        struct topic_baseline *next = &r->items[i].record;
        next->born_at_ms = old->born_at_ms;
        next->changed_at_ms = old->changed_at_ms;
        next->eased_at_ms = topic_baseline_stamp(old->eased_at_ms, unix_ms);
    }
    r->cluster_id_set_at_ms = topic_baseline_stamp(l->catalog.cluster_id_set_at_ms, unix_ms);
    pthread_mutex_unlock(&l->memory);
}

static void add_line(struct ledger *l, const json_t *line, enum audit_ring ring)
{
    audit_add(l->audit, (struct audit_note){json_deep_copy(line), ring, .is_provisional = true},
              clock_unix_ms());
}

static bool make(struct ledger *l, struct persist_edit *edit, struct failure *failure)
{
    struct revision *r = CONTAINER_OF(edit, struct revision, edit);
    if (!guard_lock_check(&l->locks, r->lock_token, failure)) {
        return false;
    }
    for (size_t i = 0; i < json_array_size(r->lines); i++) {
        add_line(l, json_array_get(r->lines, i), RING_CHANGES);
    }
    add_line(l, r->summary, RING_PERMITS);
    stamp(l, r);
    swap(l, edit);
    return true;
}

/* `summary` is for the audit log. */
static bool commit(struct revision *r, const char *verdict, const char *summary)
{
    r->edit = (struct persist_edit){make, swap};
    r->sets_cluster_id = r->cluster_id != NULL;
    r->summary = ledger_command_line(r->command, verdict);
    field_set_word(r->summary, "text", summary);
    if (!persist_commit(r->ledger, &r->edit, &r->command->failure)) {
        return false;
    }
    review(r->ledger, r);
    log_info(r->ledger->env->log, "an operator revised the ledger", log_text("event", verdict),
             log_text("text", summary),
             log_text("reason", field_text(r->command->request, "reason")));
    return true;
}

static bool is_chosen(const struct command *cmd, const char *name)
{
    const json_t *globs = json_object_get(cmd->request, "topics");
    for (size_t i = 0; i < json_array_size(globs); i++) {
        const char *glob = json_string_value(json_array_get(globs, i));
        if (glob != NULL && glob_match(glob, slice_of(name))) {
            return true;
        }
    }
    return command_flag(cmd, "all");
}

static void add_accepted(struct revision *r, struct resource resource, struct findings findings)
{
    for (size_t i = 0; i < findings.count; i++) {
        json_t *line = ledger_command_line(r->command, "drift-accepted");
        json_array_append_new(r->lines, audit_format_finding(line, resource, &findings.items[i]));
    }
}

/* The walk holds no lock between entries: only this thread removes any. */
static void plan_acceptance(struct revision *r)
{
    struct ledger *l = r->ledger;
    struct moment m = ledger_enter(l);
    if ((command_flag(r->command, "all") || command_flag(r->command, "cluster")) &&
        catalog_is_foreign(&l->catalog)) {
        add_accepted(r, (struct resource){RESOURCE_CLUSTER, ""},
                     catalog_cluster_drift(&l->catalog, &r->arena));
        r->cluster_id = mem_string(l->catalog.live_cluster_id);
    }
    for (struct catalog_entry *e = l->catalog.entries; e != NULL; e = catalog_entry_next(e)) {
        struct findings drift = catalog_drift(e, m.policy, &r->arena);
        struct topic_baseline next =
            drift.count > 0 ? catalog_as_seen(e, m.unix_ms) : (struct topic_baseline){0};
        pthread_mutex_unlock(&l->memory);
        if (drift.count > 0 && is_chosen(r->command, e->name)) {
            next.drift_digest = next.drift_since_ms = 0;
            add_accepted(r, (struct resource){RESOURCE_TOPIC, e->name}, drift);
            revision_add(r, e, next);
        } else {
            topic_baseline_fini(&next);
        }
        pthread_mutex_lock(&l->memory);
    }
    ledger_leave(l, &m);
}

/* During a recovery the records are what `restore` rebuilds from, and what shows the loss. */
static bool gate_lets_accept(const struct revision *r)
{
    struct ledger *l = r->ledger;
    pthread_mutex_lock(&l->memory);
    bool is_held =
        l->gate.is_closed || (l->gate.closes_by_itself && catalog_is_foreign(&l->catalog));
    for (size_t i = 0; i < r->count; i++) {
        is_held |= name_map_has(&l->gate.topics, r->items[i].entry->name);
    }
    pthread_mutex_unlock(&l->memory);
    if (is_held) {
        command_refuse(
            r->command, COMMAND_CONFLICT,
            "the recovery gate is closed, and accepting this would erase what the "
            "recovery needs. Run `holdfast gate check`; `holdfast restore` brings missing "
            "topics back, and `holdfast gate adopt --reason TEXT` accepts what is there");
    }
    return !is_held;
}

json_t *handle_accept(struct ledger *l, struct command *cmd, int64_t lock_token)
{
    if (!permits_check_reason(cmd->request, &cmd->failure)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    struct revision r;
    json_t *response = NULL;
    if (revision_begin(&r, l, cmd, lock_token)) {
        plan_acceptance(&r);
        const char *summary = arena_format(&r.arena, "accepted the drift of %zu topic%s%s", r.count,
                                           r.count == 1 ? "" : "s",
                                           r.cluster_id != NULL ? ", and another cluster" : "");
        if (json_array_size(r.lines) == 0) {
            command_refuse(cmd, COMMAND_NOT_FOUND,
                           "no such drift has been seen: see holdfast drift list");
        } else if (gate_lets_accept(&r) && commit(&r, "drift-accepted", summary)) {
            response = json_pack("{s:O}", "accepted", r.lines);
        }
    }
    revision_end(&r);
    return response;
}

/* Unlike accepted drift, this lets recorded offsets go back. */
static struct topic_baseline adopted(const struct catalog_entry *e, int64_t unix_ms)
{
    if (e->record.is_internal && e->state == CATALOG_ENTRY_ABSENT) {
        return (struct topic_baseline){0}; /* the brokers will make it as they see fit */
    }
    struct topic_baseline next = catalog_as_seen(e, unix_ms);
    next.drift_digest = next.drift_since_ms = 0;
    next.marker = e->seen_marker;
    bool has_offsets = e->state == CATALOG_ENTRY_LIVE && e->seen.partitions != NULL &&
                       next.facts.partitions != NULL;
    for (int32_t i = 0; has_offsets && i < next.facts.partition_count; i++) {
        if (e->seen.partitions[i].end_offset >= 0) {
            next.facts.partitions[i] = e->seen.partitions[i];
        }
    }
    return next;
}

/* ledger_adopt's arguments, on their way to the lock thread. */
struct adoption {
    struct ledger_wait wait;
    struct command *command;
    const struct cluster_look *look;
    const struct name_map *topics;
    const char *text;
};

static bool adopt(struct revision *r, const struct adoption *a)
{
    struct catalog *c = &r->ledger->catalog;
    const struct cluster_look *look = a->look;
    struct moment m = ledger_enter(r->ledger);
    m.now_ms = look->began_ms;
    catalog_believe(c, &look->snapshot, look->has_cluster ? &look->cluster : NULL, &m);
    catalog_note_all_deletions(c); /* this cluster may have no record of them */
    for (struct catalog_entry *e = c->entries; e != NULL; e = catalog_entry_next(e)) {
        if (catalog_entry_has_record(e) && e->state != CATALOG_ENTRY_UNSEEN && !e->is_unreadable &&
            !(e->record.facts.gone && e->state == CATALOG_ENTRY_ABSENT) &&
            (a->topics == NULL || name_map_has(a->topics, e->name))) {
            revision_add(r, e, adopted(e, m.unix_ms));
        }
    }
    ledger_leave(r->ledger, &m);
    r->cluster_id =
        look->snapshot.cluster_id[0] != '\0' ? mem_string(look->snapshot.cluster_id) : NULL;
    return commit(r, "gate-adopted", a->text);
}

static void on_adoption_locked(struct ledger_wait *wait)
{
    const struct adoption *a = CONTAINER_OF(wait, struct adoption, wait);
    if (wait->ok) {
        struct revision r;
        wait->ok = revision_begin(&r, wait->ledger, a->command, wait->token) && adopt(&r, a);
        revision_end(&r);
        lock_thread_release(wait->ledger, wait->token);
    } else {
        command_refuse(a->command, COMMAND_UNAVAILABLE, "%s", wait->failure.cause);
    }
    ledger_unblock(wait);
}

bool ledger_adopt(struct ledger *l, struct command *command, const struct cluster_look *look,
                  const struct name_map *topics, const char *text)
{
    struct adoption a = {
        {on_adoption_locked, .scope.is_cluster = true}, command, look, topics, text};
    return ledger_block(l, &l->lock_waits, &a.wait);
}

/* An imported record says nothing of offsets and dates, so those of the same log carry over. */
static struct topic_baseline merge(const struct topic_baseline *old,
                                   const struct topic_baseline *imported, int64_t unix_ms)
{
    struct topic_baseline next = topic_baseline_copy(old->facts.name != NULL ? old : imported);
    struct topic_facts facts = imported->facts;
    facts.id = uuid_is_zero(facts.id) ? old->facts.id : facts.id;
    facts.recreated_at_ms = old->facts.recreated_at_ms;
    topic_baseline_revise(&next, &facts, uuid_equal(facts.id, old->facts.id));
    json_decref(next.others);
    next.others = json_incref(imported->others);
    next.is_internal = imported->is_internal;
    next.gone_at_ms = !facts.gone ? 0 : old->gone_at_ms != 0 ? old->gone_at_ms : unix_ms;
    return next;
}

static void note_imported(struct revision *r, const char *name, const json_t *before,
                          const json_t *after)
{
    char *old_text = field_encode(before);
    char *new_text = after != NULL ? field_encode(after) : NULL;
    json_t *line = ledger_command_line(r->command, "imported");
    field_set_resource(line, (struct resource){RESOURCE_TOPIC, name});
    field_set_word(line, "text",
                   after != NULL ? "its record was replaced" : "its record was dropped");
    field_set_text(line, "old", old_text, AUDIT_TEXT_MAX);
    field_set_text(line, "new", new_text, AUDIT_TEXT_MAX);
    json_array_append_new(r->lines, line);
    free(new_text);
    free(old_text);
}

static void list_name(json_t *response, const char *list, const char *name)
{
    json_array_append_new(json_object_get(response, list), json_string(name));
}

static void plan_record(const struct topic_baseline *imported, struct revision *r, json_t *response)
{
    struct ledger *l = r->ledger;
    const char *name = imported->facts.name;
    pthread_mutex_lock(&l->memory);
    struct catalog_entry *e = command_flag(r->command, "dry_run")
                                  ? catalog_find(&l->catalog, slice_of(name))
                                  : catalog_find_or_add(&l->catalog, name);
    struct topic_baseline old = e != NULL && catalog_entry_has_record(e)
                                    ? topic_baseline_copy(&e->record)
                                    : (struct topic_baseline){0};
    pthread_mutex_unlock(&l->memory);

    struct topic_baseline next = merge(&old, imported, clock_unix_ms());
    json_t *before =
        old.facts.name != NULL ? topic_baseline_write(&old, TOPIC_BASELINE_PORTABLE) : NULL;
    json_t *after = topic_baseline_write(&next, TOPIC_BASELINE_PORTABLE);
    if (json_equal(before, after)) {
        field_set_number(response, "unchanged", field_number(response, "unchanged") + 1);
        topic_baseline_fini(&next);
    } else {
        list_name(response, before != NULL ? "changed" : "added", name);
        revision_add(r, e, next);
        if (before != NULL) {
            note_imported(r, name, before, after);
        }
    }
    json_decref(after);
    json_decref(before);
    topic_baseline_fini(&old);
}

static void plan_pruning(const struct topic_baseline_list *list, struct revision *r,
                         json_t *response)
{
    struct ledger *l = r->ledger;
    struct name_map listed = {0};
    for (size_t i = 0; i < list->count; i++) {
        name_map_put(&listed, list->records[i].facts.name, "", 0);
    }
    pthread_mutex_lock(&l->memory);
    for (struct catalog_entry *e = l->catalog.entries; e != NULL; e = catalog_entry_next(e)) {
        if (!catalog_entry_has_record(e) || !e->record.facts.gone ||
            e->state == CATALOG_ENTRY_LIVE || name_map_has(&listed, e->name)) {
            continue;
        }
        json_t *before = topic_baseline_write(&e->record, TOPIC_BASELINE_PORTABLE);
        pthread_mutex_unlock(&l->memory);
        note_imported(r, e->name, before, NULL);
        json_decref(before);
        list_name(response, "dropped", e->name);
        revision_add(r, e, (struct topic_baseline){0});
        pthread_mutex_lock(&l->memory);
    }
    pthread_mutex_unlock(&l->memory);
    name_map_clear(&listed);
}

static json_t *plan_import(const struct topic_baseline_list *list, struct revision *r)
{
    struct ledger *l = r->ledger;
    json_t *response =
        json_pack("{s:b,s:[],s:[],s:[],s:i}", "dry_run", command_flag(r->command, "dry_run"),
                  "added", "changed", "dropped", "unchanged", 0);
    for (size_t i = 0; i < list->count; i++) {
        plan_record(&list->records[i], r, response);
    }
    if (command_flag(r->command, "prune")) {
        plan_pruning(list, r, response);
    }
    pthread_mutex_lock(&l->memory);
    if (list->cluster_id[0] != '\0' &&
        !slice_is(slice_of(l->catalog.cluster_id), list->cluster_id)) {
        r->cluster_id = mem_string(list->cluster_id);
        field_set_word(response, "cluster_id", list->cluster_id);
    }
    pthread_mutex_unlock(&l->memory);
    return response;
}

json_t *handle_import(struct ledger *l, struct command *cmd, int64_t lock_token)
{
    struct topic_baseline_list list;
    struct topic_baseline_mistake mistake;
    if (!topic_baseline_list_read(json_object_get(cmd->request, "ledger"), &list, &mistake)) {
        return command_refuse(cmd, COMMAND_INVALID, "%s", mistake.failure.cause);
    }
    struct revision r;
    json_t *response = revision_begin(&r, l, cmd, lock_token) ? plan_import(&list, &r) : NULL;
    bool is_dry_run = command_flag(cmd, "dry_run");
    bool ok = response != NULL;
    if (ok && !is_dry_run && (r.count > 0 || r.cluster_id != NULL)) {
        ok = commit(&r, "imported",
                    arena_format(&r.arena, "added %zu records, changed %zu and dropped %zu%s",
                                 json_array_size(json_object_get(response, "added")),
                                 json_array_size(json_object_get(response, "changed")),
                                 json_array_size(json_object_get(response, "dropped")),
                                 r.cluster_id != NULL ? ", and set the cluster's id" : ""));
    }
    revision_end(&r);
    topic_baseline_list_fini(&list);

    /* A restart would take the pruned records back from the cluster. */
    struct ledger_wait flush = {.doomed = &(struct view){.topic_count = 0}};
    if (ok && !is_dry_run && command_flag(cmd, "prune") &&
        !ledger_block(l, &l->deleted_waits, &flush)) {
        ok = failure_set(&cmd->failure,
                         "the file is imported, but run it again to finish pruning: %s",
                         flush.failure.cause);
    }
    if (!ok) {
        json_decref(response);
    }
    return ok ? response : NULL;
}
