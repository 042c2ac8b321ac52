/*
 * cmd_audit: reads the audit log, from the store and from what is not yet in it.
 *
 * A search has a handle of its own, so that it holds up no transaction. Each ring is read from its
 * newest line back, and only as far as need be.
 */
#include "base/clock.h"
#include "base/json.h"
#include "policy/effective_rule.h"
#include "shadow/ledger/command_handlers.h"

enum {
    USUAL_LINES = 100,
    LINES_MAX = 10 * 1000,
    REFUSAL_LINES = 50,
    SUMMARY_ROWS_MAX = 10 * 1000,
    EXAMPLES_MAX = 5,
};

struct audit_search {
    const json_t *filters;
    const char *id;
    int64_t after; /* both are values of `seq`, and exclusive */
    int64_t before;
    int64_t horizon;             /* no line at or below this `seq` can match */
    char since[CLOCK_TEXT_SIZE]; /* or empty */
    size_t most_per_ring;
    size_t oldest;     /* unless 0, it keeps only so many of the oldest lines */
    const char *text;  /* that some member has; or empty */
    bool only_repeats; /* lines whose count has grown */

    void (*take)(struct audit_search *s, json_t *line);
    json_t *result;      /* an array */
    json_t *rows_by_key; /* of a summary */
    int64_t newest_seq;
    struct failure store_trouble; /* or empty */

    json_t *unsaved; /* lines, by `seq`: they replace their stored versions */
    struct slice ring_prefix;
    size_t taken;
    size_t passed; /* lines of this ring that are above the horizon */
    bool has_more; /* of `oldest` */
    bool has_gap;  /* a ring no longer reaches back to `after` */
};

static bool matches_glob(const struct audit_search *s, const char *filter, const char *text)
{
    const char *glob = field_text(s->filters, filter);
    return glob[0] == '\0' || glob_match(glob, slice_of(text));
}

static bool matches_resource(const struct audit_search *s, const char *kind, const json_t *line)
{
    return field_text(s->filters, kind)[0] == '\0' ||
           (strcmp(field_text(line, "kind"), kind) == 0 &&
            matches_glob(s, kind, field_text(line, "resource")));
}

static bool has_text(const json_t *line, const char *text)
{
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach((json_t *)line, name, member)
    {
        if (json_is_string(member) && strcasestr(json_string_value(member), text) != NULL) {
            return true;
        }
    }
    return false;
}

/* A permit of two approvers has both, as "ann and bob". A token's name has no space. */
static bool matches_operator(const struct audit_search *s, const json_t *line)
{
    const char *names = field_text(line, "operator");
    const char *joint = strstr(names, " and ");
    return matches_glob(s, "operator", names) ||
           (joint != NULL && (matches_glob(s, "operator", joint + strlen(" and ")) ||
                              glob_match(field_text(s->filters, "operator"),
                                         slice_head(slice_of(names), (size_t)(joint - names)))));
}

static bool matches(const struct audit_search *s, const json_t *line)
{
    static const char *const plain[] = {"verdict", "action", "principal", "client", "instance"};
    for (size_t i = 0; i < COUNT_OF(plain); i++) {
        if (!matches_glob(s, plain[i], field_text(line, plain[i]))) {
            return false;
        }
    }
    if ((s->text != NULL && s->text[0] != '\0' && !has_text(line, s->text)) ||
        (s->only_repeats && json_object_get(line, "last_time") == NULL)) {
        return false;
    }
    int64_t seq = field_number(line, "seq");
    return seq > s->after && seq < s->before && seq <= s->newest_seq &&
           strcmp(audit_last_time(line), s->since) >= 0 && matches_resource(s, "topic", line) &&
           matches_resource(s, "group", line) && matches_operator(s, line) &&
           (s->id[0] == '\0' || strcmp(field_text(line, "id"), s->id) == 0 ||
            strcmp(field_text(line, "permit"), s->id) == 0);
}

