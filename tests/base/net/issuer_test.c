#include "base/net/issuer.h"

#include <openssl/x509v3.h>
#include <unistd.h>

#include "base/mem.h"
#include "tests/support/unit.h"

static const int64_t NOW_S = 1800000000;

struct fixture {
    X509 *authority;
    struct issuer *issuer;
    struct metric issued;
    SSL_CTX *context;
    struct failure failure;
};

static void add_part(X509_NAME *name, const char *field, int type, const char *text)
{
    assert_int_equal(
        X509_NAME_add_entry_by_txt(name, field, type, (const uint8_t *)text, -1, -1, 0), 1);
}

static X509_NAME *name_of(const char *common_name)
{
    X509_NAME *name = X509_NAME_new();
    add_part(name, "CN", MBSTRING_UTF8, common_name);
    return name;
}

/* Takes over the CA's key. */
static void start(struct fixture *f, EVP_PKEY *key)
{
    *f = (struct fixture){X509_new(), .context = SSL_CTX_new(TLS_client_method())};
    X509_NAME *name = name_of("Clients' CA");
    X509_EXTENSION *is_ca = X509V3_EXT_nconf_nid(NULL, NULL, NID_basic_constraints, "CA:TRUE");
    assert_true(X509_set_version(f->authority, X509_VERSION_3) &&
                X509_set_subject_name(f->authority, name) &&
                X509_set_issuer_name(f->authority, name) && X509_set_pubkey(f->authority, key) &&
                ASN1_TIME_set(X509_getm_notBefore(f->authority), NOW_S - 86400) &&
                ASN1_TIME_set(X509_getm_notAfter(f->authority), NOW_S + 86400) &&
                X509_add_ext(f->authority, is_ca, -1) && X509_sign(f->authority, key, NULL));
    char path[] = "/tmp/issuer_test.XXXXXX";
    FILE *file = fdopen(mkstemp(path), "w");
    assert_true(PEM_write_X509(file, f->authority) &&
                PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) && fclose(file) == 0);
    f->issuer = issuer_new(&(struct issuer_settings){.certificate = path}, &f->issued, &f->failure);
    assert_non_null(f->issuer);
    unlink(path);
    X509_EXTENSION_free(is_ca);
    X509_NAME_free(name);
    EVP_PKEY_free(key);
}

static void finish(struct fixture *f)
{
    issuer_release(f->issuer);
    X509_free(f->authority);
    SSL_CTX_free(f->context);
}

/* Takes over the name. Returns the certificate that a session would show, or NULL. */
static X509 *present(struct fixture *f, X509_NAME *name, int64_t now_s)
{
    struct buffer subject = {0};
    issuer_encode_subject(name, &subject);
    SSL *session = SSL_new(f->context);
    bool ok = issuer_present(f->issuer, session, buffer_slice(&subject), now_s * 1000, &f->failure);
    X509 *shown = SSL_get_certificate(session);
    assert_int_equal(ok, shown != NULL);
    if (shown != NULL) {
        struct buffer copied = {0};
        issuer_encode_subject(X509_get_subject_name(shown), &copied);
        assert_slices_equal(buffer_slice(&copied), buffer_slice(&subject));
        buffer_fini(&copied);
        X509_up_ref(shown);
    }
    SSL_free(session);
    buffer_fini(&subject);
    X509_NAME_free(name);
    return shown;
}

static bool is_signed_anew(struct fixture *f, X509_NAME *name, int64_t now_s)
{
    int64_t before = f->issued.value;
    X509 *shown = present(f, name, now_s);
    assert_non_null(shown);
    X509_free(shown);
    return f->issued.value > before;
}

static bool is_valid(const struct fixture *f, X509 *certificate, int purpose, int64_t at_s)
{
    X509_STORE *store = X509_STORE_new();
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    assert_true(X509_STORE_add_cert(store, f->authority) &&
                X509_STORE_CTX_init(check, store, certificate, NULL) &&
                X509_STORE_CTX_set_purpose(check, purpose));
    X509_STORE_CTX_set_time(check, 0, at_s);
    bool ok = X509_verify_cert(check) == 1;
    X509_STORE_CTX_free(check);
    X509_STORE_free(store);
    return ok;
}

