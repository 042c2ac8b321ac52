#include "shadow/login/aws_credentials.h"

#include <errno.h>
#include <unistd.h>

#include "base/file.h"
#include "base/format.h"
#include "shadow/login/aws_endpoints.h"
#include "shadow/login/aws_profile.h"
#include "shadow/login/aws_signer.h"

enum {
    FILE_BYTES_MAX = 4 * 1024 * 1024,
    PROFILE_CHAIN_MAX = 8,
    STATIC_REREAD_MS = 10 * 1000,
};

struct aws_search {
    struct credential *credential;
    struct call_ctx *ctx;
    const char *sts_region;
};

struct aws_profile {
    const char *name;
    struct name_map properties;
    bool is_found;
};

static bool use_profile(struct aws_search *search, const struct aws_profile *profile, size_t depth);

static const char *first_of(const char *preferred, const char *other)
{
    return preferred != NULL ? preferred : other;
}

static const char *property_of(const struct aws_profile *profile, const char *name)
{
    const struct name_entry *entry = name_map_find(&profile->properties, slice_of(name));
    return entry != NULL && entry->text[0] != '\0' ? entry->text : NULL;
}

static const char *keep(struct aws_search *search, const char *text)
{
    return text != NULL ? arena_string(&search->credential->arena, slice_of(text)) : NULL;
}

