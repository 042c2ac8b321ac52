/*
 * client_file: takes holdfast's own login, and how to trust the brokers, from the client.properties
 * of a Java or a librdkafka client. What the configuration sets itself is kept.
 *
 * The file's certificate is holdfast's own, and never the relay's. Keys about anything else, such
 * as acks or bootstrap.servers, are passed over.
 *
 * Limits  The file, and each store that it names, has at most 4 MiB.
 */
#pragma once

#include "base/buffer.h"
#include "base/settings.h"

struct client_file_use {
    /* The members of `upstream.tls` that the configuration has set. */
    bool keeps_enabled, keeps_verify_hostname, keeps_min_version;

    /* file_read, or a test's stand-in. */
    bool (*read)(const char *path, size_t size_max, struct buffer *out, struct failure *failure);
};

/* Reads `upstream.client_properties` into the settings. A failure starts with FILE:LINE where it
 * has a place, and never holds a secret. */
MUST_USE bool client_file_apply(struct settings *settings, const struct client_file_use *use,
                                struct failure *failure);
