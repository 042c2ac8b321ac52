/* The input is five headers, a line each. Without the token, none may open anything from afar. */
#include <string.h>

#include "base/mem.h"
#include "base/random.h"
#include "proxy/admin/access.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct token token = {0};
    random_hex(token.text, 64); /* or the fuzzer would learn it from the comparisons */
    char *text = mem_alloc(size + 1);
    memcpy(text, data, size);
    char *rest = text;
    struct access_request request = {.path = "/", .peer = "192.0.2.7"};
    request.authorization = strsep(&rest, "\n");
    request.host = strsep(&rest, "\n");
    request.origin = strsep(&rest, "\n");
    request.fetch_site = strsep(&rest, "\n");
    request.fetch_dest = strsep(&rest, "\n");
    CHECK(!token_matches(&token, access_offered_token(request.authorization).text));
    CHECK(access_decide(&request, &(struct caller){0}) != ACCESS_GRANTED);

    request.peer = "127.0.0.1";
    request.is_change = access_decide(&request, &(struct caller){0}) == ACCESS_GRANTED;
    CHECK(access_decide(&request, &(struct caller){0}) != ACCESS_GRANTED);
    free(text);
    return 0;
}
