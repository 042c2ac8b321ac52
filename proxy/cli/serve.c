/* holdfast serve: starts every service, runs until told to stop, and stops them in order. */
#include <errno.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/net/handover.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/serve_services.h"
#include "proxy/cli/terminal.h"
#include "proxy/fleet/fleet.h"
#include "shadow/client/logins.h"
#include "shadow/store/health.h"

enum {
    SPARE_PART = 12,        /* of the memory limits, which may stay resident once it is freed */
    BUSY_QUEUE_THREADS = 3, /* that fetch, deliver and store */
    POLL_MS = 10,
    LOG_FLUSH_MS = 1000,
    TRIM_MS = 10000,
    TAKE_OVER_MS = 30 * 1000, /* for the new process to reach the cluster */
    LAST_WAIT_MS = 60 * 1000, /* for filters to let go of connections that have been cut */
};

/* A process that takes over goes through all of these; any other starts at SERVING. */
enum state {
    STATE_PREPARING,  /* has the ports, and accepts nothing until it can reach the cluster */
    STATE_INHERITING, /* relays, while the old process drains and keeps the state folder */
    STATE_SERVING,
    STATE_DRAINING,
    STATE_CUTTING,
};

struct server {
    struct config_input config;      /* read again on SIGHUP */
    bool may_take_over;              /* from the process that is using the same state folder */
    const struct settings *settings; /* as at the start */
    struct context env;
    struct loop loop;
    struct event *signals;
    struct event *poll;
    struct event *log_flush;
    struct event *trim;
    int lock;
    int predecessor; /* the channel to the old process, or -1 */
    int admin_socket;

    struct listeners *listeners;
    struct admin *admin;
    struct services services;
    struct handover *handover;

    enum state state;
    uint64_t deadline_ms;
    bool is_replaced;
    bool has_failed;
    struct failure failure;
};

static bool start(struct server *s);
static bool request_handover(struct server *s);
static bool create_services(struct server *s);
static bool own_state_folder(struct server *s);
static bool begin_accepting(struct server *s);
static void on_poll(evutil_socket_t fd, short events, void *context);
static void prepare(struct server *s, bool is_late);
static void inherit(struct server *s);
static void on_signal(evutil_socket_t fd, short events, void *context);
static void reload(struct server *s);
static void on_replaced(void *context);
static void begin_stopping(struct server *s);
static void cut_connections(struct server *s);
static void fail(struct server *s);
static void free_services(struct server *s);
static void enter(struct server *s, enum state state, uint64_t limit_ms);
static void log_config_warnings(struct server *s, json_t *warnings);
static void on_log_flush(evutil_socket_t fd, short events, void *log);
static void on_trim(evutil_socket_t fd, short events, void *context);
static int catch_signals(void);
static bool is_ready(const struct services *services, struct failure *cause);
static bool try_lock(const struct server *s);
static void close_if_open(int fd);

enum exit_code serve_run(struct invocation *call)
{
    const struct settings *settings = invocation_load_config(call);
    if (settings == NULL) {
        return EXIT_USAGE;
    }
    mem_keep_freed((settings->limits.memory_bytes + settings->queues.memory_bytes) / SPARE_PART,
                   settings->threads + BUSY_QUEUE_THREADS);
    int signals = catch_signals();
    struct server s = {
        .config = invocation_config(call),
        .may_take_over = invocation_flag(call, "take-over") != NULL,
        .settings = settings_retain(settings),
        .env = {.log = log_new(STDERR_FILENO),
                .metrics = metrics_new(),
                .settings = settings_source_new(settings)},
        .services = {&s.env, clock_monotonic_ms(), clock_unix_ms(), .is_ready = is_ready},
        .lock = -1,
        .predecessor = -1,
    };
    context_draw_instance_id(&s.env);
    s.env.store_health = store_health_new(s.env.metrics);
    log_set_level(s.env.log, s.settings->log_level);
    log_set_format(s.env.log, s.settings->log_format);
    log_config_warnings(&s, config_warnings(&s.config, s.settings));
    s.env.logins = logins_new(&s.env);
    loop_init(&s.loop);
    s.signals = loop_watch(&s.loop, signals, on_signal, &s);
    s.poll = loop_timer(&s.loop, EV_PERSIST, on_poll, &s);
    s.log_flush = loop_timer(&s.loop, EV_PERSIST, on_log_flush, s.env.log);
    loop_timer_set(s.log_flush, LOG_FLUSH_MS);
    s.trim = loop_timer(&s.loop, EV_PERSIST, on_trim, NULL);
    loop_timer_set(s.trim, TRIM_MS);
    s.listeners = listeners_new(&s.loop, s.env.log);

    s.has_failed = !start(&s);
    if (!s.has_failed) {
        loop_run(&s.loop);
    }
    free_services(&s);
    logins_free(s.env.logins);
    if (!s.has_failed) {
        log_info(s.env.log, "stopped");
    }

