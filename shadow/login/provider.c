#include "shadow/login/provider.h"

#include <pthread.h>

#include "base/bounds.h"
#include "base/clock.h"
#include "base/executor.h"
#include "base/json.h"
#include "base/units.h"
#include "shadow/login/aws_credentials.h"
#include "shadow/login/kerberos.h"
#include "shadow/login/oauth.h"
#include "shadow/login/scram.h"

enum {
    ATTEMPT_MS = 10 * 1000,
    PAUSE_MIN_MS = 500, /* between two attempts for one credential */
    RETRY_MAX_MS = 10 * 1000,
    REFUSED_RETRY_MAX_MS = 60 * 1000,
    IDLE_WAIT_MS = 60 * 1000,
    HOSTS_MAX = 1024,
    HOST_UNUSED_MS = 24 * 60 * 60 * 1000,
};

/* One credential that is kept fresh. Only the provider's thread frees it. */
struct provider_slot {
    char *host; /* "" unless it is Kerberos */
    const struct credential *credential;
    uint64_t due_ms; /* 0 until the first attempt has ended */
    uint64_t attempted_ms;
    uint64_t used_ms;
    uint32_t failures; /* in a row, like the refusals */
    uint32_t refusals;
    struct failure failure;
    struct provider_slot *next;
};

struct provider {
    atomic_uint references;
    atomic_bool is_retired;
    const struct login_owner *owner;
    struct login_config config;
    struct arena arena;
    struct executor *thread;
    struct scram_cache scram_cache;

    pthread_mutex_t lock; /* over all below */
    struct provider_slot *slots;
    size_t slot_count;
    struct failure refusal; /* of the latest login, or empty */
};

static int tick(void *context);

static struct provider_slot *add_slot(struct provider *p, const char *host)
{
    struct provider_slot *slot = mem_alloc(sizeof *slot);
    slot->host = mem_string(host);
    slot->used_ms = clock_monotonic_ms();
    slot->next = p->slots;
    p->slots = slot;
    p->slot_count++;
    return slot;
}

static void remove_slot(struct provider *p, struct provider_slot **at)
{
    struct provider_slot *slot = *at;
    *at = slot->next;
    p->slot_count--;
    credential_release(slot->credential);
    free(slot->host);
    free(slot);
}

static struct provider_slot *find_slot(const struct provider *p, const char *host)
{
    struct provider_slot *slot = p->slots;
    while (slot != NULL && p->config.kind == LOGIN_KIND_KERBEROS && strcmp(slot->host, host) != 0) {
        slot = slot->next;
    }
    return slot;
}

struct provider *provider_new(const struct login_config *config, const struct login_owner *owner)
{
    struct provider *p = mem_alloc(sizeof *p);
    p->references = 1;
    p->owner = owner;
    p->config = login_config_copy(config, &p->arena);
    p->thread = executor_new((struct executor_config){"login", p, .tick = tick});
    pthread_mutex_init(&p->lock, NULL);
    pthread_mutex_init(&p->scram_cache.lock, NULL);
    if (config->kind == LOGIN_KIND_PASSWORD) {
        struct credential *password = credential_new();
        password->principal = p->config.username;
        add_slot(p, "")->credential = password;
        return p;
    }
    if (config->kind != LOGIN_KIND_KERBEROS) {
        add_slot(p, "");
    }
    executor_start(p->thread);
    return p;
}

struct provider *provider_retain(struct provider *p)
{
    atomic_fetch_add(&p->references, 1);
    return p;
}

void provider_release(struct provider *p)
{
    if (p == NULL || atomic_fetch_sub(&p->references, 1) > 1) {
        return;
    }
    while (p->slots != NULL) {
        remove_slot(p, &p->slots);
    }
    executor_free(p->thread);
    pthread_mutex_destroy(&p->scram_cache.lock);
    pthread_mutex_destroy(&p->lock);
    arena_fini(&p->arena);
    free(p);
}

void provider_retire(struct provider *p)
{
    p->is_retired = true;
    executor_stop(p->thread);
}

bool provider_is_retired(const struct provider *p)
{
    return p->is_retired;
}

const struct login_config *provider_config(const struct provider *p)
{
    return &p->config;
}

const char *provider_setting(const struct provider *p)
{
    return p->owner->setting;
}

struct scram_cache *provider_scram_cache(struct provider *p)
{
    return &p->scram_cache;
}

/* The provider's thread. */

static uint64_t back_off_ms(uint32_t count, uint64_t max_ms)
{
    return smaller((uint64_t)PAUSE_MIN_MS << smaller(count, 16), max_ms);
}

