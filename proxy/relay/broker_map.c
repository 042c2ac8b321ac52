#include "proxy/relay/broker_map.h"

#include <pthread.h>
#include <stdio.h>
#include <strings.h>

#include "base/hash.h"
#include "proxy/relay/broker_map_file.h"
#include "proxy/relay/request_ctx.h"

enum {
    BROKERS_MAX = 4096,
    PORT_SPAN = 1000
};

static const char id_mark[] = "{id}";

static const struct metric_family portless_family = {
    "holdfast_brokers_without_port",
    METRIC_GAUGE,
    "Brokers that clients cannot reach, because their port is taken.",
    {NULL}};

struct broker {
    int32_t node_id;
    struct address real;
    uint16_t port;   /* 0 while it has none, and with SNI */
    bool is_present; /* false once the cluster's list lacks it, until it is seen again */
    char *trouble;   /* why it has no port, or NULL */
    UT_hash_handle hh;
};

struct port {
    int32_t number;
    int32_t node_id;
    UT_hash_handle hh;
};

struct broker_map {
    const struct context *env;
    const struct settings *settings;    /* as at the start: none of what is read here can change */
    const struct settings *filed_under; /* the main loop's, for their bootstrap addresses */
    struct loop *main_loop;
    struct listeners *listeners;
    union endpoint listen_at;
    struct metric *portless;

    pthread_mutex_t lock;
    struct broker *brokers;
    struct port *ports; /* once bound, a port stays so */
    bool is_kept;
    bool save_is_posted;
    struct task save;
};

struct broker_map *broker_map_new(const struct context *env, struct loop *main_loop,
                                  struct listeners *listeners, const union endpoint *listen_at)
{
    struct broker_map *d = mem_alloc(sizeof *d);
    d->env = env;
    d->settings = settings_acquire(env->settings);
    d->filed_under = settings_retain(d->settings);
    d->main_loop = main_loop;
    d->listeners = listeners;
    d->listen_at = *listen_at;
    d->portless = metrics_series(env->metrics, &portless_family, NULL);
    pthread_mutex_init(&d->lock, NULL);
    return d;
}

static struct broker *find(struct broker_map *d, int32_t node_id)
{
    struct broker *b = NULL;
    HASH_FIND(hh, d->brokers, &node_id, sizeof node_id, b);
    return b;
}

static void set_trouble(struct broker_map *d, struct broker *b, const char *cause)
{
    if (cause != NULL && b->trouble == NULL) {
        log_error(d->env->log, "a broker has no port", log_number("node", b->node_id),
                  log_text("cause", cause));
    }
    metric_add(d->portless, (cause != NULL) - (b->trouble != NULL));
    free(b->trouble);
    b->trouble = cause != NULL ? mem_string(cause) : NULL;
}

static void forget(struct broker_map *d, struct broker *b)
{
    set_trouble(d, b, NULL);
    HASH_REMOVE(d->brokers, b);
    free(b);
}

void broker_map_free(struct broker_map *d)
{
    mailbox_run(d->main_loop->mailbox); /* it may hold our task */
    while (d->brokers != NULL) {
        forget(d, d->brokers);
    }
    struct port *port = d->ports;
    HASH_CLEAR(hh, d->ports);
    while (port != NULL) {
        struct port *next = port->hh.next;
        free(port);
        port = next;
    }
    settings_release(d->filed_under);
    settings_release(d->settings);
    pthread_mutex_destroy(&d->lock);
    free(d);
}

static void save(struct task *task)
{
    struct broker_map *d = CONTAINER_OF(task, struct broker_map, save);
    pthread_mutex_lock(&d->lock);
    d->save_is_posted = false;
    struct cluster_monitor_broker *present = mem_array(HASH_COUNT(d->brokers) + 1, sizeof *present);
    size_t count = 0;
    for (const struct broker *b = d->brokers; b != NULL; b = b->hh.next) {
        if (b->is_present || b->port != 0) {
            present[count++] = (struct cluster_monitor_broker){b->node_id, b->real};
        }
    }
    pthread_mutex_unlock(&d->lock);

    struct failure failure;
    if (count > 0 && !broker_map_file_save(d->filed_under, present, count, &failure)) {
        log_warn(d->env->log, "cannot save the list of brokers", log_text("cause", failure.cause));
    }
    free(present);
}

static void save_soon(struct broker_map *d)
{
    if (d->is_kept && !d->save_is_posted) {
        d->save_is_posted = true;
        mailbox_post(d->main_loop->mailbox, &d->save, save);
    }
}

void broker_map_keep(struct broker_map *d)
{
    pthread_mutex_lock(&d->lock);
    d->is_kept = true;
    save_soon(d);
    pthread_mutex_unlock(&d->lock);
}

