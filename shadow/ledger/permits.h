/*
 * permits: the approvals and the overrides that operators have granted.
 *
 * An approval that is spent stays in its list until it expires, so that it can be returned
 * (approval_spending.h). So does a permit that is revoked, so that no older copy brings it back.
 *
 * Threads  One at a time for each list. Nothing here does I/O.
 */
#pragma once

#include <jansson.h>

#include "base/failure.h"
#include "policy/permit.h"

enum {
    PERMIT_ID_SIZE = 9,
    PERMIT_REASON_MAX = 1000,
    APPROVALS_MAX = 1000,
    OVERRIDES_MAX = 100,
};

struct spending {
    int32_t partition; /* NO_PARTITION for all of the approval */
    int64_t spender;   /* unique to the change, or 0 if that is not known */
};

/* It owns its texts. None is NULL: one that does not apply is empty. */
struct permit {
    char *id;
    char *reason;
    char *operator_name;
    char *expires; /* `expires_ms` in RFC 3339 */
    int64_t expires_ms;
    bool is_revoked;
    bool is_emergency;        /* one name granted it where two are needed */
    int64_t requested_ttl_ms; /* unless 0, it has one of two names, and covers nothing yet */

    /* An approval. With `refusal_id` that says what it covers, and the rest only describes it. */
    char *refusal_id;
    char *action;
    char *resource_kind;
    char *resource_name;
    char *to;       /* KEY=VALUE */
    char *findings; /* of the refusal */
    char *granted;  /* when, in RFC 3339 */
    struct spending *spendings;
    size_t spending_count;

    /* An override. */
    char *match;
    uint32_t actions; /* of action_bit */
    char *instance;   /* on which it was granted */

    json_t *unknown_members; /* kept for the version that wrote them; shared, so never changed */
};

/* A zeroed list is empty. */
struct permit_list {
    struct permit *items;
    size_t count;
};

/* permits_json.c: as they are stored and shown. Any JSON, or NULL, can be read. */

struct permit permit_from_json(const json_t *object);
MUST_USE json_t *permit_to_json(const struct permit *p);
struct permit_list permits_from_json(const json_t *array);
MUST_USE json_t *permits_to_json(const struct permit_list *list);
void permit_set_text(char **field, const char *text);
struct permit permit_copy(const struct permit *p);
void permit_fini(struct permit *p);

/* permits_request.c */

/* These fill in a permit from an operator's request, or name its mistake and leave nothing. */
MUST_USE bool permit_init_approval(struct permit *p, const json_t *request, int64_t unix_ms,
                                   struct failure *failure);
MUST_USE bool permit_init_override(struct permit *p, const json_t *request, int64_t unix_ms,
                                   struct failure *failure);

/* The same, for what a request that waits for a second name would cover. */
MUST_USE bool permit_init_second(struct permit *p, const struct permit *first,
                                 const json_t *request, int64_t unix_ms, struct failure *failure);

/* Makes a new permit a request for a second name; or, given that request, completes it. */
void permit_await_approver(struct permit *p, int64_t unix_ms);
int64_t permit_requested_at_ms(const struct permit *p);
void permit_complete(struct permit *p, const struct permit *first, int64_t unix_ms);

/* Checks the reason that every operator's command that changes something needs. */
MUST_USE bool permits_check_reason(const json_t *request, struct failure *failure);

/* Reads the member "actions" of a request or of a stored override. */
MUST_USE bool permit_read_actions(const json_t *object, uint32_t *actions, struct failure *failure);

/* permits.c */

/* Takes the permit over. */
void permits_append(struct permit_list *list, struct permit p);
struct permit_list permits_copy(const struct permit_list *list);
void permits_fini(struct permit_list *list);

/* NULL if there is none. The second finds the usable approval of that refusal. */
struct permit *permits_find(const struct permit_list *list, const char *id);
struct permit *permits_find_refusal(const struct permit_list *list, const char *refusal_id,
                                    int64_t unix_ms);

/* The request that waits for a second name, and would cover the same as `p`; or NULL. */
struct permit *permits_find_request(const struct permit_list *list, const struct permit *p,
                                    int64_t unix_ms);

/* False if there is no such permit, or it has been revoked already. */
bool permits_revoke(struct permit_list *list, const char *id);

/* NULL unless the approval has been spent on that partition; or, for NO_PARTITION, as a whole. */
struct spending *permit_spending(const struct permit *p, int32_t partition);

bool permit_is_usable(const struct permit *p, int64_t unix_ms);
bool permit_awaits_approver(const struct permit *p, int64_t unix_ms);
int64_t permits_count(const struct permit_list *list, int64_t unix_ms); /* of the usable ones */

/* Drops what has expired; and the oldest spent approval, if that leaves room for one more. */
void permits_tidy(struct permit_list *list, int64_t unix_ms);

/* A copy for the policy. False if it names no action or resource that is known. */
MUST_USE bool permit_lend_approval(const struct permit *p, struct arena *arena, struct approval *a);

/* Copies of the usable ones, for the policy. */
size_t permits_approvals(const struct permit_list *list, int64_t unix_ms, struct arena *arena,
                         struct approval **approvals);
size_t permits_overrides(const struct permit_list *list, int64_t unix_ms, struct arena *arena,
                         struct override **overrides);
