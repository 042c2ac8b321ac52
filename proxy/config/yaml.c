#include "proxy/config/yaml.h"

#include <yaml.h>

#include "base/name_map.h"

enum {
    DEPTH_MAX = 32,
    ALIAS_BYTES_MAX = 4 * 1024 * 1024,
    NODE_BYTES = 16, /* what a node weighs besides its text */
};

#define NO_BREAK_SPACE "\xc2\xa0"
#define PASTED "as text that is copied from a web page can have"

struct anchor {
    const char *name;
    const struct node *node;
    size_t weight;
    size_t height;
    UT_hash_handle hh;
};

struct parse {
    yaml_parser_t parser;
    yaml_event_t event;
    struct slice text;
    const char *source;
    struct arena *arena;
    struct config_errors *errors;
    struct anchor *anchors;
    size_t weight;       /* of all nodes so far, as if aliases were copies */
    size_t alias_weight; /* the aliases' part of that */
    size_t deepest;      /* within the node being read */
};

static struct config_position here(const struct parse *p)
{
    return (struct config_position){p->source, (uint32_t)p->event.start_mark.line + 1};
}

static struct slice line_at(struct slice text, size_t index)
{
    struct slice line = SLICE_NULL;
    for (size_t i = 0; i <= index; i++) {
        line = text.data != NULL ? slice_split(&text, '\n') : SLICE_NULL;
    }
    return line;
}

static bool line_has(struct slice line, const char *text)
{
    return line.size > 0 && memmem(line.data, line.size, text, strlen(text)) != NULL;
}

static bool report_syntax(const struct parse *p)
{
    const yaml_parser_t *parser = &p->parser;
    struct config_position place = {p->source, (uint32_t)parser->problem_mark.line + 1};
    CHECK(parser->error != YAML_MEMORY_ERROR);
    if (parser->error == YAML_READER_ERROR) {
        for (size_t i = 0; i < parser->problem_offset && i < p->text.size; i++) {
            place.line += p->text.data[i] == '\n';
        }
        return config_errors_add(p->errors, place, "%s; save the file as UTF-8 text",
                                 parser->problem);
    }
    struct slice line = line_at(p->text, parser->problem_mark.line);
    size_t indent = 0;
    while (indent < line.size && line.data[indent] == ' ') {
        indent++;
    }
    if (indent < line.size && line.data[indent] == '\t') {
        return config_errors_add(p->errors, place,
                                 "YAML is indented with spaces, and this is a tab");
    }
    if (slice_starts_with(line, slice_of("```"))) {
        return config_errors_add(p->errors, place, "this is a Markdown code fence; remove it");
    }
    /* A key with one after its colon is taken for a value, and the next line gets the blame. */
    size_t first = parser->context != NULL ? parser->context_mark.line : parser->problem_mark.line;
    for (size_t i = first > 0 ? first - 1 : 0; i <= first; i++) {
        if (line_has(line_at(p->text, i), NO_BREAK_SPACE)) {
            place.line = (uint32_t)i + 1;
            return config_errors_add(p->errors, place,
                                     "not YAML: this line has a no-break space, " PASTED);
        }
    }
    if (line_has(line, "${") && parser->context != NULL &&
        strstr(parser->context, "flow") != NULL) {
        return config_errors_add(
            p->errors, place, "not YAML: inside [...] or {...}, put quotes around a value with ${");
    }
    if (parser->context == NULL) {
        return config_errors_add(p->errors, place, "not YAML: %s; check the indentation and quotes",
                                 parser->problem);
    }
    return config_errors_add(p->errors, place,
                             "not YAML: %s, %s from line %zu; check the indentation and quotes",
                             parser->problem, parser->context, parser->context_mark.line + 1);
}

static bool advance(struct parse *p)
{
    yaml_event_delete(&p->event);
    return yaml_parser_parse(&p->parser, &p->event) == 1 || report_syntax(p);
}

/* Keeps the first entry for each key. Only the first `own_count` are the map's own, not merged. */
static void drop_repeats(struct parse *p, struct node *map, size_t own_count)
{
    struct name_map lines = {0};
    size_t index = 0;
    for (struct entry **link = &map->first; *link != NULL; index++) {
        struct entry *entry = *link;
        const struct name_entry *first = name_map_find(&lines, slice_of(entry->key));
        if (first == NULL) {
            name_map_put(&lines, entry->key, "", entry->line);
            link = &entry->next;
            continue;
        }
        if (index < own_count) {
            config_errors_add(p->errors, (struct config_position){p->source, entry->line},
                              "\"%s\" is repeated; it was first on line %u", entry->key,
                              (uint32_t)first->number);
        }
        *link = entry->next;
        map->count--;
    }
    name_map_clear(&lines);
}

