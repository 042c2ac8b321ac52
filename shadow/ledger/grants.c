/* grants: the errands that make, list and revoke approvals and overrides. */
#include "base/clock.h"
#include "shadow/ledger/field.h"
#include "shadow/ledger/handlers.h"
#include "shadow/ledger/permits.h"

static json_t *usable(const json_t *list)
{
    json_t *copies = json_array();
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *permit = json_array_get(list, i);
        if (permits_is_usable(permit, clock_unix_ms())) {
            json_t *copy = json_deep_copy(permit);
            json_object_del(copy, "verdict"); /* of an override that came back from the journal */
            json_object_del(copy, "seq");
            json_object_del(copy, "count");
            json_array_append_new(copies, copy);
        }
    }
    return copies;
}

json_t *handle_permits(struct errand *e)
{
    struct ledger *l = e->ledger;
    pthread_mutex_lock(&l->memory);
    json_t *answer = json_pack("{s:o,s:o}", "approvals", usable(l->approvals), "overrides",
                               usable(l->overrides));
    pthread_mutex_unlock(&l->memory);
    status_add_warnings(l, answer);
    return answer;
}

/* Adds who granted it to the permit, and returns its line for the audit log. */
static json_t *sign(const struct errand *e, json_t *permit, const char *verdict)
{
    json_t *line = errand_line(e, verdict);
    field_set_word(permit, "operator", field_text(line, "operator"));
    json_t *copy = json_deep_copy(permit);
    json_object_update_missing(line, copy);
    json_decref(copy);
    return line;
}

static void log_deed(struct ledger *l, const char *verdict, const json_t *permit)
{
    char *text = field_encode(permit);
    log_info(l->env->log, "an operator changed what is permitted", log_text("event", verdict),
             log_text("permit", text));
    free(text);
    status_publish_metrics(l);
}

/* Says in the approval what was refused, so that the operator sees what it covers. */
static bool describe_refusal(struct errand *e, json_t *approval)
{
    const char *id = field_text(approval, "id");
    json_t *lines = audit_search_refusal(e, id);
    if (json_array_size(lines) == 0) {
        if (lines != NULL) {
            errand_refuse(e, ERRAND_NOT_FOUND,
                          "the audit log has no refusal with the id \"%s\": see holdfast audit "
                          "--verdict refused",
                          id);
        }
        json_decref(lines);
        return false;
    }
    json_t *texts = json_object(); /* as a set */
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(lines); i++) {
        const char *finding = field_text(json_array_get(lines, i), "text");
        if (json_object_get(texts, finding) == NULL) {
            buffer_format(&text, "%s%s", text.size > 0 ? "; " : "", finding);
            json_object_set_new(texts, finding, json_true());
        }
    }
    static const char *const kept[] = {"action", "kind", "resource"};
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        field_set_word(approval, kept[i], field_text(json_array_get(lines, 0), kept[i]));
    }
    field_set_text(approval, "text", buffer_string(&text), AUDIT_TEXT_MAX);
    buffer_fini(&text);
    json_decref(texts);
    json_decref(lines);
    return true;
}

/* With the book begun. */
static bool add_approval(struct errand *e, json_t *approval)
{
    struct ledger *l = e->ledger;
    json_t *approvals = json_deep_copy(l->approvals);
    permits_tidy(approvals, clock_unix_ms());
    if (json_array_size(approvals) >= APPROVALS_MAX) {
        json_decref(approvals);
        errand_refuse(e, ERRAND_CONFLICT,
                      "%d approvals are waiting to be used, which is the limit: revoke some, or "
                      "use an override",
                      APPROVALS_MAX);
        return false;
    }
    json_t *line = sign(e, approval, "approval-granted");
    audit_add(l->audit, (struct audit_note){line, RING_PERMITS, .is_provisional = true},
              clock_unix_ms());
    json_array_append_new(approvals, json_deep_copy(approval));
    return book_commit_approvals(l, approvals, &e->failure);
}

