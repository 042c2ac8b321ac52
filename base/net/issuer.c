#include "base/net/issuer.h"

#include <ctype.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "base/name_map.h"
#include "base/net/tls.h"
#include "base/random.h"

struct issued_certificate {
    UT_hash_handle hh;
    X509 *certificate;
    int64_t signed_s;
    uint8_t subject[];
};

struct issuer {
    atomic_size_t references;
    SSL_CTX *authority;     /* holds the CA's certificate and key */
    STACK_OF(X509) * chain; /* that certificate, and the others in its file */
    EVP_PKEY *key;
    struct name_map reserved; /* in lower case, each with its owner */
    struct metric *issued;

    pthread_mutex_t lock;
    struct issued_certificate *cached; /* oldest first */
};

/* Names. */

static void add_name(struct name_map *names, struct slice name, const char *owner)
{
    char *lowered = slice_to_string(name);
    for (char *c = lowered; *c != '\0'; c++) {
        *c = (char)tolower((unsigned char)*c);
    }
    name_map_put(names, lowered, owner, 0);
    free(lowered);
}

/* All that a broker may call the holder of this subject. */
static void add_names_of(struct name_map *names, const X509_NAME *subject, const char *owner)
{
    char *whole = tls_name_text(subject);
    if (whole != NULL) {
        add_name(names, slice_of(whole), owner);
    }
    free(whole);
    for (int at = -1; (at = X509_NAME_get_index_by_NID(subject, NID_commonName, at)) >= 0;) {
        unsigned char *text = NULL;
        int size =
            ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, at)));
        if (size > 0) {
            add_name(names, (struct slice){text, (size_t)size}, owner);
        }
        OPENSSL_free(text);
    }
}

void issuer_reserve_name(struct issuer *issuer, const char *name, const char *owner)
{
    add_name(&issuer->reserved, slice_of(name), owner);
}

void issuer_reserve_certificate(struct issuer *issuer, const X509 *certificate, const char *owner)
{
    add_names_of(&issuer->reserved, X509_get_subject_name(certificate), owner);
}

static bool check_names(const struct issuer *issuer, const X509_NAME *subject, const X509 *broker,
                        struct failure *failure)
{
    struct name_map wanted = {0};
    struct name_map brokers = {0};
    add_names_of(&wanted, subject, "");
    if (broker != NULL) {
        add_names_of(&brokers, X509_get_subject_name(broker), "the broker's own");
    }
    bool ok = name_map_count(&wanted) > 0 ||
              failure_set(failure, "its subject is empty, and names no principal");
    NAME_MAP_EACH (name, &wanted) {
        const struct name_entry *taken = name_map_find(&issuer->reserved, slice_of(name->name));
        taken = taken != NULL ? taken : name_map_find(&brokers, slice_of(name->name));
        if (ok && taken != NULL) {
            ok = failure_set(failure, "the name %s is %s", taken->name, taken->text);
        }
    }
    name_map_clear(&wanted);
    name_map_clear(&brokers);
    return ok;
}

void issuer_encode_subject(const X509_NAME *name, struct buffer *subject)
{
    struct slice der;
    CHECK(X509_NAME_get0_der(name, &der.data, &der.size) == 1);
    buffer_append(subject, der);
}

/* Signing. */

static void add_extension(X509 *certificate, int nid, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, NULL, nid, value);
    CHECK(extension != NULL && X509_add_ext(certificate, extension, -1) == 1);
    X509_EXTENSION_free(extension);
}

/* While a CA's key is replaced, brokers trust two with one name, and tell them apart by this. */
static void add_authority_key_id(X509 *certificate, X509 *authority)
{
    const ASN1_OCTET_STRING *id = X509_get0_subject_key_id(authority);
    if (id != NULL) {
        AUTHORITY_KEYID value = {.keyid = ASN1_OCTET_STRING_dup(id)};
        CHECK(value.keyid != NULL &&
              X509_add1_ext_i2d(certificate, NID_authority_key_identifier, &value, 0, 0) == 1);
        ASN1_OCTET_STRING_free(value.keyid);
    }
}

static X509 *sign(const struct issuer *issuer, const X509_NAME *subject, int64_t now_s,
                  struct failure *failure)
{
    X509 *authority = SSL_CTX_get0_certificate(issuer->authority);
    X509 *certificate = X509_new();
    CHECK(certificate != NULL && X509_set_version(certificate, X509_VERSION_3) == 1 &&
          ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), random_u64() | 1) == 1 &&
          X509_set_issuer_name(certificate, X509_get_subject_name(authority)) == 1 &&
          X509_set_subject_name(certificate, subject) == 1 &&
          ASN1_TIME_set(X509_getm_notBefore(certificate), now_s - ISSUER_BACKDATE_S) != NULL &&
          ASN1_TIME_set(X509_getm_notAfter(certificate), now_s + ISSUER_LIFETIME_S) != NULL &&
          X509_set_pubkey(certificate, issuer->key) == 1);
    add_extension(certificate, NID_basic_constraints, "critical,CA:FALSE");
    add_extension(certificate, NID_key_usage, "critical,digitalSignature");
    add_extension(certificate, NID_ext_key_usage, "clientAuth");
    add_authority_key_id(certificate, authority);
    /* Without a digest, OpenSSL takes the one that suits the key. */
    if (X509_sign(certificate, SSL_CTX_get0_privatekey(issuer->authority), NULL) <= 0) {
        tls_failure(NULL, failure);
        failure_wrap(failure, "cannot sign a certificate");
        X509_free(certificate);
        return NULL;
    }
    /* OpenSSL reads the extensions at their first use, which must not be on two threads at once. */
    (void)X509_get_extension_flags(certificate);
    metric_add(issuer->issued, 1);
    return certificate;
}

