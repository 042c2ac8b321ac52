#include "proxy/config/flatten.h"

#include <ctype.h>

#include "base/buffer.h"
#include "base/format.h"

static void measure(const struct option_table *table, size_t *slots, size_t *spans)
{
    (*spans)++;
    for (size_t i = 0; i < table->count; i++) {
        if (table->rows[i].type == OPTION_GROUP) {
            measure(table->rows[i].table, slots, spans);
        } else {
            (*slots)++;
        }
    }
}

static void unfold(struct flat_options *flat_options, struct span span, struct arena *arena)
{
    span.first = flat_options->count;
    for (size_t i = 0; i < span.table->count; i++) {
        const struct option *row = &span.table->rows[i];
        bool is_group = row->type == OPTION_GROUP;
        const char *name = arena_format(arena, "%s%s%s", span.prefix, row->name,
                                        is_group && row->name[0] != '\0' ? "." : "");
        if (is_group) {
            unfold(
                flat_options,
                (struct span){.table = row->table, .prefix = name, .base = span.base + row->offset},
                arena);
        } else {
            flat_options->slots[flat_options->count++] = (struct slot){row, name, span.base};
        }
    }
    span.end = flat_options->count;
    flat_options->spans[flat_options->span_count++] = span;
}

struct flat_options flat_options_of(const struct option_table *table, struct arena *arena)
{
    size_t slots = 0;
    size_t spans = 0;
    measure(table, &slots, &spans);
    struct flat_options flat_options = {
        .slots = arena_array(arena, slots, sizeof *flat_options.slots),
        .spans = arena_array(arena, spans, sizeof *flat_options.spans),
    };
    unfold(&flat_options, (struct span){.table = table, .prefix = ""}, arena);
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

const char *slot_flag(const struct slot *slot, struct arena *arena)
{
    if (slot->row->type == OPTION_LIST || slot->row->type == OPTION_MAP) {
        return NULL;
    }
    char *flag =
        arena_string(arena, slice_of(slot->row->flag != NULL ? slot->row->flag : slot->name));
    for (char *c = flag; *c != '\0'; c++) {
        *c = isalnum((unsigned char)*c) ? *c : '-';
    }
    return flag;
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