static void any_kind_of_key_signs_a_short_lived_certificate_for_a_client(void **state)
{
    (void)state;
    EVP_PKEY *keys[] = {EVP_RSA_gen(2048), EVP_EC_gen("P-384"),
                        EVP_PKEY_Q_keygen(NULL, NULL, "ED25519")};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        struct fixture f;
        start(&f, keys[i]);
        assert_int_equal(issuer_expires_ms(f.issuer), (NOW_S + 86400) * 1000);
        X509 *shown = present(&f, name_of("alice"), NOW_S);
        assert_true(is_valid(&f, shown, X509_PURPOSE_SSL_CLIENT, NOW_S - 14 * 60));
        assert_true(is_valid(&f, shown, X509_PURPOSE_SSL_CLIENT, NOW_S + 59 * 60));
        assert_false(is_valid(&f, shown, X509_PURPOSE_SSL_CLIENT, NOW_S + 61 * 60));
        assert_false(is_valid(&f, shown, X509_PURPOSE_SSL_SERVER, NOW_S));
        assert_int_equal(X509_check_ca(shown), 0);
        X509_free(shown);
        finish(&f);
    }
}

static void a_certificate_is_used_again_only_while_it_is_new_and_for_the_same_bytes(void **state)
{
    (void)state;
    struct fixture f;
    start(&f, EVP_EC_gen("P-256"));
    assert_true(is_signed_anew(&f, name_of("alice"), NOW_S));
    assert_false(is_signed_anew(&f, name_of("alice"), NOW_S + ISSUER_REUSE_S - 1));
    assert_true(is_signed_anew(&f, name_of("Alice"), NOW_S));
    X509_NAME *printable = X509_NAME_new();
    add_part(printable, "CN", V_ASN1_PRINTABLESTRING, "alice");
    assert_true(is_signed_anew(&f, printable, NOW_S));
    assert_true(is_signed_anew(&f, name_of("alice"), NOW_S + ISSUER_REUSE_S));
    assert_true(is_signed_anew(&f, name_of("alice"), NOW_S)); /* the clock was set back */

    for (int i = 0; i < ISSUER_CACHED_MAX - 1; i++) {
        char *name = mem_format("client-%d", i);
        assert_true(is_signed_anew(&f, name_of(name), NOW_S));
        free(name);
    }
    assert_false(is_signed_anew(&f, name_of("alice"), NOW_S));
    assert_true(is_signed_anew(&f, name_of("Alice"), NOW_S));
    finish(&f);
}

static void reserved_empty_and_huge_subjects_are_refused(void **state)
{
    (void)state;
    struct fixture f;
    start(&f, EVP_EC_gen("P-256"));
    issuer_reserve_name(f.issuer, "Admin", "a super user's");
    assert_null(present(&f, name_of("ADMIN"), NOW_S));
    assert_contains(f.failure.cause, "a super user's");
    X509_NAME *wide = X509_NAME_new();
    assert_true(X509_NAME_add_entry_by_txt(wide, "CN", V_ASN1_BMPSTRING,
                                           (const uint8_t *)"\0a\0d\0m\0i\0n", 10, -1, 0));
    assert_null(present(&f, wide, NOW_S));
    assert_null(present(&f, name_of("Clients' CA"), NOW_S));
    assert_contains(f.failure.cause, "the issuer's own");
    assert_null(present(&f, X509_NAME_new(), NOW_S));
    assert_contains(f.failure.cause, "empty");
    X509_NAME *huge = name_of("alice");
    for (int i = 0; i < ISSUER_SUBJECT_BYTES_MAX / 16; i++) {
        add_part(huge, "OU", MBSTRING_UTF8, "department");
    }
    assert_null(present(&f, huge, NOW_S));
    assert_contains(f.failure.cause, "limit of 2048");
    assert_int_equal(f.issued.value, 0);
    assert_true(is_signed_anew(&f, name_of("administrator"), NOW_S));
    finish(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_kind_of_key_signs_a_short_lived_certificate_for_a_client),
        cmocka_unit_test(a_certificate_is_used_again_only_while_it_is_new_and_for_the_same_bytes),
        cmocka_unit_test(reserved_empty_and_huge_subjects_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