/* Returns the new end of the node's entries. */
static struct entry **append(struct parse *p, struct node *node, struct entry **end,
                             struct entry entry)
{
    *end = arena_array(p->arena, 1, sizeof entry);
    **end = (struct entry){entry.key, entry.line, entry.value, NULL};
    node->count++;
    return &(*end)->next;
}

/* `merged` is what `<<` gave: a map, a list of them, or NULL. */
static bool finish_map(struct parse *p, struct node *map, struct entry **end,
                       const struct node *merged)
{
    const struct entry only = {.value = merged};
    const struct entry *from = merged == NULL              ? NULL
                               : merged->kind == NODE_LIST ? merged->first
                                                           : &only;
    size_t own_count = map->count;
    for (; from != NULL; from = from->next) {
        if (from->value->kind != NODE_MAP) {
            return config_errors_add(p->errors, (struct config_position){p->source, map->line},
                                     "\"<<\" merges only maps");
        }
        for (const struct entry *entry = from->value->first; entry != NULL; entry = entry->next) {
            end = append(p, map, end, *entry);
        }
    }
    drop_repeats(p, map, own_count);
    return true;
}

static const struct node *read_node(struct parse *p, size_t depth);

/* Reads a map's key and advances to its value. */
static bool read_key(struct parse *p, struct entry *entry, size_t depth)
{
    struct config_position place = here(p);
    const struct node *key = read_node(p, depth + 1);
    if (key != NULL && key->text == NULL) {
        return config_errors_add(p->errors, place, "a key must be a word, not a list or a map");
    }
    entry->key = key != NULL ? key->text : NULL;
    return key != NULL && advance(p);
}

/* Of a list or a map. */
static bool read_entries(struct parse *p, struct node *node, size_t depth)
{
    struct entry **end = &node->first;
    const struct node *merged = NULL;
    while (advance(p)) {
        if (p->event.type == YAML_SEQUENCE_END_EVENT) {
            return true;
        }
        if (p->event.type == YAML_MAPPING_END_EVENT) {
            return finish_map(p, node, end, merged);
        }
        struct entry entry = {.line = here(p).line};
        if (node->kind == NODE_MAP && !read_key(p, &entry, depth)) {
            break;
        }
        entry.value = read_node(p, depth + 1);
        if (entry.value == NULL) {
            break;
        }
        if (!slice_is(slice_of(entry.key), "<<")) {
            end = append(p, node, end, entry);
        } else if (merged == NULL) {
            merged = entry.value;
        } else {
            return config_errors_add(p->errors, (struct config_position){p->source, entry.line},
                                     "\"<<\" is repeated; write <<: [*first, *second]");
        }
    }
    return false;
}

/* YAML takes these for part of the word, which then names another group or file than was meant. */
static bool looks_pasted(struct slice text)
{
    return slice_starts_with(text, slice_of(NO_BREAK_SPACE)) ||
           slice_ends_with(text, slice_of(NO_BREAK_SPACE)) ||
           slice_starts_with(text, slice_of("“")) || slice_starts_with(text, slice_of("‘"));
}

static bool read_scalar(struct parse *p, struct node *node)
{
    struct slice text = {p->event.data.scalar.value, p->event.data.scalar.length};
    if (slice_contains(text, '\0')) {
        return config_errors_add(p->errors, here(p), "a value may not hold a NUL character");
    }
    if (p->event.data.scalar.plain_implicit && looks_pasted(text)) {
        return config_errors_add(p->errors, here(p),
                                 "a no-break space or a curly quote, " PASTED
                                 "; retype it, or put straight quotes around it");
    }
    bool is_null = p->event.data.scalar.plain_implicit &&
                   (text.size == 0 || slice_is(text, "~") || slice_is(text, "null") ||
                    slice_is(text, "Null") || slice_is(text, "NULL"));
    node->kind = is_null ? NODE_NULL : NODE_TEXT;
    node->text = arena_string(p->arena, text);
    p->weight += text.size;
    return true;
}

static bool reach(struct parse *p, size_t depth)
{
    p->deepest = depth > p->deepest ? depth : p->deepest;
    return depth <= DEPTH_MAX ||
           config_errors_add(p->errors, here(p), "nested deeper than the limit of %d", DEPTH_MAX);
}

