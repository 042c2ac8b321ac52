#include "proxy/admin/access.h"

#include "tests/support/unit.h"

#define BEARER "Bearer 0123456789abcdef"
#define BASIC "Basic bWU6MDEyMzQ1Njc4OWFiY2RlZg==" /* me:0123456789abcdef */
#define HERE .peer = "127.0.0.1", .host = "localhost:17091"
#define AFAR .peer = "192.0.2.7", .host = "holdfast.example:17091"
#define READ .path = "/api/v1/status"
#define CHANGE .is_change = true, .path = "/api/v1/approve"

static const struct token token = {"0123456789abcdef"};

static const struct {
    struct access_request request;
    enum access expected;
} cases[] = {
    {{HERE, READ}, ACCESS_GRANTED},
    {{.peer = "::1", .host = "[::1]:17091", READ}, ACCESS_GRANTED},
    {{HERE, CHANGE}, ACCESS_NO_TOKEN},
    {{HERE, CHANGE, .authorization = BEARER}, ACCESS_GRANTED},
    {{HERE, CHANGE, .authorization = BEARER "0"}, ACCESS_WRONG_TOKEN},
    {{HERE, CHANGE, .authorization = BASIC}, ACCESS_NO_TOKEN},

    {{AFAR, .path = "/healthz"}, ACCESS_GRANTED},
    {{AFAR, .path = "/readyz"}, ACCESS_GRANTED},
    {{AFAR, .path = "/"}, ACCESS_NO_TOKEN},
    {{AFAR, .path = "/metrics"}, ACCESS_NO_TOKEN},
    {{AFAR, READ, .authorization = BEARER}, ACCESS_GRANTED},
    {{AFAR, READ, .authorization = BASIC}, ACCESS_GRANTED},
    {{AFAR, READ, .authorization = "Basic bWU6MDEyMzQ1Njc4OWFiY2RlZQ=="}, ACCESS_WRONG_TOKEN},
    {{AFAR, READ, .authorization = "Basic MDEyMzQ1Njc4OWFiY2RlZg=="}, ACCESS_WRONG_TOKEN},
    {{AFAR, READ, .authorization = "Basic ?"}, ACCESS_WRONG_TOKEN},
    {{.peer = "192.0.2.7", .host = "localhost", READ}, ACCESS_NO_TOKEN},

    /* A page whose name has been made to resolve to loopback. */
    {{.peer = "127.0.0.1", .host = "site.example", READ, .fetch_site = "same-origin"},
     ACCESS_NO_TOKEN},
    {{.peer = "127.0.0.1", .host = "127.0.0.1.site.example", READ}, ACCESS_NO_TOKEN},
    {{.peer = "127.0.0.1", .host = "0.0.0.0:17091", READ}, ACCESS_NO_TOKEN},

    {{HERE, READ, .fetch_site = "same-origin"}, ACCESS_GRANTED},
    {{HERE, READ, .fetch_site = "none"}, ACCESS_GRANTED},
    {{HERE, READ, .origin = "http://localhost:17091"}, ACCESS_GRANTED},
    {{HERE, READ, .fetch_site = "same-site"}, ACCESS_FOREIGN_PAGE},
    {{HERE, READ, .fetch_site = "cross-site", .fetch_dest = "document"}, ACCESS_FOREIGN_PAGE},
    {{HERE, READ, .origin = "http://localhost:3000"}, ACCESS_FOREIGN_PAGE},
    {{HERE, READ, .origin = "null"}, ACCESS_FOREIGN_PAGE},
    {{AFAR, READ, .authorization = BASIC, .origin = "https://site.example"}, ACCESS_FOREIGN_PAGE},
    {{HERE, .path = "/", .fetch_site = "cross-site", .fetch_dest = "document"}, ACCESS_GRANTED},
    {{HERE, .path = "/", .fetch_site = "cross-site", .fetch_dest = "iframe"}, ACCESS_FOREIGN_PAGE},
};

static void each_request_gets_its_verdict(void **state)
{
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct token offered = access_offered_token(cases[i].request.authorization);
        struct caller caller = token_matches(&token, offered.text)
                                   ? (struct caller){"admin", ROLE_ADMIN}
                                   : (struct caller){0};
        enum access found = access_decide(&cases[i].request, &caller);
        if (found != cases[i].expected) {
            fail_msg("case %zu: %d, not %d", i, found, cases[i].expected);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_request_gets_its_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
