#include "proxy/config/yaml.h"

#include "base/buffer.h"
#include "tests/support/unit.h"

static void describe(const struct node *node, struct buffer *out)
{
    if (node->text != NULL) {
        buffer_format(out, node->kind == NODE_NULL ? "~" : "'%s'", node->text);
        return;
    }
    buffer_format(out, node->kind == NODE_LIST ? "[" : node->kind == NODE_MAP ? "{" : "~");
    size_t count = 0;
    for (const struct entry *entry = node->first; entry != NULL; entry = entry->next, count++) {
        buffer_format(out, "%s%s@%u=", count > 0 ? " " : "", entry->key != NULL ? entry->key : "",
                      entry->line);
        describe(entry->value, out);
    }
    assert_int_equal(count, node->count);
    buffer_format(out, node->kind == NODE_LIST ? "]" : node->kind == NODE_MAP ? "}" : "");
}

/* `expected` is the tree, or part of the errors. */
static void assert_reads(const char *text, const char *expected)
{
    struct arena arena = {0};
    struct config_errors errors = {0};
    const struct node *root = config_parse_yaml(slice_of(text), "f", &arena, &errors);
    if (errors.count > 0) {
        struct failure failure;
        config_errors_summarise(&errors, &failure);
        assert_contains(failure.cause, expected);
    } else {
        struct buffer tree = {0};
        describe(root, &tree);
        assert_string_equal(buffer_string(&tree), expected);
        buffer_fini(&tree);
    }
    config_errors_fini(&errors);
    arena_fini(&arena);
}

static void scalars_stay_text_and_entries_know_their_lines(void **state)
{
    (void)state;
    assert_reads("a: no\nb:\n  - 1.10\n  - 010\nc:\nd: 'null'\ne: null",
                 "{a@1='no' b@2=[@3='1.10' @4='010'] c@5=~ d@6='null' e@7=~}");
    assert_reads("\xef\xbb\xbf# comment\r\na: 1\r\n", "{a@2='1'}");
    assert_reads("", "~");
    assert_reads("---\n---\na: 1\n---\n", "{a@3='1'}");
}

static void a_maps_own_keys_beat_merged_ones_and_earlier_merges_beat_later(void **state)
{
    (void)state;
    assert_reads("{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}", "{a@1='0' b@1='1' c@1='2'}");
    assert_reads("- &x {a: 1}\n- {<<: *x}\n- &x 2\n- *x",
                 "[@1={a@1='1'} @2={a@1='1'} @3='2' @4='2']");
}

static void errors_name_their_line(void **state)
{
    (void)state;
    assert_reads("a: 1\nb: 2\na: 3\nb: 4",
                 "2 mistakes: f:3: \"a\" is repeated; it was first on line 1; f:4:");
    assert_reads("a:\n\tb: 1", "f:2: YAML is indented with spaces");
    assert_reads("a: 1\n b: 2", "f:2: not YAML");
    assert_reads("a: 1\nb: \"open\nc: 2", "from line 2");
    assert_reads("a: 1\nb: \xff", "f:2: invalid leading UTF-8 octet");
    assert_reads("a: \"x\\0y\"", "f:1: a value may not hold a NUL");
    assert_reads("a: 1\n---\nb: 2", "f:2: a second document");
    assert_reads("a: !secret x", "f:1: tags are not read");
    assert_reads("a: &a [*a]", "f:1: this alias has no anchor");
    assert_reads("```yaml\na: 1", "f:1: this is a Markdown code fence");
    assert_reads("a: 1\nb:\u00a02\n\nc: 3", "f:2: not YAML: this line has a no-break space");
    assert_reads("a:\n b:\u00a02\n c: 3", "f:2: not YAML: this line has a no-break space");
    assert_reads("a: 1\nb: [${B}]", "f:2: not YAML: inside [...] or {...}, put quotes");
    assert_reads("a: 1\nb: x\u00a0", "f:2: a no-break space or a curly quote");
    assert_reads("a: “x”", "f:1: a no-break space or a curly quote");
    assert_reads("a: '“x”'", "{a@1='“x”'}");
    assert_reads("[a]: 1", "f:1: a key must be a word");
    assert_reads("<<: 1", "f:1: \"<<\" merges only maps");
}

static void depth_and_aliases_are_limited(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int i = 0; i < 100000; i++) {
        buffer_append_byte(&text, '[');
    }
    assert_reads(buffer_string(&text), "f:1: nested deeper than the limit of 32");

    const char *const steps[][2] = {
        {"- &a%1$d [*a%2$d]\n", "nested deeper"},
        {"- &a%1$d [*a%2$d, *a%2$d, *a%2$d, *a%2$d]\n", "aliases repeat more than the limit"},
    };
    for (size_t s = 0; s < COUNT_OF(steps); s++) {
        buffer_fini(&text);
        buffer_format(&text, "- &a0 x\n");
        for (int i = 1; i < 100; i++) {
            buffer_format(&text, steps[s][0], i, i - 1);
        }
        assert_reads(buffer_string(&text), steps[s][1]);
    }
    buffer_fini(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scalars_stay_text_and_entries_know_their_lines),
        cmocka_unit_test(a_maps_own_keys_beat_merged_ones_and_earlier_merges_beat_later),
        cmocka_unit_test(errors_name_their_line),
        cmocka_unit_test(depth_and_aliases_are_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
