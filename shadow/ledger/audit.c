#include "shadow/ledger/audit.h"

#include <pthread.h>

#include "base/hash.h"
#include "shadow/ledger/field.h"

enum {
    REPEAT_GAP_MS = 60 * 1000,
};

struct line {
    json_t *json;
    enum audit_ring ring;
    int64_t first_ms;
    int64_t last_ms;
    int64_t count;
    int64_t saved_count;
    int64_t saving_count; /* in the save under way; or 0 */
    int64_t position;     /* in its ring, from 1; 0 until it is saved */
    bool is_provisional;
    bool is_replayed;

    char *sameness; /* its text without times and counts, while it takes repeats; else NULL */
    UT_hash_handle hh;
    struct line *next;
};

struct audit {
    pthread_mutex_t lock;
    struct line *first; /* in the order of `seq` */
    struct line **end;
    struct line *by_sameness;
    size_t held[RING_COUNT];
    int64_t seq;
    struct audit_head saved;
    struct audit_head saving;
    struct buffer journaled;
};

struct audit *audit_new(void)
{
    struct audit *a = mem_alloc(sizeof *a);
    pthread_mutex_init(&a->lock, NULL);
    a->end = &a->first;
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

static void remove_line(struct audit *a, struct line **link)
{
    struct line *line = *link;
    *link = line->next;
    a->end = line->next == NULL ? link : a->end;
    a->held[line->ring]--;
    close_to_repeats(a, line);
    json_decref(line->json);
    free(line);
}

void audit_free(struct audit *a)
{
    while (a->first != NULL) {
        remove_line(a, &a->first);
    }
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
    *a->end = line;
    a->end = &line->next;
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
    json_object_update(json, note.line);

    struct line *line = append(a, note.ring, json, note.count);
    line->first_ms = line->last_ms = unix_ms;
    line->is_provisional = note.is_provisional;
    line->sameness = sameness;
    if (sameness != NULL) {
        HASH_ADD_KEYPTR(hh, a->by_sameness, sameness, strlen(sameness), line);
    }
    if (note.is_journaled) {
        char *text = field_encode(json);
        buffer_format(&a->journaled, "%s\n", text);
        free(text);
    }
}

void audit_add(struct audit *a, struct audit_note note, int64_t unix_ms)
{
    /* An operator's own deeds are never counted together. They come no faster than one can type. */
    bool is_deed = note.is_provisional || json_object_get(note.line, "operator") != NULL;
    char *sameness = is_deed ? NULL : field_encode(note.line);
    note.count = note.count > 0 ? note.count : 1;

    pthread_mutex_lock(&a->lock);
    bool is_repeat = !is_deed && count_repeat(a, sameness, note.count, unix_ms);
    if (!is_deed && !is_repeat && a->held[note.ring] >= AUDIT_OPEN_MAX) {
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

void audit_replay(struct audit *a, json_t *line)
{
    int64_t seq = field_number(line, "seq");
    pthread_mutex_lock(&a->lock);
    if (seq > a->saved.seq && seq < INT64_MAX / 2) {
        append(a, RING_PERMITS, json_deep_copy(line), 1)->is_replayed = true;
        a->seq = seq > a->seq ? seq : a->seq;
    }
    pthread_mutex_unlock(&a->lock);
}

void audit_load(struct audit *a, struct audit_head head)
{
    pthread_mutex_lock(&a->lock);
    a->saved = head;
    a->seq = head.seq > a->seq ? head.seq : a->seq;
    for (struct line **link = &a->first; *link != NULL;) {
        struct line *line = *link;
        bool is_stored = field_number(line->json, "seq") <= head.seq;
        if (is_stored && (line->is_replayed || line->position != 0)) {
            remove_line(a, link);
        } else {
            line->position = line->saved_count = 0;
            link = &line->next;
        }
    }
    pthread_mutex_unlock(&a->lock);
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

struct audit_head audit_collect(struct audit *a, struct batch *batch)
{
    uint8_t key[AUDIT_KEY_SIZE];
    pthread_mutex_lock(&a->lock);
    struct audit_head head = a->saved;
    head.seq = a->seq;
    for (struct line *line = a->first; line != NULL; line = line->next) {
        if (line->count == line->saved_count) {
            continue;
        }
        int64_t *end = &head.ends[line->ring];
        if (line->position == 0) {
            line->position = ++*end;
            if (*end > AUDIT_RING_LINES) {
                batch_put(batch, audit_key(line->ring, *end - AUDIT_RING_LINES, key), NULL);
            }
        }
        if (line->position > *end - AUDIT_RING_LINES) {
            batch_put(batch, audit_key(line->ring, line->position, key), up_to_date(line));
        }
        line->saving_count = line->count;
    }
    a->saving = head;
    pthread_mutex_unlock(&a->lock);
    return head;
}

void audit_saved(struct audit *a, bool is_durable)
{
    pthread_mutex_lock(&a->lock);
    a->saved = is_durable ? a->saving : a->saved;
    for (struct line **link = &a->first; *link != NULL;) {
        struct line *line = *link;
        if (is_durable && line->saving_count != 0) {
            line->saved_count = line->saving_count;
        } else if (line->saved_count == 0) {
            line->position = 0;
        }
        line->saving_count = 0;
        if (line->is_provisional || (line->sameness == NULL && line->count == line->saved_count)) {
            remove_line(a, link);
        } else {
            link = &line->next;
        }
    }
    pthread_mutex_unlock(&a->lock);
}

void audit_expire(struct audit *a, int64_t unix_ms)
{
    pthread_mutex_lock(&a->lock);
    for (struct line **link = &a->first; *link != NULL;) {
        struct line *line = *link;
        if (line->count == line->saved_count &&
            (line->sameness == NULL || !takes_repeat(line, unix_ms))) {
            remove_line(a, link);
        } else {
            link = &line->next;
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

json_t *audit_unsaved(struct audit *a, int64_t *seq)
{
    json_t *copies = json_array();
    pthread_mutex_lock(&a->lock);
    for (struct line *line = a->first; line != NULL; line = line->next) {
        if (line->count != line->saved_count) {
            json_array_append_new(copies, json_deep_copy(up_to_date(line)));
        }
    }
    *seq = a->seq;
    pthread_mutex_unlock(&a->lock);
    return copies;
}
