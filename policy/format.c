#include "policy/format.h"

#include <inttypes.h>

#include "base/units.h"
#include "policy/setting_table.h"

const char *format_duration(struct arena *arena, int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{86400000, "d"}, {3600000, "h"}, {60000, "min"}, {1000, "s"}};
    for (size_t i = 0; i < COUNT_OF(units) && ms > 0; i++) {
        if (ms % units[i].ms == 0) {
            return arena_format(arena, "%" PRId64 " %s", ms / units[i].ms, units[i].name);
        }
    }
    if (ms > units[1].ms) {
        size_t i = ms > units[0].ms ? 0 : 1;
        return arena_format(arena, "about %.1f %s", (double)ms / (double)units[i].ms,
                            units[i].name);
    }
    return arena_format(arena, "%" PRId64 " ms", ms);
}

const char *format_value(struct arena *arena, enum setting s, int64_t value)
{
    char text[SETTING_TEXT_SIZE];
    return arena_string(arena, slice_of(setting_format(s, value, text)));
}

const char *format_setting(struct arena *arena, enum setting s, int64_t value)
{
    const char *plain = format_value(arena, s, value);
    enum setting_type type = setting_row(s)->type;
    char size[UNITS_TEXT_SIZE];
    if (value == CONFIG_UNLIMITED) {
        return arena_format(arena, "%s (unlimited)", plain);
    }
    if (type == TYPE_MS && value >= 1000) {
        return arena_format(arena, "%s (%s)", plain, format_duration(arena, value));
    }
    if (type == TYPE_BYTES && value > 0 && value % 1024 == 0) {
        return arena_format(arena, "%s (%s)", plain, units_format_size((uint64_t)value, size));
    }
    return plain[0] != '\0' ? plain : "none";
}

const char *format_number(struct arena *arena, int64_t number)
{
    return arena_format(arena, "%" PRId64, number);
}

const char *format_resource(struct arena *arena, struct resource resource)
{
    if (resource.kind == RESOURCE_CLUSTER) {
        return "the cluster";
    }
    return arena_format(arena, "%s %s", resource_kind_name(resource.kind), resource.name);
}
