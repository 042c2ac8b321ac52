/* Keeps the reference pages and the annotated configuration in step with the tables. With
 * UPDATE_DOCS set, it rewrites the pages. */
#include <stdio.h>

#include "base/file.h"
#include "base/format.h"
#include "proxy/cli/flags.h"
#include "proxy/config/value.h"
#include "tests/proxy/cli/loading.h"
#include "tests/support/unit.h"

static struct buffer read_file(const char *path)
{
    struct buffer text = {0};
    struct failure failure;
    if (!file_read(path, SIZE_MAX, &text, &failure)) {
        fail_msg("%s", failure.cause);
    }
    return text;
}

/* Everything after the page's last comment is written from the tables. */
static void assert_page_ends_with(const char *path, struct buffer *reference)
{
    struct buffer page = read_file(path);
    const char *start = buffer_string(&page);
    const char *mark = strstr(start, "-->\n");
    assert_non_null(mark);
    const char *written = mark + strlen("-->\n");
    if (getenv("UPDATE_DOCS") != NULL) {
        FILE *file = fopen(path, "w");
        assert_non_null(file);
        fprintf(file, "%.*s%s", (int)(written - start), start, buffer_string(reference));
        assert_int_equal(fclose(file), 0);
    } else if (strcmp(written, buffer_string(reference)) != 0) {
        fail_msg("%s is out of date; run UPDATE_DOCS=1 build-sanitize/tests/reference_test", path);
    }
    buffer_fini(&page);
    buffer_fini(reference);
}

/* Text for a table's cell. Outside backquotes, it must not turn into emphasis or a tag. */
static void add_cell(struct buffer *out, const char *text)
{
    bool is_code = false;
    buffer_append_byte(out, ' ');
    for (; *text != '\0'; text++) {
        is_code ^= *text == '`';
        buffer_format(out, *text == '|' || (!is_code && strchr("*<", *text)) ? "\\%c" : "%c",
                      *text);
    }
    buffer_format(out, " |");
}

static void add_settings(struct buffer *out, const struct option_table *table, bool inherits,
                         struct arena *arena)
{
    struct flat_options flat_options = flat_options_of(table, arena);
    buffer_format(out, "\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n");
    for (size_t i = 0; i < flat_options.count; i++) {
        const struct option *row = flat_options.slots[i].row;
        assert_non_null(row->help);
        assert_int_equal(flat_options_find(&flat_options, flat_options.slots[i].name), i);
        if (inherits && row->fallback != NULL) {
            continue;
        }
        buffer_format(out, "| `%s`%s |", flat_options.slots[i].name,
                      row->needs_restart ? " †" : "");
        add_cell(out, slot_form(&flat_options.slots[i], arena));
        add_cell(out, row->required           ? "required"
                      : row->fallback != NULL ? arena_format(arena, "`%s`", row->fallback)
                                              : "");
        add_cell(out, row->help);
        buffer_format(out, "\n");
    }
    for (size_t i = 0; i < flat_options.count; i++) {
        const struct option *row = flat_options.slots[i].row;
        if (row->type == OPTION_LIST) {
            buffer_format(out, "\n### An item of `%s`\n%s", flat_options.slots[i].name,
                          row->inherits ? "\nIt also takes each key of its defaults, above.\n"
                                        : "");
            add_settings(out, row->table, row->inherits, arena);
        }
    }
}

static void the_configuration_page_is_current(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct buffer text = {0};
    add_settings(&text, &settings_options, false, &arena);
    assert_page_ends_with("docs/configuration.md", &text);
    arena_fini(&arena);
}

static void add_command(struct buffer *out, const struct subcommand *command, struct arena *arena)
{
    buffer_format(out, "\n### %s\n\n`%s", command->name, help_usage(command, arena));
    buffer_format(out, "`\n\n%s.%s%s\n\n```sh\n%s\n```\n", command->summary,
                  command->details != NULL ? " " : "",
                  command->details != NULL ? command->details : "", command->examples);
    for (const struct subcommand_flag *flag = command->flags; flag != NULL && flag->name != NULL;
         flag++) {
        buffer_format(out, flag == command->flags ? "\n| Flag | Meaning |\n|---|---|\n|" : "|");
        add_cell(out, arena_format(arena, "`--%s%s%s`", flag->name, flag->form != NULL ? " " : "",
                                   flag->form != NULL ? flag->form : ""));
        add_cell(out, flag->help);
        buffer_format(out, "\n");
    }
}

static void assert_flags_differ(const struct subcommand *command, struct arena *arena)
{
    const struct subcommand_flag *flags = flags_of(command, arena);
    for (size_t i = 0; flags[i].name != NULL; i++) {
        for (size_t j = 0; j < i; j++) {
            assert_string_not_equal(flags[i].name, flags[j].name);
        }
    }
}

static void the_commands_page_is_current(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct buffer text = {0};
    for (size_t i = 0; subcommand_at(i) != NULL; i++) {
        assert_flags_differ(subcommand_at(i), &arena);
        add_command(&text, subcommand_at(i), &arena);
    }
    assert_page_ends_with("docs/commands.md", &text);
    arena_fini(&arena);
}

static void read_well(struct loading *l, struct slice text)
{
    if (!loading_read(l, text)) {
        fail_msg("%s", buffer_string(&l->errors));
    }
}

static void the_annotated_file_shows_the_defaults(void **state)
{
    (void)state;
    struct buffer text = read_file("conf/holdfast.yaml");
    struct loading annotated = {0};
    struct loading bare = {0};
    read_well(&annotated, buffer_slice(&text));
    read_well(&bare, slice_of("upstream.bootstrap: kafka-1:9092,kafka-2:9092"));

    struct flat_options flat_options = flat_options_of(&settings_options, &bare.settings->arena);
    for (size_t i = 0; i < flat_options.count; i++) {
        const struct slot *slot = &flat_options.slots[i];
        if (!value_equal(slot->row, (const char *)annotated.settings + slot->base,
                         (const char *)bare.settings + slot->base)) {
            fail_msg("conf/holdfast.yaml does not have the default for %s", slot->name);
        }
    }
    loading_fini(&annotated);
    loading_fini(&bare);
    buffer_fini(&text);
}

/* A commented line is an example, not prose, when it is indented or starts with a key. */
static bool is_example(struct slice comment)
{
    struct slice word = slice_split(&comment, ' ');
    return word.size == 0 || slice_ends_with(word, slice_of(":"));
}

static void the_annotated_files_examples_are_valid(void **state)
{
    (void)state;
    struct buffer file = read_file("conf/holdfast.yaml");
    struct buffer text = {0};
    for (struct slice rest = slice_of(strstr(buffer_string(&file), "\n\n")); rest.data != NULL;) {
        struct slice line = slice_split(&rest, '\n');
        struct slice comment = line;
        struct slice before = slice_split(&comment, '#');
        if (comment.size > 1 && is_example(slice_skip(comment, 1))) {
            buffer_append(&text, before);
            line = slice_skip(comment, 1);
        }
        buffer_format(&text, "%.*s\n", SLICE_ARGS(line));
    }
    struct loading l = {0};
    read_well(&l, buffer_slice(&text));
    assert_true(l.settings->policy.rule_count > 0 && l.settings->queues.rule_count > 0);
    assert_non_null(l.settings->tls.sni);
    loading_fini(&l);
    buffer_fini(&text);
    buffer_fini(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_configuration_page_is_current),
        cmocka_unit_test(the_commands_page_is_current),
        cmocka_unit_test(the_annotated_file_shows_the_defaults),
        cmocka_unit_test(the_annotated_files_examples_are_valid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
