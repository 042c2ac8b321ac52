#include "base/topic_name.h"

#include <ctype.h>

enum {
    TOPIC_NAME_MAX = 249
};

bool topic_name_is_valid(struct slice name)
{
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if (!isascii(c) || (!isalnum(c) && c != '.' && c != '_' && c != '-')) {
            return false;
        }
    }
    return name.size > 0 && name.size <= TOPIC_NAME_MAX && !slice_is(name, ".") &&
           !slice_is(name, "..");
}
