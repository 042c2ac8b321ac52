#include "proxy/config/credentials/key_store.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>

#include "base/net/tls.h"
#include "base/shell.h"

#define DASHES "-----"
#define JKS_MAGIC "\xfe\xed\xfe\xed"
#define JCEKS_MAGIC "\xce\xce\xce\xce"

enum {
    PEM_LINE_LENGTH = 64
};

bool key_store_is_pem(struct slice bytes)
{
    const char *mark = DASHES "BEGIN ";
    return bytes.size > 0 && memmem(bytes.data, bytes.size, mark, strlen(mark)) != NULL;
}

static bool refuse_java_format(const char *path, struct failure *failure)
{
    struct buffer quoted = {0};
    shell_quote(&quoted, path);
    const char *word = buffer_string(&quoted);
    failure_set(failure,
                "only Java reads a JKS store; convert it, and name the new file: keytool "
                "-importkeystore -srckeystore %s -destkeystore %s.p12 -deststoretype PKCS12",
                word, word);
    buffer_fini(&quoted);
    return false;
}

/* NULL when nothing was written. Leaves `text` empty. */
static const char *take_text(BIO *text, struct arena *arena)
{
    char *data = NULL;
    long size = BIO_get_mem_data(text, &data);
    const char *copy =
        size > 0 ? arena_string(arena, (struct slice){(uint8_t *)data, (size_t)size}) : NULL;
    (void)BIO_reset(text);
    return copy;
}

/* Java checks a store's MAC only if it has one and a password is given. OpenSSL insists on a MAC
 * that fits the password. */
static bool skips_mac(PKCS12 *packed, const char *password)
{
    return !PKCS12_mac_present(packed) ||
           (password[0] == '\0' && PKCS12_verify_mac(packed, NULL, 0) != 1 &&
            PKCS12_verify_mac(packed, "", 0) != 1);
}

static bool unpack(PKCS12 *packed, const char *password, struct key_store *store,
                   struct arena *arena, struct failure *failure)
{
    EVP_PKEY *key = NULL;
    X509 *own = NULL;
    STACK_OF(X509) *others = NULL;
    bool is_unchecked = skips_mac(packed, password);
    if (is_unchecked && PKCS12_set_mac(packed, password, -1, NULL, 0, 1, NULL) != 1) {
        return tls_failure(NULL, failure);
    }
    if (PKCS12_parse(packed, password, &key, &own, &others) != 1) {
        /* With no MAC to say so, a wrong password shows when the contents are decrypted. */
        return is_unchecked || ERR_GET_REASON(ERR_peek_last_error()) == PKCS12_R_MAC_VERIFY_FAILURE
                   ? failure_set(failure, "the store's password is %s",
                                 password[0] != '\0' ? "wrong" : "missing")
                   : tls_failure(NULL, failure);
    }
    BIO *text = BIO_new(BIO_s_mem());
    CHECK(text != NULL);
    bool ok = own == NULL || PEM_write_bio_X509(text, own) == 1;
    for (int i = 0; ok && i < sk_X509_num(others); i++) {
        ok = PEM_write_bio_X509(text, sk_X509_value(others, i)) == 1;
    }
    store->certificates = take_text(text, arena);
    ok = ok && (key == NULL || PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) == 1);
    store->key = take_text(text, arena);
    BIO_free(text);
    sk_X509_pop_free(others, X509_free);
    X509_free(own);
    EVP_PKEY_free(key);
    return (ok || tls_failure(NULL, failure)) &&
           (store->certificates != NULL || failure_set(failure, "the store holds no certificate"));
}

bool key_store_read(struct slice bytes, const char *path, const char *password,
                    struct key_store *store, struct arena *arena, struct failure *failure)
{
    if (slice_starts_with(bytes, slice_of(JKS_MAGIC)) ||
        slice_starts_with(bytes, slice_of(JCEKS_MAGIC))) {
        return refuse_java_format(path, failure);
    }
    /* Java 8 and OpenSSL 1 encrypt a store's certificates with RC2. The old ciphers are loaded
     * into a context that only this thread sees, so that no connection can use them. */
    OSSL_LIB_CTX *library = OSSL_LIB_CTX_new();
    CHECK(library != NULL);
    OSSL_LIB_CTX *usual = OSSL_LIB_CTX_set0_default(library);
    OSSL_PROVIDER *current = OSSL_PROVIDER_load(library, "default");
    OSSL_PROVIDER *legacy = OSSL_PROVIDER_load(library, "legacy");
    ERR_clear_error();

    const uint8_t *next = bytes.data;
    PKCS12 *packed = d2i_PKCS12(NULL, &next, (long)bytes.size);
    bool ok = packed != NULL ? unpack(packed, password, store, arena, failure)
                             : failure_set(failure, "the file is neither PKCS #12 nor PEM");
    PKCS12_free(packed);

    ERR_clear_error();
    OSSL_LIB_CTX_set0_default(usual);
    if (legacy != NULL) {
        OSSL_PROVIDER_unload(legacy);
    }
    if (current != NULL) {
        OSSL_PROVIDER_unload(current);
    }
    OSSL_LIB_CTX_free(library);
    return ok;
}

const char *key_store_mend_pem(const char *text, struct arena *arena)
{
    struct buffer out = {0};
    size_t column = 0;
    while (*text != '\0') {
        const char *end = strncmp(text, DASHES, strlen(DASHES)) == 0
                              ? strstr(text + strlen(DASHES), DASHES)
                              : NULL;
        if (end != NULL) {
            end += strlen(DASHES);
            buffer_format(&out, "%s%.*s\n", column > 0 ? "\n" : "", (int)(end - text), text);
            column = 0;
            text = end;
            continue;
        }
        if ((unsigned char)*text > ' ') {
            buffer_append_byte(&out, (uint8_t)*text);
            column++;
        }
        if (column == PEM_LINE_LENGTH) {
            buffer_append_byte(&out, '\n');
            column = 0;
        }
        text++;
    }
    const char *mended = arena_string(arena, buffer_slice(&out));
    buffer_fini(&out);
    return mended;
}
