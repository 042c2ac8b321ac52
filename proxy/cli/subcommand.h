/*
 * subcommand: describes a sub-command, so that parsing, --help and docs/commands.md come from a
 * table.
 *
 * A file of commands exports a subcommand_set, which is listed in commands.c. `run` is called once
 * the arguments have been counted and the flags checked. It prints with terminal.h, and reaches a
 * running holdfast with admin_client.h.
 */
#pragma once

#include "proxy/config/load.h"

enum exit_code {
    EXIT_OK = 0,
    EXIT_FAILED = 1,      /* refused, or a check did not pass */
    EXIT_USAGE = 2,       /* in the command line or the configuration */
    EXIT_UNREACHABLE = 3, /* no running holdfast answered */
};

enum subcommand_kind {
    SUBCOMMAND_REMOTE,     /* also takes --admin, --state-dir, --config and --json */
    SUBCOMMAND_CONFIGURED, /* also takes --config, and a flag for each setting */
    SUBCOMMAND_ALONE,      /* takes only its own flags */
};

struct subcommand_flag {
    const char *name; /* without its dashes */
    const char *form; /* such as "TEXT"; NULL for a flag that takes no value */
    const char *help;
    bool required;
    bool repeats;
    const struct option *setting; /* for the flag of a setting */
};

#define SUBCOMMAND_FLAGS(...) ((const struct subcommand_flag[]){__VA_ARGS__, {0}})

/* One run of a command. */
struct invocation {
    const struct subcommand *command;
    const char **arguments; /* the words that are not flags, after the command's name */
    size_t argument_count;
    struct property *flags; /* in the order given; read them with invocation_flag */
    size_t flag_count;
    enum exit_code failure; /* why the last call in admin_client.h failed */
    struct arena arena;     /* freed when `run` has returned */
};

struct subcommand {
    const char *name;      /* one word or two, such as "queue pause" */
    const char *arguments; /* such as "GROUP [TOPIC]", from which they are counted; or NULL */
    enum subcommand_kind kind;
    const char *summary;                 /* a few words, with no full stop */
    const char *details;                 /* whole sentences, wrapped when printed; or NULL */
    const struct subcommand_flag *flags; /* from SUBCOMMAND_FLAGS; or NULL */
    const char *examples;                /* whole command lines, separated by newlines */
    enum exit_code (*run)(struct invocation *call);
    int timeout_s; /* of a request to the admin port, if it needs more than the usual */
};

struct subcommand_set {
    const struct subcommand *commands;
    size_t count;
};

/* The commands of all sets, in the order of --help; NULL past the last. */
const struct subcommand *subcommand_at(size_t index);

/* The command that a line with these first words names, or NULL. */
const struct subcommand *subcommand_find(const char *first, const char *second);

/* A flag's value, "" for one that takes none, or NULL when it was not given. */
const char *invocation_flag(const struct invocation *call, const char *name);

/* The same for a flag that repeats: NULL past its last value. */
const char *invocation_flag_at(const struct invocation *call, const char *name, size_t index);

/* These leave the value alone when the flag was not given. On false they have printed the error:
 * return EXIT_USAGE. */
MUST_USE bool invocation_duration(const struct invocation *call, const char *name, uint64_t *ms);
MUST_USE bool invocation_number(const struct invocation *call, const char *name, uint64_t *number);

/* The same for a Unix time, which may be given as a duration before now. */
MUST_USE bool invocation_time(const struct invocation *call, const char *name, int64_t *unix_ms);

/* Prints an error in the command line and where to find help. Returns EXIT_USAGE. */
PRINTF_LIKE(2)
enum exit_code invocation_error(const struct invocation *call, const char *format, ...);

/* The flags, and the file that --config or HOLDFAST_CONFIG names. */
struct config_input invocation_config(const struct invocation *call);

/* Loads that configuration, or for a remote command only where holdfast is found. On NULL it has
 * printed the errors: return EXIT_USAGE. */
MUST_USE const struct settings *invocation_load_config(const struct invocation *call);