static char *seq_text(const json_t *line)
{
    return mem_format("%lld", (long long)field_number(line, "seq"));
}

static bool visit_stored(void *context, struct slice key, struct slice value)
{
    struct audit_search *s = context;
    if (!slice_starts_with(key, s->ring_prefix)) {
        return false;
    }
    if (s->id[0] != '\0' && memmem(value.data, value.size, s->id, strlen(s->id)) == NULL) {
        return true; /* much quicker than decoding it */
    }
    json_t *line = field_decode(value);
    bool goes_on = line == NULL || field_number(line, "seq") > s->horizon;
    s->passed += goes_on;
    if (line != NULL && matches(s, line)) {
        char *seq = seq_text(line);
        if (json_object_get(s->unsaved, seq) == NULL) {
            s->take(s, line);
            s->taken++;
        }
        free(seq);
    }
    json_decref(line);
    return goes_on && s->taken < s->most_per_ring;
}

static void search_unsaved(struct ledger *l, struct audit_search *s)
{
    /* The persist lock keeps out lines that a failing commit is about to take back. */
    struct failure failure;
    produce_counters_drain(l->counters, l->audit, clock_unix_ms());
    bool is_open = persist_begin(l, &failure) && persist_save(l, false, &failure);
    int64_t saved_seq = 0;
    json_t *lines = audit_unsaved(l->audit, &s->newest_seq, &saved_seq);
    persist_end(l);
    if (is_open) {
        s->newest_seq = saved_seq; /* a later line's `seq` is not final */
    } else {
        s->store_trouble = failure;
    }
    for (size_t i = 0; i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        char *seq = seq_text(line);
        json_object_set(s->unsaved, seq, line);
        free(seq);
        if (matches(s, line)) {
            s->take(s, line);
        }
    }
    json_decref(lines);
}

static void search(struct ledger *l, struct audit_search *s)
{
    s->result = json_array();
    s->unsaved = json_object();
    search_unsaved(l, s);
    struct store *store = store_connect(l->env, &s->store_trouble);
    for (enum audit_ring ring = 0; store != NULL && ring < RING_COUNT; ring++) {
        uint8_t bytes[AUDIT_KEY_SIZE];
        struct slice first = audit_key(ring, 0, bytes);
        s->ring_prefix = slice_head(first, AUDIT_KEY_SIZE - sizeof(int64_t));
        s->taken = s->passed = 0;
        if (store_read(store, LEDGER_NAMESPACE, first, visit_stored, s, &s->store_trouble) !=
            STORE_OK) {
            break;
        }
        s->has_gap |= s->after > 0 && s->passed >= AUDIT_RING_LINES;
    }
    store_close(store);
    json_decref(s->unsaved);
}

static bool read_filters(struct command *cmd, struct audit_search *s)
{
    int64_t age_ms = -1;
    s->filters = cmd->request;
    s->id = field_text(cmd->request, "id");
    s->text = field_text(cmd->request, "text");
    s->before = INT64_MAX;
    if (!command_number(cmd, "after", INT64_MAX, &s->after) ||
        !command_number(cmd, "before", INT64_MAX, &s->before) ||
        !command_number(cmd, "since_ms", INT64_MAX, &age_ms)) {
        return false;
    }
    s->horizon = s->after;
    if (age_ms >= 0 && age_ms < clock_unix_ms()) {
        int64_t since_ms = clock_unix_ms() - age_ms;
        int64_t oldest_open = (since_ms - AUDIT_REPEAT_SPAN_MS) * AUDIT_SEQ_PER_MS;
        clock_format(since_ms, s->since);
        s->horizon = oldest_open > s->horizon ? oldest_open : s->horizon;
    }
    return true;
}

