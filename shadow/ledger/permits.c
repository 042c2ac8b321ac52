#include "shadow/ledger/permits.h"

#include <stdio.h>

#include "base/json.h"
#include "base/random.h"
#include "base/units.h"
#include "shadow/audit/resource_json.h"
#include "shadow/client/topic_facts.h"

enum {
    MINUTE_MS = 60 * 1000,
    DAY_MS = 24 * 60 * MINUTE_MS,
    TEXT_MAX = 1000,
    SPENDING_KEY_SIZE = 12,
    /* A hearing that spent it may still be under way, and will want its reason. */
    KEPT_AFTER_EXPIRY_MS = 5 * MINUTE_MS,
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

static json_t *new_permit(const json_t *request, int64_t usual_ms, int64_t longest_ms,
                          int64_t unix_ms, struct failure *failure)
{
    const json_t *given = json_object_get(request, "ttl_ms");
    int64_t ttl_ms = given != NULL ? json_integer_value(given) : usual_ms;
    char longest[UNITS_TEXT_SIZE];
    if (ttl_ms < 1 || ttl_ms > longest_ms) {
        failure_set(failure, "the ttl must be from 1ms to %s",
                    units_format_duration((uint64_t)longest_ms, longest));
        return NULL;
    }
    if (!permits_check_reason(request, failure)) {
        return NULL;
    }
    char id[PERMIT_ID_SIZE];
    random_hex(id, sizeof id);
    json_t *permit = json_object();
    field_set_word(permit, "permit", id);
    field_set_word(permit, "reason", field_text(request, "reason"));
    field_set_time(permit, "expires", unix_ms + ttl_ms);
    field_set_number(permit, "expires_ms", unix_ms + ttl_ms);
    return permit;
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
        return lookup_is_topic_name(name) ||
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

static const char *lend(const json_t *permit, const char *key, struct arena *arena)
{
    return arena_string(arena, slice_of(field_text(permit, key)));
}

static bool lend_approval(const json_t *permit, struct arena *arena, struct approval *a)
{
    *a = (struct approval){.id = lend(permit, "permit", arena), .resource = {.name = ""}};
    if (field_text(permit, "id")[0] != '\0') {
        a->refusal_id = lend(permit, "id", arena);
        return true;
    }
    struct slice to = slice_of(field_text(permit, "to"));
    if (to.size > 0) {
        a->to_key = arena_string(arena, slice_split(&to, '='));
        a->to_value = arena_string(arena, to);
    }
    const json_t *spent = json_object_get(permit, "spent_partitions");
    int32_t *partitions = arena_array(arena, json_array_size(spent), sizeof *partitions);
    for (; a->spent_count < json_array_size(spent); a->spent_count++) {
        partitions[a->spent_count] =
            (int32_t)json_integer_value(json_array_get(spent, a->spent_count));
    }
    a->spent_partitions = partitions;
    bool ok = action_parse(slice_of(field_text(permit, "action")), &a->action) &&
              field_resource(permit, &a->resource);
    a->resource.name = lend(permit, "resource", arena);
    return ok;
}

static bool describe_change(json_t *permit, const json_t *request, struct failure *failure)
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
    field_set_word(permit, "action", action_name(action));
    field_set_resource(permit, resource);
    field_set_word(permit, "to", to);
    struct arena arena = {0};
    struct approval approval;
    bool ok = check_resource(resource, failure) && lend_approval(permit, &arena, &approval) &&
              permit_check(&approval, failure);
    arena_fini(&arena);
    return ok;
}

json_t *permits_new_approval(const json_t *request, int64_t unix_ms, struct failure *failure)
{
    json_t *permit = new_permit(request, 10 * MINUTE_MS, 7 * DAY_MS, unix_ms, failure);
    const char *refusal = field_text(request, "id");
    if (permit != NULL && refusal[0] != '\0') {
        field_set_text(permit, "id", refusal, REFUSAL_ID_SIZE);
    } else if (permit != NULL && !describe_change(permit, request, failure)) {
        json_decref(permit);
        return NULL;
    }
    return permit;
}

static bool read_actions(const json_t *permit, uint32_t *actions, struct failure *failure)
{
    const json_t *names = json_object_get(permit, "actions");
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

json_t *permits_new_override(const json_t *request, int64_t unix_ms, struct failure *failure)
{
    const char *match = field_text(request, "match");
    uint32_t actions = 0;
    if (match[0] == '\0' || strlen(match) > TEXT_MAX) {
        failure_set(failure, "an override needs a pattern of 1 to %d bytes to match", TEXT_MAX);
        return NULL;
    }
    json_t *permit = read_actions(request, &actions, failure)
                         ? new_permit(request, 30 * MINUTE_MS, DAY_MS, unix_ms, failure)
                         : NULL;
    if (permit != NULL) {
        json_t *names = json_array();
        for (enum action action = 0; action < ACTION_COUNT; action++) {
            if ((actions & action_bit(action)) != 0) {
                json_array_append_new(names, json_string(action_name(action)));
            }
        }
        field_set_word(permit, "match", match);
        json_object_set_new(permit, "actions", names);
    }
    return permit;
}

static size_t index_of(const json_t *list, const char *id)
{
    size_t i = 0;
    while (i < json_array_size(list) &&
           strcmp(field_text(json_array_get(list, i), "permit"), id) != 0) {
        i++;
    }
    return i;
}

json_t *permits_find(const json_t *list, const char *id)
{
    return id[0] != '\0' ? json_array_get(list, index_of(list, id)) : NULL;
}

bool permits_revoke(json_t *list, const char *id)
{
    json_t *permit = permits_find(list, id);
    return permit != NULL && !field_flag(permit, "revoked") &&
           json_object_set_new(permit, "revoked", json_true()) == 0;
}

static bool is_over(const json_t *permit)
{
    return field_flag(permit, "spent") || field_flag(permit, "revoked");
}

bool permits_is_usable(const json_t *permit, int64_t unix_ms)
{
    return unix_ms < field_number(permit, "expires_ms") && !is_over(permit);
}

json_t *permits_find_refusal(const json_t *list, const char *refusal_id, int64_t unix_ms)
{
    for (size_t i = 0; refusal_id[0] != '\0' && i < json_array_size(list); i++) {
        json_t *permit = json_array_get(list, i);
        if (strcmp(field_text(permit, "id"), refusal_id) == 0 &&
            permits_is_usable(permit, unix_ms)) {
            return permit;
        }
    }
    return NULL;
}

int64_t permits_count(const json_t *list, int64_t unix_ms)
{
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        count += permits_is_usable(json_array_get(list, i), unix_ms);
    }
    return count;
}

void permits_tidy(json_t *list, int64_t unix_ms)
{
    for (size_t i = json_array_size(list); i-- > 0;) {
        if (field_number(json_array_get(list, i), "expires_ms") < unix_ms - KEPT_AFTER_EXPIRY_MS) {
            json_array_remove(list, i);
        }
    }
    for (size_t i = 0; i < json_array_size(list) && json_array_size(list) >= APPROVALS_MAX; i++) {
        if (!permits_is_usable(json_array_get(list, i), unix_ms)) {
            json_array_remove(list, i);
        }
    }
}

size_t permits_approvals(const json_t *list, int64_t unix_ms, struct arena *arena,
                         struct approval **approvals)
{
    size_t count = 0;
    *approvals = arena_array(arena, json_array_size(list), sizeof **approvals);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *permit = json_array_get(list, i);
        count += permits_is_usable(permit, unix_ms) &&
                 lend_approval(permit, arena, &(*approvals)[count]);
    }
    return count;
}

