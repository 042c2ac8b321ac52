/* help: what --help prints. */
#include "base/format.h"
#include "proxy/cli/flags.h"
#include "proxy/config/option.h"

enum {
    LINE_WIDTH = 96,
    NAME_WIDTH = 18,
    FLAG_WIDTH = 32,
};

/* Carries on from `column`, and starts each further line at `indent`. */
static void wrap(FILE *out, const char *text, size_t column, size_t indent)
{
    bool is_first = true;
    for (struct slice rest = slice_of(text); rest.data != NULL; is_first = false) {
        struct slice word = slice_split(&rest, ' ');
        if (column + 1 + word.size > LINE_WIDTH ||
            (is_first && column > 0 && column + 2 > indent)) {
            fprintf(out, "\n");
            column = 0;
        }
        size_t gap = column < indent ? indent - column : column > 0;
        fprintf(out, "%*s%.*s", (int)gap, "", SLICE_ARGS(word));
        column += gap + word.size;
    }
    fprintf(out, "\n");
}

static void add_examples(FILE *out, const char *examples)
{
    fprintf(out, "\nExamples:\n");
    for (struct slice rest = slice_of(examples); rest.size > 0;) {
        struct slice line = slice_split(&rest, '\n');
        fprintf(out, "  %.*s\n", SLICE_ARGS(line));
    }
}

void help_overview(const char *prefix, FILE *out)
{
    if (prefix[0] == '\0') {
        fprintf(out, "holdfast stands between Kafka's clients and its brokers. It refuses "
                     "changes that would lose\ndata, and serves work queues over ordinary "
                     "topics.\n\n");
    }
    fprintf(out, "Usage: holdfast %sCOMMAND [flags]\n\nCommands:\n", prefix);
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        if (slice_starts_with(slice_of(command->name), slice_of(prefix))) {
            fprintf(out, "  %s", command->name);
            wrap(out, command->summary, 2 + strlen(command->name), NAME_WIDTH);
        }
    }
    if (prefix[0] == '\0') {
        add_examples(out, "holdfast serve --upstream kafka:9092\n"
                          "holdfast status\n"
                          "holdfast serve --help\n"
                          "holdfast --version");
        fprintf(out, "\nExit codes: 0 done, 1 failed or refused, 2 a mistake in the command "
                     "or the configuration,\n3 no running holdfast answered.\n");
    }
}

const char *help_usage(const struct subcommand *command, struct arena *arena)
{
    const char *usage = arena_format(arena, "holdfast %s", command->name);
    if (command->arguments != NULL) {
        usage = arena_format(arena, "%s %s", usage, command->arguments);
    }
    for (const struct subcommand_flag *flag = flags_of(command, arena); flag->name != NULL;
         flag++) {
        if (flag->required) {
            usage = arena_format(arena, "%s --%s %s", usage, flag->name, flag->form);
        }
    }
    bool has_flags = command->kind != SUBCOMMAND_ALONE || command->flags != NULL;
    return has_flags ? arena_format(arena, "%s [flags]", usage) : usage;
}

static void add_flag(FILE *out, const struct subcommand_flag *flag, struct arena *arena)
{
    int column = fprintf(out, "  --%s", flag->name);
    if (flag->setting != NULL && flag->setting->type == OPTION_BOOL) {
        column += fprintf(out, "[=false]");
    } else if (flag->form != NULL) {
        column += fprintf(out, " %s", flag->form);
    }
    const char *fallback = flag->setting != NULL ? flag->setting->fallback : NULL;
    const char *help =
        fallback != NULL ? arena_format(arena, "%s Default: %s", flag->help, fallback) : flag->help;
    wrap(out, help, column > 0 ? (size_t)column : 0, FLAG_WIDTH);
}

void help_command(const struct subcommand *command, FILE *out, struct arena *arena)
{
    fprintf(out, "Usage: %s\n\n", help_usage(command, arena));
    wrap(out,
         arena_format(arena, "%s.%s%s", command->summary, command->details != NULL ? " " : "",
                      command->details != NULL ? command->details : ""),
         0, 0);
    add_examples(out, command->examples);

    const struct subcommand_flag *flags = flags_of(command, arena);
    fprintf(out, "%s", flags->name != NULL ? "\nFlags:\n" : "");
    for (size_t i = 0; flags[i].name != NULL; i++) {
        if (i > 0 && flags[i].setting != NULL && flags[i - 1].setting == NULL) {
            if (strcmp(command->name, "serve") != 0) {
                fprintf(out, "\nIt also takes the settings that holdfast serve --help lists.\n");
                break;
            }
            fprintf(out, "\nSettings:\n");
        }
        add_flag(out, &flags[i], arena);
    }
}
