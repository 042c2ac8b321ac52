/* bind: fills a struct from its option table and the user's sources, and reports every error. */
#include <strings.h>

#include "base/format.h"
#include "base/json.h"
#include "proxy/config/sources.h"
#include "proxy/config/value.h"

/* One value on its way into a field. */
struct piece {
    const char *text;
    struct config_position place;
};

static void fill_struct(struct option_scope *scope, const struct option_table *table);

static bool report(const struct option_scope *scope, const char *name, struct config_position place,
                   const char *cause)
{
    struct config_errors *errors = scope->sources->errors;
    if (place.source != NULL && place.line == 0) { /* a flag or a variable names itself */
        return config_errors_add(errors, place, "%s", cause);
    }
    const char *whole = arena_format(scope->sources->scratch, "%s%s", scope->path, name);
    int length = (int)strlen(whole) - slice_ends_with(slice_of(whole), slice_of("."));
    return config_errors_add(errors, place, "%.*s%s%s", length, whole, length > 0 ? ": " : "",
                             cause);
}

static void echo(const struct option_scope *scope, const char *name, struct piece piece)
{
    const struct sources *sources = scope->sources;
    if (sources->input.echo != NULL && piece.place.source != NULL) {
        name = arena_format(sources->scratch, "%s%s", scope->path, name);
        json_array_append_new(sources->input.echo,
                              json_pack("{s:o,s:o,s:o}", "setting",
                                        field_string(name, SIZE_MAX / 2), "value",
                                        field_string(piece.text, SIZE_MAX / 2), "from",
                                        field_string(piece.place.source, SIZE_MAX / 2)));
    }
}

/* Only the file's text is expanded: a shell has already had its turn at flags and variables. */
static bool read_text(const struct option_scope *scope, const char *name, const struct node *node,
                      struct piece *piece)
{
    const struct sources *sources = scope->sources;
    if (node->kind != NODE_TEXT) {
        return report(scope, name, piece->place,
                      node->kind == NODE_NULL ? "the value is missing"
                                              : "this takes one value, not a list or a map");
    }
    piece->text = node->text;
    if (node->line == 0 || strchr(node->text, '$') == NULL) {
        return true;
    }
    struct buffer text = {0};
    struct failure failure;
    bool ok = value_expand(node->text, sources->environment, !sources->input.skips_files, &text,
                           &failure);
    piece->text = arena_string(sources->scratch, buffer_slice(&text));
    buffer_fini(&text);
    return ok || report(scope, name, piece->place, failure.cause);
}

static void parse_piece(const struct option_scope *scope, const struct slot *slot,
                        struct piece piece, void *field)
{
    struct failure failure;
    if (!value_parse(slot->row, piece.text, field, scope->arena, &failure)) {
        if (piece.place.line > 0 && piece.text[0] == '$' && piece.text[1] != '{') {
            failure_set(&failure, "%s; a variable is written ${NAME}", failure.cause);
        }
        report(scope, slot->name, piece.place, failure.cause);
        return;
    }
    piece.text = slot->row->is_secret
                     ? "(hidden)"
                     : value_format(slot->row, piece.text, field, scope->sources->scratch);
    echo(scope, slot->name, piece);
}

static char *field_of(const struct option_scope *scope, const struct slot *slot)
{
    return scope->target + slot->base + slot->row->offset;
}

static char *new_array(const struct option_scope *scope, const struct slot *slot, size_t count)
{
    char *items = arena_array(scope->arena, count, slot->row->item_size);
    memcpy(field_of(scope, slot), &items, sizeof items);
    memcpy(scope->target + slot->base + slot->row->count_offset, &count, sizeof count);
    return items;
}

static void clear(const struct option_scope *scope, const struct slot *slot)
{
    if (slot->row->item_size > 0) {
        memset(scope->target + slot->base + slot->row->count_offset, 0, sizeof(size_t));
    }
    memset(field_of(scope, slot), 0, slot->row->size);
}

/* Appends `whole`, or each piece between its commas. A comma at the end starts no further one. */
static void add_pieces(const struct option_scope *scope, struct buffer *pieces, struct piece whole,
                       bool splits)
{
    struct slice rest = slice_of(whole.text);
    do {
        struct piece piece = whole;
        if (splits) {
            piece.text = arena_string(scope->sources->scratch, slice_trim(slice_split(&rest, ',')));
        }
        buffer_append(pieces, (struct slice){(const uint8_t *)&piece, sizeof piece});
    } while (splits && slice_trim(rest).size > 0);
}