static struct credential *fetch(const struct provider *p, const char *host, struct call_ctx *ctx)
{
    const struct login_config *config = &p->config;
    struct credential *next = credential_new();
    bool ok = config->kind == LOGIN_KIND_OIDC         ? oauth_request_token(config, next, ctx)
              : config->kind == LOGIN_KIND_TOKEN_FILE ? oauth_read_token_file(config, next, ctx)
              : config->kind == LOGIN_KIND_AWS        ? aws_credentials_find(config, next, ctx)
                                               : kerberos_get_ticket(config, host, next, ctx);
    if (ok && next->expires_at_ms <= clock_monotonic_ms()) {
        ok = failure_set(&ctx->failure,
                         "the credential from %s has expired, by this machine's clock",
                         next->source);
    }
    if (!ok) {
        credential_release(next);
        return NULL;
    }
    return next;
}

static void store(struct provider *p, struct provider_slot *slot, const struct credential *next,
                  const struct failure *failure)
{
    uint64_t now_ms = slot->attempted_ms = clock_monotonic_ms();
    struct log_field setting = log_text("setting", p->owner->setting);
    if (next == NULL) {
        if (slot->failures == 0) {
            log_warn(p->owner->log, "cannot get a credential to log in with; retrying", setting,
                     log_text("cause", failure->cause));
        }
        slot->failure = *failure;
        slot->due_ms = now_ms + back_off_ms(slot->failures++, RETRY_MAX_MS);
        return;
    }
    log_at(p->owner->log, slot->failures > 0 || slot->credential == NULL ? LEVEL_INFO : LEVEL_DEBUG,
           "got a credential to log in with", setting, log_text("source", next->source),
           log_text("principal", next->principal), {0});
    credential_release(slot->credential);
    slot->credential = next;
    slot->failures = 0;
    uint64_t left_ms = next->expires_at_ms > now_ms ? next->expires_at_ms - now_ms : 0;
    uint64_t wait_ms = smaller(left_ms / 2, next->reread_ms);
    slot->due_ms = now_ms + (wait_ms > PAUSE_MIN_MS ? wait_ms : PAUSE_MIN_MS);
}

/* Forgets the brokers that are gone, and returns the slot that is due first, if any is left. */
static struct provider_slot *first_due(struct provider *p, uint64_t now_ms)
{
    struct provider_slot *first = NULL;
    bool is_up = true;
    for (struct provider_slot **at = &p->slots; *at != NULL;) {
        struct provider_slot *slot = *at;
        /* A host that has never had a ticket may be a mistake, and is soon forgotten. */
        uint64_t kept_ms = slot->credential != NULL ? HOST_UNUSED_MS : IDLE_WAIT_MS;
        if (p->config.kind == LOGIN_KIND_KERBEROS && now_ms > slot->used_ms + kept_ms) {
            remove_slot(p, at);
            continue;
        }
        is_up &= slot->failures == 0;
        first = first == NULL || slot->due_ms < first->due_ms ? slot : first;
        at = &slot->next;
    }
    metric_set(p->owner->provider_up, is_up);
    return first;
}

static int tick(void *context)
{
    struct provider *p = context;
    uint64_t now_ms = clock_monotonic_ms();
    pthread_mutex_lock(&p->lock);
    struct provider_slot *slot = first_due(p, now_ms);
    uint64_t due_ms = slot != NULL ? slot->due_ms : UINT64_MAX;
    pthread_mutex_unlock(&p->lock);
    if (slot == NULL || due_ms > now_ms || p->is_retired) {
        return (int)smaller(due_ms - now_ms, IDLE_WAIT_MS);
    }
    struct call_ctx ctx = call_ctx_within(ATTEMPT_MS, executor_stop_fd(p->thread));
    const struct credential *next = fetch(p, slot->host, &ctx);
    if (next != NULL || !p->is_retired) {
        pthread_mutex_lock(&p->lock);
        store(p, slot, next, &ctx.failure);
        pthread_mutex_unlock(&p->lock);
    }
    return 0;
}

/* Those who log in. */

static bool is_usable(const struct provider_slot *slot, uint64_t now_ms)
{
    return slot->credential != NULL && now_ms < slot->credential->expires_at_ms;
}

