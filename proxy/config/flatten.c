#include "proxy/config/flatten.h"

#include <ctype.h>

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

static void unfold(struct flat_options *flat, const struct option_table *table, const char *prefix,
                   size_t base, struct arena *arena)
{
    for (const struct option *row = table->rows; row < table->rows + table->count; row++) {
        if (row->type == OPTION_GROUP) {
            unfold(flat, row->table, group_prefix(prefix, row, arena), base + row->offset, arena);
        } else {
            const char *name = arena_format(arena, "%s%s", prefix, row->name);
            flat->slots = arena_grow(arena, flat->slots, flat->count, sizeof *flat->slots);
            flat->slots[flat->count++] = (struct slot){row, name, flag_of(row, name, arena), base};
        }
    }
}

struct flat_options flat_options_of(const struct option_table *table, struct arena *arena)
{
    struct flat_options flat_options = {0};
    unfold(&flat_options, table, "", 0, arena);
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
    const char *form = row->form != NULL      ? row->form
                       : row->choices != NULL ? row->choices[0]
                                              : by_type[row->type];
    for (size_t i = 1; row->form == NULL && row->choices != NULL && row->choices[i] != NULL; i++) {
        form = arena_format(arena, row->type == OPTION_CHOICES ? "%s, %s" : "%s | %s", form,
                            row->choices[i]);
    }
    return row->none != NULL ? arena_format(arena, "%s | %s", form, row->none) : form;
}
