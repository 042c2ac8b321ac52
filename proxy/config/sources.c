#include "proxy/config/sources.h"

#include <ctype.h>

#include "base/format.h"
#include "proxy/config/suggest.h"
#include "proxy/config/value.h"

static bool is_section(const struct flat_options *flat_options, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < flat_options->count; i++) {
        if (strncmp(flat_options->slots[i].name, name, length) == 0 &&
            flat_options->slots[i].name[length] == '.') {
            return true;
        }
    }
    return false;
}

static void report_unknown(const struct option_scope *scope, const char *prefix,
                           const struct entry *entry)
{
    const struct sources *sources = scope->sources;
    struct config_position place = {sources->input.path, entry->line};
    int length = (int)strcspn(entry->key, ":="); /* what follows may be a secret */
    if (entry->key[length] != '\0' || sources->errors->count >= CONFIG_ERRORS_KEPT_MAX) {
        config_errors_add(sources->errors, place, "%s%s%.*s: write KEY: VALUE, with the space",
                          scope->path, prefix, length, entry->key);
        return;
    }
    struct suggestion suggestion = {.typed = entry->key};
    const char *elsewhere = NULL;
    for (size_t i = 0; i < scope->flat_options.count; i++) {
        const char *name = scope->flat_options.slots[i].name;
        if (slice_starts_with(slice_of(name), slice_of(prefix))) {
            struct slice rest = slice_of(name + strlen(prefix));
            suggest_consider(&suggestion,
                             strchr(entry->key, '.') != NULL
                                 ? name + strlen(prefix)
                                 : arena_string(sources->scratch, slice_split(&rest, '.')));
        }
        const char *last = strrchr(name, '.') != NULL ? strrchr(name, '.') + 1 : name;
        elsewhere = elsewhere == NULL && strcmp(last, entry->key) == 0 ? name : elsewhere;
    }
    if (elsewhere != NULL && (suggestion.best == NULL || suggestion.distance > 1)) {
        config_errors_add(sources->errors, place,
                          "unknown key \"%s%s%s\"; did you mean \"%s%s\"? Check the indentation",
                          scope->path, prefix, entry->key, scope->path, elsewhere);
    } else {
        config_errors_add(sources->errors, place, "unknown key \"%s%s%s\"%s", scope->path, prefix,
                          entry->key, suggest_text(&suggestion, ""));
    }
}

void source_match_file(const struct option_scope *scope, const struct node *map, const char *prefix)
{
    const struct sources *sources = scope->sources;
    for (const struct entry *entry = map->first; entry != NULL; entry = entry->next) {
        const char *name = arena_format(sources->scratch, "%s%s", prefix, entry->key);
        struct config_position place = {sources->input.path, entry->line};
        size_t index = flat_options_find(&scope->flat_options, name);
        if (index < scope->flat_options.count && scope->given[index].node != NULL) {
            config_errors_add(sources->errors, place,
                              "\"%s%s\" is repeated; it was first on line %u", scope->path, name,
                              scope->given[index].place.line);
        } else if (index < scope->flat_options.count) {
            scope->given[index] = (struct given){entry->value, .place = place};
        } else if (!is_section(&scope->flat_options, name)) {
            /* As in Compose files, a key that starts with x- is a place for anchors. */
            if (!sources->input.only_locates && strncmp(name, "x-", 2) != 0) {
                report_unknown(scope, prefix, entry);
            }
        } else if (entry->value->kind == NODE_MAP) {
            source_match_file(scope, entry->value, arena_format(sources->scratch, "%s.", name));
        } else if (entry->value->kind != NODE_NULL) {
            config_errors_add(sources->errors, place,
                              "%s%s: this is a section; put KEY: VALUE lines under it", scope->path,
                              name);
        }
    }
}

static const struct node *text_node(const struct sources *sources, const char *text)
{
    struct node *node = arena_array(sources->scratch, 1, sizeof *node);
    *node = (struct node){.kind = NODE_TEXT, .text = text};
    return node;
}

static void match_variable(const struct sources *sources, const char *name, struct given *given)
{
    const char *variable = flat_options_variable(name, sources->scratch);
    const char *text = value_of_variable(sources->environment, variable);
    if (text != NULL) {
        *given = (struct given){text_node(sources, text), .place.source = variable};
    }
}

/* Nodes may be shared by aliases, so the map is copied. */
static void replace_entry(const struct sources *sources, struct given *given, struct entry added)
{
    struct node *map = arena_array(sources->scratch, 1, sizeof *map);
    struct entry *entries = arena_array(
        sources->scratch, given->node != NULL ? given->node->count + 1 : 1, sizeof *entries);
    *map = (struct node){.kind = NODE_MAP, .first = entries};
    for (const struct entry *entry = given->node != NULL ? given->node->first : NULL; entry != NULL;
         entry = entry->next) {
        if (strcmp(entry->key, added.key) != 0) {
            entries[map->count] = *entry;
            entries[map->count].next = &entries[map->count + 1];
            map->count++;
        }
    }
    entries[map->count++] = added;
    given->node = map;
}

static void match_entries(const struct sources *sources, const char *name, struct given *given)
{
    if (given->node != NULL && given->node->kind != NODE_MAP && given->node->kind != NODE_NULL) {
        return;
    }
    struct slice prefix = slice_of(
        flat_options_variable(arena_format(sources->scratch, "%s.", name), sources->scratch));
    for (char *const *item = sources->environment; item != NULL && *item != NULL; item++) {
        struct slice value = slice_of(*item);
        struct slice variable = slice_split(&value, '=');
        if (value.size == 0 || !slice_starts_with(variable, prefix)) {
            continue;
        }
        char *key = arena_string(sources->scratch, slice_skip(variable, prefix.size));
        for (char *c = key; *c != '\0'; c++) {
            *c = *c == '_' ? '.' : (char)tolower((unsigned char)*c);
        }
        const struct node *node = text_node(sources, (const char *)value.data);
        replace_entry(sources, given, (struct entry){.key = key, .value = node});
    }
}

void source_match_outside(const struct option_scope *scope)
{
    const struct sources *sources = scope->sources;
    for (size_t i = 0; i < scope->flat_options.count; i++) {
        const struct slot *slot = &scope->flat_options.slots[i];
        struct given *given = &scope->given[i];
        const char *flag = slot->flag;
        if (slot->row->type == OPTION_MAP) {
            match_entries(sources, slot->name, given);
        }
        if (flag == NULL) {
            continue;
        }
        match_variable(sources, slot->name, given);
        match_variable(sources, flag, given);
        for (size_t j = 0; j < sources->input.flag_count; j++) {
            if (strcmp(sources->input.flags[j].name, flag) == 0) {
                *given =
                    (struct given){text_node(sources, sources->input.flags[j].value),
                                   .place.source = arena_format(sources->scratch, "--%s", flag)};
            }
        }
    }
}
