#include "proxy/config/credentials/client_file.h"

#include "proxy/config/credentials/properties.h"
#include "tests/support/unit.h"

#define PLAIN "org.apache.kafka.common.security.plain.PlainLoginModule"
#define SASL "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
#define JAAS SASL "sasl.jaas.config=" PLAIN " required "
#define TLS "security.protocol=SSL\n"

/* Here a file's contents are what follows the "=" in its name. */
static bool read_name(const char *path, size_t size_max, struct buffer *out,
                      struct failure *failure)
{
    (void)size_max;
    const char *contents = strchr(path, '=');
    buffer_append(out, slice_of(contents != NULL ? contents + 1 : ""));
    return contents != NULL || failure_set(failure, "cannot read %s", path);
}

static bool apply(struct settings *s, const char *text, struct failure *failure)
{
    char *path = mem_format("f=%s", text);
    s->upstream.client_properties = path;
    s->upstream.tls.verify_hostname = true;
    bool ok = client_file_apply(s, &(struct client_file_use){.read = read_name}, failure);
    if (!ok && strncmp(failure->cause, path, strlen(path)) == 0) {
        failure_set(failure, "f%s", failure->cause + strlen(path));
    }
    free(path);
    return ok;
}

static struct settings *applied(const char *text)
{
    struct settings *s = settings_new();
    struct failure failure;
    if (!apply(s, text, &failure)) {
        fail_msg("%s", failure.cause);
    }
    return s;
}