size_t permits_overrides(const json_t *list, int64_t unix_ms, struct arena *arena,
                         struct override **overrides)
{
    size_t count = 0;
    *overrides = arena_array(arena, json_array_size(list), sizeof **overrides);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *permit = json_array_get(list, i);
        struct failure ignored;
        uint32_t actions = 0;
        if (permits_is_usable(permit, unix_ms) && read_actions(permit, &actions, &ignored)) {
            (*overrides)[count++] = (struct override){lend(permit, "permit", arena),
                                                      lend(permit, "match", arena), actions};
        }
    }
    return count;
}

static size_t index_of_partition(const json_t *spent, int32_t partition)
{
    size_t i = 0;
    while (i < json_array_size(spent) &&
           json_integer_value(json_array_get(spent, i)) != partition) {
        i++;
    }
    return i;
}

/* The key of a spending in an approval's "spenders". */
static const char *spending_key(int32_t partition, char key[SPENDING_KEY_SIZE])
{
    (void)snprintf(key, SPENDING_KEY_SIZE, "%d", partition);
    return key;
}

static int64_t spender_of(const json_t *permit, int32_t partition)
{
    char key[SPENDING_KEY_SIZE];
    return field_number(json_object_get(permit, "spenders"), spending_key(partition, key));
}

static void set_spender(json_t *permit, int32_t partition, int64_t spender)
{
    char key[SPENDING_KEY_SIZE];
    if (!json_is_object(json_object_get(permit, "spenders"))) {
        json_object_set_new(permit, "spenders", json_object());
    }
    field_set_number(json_object_get(permit, "spenders"), spending_key(partition, key), spender);
}