json_t *handle_approve(struct errand *e)
{
    json_t *approval = permits_new_approval(e->request, clock_unix_ms(), &e->failure);
    if (approval == NULL) {
        return errand_fail(e, ERRAND_MISTAKE);
    }
    e->trouble = ERRAND_UNAVAILABLE;
    bool ok = field_text(approval, "id")[0] == '\0' || describe_refusal(e, approval);
    if (ok) {
        ok = book_begin(e->ledger, &e->failure) && add_approval(e, approval);
        book_end(e->ledger);
    }
    if (ok) {
        log_deed(e->ledger, "approval-granted", approval);
        return approval;
    }
    if (e->trouble == ERRAND_UNAVAILABLE) {
        failure_wrap(&e->failure, "an approval needs the store (holdfast override does not)");
    }
    json_decref(approval);
    return NULL;
}

/* The store gets the line later: an override must not wait for it. */
static void journal_deed(struct ledger *l, json_t *line, json_t *answer, const char *if_lost)
{
    json_t *warnings = json_array();
    audit_add(l->audit, (struct audit_note){line, RING_PERMITS, .is_journaled = true},
              clock_unix_ms());
    if (!ledger_write_journal(l)) {
        json_array_append_new(warnings, json_string(if_lost));
    }
    json_object_set_new(answer, "warnings", warnings);
}

json_t *handle_override(struct errand *e)
{
    struct ledger *l = e->ledger;
    json_t *override = permits_new_override(e->request, clock_unix_ms(), &e->failure);
    if (override == NULL) {
        return errand_fail(e, ERRAND_MISTAKE);
    }
    json_t *line = sign(e, override, "override-granted");
    pthread_mutex_lock(&l->memory);
    permits_tidy(l->overrides, clock_unix_ms());
    bool has_room = permits_count(l->overrides, clock_unix_ms()) < OVERRIDES_MAX;
    if (has_room) {
        json_array_append_new(l->overrides, json_deep_copy(override));
    }
    pthread_mutex_unlock(&l->memory);
    if (!has_room) {
        json_decref(line);
        json_decref(override);
        return errand_refuse(e, ERRAND_CONFLICT,
                             "%d overrides are in force, which is the limit: revoke some",
                             OVERRIDES_MAX);
    }
    log_deed(l, "override-granted", override);
    journal_deed(l, line, override,
                 "The override is in force, but could not be written down: a restart will end it.");
    return override;
}

static json_t *revocation(const struct errand *e, const char *verdict, const char *id)
{
    json_t *line = errand_line(e, verdict);
    field_set_word(line, "permit", id);
    return line;
}

/* With the book begun. */
static bool revoke_approval(struct errand *e, const char *id)
{
    struct ledger *l = e->ledger;
    if (permits_find(l->approvals, id) == NULL) {
        errand_refuse(e, ERRAND_NOT_FOUND,
                      "there is no approval or override \"%.80s\": see holdfast permits", id);
        return false;
    }
    if (field_flag(permits_find(l->approvals, id), "spent")) {
        errand_refuse(e, ERRAND_CONFLICT, "approval %s has been spent already", id);
        return false;
    }
    json_t *approvals = json_deep_copy(l->approvals);
    permits_remove(approvals, id);
    audit_add(l->audit,
              (struct audit_note){revocation(e, "approval-revoked", id), RING_PERMITS,
                                  .is_provisional = true},
              clock_unix_ms());
    return book_commit_approvals(l, approvals, &e->failure);
}

json_t *handle_revoke(struct errand *e)
{
    struct ledger *l = e->ledger;
    const char *id = field_text(e->request, "permit");
    pthread_mutex_lock(&l->memory);
    bool was_override = permits_remove(l->overrides, id);
    pthread_mutex_unlock(&l->memory);
    if (!was_override) {
        e->trouble = ERRAND_UNAVAILABLE;
        bool ok = book_begin(l, &e->failure) && revoke_approval(e, id);
        book_end(l);
        if (!ok) {
            return NULL;
        }
    }
    json_t *answer =
        json_pack("{s:s,s:s}", "permit", id, "revoked", was_override ? "override" : "approval");
    log_deed(l, was_override ? "override-revoked" : "approval-revoked", answer);
    if (was_override) {
        journal_deed(l, revocation(e, "override-revoked", id), answer,
                     "That could not be written down: a restart before the override's time is up "
                     "will bring it back.");
    }
    return answer;
}
