/* client.properties in both dialects, with its JAAS line, PEM text and stores. No file is opened.
 */
#include "proxy/config/credentials/client_file.h"
#include "proxy/config/credentials/key_store.h"

/* Starts that take the input past the keys, which a fuzzer would be slow to spell. */
static const char *const starts[] = {
    "",
    "security.protocol=SASL_SSL\nsasl.jaas.config=a.plain.PlainLoginModule required ",
    "security.protocol=SASL_SSL\nsasl.jaas.config=",
    "security.protocol=SASL_SSL\nsasl.password=",
    "security.protocol=SASL_SSL\nsasl.jaas.config=a.Krb5LoginModule required keyTab=",
    ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER\n"
     "sasl.jaas.config=a.oauthbearer.OAuthBearerLoginModule required extension_"),
    "security.protocol=SSL\nssl.keystore.key=-----BEGIN ",
    "security.protocol=SSL\nssl.truststore.location=",
};

/* A file's contents are its name. */
static bool read_name(const char *path, size_t size_max, struct buffer *out,
                      struct failure *failure)
{
    (void)size_max, (void)failure;
    buffer_append(out, slice_of(path));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) {
        return 0;
    }
    struct slice rest = {data + 1, size - 1};
    struct settings *s = settings_new();
    struct buffer text = {0};
    struct failure failure = {""};
    bool ok = false;
    if (data[0] == UINT8_MAX) {
        struct key_store store = {0};
        ok = key_store_read(rest, "store", "word", &store, &s->arena, &failure);
        CHECK(!ok || store.certificates != NULL);
    } else {
        buffer_append(&text, slice_of(starts[data[0] % COUNT_OF(starts)]));
        buffer_append(&text, rest);
        s->upstream.client_properties = buffer_string(&text);
        ok = client_file_apply(s, &(struct client_file_use){.read = read_name}, &failure);
    }
    CHECK(ok || failure.cause[0] != '\0');
    CHECK(s->upstream.tls.certificate == NULL);
    for (size_t i = 0; i < s->upstream.credential_count; i++) {
        const struct property *given = &s->upstream.credentials[i];
        CHECK(settings_credential(s, given->name) == given->value);
    }
    buffer_fini(&text);
    settings_release(s);
    return 0;
}
