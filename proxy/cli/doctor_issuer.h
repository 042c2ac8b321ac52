/* doctor_issuer: tries a certificate from upstream.tls.issuer on a broker. */
#pragma once

#include "base/net/call_ctx.h"
#include "base/settings.h"

/* Whether the broker asks for a certificate, and accepts one for a subject that nobody has. On
 * false, the cause is in `ctx`. */
MUST_USE bool doctor_try_issuer(const struct upstream_tls_settings *tls,
                                const struct address *broker, struct call_ctx *ctx);
