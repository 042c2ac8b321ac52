/*
 * sasl_session: one connection's SASL login, and each later one by which it outlasts the broker's
 * limit on a session (KIP-368). It makes the requests and reads the responses; its caller moves
 * them, and sends nothing else from `_begin` until the login has ended.
 *
 * Invariants  No call waits. A failure names the setting to check, and quotes no secret.
 * Threads     One at a time.
 */
#pragma once

#include "base/wire/api_versions.h"
#include "shadow/login/provider.h"

enum sasl_progress {
    SASL_SEND_NEXT,
    SASL_LOGGED_IN,
    SASL_FAILED,
};

struct sasl_request {
    enum api_key key;
    int16_t version;
    struct slice body; /* valid until the response is taken */
};

/* Takes a reference to the provider. `host` is the broker's, as it was dialled. */
struct sasl_session *sasl_session_new(struct provider *provider, const char *host);
void sasl_session_free(struct sasl_session *s); /* accepts NULL */

/* Whether it is time to log in again. That is put off while no credential would do better than the
 * one in use, but not past the session's end. */
bool sasl_session_is_due(const struct sasl_session *s, uint64_t now_ms);

/* Begins a login, if the result is CREDENTIAL_READY. */
MUST_USE enum credential_state sasl_session_begin(struct sasl_session *s,
                                                  const struct versions *versions,
                                                  struct failure *failure);

/* What to send, after `_begin` and after SASL_SEND_NEXT. */
struct sasl_request sasl_session_request(const struct sasl_session *s);

/* Reads the body of the response to that. */
MUST_USE enum sasl_progress sasl_session_take(struct sasl_session *s, struct reader *response,
                                              struct failure *failure);

/* Reads the mechanisms that follow the error code of a SaslHandshake response, as "A, B". */
void sasl_list_mechanisms(struct reader response, struct buffer *out);
