/* What the relay reads besides Kafka's messages: PROXY headers, SASL tokens and its own file. */
#include "base/net/proxy_protocol.h"
#include "proxy/relay/broker_map_file.h"
#include "proxy/relay/sasl_observer.h"

static void check_proxy_header(struct slice bytes)
{
    struct proxy_header header;
    struct failure failure;
    size_t taken = 0;
    while (taken <= bytes.size &&
           proxy_header_decode(slice_head(bytes, taken), &header, &failure)) {
        if (header.missing == 0) {
            char text[ENDPOINT_TEXT_SIZE];
            CHECK(!header.has_source || strchr(endpoint_format(&header.source, text), ':') != NULL);
            return;
        }
        taken += header.missing;
        CHECK(taken <= PROXY_HEADER_BYTES_MAX);
    }
}

static void check_login(const char *mechanism, struct slice token)
{
    struct sasl_observer sasl = {0};
    char *principal = NULL;
    sasl_observer_propose(&sasl, slice_of(mechanism), 0);
    CHECK(sasl_observer_begin(&sasl, true));
    do {
        sasl_observer_see_client_token(&sasl, token);
    } while (!sasl_observer_see_broker_token(&sasl, slice_of(""), &principal));
    CHECK(principal == NULL || (principal[0] != '\0' && strlen(principal) <= token.size));
    free(principal);
}

static void check_broker_map_file(struct slice bytes)
{
    struct buffer text = {0};
    buffer_format(&text, "holdfast brokers 1\nbootstrap\n");
    buffer_append(&text, bytes);
    struct arena arena = {0};
    struct cluster_monitor_broker *brokers = NULL;
    size_t count = 0;
    struct failure failure;
    const struct settings settings = {0};
    if (broker_map_file_decode(&settings, buffer_slice(&text), &arena, &brokers, &count,
                               &failure)) {
        for (size_t i = 0; i < count; i++) {
            CHECK(brokers[i].node_id >= 0 && brokers[i].address.port != 0);
        }
    }
    arena_fini(&arena);
    buffer_fini(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct slice bytes = {data, size};
    check_proxy_header(bytes);
    check_login("PLAIN", bytes);
    check_login("SCRAM-SHA-256", bytes);
    check_login("OAUTHBEARER", bytes);
    check_broker_map_file(bytes);
    return 0;
}
