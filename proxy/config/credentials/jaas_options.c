/* jaas_options: what the options of Java's login modules are called in upstream.credentials. */
#include <fnmatch.h>

#include "base/buffer.h"
#include "base/format.h"
#include "proxy/config/credentials/jaas.h"

/* Those that start with "oauth." are Strimzi's. */
static const struct property names[] = {
    {"username", "sasl.username"},
    {"password", "sasl.password"},
    {"clientId", "sasl.oauthbearer.client.id"},
    {"clientSecret", "sasl.oauthbearer.client.secret"},
    {"scope", "sasl.oauthbearer.scope"},
    {"oauth.client.id", "sasl.oauthbearer.client.id"},
    {"oauth.client.secret", "sasl.oauthbearer.client.secret"},
    {"oauth.scope", "sasl.oauthbearer.scope"},
    {"oauth.token.endpoint.uri", "sasl.oauthbearer.token.endpoint.url"},
    {"awsProfileName", "sasl.aws.profile"},
    {"awsRoleArn", "sasl.aws.role.arn"},
    {"awsRoleSessionName", "sasl.aws.role.session.name"},
    {"awsRoleExternalId", "sasl.aws.role.external.id"},
    {"awsStsRegion", "sasl.aws.sts.region"},
    {"principal", "sasl.kerberos.principal"},
    {"keyTab", "sasl.kerberos.keytab"},
    {"serviceName", "sasl.kerberos.service.name"},
};

/* These say how Java goes about a login, and not whose it is. */
static const char *const passed_over[] = {
    "ssl.truststore.*",        "oauth.ssl.truststore.*", "ssl.protocol",
    "oauth.*.timeout.seconds", "oauth.username.claim",   "oauth.access.token.is.jwt",
    "oauth.http.retr*",        "awsDebugCreds",          "awsMax*",
    "awsAddDefaultProviders",
};

static const char *property_for(const char *option)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(names[i].name, option) == 0) {
            return names[i].value;
        }
    }
    return NULL;
}

/* Nothing but the user or the principal says who logs in by a password or by Kerberos. */
static bool is_passed_over(const struct jaas_login *login, const char *option)
{
    bool is_listed = login->module == JAAS_PASSWORD || login->module == JAAS_KERBEROS;
    for (size_t i = 0; !is_listed && i < COUNT_OF(passed_over); i++) {
        is_listed = fnmatch(passed_over[i], option, 0) == 0;
    }
    return is_listed;
}

static bool append_extension(struct property option, struct buffer *extensions)
{
    static const char *const starts[] = {"extension_", "oauth.sasl.extension."};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (slice_starts_with(slice_of(option.name), slice_of(starts[i]))) {
            buffer_format(extensions, "%s%s=", extensions->size > 0 ? "," : "",
                          option.name + strlen(starts[i]));
            for (const char *c = option.value; *c != '\0'; c++) {
                buffer_format(extensions, *c == ',' || *c == '\\' ? "\\%c" : "%c", *c);
            }
            return true;
        }
    }
    return false;
}

bool jaas_translate(const struct jaas_login *login, struct arena *arena,
                    struct property **properties, size_t *count, struct failure *failure)
{
    struct property *out = *properties = arena_array(arena, login->option_count, sizeof *out);
    struct buffer extensions = {0};
    bool ok = true;
    *count = 0;
    for (size_t i = 0; ok && i < login->option_count; i++) {
        struct property option = login->options[i];
        if (property_for(option.name) != NULL) {
            out[(*count)++] = (struct property){property_for(option.name), option.value};
        } else if (strcmp(option.name, "oauth.access.token.location") == 0) {
            out[(*count)++] = (struct property){property_for("oauth.token.endpoint.uri"),
                                                arena_format(arena, "file:%s", option.value)};
        } else if (!append_extension(option, &extensions) && !is_passed_over(login, option.name)) {
            ok = failure_set(failure, "holdfast's own login has nothing like the option %s",
                             option.name);
        }
    }
    if (extensions.size > 0) {
        out[(*count)++] = (struct property){"sasl.oauthbearer.extensions",
                                            arena_string(arena, buffer_slice(&extensions))};
    }
    buffer_fini(&extensions);
    return ok;
}
