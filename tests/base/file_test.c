#include "base/file.h"

#include <ftw.h>
#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mem.h"
#include "tests/support/unit.h"

static int enter_a_new_folder(void **state)
{
    *state = mem_string("/tmp/holdfast-file-test.XXXXXX");
    return mkdtemp(*state) != NULL ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int remove_the_folder(void **state)
{
    int result = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status.st_mode;
}

static void a_replaced_file_is_private_and_has_only_the_new_bytes(void **state)
{
    (void)state;
    struct failure failure;
    struct buffer read = {0};
    assert_true(file_replace("token", slice_of("the first, longer one"), &failure));
    assert_true(file_replace("token", slice_of("second"), &failure));
    buffer_append_byte(&read, '>');
    assert_true(file_read("token", 6, &read, &failure));
    assert_string_equal(buffer_string(&read), ">second");
    assert_int_equal(mode_of("token"), S_IFREG | 0600);
    buffer_fini(&read);
}

static void the_size_limit_is_exact_and_ends_an_endless_file(void **state)
{
    (void)state;
    struct failure failure;
    struct buffer written = {0};
    struct buffer read = {0};
    buffer_format(&written, "%100000s", "end");
    assert_true(file_replace("large", buffer_slice(&written), &failure));
    assert_true(file_read("large", written.size, &read, &failure));
    assert_slices_equal(buffer_slice(&read), buffer_slice(&written));
    assert_false(file_read("large", written.size - 1, &read, &failure));
    assert_string_equal(failure.cause, "large is larger than the limit of 99999 bytes");
    assert_false(file_read("/dev/zero", 100, &read, &failure));
    buffer_fini(&written);
    buffer_fini(&read);
}

static void failures_name_the_path_and_the_cause(void **state)
{
    (void)state;
    struct failure failure;
    struct buffer read = {0};
    assert_false(file_read("absent", 100, &read, &failure));
    assert_string_equal(failure.cause, "cannot read absent: No such file or directory");
    assert_false(file_read(".", 100, &read, &failure));
    assert_string_equal(failure.cause, "cannot read .: Is a directory");
    assert_false(file_replace("absent/token", slice_of("x"), &failure));
    assert_string_equal(failure.cause, "cannot write absent/token: No such file or directory");
    assert_false(file_write_all(-1, slice_of("x")));
    buffer_fini(&read);
}

static void a_failed_replacement_leaves_no_draft(void **state)
{
    (void)state;
    struct failure failure;
    assert_int_equal(mkdir("taken", 0700), 0);
    assert_false(file_replace("taken", slice_of("x"), &failure));
    glob_t drafts;
    assert_int_equal(glob("taken?*", 0, NULL, &drafts), GLOB_NOMATCH);
}

static void folders_are_made_with_their_parents(void **state)
{
    (void)state;
    struct failure failure;
    assert_true(file_make_folder("a//b/c/", &failure));
    assert_true(file_make_folder("a/b/c", &failure));
    assert_int_equal(mode_of("a"), S_IFDIR | 0700);
    assert_int_equal(mode_of("a/b/c"), S_IFDIR | 0700);
    assert_int_equal(symlink("a", "link"), 0);
    assert_true(file_make_folder("link", &failure));
}

static void what_is_not_a_folder_does_not_pass_for_one(void **state)
{
    (void)state;
    struct failure failure;
    assert_true(file_replace("plain", slice_of("x"), &failure));
    assert_false(file_make_folder("plain", &failure));
    assert_string_equal(failure.cause, "cannot create plain: Not a directory");
    assert_false(file_make_folder("plain/below", &failure));
    assert_int_equal(symlink("nowhere", "dangling"), 0);
    assert_false(file_make_folder("dangling", &failure));
    assert_false(file_make_folder("", &failure));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_replaced_file_is_private_and_has_only_the_new_bytes),
        cmocka_unit_test(the_size_limit_is_exact_and_ends_an_endless_file),
        cmocka_unit_test(failures_name_the_path_and_the_cause),
        cmocka_unit_test(a_failed_replacement_leaves_no_draft),
        cmocka_unit_test(folders_are_made_with_their_parents),
        cmocka_unit_test(what_is_not_a_folder_does_not_pass_for_one),
    };
    return cmocka_run_group_tests(tests, enter_a_new_folder, remove_the_folder);
}
