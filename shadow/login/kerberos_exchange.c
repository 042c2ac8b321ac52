/* kerberos_exchange: sets up a GSSAPI context with a broker, and declines a security layer. */
#include <gssapi/gssapi_krb5.h>

#include "shadow/login/kerberos.h"

enum {
    NO_SECURITY_LAYER = 1, /* a bit in the first byte of the offer */
    OFFER_BYTES = 4,
};

struct gssapi_exchange {
    krb5_context library;
    krb5_ccache cache;
    gss_cred_id_t credential;
    gss_name_t broker;
    gss_ctx_id_t context;
    bool is_established;
};

static bool explain(OM_uint32 major, OM_uint32 minor, struct failure *failure)
{
    OM_uint32 ignored = 0;
    OM_uint32 more = 0;
    gss_buffer_desc text = GSS_C_EMPTY_BUFFER;
    bool has_detail = GSS_ROUTINE_ERROR(major) == GSS_S_FAILURE && minor != 0;
    gss_display_status(&ignored, has_detail ? minor : major,
                       has_detail ? GSS_C_MECH_CODE : GSS_C_GSS_CODE, GSS_C_NO_OID, &more, &text);
    failure_set(failure, "GSSAPI failed: %.*s",
                SLICE_ARGS(((struct slice){text.value, text.length})));
    gss_release_buffer(&ignored, &text);
    return false;
}

/* Puts the ticket into a cache of its own, and gives the name of its service. */
static krb5_error_code load_ticket(struct gssapi_exchange *e, struct slice ticket, char **service)
{
    const krb5_data bytes = {.length = (unsigned)ticket.size, .data = (char *)ticket.data};
    krb5_creds *loaded = NULL;
    krb5_error_code code = krb5_init_context(&e->library);
    code = code != 0 ? code : krb5_unmarshal_credentials(e->library, &bytes, &loaded);
    code = code != 0 ? code : krb5_cc_new_unique(e->library, "MEMORY", NULL, &e->cache);
    code = code != 0 ? code : krb5_cc_initialize(e->library, e->cache, loaded->client);
    code = code != 0 ? code : krb5_cc_store_cred(e->library, e->cache, loaded);
    code = code != 0 ? code : krb5_unparse_name(e->library, loaded->server, service);
    krb5_free_creds(e->library, loaded);
    return code;
}

struct gssapi_exchange *gssapi_exchange_new(struct slice ticket, struct failure *failure)
{
    struct gssapi_exchange *e = mem_alloc(sizeof *e);
    char *service = NULL;
    krb5_error_code code = load_ticket(e, ticket, &service);
    if (code != 0) {
        failure_set(failure, "cannot use the Kerberos ticket: error %d", code);
        gssapi_exchange_free(e);
        return NULL;
    }
    OM_uint32 minor = 0;
    gss_buffer_desc name = {strlen(service), service};
    OM_uint32 major = gss_import_name(&minor, &name, GSS_KRB5_NT_PRINCIPAL_NAME, &e->broker);
    krb5_free_unparsed_name(e->library, service);
    if (major == GSS_S_COMPLETE) {
        major = gss_krb5_import_cred(&minor, e->cache, NULL, NULL, &e->credential);
    }
    if (major != GSS_S_COMPLETE) {
        explain(major, minor, failure);
        gssapi_exchange_free(e);
        return NULL;
    }
    return e;
}

void gssapi_exchange_free(struct gssapi_exchange *e)
{
    if (e == NULL) {
        return;
    }
    OM_uint32 ignored = 0;
    gss_delete_sec_context(&ignored, &e->context, GSS_C_NO_BUFFER);
    gss_release_name(&ignored, &e->broker);
    gss_release_cred(&ignored, &e->credential);
    if (e->cache != NULL) {
        krb5_cc_destroy(e->library, e->cache);
    }
    krb5_free_context(e->library);
    free(e);
}

/* Kafka's frames are never wrapped, so no other layer would do. */
static bool decline_layers(struct gssapi_exchange *e, gss_buffer_desc *in, gss_buffer_desc *out,
                           struct failure *failure)
{
    OM_uint32 minor = 0;
    gss_buffer_desc offer = GSS_C_EMPTY_BUFFER;
    OM_uint32 major = gss_unwrap(&minor, e->context, in, &offer, NULL, NULL);
    if (major != GSS_S_COMPLETE) {
        return explain(major, minor, failure);
    }
    bool may_decline =
        offer.length == OFFER_BYTES && (*(const uint8_t *)offer.value & NO_SECURITY_LAYER) != 0;
    gss_release_buffer(&minor, &offer);
    if (!may_decline) {
        return failure_set(failure, "the broker insists on a GSSAPI security layer");
    }
    uint8_t choice[OFFER_BYTES] = {NO_SECURITY_LAYER};
    major = gss_wrap(&minor, e->context, 0, GSS_C_QOP_DEFAULT,
                     &(gss_buffer_desc){sizeof choice, choice}, NULL, out);
    return major == GSS_S_COMPLETE || explain(major, minor, failure);
}

bool gssapi_exchange_step(struct gssapi_exchange *e, struct slice received, struct buffer *out,
                          bool *is_last, struct failure *failure)
{
    gss_buffer_desc in = {received.size, (void *)received.data};
    gss_buffer_desc next = GSS_C_EMPTY_BUFFER;
    OM_uint32 minor = 0;
    bool ok = false;
    *is_last = e->is_established;
    if (e->is_established) {
        ok = decline_layers(e, &in, &next, failure);
    } else {
        OM_uint32 major =
            gss_init_sec_context(&minor, e->credential, &e->context, e->broker, gss_mech_krb5,
                                 GSS_C_MUTUAL_FLAG | GSS_C_SEQUENCE_FLAG | GSS_C_INTEG_FLAG, 0,
                                 GSS_C_NO_CHANNEL_BINDINGS, &in, NULL, &next, NULL, NULL);
        e->is_established = major == GSS_S_COMPLETE;
        ok = !GSS_ERROR(major) || explain(major, minor, failure);
    }
    buffer_append(out, (struct slice){next.value, next.length});
    gss_release_buffer(&minor, &next);
    return ok;
}
