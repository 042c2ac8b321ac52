#include "shadow/audit/audit.h"

#include <pthread.h>
#include <utlist.h>

#include "base/hash.h"
#include "base/json.h"

enum {
    REPEAT_GAP_MS = 60 * 1000,
    JOURNALS_MAX = 64,
};

#define OTHER_JOURNALS "*"

struct line {
    json_t *json;
    enum audit_ring ring;
    int64_t first_ms;
    int64_t last_ms;
    int64_t count;
    int64_t saved_count;
    int64_t saving_count;   /* in the save under way; or 0 */
    int64_t position;       /* in its ring, from 1; 0 until it is saved */
    int64_t tried_position; /* in a save that failed, and may yet have landed; or 0 */
    int64_t journal_seq;    /* its `seq` in the journal; 0 if it is not there */
    bool is_provisional;
    bool is_replayed;

    char *sameness; /* its text without times and counts, while it takes repeats; else NULL */
    UT_hash_handle hh;
    struct line *prev;
    struct line *next;
};

struct audit {
    const char *instance;
    struct metric *lumped;
    pthread_mutex_t lock;
    struct line *first; /* in the order of `seq` */
    struct line *by_sameness;
    size_t held[RING_COUNT];
    int64_t seq;
    struct audit_head saved;
    struct audit_head saving;
    struct buffer journaled;
};

struct audit *audit_new(const char *instance, struct metrics *metrics)
{
    struct audit *a = mem_alloc(sizeof *a);
    pthread_mutex_init(&a->lock, NULL);
    a->instance = instance;
    a->lumped = metrics_limit(metrics, "audit.lines_per_minute");
    return a;
}

static void close_to_repeats(struct audit *a, struct line *line)
{
    if (line->sameness != NULL) {
        HASH_DEL(a->by_sameness, line);
        free(line->sameness);
        line->sameness = NULL;
    }
}

static void remove_line(struct audit *a, struct line *line)
{
    DL_DELETE(a->first, line);
    a->held[line->ring]--;
    close_to_repeats(a, line);
    json_decref(line->json);
    free(line);
}

void audit_free(struct audit *a)
{
    while (a->first != NULL) {
        remove_line(a, a->first);
    }
    json_decref(a->saved.journals);
    json_decref(a->saving.journals);
    buffer_fini(&a->journaled);
    pthread_mutex_destroy(&a->lock);
    free(a);
}

json_t *audit_line(const char *verdict)
{
    json_t *line = json_object();
    field_set_word(line, "verdict", verdict);
    return line;
}

const char *audit_last_time(const json_t *line)
{
    const char *last = field_text(line, "last_time");
    return last[0] != '\0' ? last : field_text(line, "time");
}

struct slice audit_key(enum audit_ring ring, int64_t position, uint8_t key[AUDIT_KEY_SIZE])
{
    uint64_t falling = position > 0 ? ~(uint64_t)position : 0;
    key[0] = 'a';
    key[1] = (uint8_t)('0' + ring);
    key[2] = '/';
    for (size_t i = 3; i < AUDIT_KEY_SIZE; i++) {
        key[i] = (uint8_t)(falling >> (8 * (AUDIT_KEY_SIZE - 1 - i)));
    }
    return (struct slice){key, AUDIT_KEY_SIZE};
}

static struct line *append(struct audit *a, enum audit_ring ring, json_t *json, int64_t count)
{
    struct line *line = mem_alloc(sizeof *line);
    *line = (struct line){.json = json, .ring = ring, .count = count};
    DL_APPEND(a->first, line);
    a->held[ring]++;
    return line;
}

static bool takes_repeat(const struct line *line, int64_t unix_ms)
{
    return unix_ms >= line->first_ms - REPEAT_GAP_MS && unix_ms < line->last_ms + REPEAT_GAP_MS &&
           unix_ms < line->first_ms + AUDIT_REPEAT_SPAN_MS;
}

/* A full ring cannot start a line an hour either, so there the old one goes on. */
static bool count_repeat(struct audit *a, const char *sameness, int64_t count, int64_t unix_ms)
{
    struct line *line = NULL;
    HASH_FIND_STR(a->by_sameness, sameness, line);
    if (line == NULL) {
        return false;
    }
    if (!takes_repeat(line, unix_ms) && a->held[line->ring] < AUDIT_OPEN_MAX) {
        close_to_repeats(a, line);
        return false;
    }
    line->count += count;
    line->last_ms = unix_ms > line->last_ms ? unix_ms : line->last_ms;
    return true;
}

static json_t *lumped(json_t *line)
{
    json_t *lump = audit_line(field_text(line, "verdict"));
    field_set_word(lump, "action", field_text(line, "action"));
    field_set_word(lump, "text", "too many different lines at once: these were only counted");
    json_decref(line);
    return lump;
}

