#include "proxy/cli/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <wchar.h>

#include "base/arena.h"
#include "base/utf8.h"
#include "proxy/config/errors.h"

#define TERMINAL_ERASE "\x1b[K" /* to the end of the line */

enum {
    BAR_WIDTH = 24,
    BAR_STEP_MS = 200,
    COLUMNS_MAX = 16,
    COLUMN_GAP = 2,
    PADDED_WIDTH_MAX = 64, /* one long cell must not widen every row */
};

struct cell {
    const char *text;
    size_t width;
    enum tone tone;
};

struct grid {
    struct arena arena;
    locale_t locale; /* for wcwidth; 0 on a system without C.UTF-8 */
    size_t column_count;
    bool aligns_right[COLUMNS_MAX];
    bool has_headings;
    struct cell *cells; /* the headings first */
    size_t cell_count;
};

/* Besides controls: spaces that pass for the ordinary one, marks with no width, and those that
 * change the direction of text. */
static bool is_deceptive(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0xa0) || c == 0xad || c == 0x61c ||
           (c >= 0x2000 && c <= 0x200f) || (c >= 0x2028 && c <= 0x202f) ||
           (c >= 0x205f && c <= 0x206f) || c == 0xfeff;
}

static void append_escaped(struct buffer *out, struct slice text)
{
    while (text.size > 0) {
        uint32_t character = 0;
        size_t length = utf8_decode(text, &character);
        if (length > 0 && !is_deceptive(character)) {
            buffer_append(out, slice_head(text, length));
        } else if (length > 1) {
            buffer_format(out, "\\u%04x", character);
        } else {
            buffer_format(out, "\\x%02x", text.data[0]);
        }
        text = slice_skip(text, length > 0 ? length : 1);
    }
}

static void format_escaped(struct buffer *out, const char *format, va_list arguments)
{
    char *text = NULL;
    int size = vasprintf(&text, format, arguments);
    CHECK(size >= 0);
    append_escaped(out, (struct slice){(uint8_t *)text, (size_t)size});
    free(text);
}

/* A command that follows a log is read as it goes, and must end when its reader does. SIGPIPE,
 * which would see to that, is ignored for the sake of sockets. */
static void flush(FILE *stream)
{
    if ((fflush(stream) != 0 || ferror(stream)) && errno == EPIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
}

/* Whether a person reads `stream`, on a terminal that can move its cursor. */
static bool is_screen(FILE *stream)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(stream)) == 1 && kind != NULL && strcmp(kind, "dumb") != 0;
}

static void put(FILE *stream, enum tone tone, const char *text)
{
    static const char *const codes[] = {
        [TONE_HEADING] = "1", [TONE_GOOD] = "32", [TONE_WARNING] = "33", [TONE_BAD] = "31"};
    if (tone != TONE_PLAIN && slice_of(getenv("NO_COLOR")).size == 0 && is_screen(stream)) {
        fprintf(stream, "\x1b[%sm%s\x1b[0m", codes[tone], text);
    } else {
        fputs(text, stream);
    }
}

/* A progress bar may stand where the line goes. */
static void begin_line(FILE *stream)
{
    if (is_screen(stream)) {
        fputs(TERMINAL_ERASE, stream);
    }
}

static void finish_line(FILE *stream, enum tone tone, const char *format, va_list arguments)
{
    struct buffer line = {0};
    format_escaped(&line, format, arguments);
    put(stream, tone, buffer_string(&line));
    fputc('\n', stream);
    flush(stream);
    buffer_fini(&line);
}

void terminal_line(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_line(stdout);
    finish_line(stdout, TONE_PLAIN, format, arguments);
    va_end(arguments);
}

void terminal_toned_line(enum tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_line(stdout);
    finish_line(stdout, tone, format, arguments);
    va_end(arguments);
}

void terminal_blank_line(void)
{
    begin_line(stdout);
    putchar('\n');
}

void terminal_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    begin_line(stderr);
    put(stderr, TONE_BAD, "holdfast: ");
    finish_line(stderr, TONE_PLAIN, format, arguments);
    va_end(arguments);
}

void terminal_json(const json_t *value)
{
    begin_line(stdout);
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
    putchar('\n');
    flush(stdout);
}

static size_t width_of(const struct grid *grid, struct slice text)
{
    locale_t before = uselocale(grid->locale);
    size_t width = 0;
    while (text.size > 0) {
        uint32_t character = 0;
        text = slice_skip(text, utf8_decode(text, &character));
        int columns = wcwidth((wchar_t)character);
        width += columns >= 0 ? (size_t)columns : 1;
    }
    uselocale(before);
    return width;
}

