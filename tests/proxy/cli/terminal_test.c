#include "proxy/cli/terminal.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/unit.h"

static void assert_prints(void (*print)(void), const char *expected)
{
    char text[512] = "";
    int saved = dup(STDOUT_FILENO);
    int capture = memfd_create("output", 0);
    fflush(stdout);
    dup2(capture, STDOUT_FILENO);
    print();
    dup2(saved, STDOUT_FILENO);
    assert_true(pread(capture, text, sizeof text - 1, 0) > 0);
    close(capture);
    close(saved);
    assert_string_equal(text, expected);
}

static void print_hostile_line(void)
{
    /* An escape, a newline, CSI, a right-to-left override and its end, an overlong slash, a
     * surrogate and a character cut short. */
    terminal_line("%s", "é\x1b[2J\n\xc2\x9b\xe2\x80\xae\xe2\x80\xac\xc0\xaf\xed\xa0\x80\xe2\x82");
}

static void text_cannot_steer_the_terminal(void **state)
{
    (void)state;
    assert_prints(print_hostile_line,
                  "é\\x1b[2J\\x0a\\u009b\\u202e\\u202c\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82\n");
}

static void print_grid(void)
{
    const char *const cells[] = {"注文", "7", "", "a\tb", "1200", "late"};
    struct grid *grid = grid_new("GROUP\t>N\tNOTE");
    for (size_t i = 0; i < COUNT_OF(cells); i++) {
        grid_cell(grid, "%s", cells[i]);
    }
    grid_print(grid);
}

static void columns_align_by_width_on_the_screen(void **state)
{
    (void)state;
    assert_prints(print_grid, "GROUP      N  NOTE\n"
                              "注文       7\n"
                              "a\\x09b  1200  late\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_cannot_steer_the_terminal),
        cmocka_unit_test(columns_align_by_width_on_the_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
