#include "proxy/config/errors.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"
#include "base/mem.h"

enum {
    TEXT_BYTES_MAX = 1024
};

static size_t kept_count(const struct config_errors *m)
{
    return m->count < CONFIG_ERRORS_KEPT_MAX ? m->count : CONFIG_ERRORS_KEPT_MAX;
}

void config_errors_fini(struct config_errors *m)
{
    for (size_t i = 0; i < kept_count(m); i++) {
        free(m->kept[i].text);
    }
    m->count = 0;
}

bool config_errors_add(struct config_errors *m, struct config_position place, const char *format,
                       ...)
{
    size_t at = m->count++;
    if (at >= CONFIG_ERRORS_KEPT_MAX) {
        return false;
    }
    char text[TEXT_BYTES_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    for (; at > 0 && m->kept[at - 1].line > place.line; at--) {
        m->kept[at] = m->kept[at - 1];
    }
    m->kept[at].line = place.line;
    if (place.source == NULL) {
        m->kept[at].text = mem_string(text);
    } else if (place.line == 0) {
        m->kept[at].text = mem_format("%s: %s", place.source, text);
    } else {
        m->kept[at].text = mem_format("%s:%u: %s", place.source, place.line, text);
    }
    return false;
}

json_t *config_errors_json(const struct config_errors *m)
{
    json_t *all = json_array();
    for (size_t i = 0; i < kept_count(m); i++) {
        json_array_append_new(all, field_string(m->kept[i].text, SIZE_MAX / 2));
    }
    return all;
}

void config_errors_summarise(const struct config_errors *m, struct failure *failure)
{
    CHECK(m->count > 0);
    failure_set(failure, "%s", m->kept[0].text);
    for (size_t i = 1; i < kept_count(m); i++) {
        failure_set(failure, "%s; %s", failure->cause, m->kept[i].text);
    }
    if (m->count > 1) {
        failure_wrap(failure, "%zu mistakes", m->count);
    }
}
