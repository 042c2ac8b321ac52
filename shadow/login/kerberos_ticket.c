/*
 * kerberos_ticket: asks the KDC. The library's calls cannot be interrupted, so they run on a thread
 * that may outlive its asker. It ends by the library's own timeouts, within about a minute.
 */
#include <ctype.h>
#include <errno.h>
#include <krb5.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "shadow/login/kerberos.h"

struct ticket_request {
    atomic_uint references;
    int done_fd;
    struct arena arena;
    struct login_config config;
    char *host;

    /* The results, which are the asker's to read once the thread has ended. */
    struct slice ticket; /* null after a failure */
    int64_t lifetime_s;
    struct failure failure;
};

struct keytab_user {
    krb5_context context;
    krb5_principal principal;
    krb5_keytab keytab;
};

static bool succeeds(krb5_context context, krb5_error_code code, struct failure *failure)
{
    if (code != 0) {
        const char *message = krb5_get_error_message(context, code);
        failure_set(failure, "%s", message);
        krb5_free_error_message(context, message);
    }
    return code == 0;
}

static bool keytab_user_init(struct keytab_user *user, const struct login_config *config,
                             struct failure *failure)
{
    *user = (struct keytab_user){0};
    if (!succeeds(NULL, krb5_init_context(&user->context), failure)) {
        return failure_wrap(failure, "krb5.conf");
    }
    krb5_error_code code =
        krb5_parse_name(user->context, config->kerberos_principal, &user->principal);
    if (code == 0) {
        code = krb5_kt_resolve(user->context, config->kerberos_keytab, &user->keytab);
    }
    return succeeds(user->context, code, failure);
}

static void keytab_user_fini(struct keytab_user *user)
{
    if (user->keytab != NULL) {
        krb5_kt_close(user->context, user->keytab);
    }
    krb5_free_principal(user->context, user->principal);
    krb5_free_context(user->context);
}

bool kerberos_check_keytab(const struct login_config *config, struct failure *failure)
{
    struct keytab_user user;
    krb5_keytab_entry entry;
    bool ok = keytab_user_init(&user, config, failure) &&
              succeeds(user.context,
                       krb5_kt_get_entry(user.context, user.keytab, user.principal, 0, 0, &entry),
                       failure);
    if (ok) {
        krb5_free_keytab_entry_contents(user.context, &entry);
    }
    keytab_user_fini(&user);
    return ok || failure_wrap(failure, "cannot use %s as the keytab of %s", config->kerberos_keytab,
                              config->kerberos_principal);
}

struct slice kerberos_short_name(const struct login_config *config)
{
    const char *name = config->kerberos_principal;
    return slice_head(slice_of(name), strcspn(name, "/@"));
}

static const char *service_of(const struct login_config *config)
{
    return config->kerberos_service != NULL ? config->kerberos_service : "kafka";
}

static krb5_error_code log_in(const struct keytab_user *user, krb5_ccache cache)
{
    krb5_get_init_creds_opt *options = NULL;
    krb5_creds granting = {0};
    krb5_error_code code = krb5_get_init_creds_opt_alloc(user->context, &options);
    code = code != 0 ? code : krb5_get_init_creds_opt_set_out_ccache(user->context, options, cache);
    code = code != 0 ? code
                     : krb5_get_init_creds_keytab(user->context, &granting, user->principal,
                                                  user->keytab, 0, NULL, options);
    krb5_free_cred_contents(user->context, &granting);
    krb5_get_init_creds_opt_free(user->context, options);
    return code;
}

