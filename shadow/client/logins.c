#include "shadow/client/logins.h"

#include <pthread.h>

#include "shadow/client/security_config.h"

static const struct metric_family provider_up_family = {
    "holdfast_login_provider_up",
    METRIC_GAUGE,
    "0 while the last attempt to get a token, keys or a ticket for a login has failed.",
    {"login"}};
static const struct metric_family logins_family = {
    "holdfast_logins_total",
    METRIC_COUNTER,
    "SASL logins and re-authentications that holdfast has made, for itself or for clients.",
    {"login", "outcome"}};

static const struct {
    const char *name;
    const char *setting;
} roles[LOGIN_ROLE_COUNT] = {
    [LOGIN_ROLE_OWN] = {"own", "upstream.credentials"},
    [LOGIN_ROLE_RELAY] = {"relay", "upstream.relay_credentials"},
};

struct logins {
    struct login_owner owners[LOGIN_ROLE_COUNT];
    pthread_mutex_t lock; /* for other threads to read the providers */
    struct provider *providers[LOGIN_ROLE_COUNT];
};

struct logins *logins_new(const struct context *env)
{
    struct logins *logins = mem_alloc(sizeof *logins);
    pthread_mutex_init(&logins->lock, NULL);
    for (enum login_role role = 0; role < LOGIN_ROLE_COUNT; role++) {
        const char *name = roles[role].name;
        logins->owners[role] = (struct login_owner){
            roles[role].setting,
            env->log,
            metrics_series(env->metrics, &provider_up_family, &name),
            metrics_series(env->metrics, &logins_family, (const char *[]){name, "accepted"}),
            metrics_series(env->metrics, &logins_family, (const char *[]){name, "refused"}),
        };
    }
    const struct settings *settings = settings_acquire(env->settings);
    logins_update(logins, settings);
    settings_release(settings);
    return logins;
}

static void replace(struct logins *logins, enum login_role role, struct login_config config)
{
    struct provider *old = logins->providers[role];
    if (old != NULL && login_config_equal(provider_config(old), &config)) {
        return;
    }
    struct provider *next =
        config.kind != LOGIN_KIND_NONE ? provider_new(&config, &logins->owners[role]) : NULL;
    pthread_mutex_lock(&logins->lock);
    logins->providers[role] = next;
    pthread_mutex_unlock(&logins->lock);
    if (old != NULL) {
        provider_retire(old);
        provider_release(old);
    }
    /* A provider's thread sets it again after each attempt. */
    metric_set(logins->owners[role].provider_up, 1);
}

void logins_free(struct logins *logins)
{
    for (enum login_role role = 0; role < LOGIN_ROLE_COUNT; role++) {
        replace(logins, role, (struct login_config){0});
    }
    pthread_mutex_destroy(&logins->lock);
    free(logins);
}

void logins_update(struct logins *logins, const struct settings *settings)
{
    replace(logins, LOGIN_ROLE_OWN, security_config_of(settings).login);
    replace(logins, LOGIN_ROLE_RELAY, security_config_relay_login(settings));
}

struct provider *logins_acquire(struct logins *logins, enum login_role role)
{
    if (logins == NULL) {
        return NULL;
    }
    pthread_mutex_lock(&logins->lock);
    struct provider *provider =
        logins->providers[role] != NULL ? provider_retain(logins->providers[role]) : NULL;
    pthread_mutex_unlock(&logins->lock);
    return provider;
}

json_t *logins_status(struct logins *logins)
{
    json_t *section = json_object();
    json_t *warnings = json_array();
    for (enum login_role role = 0; role < LOGIN_ROLE_COUNT; role++) {
        struct provider *provider = logins_acquire(logins, role);
        if (provider != NULL) {
            /* The cluster's section tells when holdfast's own login is refused. */
            json_object_set_new(section, roles[role].name,
                                provider_status(provider, role != LOGIN_ROLE_OWN, warnings));
        }
        provider_release(provider);
    }
    json_object_set_new(section, "warnings", warnings);
    if (json_object_size(section) == 1) {
        json_decref(section);
        return NULL;
    }
    return section;
}