/* A missing file is passed over, and so is a usual one in a folder that is closed to holdfast. */
static bool read_shared_file(enum aws_file file, struct aws_profile *profile,
                             struct failure *failure)
{
    bool is_config = file == AWS_FILE_CONFIG;
    const char *named = aws_variable(is_config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *home = first_of(aws_variable("HOME"), "/nonexistent");
    char *path = named == NULL
                     ? mem_format("%s/.aws/%s", home, is_config ? "config" : "credentials")
                 : strncmp(named, "~/", 2) == 0 ? mem_format("%s%s", home, named + 1)
                                                : mem_string(named);
    struct buffer text = {0};
    bool ok = (access(path, F_OK) != 0 && (named == NULL || errno == ENOENT)) ||
              (file_read(path, FILE_BYTES_MAX, &text, failure) &&
               (aws_profile_parse(buffer_slice(&text), file, profile->name, &profile->properties,
                                  &profile->is_found, failure) ||
                failure_set(failure, "%s:%s", path, failure->cause)));
    buffer_fini(&text);
    free(path);
    return ok;
}

static bool read_profile(struct aws_profile *profile, bool must_exist, struct failure *failure)
{
    return read_shared_file(AWS_FILE_CONFIG, profile, failure) &&
           read_shared_file(AWS_FILE_CREDENTIALS, profile, failure) &&
           (profile->is_found || !must_exist ||
            failure_set(failure, "AWS's shared files have no profile \"%s\"", profile->name));
}

static bool use_keys(struct aws_search *search, struct aws_keys keys, const char *source)
{
    search->credential->aws =
        (struct aws_keys){keep(search, keys.access_key_id), keep(search, keys.secret_access_key),
                          keep(search, keys.session_token)};
    search->credential->source = source;
    return (keys.access_key_id != NULL && keys.secret_access_key != NULL) ||
           failure_set(&search->ctx->failure,
                       "%s must have both an access key id and a secret access key", source);
}

static bool use_environment(struct aws_search *search)
{
    const struct aws_keys keys = {aws_variable("AWS_ACCESS_KEY_ID"),
                                  aws_variable("AWS_SECRET_ACCESS_KEY"),
                                  aws_variable("AWS_SESSION_TOKEN")};
    return use_keys(search, keys, "the environment");
}

static bool use_profile_keys(struct aws_search *search, const struct aws_profile *profile)
{
    const struct aws_keys keys = {property_of(profile, "aws_access_key_id"),
                                  property_of(profile, "aws_secret_access_key"),
                                  property_of(profile, "aws_session_token")};
    return use_keys(search, keys,
                    arena_format(&search->credential->arena, "the profile %s", profile->name));
}

/* Finds the keys with which a profile assumes its role. */
static bool use_role_source(struct aws_search *search, const struct aws_profile *profile,
                            size_t depth)
{
    struct failure *failure = &search->ctx->failure;
    struct slice source = slice_of(property_of(profile, "credential_source"));
    struct aws_profile parent = {.name = property_of(profile, "source_profile")};
    if (parent.name != NULL) {
        /* As in the SDKs, a source's own keys come before its role. */
        bool ok = (depth < PROFILE_CHAIN_MAX ||
                   failure_set(failure, "source_profile leads through more than %d profiles",
                               PROFILE_CHAIN_MAX)) &&
                  read_profile(&parent, true, failure) &&
                  (property_of(&parent, "aws_access_key_id") != NULL
                       ? use_profile_keys(search, &parent)
                       : use_profile(search, &parent, depth + 1));
        name_map_clear(&parent.properties);
        return ok;
    }
    if (slice_is(source, "Environment")) {
        return use_environment(search);
    }
    if (slice_is(source, "EcsContainer")) {
        return aws_ask_container(search->credential, search->ctx);
    }
    return slice_is(source, "Ec2InstanceMetadata")
               ? aws_ask_instance(search->credential, search->ctx)
               : failure_set(failure,
                             "the profile %s has role_arn, and needs source_profile, "
                             "credential_source or web_identity_token_file",
                             profile->name);
}

/* These take a person or another program. */
static const char *unsupported_in(const struct aws_profile *profile)
{
    static const char *const names[] = {"credential_process", "sso_session", "sso_start_url",
                                        "login_session", "mfa_serial"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (property_of(profile, names[i]) != NULL) {
            return names[i];
        }
    }
    return NULL;
}

static bool has_credentials(const struct aws_profile *profile)
{
    return property_of(profile, "role_arn") != NULL || unsupported_in(profile) != NULL ||
           property_of(profile, "aws_access_key_id") != NULL;
}

static bool use_profile(struct aws_search *search, const struct aws_profile *profile, size_t depth)
{
    if (unsupported_in(profile) != NULL) {
        return failure_set(&search->ctx->failure,
                           "the profile %s has %s, which holdfast cannot use", profile->name,
                           unsupported_in(profile));
    }
    const struct aws_role role = {
        property_of(profile, "role_arn"),
        property_of(profile, "role_session_name"),
        property_of(profile, "external_id"),
        property_of(profile, "web_identity_token_file"),
        search->sts_region,
    };
    if (role.arn == NULL) {
        return use_profile_keys(search, profile);
    }
    return (role.web_token_file != NULL || use_role_source(search, profile, depth)) &&
           aws_assume_role(&role, search->credential, search->ctx);
}

static bool use_default_chain(struct aws_search *search, const struct aws_profile *profile)
{
    const struct aws_role role = {
        aws_variable("AWS_ROLE_ARN"),
        aws_variable("AWS_ROLE_SESSION_NAME"),
        .web_token_file = aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
        .sts_region = search->sts_region,
    };
    struct failure *failure = &search->ctx->failure;
    if (aws_variable("AWS_ACCESS_KEY_ID") != NULL) {
        return use_environment(search);
    }
    if (role.web_token_file != NULL) {
        return role.arn != NULL
                   ? aws_assume_role(&role, search->credential, search->ctx)
                   : failure_set(failure, "AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN");
    }
    if (has_credentials(profile)) {
        return use_profile(search, profile, 1);
    }
    if (aws_has_container_endpoint()) {
        return aws_ask_container(search->credential, search->ctx);
    }
    return aws_ask_instance(search->credential, search->ctx) ||
           failure_wrap(failure, "the environment and the shared files have none");
}

static bool find_region(struct aws_search *search, const struct login_config *config,
                        const struct aws_profile *profile)
{
    const char *region = first_of(aws_variable("AWS_REGION"), aws_variable("AWS_DEFAULT_REGION"));
    region = keep(search,
                  first_of(config->aws_region, first_of(region, property_of(profile, "region"))));
    search->credential->aws_region = region;
    search->sts_region = first_of(config->aws_sts_region, region);
    return region == NULL || aws_is_region(slice_of(region)) ||
           failure_set(&search->ctx->failure, "\"%s\" is not a region's name, such as eu-west-1",
                       region);
}

bool aws_credentials_find(const struct login_config *config, struct credential *credential,
                          struct call_ctx *ctx)
{
    struct aws_search search = {.credential = credential, .ctx = ctx};
    const char *named = first_of(config->aws_profile, aws_variable("AWS_PROFILE"));
    struct aws_profile profile = {.name = first_of(named, "default")};
    credential->reread_ms = STATIC_REREAD_MS;
    bool ok = read_profile(&profile, named != NULL, &ctx->failure) &&
              find_region(&search, config, &profile) &&
              (config->aws_profile != NULL ? use_profile(&search, &profile, 1)
                                           : use_default_chain(&search, &profile));
    if (ok && config->aws_role_arn != NULL) {
        const struct aws_role role = {config->aws_role_arn, config->aws_session_name,
                                      config->aws_external_id, .sts_region = search.sts_region};
        ok = aws_assume_role(&role, credential, ctx);
    }
    name_map_clear(&profile.properties);
    return ok || failure_wrap(&ctx->failure, "cannot get AWS credentials");
}