bool permits_spend(json_t *list, struct approval_use use, int64_t spender, struct failure *failure)
{
    json_t *permit = permits_find(list, use.approval_id);
    json_t *spent = json_object_get(permit, "spent_partitions");
    if (permit == NULL || field_flag(permit, "revoked")) {
        return failure_set(failure, "approval %s has been revoked", use.approval_id);
    }
    if (field_flag(permit, "spent") ||
        index_of_partition(spent, use.partition) < json_array_size(spent)) {
        return failure_set(failure, "approval %s has been spent", use.approval_id);
    }
    set_spender(permit, use.partition, spender);
    if (use.partition == NO_PARTITION) {
        return json_object_set_new(permit, "spent", json_true()) == 0;
    }
    if (!json_is_array(spent)) {
        spent = json_array();
        json_object_set_new(permit, "spent_partitions", spent);
    }
    return json_array_append_new(spent, json_integer(use.partition)) == 0;
}

void permits_note_return(json_t *returns, struct approval_use use, int64_t spender)
{
    json_array_append_new(returns,
                          json_pack("{s:s,s:i,s:I}", "permit", use.approval_id, "partition",
                                    use.partition, "spender", (json_int_t)spender));
}

bool permits_apply_returns(json_t *list, json_t *returns)
{
    bool has_returned = false;
    for (size_t i = json_array_size(returns); i-- > 0;) {
        const json_t *note = json_array_get(returns, i);
        json_t *permit = permits_find(list, field_text(note, "permit"));
        int32_t partition = (int32_t)field_number(note, "partition");
        if (permit == NULL) {
            json_array_remove(returns, i);
        } else if (spender_of(permit, partition) == field_number(note, "spender")) {
            json_t *spent = json_object_get(permit, "spent_partitions");
            if (partition == NO_PARTITION) {
                json_object_del(permit, "spent");
            }
            json_array_remove(spent, index_of_partition(spent, partition));
            set_spender(permit, partition, 0);
            has_returned = true;
        }
    }
    return has_returned;
}

/* If two changes spent it, one in each history, neither's failure brings it back. */
static void merge_spending(json_t *list, const json_t *known, int32_t partition)
{
    struct approval_use use = {field_text(known, "permit"), partition};
    json_t *permit = permits_find(list, use.approval_id);
    if (!permits_spend(list, use, spender_of(known, partition), &(struct failure){""}) &&
        spender_of(permit, partition) != spender_of(known, partition)) {
        set_spender(permit, partition, 0);
    }
}

static void spend_likewise(json_t *list, const json_t *known)
{
    const json_t *partitions = json_object_get(known, "spent_partitions");
    if (field_flag(known, "spent")) {
        merge_spending(list, known, NO_PARTITION);
    }
    for (size_t i = 0; i < json_array_size(partitions); i++) {
        merge_spending(list, known, (int32_t)json_integer_value(json_array_get(partitions, i)));
    }
}

void permits_merge(json_t *stored, const json_t *known, bool are_approvals)
{
    for (size_t i = 0; i < json_array_size(known); i++) {
        const json_t *ours = json_array_get(known, i);
        const char *id = field_text(ours, "permit");
        bool is_lost = permits_find(stored, id) == NULL;
        if (is_lost) {
            json_array_append_new(stored, json_deep_copy(ours));
        } else {
            spend_likewise(stored, ours);
        }
        if (field_flag(ours, "revoked") || (is_lost && are_approvals && !is_over(ours))) {
            permits_revoke(stored, id);
        }
    }
}
