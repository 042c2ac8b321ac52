/* uuid: Kafka's 16-byte ids. All zeros means "no id". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/slice.h"

struct uuid {
    uint8_t bytes[16];
};

enum {
    UUID_TEXT_SIZE = 23
};

bool uuid_equal(struct uuid a, struct uuid b);
bool uuid_is_zero(struct uuid id);

/* The text that Kafka's tools show: URL-safe base64 without padding. Returns `text`. */
const char *uuid_format(struct uuid id, char text[UUID_TEXT_SIZE]);
MUST_USE bool uuid_parse(struct slice text, struct uuid *id);
