/* Makes an approval or an override from an operator's request. */
#include "base/clock.h"
#include "base/random.h"
#include "base/units.h"
#include "shadow/audit/audit_format.h"
#include "shadow/client/topic_facts.h"
#include "shadow/ledger/permits.h"

enum {
    MINUTE_MS = 60 * 1000,
    DAY_MS = 24 * 60 * MINUTE_MS,
    REQUEST_MS = 60 * MINUTE_MS, /* the least that a request waits for a second name */
    TEXT_MAX = 1000,
};

bool permits_check_reason(const json_t *request, struct failure *failure)
{
    const char *reason = field_text(request, "reason");
    if (reason[strspn(reason, " \t\r\n")] == '\0') {
        return failure_set(failure, "a reason is needed, for the audit log");
    }
    return strlen(reason) <= PERMIT_REASON_MAX ||
           failure_set(failure, "the reason is longer than %d bytes", PERMIT_REASON_MAX);
}

static void set_expiry(struct permit *p, int64_t unix_ms)
{
    char expires[CLOCK_TEXT_SIZE];
    p->expires_ms = unix_ms;
    permit_set_text(&p->expires, clock_format(unix_ms, expires));
}

static bool init_permit(struct permit *p, const json_t *request, int64_t usual_ms,
                        int64_t longest_ms, int64_t unix_ms, struct failure *failure)
{
    const json_t *given = json_object_get(request, "ttl_ms");
    int64_t ttl_ms = given != NULL ? json_integer_value(given) : usual_ms;
    char longest[UNITS_TEXT_SIZE];
    if (ttl_ms < 1 || ttl_ms > longest_ms) {
        failure_set(failure, "the ttl must be from 1ms to %s",
                    units_format_duration((uint64_t)longest_ms, longest));
        return false;
    }
    if (!permits_check_reason(request, failure)) {
        return false;
    }
    char id[PERMIT_ID_SIZE];
    random_hex(id, sizeof id);
    *p = permit_from_json(NULL);
    set_expiry(p, unix_ms + ttl_ms);
    permit_set_text(&p->id, id);
    permit_set_text(&p->reason, field_text(request, "reason"));
    return true;
}

bool permit_init_second(struct permit *p, const struct permit *first, const json_t *request,
                        int64_t unix_ms, struct failure *failure)
{
    if (!init_permit(p, request, first->requested_ttl_ms, first->requested_ttl_ms, unix_ms,
                     failure)) {
        return false;
    }
    permit_set_text(&p->refusal_id, first->refusal_id);
    permit_set_text(&p->action, first->action);
    permit_set_text(&p->resource_kind, first->resource_kind);
    permit_set_text(&p->resource_name, first->resource_name);
    permit_set_text(&p->to, first->to);
    permit_set_text(&p->match, first->match);
    p->actions = first->actions;
    return true;
}

void permit_await_approver(struct permit *p, int64_t unix_ms)
{
    p->requested_ttl_ms = p->expires_ms > unix_ms ? p->expires_ms - unix_ms : 1;
    set_expiry(p, unix_ms + (p->requested_ttl_ms > REQUEST_MS ? p->requested_ttl_ms : REQUEST_MS));
}

int64_t permit_requested_at_ms(const struct permit *p)
{
    return p->expires_ms - (p->requested_ttl_ms > REQUEST_MS ? p->requested_ttl_ms : REQUEST_MS);
}

/* It lasts no longer than either asked for. */
void permit_complete(struct permit *p, const struct permit *first, int64_t unix_ms)
{
    char *names = mem_format("%s and %s", first->operator_name, p->operator_name);
    permit_set_text(&p->operator_name, names);
    free(names);
    if (unix_ms + first->requested_ttl_ms < p->expires_ms) {
        set_expiry(p, unix_ms + first->requested_ttl_ms);
    }
}

