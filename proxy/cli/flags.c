#include "proxy/cli/flags.h"

#include <ctype.h>

#include "proxy/config/flatten.h"
#include "proxy/config/suggest.h"

static const struct subcommand_flag remote_flags[] = {
    {"admin", "HOST:PORT", .help = "holdfast's admin port. Without it, 127.0.0.1:17091."},
    {"state-dir", "DIR", .help = "holdfast's state folder, for the admin token."},
    {"config", "FILE", .help = "Takes those two from holdfast's configuration."},
    {"json", .help = "Prints JSON."},
    {0},
};

static const struct subcommand_flag configured_flags[] = {
    {"config", "FILE",
     .help = "A YAML file. Flags beat HOLDFAST_* variables, which beat the file."},
    {0},
};

static size_t count_flags(const struct subcommand_flag *flags)
{
    size_t count = 0;
    while (flags != NULL && flags[count].name != NULL) {
        count++;
    }
    return count;
}

static void add_flags(struct flag_list *list, const struct subcommand_flag *flags)
{
    for (size_t i = 0; flags != NULL && flags[i].name != NULL; i++) {
        list->items[list->count++] = (struct flag){.about = flags[i]};
    }
}

struct flag_list flags_of(const struct subcommand *command, struct arena *arena)
{
    bool is_configured = command->kind == SUBCOMMAND_CONFIGURED;
    const struct subcommand_flag *shared = is_configured                        ? configured_flags
                                           : command->kind == SUBCOMMAND_REMOTE ? remote_flags
                                                                                : NULL;
    struct flat_options settings =
        is_configured ? flat_options_of(&settings_options, arena) : (struct flat_options){0};
    struct flag_list list = {
        .items =
            arena_array(arena, count_flags(command->flags) + count_flags(shared) + settings.count,
                        sizeof *list.items)};
    add_flags(&list, command->flags);
    add_flags(&list, shared);
    for (size_t i = 0; i < settings.count; i++) {
        const struct slot *slot = &settings.slots[i];
        const char *name = slot_flag(slot, arena);
        if (name != NULL) {
            list.items[list.count++] = (struct flag){
                .about = {name, slot_form(slot, arena), .help = slot->row->help},
                .fallback = slot->row->fallback,
                .is_setting = true,
                .is_switch = slot->row->type == OPTION_BOOL,
            };
        }
    }
    return list;
}

static const struct flag *find_flag(const struct invocation *call, struct flag_list list,
                                    const char *typed)
{
    struct suggestion suggestion = {.typed = typed + strspn(typed, "-")};
    for (size_t i = 0; i < list.count; i++) {
        if (strncmp(typed, "--", 2) == 0 && strcmp(list.items[i].about.name, typed + 2) == 0) {
            return &list.items[i];
        }
        suggest_consider(&suggestion, list.items[i].about.name);
    }
    invocation_error(call, "unknown flag %s%s", typed, suggest_text(&suggestion, "--"));
    return NULL;
}

/* Returns how many words the flag took, or 0 after an error. `next` may be NULL. */
static size_t take_flag(struct invocation *call, struct flag_list list, const char *word,
                        const char *next)
{
    struct slice rest = slice_of(word);
    const char *typed = arena_string(&call->arena, slice_split(&rest, '='));
    const struct flag *flag = find_flag(call, list, typed);
    if (flag == NULL) {
        return 0;
    }
    const char *value = (const char *)rest.data;
    size_t taken = 1;
    if (flag->about.form == NULL && value != NULL) {
        invocation_error(call, "%s takes no value", typed);
        return 0;
    }
    if (flag->about.form == NULL) {
        value = "";
    } else if (value == NULL && next != NULL && strncmp(next, "--", 2) != 0) {
        value = next;
        taken++;
    } else if (value == NULL && flag->is_switch) {
        value = "true";
    } else if (value == NULL || value[0] == '\0') {
        invocation_error(call, "%s needs a value: %s", typed, flag->about.form);
        return 0;
    }
    if (!flag->about.repeats && invocation_flag(call, flag->about.name) != NULL) {
        invocation_error(call, "%s is given twice", typed);
        return 0;
    }
    call->flags[call->flag_count++] = (struct property){flag->about.name, value};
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
    struct flag_list list = flags_of(call->command, &call->arena);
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
    for (size_t i = 0; i < list.count; i++) {
        const struct subcommand_flag *flag = &list.items[i].about;
        if (flag->required && invocation_flag(call, flag->name) == NULL) {
            invocation_error(call, "--%s %s is required", flag->name, flag->form);
            return false;
        }
    }
    return true;
}
