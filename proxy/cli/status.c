/* holdfast status, which prints whatever sections a running holdfast has, and holdfast ready. */
#include "base/clock.h"
#include "base/json.h"
#include "base/units.h"
#include "proxy/cli/admin_client.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/terminal.h"

static bool ends_with(const char *key, const char *suffix)
{
    return slice_ends_with(slice_of(key), slice_of(suffix));
}

/* A member's name as words, without the unit that its value will show. */
static void append_label(struct buffer *out, const char *key)
{
    size_t length = strlen(key);
    length -= ends_with(key, "_unix_ms") ? strlen("_unix_ms")
              : ends_with(key, "_ms")    ? strlen("_ms")
                                         : 0;
    for (size_t i = 0; i < length; i++) {
        buffer_append_byte(out, key[i] == '_' ? ' ' : (uint8_t)key[i]);
    }
}

static void append_number(struct buffer *out, const char *key, int64_t number)
{
    char time[CLOCK_TEXT_SIZE];
    char age[UNITS_TEXT_SIZE];
    if (ends_with(key, "_unix_ms")) {
        buffer_format(out, "%s", number > 0 ? clock_format(number, time) : "never");
    } else if (ends_with(key, "_ms") && number >= 0) {
        buffer_format(out, "%s", units_format_age((uint64_t)number, age));
    } else {
        buffer_format(out, "%lld", (long long)number);
    }
}

static void append_value(struct buffer *out, const char *key, json_t *value)
{
    const char *name = NULL;
    size_t index = 0;
    json_t *member = NULL;
    if (json_is_object(value)) {
        json_object_foreach(value, name, member)
        {
            buffer_format(out, "%s", index++ > 0 ? ", " : "");
            append_label(out, name);
            buffer_append_byte(out, ' ');
            append_value(out, name, member);
        }
    } else if (json_array_size(value) > 0) {
        json_array_foreach(value, index, member)
        {
            buffer_format(out, "%s", index > 0 ? " " : "");
            append_value(out, key, member);
        }
    } else if (json_is_string(value)) {
        buffer_format(out, "%s", json_string_value(value));
    } else if (json_is_integer(value)) {
        append_number(out, key, json_integer_value(value));
    } else if (json_is_real(value)) {
        buffer_format(out, "%g", json_real_value(value));
    } else {
        buffer_format(out, "%s",
                      !json_is_boolean(value) ? "-"
                      : json_is_true(value)   ? "yes"
                                              : "no");
    }
}

/* An array takes a row for each item. `heading` is used up by the first row. */
static void add_rows(struct grid *grid, const char **heading, const char *key, json_t *value)
{
    size_t count = json_array_size(value);
    for (size_t i = 0; i == 0 || i < count; i++) {
        struct buffer label = {0};
        struct buffer text = {0};
        append_label(&label, i == 0 ? key : "");
        append_value(&text, key, count > 0 ? json_array_get(value, i) : value);
        grid_cell(grid, "%s", *heading);
        grid_tone(grid, TONE_HEADING);
        grid_cell(grid, "%s", buffer_string(&label));
        grid_cell(grid, "%s", buffer_string(&text));
        *heading = "";
        buffer_fini(&label);
        buffer_fini(&text);
    }
}

/* One kind of the sections' sentences, set apart. */
static void print_lines(json_t *status, const char *key, const char *label, enum tone tone)
{
    bool is_first = true;
    const char *name = NULL;
    json_t *section = NULL;
    json_object_foreach(status, name, section)
    {
        size_t index = 0;
        json_t *line = NULL;
        json_array_foreach(json_object_get(section, key), index, line)
        {
            if (is_first) {
                terminal_blank_line();
            }
            is_first = false;
            terminal_toned_line(tone, "%s %s: %s", label, name,
                                json_is_string(line) ? json_string_value(line) : "");
        }
    }
}

static void print_status(json_t *status)
{
    struct grid *grid = grid_new("\t\t");
    const char *name = NULL;
    json_t *section = NULL;
    json_object_foreach(status, name, section)
    {
        const char *heading = name;
        const char *key = NULL;
        json_t *value = NULL;
        json_object_foreach(section, key, value)
        {
            if (strcmp(key, "warnings") != 0 && strcmp(key, "notes") != 0) {
                add_rows(grid, &heading, key, value);
            }
        }
    }
    grid_print(grid);
    print_lines(status, "notes", "NOTE", TONE_PLAIN);
    print_lines(status, "warnings", "WARNING", TONE_WARNING);
}

enum exit_code status_run(struct invocation *call)
{
    return admin_client_show(call, admin_client_get(call, "/api/v1/status", NULL), print_status);
}

static void print_readiness(json_t *report)
{
    bool is_ready = field_flag(report, "ready");
    terminal_toned_line(is_ready ? TONE_GOOD : TONE_BAD, "%s",
                        is_ready ? "ready" : field_text(report, "cause"));
}

enum exit_code status_ready(struct invocation *call)
{
    uint64_t wait_ms = 0;
    if (!invocation_duration(call, "wait", &wait_ms)) {
        return EXIT_USAGE;
    }
    json_t *report = admin_client_await_ready(call, wait_ms);
    return admin_client_judge(call, report, print_readiness, field_flag(report, "ready"));
}