static void values_are_read_as_java_reads_them(void **state)
{
    (void)state;
    static const struct property cases[] = {
        {"k=v", "v"},
        {"  k : v \r\n", "v"},
        {"k v=w", "v=w"},
        {"k==v", "=v"},
        {"k", ""},
        {"k=a\\\r\n   b\\\n\tc", "abc"},
        {"k=a\\\n#b", "a#b"},
        {"#c\\\nk=v", "v"},
        {"!k=x\rk=1\rk=2", "2"},
        {"k=a\\\\\nb=c", "a\\"},
        {"k=a\\", "a"},
        {"\\k=a\\tb\\q\\:", "a\tbq:"},
        {"k=\\u00e9\\u20AC\\ud83d\\ude00", "é€😀"},
        {"k=\xe9", "é"},
        {"\xef\xbb\xbfk=é", "é"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct failure failure;
        struct name_map entries = {0};
        assert_true(
            properties_parse(slice_of(cases[i].name), DIALECT_JAVA, &arena, &entries, &failure));
        assert_true(name_map_has(&entries, "k"));
        assert_string_equal(name_map_find(&entries, slice_of("k"))->text, cases[i].value);
        name_map_clear(&entries);
        arena_fini(&arena);
    }
}

static void passwords_come_out_as_a_client_would_send_them(void **state)
{
    (void)state;
    static const struct property cases[] = {
        {JAAS "username=\"u\" password=\"a;b=c d\";", "a;b=c d"},
        {JAAS "\\\n  username='u' \\\n  password='it\"s' ;", "it\"s"},
        {JAAS "/* ours */ password = a-b_c$.1 username=u; // old: x", "a-b_c$.1"},
        {JAAS "username=\"u\" password=\"a\\\\\"b\\\\\\\\c\\\\101\";", "a\"b\\cA"},
        {JAAS "username=\"u\" password=\"${a}//\";", "${a}//"},
        {SASL "sasl.username = u\r\nsasl.password = a\\u#=\\\r\nacks=1", "a\\u#=\\"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings *s = applied(cases[i].name);
        assert_string_equal(settings_credential(s, "sasl.username"), "u");
        assert_string_equal(settings_credential(s, "sasl.password"), cases[i].value);
        assert_int_equal(s->upstream.credential_count, 4);
        assert_false(s->upstream.tls.enabled);
        settings_release(s);
    }
}

static void the_protocol_says_which_keys_count(void **state)
{
    (void)state;
    struct settings *s =
        applied(TLS "sasl.jaas.config=old\nssl.endpoint.identification.algorithm=\n"
                    "ssl.enabled.protocols=TLSv1.3\nclient.id=shop\n"
                    "ssl.truststore.certificates=-----BEGIN A----- \\\n"
                    "  ab \\\n  cd -----END A-----");
    assert_true(s->upstream.tls.enabled && !s->upstream.tls.verify_hostname);
    assert_int_equal(s->upstream.tls.min_version, TLS_VERSION_1_3);
    assert_string_equal(s->upstream.tls.ca_pem, "-----BEGIN A-----\nabcd\n-----END A-----\n");
    assert_null(settings_credential(s, "client.id"));
    settings_release(s);
    settings_release(applied("security.protocol=PLAINTEXT\nssl.truststore.location=missing"));
}

static void the_files_certificate_is_never_the_relays(void **state)
{
    (void)state;
    struct settings *s = applied(TLS "ssl.keystore.location=k=-----BEGIN X");
    assert_string_equal(settings_credential(s, "ssl.key.location"), "k=-----BEGIN X");
    assert_null(s->upstream.tls.certificate);
    settings_release(s);
}

static void the_configuration_wins(void **state)
{
    (void)state;
    struct property own[] = {{"sasl.password", "mine"}, {"ssl.certificate.location", "c"}};
    struct settings *s = settings_new();
    struct failure failure;
    s->upstream.credentials = own;
    s->upstream.credential_count = COUNT_OF(own);
    s->upstream.tls.ca = "ca";
    assert_true(apply(s,
                      JAAS "username=u password=p;\nsecurity.protocol=SASL_SSL\n"
                           "ssl.truststore.location=missing\nssl.keystore.location=missing",
                      &failure));
    assert_string_equal(settings_credential(s, "sasl.username"), "u");
    assert_string_equal(settings_credential(s, "sasl.password"), "mine");
    assert_string_equal(s->upstream.tls.ca, "ca");
    settings_release(s);
}

static void what_cannot_be_used_is_named_and_no_secret_is(void **state)
{
    (void)state;
    static const struct property cases[] = {
        {JAAS "username=u password=\"hunter2\"", "f:3: sasl.jaas.config: the line does not end"},
        {JAAS "\n username=u password=hunter2;", "must end with a backslash"},
        {JAAS "username=u password=\"hunter2;", "f:3: sasl.jaas.config: an option has no value"},
        {JAAS "username=u password=hunter2; " PLAIN " required;", "more after the semicolon"},
        {JAAS "username=u password=hunter2 tokenauth=true;", "delegation token"},
        {JAAS "password=\"${file:/hunter2:k}\";\nconfig.providers=file", "${file:...} is for"},
        {JAAS "username=\"${env:hunter2}\" password=p;", "f:3: sasl.jaas.config: ${env:...} is"},
        {JAAS "username=u password=${env:hunter2};", "f:3: sasl.jaas.config: ${env:...} is for"},
        {SASL "sasl.jaas.config=${secrets:ns/hunter2:k}",
         "${secrets:...} is for a config provider"},
        {SASL "sasl.username=u\nsasl.password=${v:hunter2}", "f:4: sasl.password: ${v:...} is"},
        {"security.protocol=${env:hunter2}", "f:1: security.protocol: ${env:...} is for"},
        {TLS "ssl.truststore.certificates=${secrets:a/b:ca.crt}", "f:2: ssl.truststore.cert"},
        {TLS "ssl.keystore.key=${dir:/hunter2:key}", "f:2: ssl.keystore.key: ${dir:...} is for"},
        {SASL "sasl.jaas.config=" PLAIN " password=hunter2;", "\"required\" is missing"},
        {SASL "sasl.jaas.config=\"" PLAIN " required password='hunter2';\"", "a login module"},
        {SASL "sasl.jaas.config=a.b.LdapLoginModule required;",
         "cannot log in with LdapLoginModule"},
        {SASL, "f:1: security.protocol: PLAIN and SCRAM need a user"},
        {SASL "sasl.pasword=hunter2", "f:3: sasl.pasword: unknown key; did you mean \"sasl.passw"},
        {"sasl.username=u\nsasl.password=hunter2", "f:1: sasl.username: no client uses this"},
        {"\nsecurity.protocol=\"SSL\"", "f:2: security.protocol: this must be"},
        {TLS "ssl.key.password=hunter2\\user", "f:2: \\u is not followed by"},
        {TLS "a=\\ud83d!", "f:2: \\u is not followed by"},
        {TLS "ssl.truststore.location=gone", "f:2: ssl.truststore.location: cannot read gone"},
        {TLS "ssl.keystore.location=k=text\nssl.keystore.password=hunter2", "neither PKCS #12"},
        {TLS "enable.ssl.certificate.verification=false", "always checks"},
        {"KafkaClient {\n password=hunter2;\n};", "has no key of a Kafka client"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct settings *s = settings_new();
        struct failure failure = {"no failure"};
        if (apply(s, cases[i].name, &failure) || strstr(failure.cause, cases[i].value) == NULL ||
            strstr(failure.cause, "hunter2") != NULL) {
            fail_msg("case %zu: %s", i, failure.cause);
        }
        settings_release(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_are_read_as_java_reads_them),
        cmocka_unit_test(passwords_come_out_as_a_client_would_send_them),
        cmocka_unit_test(the_protocol_says_which_keys_count),
        cmocka_unit_test(the_files_certificate_is_never_the_relays),
        cmocka_unit_test(the_configuration_wins),
        cmocka_unit_test(what_cannot_be_used_is_named_and_no_secret_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
