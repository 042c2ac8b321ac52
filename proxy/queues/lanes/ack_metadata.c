#include "proxy/queues/lanes/ack_metadata.h"

#include <stdlib.h>
#include <strings.h>

#define PREFIX "holdfast:"
#define ERROR_MARK "error="

static const char *const verb_names[] = {
    [QUEUE_ACCEPT] = "accept",
    [QUEUE_RELEASE] = "release",
    [QUEUE_REJECT] = "reject",
    [QUEUE_RENEW] = "renew",
};

static bool read_verb(struct slice name, enum queue_ack_type *ack_type)
{
    for (size_t i = 0; i < COUNT_OF(verb_names); i++) {
        if (slice_is(slice_trim(name), verb_names[i])) {
            *ack_type = (enum queue_ack_type)i;
            return true;
        }
    }
    return false;
}

static bool read_clause(struct slice clause, struct ack_metadata *acks)
{
    enum queue_ack_type ack_type = QUEUE_ACCEPT;
    if (!read_verb(slice_split(&clause, '='), &ack_type) || clause.data == NULL) {
        return false;
    }
    while (clause.data != NULL) {
        int64_t offset = 0;
        if (acks->count == ACK_METADATA_LISTED_MAX ||
            !slice_to_int64(slice_trim(slice_split(&clause, ',')), &offset)) {
            return false;
        }
        acks->listed[acks->count++] = (struct listed_verb){offset, ack_type};
    }
    return true;
}

static int by_offset(const void *left, const void *right)
{
    const struct listed_verb *a = left;
    const struct listed_verb *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool read_list(struct slice text, struct ack_metadata *acks)
{
    while (text.data != NULL) {
        if (!read_clause(slice_split(&text, ';'), acks)) {
            return false;
        }
    }
    qsort(acks->listed, acks->count, sizeof *acks->listed, by_offset);
    for (size_t i = 1; i < acks->count; i++) {
        if (acks->listed[i].offset == acks->listed[i - 1].offset) {
            return false;
        }
    }
    return true;
}

/* Cuts the clause "error=" off the text, and returns all that follows it. */
static struct slice take_error(struct slice *text)
{
    struct slice rest = *text;
    for (slice_split(&rest, ';'); rest.data != NULL; slice_split(&rest, ';')) {
        struct slice clause = slice_trim(rest);
        if (slice_starts_with(clause, slice_of(ERROR_MARK))) {
            text->size -= rest.size + 1;
            return slice_skip(clause, strlen(ERROR_MARK));
        }
    }
    return SLICE_NULL;
}

void ack_metadata_parse(struct slice metadata, struct ack_metadata *acks)
{
    const size_t prefix_size = strlen(PREFIX);
    struct slice text = slice_trim(metadata); /* librdkafka's bindings send a NUL too */
    acks->last = QUEUE_ACCEPT;
    acks->error = SLICE_NULL;
    acks->count = 0;
    if (text.size < prefix_size || strncasecmp((const char *)text.data, PREFIX, prefix_size) != 0) {
        acks->form = ACK_METADATA_NONE;
        return;
    }
    acks->form = ACK_METADATA_MALFORMED;
    if (!slice_starts_with(text, slice_of(PREFIX))) {
        return;
    }
    text = slice_skip(text, prefix_size);
    acks->error = take_error(&text);
    if (read_verb(text, &acks->last)) {
        acks->form = ACK_METADATA_LAST;
    } else if (read_list(text, acks)) {
        acks->form = ACK_METADATA_LISTED;
    }
}
