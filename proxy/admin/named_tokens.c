#include "proxy/admin/named_tokens.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/mem.h"
#include "base/random.h"
#include "base/sha256.h"

#define ENTRY_PREFIX "token/"
#define SECRET_PREFIX "hf_"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-@"

enum {
    TOKENS_MAX = 1000,
    SECRET_HEX_SIZE = 65,
};

/* NULL for an entry of another kind. */
static const char *name_in(const char *entry)
{
    size_t size = strlen(ENTRY_PREFIX);
    return strncmp(entry, ENTRY_PREFIX, size) == 0 ? entry + size : NULL;
}

bool named_tokens_may_be(const char *secret)
{
    return slice_starts_with(slice_of(secret), slice_of(SECRET_PREFIX));
}

/* Comparing hashes tells a caller nothing of a secret, however long it takes. */
bool named_tokens_find(json_t *entries, const char *secret, struct caller *caller)
{
    char hash[SHA256_HEX_SIZE];
    sha256_hex(slice_of(secret), hash, sizeof hash);
    const char *entry = NULL;
    json_t *token = NULL;
    json_object_foreach(entries, entry, token)
    {
        if (name_in(entry) != NULL && strcmp(field_text(token, "sha256"), hash) == 0) {
            (void)snprintf(caller->name, sizeof caller->name, "%s", name_in(entry));
            return role_parse(field_text(token, "role"), &caller->role);
        }
    }
    return false;
}

json_t *named_tokens_added(json_t *entries)
{
    json_t *times = json_pack("{s:s}", FIRST_ADMIN, "");
    const char *entry = NULL;
    json_t *token = NULL;
    json_object_foreach(entries, entry, token)
    {
        if (name_in(entry) != NULL) {
            json_object_set(times, name_in(entry), json_object_get(token, "added"));
        }
    }
    return times;
}

json_t *named_tokens_list(json_t *entries)
{
    json_t *tokens = json_array();
    const char *entry = NULL;
    json_t *token = NULL;
    json_object_foreach(entries, entry, token)
    {
        if (name_in(entry) != NULL) {
            json_array_append_new(tokens, json_pack("{s:s,s:s,s:s,s:s}", "name", name_in(entry),
                                                    "role", field_text(token, "role"), "added",
                                                    field_text(token, "added"), "added_by",
                                                    field_text(token, "added_by")));
        }
    }
    return tokens;
}

/* Names are in lower case, so that two approvers' names differ by more than that. */
static bool check_name(const char *name, struct failure *failure)
{
    size_t length = strlen(name);
    if (strcmp(name, FIRST_ADMIN) == 0) {
        return failure_set(failure, "\"" FIRST_ADMIN "\" is the token in admin.token. To replace "
                                    "it, delete that file and restart holdfast");
    }
    return (length > 0 && length < CALLER_NAME_SIZE && strspn(name, NAME_CHARACTERS) == length &&
            name[0] != '-') ||
           failure_set(failure,
                       "a token's name has 1 to %d lower-case letters, digits, '.', '_', '-' and "
                       "'@', and does not start with '-'",
                       CALLER_NAME_SIZE - 1);
}

json_t *named_tokens_add(json_t *entries, struct command *command)
{
    const char *name = field_text(command->request, "name");
    const char *role = field_text(command->request, "role");
    if (!check_name(name, &command->failure)) {
        return command_fail(command, COMMAND_INVALID);
    }
    if (!role_parse(role, &(enum role){0})) {
        return command_refuse(command, COMMAND_INVALID,
                              "the role must be viewer, queues, approver or admin");
    }
    json_t *tokens = named_tokens_list(entries);
    size_t count = json_array_size(tokens);
    json_decref(tokens);
    char entry[sizeof ENTRY_PREFIX + CALLER_NAME_SIZE];
    (void)snprintf(entry, sizeof entry, ENTRY_PREFIX "%s", name);
    if (json_object_get(entries, entry) != NULL) {
        return command_refuse(command, COMMAND_CONFLICT,
                              "there is a token named %s already. To replace it, first run: "
                              "holdfast token revoke %s",
                              name, name);
    }
    if (count >= TOKENS_MAX) {
        return command_refuse(command, COMMAND_CONFLICT,
                              "there are %d tokens, which is the limit: revoke some", TOKENS_MAX);
    }
    char secret[sizeof SECRET_PREFIX + SECRET_HEX_SIZE] = SECRET_PREFIX;
    char hash[SHA256_HEX_SIZE];
    char now[CLOCK_TEXT_SIZE];
    random_hex(secret + strlen(SECRET_PREFIX), SECRET_HEX_SIZE);
    json_object_set_new(entries, entry,
                        json_pack("{s:s,s:s,s:s,s:s}", "sha256",
                                  sha256_hex(slice_of(secret), hash, sizeof hash), "role", role,
                                  "added", clock_format(clock_unix_ms(), now), "added_by",
                                  command->operator_name));
    return json_pack("{s:s,s:s,s:s}", "name", name, "role", role, "token", secret);
}

json_t *named_tokens_revoke(json_t *entries, struct command *command)
{
    const char *name = field_text(command->request, "name");
    if (!check_name(name, &command->failure)) {
        return command_fail(command, COMMAND_INVALID);
    }
    char *entry = mem_format(ENTRY_PREFIX "%s", name);
    bool existed = json_object_del(entries, entry) == 0;
    free(entry);
    return existed ? json_pack("{s:s}", "name", name)
                   : command_refuse(command, COMMAND_NOT_FOUND,
                                    "there is no token named %s: see holdfast token list", name);
}