static enum credential_state explain_lack(const struct provider *p,
                                          const struct provider_slot *slot, struct failure *failure)
{
    enum credential_state state = CREDENTIAL_FAILED;
    if (p->is_retired) {
        failure_set(failure, "a reload has replaced the login");
    } else if (slot == NULL) {
        failure_set(failure, "tickets are kept for at most %d brokers", HOSTS_MAX);
    } else if (slot->failures > 0) {
        *failure = slot->failure;
    } else {
        failure_set(failure, "the identity provider has not responded yet");
        state = CREDENTIAL_PENDING;
    }
    failure_wrap(failure, "%s", p->owner->setting);
    return state;
}

enum credential_state provider_get(struct provider *p, const char *host,
                                   const struct credential **credential, struct failure *failure)
{
    uint64_t now_ms = clock_monotonic_ms();
    enum credential_state state = CREDENTIAL_READY;
    pthread_mutex_lock(&p->lock);
    struct provider_slot *slot = find_slot(p, host);
    if (slot == NULL && p->slot_count < HOSTS_MAX) {
        slot = add_slot(p, host);
        executor_wake(p->thread);
    }
    if (slot != NULL) {
        slot->used_ms = now_ms;
    }
    if (slot != NULL && is_usable(slot, now_ms)) {
        *credential = credential_retain(slot->credential);
    } else {
        state = explain_lack(p, slot, failure);
    }
    pthread_mutex_unlock(&p->lock);
    return state;
}

char *provider_principal(struct provider *p)
{
    if (p->config.kind == LOGIN_KIND_KERBEROS) {
        return slice_to_string(kerberos_short_name(&p->config));
    }
    pthread_mutex_lock(&p->lock);
    const struct credential *latest = p->slots->credential;
    char *name = latest != NULL && latest->principal != NULL ? mem_string(latest->principal) : NULL;
    pthread_mutex_unlock(&p->lock);
    return name;
}

void provider_note_login(struct provider *p, const char *host, const char *refusal)
{
    metric_add(refusal == NULL ? p->owner->accepted : p->owner->refused, 1);
    pthread_mutex_lock(&p->lock);
    failure_set(&p->refusal, "%s", refusal != NULL ? refusal : "");
    struct provider_slot *slot = find_slot(p, host);
    if (slot != NULL && refusal == NULL) {
        slot->refusals = 0;
    } else if (slot != NULL) {
        uint64_t due_ms = slot->attempted_ms + back_off_ms(slot->refusals++, REFUSED_RETRY_MAX_MS);
        slot->due_ms = smaller(slot->due_ms, due_ms);
        executor_wake(p->thread);
    }
    pthread_mutex_unlock(&p->lock);
}

static void warn_of(const struct provider *p, const struct provider_slot *slot, uint64_t now_ms,
                    json_t *warnings)
{
    char age[UNITS_TEXT_SIZE];
    const char *effect = "no login is possible";
    const char *left = "";
    if (is_usable(slot, now_ms) && slot->credential->expires_at_ms == CREDENTIAL_NEVER) {
        effect = "the last credential is still in use";
    } else if (is_usable(slot, now_ms)) {
        effect = "the last credential lasts another ";
        left = units_format_age(slot->credential->expires_at_ms - now_ms, age);
    }
    field_append_format(warnings, "%s: %s%s: %s", p->owner->setting, effect, left,
                        slot->failure.cause);
}

json_t *provider_status(struct provider *p, bool shows_refusal, json_t *warnings)
{
    json_t *status = json_pack("{s:s}", "mechanism", p->config.mechanism);
    uint64_t now_ms = clock_monotonic_ms();
    const struct credential *oldest = NULL;
    const struct provider_slot *failing = NULL;
    pthread_mutex_lock(&p->lock);
    for (const struct provider_slot *slot = p->slots; slot != NULL; slot = slot->next) {
        failing = slot->failures > 0 ? slot : failing;
        if (is_usable(slot, now_ms) &&
            (oldest == NULL || slot->credential->expires_at_ms < oldest->expires_at_ms)) {
            oldest = slot->credential;
        }
    }
    if (oldest != NULL) {
        field_set_text(status, "principal", oldest->principal, sizeof(struct failure));
        field_set_text(status, "source", oldest->source, sizeof(struct failure));
    }
    if (oldest != NULL && oldest->expires_at_ms != CREDENTIAL_NEVER) {
        field_set_number(status, "expires_in_ms", (int64_t)(oldest->expires_at_ms - now_ms));
    }
    if (failing != NULL) {
        warn_of(p, failing, now_ms, warnings);
    }
    if (shows_refusal && p->refusal.cause[0] != '\0') {
        field_append_format(warnings, "%s", p->refusal.cause);
    }
    pthread_mutex_unlock(&p->lock);
    return status;
}
