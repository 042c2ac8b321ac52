/* Prints the man page: its template, with each @PART@ line written from the tables. */
#include <stdio.h>
#include <time.h>

#include "base/file.h"
#include "base/format.h"
#include "proxy/cli/flags.h"
#include "proxy/config/flatten.h"

enum {
    TEMPLATE_BYTES_MAX = 1024 * 1024
};

/* One line of text, with nothing in it that roff would act on or typeset as another character. */
static void add_text(const char *font, struct slice text)
{
    printf("\\&%s", font);
    for (size_t i = 0; i < text.size; i++) {
        switch (text.data[i]) {
        case '\\':
            printf("\\e");
            break;
        case '-':
            printf("\\-");
            break;
        case '\'':
            printf("\\(aq");
            break;
        case '~':
            printf("\\(ti");
            break;
        default:
            putchar(text.data[i]);
        }
    }
    printf("%s\n", font[0] != '\0' ? "\\fR" : "");
}

static void add_entry(const char *term, const char *meaning)
{
    printf(".TP\n");
    add_text("\\fB", slice_of(term));
    add_text("", slice_of(meaning));
}

static void add_flag(const struct subcommand_flag *flag, struct arena *arena)
{
    add_entry(arena_format(arena, "--%s%s%s", flag->name, flag->form != NULL ? " " : "",
                           flag->form != NULL ? flag->form : ""),
              flag->help);
}

static void add_shared_flags(enum subcommand_kind kind, struct arena *arena)
{
    const struct subcommand_flag *flags = flags_of(&(struct subcommand){.kind = kind}, arena);
    for (size_t i = 0; flags[i].name != NULL && flags[i].setting == NULL; i++) {
        add_flag(&flags[i], arena);
    }
}

static void add_command(const struct subcommand *command, struct arena *arena)
{
    printf(".SS %s\n", command->name);
    add_text("\\fB", slice_of(help_usage(command, arena)));
    printf(".PP\n");
    add_text("", slice_of(arena_format(arena, "%s.", command->summary)));
    if (command->details != NULL) {
        add_text("", slice_of(command->details));
    }
    for (const struct subcommand_flag *flag = command->flags; flag != NULL && flag->name != NULL;
         flag++) {
        add_flag(flag, arena);
    }
    printf(".PP\n.EX\n");
    for (struct slice rest = slice_of(command->examples); rest.size > 0;) {
        add_text("", slice_split(&rest, '\n'));
    }
    printf(".EE\n");
}

static void add_settings(const struct option_table *table, const char *prefix, struct arena *arena)
{
    struct flat_options flat_options = flat_options_of(table, arena);
    for (size_t i = 0; i < flat_options.count; i++) {
        const struct slot *slot = &flat_options.slots[i];
        const struct option *row = slot->row;
        const char *name = arena_format(arena, "%s%s", prefix, slot->name);
        add_entry(arena_format(arena, "%s: %s", name, slot_form(slot, arena)), row->help);
        if (row->flag != NULL) {
            add_text("", slice_of(arena_format(arena, "Its flag is --%s.", row->flag)));
        }
        if (row->needs_restart) {
            printf("A change needs a restart.\n");
        }
        if (row->fallback != NULL) {
            add_text("", slice_of(arena_format(arena, "Default: %s", row->fallback)));
        }
        if (row->type == OPTION_LIST) {
            add_settings(row->table, arena_format(arena, "%s[].", name), arena);
        }
    }
}

/* Builds that must be reproducible give the date. */
static void add_title(void)
{
    int64_t given = 0;
    time_t now = slice_to_int64(slice_of(getenv("SOURCE_DATE_EPOCH")), &given) ? given : time(NULL);
    char date[sizeof "2000-01-01"] = "";
    (void)strftime(date, sizeof date, "%Y-%m-%d", gmtime_r(&now, &(struct tm){0}));
    printf(".TH HOLDFAST 1 %s \"holdfast %s\"\n.nh\n.ad l\n", date, HOLDFAST_VERSION);
}

int main(int argc, char **argv)
{
    struct buffer template = {0};
    struct arena arena = {0};
    struct failure failure = {"usage: holdfast_manual TEMPLATE"};
    if (argc != 2 || !file_read(argv[1], TEMPLATE_BYTES_MAX, &template, &failure)) {
        fprintf(stderr, "%s\n", failure.cause);
        return EXIT_FAILURE;
    }
    add_title();
    for (struct slice rest = buffer_slice(&template); rest.size > 0;) {
        struct slice line = slice_split(&rest, '\n');
        if (slice_is(line, "@CONFIGURED_FLAGS@")) {
            add_shared_flags(SUBCOMMAND_CONFIGURED, &arena);
        } else if (slice_is(line, "@REMOTE_FLAGS@")) {
            add_shared_flags(SUBCOMMAND_REMOTE, &arena);
        } else if (slice_is(line, "@COMMANDS@")) {
            for (size_t i = 0; subcommand_at(i) != NULL; i++) {
                add_command(subcommand_at(i), &arena);
            }
        } else if (slice_is(line, "@SETTINGS@")) {
            add_settings(&settings_options, "", &arena);
        } else {
            printf("%.*s\n", SLICE_ARGS(line));
        }
    }
    arena_fini(&arena);
    buffer_fini(&template);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
