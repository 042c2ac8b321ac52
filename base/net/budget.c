#include "base/net/budget.h"

static const struct metric_family used_family = {
    "holdfast_memory_bytes", METRIC_GAUGE, "Bytes that connections hold.", {NULL}};
static const struct metric_family limit_family = {
    "holdfast_memory_limit_bytes", METRIC_GAUGE, "The setting limits.memory.", {NULL}};

static size_t value_of(const struct metric *gauge)
{
    return (size_t)atomic_load_explicit(&gauge->value, memory_order_relaxed);
}

void budget_init(struct budget *b, struct metrics *metrics)
{
    b->stuck_bytes = 0;
    b->exempt_bytes = 0;
    b->used_bytes = metrics_series(metrics, &used_family, NULL);
    b->limit_bytes = metrics_series(metrics, &limit_family, NULL);
}

void budget_set_limit(struct budget *b, uint64_t bytes)
{
    metric_set(b->limit_bytes, (int64_t)bytes);
}

void budget_charge(struct budget *b, size_t bytes)
{
    metric_add(b->used_bytes, (int64_t)bytes);
}

void budget_refund(struct budget *b, size_t bytes)
{
    metric_add(b->used_bytes, -(int64_t)bytes);
}

void budget_exempt(struct budget *b, size_t old_bytes, size_t new_bytes)
{
    atomic_fetch_add(&b->exempt_bytes, new_bytes - old_bytes);
}

enum claim budget_claim_for_request(size_t bytes)
{
    return bytes <= BUDGET_SMALL_REQUEST_BYTES ? CLAIM_SMALL_REQUEST : CLAIM_LARGE_REQUEST;
}

size_t budget_ceiling(const struct budget *b, enum claim claim)
{
    static const size_t eighths[CLAIM_COUNT] = {
        [CLAIM_RESPONSE] = 8, [CLAIM_SMALL_REQUEST] = 7, [CLAIM_LARGE_REQUEST] = 6};
    return value_of(b->limit_bytes) / 8 * eighths[claim];
}

static size_t effective_ceiling(const struct budget *b, enum claim claim)
{
    return budget_ceiling(b, claim) + atomic_load(&b->stuck_bytes) + atomic_load(&b->exempt_bytes);
}

bool budget_admit(struct budget *b, enum claim claim, size_t bytes)
{
    size_t ceiling = effective_ceiling(b, claim);
    int64_t used = atomic_load(&b->used_bytes->value);
    do {
        if (bytes > BUDGET_ALLOWANCE_BYTES && (size_t)used + bytes > ceiling) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(&b->used_bytes->value, &used, used + (int64_t)bytes));
    return true;
}

bool budget_has_room(const struct budget *b, enum claim claim)
{
    return value_of(b->used_bytes) < effective_ceiling(b, claim);
}

bool budget_is_tight(const struct budget *b)
{
    return value_of(b->used_bytes) > value_of(b->limit_bytes) / 2 + atomic_load(&b->exempt_bytes);
}
