/* holdfast check: finds the errors in a configuration. */
#include "base/json.h"
#include "proxy/cli/commands.h"
#include "proxy/cli/terminal.h"

static void print_given(const json_t *given)
{
    struct grid *grid = grid_new("SETTING\tVALUE\tFROM");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *row = json_array_get(given, i);
        grid_cell(grid, "%s", field_text(row, "setting"));
        grid_cell(grid, "%s", field_text(row, "value"));
        grid_cell(grid, "%s", field_text(row, "from"));
    }
    grid_print(grid);
}

enum exit_code check_run(struct invocation *call)
{
    struct config_errors errors = {0};
    struct config_input input = invocation_config(call);
    json_t *given = input.echo = invocation_flag(call, "print") != NULL ? json_array() : NULL;
    const struct settings *settings = config_load(input, &errors);
    bool is_valid = settings != NULL;
    json_t *warnings = config_warnings(&input, settings);
    if (invocation_flag(call, "json") != NULL) {
        json_t *report = json_pack("{s:b,s:o,s:O*,s:O*}", "valid", is_valid, "mistakes",
                                   config_errors_json(&errors), "settings", given, "warnings",
                                   json_array_size(warnings) > 0 ? warnings : NULL);
        terminal_json(report);
        json_decref(report);
    } else {
        if (given != NULL) {
            print_given(given);
        }
        for (size_t i = 0; i < json_array_size(warnings); i++) {
            terminal_error("warning: %s", json_string_value(json_array_get(warnings, i)));
        }
        terminal_config_errors(&errors);
        if (is_valid) {
            terminal_toned_line(TONE_GOOD, "%s is valid",
                                input.path != NULL ? input.path : "the configuration");
        }
    }
    json_decref(warnings);
    json_decref(given);
    settings_release(settings);
    config_errors_fini(&errors);
    return is_valid ? EXIT_OK : EXIT_USAGE;
}