static json_t *with_warnings(const struct audit_search *s, json_t *response)
{
    json_t *warnings = json_array();
    if (s->store_trouble.cause[0] != '\0') {
        field_append_format(warnings,
                            "Lines may be missing, and the newest are not yet durable: %s.",
                            s->store_trouble.cause);
    }
    if (s->has_gap) {
        field_append_format(warnings, "Some lines after that seq are no longer in the log.");
    }
    json_object_set_new(response, "warnings", warnings);
    return response;
}

static void take_line(struct audit_search *s, json_t *line)
{
    json_array_append(s->result, line);
}

static int compare_seq(const void *a, const void *b)
{
    int64_t left = field_number(*(json_t *const *)a, "seq");
    int64_t right = field_number(*(json_t *const *)b, "seq");
    return (left > right) - (left < right);
}

/* The last `most` of an array in that order. It takes the array over. */
static json_t *sorted_tail(json_t *array, int (*compare)(const void *, const void *), size_t most)
{
    size_t count = json_array_size(array);
    json_t **items = mem_array(count + 1, sizeof *items);
    for (size_t i = 0; i < count; i++) {
        items[i] = json_array_get(array, i);
    }
    qsort(items, count, sizeof *items, compare);
    json_t *tail = json_array();
    for (size_t i = count > most ? count - most : 0; i < count; i++) {
        json_array_append(tail, items[i]);
    }
    free(items);
    json_decref(array);
    return tail;
}

static int compare_seq_falling(const void *a, const void *b)
{
    return compare_seq(b, a); /* NOLINT(readability-suspicious-call-argument) */
}

static void drop_newest(struct audit_search *s)
{
    s->has_more |= json_array_size(s->result) > s->oldest;
    s->result = sorted_tail(s->result, compare_seq_falling, s->oldest);
}

static void take_old_line(struct audit_search *s, json_t *line)
{
    json_array_append(s->result, line);
    if (json_array_size(s->result) > 2 * s->oldest) {
        drop_newest(s);
    }
}

/* The "seq" is where to go on. It stays while the store is down, since lines may be missing. */
static json_t *search_oldest(struct ledger *l, struct audit_search *s, size_t limit)
{
    s->take = take_old_line;
    s->most_per_ring = SIZE_MAX;
    s->oldest = limit;
    search(l, s);
    if (s->store_trouble.cause[0] != '\0') {
        json_array_clear(s->result);
        s->has_more = false;
        s->newest_seq = s->after;
    }
    drop_newest(s);
    int64_t seq = s->has_more ? field_number(json_array_get(s->result, 0), "seq") : s->newest_seq;
    return with_warnings(
        s, json_pack("{s:o,s:b,s:I}", "lines", sorted_tail(s->result, compare_seq, SIZE_MAX),
                     "more", s->has_more, "seq", (json_int_t)(seq > s->after ? seq : s->after)));
}

json_t *audit_search_after(struct ledger *l, int64_t seq, int64_t repeated_since_ms, size_t limit)
{
    struct audit_search s = {.id = "", .after = seq, .horizon = seq, .before = INT64_MAX};
    if (repeated_since_ms > 0) {
        int64_t oldest_open = (repeated_since_ms - AUDIT_REPEAT_SPAN_MS) * AUDIT_SEQ_PER_MS;
        s.horizon = oldest_open > seq ? oldest_open : seq;
        s.only_repeats = true;
        clock_format(repeated_since_ms, s.since);
    }
    return search_oldest(l, &s, limit);
}