static const struct node *read_alias(struct parse *p, size_t depth)
{
    const char *name = (const char *)p->event.data.alias.anchor;
    struct anchor *anchor = NULL;
    HASH_FIND_STR(p->anchors, name, anchor);
    if (anchor == NULL) {
        /* The name stays out of the message: it may be a password that starts with a star. */
        config_errors_add(p->errors, here(p),
                          "this alias has no anchor before it; quote a value that starts with *");
        return NULL;
    }
    p->weight += anchor->weight;
    p->alias_weight += anchor->weight;
    if (p->alias_weight > ALIAS_BYTES_MAX) {
        config_errors_add(p->errors, here(p), "aliases repeat more than the limit of %d bytes",
                          ALIAS_BYTES_MAX);
        return NULL;
    }
    return reach(p, depth + anchor->height) ? anchor->node : NULL;
}

/* Reads the node that the current event starts. */
static const struct node *read_node(struct parse *p, size_t depth)
{
    yaml_event_type_t type = p->event.type;
    if (type == YAML_ALIAS_EVENT) {
        return read_alias(p, depth);
    }
    /* The events that start a scalar, a list and a map all begin with these two members. */
    const char *anchor = (const char *)p->event.data.scalar.anchor;
    const char *tag = (const char *)p->event.data.scalar.tag;
    if (tag != NULL && strcmp(tag, YAML_STR_TAG) != 0) {
        config_errors_add(p->errors, here(p),
                          "tags are not read; quote a value that starts with !");
        return NULL;
    }
    anchor = anchor != NULL ? arena_string(p->arena, slice_of(anchor)) : NULL;
    size_t weight_before = p->weight;
    size_t deepest_before = p->deepest;
    p->weight += NODE_BYTES;
    p->deepest = 0;

    struct node *node = arena_array(p->arena, 1, sizeof *node);
    node->line = here(p).line;
    node->kind = type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAP;
    if (!reach(p, depth) ||
        !(type == YAML_SCALAR_EVENT ? read_scalar(p, node) : read_entries(p, node, depth))) {
        return NULL;
    }
    if (anchor != NULL) {
        struct anchor *added = arena_array(p->arena, 1, sizeof *added);
        struct anchor *replaced = NULL;
        *added =
            (struct anchor){anchor, node, p->weight - weight_before, .height = p->deepest - depth};
        HASH_REPLACE_STR(p->anchors, name, added, replaced);
    }
    p->deepest = deepest_before > p->deepest ? deepest_before : p->deepest;
    return node;
}

/* Templates leave empty documents around the real one, and those do no harm. */
static const struct node *read_stream(struct parse *p)
{
    const struct node *root = arena_array(p->arena, 1, sizeof *root);
    while (advance(p)) {
        if (p->event.type == YAML_STREAM_END_EVENT) {
            return root;
        }
        if (p->event.type != YAML_DOCUMENT_START_EVENT) {
            continue;
        }
        struct config_position start = here(p);
        const struct node *node = advance(p) ? read_node(p, 0) : NULL;
        if (node == NULL) {
            break;
        }
        if (node->kind != NODE_NULL && root->kind != NODE_NULL) {
            config_errors_add(p->errors, start,
                              "a second document starts here; there may be only one");
            break;
        }
        root = node->kind != NODE_NULL ? node : root;
    }
    return NULL;
}

const struct node *config_parse_yaml(struct slice text, const char *source, struct arena *arena,
                                     struct config_errors *errors)
{
    struct parse p = {.text = text, .source = source, .arena = arena, .errors = errors};
    CHECK(yaml_parser_initialize(&p.parser) == 1);
    yaml_parser_set_input_string(&p.parser, text.size > 0 ? text.data : (const uint8_t *)"",
                                 text.size);
    const struct node *root = read_stream(&p);
    HASH_CLEAR(hh, p.anchors);
    yaml_event_delete(&p.event);
    yaml_parser_delete(&p.parser);
    return root;
}

json_t *node_to_json(const struct node *node)
{
    if (node->kind == NODE_TEXT) {
        return json_string(node->text);
    }
    if (node->kind == NODE_NULL) {
        return json_real(0);
    }
    json_t *value = node->kind == NODE_LIST ? json_array() : json_object();
    for (const struct entry *e = node->first; e != NULL; e = e->next) {
        if (node->kind == NODE_LIST) {
            json_array_append_new(value, node_to_json(e->value));
        } else {
            json_object_set_new(value, e->key, node_to_json(e->value));
        }
    }
    return value;
}
