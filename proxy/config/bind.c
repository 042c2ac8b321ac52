#include "proxy/config/bind.h"

#include <strings.h>

#include "base/format.h"
#include "base/json.h"
#include "proxy/config/value.h"

/* One struct being filled: the whole configuration, or an item of a list. */
struct option_scope {
    const struct sources *sources;
    struct arena *arena;
    const struct flat_options *flat_options;
    char *target;
    const char *path;             /* its name in errors: "", or such as "queues[2]." */
    struct config_position place; /* of an item */
    bool is_inherited;
    struct given *given;
    const char *prefix; /* of the table being checked */
};

/* One value on its way into a field. */
struct piece {
    const char *text;
    struct config_position place;
};

static void fill_struct(struct option_scope *scope);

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
    if (sources->echo != NULL && piece.place.source != NULL) {
        name = arena_format(sources->scratch, "%s%s", scope->path, name);
        json_array_append_new(
            sources->echo, json_pack("{s:o,s:o,s:o}", "setting", field_string(name, SIZE_MAX / 2),
                                     "value", field_string(piece.text, SIZE_MAX / 2), "from",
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
    bool ok =
        value_expand(node->text, sources->environment, !sources->skips_files, &text, &failure);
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

static void fill_pieces(const struct option_scope *scope, const struct slot *slot,
                        const struct piece *pieces, size_t count)
{
    clear(scope, slot);
    char *field =
        slot->row->type == OPTION_VALUES ? new_array(scope, slot, count) : field_of(scope, slot);
    for (size_t i = 0; i < count; i++) {
        parse_piece(scope, slot, pieces[i], field + i * slot->row->item_size);
    }
}

static void add_piece(struct buffer *pieces, struct piece piece)
{
    buffer_append(pieces, (struct slice){(const uint8_t *)&piece, sizeof piece});
}

/* A comma at the end starts no further piece. */
static void add_between_commas(const struct option_scope *scope, struct buffer *pieces,
                               struct piece whole)
{
    struct slice rest = slice_of(whole.text);
    do {
        struct slice text = slice_trim(slice_split(&rest, ','));
        add_piece(pieces, (struct piece){arena_string(scope->sources->scratch, text), whole.place});
    } while (slice_trim(rest).size > 0);
}

static void fill_from_list(const struct option_scope *scope, const struct slot *slot,
                           struct given given)
{
    struct buffer pieces = {0};
    for (const struct entry *item = given.node->first; item != NULL; item = item->next) {
        struct piece piece = {.place = {given.place.source, item->line}};
        if (!read_text(scope, slot->name, item->value, &piece)) {
            continue;
        }
        if (slot->row->splits_items) {
            add_between_commas(scope, &pieces, piece);
        } else {
            add_piece(&pieces, piece);
        }
    }
    fill_pieces(scope, slot, (const struct piece *)pieces.data, pieces.size / sizeof(struct piece));
    buffer_fini(&pieces);
}

static void fill_from_commas(const struct option_scope *scope, const struct slot *slot,
                             struct piece whole)
{
    struct buffer pieces = {0};
    add_between_commas(scope, &pieces, whole);
    fill_pieces(scope, slot, (const struct piece *)pieces.data, pieces.size / sizeof(struct piece));
    buffer_fini(&pieces);
}

static void fill_value(const struct option_scope *scope, const struct slot *slot,
                       struct given given)
{
    const struct option *row = slot->row;
    bool takes_several = row->type == OPTION_VALUES || row->type == OPTION_CHOICES;
    struct piece piece = {"", given.place};
    if (takes_several && given.node->kind == NODE_LIST) {
        fill_from_list(scope, slot, given);
    } else if (!read_text(scope, slot->name, given.node, &piece)) {
        return;
    } else if (row->none != NULL && strcasecmp(piece.text, row->none) == 0) {
        clear(scope, slot);
        echo(scope, slot->name, (struct piece){row->none, piece.place});
    } else if (takes_several && row->keeps_commas) {
        fill_pieces(scope, slot, &piece, 1);
    } else if (takes_several) {
        fill_from_commas(scope, slot, piece);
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
    struct piece piece = {
        .place = {entry->line > 0 ? scope->sources->path : flat_options_variable(name, scratch),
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
            .flat_options = &flat_options,
            .target = items + index * row->item_size,
            .path = arena_format(sources->scratch, "%s%s[%zu].", scope->path, slot->name, index),
            .place = {sources->path, entry->line},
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
        source_match_file(sources, &flat_options, entry->value, item.path, item.given);
        fill_struct(&item);
        free(item.given);
    }
}

static void report_missing(const struct option_scope *scope, const struct slot *slot)
{
    struct arena *scratch = scope->sources->scratch;
    const char *flag = slot_flag(slot, scratch);
    report(scope, slot->name, scope->place,
           scope->path[0] != '\0'
               ? "this is required"
               : arena_format(scratch, "this is required; give --%s %s, or set it in the file",
                              flag, slot_form(slot, scratch)));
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

static void fill_struct(struct option_scope *scope)
{
    const struct flat_options *flat_options = scope->flat_options;
    const struct config_errors *errors = scope->sources->errors;
    size_t *mistakes_before = mem_array(flat_options->count + 1, sizeof *mistakes_before);
    mistakes_before[0] = errors->count;
    for (size_t i = 0; i < flat_options->count; i++) {
        fill_slot(scope, &flat_options->slots[i], scope->given[i]);
        mistakes_before[i + 1] = errors->count;
    }
    for (size_t i = 0; i < flat_options->span_count; i++) {
        const struct span *span = &flat_options->spans[i];
        if (span->table->check != NULL &&
            mistakes_before[span->first] == mistakes_before[span->end]) {
            scope->prefix = span->prefix;
            span->table->check(scope->target + span->base, scope);
        }
    }
    free(mistakes_before);
}

void config_bind(const struct option_table *table, const struct sources *sources,
                 const struct node *root, void *target, struct arena *arena)
{
    struct flat_options flat_options = flat_options_of(table, sources->scratch);
    struct option_scope scope = {
        .sources = sources,
        .arena = arena,
        .flat_options = &flat_options,
        .target = target,
        .path = "",
        .given = arena_array(sources->scratch, flat_options.count, sizeof *scope.given),
    };
    if (root != NULL && root->kind == NODE_MAP) {
        source_match_file(sources, &flat_options, root, "", scope.given);
    } else if (root != NULL && root->kind != NODE_NULL) {
        config_errors_add(sources->errors, (struct config_position){sources->path, root->line},
                          "the file must hold KEY: VALUE lines");
        return;
    }
    source_match_outside(sources, &flat_options, scope.given);
    fill_struct(&scope);
}

static const char *whole_name(const struct option_scope *scope, const char *name)
{
    return arena_format(scope->sources->scratch, "%s%s", scope->prefix, name);
}

bool option_given(const struct option_scope *scope, const char *name)
{
    size_t index = flat_options_find(scope->flat_options, whole_name(scope, name));
    CHECK(index < scope->flat_options->count);
    return scope->given[index].node != NULL;
}

void option_error(struct option_scope *scope, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct failure failure = failure_of(format, arguments);
    va_end(arguments);

    name = whole_name(scope, name);
    size_t index = flat_options_find(scope->flat_options, name);
    bool is_given = index < scope->flat_options->count && scope->given[index].node != NULL;
    report(scope, name, is_given ? scope->given[index].place : scope->place, failure.cause);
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
    return !scope->sources->skips_files;
}
