#include "base/settings.h"

#include <pthread.h>

struct settings_source {
    pthread_mutex_t lock;
    const struct settings *newest;
};

struct settings *settings_new(void)
{
    struct settings *s = mem_alloc(sizeof *s);
    s->references = 1;
    return s;
}

const struct settings *settings_retain(const struct settings *s)
{
    atomic_fetch_add(&((struct settings *)s)->references, 1);
    return s;
}

void settings_release(const struct settings *s)
{
    struct settings *owned = (struct settings *)s;
    while (owned != NULL && atomic_fetch_sub(&owned->references, 1) == 1) {
        struct settings *configured = (struct settings *)owned->configured;
        arena_fini(&owned->arena);
        free(owned);
        owned = configured;
    }
}

struct settings *settings_derive(const struct settings *configured)
{
    struct settings *s = settings_new();
    memcpy(s, configured, offsetof(struct settings, arena));
    s->configured = settings_retain(configured);
    return s;
}

const char *settings_credential(const struct settings *s, const char *name)
{
    for (size_t i = 0; i < s->upstream.credential_count; i++) {
        if (strcmp(s->upstream.credentials[i].name, name) == 0) {
            return s->upstream.credentials[i].value;
        }
    }
    return NULL;
}

struct settings_source *settings_source_new(const struct settings *first)
{
    struct settings_source *source = mem_alloc(sizeof *source);
    pthread_mutex_init(&source->lock, NULL);
    source->newest = first;
    return source;
}

void settings_source_free(struct settings_source *source)
{
    settings_release(source->newest);
    pthread_mutex_destroy(&source->lock);
    free(source);
}

void settings_publish(struct settings_source *source, const struct settings *next)
{
    pthread_mutex_lock(&source->lock);
    const struct settings *old = source->newest;
    source->newest = next;
    pthread_mutex_unlock(&source->lock);
    settings_release(old);
}

const struct settings *settings_acquire(struct settings_source *source)
{
    pthread_mutex_lock(&source->lock);
    const struct settings *newest = settings_retain(source->newest);
    pthread_mutex_unlock(&source->lock);
    return newest;
}
