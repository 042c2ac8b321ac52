/*
 * login_config: a SASL login, as `upstream.credentials` or `upstream.relay_credentials` gives it.
 *
 * The properties have librdkafka's names. Those of AWS, which librdkafka lacks, start with
 * "sasl.aws.". No I/O.
 */
#pragma once

#include "base/buffer.h"
#include "base/settings.h"

#define MECHANISM_AWS_MSK_IAM "AWS_MSK_IAM"

enum login_kind {
    LOGIN_KIND_NONE, /* no mechanism, or one that holdfast lacks */
    LOGIN_KIND_PASSWORD,
    LOGIN_KIND_OIDC,
    LOGIN_KIND_TOKEN_FILE,
    LOGIN_KIND_AWS,
    LOGIN_KIND_KERBEROS,
};

/* What is not set is NULL. */
struct login_config {
    enum login_kind kind;
    const char *mechanism;

    const char *username;
    const char *password;

    const char *method;
    const char *token_url;
    const char *client_id;
    const char *client_secret;
    const char *scope;
    const char *extensions;
    const char *urlencode;
    const char *https_ca_location;
    const char *https_ca_pem;

    const char *aws_region;
    const char *aws_profile;
    const char *aws_role_arn;
    const char *aws_session_name;
    const char *aws_external_id;
    const char *aws_sts_region;

    const char *kerberos_service;
    const char *kerberos_principal;
    const char *kerberos_keytab;
};

/* Its strings are the properties'. Those that its kind does not use are left out. */
struct login_config login_config_of(const struct property *properties, size_t count);

/* Whether it is complete, and of a kind that holdfast has. A failure quotes no secret. */
MUST_USE bool login_config_check(const struct login_config *config, struct failure *failure);

/* The names of the properties of all kinds, by index; NULL past the last. */
const char *login_config_property(size_t index);
bool login_config_knows(const char *name);

/* The first of the names that mean the same as this one, which may be any property's. */
const char *login_config_usual_name(const char *name);

/* Whether a login of this kind reads the property. */
bool login_config_uses(enum login_kind kind, const char *name);

struct login_config login_config_copy(const struct login_config *config, struct arena *arena);
bool login_config_equal(const struct login_config *a, const struct login_config *b);

/* Whether the two are sure to be one principal, whatever their secrets. */
bool login_config_is_same_identity(const struct login_config *a, const struct login_config *b);

/* The path in a "file:" URL, or NULL for any other. */
const char *login_config_token_path(const char *url);

/* Takes the next "KEY=VALUE" of sasl.oauthbearer.extensions, in which a backslash escapes a comma.
 * False at the end. */
bool login_config_next_extension(struct slice *rest, struct buffer *pair);
