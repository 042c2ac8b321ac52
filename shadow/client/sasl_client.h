/* sasl_client: blocking connections that are logged in. */
#pragma once

#include "shadow/client/broker_conn.h"
#include "shadow/client/logins.h"

/* A connection that is ready for any request, with holdfast's own credentials if it has any. */
MUST_USE struct broker_conn *sasl_client_open(const struct settings *settings,
                                              struct logins *logins, const struct address *address,
                                              struct call_ctx *ctx);

/* A broker that wants SASL closes a connection without it, and says nothing. After such a close,
 * this asks whether that was the reason, and if so changes the error to ERROR_KIND_LOCKED_OUT. */
void sasl_client_explain_close(const struct settings *settings, const struct address *address,
                               struct call_ctx *ctx);

/* The name that the provider logs in under, once it has a credential or the time is up. NULL if
 * that is not known. The caller frees it. */
MUST_USE char *sasl_client_await_principal(struct provider *provider, struct call_ctx *ctx);
