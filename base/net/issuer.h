/*
 * issuer: a CA that the brokers trust, with which holdfast shows them a client's own subject.
 *
 * A subject is the DER of an X.509 name, and is copied byte for byte. It is never made from text,
 * so no name that a client chooses, such as a SASL user's, can become one. Nothing else of the
 * client's certificate is copied. All certificates have one key, which never leaves memory.
 *
 * Invariants  No certificate is shown for a reserved name: the issuer's, that of the broker which
 *             asks, or one that was configured or added. Brokers may map a subject to its common
 *             name in either case, so the subject and each of its common names are compared so.
 * Ownership   Counted. A reload makes another, and connections under way keep the old one.
 * Limits      A subject has at most 2 KiB. The newest 4,096 certificates are used again, for ten
 *             minutes each.
 * Threads     Any, once the names are reserved.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "base/failure.h"
#include "base/metrics.h"
#include "base/settings.h"

enum {
    ISSUER_SUBJECT_BYTES_MAX = 2048,
    ISSUER_CACHED_MAX = 4096,
    ISSUER_REUSE_S = 10 * 60,
    ISSUER_LIFETIME_S = 60 * 60,
    ISSUER_BACKDATE_S = 15 * 60, /* for a broker whose clock is behind */
};

/* Reads the files. `issued` counts the certificates that are signed. */
MUST_USE struct issuer *issuer_new(const struct issuer_settings *settings, struct metric *issued,
                                   struct failure *failure);

/* Both accept NULL. */
void issuer_retain(struct issuer *issuer);
void issuer_release(struct issuer *issuer);

/* `owner` says whose name it is, such as "holdfast's own". */
void issuer_reserve_name(struct issuer *issuer, const char *name, const char *owner);
void issuer_reserve_certificate(struct issuer *issuer, const X509 *certificate, const char *owner);

/* When the CA's own certificate ends. */
int64_t issuer_expires_ms(const struct issuer *issuer);

/* Appends the name in the form that issuer_present takes. */
void issuer_encode_subject(const X509_NAME *name, struct buffer *subject);

/* Has the session show a certificate for `subject`. Call it from the session's certificate
 * callback, when the broker's own certificate is known. */
MUST_USE bool issuer_present(struct issuer *issuer, SSL *session, struct slice subject,
                             int64_t unix_ms, struct failure *failure);
