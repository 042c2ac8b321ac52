#include "shadow/ledger/approval_spending.h"

struct approval_return {
    char *approval_id;
    struct spending spending;
    struct approval_return *next;
};

bool approval_spend(struct permit_list *approvals, struct approval_use use, int64_t spender,
                    struct failure *failure)
{
    struct permit *p = permits_find(approvals, use.approval_id);
    if (p == NULL || p->is_revoked) {
        return failure_set(failure, "approval %s has been revoked", use.approval_id);
    }
    if (permit_spending(p, NO_PARTITION) != NULL || permit_spending(p, use.partition) != NULL) {
        return failure_set(failure, "approval %s has been spent", use.approval_id);
    }
    p->spendings = mem_resize(p->spendings, p->spending_count + 1, sizeof *p->spendings);
    p->spendings[p->spending_count++] = (struct spending){use.partition, spender};
    return true;
}

void approval_returns_add(struct approval_returns *returns, struct approval_use use,
                          int64_t spender)
{
    struct approval_return *note = mem_alloc(sizeof *note);
    *note = (struct approval_return){
        mem_string(use.approval_id), {use.partition, spender}, returns->notes};
    returns->notes = note;
}

bool approval_returns_apply(struct approval_returns *returns, struct permit_list *approvals)
{
    bool has_returned = false;
    for (struct approval_return **link = &returns->notes; *link != NULL;) {
        struct approval_return *note = *link;
        struct permit *p = permits_find(approvals, note->approval_id);
        if (p == NULL) {
            *link = note->next;
            free(note->approval_id);
            free(note);
            continue;
        }
        struct spending *s = permit_spending(p, note->spending.partition);
        if (s != NULL && s->spender == note->spending.spender) {
            p->spending_count--;
            memmove(s, s + 1, (size_t)(p->spendings + p->spending_count - s) * sizeof *s);
            has_returned = true;
        }
        link = &note->next;
    }
    return has_returned;
}

void approval_returns_fini(struct approval_returns *returns)
{
    approval_returns_apply(returns, &(struct permit_list){0});
}

/* If two changes spent it, one in each history, neither's failure brings it back. */
static void merge_spending(struct permit_list *stored, const char *id, struct spending known)
{
    struct spending *s = permit_spending(permits_find(stored, id), known.partition);
    if (s == NULL) {
        (void)!approval_spend(stored, (struct approval_use){id, known.partition}, known.spender,
                              &(struct failure){""});
    } else if (s->spender != known.spender) {
        s->spender = 0;
    }
}

void permits_merge(struct permit_list *stored, const struct permit_list *known, bool are_approvals)
{
    for (size_t i = 0; i < known->count; i++) {
        const struct permit *ours = &known->items[i];
        bool is_lost = permits_find(stored, ours->id) == NULL;
        if (is_lost) {
            permits_append(stored, permit_copy(ours));
        }
        for (size_t k = 0; !is_lost && k < ours->spending_count; k++) {
            merge_spending(stored, ours->id, ours->spendings[k]);
        }
        bool is_spent = permit_spending(ours, NO_PARTITION) != NULL;
        if (ours->is_revoked || (is_lost && are_approvals && !is_spent)) {
            permits_revoke(stored, ours->id);
        }
    }
}