static bool read_action(const char *name, enum action *action, struct failure *failure)
{
    if (action_parse(slice_of(name), action)) {
        return true;
    }
    struct buffer choices = {0};
    action_list_names(&choices);
    failure_set(failure, "\"%.80s\" is not an action; they are %s", name, buffer_string(&choices));
    buffer_fini(&choices);
    return false;
}

static bool check_resource(struct resource resource, struct failure *failure)
{
    struct slice name = slice_of(resource.name);
    int64_t node_id = 0;
    switch (resource.kind) {
    case RESOURCE_TOPIC:
        return topic_name_is_valid(name) ||
               failure_set(failure,
                           "no topic can be named \"%.80s\"; an approval is for one topic, and an "
                           "override for a pattern",
                           resource.name);
    case RESOURCE_BROKER:
        return (slice_to_int64(name, &node_id) && node_id >= 0 && node_id <= INT32_MAX &&
                (name.data[0] > '0' || name.size == 1)) ||
               failure_set(failure, "\"%.80s\" is not a broker's id", resource.name);
    case RESOURCE_GROUP:
        return (name.size > 0 && name.size <= TEXT_MAX) ||
               failure_set(failure, "a group's name must have 1 to %d bytes", TEXT_MAX);
    default:
        return name.size == 0 || failure_set(failure, "the cluster takes no name");
    }
}

static bool describe_change(struct permit *p, const json_t *request, struct failure *failure)
{
    enum action action = ACTION_COUNT;
    struct resource resource;
    const char *to = field_text(request, "to");
    if (!read_action(field_text(request, "action"), &action, failure)) {
        return false;
    }
    if (!field_resource(request, &resource)) {
        return failure_set(failure, "an approval needs a topic, a group, a broker or the cluster");
    }
    if (json_object_get(request, "to") != NULL &&
        (to[0] == '=' || strchr(to, '=') == NULL || strlen(to) > TEXT_MAX)) {
        return failure_set(failure, "the new value must read KEY=VALUE, in up to %d bytes",
                           TEXT_MAX);
    }
    permit_set_text(&p->action, action_name(action));
    permit_set_text(&p->resource_kind, resource_kind_name(resource.kind));
    permit_set_text(&p->resource_name, resource.name);
    permit_set_text(&p->to, to);
    struct arena arena = {0};
    struct approval approval;
    bool ok = check_resource(resource, failure) && permit_lend_approval(p, &arena, &approval) &&
              permit_check(&approval, failure);
    arena_fini(&arena);
    return ok;
}

bool permit_init_approval(struct permit *p, const json_t *request, int64_t unix_ms,
                          struct failure *failure)
{
    if (!init_permit(p, request, 10 * MINUTE_MS, 7 * DAY_MS, unix_ms, failure)) {
        return false;
    }
    field_repair(&p->refusal_id, field_text(request, "id"), REFUSAL_ID_SIZE);
    if (p->refusal_id[0] == '\0' && !describe_change(p, request, failure)) {
        permit_fini(p);
        return false;
    }
    return true;
}

bool permit_read_actions(const json_t *object, uint32_t *actions, struct failure *failure)
{
    const json_t *names = json_object_get(object, "actions");
    *actions = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        enum action action = ACTION_COUNT;
        if (!read_action(name != NULL ? name : "", &action, failure)) {
            return false;
        }
        *actions |= action_bit(action);
    }
    return *actions != 0 || failure_set(failure, "an override needs at least one action");
}

bool permit_init_override(struct permit *p, const json_t *request, int64_t unix_ms,
                          struct failure *failure)
{
    const char *match = field_text(request, "match");
    uint32_t actions = 0;
    if (match[0] == '\0' || strlen(match) > TEXT_MAX) {
        failure_set(failure, "an override needs a pattern of 1 to %d bytes to match", TEXT_MAX);
        return false;
    }
    if (!permit_read_actions(request, &actions, failure) ||
        !init_permit(p, request, 30 * MINUTE_MS, DAY_MS, unix_ms, failure)) {
        return false;
    }
    permit_set_text(&p->match, match);
    p->actions = actions;
    return true;
}