    event_free(s.trim);
    event_free(s.log_flush);
    event_free(s.poll);
    event_free(s.signals);
    close(signals);
    loop_fini(&s.loop);
    settings_release(s.settings);
    settings_source_free(s.env.settings);
    store_health_free(s.env.store_health);
    metrics_free(s.env.metrics);
    log_free(s.env.log);
    if (s.has_failed) {
        terminal_error("%s", s.failure.cause);
    }
    return s.has_failed ? EXIT_FAILED : EXIT_OK;
}

static bool start(struct server *s)
{
    s->lock = file_open_lock(s->settings->state_dir, &s->failure);
    if (s->lock < 0) {
        return false;
    }
    if (!try_lock(s) && !request_handover(s)) {
        return false;
    }
    if (!create_services(s)) {
        return false;
    }
    if (s->predecessor < 0) {
        return own_state_folder(s) && begin_accepting(s);
    }
    enter(s, STATE_PREPARING, TAKE_OVER_MS);
    return true;
}

static bool request_handover(struct server *s)
{
    const char *folder = s->settings->state_dir;
    if (errno != EWOULDBLOCK) {
        return failure_set(&s->failure, "cannot lock the state folder %s: %s", folder,
                           strerror(errno));
    }
    if (!s->may_take_over) {
        return failure_set(&s->failure,
                           "the state folder %s is locked by another holdfast; give this one its "
                           "own --state-dir, or replace that one with --take-over",
                           folder);
    }
    s->predecessor = handover_request(folder, s->listeners, &s->failure);
    return s->predecessor >= 0 || failure_wrap(&s->failure, "cannot take over");
}

static bool create_services(struct server *s)
{
    union endpoint admin_at;
    if (!endpoint_of_address(&s->settings->admin, &admin_at, &s->failure)) {
        return failure_wrap(&s->failure, "admin");
    }
    s->admin_socket = listeners_lend(s->listeners, &admin_at, &s->failure);
    if (s->admin_socket < 0) {
        return failure_wrap(&s->failure, "admin");
    }
    s->services.relay = relay_new(&s->env, &s->loop, s->listeners, &s->failure);
    if (s->services.relay == NULL) {
        return false;
    }
    s->services.cluster_monitor =
        cluster_monitor_new(&s->env, relay_on_cluster_report, s->services.relay);
    s->services.mailbox = s->loop.mailbox;
    services_init(&s->services);
    s->admin = admin_new(&s->env, &s->loop, admin_routes, &s->services);
    cluster_monitor_start(s->services.cluster_monitor);
    return true;
}

static bool own_state_folder(struct server *s)
{
    if (!services_start(&s->services, &s->failure)) {
        return false;
    }
    relay_keep_state(s->services.relay);
    struct failure failure;
    s->handover = handover_offer(s->settings->state_dir, &s->loop, s->listeners, s->env.log,
                                 on_replaced, s, &failure);
    if (s->handover == NULL) {
        log_warn(s->env.log, "no process will be able to take over from this one",
                 log_text("cause", failure.cause));
    }
    enter(s, STATE_SERVING, 0);
    return true;
}

static bool begin_accepting(struct server *s)
{
    if (!admin_start(s->admin, s->admin_socket, &s->failure)) {
        return false;
    }
    relay_start(s->services.relay, s->services.cluster_monitor);
    char listen[ADDRESS_TEXT_SIZE];
    char advertise[ADDRESS_TEXT_SIZE];
    char admin[ADDRESS_TEXT_SIZE];
    log_info(s->env.log, "listening", log_text("version", HOLDFAST_VERSION),
             log_text("listen", address_format(&s->settings->listen, listen)),
             log_text("advertise", address_format(&s->settings->advertise, advertise)),
             log_text("admin", address_format(&s->settings->admin, admin)),
             log_text("state_dir", s->settings->state_dir));
    return true;
}

static void on_poll(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct server *s = context;
    bool is_late = clock_monotonic_ms() > s->deadline_ms;
    if (s->state == STATE_PREPARING) {
        prepare(s, is_late);
    } else if (s->state == STATE_INHERITING) {
        inherit(s);
    } else if (relay_is_drained(s->services.relay)) {
        loop_break(&s->loop);
    } else if (is_late && s->state == STATE_DRAINING) {
        cut_connections(s);
    } else if (is_late) {
        /* All that was confirmed is durable, so this costs no more than being killed. */
        log_error(s->env.log, "gave up waiting for requests that are stuck inside holdfast");
        log_drain(s->env.log);
        _exit(EXIT_FAILURE);
    }
}

static void prepare(struct server *s, bool is_late)
{
    if (!relay_is_ready(s->services.relay, &s->failure)) {
        if (is_late) {
            failure_wrap(&s->failure, "did not take over, and the old process goes on serving");
            fail(s);
        }
    } else if (begin_accepting(s)) {
        handover_confirm(s->predecessor);
        s->predecessor = -1;
        log_info(s->env.log, "took over the ports");
        enter(s, STATE_INHERITING, 0);
    } else {
        fail(s);
    }
}

