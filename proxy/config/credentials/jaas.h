/* jaas: the user and password in a sasl.jaas.config line, read as Kafka reads it. No I/O. */
#pragma once

#include "base/arena.h"
#include "base/failure.h"

struct jaas_login {
    const char *username;
    const char *password;
};

/* Takes the login modules of PLAIN and SCRAM. A failure never holds a value. */
MUST_USE bool jaas_parse(const char *text, struct jaas_login *login, struct arena *arena,
                         struct failure *failure);