static void add_new(struct audit *a, struct audit_note note, char *sameness, int64_t unix_ms)
{
    a->seq = unix_ms * AUDIT_SEQ_PER_MS > a->seq ? unix_ms * AUDIT_SEQ_PER_MS : a->seq + 1;
    json_t *json = json_object();
    field_set_number(json, "seq", a->seq);
    field_set_time(json, "time", unix_ms);
    field_set_number(json, "count", note.count);
    field_set_word(json, "instance", a->instance);
    json_object_update_missing(json, note.line);

    struct line *line = append(a, note.ring, json, note.count);
    line->first_ms = line->last_ms = unix_ms;
    line->is_provisional = note.is_provisional;
    line->sameness = sameness;
    if (sameness != NULL) {
        HASH_ADD_KEYPTR(hh, a->by_sameness, sameness, strlen(sameness), line);
    }
    if (note.is_journaled) {
        line->journal_seq = a->seq;
        char *text = field_encode(json);
        buffer_format(&a->journaled, "%s\n", text);
        free(text);
    }
}

void audit_add(struct audit *a, struct audit_note note, int64_t unix_ms)
{
    /* An operator's changes are never counted together. They come no faster than one can type. */
    bool is_operator_event =
        note.is_provisional ||
        (note.ring == RING_PERMITS && json_object_get(note.line, "operator") != NULL);
    char *sameness = is_operator_event ? NULL : field_encode(note.line);
    note.count = note.count > 0 ? note.count : 1;

    pthread_mutex_lock(&a->lock);
    bool is_repeat = !is_operator_event && count_repeat(a, sameness, note.count, unix_ms);
    if (!is_operator_event && !is_repeat && a->held[note.ring] >= AUDIT_OPEN_MAX) {
        metric_add(a->lumped, 1);
        note.line = lumped(note.line);
        free(sameness);
        sameness = field_encode(note.line);
        is_repeat = count_repeat(a, sameness, note.count, unix_ms);
    }
    if (!is_repeat) {
        add_new(a, note, sameness, unix_ms);
        sameness = NULL;
    }
    pthread_mutex_unlock(&a->lock);
    free(sameness);
    json_decref(note.line);
}

static bool is_replay_of_stored(const struct audit *a, const struct line *line)
{
    const json_t *journals = a->saved.journals;
    const char *instance = field_text(line->json, "instance");
    return line->is_replayed && line->position == 0 &&
           line->journal_seq <= field_number(journals, json_object_get(journals, instance) != NULL
                                                           ? instance
                                                           : OTHER_JOURNALS);
}

void audit_replay(struct audit *a, json_t *line)
{
    int64_t seq = field_stamp(line, "seq");
    pthread_mutex_lock(&a->lock);
    if (seq != 0) {
        struct line *added = append(a, RING_PERMITS, json_deep_copy(line), 1);
        added->is_replayed = true;
        added->journal_seq = seq;
        a->seq = seq > a->seq ? seq : a->seq;
    }
    pthread_mutex_unlock(&a->lock);
}

static void set_saved(struct audit *a, struct audit_head head)
{
    json_incref(head.journals);
    json_decref(a->saved.journals);
    a->saved = head;
}

void audit_load(struct audit *a, struct audit_head head)
{
    pthread_mutex_lock(&a->lock);
    set_saved(a, head);
    a->seq = head.seq > a->seq ? head.seq : a->seq;
    for (struct line *line = a->first, *next; line != NULL; line = next) {
        next = line->next;
        if (is_replay_of_stored(a, line)) {
            remove_line(a, line);
        }
    }
    pthread_mutex_unlock(&a->lock);
}

struct stored_line_check {
    struct slice key;
    json_t *line;
};

static bool on_probed(void *context, struct slice key, struct slice value)
{
    struct stored_line_check *p = context;
    p->line = slice_equal(key, p->key) ? field_decode(value) : NULL;
    return false;
}

/* Lines are only added meanwhile, so the walk can let go of the lock. */
bool audit_verify(struct audit *a, struct store *store, struct failure *failure)
{
    bool ok = true;
    pthread_mutex_lock(&a->lock);
    for (struct line *line = a->first; ok && line != NULL; line = line->next) {
        int64_t position = line->position != 0 ? line->position : line->tried_position;
        if (position == 0) {
            continue;
        }
        uint8_t key[AUDIT_KEY_SIZE];
        struct stored_line_check p = {.key = audit_key(line->ring, position, key)};
        pthread_mutex_unlock(&a->lock);
        ok = store_read(store, LEDGER_NAMESPACE, p.key, on_probed, &p, failure) == STORE_OK;
        pthread_mutex_lock(&a->lock);
        bool is_there =
            field_number(p.line, "seq") == field_number(line->json, "seq") &&
            strcmp(field_text(p.line, "instance"), field_text(line->json, "instance")) == 0;
        if (ok) {
            line->position = is_there ? position : 0;
            line->saved_count = is_there ? field_number(p.line, "count") : 0;
            line->tried_position = 0;
        }
        json_decref(p.line);
    }
    pthread_mutex_unlock(&a->lock);
    return ok;
}

