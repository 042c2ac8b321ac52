/* jaas: the options of a sasl.jaas.config line, read as Kafka reads it. No I/O. */
#pragma once

#include "base/arena.h"
#include "base/failure.h"
#include "base/settings.h"

enum jaas_module {
    JAAS_PASSWORD, /* PLAIN or SCRAM */
    JAAS_OAUTHBEARER,
    JAAS_KERBEROS,
    JAAS_AWS_MSK_IAM,
};

struct jaas_login {
    enum jaas_module module;
    struct property *options; /* in the order of the line */
    size_t option_count;
};

/* A failure never holds a value. */
MUST_USE bool jaas_parse(const char *text, struct jaas_login *login, struct arena *arena,
                         struct failure *failure);

/* The last value of the option, or NULL. */
const char *jaas_option(const struct jaas_login *login, const char *name);

/* The same login as properties of `upstream.credentials`, in the arena and in the order of the
 * line. Options about a trust store are left to the caller. It fails on one that might change who
 * logs in, and that holdfast lacks. */
MUST_USE bool jaas_translate(const struct jaas_login *login, struct arena *arena,
                             struct property **properties, size_t *count, struct failure *failure);
