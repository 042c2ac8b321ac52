/*
 * holdfast completion: completes a command line in bash, zsh and fish.
 *
 * Each shell's script only hands the line back to holdfast, which responds from its tables: a line
 * "WORD<tab>MEANING" for each way to go on, or ":files" or ":folders".
 */
#include <stdio.h>

#include "base/format.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/flags.h"

static const struct property scripts[] = {
    {"bash", "_holdfast() {\n"
             "    local word\n"
             "    COMPREPLY=()\n"
             "    while IFS=$'\\t' read -r word _; do\n"
             "        case $word in\n"
             "        :files) compopt -o default ;;\n"
             "        :folders) compopt -o dirnames ;;\n"
             "        *) COMPREPLY+=(\"$word\") ;;\n"
             "        esac\n"
             "    done < <(\"$1\" completion bash -- \"${COMP_WORDS[@]:1:COMP_CWORD-1}\" \"$2\" "
             "2>/dev/null)\n"
             "}\n"
             "complete -F _holdfast holdfast\n"},
    {"zsh", "#compdef holdfast\n"
            "_holdfast() {\n"
            "    local -a lines\n"
            "    lines=(${(f)\"$($words[1] completion zsh -- \"${(@)words[2,CURRENT]}\" "
            "2>/dev/null)\"})\n"
            "    case $lines[1] in\n"
            "    :files) compset -P '-*='; _files ;;\n"
            "    :folders) compset -P '-*='; _files -/ ;;\n"
            "    *) lines=(${lines/$'\\t'/:}); _describe holdfast lines ;;\n"
            "    esac\n"
            "}\n"
            "if [[ $funcstack[1] == _holdfast ]]; then\n"
            "    _holdfast\n"
            "else\n"
            "    compdef _holdfast holdfast\n"
            "fi\n"},
    {"fish", "function __holdfast_complete\n"
             "    set -l words (commandline -opc)\n"
             "    set -l typed (commandline -ct)\n"
             "    set -l lines ($words[1] completion fish -- $words[2..] \"$typed\" 2>/dev/null)\n"
             "    switch \"$lines\"\n"
             "        case :files\n"
             "            __fish_complete_path \"$typed\"\n"
             "        case :folders\n"
             "            __fish_complete_directories \"$typed\"\n"
             "        case '*'\n"
             "            string join \\n -- $lines\n"
             "    end\n"
             "end\n"
             "complete -c holdfast -f -a '(__holdfast_complete)'\n"},
};

/* Only the meaning's first sentence fits beside the word. */
static void offer(const char *typed, const char *word, const char *meaning)
{
    if (slice_starts_with(slice_of(word), slice_of(typed))) {
        const char *end = strstr(meaning, ". ");
        size_t length = end != NULL ? (size_t)(end - meaning) + 1 : strlen(meaning);
        printf("%s\t%.*s\n", word, (int)length, meaning);
    }
}

/* `before` is "", or a first word and a space. */
static void offer_commands(const char *before, const char *typed, struct arena *arena)
{
    const char *last = "";
    const struct subcommand *command = NULL;
    for (size_t i = 0; (command = subcommand_at(i)) != NULL; i++) {
        if (!slice_starts_with(slice_of(command->name), slice_of(before))) {
            continue;
        }
        struct slice rest = slice_of(command->name + strlen(before));
        const char *word = arena_string(arena, slice_split(&rest, ' '));
        if (strcmp(word, last) != 0) {
            offer(typed, word,
                  rest.data == NULL ? command->summary
                                    : arena_format(arena, "The %s commands", word));
        }
        last = word;
    }
}

/* `start` is what stands before the value in the same word: "", or such as "--log-level=". */
static void offer_values(const char *form, const char *start, const char *typed,
                         struct arena *arena)
{
    if (strcmp(form, "FILE") == 0 || strcmp(form, "DIR") == 0) {
        printf(":%s\n", form[0] == 'F' ? "files" : "folders");
        return;
    }
    for (struct slice rest = slice_of(form); strchr(form, '|') != NULL && rest.data != NULL;) {
        struct slice word = slice_trim(slice_split(&rest, '|'));
        if (word.size > 0 && (word.data[0] < 'A' || word.data[0] > 'Z')) {
            offer(typed, arena_format(arena, "%s%.*s", start, SLICE_ARGS(word)), "");
        }
    }
}

static void offer_for(const struct subcommand *command, const char *previous, const char *typed,
                      struct arena *arena)
{
    const struct subcommand_flag *flags = flags_of(command, arena);
    for (const struct subcommand_flag *flag = flags; flag->name != NULL; flag++) {
        const char *name = arena_format(arena, "--%s", flag->name);
        const char *start = arena_format(arena, "%s=", name);
        if (flag->form != NULL && slice_starts_with(slice_of(typed), slice_of(start))) {
            offer_values(flag->form, start, typed, arena);
            return;
        }
        if (flag->form != NULL && strcmp(previous, name) == 0 && typed[0] != '-') {
            offer_values(flag->form, "", typed, arena);
            return;
        }
    }
    if (typed[0] != '-' && command->arguments != NULL) {
        offer_values(command->arguments, "", typed, arena);
        return;
    }
    for (const struct subcommand_flag *flag = flags; flag->name != NULL; flag++) {
        offer(typed, arena_format(arena, "--%s", flag->name), flag->help);
    }
    offer(typed, "--help", "Describes the command.");
}

/* `words` come before the one being typed. */
static void complete(const char *const *words, size_t count, const char *typed, struct arena *arena)
{
    if (count > 0 && strcmp(words[0], "help") == 0) {
        words++;
        count--;
    }
    if (count == 0) {
        offer_commands("", typed, arena);
        offer(typed, "--help", "Lists the commands.");
        offer(typed, "--version", "Prints the version.");
        return;
    }
    count -= count > 1 && strcmp(words[count - 1], "=") == 0; /* bash makes it a word */
    const struct subcommand *command = subcommand_find(words[0], count > 1 ? words[1] : "");
    if (command != NULL) {
        offer_for(command, words[count - 1], typed, arena);
    } else if (count == 1) {
        offer_commands(arena_format(arena, "%s ", words[0]), typed, arena);
    }
}

enum exit_code completion_run(struct invocation *call)
{
    size_t count = call->argument_count;
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (strcmp(call->arguments[0], scripts[i].name) != 0) {
            continue;
        }
        if (count == 1) {
            fputs(scripts[i].value, stdout);
        } else {
            complete(call->arguments + 1, count - 2, call->arguments[count - 1], &call->arena);
        }
        return EXIT_OK;
    }
    return invocation_error(call, "SHELL is bash, zsh or fish, not \"%s\"", call->arguments[0]);
}