bool audit_is_unsaved(struct audit *a, bool or_counts)
{
    pthread_mutex_lock(&a->lock);
    bool found = false;
    for (const struct line *line = a->first; line != NULL && !found; line = line->next) {
        found = line->position == 0 || (or_counts && line->count != line->saved_count);
    }
    pthread_mutex_unlock(&a->lock);
    return found;
}

static const json_t *up_to_date(struct line *line)
{
    if (line->last_ms != line->first_ms) {
        field_set_time(line->json, "last_time", line->last_ms);
    }
    field_set_number(line->json, "count", line->count);
    return line->json;
}

static void mark_journal(json_t *journals, const struct line *line)
{
    const char *instance = field_text(line->json, "instance");
    if (line->journal_seq > field_number(journals, instance)) {
        field_set_number(journals, instance, line->journal_seq);
    }
    if (json_object_size(journals) <= JOURNALS_MAX) {
        return;
    }
    const char *oldest = NULL;
    for (void *i = json_object_iter(journals); i != NULL; i = json_object_iter_next(journals, i)) {
        const char *name = json_object_iter_key(i);
        if (strcmp(name, OTHER_JOURNALS) != 0 &&
            (oldest == NULL || field_number(journals, name) < field_number(journals, oldest))) {
            oldest = name;
        }
    }
    field_set_number(journals, OTHER_JOURNALS, field_number(journals, oldest));
    json_object_del(journals, oldest);
}

static void place(struct line *line, struct audit_head *head, struct store_txn *batch)
{
    uint8_t key[AUDIT_KEY_SIZE];
    int64_t seq = field_number(line->json, "seq");
    head->seq = seq > head->seq ? seq : head->seq + 1;
    field_set_number(line->json, "seq", head->seq);
    line->position = ++head->ends[line->ring];
    if (line->position > AUDIT_RING_LINES) {
        store_txn_put(batch, audit_key(line->ring, line->position - AUDIT_RING_LINES, key), NULL);
    }
    if (line->journal_seq != 0) {
        mark_journal(head->journals, line);
    }
}

struct audit_head audit_collect(struct audit *a, struct store_txn *batch)
{
    uint8_t key[AUDIT_KEY_SIZE];
    pthread_mutex_lock(&a->lock);
    struct audit_head head = a->saved;
    head.journals = head.journals != NULL ? json_copy(head.journals) : json_object();
    for (struct line *line = a->first; line != NULL; line = line->next) {
        if (line->count == line->saved_count) {
            continue;
        }
        if (line->position == 0) {
            place(line, &head, batch);
        }
        if (line->position > head.ends[line->ring] - AUDIT_RING_LINES) {
            store_txn_put(batch, audit_key(line->ring, line->position, key), up_to_date(line));
        }
        line->saving_count = line->count;
    }
    json_decref(a->saving.journals);
    a->saving = head;
    a->seq = head.seq > a->seq ? head.seq : a->seq;
    pthread_mutex_unlock(&a->lock);
    return head;
}

void audit_saved(struct audit *a, bool is_durable)
{
    pthread_mutex_lock(&a->lock);
    if (is_durable) {
        set_saved(a, a->saving);
    }
    for (struct line *line = a->first, *next; line != NULL; line = next) {
        next = line->next;
        if (is_durable && line->saving_count != 0) {
            line->saved_count = line->saving_count;
        } else if (line->saved_count == 0) {
            line->tried_position = line->position;
            line->position = 0;
        }
        line->saving_count = 0;
        if (line->is_provisional || (line->sameness == NULL && line->count == line->saved_count)) {
            remove_line(a, line);
        }
    }
    pthread_mutex_unlock(&a->lock);
}

void audit_expire(struct audit *a, int64_t unix_ms)
{
    pthread_mutex_lock(&a->lock);
    for (struct line *line = a->first, *next; line != NULL; line = next) {
        next = line->next;
        if (line->count == line->saved_count &&
            (line->sameness == NULL || !takes_repeat(line, unix_ms))) {
            remove_line(a, line);
        }
    }
    pthread_mutex_unlock(&a->lock);
}

void audit_take_journaled(struct audit *a, struct buffer *lines)
{
    pthread_mutex_lock(&a->lock);
    *lines = a->journaled;
    a->journaled = (struct buffer){0};
    pthread_mutex_unlock(&a->lock);
}

json_t *audit_unsaved(struct audit *a, int64_t *seq, int64_t *saved_seq)
{
    json_t *copies = json_array();
    pthread_mutex_lock(&a->lock);
    for (struct line *line = a->first; line != NULL; line = line->next) {
        if (line->count != line->saved_count) {
            json_array_append_new(copies, json_deep_copy(up_to_date(line)));
        }
    }
    *seq = a->seq;
    *saved_seq = a->saved.seq;
    pthread_mutex_unlock(&a->lock);
    return copies;
}

int64_t audit_saved_seq(struct audit *a)
{
    pthread_mutex_lock(&a->lock);
    int64_t seq = a->saved.seq;
    pthread_mutex_unlock(&a->lock);
    return seq;
}
