#include "shadow/audit/audit_format.h"

static const char *const result_names[] = {
    [RESULT_NOT_SENT] = "",       [RESULT_DONE] = "done",       [RESULT_FAILED] = "failed",
    [RESULT_PARTIAL] = "partial", [RESULT_UNKNOWN] = "unknown",
};

void audit_format_set_actor(json_t *line, const struct actor *actor)
{
    field_set_text(line, "principal", actor->principal, AUDIT_NAME_MAX);
    field_set_text(line, "client", actor->client_id, AUDIT_NAME_MAX);
    field_set_text(line, "address", actor->address, AUDIT_NAME_MAX);
}

void field_set_resource(json_t *object, struct resource resource)
{
    field_set_word(object, "kind", resource_kind_name(resource.kind));
    field_set_text(object, "resource", resource.name, AUDIT_TEXT_MAX);
}

bool field_resource(const json_t *object, struct resource *resource)
{
    resource->name = field_text(object, "resource");
    return resource_kind_parse(field_text(object, "kind"), &resource->kind);
}

json_t *audit_format_finding(json_t *line, struct resource resource, const struct finding *finding)
{
    field_set_resource(line, resource);
    field_set_word(line, "action", action_name(finding->action));
    field_set_text(line, "key", finding->key, AUDIT_NAME_MAX);
    field_set_text(line, "old", finding->old_value, AUDIT_NAME_MAX);
    field_set_text(line, "new", finding->new_value, AUDIT_NAME_MAX);
    field_set_text(line, "text", finding->text, AUDIT_TEXT_MAX);
    field_set_text(line, "detail", finding->detail, AUDIT_TEXT_MAX);
    field_set_text(line, "rule", finding->rule, AUDIT_NAME_MAX);
    return line;
}

struct audit_note audit_format_outcome(const struct actor *actor,
                                       const struct change_outcome *outcome,
                                       const struct finding *finding, const char *reason)
{
    enum decision decision = finding->decision;
    bool needs_permit = decision == DECISION_REFUSED || decision == DECISION_OBSERVED;
    json_t *line = audit_line(decision_name(decision));
    audit_format_set_actor(line, actor);
    audit_format_finding(line, outcome->change->resource, finding);
    if (outcome->change->partition != NO_PARTITION) {
        field_set_number(line, "partition", outcome->change->partition);
    }
    field_set_word(line, "api", outcome->api);
    field_set_word(line, "result",
                   outcome->validate_only ? "validated" : result_names[outcome->result]);
    field_set_word(line, "id", needs_permit && !finding->unverified ? outcome->verdict->id : "");
    field_set_text(line, "command", needs_permit ? outcome->command : "", AUDIT_TEXT_MAX);
    field_set_word(line, "permit", finding->permit_id);
    field_set_word(line, "reason", reason);

    bool was_let_through = !needs_permit && decision != DECISION_AUDITED &&
                           outcome->result != RESULT_NOT_SENT && !outcome->validate_only;
    return (struct audit_note){
        line,
        was_let_through ? RING_PERMITS : RING_CHANGES,
        .is_journaled = was_let_through && decision == DECISION_OVERRIDDEN,
    };
}