struct grid *grid_new(const char *headings)
{
    struct grid *grid = mem_alloc(sizeof *grid);
    grid->locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    for (struct slice rest = slice_of(headings); rest.data != NULL; grid->column_count++) {
        CHECK(grid->column_count < COLUMNS_MAX);
        struct slice heading = slice_split(&rest, '\t');
        bool aligns_right = slice_starts_with(heading, slice_of(">"));
        heading = slice_skip(heading, aligns_right ? 1 : 0);
        grid->aligns_right[grid->column_count] = aligns_right;
        grid->has_headings |= heading.size > 0;
        grid_cell(grid, "%.*s", SLICE_ARGS(heading));
        grid_tone(grid, TONE_HEADING);
    }
    return grid;
}

void grid_cell(struct grid *grid, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    format_escaped(&text, format, arguments);
    va_end(arguments);
    grid->cells = arena_grow(&grid->arena, grid->cells, grid->cell_count, sizeof *grid->cells);
    grid->cells[grid->cell_count++] =
        (struct cell){arena_string(&grid->arena, buffer_slice(&text)),
                      width_of(grid, buffer_slice(&text)), TONE_PLAIN};
    buffer_fini(&text);
}

void grid_tone(struct grid *grid, enum tone tone)
{
    CHECK(grid->cell_count > 0);
    grid->cells[grid->cell_count - 1].tone = tone;
}

static void print_row(const struct grid *grid, const struct cell *row, const size_t *widths)
{
    size_t owed = 0; /* spaces wait for text, so that no line ends in them */
    begin_line(stdout);
    for (size_t i = 0; i < grid->column_count; i++) {
        size_t padding = widths[i] > row[i].width ? widths[i] - row[i].width : 0;
        owed += grid->aligns_right[i] ? padding : 0;
        if (row[i].text[0] != '\0') {
            printf("%*s", (int)owed, "");
            put(stdout, row[i].tone, row[i].text);
            owed = 0;
        }
        owed += COLUMN_GAP + (grid->aligns_right[i] ? 0 : padding);
    }
    putchar('\n');
}

void grid_print(struct grid *grid)
{
    const struct cell *cells = grid->cells;
    size_t count = grid->cell_count;
    size_t widths[COLUMNS_MAX] = {0};
    CHECK(grid->column_count > 0 && count % grid->column_count == 0);
    for (size_t i = 0; i < count; i++) {
        size_t *width = &widths[i % grid->column_count];
        if (cells[i].width > *width && cells[i].width <= PADDED_WIDTH_MAX) {
            *width = cells[i].width;
        }
    }
    for (size_t i = grid->has_headings ? 0 : grid->column_count; i < count;
         i += grid->column_count) {
        print_row(grid, &cells[i], widths);
    }
    flush(stdout);
    if (grid->locale != (locale_t)0) {
        freelocale(grid->locale);
    }
    arena_fini(&grid->arena);
    free(grid);
}

/* Leaves the cursor at the start of the line. A bar that wrapped could not be drawn over. */
static void draw_bar(struct buffer *text)
{
    struct winsize window = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
        text->size >= window.ws_col) {
        text->size = window.ws_col - 1U;
    }
    if (is_screen(stderr)) {
        fprintf(stderr, TERMINAL_ERASE "%s\r", buffer_string(text));
    }
    buffer_fini(text);
}

static void add_bar(struct buffer *text, const char *label, uint64_t first, uint64_t end)
{
    buffer_format(text, "%s [", label);
    for (uint64_t i = 0; i < BAR_WIDTH; i++) {
        buffer_append_byte(text, i >= first && i < end ? '#' : '.');
    }
    buffer_format(text, "]");
}

void progress_show(const char *label, uint64_t done, uint64_t total)
{
    struct buffer text = {0};
    add_bar(&text, label, 0, total > 0 ? done * BAR_WIDTH / total : 0);
    buffer_format(&text, " %" PRIu64 "/%" PRIu64, done, total);
    draw_bar(&text);
}

void progress_show_waiting(const char *label, uint64_t elapsed_ms)
{
    struct buffer text = {0};
    uint64_t at = elapsed_ms / BAR_STEP_MS % BAR_WIDTH;
    add_bar(&text, label, at, at + 3);
    buffer_format(&text, " %" PRIu64 "s", elapsed_ms / 1000);
    draw_bar(&text);
}

void progress_end(void)
{
    draw_bar(&(struct buffer){0});
}

void terminal_config_errors(struct config_errors *errors)
{
    for (size_t i = 0; i < errors->count && i < CONFIG_ERRORS_KEPT_MAX; i++) {
        terminal_error("%s", errors->kept[i].text);
    }
    if (errors->count > CONFIG_ERRORS_KEPT_MAX) {
        terminal_error("and %zu more mistakes", errors->count - CONFIG_ERRORS_KEPT_MAX);
    }
    config_errors_fini(errors);
}
