/*
 * terminal: what commands print. Control characters, direction overrides and bytes that are not
 * UTF-8 come out as escapes, so that a user's text cannot move the cursor or forge a line.
 *
 * Colour is used only on a terminal, and not when NO_COLOR is set or TERM is "dumb".
 */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"

/* A colour only repeats what the words say. */
enum tone {
    TONE_PLAIN,
    TONE_HEADING,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
};

/* One line on standard output. The newline is added; any other is escaped. */
PRINTF_LIKE(1) void terminal_line(const char *format, ...);
PRINTF_LIKE(2) void terminal_toned_line(enum tone tone, const char *format, ...);
void terminal_blank_line(void);

/* One line on standard error, after "holdfast: ". */
PRINTF_LIKE(1) void terminal_error(const char *format, ...);

/* One line of JSON, in ASCII. */
void terminal_json(const json_t *value);

/* Aligned columns. `headings` are separated by tabs; one that starts with '>' aligns right. Cells
 * are added row by row. */
struct grid *grid_new(const char *headings);
PRINTF_LIKE(2) void grid_cell(struct grid *grid, const char *format, ...);

/* Colours the cell that was added last. */
void grid_tone(struct grid *grid, enum tone tone);

/* Prints the grid and frees it. A heading line with no text is left out. */
void grid_print(struct grid *grid);

/* A bar such as "restoring [#####...............] 25/100", on standard error if that is a terminal.
 * A line may be printed at any time: it takes the bar's place until the next call. */
void progress_show(const char *label, uint64_t done, uint64_t total);

/* For work whose size is not known: a mark that moves, and the seconds so far. */
void progress_show_waiting(const char *label, uint64_t elapsed_ms);

/* Removes the bar. */
void progress_end(void);

struct config_errors;

/* Prints a line for each error on standard error, and empties the list. */
void terminal_config_errors(struct config_errors *errors);
