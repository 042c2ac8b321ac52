/* main: finds the command that the first words name, and runs it. */
#include <signal.h>
#include <stdio.h>

#include "base/format.h"
#include "proxy/cli/flags.h"
#include "proxy/cli/terminal.h"
#include "proxy/config/suggest.h"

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

/* For words that name no command: lists those that might follow, or says what is wrong. */
static enum exit_code explain(const char *first, const char *second, bool wants_help,
                              struct arena *arena)
{
    const char *family = ""; /* such as "queue ", when the first word starts two-word names */
    struct suggestion for_first = {.typed = first};
    struct suggestion for_second = {.typed = second};
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        struct slice tail = slice_of(command->name);
        const char *head = arena_string(arena, slice_split(&tail, ' '));
        suggest_consider(&for_first, head);
        if (strcmp(head, first) == 0) {
            family = arena_format(arena, "%s ", first);
            suggest_consider(&for_second, (const char *)tail.data);
        }
    }
    struct suggestion *wrong = family[0] != '\0' ? &for_second : &for_first;
    if (wrong->typed[0] == '\0' || is_help(wrong->typed)) {
        help_overview(family, wants_help ? stdout : stderr);
        return wants_help ? EXIT_OK : EXIT_USAGE;
    }
    if (wrong->typed[0] == '-') {
        terminal_error("a command must come before %s", wrong->typed);
    } else {
        terminal_error("unknown command \"%s%s\"%s", family, wrong->typed,
                       suggest_text(wrong, family));
    }
    terminal_error("see holdfast %s--help", family);
    return EXIT_USAGE;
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
    const char *first = count > 0 ? words[0] : "";
    const char *second = count > 1 ? words[1] : "";
    call->command = subcommand_find(first, second);
    if (call->command == NULL) {
        return explain(first, second, wants_help, &call->arena);
    }
    if (wants_help) {
        help_command(call->command, stdout, &call->arena);
        return EXIT_OK;
    }
    size_t taken = strchr(call->command->name, ' ') != NULL ? 2 : 1;
    return flags_parse(call, words + taken, count - taken) ? call->command->run(call) : EXIT_USAGE;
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