/* From the items of the list `node`, or else from `whole`. */
static void fill_several(const struct option_scope *scope, const struct slot *slot,
                         const struct node *node, struct piece whole)
{
    const struct option *row = slot->row;
    struct buffer pieces = {0};
    if (node->kind != NODE_LIST) {
        add_pieces(scope, &pieces, whole, !row->keeps_commas);
    }
    for (const struct entry *item = node->first; item != NULL; item = item->next) {
        struct piece piece = {.place = {whole.place.source, item->line}};
        if (read_text(scope, slot->name, item->value, &piece)) {
            add_pieces(scope, &pieces, piece, row->splits_items);
        }
    }
    size_t count = pieces.size / sizeof(struct piece);
    clear(scope, slot);
    char *field =
        row->type == OPTION_VALUES ? new_array(scope, slot, count) : field_of(scope, slot);
    for (size_t i = 0; i < count; i++) {
        parse_piece(scope, slot, ((const struct piece *)pieces.data)[i],
                    field + i * row->item_size);
    }
    buffer_fini(&pieces);
}

static void fill_value(const struct option_scope *scope, const struct slot *slot,
                       struct given given)
{
    const struct option *row = slot->row;
    bool takes_several = row->type == OPTION_VALUES || row->type == OPTION_CHOICES;
    struct piece piece = {"", given.place};
    if (takes_several && given.node->kind == NODE_LIST) {
        fill_several(scope, slot, given.node, piece);
    } else if (!read_text(scope, slot->name, given.node, &piece)) {
        return;
    } else if (row->none != NULL && strcasecmp(piece.text, row->none) == 0) {
        clear(scope, slot);
        echo(scope, slot->name, (struct piece){row->none, piece.place});
    } else if (takes_several) {
        fill_several(scope, slot, given.node, piece);
    } else {
        parse_piece(scope, slot, piece, field_of(scope, slot));
    }
}

static void fill_entry(const struct option_scope *scope, const struct slot *slot,
                       const struct entry *entry, void *item)
{
    struct arena *scratch = scope->sources->scratch;
    /* After a colon with no space, the rest of the "key" may be a secret. */
    int key_length = (int)strcspn(entry->key, ":=");
    const char *name = arena_format(scratch, "%s.%.*s", slot->name, key_length, entry->key);
    struct piece piece = {.place = {entry->line > 0 ? scope->sources->input.path
                                                    : flat_options_variable(name, scratch),
                                    entry->line}};
    if (!read_text(scope, name, entry->value, &piece)) {
        return;
    }
    struct property property = {arena_string(scope->arena, slice_of(entry->key)),
                                arena_string(scope->arena, slice_of(piece.text))};
    struct failure failure;
    if (slot->row->parse_entry == NULL) {
        memcpy(item, &property, sizeof property);
    } else if (!slot->row->parse_entry(property, item, &failure)) {
        report(scope, name, piece.place, failure.cause);
    }
    echo(scope, name, (struct piece){slot->row->is_secret ? "(hidden)" : piece.text, piece.place});
}

static void fill_map(const struct option_scope *scope, const struct slot *slot, struct given given)
{
    if (given.node->kind != NODE_MAP && given.node->kind != NODE_NULL) {
        report(scope, slot->name, given.place, "this takes KEY: VALUE lines");
        return;
    }
    char *item = new_array(scope, slot, given.node->count);
    for (const struct entry *entry = given.node->first; entry != NULL; entry = entry->next) {
        fill_entry(scope, slot, entry, item);
        item += slot->row->item_size;
    }
}

static void fill_list(const struct option_scope *scope, const struct slot *slot, struct given given)
{
    const struct option *row = slot->row;
    const struct sources *sources = scope->sources;
    if (given.node->kind != NODE_LIST && given.node->kind != NODE_NULL) {
        report(scope, slot->name, given.place, "this takes a list; start each item with \"- \"");
        return;
    }
    struct flat_options flat_options = flat_options_of(row->table, sources->scratch);
    char *items = new_array(scope, slot, given.node->count);
    size_t index = 0;
    for (const struct entry *entry = given.node->first; entry != NULL; entry = entry->next) {
        struct option_scope item = {
            .sources = sources,
            .arena = scope->arena,
            .flat_options = flat_options,
            .target = items + index * row->item_size,
            .path = arena_format(sources->scratch, "%s%s[%zu].", scope->path, slot->name, index),
            .place = {sources->input.path, entry->line},
            .is_inherited = row->inherits,
        };
        index++;
        if (entry->value->kind != NODE_MAP) {
            report(&item, "", item.place, "an item of this list takes KEY: VALUE lines");
            continue;
        }
        if (row->inherits) {
            memcpy(item.target, scope->target + slot->base + row->defaults_offset, row->item_size);
        }
        item.given = mem_array(flat_options.count, sizeof *item.given);
        source_match_file(&item, entry->value, "");
        fill_struct(&item, row->table);
        free(item.given);
    }
}

