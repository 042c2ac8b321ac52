/*
 * guard_lock: the one lock under which all instances judge guarded changes.
 *
 * It is a member of the ledger's head, so the commit that spends an approval, or says that a change
 * is about to be forwarded, lands only while its writer still has the lock. That fences a holder
 * that was paused or cut off.
 *
 * Kafka cannot fence the change itself. So once its holder has said that it is forwarding, the lock
 * outlasts that holder's silence by FORWARDING_MS, of which the holder may use only the first
 * HEARING_FORWARD_MS to send. Each instance times a silence on its own monotonic clock, from when
 * it first saw the lock, so no step of any clock shortens it.
 */
#include <stdio.h>

#include "base/clock.h"
#include "base/random.h"
#include "shadow/ledger/book_inside.h"
#include "shadow/ledger/field.h"

enum {
    BEAT_MS = 2000,
    JUDGING_MS = 10 * 1000,
    FORWARDING_MS = 60 * 1000,
};

static bool is_same(const struct guard_lock *a, const struct guard_lock *b)
{
    return a->token == b->token && a->beat == b->beat && a->is_forwarding == b->is_forwarding;
}

void guard_lock_saved(struct book *b, const struct guard_lock *lock)
{
    if (!is_same(lock, &b->stored_lock)) {
        b->stored_lock = *lock;
        b->stored_lock_since_ms = clock_monotonic_ms();
    }
}

void guard_lock_read(struct book *b, const json_t *head, bool in_doubt)
{
    const json_t *member = json_object_get(head, "lock");
    struct guard_lock lock = {.token = field_number(member, "token"),
                              .beat = field_number(member, "beat"),
                              .is_forwarding = field_flag(member, "forwarding")};
    (void)snprintf(lock.holder, sizeof lock.holder, "%s", field_text(member, "holder"));
    /* A change may still be on its way to the broker, whatever the store has forgotten. */
    b->lock_is_forgotten =
        (in_doubt || b->lock_is_forgotten) && b->stored_lock.is_forwarding && !lock.is_forwarding;
    if (!b->lock_is_forgotten) {
        guard_lock_saved(b, &lock);
    }
}

void guard_lock_write(const struct guard_lock *lock, json_t *head)
{
    if (lock->token != 0) {
        json_t *member = json_pack("{s:I,s:I,s:b}", "token", (json_int_t)lock->token, "beat",
                                   (json_int_t)lock->beat, "forwarding", lock->is_forwarding);
        field_set_word(member, "holder", lock->holder);
        json_object_set_new(head, "lock", member);
    }
}

static bool is_own(const struct book *b)
{
    return b->own_lock.token != 0 && b->own_lock.token == b->stored_lock.token;
}

/* On the embedded store, any other holder is a process that has ended. */
bool guard_lock_is_anothers(const struct ledger *l)
{
    const struct book *b = l->book;
    uint64_t term_ms = b->stored_lock.is_forwarding ? FORWARDING_MS : JUDGING_MS;
    return l->is_shared && b->stored_lock.token != 0 &&
           strcmp(b->stored_lock.holder, l->env->instance_id) != 0 &&
           clock_monotonic_ms() < b->stored_lock_since_ms + term_ms;
}

struct guard_lock guard_lock_next(const struct ledger *l)
{
    const struct book *b = l->book;
    if (is_own(b) || b->is_asking) {
        return b->own_lock;
    }
    return guard_lock_is_anothers(l) ? b->stored_lock : (struct guard_lock){0};
}

bool guard_lock_is_unsaved(const struct ledger *l)
{
    struct guard_lock next = guard_lock_next(l);
    return l->book->lock_is_forgotten || !is_same(&next, &l->book->stored_lock);
}

void guard_lock_beat(struct book *b)
{
    if (is_own(b) && clock_monotonic_ms() >= b->beat_at_ms + BEAT_MS) {
        b->own_lock.beat++;
        b->beat_at_ms = clock_monotonic_ms();
    }
}

static bool is_free(const struct ledger *l, struct failure *failure)
{
    return !guard_lock_is_anothers(l) ||
           failure_set(failure, "instance %s has it", l->book->stored_lock.holder);
}

static bool ask(struct ledger *l, struct book_edit *edit, struct failure *failure)
{
    (void)edit;
    struct book *b = l->book;
    if (clock_monotonic_ms() < b->calm_at_ms) {
        return failure_set(failure, "the store has only just come back");
    }
    if (!is_free(l, failure)) {
        return false;
    }
    b->own_lock = (struct guard_lock){.token = (int64_t)(random_u64() >> 1 | 1)};
    memcpy(b->own_lock.holder, l->env->instance_id, sizeof b->own_lock.holder);
    b->beat_at_ms = clock_monotonic_ms();
    b->is_asking = true;
    return true;
}

void guard_lock_let_go(struct ledger *l)
{
    l->book->own_lock = (struct guard_lock){0};
    l->book->is_asking = false;
}

static void stop_asking(struct ledger *l, struct book_edit *edit)
{
    (void)edit;
    guard_lock_let_go(l);
}

enum lock_answer guard_lock_ask(struct ledger *l, bool only_looks, struct failure *failure)
{
    struct book_edit edit = {ask, stop_asking};
    bool ok = book_begin(l, failure) &&
              (only_looks ? is_free(l, failure) : book_commit(l, &edit, failure));
    l->book->is_asking = false;
    enum lock_answer answer = ok ? LOCK_GRANTED : l->book->store != NULL ? LOCK_BUSY : LOCK_FAILED;
    book_end(l);
    return answer;
}

bool guard_lock_check(struct ledger *l, struct failure *failure)
{
    return is_own(l->book) || failure_set(failure, "the change lost the guard's lock: try again");
}

void guard_lock_set_forwarding(struct ledger *l, bool is_forwarding)
{
    l->book->own_lock.is_forwarding = is_forwarding;
}

void guard_lock_release(struct ledger *l)
{
    struct failure failure;
    bool is_open = book_begin(l, &failure);
    guard_lock_let_go(l);
    (void)!(is_open && book_save(l, false, &failure));
    book_end(l);
}