static uint16_t named_port(const struct settings *s, int32_t node_id)
{
    for (size_t i = 0; i < s->port_count; i++) {
        if (s->ports[i].node_id == node_id) {
            return s->ports[i].port;
        }
    }
    return 0;
}

static int32_t port_for(const struct settings *s, uint16_t base, int32_t node_id)
{
    uint16_t named = named_port(s, node_id);
    return named != 0 ? named : base + 1 + node_id % PORT_SPAN;
}

/* Whichever came first, every instance must choose the same: one named in `ports:`, or else the
 * lower id. */
static bool outranks(const struct settings *s, int32_t node_id, int32_t other_id)
{
    bool is_named = named_port(s, node_id) != 0;
    return is_named != (named_port(s, other_id) != 0) ? is_named : node_id < other_id;
}

static bool claim_port(struct broker_map *d, struct broker *b, struct failure *failure)
{
    const struct settings *s = d->settings;
    int32_t number = port_for(s, s->listen.port, b->node_id);
    if (number > UINT16_MAX || port_for(s, s->advertise.port, b->node_id) > UINT16_MAX) {
        return failure_set(failure, "its port would be above %d", UINT16_MAX);
    }
    struct port *port = NULL;
    HASH_FIND(hh, d->ports, &number, sizeof number, port);
    if (port == NULL) {
        union endpoint at = d->listen_at;
        endpoint_set_port(&at, (uint16_t)number);
        if (!listeners_open(d->listeners, &at, failure)) {
            return false;
        }
        port = mem_alloc(sizeof *port);
        port->number = number;
        HASH_ADD(hh, d->ports, number, sizeof number, port);
    } else {
        struct broker *holder = find(d, port->node_id);
        if (holder != NULL && holder->is_present && outranks(s, holder->node_id, b->node_id)) {
            return failure_set(failure, "its port %d collides with that of broker %d", number,
                               holder->node_id);
        }
        if (holder != NULL) {
            holder->port = 0;
        }
    }
    port->node_id = b->node_id;
    b->port = (uint16_t)number;
    return true;
}

static bool make_room(struct broker_map *d)
{
    struct broker *b = d->brokers;
    while (b != NULL && b->is_present) {
        b = b->hh.next;
    }
    if (b != NULL) {
        forget(d, b);
    }
    return b != NULL;
}

/* NULL unless clients can reach it. */
static struct broker *learn(struct broker_map *d, int32_t node_id, const struct address *real)
{
    struct broker *b = find(d, node_id);
    if (b == NULL) {
        if (node_id < 0 || (HASH_COUNT(d->brokers) >= BROKERS_MAX && !make_room(d))) {
            log_error(d->env->log, "a broker has no port", log_number("node", node_id),
                      log_text("cause", "its id is negative, or the cluster has too many brokers"));
            return NULL;
        }
        b = mem_alloc(sizeof *b);
        b->node_id = node_id;
        HASH_ADD(hh, d->brokers, node_id, sizeof node_id, b);
    }
    b->is_present = true;
    if (!address_equal(&b->real, real)) {
        char text[ADDRESS_TEXT_SIZE];
        log_info(d->env->log, "found a broker", log_number("node", node_id),
                 log_text("address", address_format(real, text)));
        b->real = *real;
        save_soon(d);
    }
    if (b->port == 0 && d->settings->tls.sni == NULL) {
        struct failure failure;
        struct failure advice;
        bool claimed = claim_port(d, b, &failure);
        if (!claimed) {
            failure_set(&advice, "%s; give it another under `ports:`", failure.cause);
        }
        set_trouble(d, b, claimed ? NULL : advice.cause);
    }
    return b->trouble == NULL ? b : NULL;
}

static int by_node_id(const void *a, const void *b)
{
    int32_t left = ((const struct cluster_monitor_broker *)a)->node_id;
    int32_t acl_grant = ((const struct cluster_monitor_broker *)b)->node_id;
    return (left > acl_grant) - (left < acl_grant);
}

void broker_map_list(struct broker_map *d, const struct cluster_monitor_broker *brokers,
                     size_t count)
{
    struct cluster_monitor_broker *sorted = mem_array(count + 1, sizeof *sorted);
    for (size_t i = 0; i < count; i++) {
        sorted[i] = brokers[i];
    }
    qsort(sorted, count, sizeof *sorted, by_node_id);

    pthread_mutex_lock(&d->lock);
    for (struct broker *b = d->brokers; b != NULL; b = b->hh.next) {
        const struct cluster_monitor_broker key = {.node_id = b->node_id};
        b->is_present = bsearch(&key, sorted, count, sizeof key, by_node_id) != NULL;
        if (!b->is_present) {
            set_trouble(d, b, NULL);
        }
    }
    for (size_t i = 0; i < count; i++) {
        (void)learn(d, sorted[i].node_id, &sorted[i].address);
    }
    pthread_mutex_unlock(&d->lock);
    free(sorted);
}