static void report_missing(const struct option_scope *scope, const struct slot *slot)
{
    struct arena *scratch = scope->sources->scratch;
    report(scope, slot->name, scope->place,
           scope->path[0] != '\0'
               ? "this is required"
               : arena_format(scratch, "this is required; give --%s %s, or set it in the file",
                              slot->flag, slot_form(slot, scratch)));
}

static void fill_slot(const struct option_scope *scope, const struct slot *slot, struct given given)
{
    const struct option *row = slot->row;
    /* Also under a given value, so that one error does not lead to others. */
    if (row->fallback != NULL && !scope->is_inherited) {
        struct node fallback = {.kind = NODE_TEXT, .text = row->fallback};
        fill_value(scope, slot, (struct given){.node = &fallback});
    }
    if (given.node == NULL) {
        if (row->required) {
            report_missing(scope, slot);
        }
    } else if (row->type == OPTION_LIST) {
        fill_list(scope, slot, given);
    } else if (row->type == OPTION_MAP) {
        fill_map(scope, slot, given);
    } else if (row->required && given.node->kind == NODE_LIST && given.node->count == 0) {
        report(scope, slot->name, given.place, "the list is empty");
    } else {
        fill_value(scope, slot, given);
    }
}

/* Checks inner tables first. `*given` steps over the table's slots. Returns whether each was filled
 * without an error. */
static bool check_table(struct option_scope *scope, const struct option_table *table,
                        const char *prefix, char *target, const struct given **given)
{
    bool is_filled = true;
    for (const struct option *row = table->rows; row < table->rows + table->count; row++) {
        is_filled &=
            row->type != OPTION_GROUP
                ? !(*given)++->has_error
                : check_table(scope, row->table, group_prefix(prefix, row, scope->sources->scratch),
                              target + row->offset, given);
    }
    if (is_filled && table->check != NULL) {
        scope->prefix = prefix;
        table->check(target, scope);
    }
    return is_filled;
}

static void fill_struct(struct option_scope *scope, const struct option_table *table)
{
    for (size_t i = 0; i < scope->flat_options.count; i++) {
        size_t errors_before = scope->sources->errors->count;
        fill_slot(scope, &scope->flat_options.slots[i], scope->given[i]);
        scope->given[i].has_error = scope->sources->errors->count > errors_before;
    }
    check_table(scope, table, "", scope->target, &(const struct given *){scope->given});
}

void config_bind(const struct option_table *table, const struct sources *sources,
                 const struct node *root, void *target, struct arena *arena)
{
    struct option_scope scope = {
        .sources = sources,
        .arena = arena,
        .flat_options = flat_options_of(table, sources->scratch),
        .target = target,
        .path = "",
    };
    scope.given = arena_array(sources->scratch, scope.flat_options.count, sizeof *scope.given);
    if (root != NULL && root->kind == NODE_MAP) {
        source_match_file(&scope, root, "");
    } else if (root != NULL && root->kind != NODE_NULL) {
        config_errors_add(sources->errors,
                          (struct config_position){sources->input.path, root->line},
                          "the file must hold KEY: VALUE lines");
        return;
    }
    source_match_outside(&scope);
    fill_struct(&scope, table);
}

static const char *whole_name(const struct option_scope *scope, const char *name)
{
    return arena_format(scope->sources->scratch, "%s%s", scope->prefix, name);
}

bool option_given(const struct option_scope *scope, const char *name)
{
    size_t index = flat_options_find(&scope->flat_options, whole_name(scope, name));
    CHECK(index < scope->flat_options.count);
    return scope->given[index].node != NULL;
}

void option_error(struct option_scope *scope, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure failure = failure_of(format, arguments);
    va_end(arguments);

    name = whole_name(scope, name);
    size_t index = flat_options_find(&scope->flat_options, name);
    bool is_given = index < scope->flat_options.count && scope->given[index].node != NULL;
    report(scope, name, is_given ? scope->given[index].place : scope->place, failure.cause);
}

void option_require(struct option_scope *scope, const char *name, bool is_met, const char *what)
{
    if (!is_met && option_given(scope, name)) {
        option_error(scope, name, "this needs %s", what);
    }
}

struct arena *option_arena(struct option_scope *scope)
{
    return scope->arena;
}

const char *option_variable(const struct option_scope *scope, const char *name)
{
    return value_of_variable(scope->sources->environment, name);
}

bool option_reads_files(const struct option_scope *scope)
{
    return !scope->sources->input.skips_files;
}
