#include "base/net/proxy_protocol.h"

#include "tests/support/unit.h"

#define BYTES(literal) ((struct slice){(const uint8_t *)(literal), sizeof(literal) - 1})
#define V2 "\r\n\r\n\0\r\nQUIT\n"

/* Every prefix must ask for more, and never for more than the header has left. */
static void assert_source(struct slice bytes, const char *expected)
{
    struct proxy_header header;
    struct failure failure;
    for (size_t size = 0; size < bytes.size; size++) {
        assert_true(proxy_header_decode(slice_head(bytes, size), &header, &failure));
        assert_in_range(header.missing, 1, bytes.size - size);
    }
    assert_true(proxy_header_decode(bytes, &header, &failure));
    assert_int_equal(header.missing, 0);
    char text[ENDPOINT_TEXT_SIZE];
    assert_string_equal(header.has_source ? endpoint_format(&header.source, text) : "", expected);
}

static void assert_refused(struct slice bytes, const char *cause)
{
    struct proxy_header header;
    struct failure failure;
    assert_false(proxy_header_decode(bytes, &header, &failure));
    assert_contains(failure.cause, cause);
}

static void reads_both_versions(void **state)
{
    (void)state;
    assert_source(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 4000 9092\r\n"), "192.0.2.1:4000");
    assert_source(BYTES("PROXY TCP6 2001:db8::1 ::1 65535 1\r\n"), "[2001:db8::1]:65535");
    assert_source(BYTES("PROXY UNKNOWN\r\n"), "");
    assert_source(BYTES(V2 "\x21\x11\0\x0f\xc0\0\2\1\xc0\0\2\2\x0f\xa0\0\1\4\0\0"),
                  "192.0.2.1:4000");
    assert_source(BYTES(V2 "\x20\0\0\0"), "");
}

static void names_what_is_wrong(void **state)
{
    (void)state;
    assert_refused(BYTES("\0"), "no PROXY header");
    assert_refused(BYTES("PROXY TCP4 ::1 ::1 1 2\r\n"), "malformed");
    assert_refused(BYTES("PROXY TCP4 192.0.2.1 192.0.2.2 65536 1\r\n"), "malformed");
    assert_refused(BYTES(V2 "\x31\x11\0\0"), "unknown version");
    assert_refused(BYTES(V2 "\x21\x11\0\2\0\0"), "too short");
    assert_refused(BYTES(V2 "\x21\x11\xff\xff"), "longer than 4096");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_both_versions),
        cmocka_unit_test(names_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
