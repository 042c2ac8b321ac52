/* cmd_permits: the commands that make, list and revoke approvals and overrides. */
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "shadow/ledger/command_handlers.h"

enum {
    SHARE_MS = 4000,
    SHARE_POLL_MS = 20,
};

/* An edit of the approvals, by an operator. */
struct approval_edit {
    struct persist_edit edit;
    struct command *cmd;
    struct permit *approval; /* to add; NULL to revoke the one that the request names */
    bool needs_two;
    struct permit added; /* as it was committed; zeroed until it is made */
    json_t *earlier;     /* an approval of the same refusal that is waiting to be used; or NULL */
};

static json_t *shown_permit(const struct permit *permit)
{
    /* An override that came back from the override log has the members of a line. */
    static const char *const inner[] = {"verdict", "seq", "count", "spenders", "granted"};
    json_t *copy = permit_to_json(permit);
    for (size_t i = 0; i < COUNT_OF(inner); i++) {
        json_object_del(copy, inner[i]);
    }
    return copy;
}

/* With `memory`. */
static json_t *show(const struct ledger *l, const struct permit_list *list,
                    bool (*is_shown)(const struct permit *p, int64_t unix_ms))
{
    json_t *copies = json_array();
    for (size_t i = 0; i < list->count; i++) {
        const struct permit *permit = &list->items[i];
        if (!is_shown(permit, clock_unix_ms())) {
            continue;
        }
        json_t *copy = shown_permit(permit);
        if (list == &l->overrides) {
            bool binds_fleet =
                l->is_shared && permits_find(&l->stored_overrides, permit->id) != NULL;
            field_set_word(copy, "binds", binds_fleet ? "fleet" : "instance");
        }
        json_array_append_new(copies, copy);
    }
    return copies;
}

json_t *handle_permits(struct ledger *l, struct command *cmd)
{
    (void)cmd;
    pthread_mutex_lock(&l->memory);
    json_t *requests = show(l, &l->overrides, permit_awaits_approver);
    json_t *more = show(l, &l->approvals, permit_awaits_approver);
    json_array_extend(requests, more);
    json_decref(more);
    json_t *response =
        json_pack("{s:o,s:o,s:o}", "approvals", show(l, &l->approvals, permit_is_usable),
                  "overrides", show(l, &l->overrides, permit_is_usable), "requests", requests);
    pthread_mutex_unlock(&l->memory);
    status_add_warnings(l, response);
    return response;
}

static bool needs_two_names(struct ledger *l)
{
    const struct settings *settings = settings_acquire(l->env->settings);
    bool needs_two = settings->policy.approvers > 1;
    settings_release(settings);
    return needs_two;
}

/* Whether the token that made the request still exists, and is not a new one of that name. */
static bool has_valid_token(const struct permit *request, const struct command *cmd)
{
    char requested[CLOCK_TEXT_SIZE];
    const char *added =
        json_string_value(json_object_get(cmd->tokens_added, request->operator_name));
    return added != NULL &&
           strcmp(added, clock_format(permit_requested_at_ms(request), requested)) <= 0;
}

/* With `memory`. Puts the operator's name to a new permit. Where that needs two, the permit becomes
 * a request for the second, or takes the place of such a request. */
static bool sign(struct permit_list *list, struct command *cmd, struct permit *permit,
                 bool needs_two)
{
    int64_t unix_ms = clock_unix_ms();
    permit_set_text(&permit->operator_name, cmd->operator_name != NULL ? cmd->operator_name : "");
    struct permit *first = permits_find_request(list, permit, unix_ms);
    if (first != NULL && !has_valid_token(first, cmd)) {
        first->is_revoked = true;
        first = NULL;
    }
    if (needs_two && first == NULL) {
        permit_await_approver(permit, unix_ms);
    } else if (needs_two && strcmp(first->operator_name, permit->operator_name) == 0) {
        command_refuse(cmd, COMMAND_CONFLICT,
                       "%s has asked for this already, and it needs a second name. Another "
                       "approver must run: holdfast approve %s --reason TEXT",
                       first->operator_name, first->id);
        return false;
    } else if (first != NULL) {
        first->is_revoked = true;
        if (needs_two) {
            permit_complete(permit, first, unix_ms);
        }
    }
    return true;
}

static const char *grant_verdict(const struct permit *permit)
{
    static const char *const verdicts[2][2] = {{"approval-granted", "approval-requested"},
                                               {"override-granted", "override-requested"}};
    return verdicts[permit->match[0] != '\0'][permit->requested_ttl_ms != 0];
}

static json_t *grant_line(const struct command *cmd, const struct permit *permit)
{
    json_t *line = ledger_command_line(cmd, grant_verdict(permit));
    field_set_word(line, "operator", permit->operator_name);
    json_t *copy = permit_to_json(permit);
    json_object_update_missing(line, copy);
    json_decref(copy);
    return line;
}

static void log_event(struct ledger *l, const char *verdict, const json_t *permit)
{
    char *text = field_encode(permit);
    log_info(l->env->log, "an operator changed what is permitted", log_text("event", verdict),
             log_text("permit", text));
    free(text);
    status_publish_metrics(l);
}

