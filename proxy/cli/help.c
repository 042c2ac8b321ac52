#include "proxy/cli/help.h"

#include "base/format.h"
#include "proxy/cli/flags.h"

enum {
    LINE_WIDTH = 96,
    NAME_WIDTH = 18,
    FLAG_WIDTH = 32,
};

/* Carries on from `column`, and starts each further line at `indent`. */
static void wrap(struct buffer *out, const char *text, size_t column, size_t indent)
{
    bool is_first = true;
    for (struct slice rest = slice_of(text); rest.data != NULL; is_first = false) {
        struct slice word = slice_split(&rest, ' ');
        if (column + 1 + word.size > LINE_WIDTH ||
            (is_first && column > 0 && column + 2 > indent)) {
            buffer_format(out, "\n");
            column = 0;
        }
        size_t gap = column < indent ? indent - column : column > 0;
        buffer_format(out, "%*s%.*s", (int)gap, "", SLICE_ARGS(word));
        column += gap + word.size;
    }
    buffer_format(out, "\n");
}

static void add_examples(struct buffer *out, const char *examples)
{
    buffer_format(out, "\nExamples:\n");
    for (struct slice rest = slice_of(examples); rest.size > 0;) {
        struct slice line = slice_split(&rest, '\n');
        buffer_format(out, "  %.*s\n", SLICE_ARGS(line));
    }
}

void help_overview(const char *prefix, struct buffer *out)
{
    if (prefix[0] == '\0') {
        buffer_format(out, "holdfast stands between Kafka's clients and its brokers. It refuses "
                           "changes that would lose\ndata, and serves work queues over ordinary "
                           "topics.\n\n");
    }
    buffer_format(out, "Usage: holdfast %sCOMMAND [flags]\n\nCommands:\n", prefix);
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        if (slice_starts_with(slice_of(command->name), slice_of(prefix))) {
            buffer_format(out, "  %s", command->name);
            wrap(out, command->summary, 2 + strlen(command->name), NAME_WIDTH);
        }
    }
    if (prefix[0] == '\0') {
        add_examples(out, "holdfast serve --upstream kafka:9092\n"
                          "holdfast status\n"
                          "holdfast serve --help\n"
                          "holdfast --version");
        buffer_format(out, "\nExit codes: 0 done, 1 failed or refused, 2 a mistake in the command "
                           "or the configuration,\n3 no running holdfast answered.\n");
    }
}

void help_usage(const struct subcommand *command, struct buffer *out)
{
    buffer_format(out, "holdfast %s", command->name);
    if (command->arguments != NULL) {
        buffer_format(out, " %s", command->arguments);
    }
    for (const struct subcommand_flag *flag = command->flags; flag != NULL && flag->name != NULL;
         flag++) {
        if (flag->required) {
            buffer_format(out, " --%s %s", flag->name, flag->form);
        }
    }
    bool has_flags = command->kind != SUBCOMMAND_ALONE || command->flags != NULL;
    buffer_format(out, "%s", has_flags ? " [flags]" : "");
}

static void add_flag(struct buffer *out, const struct flag *flag, struct arena *arena)
{
    size_t start = out->size;
    buffer_format(out, "  --%s", flag->about.name);
    if (flag->is_switch) {
        buffer_format(out, "[=false]");
    } else if (flag->about.form != NULL) {
        buffer_format(out, " %s", flag->about.form);
    }
    const char *help = flag->fallback != NULL
                           ? arena_format(arena, "%s Default: %s", flag->about.help, flag->fallback)
                           : flag->about.help;
    wrap(out, help, out->size - start, FLAG_WIDTH);
}

void help_command(const struct subcommand *command, struct buffer *out)
{
    struct arena arena = {0};
    buffer_format(out, "Usage: ");
    help_usage(command, out);
    buffer_format(out, "\n\n");
    wrap(out,
         arena_format(&arena, "%s.%s%s", command->summary, command->details != NULL ? " " : "",
                      command->details != NULL ? command->details : ""),
         0, 0);
    add_examples(out, command->examples);

    struct flag_list flags = flags_of(command, &arena);
    buffer_format(out, "%s", flags.count > 0 ? "\nFlags:\n" : "");
    for (size_t i = 0; i < flags.count; i++) {
        if (i > 0 && flags.items[i].is_setting && !flags.items[i - 1].is_setting) {
            if (strcmp(command->name, "serve") != 0) {
                buffer_format(out,
                              "\nIt also takes the settings that holdfast serve --help lists.\n");
                break;
            }
            buffer_format(out, "\nSettings:\n");
        }
        add_flag(out, &flags.items[i], &arena);
    }
    arena_fini(&arena);
}