/* Keeps the ticket under the name that the KDC put in it, which has the realm after a referral. */
static krb5_error_code keep_ticket(krb5_context context, const krb5_creds *granted,
                                   struct ticket_request *request)
{
    krb5_ticket *decoded = NULL;
    krb5_data *bytes = NULL;
    krb5_timestamp now = 0;
    krb5_error_code code = krb5_timeofday(context, &now);
    code = code != 0 ? code : krb5_decode_ticket(&granted->ticket, &decoded);
    if (code == 0) {
        krb5_creds named = *granted;
        named.server = decoded->server;
        code = krb5_marshal_credentials(context, &named, &bytes);
    }
    if (code == 0) {
        request->ticket = arena_slice(&request->arena,
                                      (struct slice){(const uint8_t *)bytes->data, bytes->length});
        request->lifetime_s = (int32_t)((uint32_t)granted->times.endtime - (uint32_t)now);
    }
    krb5_free_data(context, bytes);
    krb5_free_ticket(context, decoded);
    return code;
}

static void ask_kdc(const struct keytab_user *user, struct ticket_request *request)
{
    krb5_context context = user->context;
    krb5_ccache cache = NULL;
    krb5_creds wanted = {0};
    krb5_creds *granted = NULL;
    krb5_error_code code = krb5_cc_new_unique(context, "MEMORY", NULL, &cache);
    code = code != 0 ? code : log_in(user, cache);
    code = code != 0 ? code : krb5_cc_get_principal(context, cache, &wanted.client);
    code = code != 0 ? code
                     : krb5_sname_to_principal(context, request->host, service_of(&request->config),
                                               KRB5_NT_UNKNOWN, &wanted.server);
    code = code != 0 ? code : krb5_get_credentials(context, 0, cache, &wanted, &granted);
    code = code != 0 ? code : keep_ticket(context, granted, request);
    (void)succeeds(context, code, &request->failure);
    krb5_free_creds(context, granted);
    krb5_free_cred_contents(context, &wanted);
    if (cache != NULL) {
        krb5_cc_destroy(context, cache);
    }
}

static void release(struct ticket_request *request)
{
    if (atomic_fetch_sub(&request->references, 1) == 1) {
        close(request->done_fd);
        arena_fini(&request->arena);
        free(request);
    }
}

static void *run(void *context)
{
    struct ticket_request *request = context;
    struct keytab_user user;
    if (keytab_user_init(&user, &request->config, &request->failure)) {
        ask_kdc(&user, request);
    }
    keytab_user_fini(&user);
    eventfd_write(request->done_fd, 1);
    release(request);
    return NULL;
}

static bool await_ticket(struct ticket_request *request, struct call_ctx *ctx)
{
    pthread_t thread;
    request->references++;
    int error = pthread_create(&thread, NULL, run, request);
    if (error != 0) {
        request->references--;
        return failure_set(&ctx->failure, "%s", strerror(error));
    }
    if (!call_ctx_wait(ctx, request->done_fd, POLLIN, "the KDC")) {
        pthread_detach(thread);
        return false;
    }
    pthread_join(thread, NULL);
    return request->ticket.data != NULL || failure_set(&ctx->failure, "%s", request->failure.cause);
}

bool kerberos_get_ticket(const struct login_config *config, const char *host,
                         struct credential *credential, struct call_ctx *ctx)
{
    int done_fd = eventfd(0, EFD_CLOEXEC);
    if (done_fd < 0) {
        return failure_set(&ctx->failure, "cannot ask the KDC: %s", strerror(errno));
    }
    struct ticket_request *request = mem_alloc(sizeof *request);
    request->references = 1;
    request->done_fd = done_fd;
    request->config = login_config_copy(config, &request->arena);
    request->host = arena_string(&request->arena, slice_of(host));
    for (char *c = request->host; *c != '\0'; c++) {
        *c = (char)tolower((unsigned char)*c);
    }
    bool ok = await_ticket(request, ctx);
    if (ok) {
        credential->token = arena_slice(&credential->arena, request->ticket);
        credential->source = arena_string(&credential->arena, slice_of(config->kerberos_keytab));
        credential->principal = arena_string(&credential->arena, kerberos_short_name(config));
        credential_expire_in(credential, request->lifetime_s - 1);
    }
    release(request);
    return ok || failure_wrap(&ctx->failure, "cannot get a Kerberos ticket of %s for %s/%s",
                              config->kerberos_principal, service_of(config), host);
}
