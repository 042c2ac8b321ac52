#include "proxy/config/flatten.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/format.h"

static const char *flag_of(const struct option *row, const char *name, struct arena *arena)
{
    if (row->type == OPTION_LIST || row->type == OPTION_MAP) {
        return NULL;
    }
    char *flag = arena_string(arena, slice_of(row->flag != NULL ? row->flag : name));
    for (char *c = flag; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) ? *c : '-';
    }
    return flag;
}

const char *group_prefix(const char *prefix, const struct option *group, struct arena *arena)
{
    return group->name[0] != '\0' ? arena_format(arena, "%s%s.", prefix, group->name) : prefix;
}

static void unfold(struct buffer *slots, const struct option_table *table, const char *prefix,
                   size_t base, struct arena *arena)
{
    for (const struct option *row = table->rows; row < table->rows + table->count; row++) {
        if (row->type == OPTION_GROUP) {
            unfold(slots, row->table, group_prefix(prefix, row, arena), base + row->offset, arena);
        } else {
            const char *name = arena_format(arena, "%s%s", prefix, row->name);
            struct slot slot = {row, name, flag_of(row, name, arena), base};
            buffer_append(slots, (struct slice){(const uint8_t *)&slot, sizeof slot});
        }
    }
}

struct flat_options flat_options_of(const struct option_table *table, struct arena *arena)
{
    struct buffer slots = {0};
    unfold(&slots, table, "", 0, arena);
    struct flat_options flat_options = {
        (struct slot *)arena_slice(arena, buffer_slice(&slots)).data,
        slots.size / sizeof(struct slot)};
    buffer_fini(&slots);
    return flat_options;
}

size_t flat_options_find(const struct flat_options *flat_options, const char *name)
{
    size_t index = 0;
    while (index < flat_options->count && strcmp(flat_options->slots[index].name, name) != 0) {
        index++;
    }
    return index;
}

const char *flat_options_variable(const char *name, struct arena *arena)
{
    char *variable = arena_format(arena, "HOLDFAST_%s", name);
    for (char *c = variable; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    }
    return variable;
}

const char *slot_form(const struct slot *slot, struct arena *arena)
{
    static const char *const by_type[] = {
        [OPTION_BOOL] = "true | false", [OPTION_NUMBER] = "N",  [OPTION_DURATION] = "DURATION",
        [OPTION_SIZE] = "SIZE",         [OPTION_TEXT] = "TEXT", [OPTION_CUSTOM] = "TEXT",
        [OPTION_VALUES] = "TEXT,...",   [OPTION_MAP] = "map",   [OPTION_LIST] = "list",
    };
    const struct option *row = slot->row;
    struct buffer form = {0};
    if (row->form != NULL || row->choices == NULL) {
        buffer_format(&form, "%s", row->form != NULL ? row->form : by_type[row->type]);
    } else {
        for (size_t i = 0; row->choices[i] != NULL; i++) {
            const char *separator = row->type == OPTION_CHOICES ? ", " : " | ";
            buffer_format(&form, "%s%s", i > 0 ? separator : "", row->choices[i]);
        }
    }
    if (row->none != NULL) {
        buffer_format(&form, " | %s", row->none);
    }
    const char *text = arena_string(arena, buffer_slice(&form));
    buffer_fini(&form);
    return text;
}
