/* main: finds the command that the first words name, and runs it. */
#include <signal.h>
#include <stdio.h>

#include "base/format.h"
#include "proxy/cli/flags.h"
#include "proxy/cli/help.h"
#include "proxy/cli/terminal.h"
#include "proxy/config/suggest.h"

/* What the first words of a command line name. */
struct command_match {
    const struct subcommand *command;
    size_t word_count;
    const char *family; /* such as "queue ", when the first word starts two-word names; else "" */
    struct suggestion suggestion;
};

static bool is_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool asks_for_help(char *const *words, size_t count)
{
    for (size_t i = 0; i < count && strcmp(words[i], "--") != 0; i++) {
        if (is_help(words[i])) {
            return true;
        }
    }
    return false;
}

static struct command_match choose(const char *first, const char *second, struct arena *arena)
{
    const char *family = arena_format(arena, "%s ", first);
    struct command_match choice = {.family = ""};
    struct suggestion for_first = {.typed = first};
    struct suggestion for_second = {.typed = second};
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        struct slice tail = slice_of(command->name);
        const char *head = arena_string(arena, slice_split(&tail, ' '));
        suggest_consider(&for_first, head);
        if (strcmp(head, first) != 0) {
            continue;
        }
        if (tail.data == NULL || slice_is(tail, second)) {
            return (struct command_match){.command = command,
                                          .word_count = tail.data == NULL ? 1 : 2};
        }
        choice.family = family;
        suggest_consider(&for_second, (const char *)tail.data);
    }
    choice.suggestion = choice.family[0] != '\0' ? for_second : for_first;
    return choice;
}

static enum exit_code show_help(const struct command_match *choice, enum exit_code code)
{
    struct buffer text = {0};
    if (choice->command != NULL) {
        help_command(choice->command, &text);
    } else {
        help_overview(choice->family, &text);
    }
    fputs(buffer_string(&text), code == EXIT_OK ? stdout : stderr);
    buffer_fini(&text);
    return code;
}

static enum exit_code run(struct invocation *call, char *const *words, size_t count)
{
    if (count > 0 && (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0)) {
        terminal_line("holdfast %s", HOLDFAST_VERSION);
        return EXIT_OK;
    }
    bool wants_help = asks_for_help(words, count);
    if (count > 0 && (strcmp(words[0], "help") == 0 || is_help(words[0]))) {
        wants_help = true;
        words++;
        count--;
    }
    struct command_match choice =
        choose(count > 0 ? words[0] : "", count > 1 ? words[1] : "", &call->arena);
    if (choice.command != NULL) {
        call->command = choice.command;
        if (wants_help) {
            return show_help(&choice, EXIT_OK);
        }
        return flags_parse(call, words + choice.word_count, count - choice.word_count)
                   ? choice.command->run(call)
                   : EXIT_USAGE;
    }

    const char *typed = choice.suggestion.typed;
    if (typed[0] == '\0' || is_help(typed)) {
        return show_help(&choice, wants_help ? EXIT_OK : EXIT_USAGE);
    }
    if (typed[0] == '-') {
        terminal_error("a command must come before %s", typed);
    } else {
        terminal_error("unknown command \"%s%s\"%s", choice.family, typed,
                       suggest_text(&choice.suggestion, choice.family));
    }
    terminal_error("see holdfast %s--help", choice.family);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* OpenSSL and libevent write to sockets without MSG_NOSIGNAL. */
    signal(SIGPIPE, SIG_IGN);
    struct invocation call = {0};
    enum exit_code code = run(&call, argv + 1, argc > 0 ? (size_t)argc - 1 : 0);
    arena_fini(&call.arena);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        terminal_error("the output is incomplete: it could not be written");
        return EXIT_FAILED;
    }
    return (int)code;
}
