#include "shadow/ledger/permits.h"

enum {
    /* A change that spent it may still be under way, and will want its reason. */
    KEPT_AFTER_EXPIRY_MS = 5 * 60 * 1000,
};

void permits_append(struct permit_list *list, struct permit p)
{
    list->items = mem_resize(list->items, list->count + 1, sizeof p);
    list->items[list->count++] = p;
}

struct permit_list permits_copy(const struct permit_list *list)
{
    struct permit_list copy = {mem_array(list->count + 1, sizeof *list->items), list->count};
    for (size_t i = 0; i < list->count; i++) {
        copy.items[i] = permit_copy(&list->items[i]);
    }
    return copy;
}

void permits_fini(struct permit_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        permit_fini(&list->items[i]);
    }
    free(list->items);
    *list = (struct permit_list){0};
}

struct permit *permits_find(const struct permit_list *list, const char *id)
{
    for (size_t i = 0; id[0] != '\0' && i < list->count; i++) {
        if (strcmp(list->items[i].id, id) == 0) {
            return &list->items[i];
        }
    }
    return NULL;
}

struct permit *permits_find_refusal(const struct permit_list *list, const char *refusal_id,
                                    int64_t unix_ms)
{
    for (size_t i = 0; refusal_id[0] != '\0' && i < list->count; i++) {
        struct permit *p = &list->items[i];
        if (strcmp(p->refusal_id, refusal_id) == 0 && permit_is_usable(p, unix_ms)) {
            return p;
        }
    }
    return NULL;
}

bool permits_revoke(struct permit_list *list, const char *id)
{
    struct permit *p = permits_find(list, id);
    if (p == NULL || p->is_revoked) {
        return false;
    }
    p->is_revoked = true;
    return true;
}

struct spending *permit_spending(const struct permit *p, int32_t partition)
{
    for (size_t i = 0; i < p->spending_count; i++) {
        if (p->spendings[i].partition == partition) {
            return &p->spendings[i];
        }
    }
    return NULL;
}

bool permit_is_usable(const struct permit *p, int64_t unix_ms)
{
    return unix_ms < p->expires_ms && !p->is_revoked && p->requested_ttl_ms == 0 &&
           permit_spending(p, NO_PARTITION) == NULL;
}

bool permit_awaits_approver(const struct permit *p, int64_t unix_ms)
{
    return unix_ms < p->expires_ms && !p->is_revoked && p->requested_ttl_ms != 0;
}

static bool cover_the_same(const struct permit *a, const struct permit *b)
{
    return strcmp(a->refusal_id, b->refusal_id) == 0 && strcmp(a->action, b->action) == 0 &&
           strcmp(a->resource_kind, b->resource_kind) == 0 &&
           strcmp(a->resource_name, b->resource_name) == 0 && strcmp(a->to, b->to) == 0 &&
           strcmp(a->match, b->match) == 0 && a->actions == b->actions;
}

struct permit *permits_find_request(const struct permit_list *list, const struct permit *p,
                                    int64_t unix_ms)
{
    for (size_t i = 0; i < list->count; i++) {
        if (permit_awaits_approver(&list->items[i], unix_ms) &&
            cover_the_same(&list->items[i], p)) {
            return &list->items[i];
        }
    }
    return NULL;
}

int64_t permits_count(const struct permit_list *list, int64_t unix_ms)
{
    int64_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        count += permit_is_usable(&list->items[i], unix_ms);
    }
    return count;
}

static void remove_at(struct permit_list *list, size_t i)
{
    permit_fini(&list->items[i]);
    list->count--;
    memmove(list->items + i, list->items + i + 1, (list->count - i) * sizeof *list->items);
}

void permits_tidy(struct permit_list *list, int64_t unix_ms)
{
    for (size_t i = list->count; i-- > 0;) {
        if (list->items[i].expires_ms < unix_ms - KEPT_AFTER_EXPIRY_MS) {
            remove_at(list, i);
        }
    }
    for (size_t i = 0; i < list->count && list->count >= APPROVALS_MAX; i++) {
        if (!permit_is_usable(&list->items[i], unix_ms)) {
            remove_at(list, i);
        }
    }
}

static const char *lend(const char *text, struct arena *arena)
{
    return arena_string(arena, slice_of(text));
}

bool permit_lend_approval(const struct permit *p, struct arena *arena, struct approval *a)
{
    *a = (struct approval){.id = lend(p->id, arena), .resource = {.name = ""}};
    if (p->refusal_id[0] != '\0') {
        a->refusal_id = lend(p->refusal_id, arena);
        return true;
    }
    struct slice to = slice_of(p->to);
    if (to.size > 0) {
        a->to_key = arena_string(arena, slice_split(&to, '='));
        a->to_value = arena_string(arena, to);
    }
    int32_t *partitions = arena_array(arena, p->spending_count, sizeof *partitions);
    for (; a->spent_count < p->spending_count; a->spent_count++) {
        partitions[a->spent_count] = p->spendings[a->spent_count].partition;
    }
    a->spent_partitions = partitions;
    a->resource.name = lend(p->resource_name, arena);
    return action_parse(slice_of(p->action), &a->action) &&
           resource_kind_parse(p->resource_kind, &a->resource.kind);
}

size_t permits_approvals(const struct permit_list *list, int64_t unix_ms, struct arena *arena,
                         struct approval **approvals)
{
    size_t count = 0;
    *approvals = arena_array(arena, list->count, sizeof **approvals);
    for (size_t i = 0; i < list->count; i++) {
        if (permit_is_usable(&list->items[i], unix_ms)) {
            count += permit_lend_approval(&list->items[i], arena, &(*approvals)[count]);
        }
    }
    return count;
}

size_t permits_overrides(const struct permit_list *list, int64_t unix_ms, struct arena *arena,
                         struct override **overrides)
{
    size_t count = 0;
    *overrides = arena_array(arena, list->count, sizeof **overrides);
    for (size_t i = 0; i < list->count; i++) {
        const struct permit *p = &list->items[i];
        if (permit_is_usable(p, unix_ms) && p->actions != 0) {
            (*overrides)[count++] =
                (struct override){lend(p->id, arena), lend(p->match, arena), p->actions};
        }
    }
    return count;
}
