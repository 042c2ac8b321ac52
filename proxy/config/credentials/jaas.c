#include "proxy/config/credentials/jaas.h"

#include <ctype.h>
#include <strings.h>

#include "base/buffer.h"
#include "base/utf8.h"

#define FORM "write MODULE required username=\"USER\" password=\"PASSWORD\";"

struct jaas_scanner {
    const char *next;
    struct arena *arena;
};

static void skip_space(struct jaas_scanner *s)
{
    for (;;) {
        if (*s->next != '\0' && (unsigned char)*s->next <= ' ') {
            s->next++;
        } else if (strncmp(s->next, "//", 2) == 0) {
            s->next += strcspn(s->next, "\r\n");
        } else if (strncmp(s->next, "/*", 2) == 0) {
            const char *end = strstr(s->next + 2, "*/");
            s->next = end != NULL ? end + 2 : s->next + strlen(s->next);
        } else {
            return;
        }
    }
}

static bool take_mark(struct jaas_scanner *s, char mark)
{
    skip_space(s);
    bool found = *s->next == mark;
    s->next += found && mark != '\0';
    return found;
}

/* What follows a backslash, as java.io.StreamTokenizer has it. */
static void take_escape(struct jaas_scanner *s, struct buffer *out)
{
    static const char letters[] = "abfnrtv";
    static const char meanings[] = "\a\b\f\n\r\t\v";
    size_t most = *s->next <= '3' ? 3 : 2;
    size_t count = 0;
    uint32_t octal = 0;
    for (; count < most && *s->next >= '0' && *s->next <= '7'; count++) {
        octal = octal * 8 + (uint32_t)(*s->next++ - '0');
    }
    if (count > 0) {
        utf8_append(out, octal);
    } else if (*s->next != '\0') {
        const char *letter = strchr(letters, *s->next);
        buffer_append_byte(out, (uint8_t)(letter != NULL ? meanings[letter - letters] : *s->next));
        s->next++;
    }
}

static const char *take_quoted(struct jaas_scanner *s)
{
    char quote = *s->next++;
    struct buffer out = {0};
    while (*s->next != quote && *s->next != '\0') {
        char c = *s->next++;
        if (c == '\\') {
            take_escape(s, &out);
        } else {
            buffer_append_byte(&out, (uint8_t)c);
        }
    }
    bool ok = !slice_contains(buffer_slice(&out), '\0') && take_mark(s, quote);
    const char *text = ok ? arena_string(s->arena, buffer_slice(&out)) : NULL;
    buffer_fini(&out);
    return text;
}

/* A word or a quoted string; NULL when neither comes next. */
static const char *take_word(struct jaas_scanner *s)
{
    skip_space(s);
    if (*s->next == '"' || *s->next == '\'') {
        return take_quoted(s);
    }
    struct slice word = {(const uint8_t *)s->next, 0};
    for (; *s->next != '\0'; s->next++, word.size++) {
        uint8_t c = (uint8_t)*s->next;
        if (!isalnum(c) && c < 0x80 && strchr(".-_$", c) == NULL) {
            break;
        }
    }
    return word.size > 0 ? arena_string(s->arena, word) : NULL;
}

static bool check_module(const char *module, struct jaas_login *login, struct failure *failure)
{
    /* Libraries that shade Kafka's client put a prefix of their own before these. */
    static const struct {
        const char *ending;
        enum jaas_module module;
    } known[] = {
        {".plain.PlainLoginModule", JAAS_PASSWORD},
        {".scram.ScramLoginModule", JAAS_PASSWORD},
        {".oauthbearer.OAuthBearerLoginModule", JAAS_OAUTHBEARER},
        {".Krb5LoginModule", JAAS_KERBEROS},
        {".iam.IAMLoginModule", JAAS_AWS_MSK_IAM},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (slice_ends_with(slice_of(module), slice_of(known[i].ending))) {
            login->module = known[i].module;
            return true;
        }
    }
    if (!slice_ends_with(slice_of(module), slice_of("LoginModule"))) {
        return failure_set(failure, "this does not start with a login module; " FORM);
    }
    return failure_set(failure,
                       "holdfast itself cannot log in with %s, though its clients can; give it "
                       "one of Kafka's own modules, or AWS's",
                       strrchr(module, '.') != NULL ? strrchr(module, '.') + 1 : module);
}

static bool is_control_flag(const char *word)
{
    return word != NULL &&
           (strcasecmp(word, "required") == 0 || strcasecmp(word, "requisite") == 0 ||
            strcasecmp(word, "sufficient") == 0 || strcasecmp(word, "optional") == 0);
}

bool jaas_parse(const char *text, struct jaas_login *login, struct arena *arena,
                struct failure *failure)
{
    struct jaas_scanner s = {text, arena};
    *login = (struct jaas_login){0};
    const char *module = take_word(&s);
    if (!check_module(module != NULL ? module : "", login, failure)) {
        return false;
    }
    if (!is_control_flag(take_word(&s))) {
        return failure_set(failure, "\"required\" is missing after the module; " FORM);
    }
    while (!take_mark(&s, ';')) {
        if (take_mark(&s, '\0')) {
            return failure_set(failure, "the line does not end with a semicolon; a line that goes "
                                        "on must end with a backslash");
        }
        const char *key = take_word(&s);
        const char *value = key != NULL && take_mark(&s, '=') ? take_word(&s) : NULL;
        if (value == NULL) {
            return failure_set(failure, "an option has no value, or lacks a straight quote; " FORM);
        }
        if (strcmp(key, "tokenauth") == 0 && strcasecmp(value, "true") == 0) {
            return failure_set(failure, "holdfast itself cannot log in with a delegation token");
        }
        login->options =
            arena_grow(arena, login->options, login->option_count, sizeof *login->options);
        login->options[login->option_count++] = (struct property){key, value};
    }
    return take_mark(&s, '\0') ||
           failure_set(failure, "there is more after the semicolon; a client has one login");
}

const char *jaas_option(const struct jaas_login *login, const char *name)
{
    for (size_t i = login->option_count; i-- > 0;) {
        if (strcmp(login->options[i].name, name) == 0) {
            return login->options[i].value;
        }
    }
    return NULL;
}