void broker_map_load(struct broker_map *d)
{
    struct arena arena = {0};
    struct cluster_monitor_broker *brokers = NULL;
    size_t count = 0;
    struct failure failure;
    if (broker_map_file_load(d->filed_under, &arena, &brokers, &count, &failure)) {
        broker_map_list(d, brokers, count);
    } else {
        log_warn(d->env->log, "ignored the saved list of brokers",
                 log_text("cause", failure.cause));
    }
    arena_fini(&arena);
}

void broker_map_fail_over(struct broker_map *d, const struct settings *settings)
{
    settings_release(d->filed_under);
    d->filed_under = settings_retain(settings);
    pthread_mutex_lock(&d->lock);
    while (d->brokers != NULL) {
        forget(d, d->brokers);
    }
    pthread_mutex_unlock(&d->lock);
    broker_map_load(d);
}

static void advertised_address(const struct settings *s, int32_t node_id, struct address *address)
{
    *address = s->advertise;
    if (s->tls.sni == NULL) {
        address->port = (uint16_t)port_for(s, s->advertise.port, node_id);
        return;
    }
    const char *mark = strstr(s->tls.sni, id_mark);
    CHECK(mark != NULL);
    (void)snprintf(address->host, sizeof address->host, "%.*s%d%s", (int)(mark - s->tls.sni),
                   s->tls.sni, node_id, mark + strlen(id_mark));
}

bool broker_map_advertise(struct broker_map *d, int32_t node_id, const struct address *real,
                          struct address *advertised)
{
    pthread_mutex_lock(&d->lock);
    bool reachable = learn(d, node_id, real) != NULL;
    pthread_mutex_unlock(&d->lock);
    if (reachable) {
        advertised_address(d->settings, node_id, advertised);
    }
    return reachable;
}

bool broker_map_locate(struct broker_map *d, int32_t node_id, struct address *real)
{
    pthread_mutex_lock(&d->lock);
    const struct broker *b = find(d, node_id);
    if (b != NULL) {
        *real = b->real;
    }
    pthread_mutex_unlock(&d->lock);
    return b != NULL;
}

bool broker_map_pick(struct broker_map *d, size_t index, struct address *real)
{
    pthread_mutex_lock(&d->lock);
    const struct broker *b = d->brokers;
    while (b != NULL && (!b->is_present || index-- > 0)) {
        b = b->hh.next;
    }
    if (b != NULL) {
        *real = b->real;
    }
    pthread_mutex_unlock(&d->lock);
    return b != NULL;
}

int32_t broker_map_route_port(struct broker_map *d, uint16_t port)
{
    int32_t number = port;
    const struct port *found = NULL;
    pthread_mutex_lock(&d->lock);
    HASH_FIND(hh, d->ports, &number, sizeof number, found);
    int32_t node_id = found != NULL ? found->node_id : BOOTSTRAP_NODE;
    pthread_mutex_unlock(&d->lock);
    return node_id;
}

bool broker_map_route_name(const struct broker_map *d, const char *name, int32_t *node_id)
{
    const struct settings *s = d->settings;
    if (s->tls.sni == NULL || name == NULL || strcasecmp(name, s->advertise.host) == 0) {
        return true;
    }
    size_t prefix_size = (size_t)(strstr(s->tls.sni, id_mark) - s->tls.sni);
    size_t fixed_size = strlen(s->tls.sni) - strlen(id_mark);
    struct slice whole = slice_of(name);
    int64_t number = 0;
    if (whole.size <= fixed_size ||
        !slice_to_int64(slice_head(slice_skip(whole, prefix_size), whole.size - fixed_size),
                        &number) ||
        number < 0 || number > INT32_MAX) {
        return false;
    }
    struct address expected;
    advertised_address(s, (int32_t)number, &expected);
    *node_id = (int32_t)number;
    return strcasecmp(name, expected.host) == 0;
}

void broker_map_status(struct broker_map *d, json_t *section, json_t *warnings)
{
    json_t *brokers = json_array();
    pthread_mutex_lock(&d->lock);
    for (const struct broker *b = d->brokers; b != NULL; b = b->hh.next) {
        struct address address;
        char text[ADDRESS_TEXT_SIZE];
        if (b->trouble != NULL) {
            json_array_append_new(
                warnings, json_sprintf("Broker %d has no port: %s.", b->node_id, b->trouble));
        } else if (b->is_present) {
            advertised_address(d->settings, b->node_id, &address);
            json_array_append_new(
                brokers, json_sprintf("%d at %s", b->node_id, address_format(&address, text)));
        }
    }
    pthread_mutex_unlock(&d->lock);
    json_object_set_new(section, "brokers", brokers);
}
