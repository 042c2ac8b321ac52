#include "base/net/proxy_protocol.h"

#include <arpa/inet.h>

#include "base/wire/reader.h"

enum {
    V1_BYTES_MIN = sizeof "PROXY UNKNOWN\r\n" - 1,
    V1_BYTES_MAX = 107,
    V2_FIXED_BYTES = 16,
    V2_LOCAL = 0x20,
    V2_PROXY = 0x21,
    V2_TCP4 = 0x11,
    V2_TCP6 = 0x21,
};

static const char v1_signature[] = "PROXY ";
static const char v2_signature[] = "\r\n\r\n\0\r\nQUIT\n";

static bool may_start_with(struct slice bytes, const char *signature, size_t size)
{
    return bytes.size == 0 ||
           memcmp(bytes.data, signature, bytes.size < size ? bytes.size : size) == 0;
}

static bool read_v1_endpoint(int family, struct slice host, struct slice port, union endpoint *e)
{
    char text[INET6_ADDRSTRLEN] = "";
    int64_t number = 0;
    if (host.size == 0 || host.size >= sizeof text || slice_contains(host, '\0') ||
        !slice_to_int64(port, &number) || number < 0 || number > UINT16_MAX) {
        return false;
    }
    memcpy(text, host.data, host.size);
    *e = (union endpoint){.v6.sin6_family = (sa_family_t)family};
    endpoint_set_port(e, (uint16_t)number);
    void *ip = family == AF_INET6 ? (void *)&e->v6.sin6_addr : &e->v4.sin_addr;
    return inet_pton(family, text, ip) == 1;
}

static bool decode_v1(struct slice bytes, struct proxy_header *header, struct failure *failure)
{
    if (!slice_ends_with(bytes, slice_of("\r\n"))) {
        header->missing = slice_ends_with(bytes, slice_of("\r")) ? 1 : 2;
        return bytes.size + header->missing <= V1_BYTES_MAX ||
               failure_set(failure, "the PROXY line is longer than %d bytes", V1_BYTES_MAX);
    }
    struct slice rest = slice_skip(slice_head(bytes, bytes.size - 2), sizeof v1_signature - 1);
    struct slice protocol = slice_split(&rest, ' ');
    if (slice_is(protocol, "UNKNOWN")) {
        return true;
    }
    int family = slice_is(protocol, "TCP6") ? AF_INET6 : AF_INET;
    struct slice source = slice_split(&rest, ' ');
    struct slice target = slice_split(&rest, ' ');
    struct slice source_port = slice_split(&rest, ' ');
    union endpoint unused;
    header->has_source = (family == AF_INET6 || slice_is(protocol, "TCP4")) &&
                         read_v1_endpoint(family, source, source_port, &header->source) &&
                         read_v1_endpoint(family, target, rest, &unused);
    return header->has_source || failure_set(failure, "the PROXY line is malformed");
}

static bool read_v2_source(struct reader *r, bool is_v6, union endpoint *e)
{
    size_t ip_size = is_v6 ? sizeof e->v6.sin6_addr : sizeof e->v4.sin_addr;
    struct slice ip = reader_take(r, ip_size);
    (void)reader_take(r, ip_size);
    uint16_t port = (uint16_t)reader_int16(r);
    (void)reader_int16(r);
    if (!reader_ok(r)) {
        return false;
    }
    *e = (union endpoint){.v6.sin6_family = is_v6 ? AF_INET6 : AF_INET};
    memcpy(is_v6 ? (void *)&e->v6.sin6_addr : &e->v4.sin_addr, ip.data, ip.size);
    endpoint_set_port(e, port);
    return true;
}

static bool decode_v2(struct slice bytes, struct proxy_header *header, struct failure *failure)
{
    if (bytes.size < V2_FIXED_BYTES) {
        header->missing = V2_FIXED_BYTES - bytes.size;
        return true;
    }
    struct reader r = reader_of(slice_skip(bytes, sizeof v2_signature - 1), false);
    uint8_t command = (uint8_t)reader_int8(&r);
    uint8_t protocol = (uint8_t)reader_int8(&r);
    size_t size = (uint16_t)reader_int16(&r);
    if (command != V2_LOCAL && command != V2_PROXY) {
        return failure_set(failure, "the PROXY header has an unknown version or command");
    }
    if (V2_FIXED_BYTES + size > PROXY_HEADER_BYTES_MAX) {
        return failure_set(failure, "the PROXY header is longer than %d bytes",
                           PROXY_HEADER_BYTES_MAX);
    }
    if (r.rest.size < size) {
        header->missing = size - r.rest.size;
        return true;
    }
    if (command == V2_LOCAL || (protocol != V2_TCP4 && protocol != V2_TCP6)) {
        return true;
    }
    header->has_source = read_v2_source(&r, protocol == V2_TCP6, &header->source);
    return header->has_source ||
           failure_set(failure, "the PROXY header is too short for its addresses");
}

bool proxy_header_decode(struct slice bytes, struct proxy_header *header, struct failure *failure)
{
    *header = (struct proxy_header){0};
    bool is_v1 = may_start_with(bytes, v1_signature, sizeof v1_signature - 1);
    if (!is_v1 && !may_start_with(bytes, v2_signature, sizeof v2_signature - 1)) {
        return failure_set(failure, "proxy_protocol is on, and the peer sent no PROXY header");
    }
    if (bytes.size < V1_BYTES_MIN) {
        header->missing = V1_BYTES_MIN - bytes.size;
        return true;
    }
    return is_v1 ? decode_v1(bytes, header, failure) : decode_v2(bytes, header, failure);
}