/* With `memory`. Returns the line for the audit log, or NULL. */
static json_t *add_approval(struct ledger *l, struct approval_edit *a)
{
    struct command *cmd = a->cmd;
    permits_tidy(&l->approvals, clock_unix_ms());
    if (l->approvals.count >= APPROVALS_MAX) {
        metric_add(l->too_many_approvals, 1);
        return command_refuse(
            cmd, COMMAND_CONFLICT,
            "%d approvals are waiting to be used, which is the limit: revoke some, "
            "or use an override",
            APPROVALS_MAX);
    }
    permit_fini(&a->added);
    a->added = permit_copy(a->approval);
    if (!sign(&l->approvals, cmd, &a->added, a->needs_two)) {
        return NULL;
    }
    json_t *line = grant_line(cmd, &a->added);
    char now[CLOCK_TEXT_SIZE];
    struct permit stored = permit_copy(&a->added);
    permit_set_text(&stored.granted, clock_format(clock_unix_ms(), now));
    permits_append(&l->approvals, stored);
    return line;
}

/* The same for a revocation. */
static json_t *revoke_in(struct permit_list *list, struct command *cmd, const char *verdict)
{
    const char *id = field_text(cmd->request, "permit");
    if (!permits_revoke(list, id)) {
        return command_refuse(cmd, COMMAND_NOT_FOUND,
                              "there is no approval or override \"%.80s\": see holdfast permits",
                              id);
    }
    json_t *line = ledger_command_line(cmd, verdict);
    field_set_word(line, "permit", id);
    return line;
}

static bool make_edit(struct ledger *l, struct persist_edit *edit, struct failure *failure)
{
    (void)failure; /* it is the command's */
    struct approval_edit *a = CONTAINER_OF(edit, struct approval_edit, edit);
    const struct permit *earlier = permits_find_refusal(
        &l->approvals, a->approval != NULL ? a->approval->refusal_id : "", clock_unix_ms());
    if (earlier != NULL) {
        a->earlier = shown_permit(earlier);
        return false;
    }
    pthread_mutex_lock(&l->memory);
    json_t *line = a->approval != NULL ? add_approval(l, a)
                                       : revoke_in(&l->approvals, a->cmd, "approval-revoked");
    l->permits_are_unsaved |= line != NULL;
    pthread_mutex_unlock(&l->memory);
    if (line != NULL) {
        audit_add(l->audit, (struct audit_note){line, RING_PERMITS, .is_provisional = true},
                  clock_unix_ms());
    }
    return line != NULL;
}

static bool commit_edit(struct ledger *l, struct approval_edit *a)
{
    a->edit.make = make_edit;
    a->cmd->status = COMMAND_UNAVAILABLE;
    bool ok = persist_begin(l, &a->cmd->failure) && persist_commit(l, &a->edit, &a->cmd->failure);
    persist_end(l);
    return ok;
}

/* This and grant_override() take the permit over. */
static json_t *grant_approval(struct ledger *l, struct command *cmd, struct permit approval)
{
    cmd->status = COMMAND_UNAVAILABLE;
    struct approval_edit a = {.cmd = cmd, .approval = &approval, .needs_two = needs_two_names(l)};
    bool stands = approval.refusal_id[0] == '\0' || refusal_look_up(l, cmd, &approval);
    json_t *response = stands && commit_edit(l, &a) ? permit_to_json(&a.added) : NULL;
    if (response != NULL) {
        log_event(l, grant_verdict(&a.added), response);
    }
    permit_fini(&approval);
    permit_fini(&a.added);
    if (response != NULL) {
        return response;
    }
    if (a.earlier != NULL) {
        json_object_set_new(
            a.earlier, "warnings",
            json_pack("[o]", json_sprintf("%s has approved this refusal already. There is still "
                                          "one permit, for one change.",
                                          field_text(a.earlier, "operator"))));
    } else if (cmd->status == COMMAND_UNAVAILABLE) {
        failure_wrap(&cmd->failure, "an approval needs the store (holdfast override does not)");
    }
    return a.earlier;
}

/* The store sync thread saves it. An override must not wait long for that. */
static bool reaches_fleet(struct ledger *l, const char *id)
{
    for (uint64_t until_ms = clock_monotonic_ms() + SHARE_MS;; usleep(SHARE_POLL_MS * 1000)) {
        pthread_mutex_lock(&l->memory);
        const struct permit *stored = permits_find(&l->stored_overrides, id);
        const struct permit *ours = permits_find(&l->overrides, id);
        bool is_stored = stored != NULL && stored->is_revoked == (ours != NULL && ours->is_revoked);
        bool is_down = l->store_trouble.cause[0] != '\0';
        pthread_mutex_unlock(&l->memory);
        if (is_stored || is_down || clock_monotonic_ms() >= until_ms) {
            return is_stored;
        }
    }
}