json_t *handle_audit(struct ledger *l, struct command *cmd)
{
    struct audit_search s = {.take = take_line};
    int64_t limit = USUAL_LINES;
    if (!read_filters(cmd, &s) || !command_number(cmd, "limit", LINES_MAX, &limit)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    if (command_flag(cmd, "oldest") && limit > 0) {
        return search_oldest(l, &s, (size_t)limit);
    }
    s.most_per_ring = (size_t)limit + 1;
    search(l, &s);
    bool has_more = json_array_size(s.result) > (size_t)limit;
    return with_warnings(&s, json_pack("{s:o,s:b,s:I}", "lines",
                                       sorted_tail(s.result, compare_seq, (size_t)limit), "more",
                                       has_more, "seq", (json_int_t)s.newest_seq));
}

json_t *audit_search_refusal(struct ledger *l, struct command *cmd, const char *id)
{
    json_t *filters = json_pack("{s:s}", "verdict", "*refuse*");
    struct audit_search s = {filters, id, .before = INT64_MAX, .most_per_ring = REFUSAL_LINES,
                             .take = take_line};
    search(l, &s);
    json_decref(filters);
    if (s.store_trouble.cause[0] != '\0') {
        json_decref(s.result);
        return command_refuse(cmd, COMMAND_UNAVAILABLE, "%s", s.store_trouble.cause);
    }
    return sorted_tail(s.result, compare_seq, REFUSAL_LINES);
}

static void add_example(json_t *row, const char *list, const char *name)
{
    json_t *examples = json_object_get(row, list);
    for (size_t i = 0; i < json_array_size(examples); i++) {
        if (strcmp(json_string_value(json_array_get(examples, i)), name) == 0) {
            return;
        }
    }
    if (name[0] != '\0' && json_array_size(examples) <= EXAMPLES_MAX) {
        json_array_append_new(examples,
                              json_string(json_array_size(examples) < EXAMPLES_MAX ? name : "..."));
    }
}

static json_t *summary_row(struct audit_search *s, const char *principal, const json_t *line,
                           size_t most)
{
    const char *verdict = field_text(line, "verdict");
    const char *action = field_text(line, "action");
    char *key = mem_format("%s %s %s", verdict, action, principal);
    json_t *row = json_object_get(s->rows_by_key, key);
    if (row == NULL && json_array_size(s->result) < most) {
        row = json_pack("{s:s,s:s,s:s,s:i,s:[],s:[]}", "principal", principal, "verdict", verdict,
                        "action", action, "count", 0, "clients", "resources");
        json_object_set(s->rows_by_key, key, row);
        json_array_append_new(s->result, row);
    }
    free(key);
    return row;
}

static void take_into_summary(struct audit_search *s, json_t *line)
{
    const char *verdict = field_text(line, "verdict");
    if (json_object_get(line, "operator") != NULL || strcmp(verdict, "drift") == 0 ||
        strcmp(verdict, "policy-changed") == 0 ||
        slice_starts_with(slice_of(verdict), slice_of("approval-"))) {
        return; /* not a verdict on a client */
    }
    json_t *row = summary_row(s, field_text(line, "principal"), line, SUMMARY_ROWS_MAX);
    row = row != NULL ? row : summary_row(s, "(others)", line, SIZE_MAX);
    field_set_number(row, "count", field_number(row, "count") + field_number(line, "count"));
    if (strcmp(audit_last_time(line), field_text(row, "last_time")) > 0) {
        field_set_word(row, "last_time", audit_last_time(line));
    }
    add_example(row, "clients", field_text(line, "client"));
    add_example(row, "resources", field_text(line, "resource"));
}

static int compare_rows(const void *a, const void *b)
{
    static const char *const keys[] = {"principal", "verdict", "action"};
    int order = 0;
    for (size_t i = 0; order == 0 && i < COUNT_OF(keys); i++) {
        order = strcmp(field_text(*(json_t *const *)a, keys[i]),
                       field_text(*(json_t *const *)b, keys[i]));
    }
    return order;
}

json_t *handle_summary(struct ledger *l, struct command *cmd)
{
    struct audit_search s = {.take = take_into_summary, .most_per_ring = SIZE_MAX};
    if (!read_filters(cmd, &s)) {
        return command_fail(cmd, COMMAND_INVALID);
    }
    s.rows_by_key = json_object();
    search(l, &s);
    json_decref(s.rows_by_key);
    return with_warnings(
        &s, json_pack("{s:o}", "summary", sorted_tail(s.result, compare_rows, SIZE_MAX)));
}
