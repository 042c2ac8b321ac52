/* The rows of the `store:` section. */
#include <ctype.h>

#include "proxy/config/option.h"
#include "shadow/store/redis_conn.h"
#include "shadow/store/redis_url.h"

#define STORE(member) OPTION_FIELD(struct store_settings, member)

enum {
    PREFIX_MAX = 128,
    TIMEOUT_MIN_MS = 100,
    TIMEOUT_MAX_MS = 60 * 1000,
};

/* No colon, so that no prefix reaches into another's keys; no wildcard, so that it can stand in an
 * ACL or a SCAN as it is. */
static bool parse_prefix(const char *text, void *field, struct arena *arena,
                         struct failure *failure)
{
    (void)arena;
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) ||
           slice_contains(slice_of("._-"), (uint8_t)text[size])) {
        size++;
    }
    *(const char **)field = text;
    return (text[size] == '\0' && size > 0 && size <= PREFIX_MAX) ||
           failure_set(failure,
                       "a prefix has 1 to %d letters, digits, dots, dashes and underscores",
                       PREFIX_MAX);
}

static const struct option rows[] = {
    {"url", OPTION_TEXT, STORE(url), .flag = "store", .form = "URL", .is_secret = true,
     .needs_restart = true,
     .help = "The Redis or Valkey that several instances share, as redis://HOST[:PORT][/DATABASE], "
             "or rediss:// for TLS. Without it, the embedded store in state_dir."},
    {"prefix", OPTION_TEXT, STORE(prefix), .parse = parse_prefix, .fallback = "holdfast",
     .form = "NAME", .needs_restart = true,
     .help = "Starts every key. Each Kafka cluster that shares a Redis needs its own."},
    {"username", OPTION_TEXT, STORE(username), .form = "NAME",
     .help = "The ACL user. Without it, Redis's default user."},
    {"password", OPTION_TEXT, STORE(password), .is_secret = true,
     .help = "Its password. Take it from a file or the environment: others can see a flag."},
    {"timeout", OPTION_DURATION, STORE(timeout_ms), .fallback = "3s", .min = TIMEOUT_MIN_MS,
     .max = TIMEOUT_MAX_MS, .help = "The time to reach Redis, and for each of its answers."},
    {"sentinel.master", OPTION_TEXT, STORE(sentinel_master), .form = "NAME", .needs_restart = true,
     .help = "The name that Sentinel knows the master by. store.url then lists the Sentinels, as "
             "redis://HOST[:PORT],HOST[:PORT],..."},
    {"sentinel.username", OPTION_TEXT, STORE(sentinel_username), .form = "NAME",
     .help = "The ACL user on the Sentinels."},
    {"sentinel.password", OPTION_TEXT, STORE(sentinel_password), .is_secret = true,
     .help = "The password on the Sentinels, if they ask for one."},
    {"tls.ca", OPTION_TEXT, STORE(tls_ca), .form = "FILE",
     .help = "The authorities that sign Redis's certificate. Without it, the system's."},
    {"tls.certificate", OPTION_TEXT, STORE(tls_certificate), .form = "FILE",
     .help = "Shown to a Redis that asks for one."},
    {"tls.key", OPTION_TEXT, STORE(tls_key), .form = "FILE",
     .help = "Its private key, unless that is in the same file."},
};

static void check_store(void *target, struct option_scope *scope)
{
    struct store_settings *s = target;
    struct failure failure;
    if (s->url == NULL) {
        /* An instance that was meant to share a store must not quietly keep its own. */
        for (const char *const *name = OPTION_WORDS("username", "password", "sentinel.master",
                                                    "tls.ca", "tls.certificate");
             *name != NULL; name++) {
            option_require(scope, *name, false,
                           "store.url, without which the store is the embedded one");
        }
        return;
    }
    if (!redis_url_read(s, option_arena(scope), &failure)) {
        option_error(scope, "url", "%s", failure.cause);
        return;
    }
    if (s->username != NULL && s->password == NULL) {
        option_error(scope, option_given(scope, "username") ? "username" : "url",
                     "a user needs store.password");
    }
    option_require(scope, "sentinel.username", s->sentinel_password != NULL,
                   "store.sentinel.password");
    option_require(scope, "sentinel.password", s->sentinel_master != NULL, "store.sentinel.master");
    option_require(scope, "tls.ca", s->redis.uses_tls, "a rediss:// URL");
    option_require(scope, "tls.certificate", s->redis.uses_tls, "a rediss:// URL");
    option_require(scope, "tls.key", s->tls_certificate != NULL, "store.tls.certificate");
    if (s->redis.uses_tls && option_reads_files(scope) && !redis_tls_check(s, &failure)) {
        option_error(scope, "", "%s", failure.cause);
    }
}

const struct option_table store_options = {rows, COUNT_OF(rows), check_store};
