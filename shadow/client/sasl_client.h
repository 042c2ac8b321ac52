/* sasl_client: SASL with holdfast's own credentials: PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512. */
#pragma once

#include "shadow/client/broker_conn.h"

/* A connection that is ready for any request. The settings have passed security_config_check. */
MUST_USE struct broker_conn *sasl_client_open(const struct settings *settings,
                                              const struct address *address, struct call_ctx *ctx);

/* A broker that wants SASL closes a connection without it, and says nothing. After such a close,
 * this asks whether that was the reason, and if so changes the error to ERROR_KIND_LOCKED_OUT. */
void sasl_client_explain_close(const struct settings *settings, const struct address *address,
                               struct call_ctx *ctx);