/* Also says in the response whom the command binds. */
static void record_override_event(struct ledger *l, json_t *line, json_t *response,
                                  const char *if_lost)
{
    json_t *warnings = json_array();
    audit_add(l->audit, (struct audit_note){line, RING_PERMITS, .is_journaled = true},
              clock_unix_ms());
    if (!ledger_flush_override_log(l)) {
        json_array_append_new(warnings, json_string(if_lost));
    }
    bool is_fleet_wide = l->is_shared && reaches_fleet(l, field_text(response, "permit"));
    if (l->is_shared && !is_fleet_wide) {
        field_append_format(
            warnings,
            "The store does not have this yet. Until it does, it binds only instance "
            "%s: run the command on each other instance that needs it.",
            l->env->instance_id);
    }
    field_set_word(response, "binds", is_fleet_wide ? "fleet" : "instance");
    field_set_word(response, "instance", l->env->instance_id);
    json_object_set_new(response, "warnings", warnings);
}

static json_t *grant_override(struct ledger *l, struct command *cmd, struct permit permit)
{
    bool needs_two = needs_two_names(l);
    permit.is_emergency = needs_two && field_flag(cmd->request, "emergency");
    needs_two &= !permit.is_emergency;
    if (needs_two) {
        (void)ledger_follow_store(l); /* the first name may have been given elsewhere */
    }
    permit_set_text(&permit.instance, l->env->instance_id);
    pthread_mutex_lock(&l->memory);
    permits_tidy(&l->overrides, clock_unix_ms());
    bool has_room = permits_count(&l->overrides, clock_unix_ms()) < OVERRIDES_MAX;
    bool is_signed = has_room && sign(&l->overrides, cmd, &permit, needs_two);
    if (is_signed) {
        permits_append(&l->overrides, permit_copy(&permit));
        l->permits_are_unsaved = true;
    }
    pthread_mutex_unlock(&l->memory);
    json_t *override = is_signed ? permit_to_json(&permit) : NULL;
    if (is_signed) {
        log_event(l, grant_verdict(&permit), override);
        record_override_event(
            l, grant_line(cmd, &permit), override,
            "The override is in force, but could not be written down: a restart may end it.");
    } else if (!has_room) {
        metric_add(l->too_many_overrides, 1);
        command_refuse(cmd, COMMAND_CONFLICT,
                       "%d overrides are in force, which is the limit: revoke some", OVERRIDES_MAX);
    }
    permit_fini(&permit);
    return override;
}

json_t *handle_override(struct ledger *l, struct command *cmd)
{
    struct permit permit;
    if (!permit_init_override(&permit, cmd->request, clock_unix_ms(), &cmd->failure)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    return grant_override(l, cmd, permit);
}

static json_t *give_second_name(struct ledger *l, struct command *cmd, const char *id)
{
    struct permit permit;
    pthread_mutex_lock(&l->memory);
    const struct permit *first = permits_find(&l->approvals, id);
    first = first != NULL ? first : permits_find(&l->overrides, id);
    bool waits = first != NULL && permit_awaits_approver(first, clock_unix_ms());
    bool ok =
        waits && permit_init_second(&permit, first, cmd->request, clock_unix_ms(), &cmd->failure);
    pthread_mutex_unlock(&l->memory);
    if (!waits) {
        return command_refuse(cmd, COMMAND_NOT_FOUND,
                              "no request \"%.80s\" waits for a second name: see holdfast permits",
                              id);
    }
    if (!ok) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    return (permit.match[0] != '\0' ? grant_override : grant_approval)(l, cmd, permit);
}

json_t *handle_approve(struct ledger *l, struct command *cmd)
{
    struct permit approval;
    if (json_object_get(cmd->request, "permit") != NULL) {
        return give_second_name(l, cmd, field_text(cmd->request, "permit"));
    }
    if (!permit_init_approval(&approval, cmd->request, clock_unix_ms(), &cmd->failure)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    return grant_approval(l, cmd, approval);
}

/* The line has its expiry, since after a restart the override log may be all that tells of it. */
static json_t *revoke_override(struct ledger *l, struct command *cmd, const char *id)
{
    pthread_mutex_lock(&l->memory);
    json_t *line = revoke_in(&l->overrides, cmd, "override-revoked");
    if (line != NULL) {
        l->permits_are_unsaved = true;
        field_set_number(line, "expires_ms", permits_find(&l->overrides, id)->expires_ms);
    }
    pthread_mutex_unlock(&l->memory);
    return line;
}

json_t *handle_revoke(struct ledger *l, struct command *cmd)
{
    const char *id = field_text(cmd->request, "permit");
    json_t *line = revoke_override(l, cmd, id);
    if (line == NULL && ledger_follow_store(l)) {
        line = revoke_override(l, cmd, id);
    }
    if (line == NULL && !commit_edit(l, &(struct approval_edit){.cmd = cmd})) {
        return NULL;
    }
    json_t *response =
        json_pack("{s:s,s:s}", "permit", id, "revoked", line != NULL ? "override" : "approval");
    log_event(l, line != NULL ? "override-revoked" : "approval-revoked", response);
    if (line != NULL) {
        record_override_event(
            l, line, response,
            "That could not be written down: a restart before the override's time is up "
            "may bring it back.");
    }
    return response;
}
