#include "proxy/cli/progress.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "proxy/cli/terminal.h"

enum {
    BAR_WIDTH = 24,
    STEP_MS = 200,
};

/* Leaves the cursor at the start of the line. A bar that wrapped could not be drawn over. */
static void draw(struct buffer *text)
{
    struct winsize window = {0};
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0 &&
        text->size >= window.ws_col) {
        text->size = window.ws_col - 1U;
    }
    if (terminal_is_screen(stderr)) {
        fprintf(stderr, TERMINAL_ERASE "%s\r", buffer_string(text));
    }
    buffer_fini(text);
}

static void add_bar(struct buffer *text, uint64_t first, uint64_t end)
{
    buffer_format(text, " [");
    for (uint64_t i = 0; i < BAR_WIDTH; i++) {
        buffer_append_byte(text, i >= first && i < end ? '#' : '.');
    }
    buffer_format(text, "]");
}

void progress_show(const char *label, uint64_t done, uint64_t total)
{
    struct buffer text = {0};
    buffer_format(&text, "%s", label);
    if (total == 0) {
        buffer_format(&text, " %" PRIu64, done);
    } else {
        add_bar(&text, 0, (uint64_t)((double)done / (double)total * BAR_WIDTH));
        buffer_format(&text, " %" PRIu64 "/%" PRIu64, done, total);
    }
    draw(&text);
}

void progress_show_waiting(const char *label, uint64_t elapsed_ms)
{
    struct buffer text = {0};
    uint64_t at = elapsed_ms / STEP_MS % BAR_WIDTH;
    buffer_format(&text, "%s", label);
    add_bar(&text, at, at + 3);
    buffer_format(&text, " %" PRIu64 "s", elapsed_ms / 1000);
    draw(&text);
}

void progress_end(void)
{
    draw(&(struct buffer){0});
}
