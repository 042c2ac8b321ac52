#include "proxy/cli/flags.h"

#include <ctype.h>

#include "base/buffer.h"
#include "proxy/config/flatten.h"
#include "proxy/config/suggest.h"

static const struct subcommand_flag remote_flags[] = {
    {"admin", "HOST:PORT", .help = "holdfast's admin port. Without it, 127.0.0.1:17091."},
    {"state-dir", "DIR", .help = "holdfast's state folder, for the admin token."},
    {"admin-tls-ca", "FILE",
     .help = "Uses HTTPS, and trusts these authorities, or the system's for `probe`."},
    {"config", "FILE", .help = "Takes those three from holdfast's configuration."},
    {"json", .help = "Prints JSON."},
    {0},
};

static const struct subcommand_flag configured_flags[] = {
    {"config", "FILE",
     .help = "A YAML file. Flags beat HOLDFAST_* variables, which beat the file."},
    {0},
};

static void add_flags(struct buffer *list, const struct subcommand_flag *flags)
{
    for (; flags != NULL && flags->name != NULL; flags++) {
        buffer_append(list, (struct slice){(const uint8_t *)flags, sizeof *flags});
    }
}

const struct subcommand_flag *flags_of(const struct subcommand *command, struct arena *arena)
{
    struct buffer list = {0};
    add_flags(&list, command->flags);
    if (command->kind == SUBCOMMAND_REMOTE) {
        add_flags(&list, remote_flags);
    } else if (command->kind == SUBCOMMAND_CONFIGURED) {
        add_flags(&list, configured_flags);
        struct flat_options settings = flat_options_of(&settings_options, arena);
        for (size_t i = 0; i < settings.count; i++) {
            const struct slot *slot = &settings.slots[i];
            /* A list or a map has no flag, and so adds none. */
            add_flags(&list, SUBCOMMAND_FLAGS({slot->flag, slot_form(slot, arena), slot->row->help,
                                               .setting = slot->row}));
        }
    }
    void *flags = arena_array(arena, list.size + sizeof(struct subcommand_flag), 1);
    memcpy(flags, buffer_slice(&list).data, list.size);
    buffer_fini(&list);
    return flags;
}

static const struct subcommand_flag *
find_flag(const struct invocation *call, const struct subcommand_flag *flag, const char *typed)
{
    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    for (; flag->name != NULL; flag++) {
        if (strncmp(typed, "--", 2) == 0 && strcmp(flag->name, typed + 2) == 0) {
            return flag;
        }
        suggest_consider(&suggestion, flag->name);
    }
    invocation_error(call, "unknown flag %s%s", typed, suggest_text(&suggestion, "--"));
    return NULL;
}

/* Returns how many words the flag took, or 0 after an error. `next` may be NULL. */
static size_t take_flag(struct invocation *call, const struct subcommand_flag *list,
                        const char *word, const char *next)
{
    struct slice rest = slice_of(word);
    const char *typed = arena_string(&call->arena, slice_split(&rest, '='));
    const struct subcommand_flag *flag = find_flag(call, list, typed);
    if (flag == NULL) {
        return 0;
    }
    const char *value = (const char *)rest.data;
    size_t taken = 1;
    if (flag->form == NULL && value != NULL) {
        invocation_error(call, "%s takes no value", typed);
        return 0;
    }
    if (flag->form == NULL) {
        value = "";
    } else if (value == NULL && next != NULL && strncmp(next, "--", 2) != 0) {
        value = next;
        taken++;
    } else if (value == NULL && flag->setting != NULL && flag->setting->type == OPTION_BOOL) {
        value = "true";
    } else if (value == NULL || value[0] == '\0') {
        invocation_error(call, "%s needs a value: %s", typed, flag->form);
        return 0;
    }
    if (!flag->repeats && invocation_flag(call, flag->name) != NULL) {
        invocation_error(call, "%s is given twice", typed);
        return 0;
    }
    call->flags[call->flag_count++] = (struct property){flag->name, value};
    return taken;
}

static bool check_arguments(struct invocation *call)
{
    size_t least = 0;
    size_t most = 0;
    struct slice missing = SLICE_NULL;
    for (struct slice rest = slice_of(call->command->arguments); rest.data != NULL;) {
        struct slice word = slice_split(&rest, ' ');
        if (!slice_starts_with(word, slice_of("[")) && least++ == call->argument_count) {
            missing = word;
        }
        most = slice_contains(word, '.') || most == SIZE_MAX ? SIZE_MAX : most + 1;
    }
    if (call->argument_count < least) {
        invocation_error(call, "%.*s is missing", SLICE_ARGS(missing));
    } else if (call->argument_count > most) {
        invocation_error(call, "unexpected argument \"%s\"", call->arguments[most]);
    }
    return call->argument_count >= least && call->argument_count <= most;
}

bool flags_parse(struct invocation *call, char *const *words, size_t count)
{
    const struct subcommand_flag *list = flags_of(call->command, &call->arena);
    call->arguments = arena_array(&call->arena, count, sizeof *call->arguments);
    call->flags = arena_array(&call->arena, count, sizeof *call->flags);
    bool flags_ended = false;
    for (size_t i = 0, taken = 1; i < count; i += taken, taken = 1) {
        const char *word = words[i];
        if (flags_ended || word[0] != '-' || word[1] == '\0' || isdigit((unsigned char)word[1])) {
            call->arguments[call->argument_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if ((taken = take_flag(call, list, word, i + 1 < count ? words[i + 1] : NULL)) ==
                   0) {
            return false;
        }
    }
    if (!check_arguments(call)) {
        return false;
    }
    for (const struct subcommand_flag *flag = list; flag->name != NULL; flag++) {
        if (flag->required && invocation_flag(call, flag->name) == NULL) {
            invocation_error(call, "--%s %s is required", flag->name, flag->form);
            return false;
        }
    }
    return true;
}
