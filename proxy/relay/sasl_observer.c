#include "proxy/relay/sasl_observer.h"

#include <stdlib.h>
#include <strings.h>

#include "shadow/login/jwt.h"

enum {
    NAME_BYTES_MAX = 1024,
    SCRAM_ROUNDS = 2
};

void sasl_observer_fini(struct sasl_observer *l)
{
    free(l->claimed);
    *l = (struct sasl_observer){0};
}

void sasl_observer_propose(struct sasl_observer *l, struct slice mechanism, int16_t version)
{
    sasl_observer_fini(l);
    l->wants_bare_tokens = version == 0;
    if (slice_is(mechanism, "PLAIN")) {
        l->mechanism = MECHANISM_PLAIN;
    } else if (slice_is(mechanism, "SCRAM-SHA-256") || slice_is(mechanism, "SCRAM-SHA-512")) {
        l->mechanism = MECHANISM_SCRAM;
    } else if (slice_is(mechanism, "OAUTHBEARER")) {
        l->mechanism = MECHANISM_OAUTHBEARER;
    }
}

bool sasl_observer_begin(struct sasl_observer *l, bool accepted)
{
    l->under_way = accepted;
    return !sasl_observer_expects_bare_token(l) || l->mechanism != MECHANISM_OTHER;
}

static char *name_of(struct slice text)
{
    bool usable = text.size > 0 && text.size <= NAME_BYTES_MAX && !slice_contains(text, '\0');
    return usable ? slice_to_string(text) : NULL;
}

/* RFC 4616: authorisation id, NUL, user, NUL, password. Kafka wants the first two to agree. */
static char *plain_name(struct slice token)
{
    (void)slice_split(&token, '\0');
    struct slice user = slice_split(&token, '\0');
    return token.data != NULL ? name_of(user) : NULL;
}

/* With this extension the name is a delegation token's id, and only the broker knows its owner. */
static bool is_token_login(struct slice fields)
{
    while (fields.data != NULL) {
        struct slice value = slice_split(&fields, ',');
        if (slice_is(slice_split(&value, '='), "tokenauth") && value.size == 4 &&
            strncasecmp((const char *)value.data, "true", 4) == 0) {
            return true;
        }
    }
    return false;
}

/* RFC 5802: "n,[a=id],n=user,r=nonce", where the user's commas and equals signs are escaped. */
static char *scram_name(struct slice token)
{
    (void)slice_split(&token, ',');
    (void)slice_split(&token, ',');
    struct slice user = slice_split(&token, ',');
    if (!slice_is(slice_split(&user, '='), "n") || is_token_login(token)) {
        return NULL;
    }
    struct buffer text = {0};
    while (user.size > 0) {
        bool is_comma = slice_starts_with(user, slice_of("=2C"));
        bool is_escape = is_comma || slice_starts_with(user, slice_of("=3D"));
        buffer_append_byte(&text, is_comma ? ',' : user.data[0]);
        user = slice_skip(user, is_escape ? 3 : 1);
    }
    char *name = name_of(buffer_slice(&text));
    buffer_fini(&text);
    return name;
}

static char *jwt_subject(struct slice jwt)
{
    json_t *claims = jwt_claims(jwt);
    char *name = name_of(slice_of(json_string_value(json_object_get(claims, "sub"))));
    json_decref(claims);
    return name;
}

/* RFC 7628: "n,[a=id]," and then key=value pairs, all ended by 0x01; one is "auth=Bearer JWT".
 * With two such pairs there is no telling which the broker believes. */
static char *bearer_name(struct slice token)
{
    struct slice jwt = SLICE_NULL;
    size_t found = 0;
    (void)slice_split(&token, 1);
    while (token.data != NULL) {
        struct slice value = slice_split(&token, 1);
        if (slice_is(slice_split(&value, '='), "auth")) {
            (void)slice_split(&value, ' ');
            jwt = value;
            found++;
        }
    }
    return found == 1 ? jwt_subject(jwt) : NULL;
}

void sasl_observer_see_client_token(struct sasl_observer *l, struct slice token)
{
    /* OAUTHBEARER's server may turn one token down and then be offered another. */
    if (!l->under_way || (l->rounds > 0 && l->mechanism != MECHANISM_OAUTHBEARER)) {
        return;
    }
    free(l->claimed);
    l->claimed = l->mechanism == MECHANISM_PLAIN         ? plain_name(token)
                 : l->mechanism == MECHANISM_SCRAM       ? scram_name(token)
                 : l->mechanism == MECHANISM_OAUTHBEARER ? bearer_name(token)
                                                         : NULL;
}

bool sasl_observer_see_broker_token(struct sasl_observer *l, struct slice token, char **principal)
{
    if (!l->under_way) {
        return false;
    }
    if (l->rounds < UINT8_MAX) {
        l->rounds++;
    }
    /* OAUTHBEARER's server says nothing to a good token, and explains a bad one. */
    bool complete = l->mechanism == MECHANISM_SCRAM         ? l->rounds == SCRAM_ROUNDS
                    : l->mechanism == MECHANISM_OAUTHBEARER ? token.size == 0
                                                            : true;
    if (complete) {
        *principal = l->claimed;
        *l = (struct sasl_observer){0};
    }
    return complete;
}
