#include "shadow/login/credential.h"

#include "base/clock.h"

struct credential *credential_new(void)
{
    struct credential *credential = mem_alloc(sizeof *credential);
    credential->expires_at_ms = credential->reread_ms = CREDENTIAL_NEVER;
    credential->references = 1;
    return credential;
}

const struct credential *credential_retain(const struct credential *credential)
{
    atomic_fetch_add(&((struct credential *)credential)->references, 1);
    return credential;
}

void credential_release(const struct credential *credential)
{
    struct credential *owned = (struct credential *)credential;
    if (owned != NULL && atomic_fetch_sub(&owned->references, 1) == 1) {
        arena_fini(&owned->arena);
        free(owned);
    }
}

void credential_expire_in(struct credential *credential, int64_t seconds)
{
    uint64_t at_ms = seconds <= 0          ? 0
                     : seconds > INT32_MAX ? CREDENTIAL_NEVER
                                           : clock_monotonic_ms() + (uint64_t)seconds * 1000;
    if (at_ms < credential->expires_at_ms) {
        credential->expires_at_ms = at_ms;
    }
}

void credential_expire_at(struct credential *credential, int64_t unix_s)
{
    int64_t next_second = clock_unix_ms() / 1000 + 1;
    credential_expire_in(credential, unix_s > next_second ? unix_s - next_second : 0);
}
