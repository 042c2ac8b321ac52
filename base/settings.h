/*
 * settings: the configuration, validated and with its defaults filled in.
 *
 * A snapshot never changes once it is published. A reload publishes a new one, and the old one
 * lives until its last reader releases it.
 *
 * Ownership  Counted references. Every string and array lives in the snapshot's arena.
 * Threads    Any.
 */
#pragma once

#include <stdatomic.h>

#include "base/address.h"
#include "base/arena.h"
#include "base/log.h"
#include "base/policy_settings.h"
#include "base/queue_settings.h"
#include "base/topic_alias.h"

struct property {
    const char *name;
    const char *value;
};

struct port_setting {
    int32_t node_id;
    uint16_t port;
};

enum tls_version {
    TLS_VERSION_1_2,
    TLS_VERSION_1_3,
};

enum client_auth {
    CLIENT_AUTH_REQUIRED,
    CLIENT_AUTH_OPTIONAL,
};

/* TLS from clients: on when `certificate` is set. Paths name PEM files; unset ones are NULL. */
struct listener_tls_settings {
    const char *certificate;
    const char *key;
    const char *client_ca; /* when set, clients are asked for a certificate */
    enum client_auth client_auth;
    enum tls_version min_version;
    const char *sni; /* such as "b{id}.kafka.example": all brokers share the listen port */
};

/* A CA that signs for each client's own subject: on when `certificate` is set. */
struct issuer_settings {
    const char *certificate;
    const char *key;
    const char **reserved; /* subjects and common names that it never signs for */
    size_t reserved_count;
};

/* TLS to brokers, on relayed connections. */
struct upstream_tls_settings {
    bool enabled;
    const char *ca;          /* NULL for the system's */
    const char *ca_pem;      /* in place of `ca`, the certificates themselves */
    const char *certificate; /* the relay certificate, whose principal all clients share */
    const char *key;
    struct issuer_settings issuer; /* in place of the relay certificate */
    bool verify_hostname;
    enum tls_version min_version;
};

struct upstream_settings {
    struct address *bootstrap;
    size_t bootstrap_count;
    const char *expect_cluster_id;
    struct upstream_tls_settings tls;
    const char *client_properties; /* a file, whose contents are in `tls` and `credentials` */
    struct property *credentials;  /* holdfast's own, under librdkafka's names; never logged */
    size_t credential_count;
    struct property *relay_credentials; /* with which it logs in for clients; never logged */
    size_t relay_credential_count;
};

struct limit_settings {
    uint64_t frame_bytes;
    uint64_t memory_bytes; /* of all connections together */
    uint64_t connections;
    uint64_t requests_in_flight; /* on one connection */
    uint64_t frame_timeout_ms;
    uint64_t handshake_timeout_ms;
    uint64_t connect_timeout_ms;
    uint64_t drain_timeout_ms;
    uint64_t delivery_timeout_ms;
};

enum auto_hold {
    AUTO_HOLD_ON,
    AUTO_HOLD_ALERT, /* what would close the gate is only reported */
};

struct gate_settings {
    enum auto_hold auto_hold;
    uint64_t settle_time_ms;
    struct glob_list connector_client_ids;
    struct glob_list connector_principals;
    uint64_t standby_lag_ms;
    struct glob_list keep_topic_ids; /* of client software names */
};

/* What follows from the last failover. No file sets it, and it is zeroed before the first. */
struct failover_settings {
    int64_t serial; /* rises with each one */
    int64_t count;
    struct topic_alias_table to_client; /* from the brokers' ids to those that clients know */
    struct topic_alias_table to_broker;
};

enum {
    STORE_ADDRESSES_MAX = 9
};

/* Without an address, the store is the embedded one. Unset texts are NULL. */
struct store_settings {
    struct redis_url {
        struct address addresses[STORE_ADDRESSES_MAX]; /* of Redis, or of its Sentinels */
        uint32_t address_count;
        uint32_t database;
        uint32_t uses_tls;
    } redis;
    const char *url; /* as it was typed, perhaps with a password: never shown */
    const char *username;
    const char *password;
    const char *prefix;
    uint64_t timeout_ms;
    const char *sentinel_master;
    const char *sentinel_username;
    const char *sentinel_password;
    const char *tls_ca;
    const char *tls_certificate;
    const char *tls_key;
};

/* How the instances of a shared store reach each other. What is unset is zero or NULL. */
struct fleet_settings {
    struct address peer;
    struct address advertise;
    bool owns_queues;
    uint64_t lease_ms;
    const char *secret;
    const char *other_secret;
    const char *tls_certificate;
    const char *tls_key;
    const char *tls_ca;
};

/* How plain consumer groups are watched. */
struct consumer_settings {
    uint64_t check_interval_ms; /* 0 for not at all */
    struct glob_list ignored;
};

/* TLS on the admin port: on when `certificate` is set. Commands use it if that or `ca` is set. */
struct admin_tls_settings {
    const char *certificate;
    const char *key;
    const char *ca;
};

struct settings {
    struct address listen;
    struct address advertise; /* host and port are both filled in */
    struct address admin;
    const char *state_dir;
    const char *admin_token_file;
    struct admin_tls_settings admin_tls;
    const char *audit_topic; /* or NULL */
    uint64_t threads;
    bool proxy_protocol;
    struct port_setting *ports;
    size_t port_count;
    enum log_level log_level;
    enum log_format log_format;

    struct listener_tls_settings tls;
    struct upstream_settings upstream;
    struct store_settings store;
    struct fleet_settings fleet;
    struct limit_settings limits;
    struct policy_settings policy;
    struct queue_settings queues;
    struct gate_settings gate;
    struct failover_settings failover;
    struct consumer_settings consumers;

    struct arena arena;
    const struct settings *configured; /* that these are derived from; or NULL */
    atomic_uint references;
};

/* Zeroed, with one reference. */
struct settings *settings_new(void);
const struct settings *settings_retain(const struct settings *s);
void settings_release(const struct settings *s);

/* A copy to change and publish, with one reference. It borrows from `configured`, and keeps that.
 */
struct settings *settings_derive(const struct settings *configured);

/* As the operator wrote them, whatever a failover or `holdfast queue set` has changed. */
static inline const struct settings *settings_as_configured(const struct settings *s)
{
    while (s->configured != NULL) {
        s = s->configured;
    }
    return s;
}

/* The value of one of holdfast's own credentials, or NULL. */
const char *settings_credential(const struct settings *s, const char *name);

/* Where the newest snapshot is found. `_new` and `_publish` take over the caller's reference. */
struct settings_source *settings_source_new(const struct settings *first);
void settings_source_free(struct settings_source *source);
void settings_publish(struct settings_source *source, const struct settings *next);

/* The newest snapshot, which the caller releases. */
MUST_USE const struct settings *settings_acquire(struct settings_source *source);