static void inherit(struct server *s)
{
    if (!try_lock(s)) {
        return;
    }
    if (own_state_folder(s)) {
        log_info(s->env.log, "took over the state folder");
    } else {
        fail(s);
    }
}

static void on_signal(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct server *s = context;
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info) {
        return;
    }
    if (info.ssi_signo == SIGHUP) {
        reload(s);
    } else if (s->state < STATE_DRAINING) {
        log_info(s->env.log, "stopping",
                 log_number("connections", (int64_t)relay_connections(s->services.relay)));
        begin_stopping(s);
    } else if (s->state == STATE_DRAINING && info.ssi_signo == SIGINT) {
        cut_connections(s); /* a second Ctrl-C */
    }
}

static void reload(struct server *s)
{
    struct failure failure;
    struct config_errors errors = {0};
    const struct settings *configured = config_reload(s->config, s->settings, &errors);
    const struct settings *next = NULL;
    if (configured == NULL) {
        config_errors_summarise(&errors, &failure);
    } else {
        next = services_derive_settings(&s->services, configured);
        settings_release(configured);
    }
    config_errors_fini(&errors);
    if (next == NULL || !relay_reload(s->services.relay, next, &failure)) {
        settings_release(next);
        log_error(s->env.log, "kept the old configuration", log_text("cause", failure.cause));
        return;
    }
    enum log_level level = next->log_level;
    log_set_format(s->env.log, next->log_format);
    log_config_warnings(s, config_warnings(NULL, next));
    logins_update(s->env.logins, next);
    settings_publish(s->env.settings, next);
    cluster_monitor_hurry(s->services.cluster_monitor);
    log_info(s->env.log, "reloaded the configuration");
    log_set_level(s->env.log, level);
}

static void on_replaced(void *context)
{
    struct server *s = context;
    log_info(s->env.log, "a new process has taken over; stopping",
             log_number("connections", (int64_t)relay_connections(s->services.relay)));
    s->is_replaced = true;
    admin_stop_accepting(s->admin);
    begin_stopping(s);
}

static void begin_stopping(struct server *s)
{
    handover_free(s->handover);
    s->handover = NULL;
    relay_drain(s->services.relay);
    fleet_drain(s->services.fleet);
    const struct settings *settings = settings_acquire(s->env.settings);
    enter(s, STATE_DRAINING, settings->limits.drain_timeout_ms);
    settings_release(settings);
}

static void cut_connections(struct server *s)
{
    relay_cut(s->services.relay);
    enter(s, STATE_CUTTING, LAST_WAIT_MS);
}

static void fail(struct server *s)
{
    s->has_failed = true;
    begin_stopping(s);
}

static void free_services(struct server *s)
{
    close_if_open(s->predecessor);
    handover_free(s->handover);
    if (s->services.relay != NULL) {
        /* First, so that no service waits for a cluster that is down. */
        cluster_monitor_stop(s->services.cluster_monitor);
        services_stop(&s->services);
        admin_free(s->admin);
        relay_free(s->services.relay);
        services_fini(&s->services);
        cluster_monitor_free(s->services.cluster_monitor);
    }
    listeners_free(s->listeners);
    close_if_open(s->lock);
}

static void enter(struct server *s, enum state state, uint64_t limit_ms)
{
    s->state = state;
    s->deadline_ms = clock_monotonic_ms() + limit_ms;
    if (state == STATE_SERVING) {
        event_del(s->poll);
    } else {
        loop_timer_set(s->poll, POLL_MS);
    }
}

/* Takes over the array. */
static void log_config_warnings(struct server *s, json_t *warnings)
{
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        log_warn(s->env.log, "ignored a part of the configuration",
                 log_text("cause", json_string_value(json_array_get(warnings, i))));
    }
    json_decref(warnings);
}

static void on_log_flush(evutil_socket_t fd, short events, void *log)
{
    (void)fd, (void)events;
    log_flush(log);
}

static void on_trim(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events, (void)context;
    mem_trim();
}

/* Threads inherit the mask, so this comes before any is started. */
static int catch_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    CHECK(pthread_sigmask(SIG_BLOCK, &set, NULL) == 0);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    CHECK(fd >= 0);
    return fd;
}

static bool is_ready(const struct services *services, struct failure *cause)
{
    const struct server *s = CONTAINER_OF(services, struct server, services);
    if (s->is_replaced) {
        return true; /* asked on a connection from before: the ports are being served */
    }
    return s->state < STATE_DRAINING ? relay_is_ready(s->services.relay, cause)
                                     : failure_set(cause, "holdfast is stopping");
}

static bool try_lock(const struct server *s)
{
    return flock(s->lock, LOCK_EX | LOCK_NB) == 0;
}

static void close_if_open(int fd)
{
    if (fd >= 0) {
        close(fd);
    }
}
