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

#define TERMINAL_ERASE "\x1b[K" /* to the end of the line */

/* A colour only repeats what the words say. */
enum tone {
    TONE_PLAIN,
    TONE_HEADING,
    TONE_GOOD,
    TONE_WARNING,
    TONE_BAD,
};

/* Whether a person reads `stream`, on a terminal that can move its cursor. */
bool terminal_is_screen(FILE *stream);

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

struct config_errors;

/* Prints a line for each error on standard error. */
void terminal_config_errors(const struct config_errors *errors);
