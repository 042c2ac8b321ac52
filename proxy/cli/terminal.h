/*
 * terminal: what commands print. Control characters, direction overrides and bytes that are not
 * UTF-8 come out as escapes, so that a user's text cannot move the cursor or forge a line.
 */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* One line on standard output. The newline is added; any other is escaped. */
PRINTF_LIKE(1) void terminal_line(const char *format, ...);
void terminal_blank_line(void);

/* One line on standard error, after "holdfast: ". */
PRINTF_LIKE(1) void terminal_error(const char *format, ...);

/* One line of JSON, in ASCII. */
void terminal_json(const json_t *value);

/* Aligned columns. `headings` are separated by tabs; one that starts with '>' aligns right. Cells
 * are added row by row. */
struct grid *grid_new(const char *headings);
PRINTF_LIKE(2) void grid_cell(struct grid *grid, const char *format, ...);

/* Prints the grid and frees it. A heading line with no text is left out. */
void grid_print(struct grid *grid);