/* The cache. A signature with a large RSA key takes milliseconds, and is made without the lock. */

static void forget(struct issuer *issuer, struct issued_certificate *entry)
{
    HASH_REMOVE(issuer->cached, entry);
    X509_free(entry->certificate);
    free(entry);
}

static X509 *find_cached(struct issuer *issuer, struct slice subject, int64_t now_s)
{
    struct issued_certificate *entry = NULL;
    X509 *certificate = NULL;
    pthread_mutex_lock(&issuer->lock);
    HASH_FIND(hh, issuer->cached, subject.data, subject.size, entry);
    if (entry != NULL && now_s >= entry->signed_s && now_s < entry->signed_s + ISSUER_REUSE_S) {
        certificate = entry->certificate;
        CHECK(X509_up_ref(certificate) == 1);
    }
    pthread_mutex_unlock(&issuer->lock);
    return certificate;
}

static void cache(struct issuer *issuer, struct slice subject, X509 *certificate, int64_t now_s)
{
    struct issued_certificate *entry = mem_alloc(sizeof *entry + subject.size);
    CHECK(X509_up_ref(certificate) == 1);
    entry->certificate = certificate;
    entry->signed_s = now_s;
    memcpy(entry->subject, subject.data, subject.size);

    struct issued_certificate *replaced = NULL;
    pthread_mutex_lock(&issuer->lock);
    HASH_FIND(hh, issuer->cached, subject.data, subject.size, replaced);
    if (replaced != NULL || HASH_COUNT(issuer->cached) == ISSUER_CACHED_MAX) {
        forget(issuer, replaced != NULL ? replaced : issuer->cached);
    }
    HASH_ADD_KEYPTR(hh, issuer->cached, entry->subject, subject.size, entry);
    pthread_mutex_unlock(&issuer->lock);
}

bool issuer_present(struct issuer *issuer, SSL *session, struct slice subject, int64_t unix_ms,
                    struct failure *failure)
{
    if (subject.size > ISSUER_SUBJECT_BYTES_MAX) {
        return failure_set(failure, "its subject has %zu bytes, over the limit of %d", subject.size,
                           ISSUER_SUBJECT_BYTES_MAX);
    }
    const uint8_t *der = subject.data;
    X509_NAME *name = d2i_X509_NAME(NULL, &der, (long)subject.size);
    CHECK(name != NULL);
    int64_t now_s = unix_ms / 1000;
    X509 *certificate = NULL;
    if (check_names(issuer, name, SSL_get0_peer_certificate(session), failure)) {
        certificate = find_cached(issuer, subject, now_s);
        if (certificate == NULL && (certificate = sign(issuer, name, now_s, failure)) != NULL) {
            cache(issuer, subject, certificate, now_s);
        }
    }
    bool ok = certificate != NULL &&
              (SSL_use_cert_and_key(session, certificate, issuer->key, issuer->chain, 1) == 1 ||
               tls_failure(NULL, failure));
    X509_free(certificate);
    X509_NAME_free(name);
    return ok;
}

/* Loading. */

struct issuer *issuer_new(const struct issuer_settings *settings, struct metric *issued,
                          struct failure *failure)
{
    SSL_CTX *authority = tls_identity_context(settings->certificate, settings->key, failure);
    if (authority == NULL) {
        return NULL;
    }
    X509 *certificate = SSL_CTX_get0_certificate(authority);
    if (X509_check_ca(certificate) == 0) {
        failure_set(failure, "the first certificate in %s is not a CA's, and may sign no other",
                    settings->certificate);
        SSL_CTX_free(authority);
        return NULL;
    }
    struct issuer *issuer = mem_alloc(sizeof *issuer);
    issuer->references = 1;
    issuer->authority = authority;
    issuer->issued = issued;
    issuer->key = EVP_EC_gen("P-256");
    issuer->chain = sk_X509_new_null();
    STACK_OF(X509) *rest = NULL;
    CHECK(issuer->key != NULL && issuer->chain != NULL &&
          SSL_CTX_get0_chain_certs(authority, &rest) == 1 &&
          X509_add_cert(issuer->chain, certificate, X509_ADD_FLAG_DEFAULT) == 1 &&
          X509_add_certs(issuer->chain, rest, X509_ADD_FLAG_NO_DUP) == 1);
    pthread_mutex_init(&issuer->lock, NULL);
    for (size_t i = 0; i < settings->reserved_count; i++) {
        issuer_reserve_name(issuer, settings->reserved[i], "in upstream.tls.issuer.reserved");
    }
    issuer_reserve_certificate(issuer, certificate, "the issuer's own");
    return issuer;
}

void issuer_retain(struct issuer *issuer)
{
    if (issuer != NULL) {
        atomic_fetch_add(&issuer->references, 1);
    }
}

void issuer_release(struct issuer *issuer)
{
    if (issuer == NULL || atomic_fetch_sub(&issuer->references, 1) > 1) {
        return;
    }
    while (issuer->cached != NULL) {
        forget(issuer, issuer->cached);
    }
    pthread_mutex_destroy(&issuer->lock);
    name_map_clear(&issuer->reserved);
    sk_X509_free(issuer->chain);
    EVP_PKEY_free(issuer->key);
    SSL_CTX_free(issuer->authority);
    free(issuer);
}

int64_t issuer_expires_ms(const struct issuer *issuer)
{
    struct tm end = {0};
    (void)ASN1_TIME_to_tm(X509_get0_notAfter(SSL_CTX_get0_certificate(issuer->authority)), &end);
    return (int64_t)timegm(&end) * 1000;
}
