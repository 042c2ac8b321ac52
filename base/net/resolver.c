#include "base/net/resolver.h"

#include <pthread.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/mem.h"

enum {
    REUSE_MS = 2000
};

struct resolve_result {
    bool found;
    struct endpoints endpoints;
    struct failure failure;
};

struct lookup {
    struct task task;
    struct lookup *prev, *next;
    struct host_name *name; /* NULL once it is posted */
    struct mailbox *mailbox;
    lookup_fn *done; /* NULL once it is cancelled */
    void *context;
    struct resolve_result outcome;
};

struct host_name {
    struct host_name *next;
    struct resolver *resolver;
    char *host;
    bool is_known;
    uint64_t known_at_ms;
    struct resolve_result outcome;
    struct lookup *waiting;
};

struct resolver {
    pthread_mutex_t lock;
    struct host_name *names;
    size_t references; /* the owner's, and one for each thread */
};

struct resolver *resolver_new(void)
{
    struct resolver *r = mem_alloc(sizeof *r);
    pthread_mutex_init(&r->lock, NULL);
    r->references = 1;
    return r;
}

static void forget_names(struct resolver *r, uint64_t known_before_ms)
{
    for (struct host_name **link = &r->names; *link != NULL;) {
        struct host_name *name = *link;
        if (name->is_known && name->known_at_ms < known_before_ms) {
            *link = name->next;
            free(name->host);
            free(name);
        } else {
            link = &name->next;
        }
    }
}

void resolver_free(struct resolver *r)
{
    pthread_mutex_lock(&r->lock);
    bool is_last = --r->references == 0;
    pthread_mutex_unlock(&r->lock);
    if (is_last) {
        forget_names(r, UINT64_MAX);
        pthread_mutex_destroy(&r->lock);
        free(r);
    }
}

static void deliver(struct task *task)
{
    struct lookup *lookup = CONTAINER_OF(task, struct lookup, task);
    const struct resolve_result *outcome = &lookup->outcome;
    if (lookup->done != NULL) {
        lookup->done(lookup->context, outcome->found ? &outcome->endpoints : NULL,
                     &outcome->failure);
    }
    free(lookup);
}

static void complete_waiting(struct host_name *name)
{
    while (name->waiting != NULL) {
        struct lookup *lookup = name->waiting;
        DL_DELETE(name->waiting, lookup);
        lookup->name = NULL;
        lookup->outcome = name->outcome;
        mailbox_post(lookup->mailbox, &lookup->task, deliver);
    }
}

static void *look_up_name(void *context)
{
    struct host_name *name = context;
    struct resolver *r = name->resolver;
    struct resolve_result *outcome = &name->outcome; /* nobody reads it until the name is known */
    outcome->found = endpoints_look_up(name->host, &outcome->endpoints, &outcome->failure);

    pthread_mutex_lock(&r->lock);
    name->is_known = true;
    name->known_at_ms = clock_monotonic_ms();
    complete_waiting(name);
    pthread_mutex_unlock(&r->lock);
    resolver_free(r);
    return NULL;
}

static struct host_name *find_or_start(struct resolver *r, const char *host)
{
    for (struct host_name *name = r->names; name != NULL; name = name->next) {
        if (strcmp(name->host, host) == 0) {
            return name;
        }
    }
    struct host_name *name = mem_alloc(sizeof *name);
    *name = (struct host_name){.next = r->names, .resolver = r, .host = mem_string(host)};
    r->names = name;

    pthread_t thread;
    int error = pthread_create(&thread, NULL, look_up_name, name);
    if (error == 0) {
        pthread_detach(thread);
        r->references++;
    } else {
        name->is_known = true;
        failure_set(&name->outcome.failure, "cannot resolve %s: %s", host, strerror(error));
    }
    return name;
}

struct lookup *resolver_look_up(struct resolver *r, const char *host, struct mailbox *mailbox,
                                lookup_fn *done, void *context)
{
    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup = (struct lookup){.mailbox = mailbox, .done = done, .context = context};

    pthread_mutex_lock(&r->lock);
    uint64_t now_ms = clock_monotonic_ms();
    forget_names(r, now_ms > REUSE_MS ? now_ms - REUSE_MS : 0);
    struct host_name *name = find_or_start(r, host);
    lookup->name = name;
    DL_APPEND(name->waiting, lookup);
    if (name->is_known) {
        complete_waiting(name);
    }
    pthread_mutex_unlock(&r->lock);
    return lookup;
}

void resolver_cancel(struct resolver *r, struct lookup *lookup)
{
    pthread_mutex_lock(&r->lock);
    if (lookup->name != NULL) {
        DL_DELETE(lookup->name->waiting, lookup);
        free(lookup);
    } else {
        lookup->done = NULL;
    }
    pthread_mutex_unlock(&r->lock);
}
