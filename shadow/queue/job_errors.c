/*
 * The text that a worker sent with a record's last failure. It lasts until the record is finished,
 * and goes into its dead letter.
 *
 * Limits  QUEUE_ERROR_BYTES_MAX for one, and `cache_bytes` for all: the oldest then make room.
 */
#include "shadow/queue/table_internal.h"

static struct job_error *find(const struct queue *queue, int32_t partition, int64_t offset)
{
    const int64_t key[] = {partition, offset};
    struct job_error *error = NULL;
    HASH_FIND(hh, queue->errors.by_record, key, sizeof key, error);
    return error;
}

static void forget(struct queue *queue, struct job_error *error)
{
    if (error->is_stored) {
        rows_forget_error(queue, error);
    }
    queue->errors.bytes -= sizeof *error + error->size;
    HASH_REMOVE(queue->errors.by_record, error);
    free(error);
}

void job_errors_forget(struct queue *queue, const struct queue_entry *entry)
{
    struct job_error *error = find(queue, entry->page->partition->index, entry->offset);
    if (error != NULL) {
        forget(queue, error);
    }
}

struct job_error *job_errors_add(struct queue *queue, int32_t partition, int64_t offset,
                                 struct slice text)
{
    struct job_error *error = find(queue, partition, offset);
    if (error != NULL) {
        forget(queue, error);
    }
    while (queue->errors.by_record != NULL &&
           queue->errors.bytes > queue->config.limits.cache_bytes) {
        forget(queue, queue->errors.by_record);
    }
    error = mem_alloc(sizeof *error + text.size);
    error->key[0] = partition;
    error->key[1] = offset;
    error->size = text.size;
    memcpy(error->text, text.data, text.size);
    HASH_ADD(hh, queue->errors.by_record, key, sizeof error->key, error);
    queue->errors.bytes += sizeof *error + error->size;
    return error;
}

void queue_note_error(struct queue *queue, const struct queue_entry *entry, struct slice text)
{
    if (entry->page == NULL || text.size == 0) {
        return;
    }
    size_t size = text.size < QUEUE_ERROR_BYTES_MAX ? text.size : QUEUE_ERROR_BYTES_MAX;
    while (size < text.size && size > QUEUE_ERROR_BYTES_MAX - 3 &&
           (text.data[size] & 0xc0) == 0x80) {
        size--; /* so as not to cut a character */
    }
    job_errors_add(queue, entry->page->partition->index, entry->offset, slice_head(text, size));
    queue->head_is_changed = true;
}

struct slice queue_error_of(const struct queue *queue, const struct queue_entry *entry)
{
    const struct job_error *error =
        entry->page != NULL ? find(queue, entry->page->partition->index, entry->offset) : NULL;
    return error != NULL ? (struct slice){error->text, error->size} : SLICE_NULL;
}

void job_errors_clear(struct queue *queue)
{
    while (queue->errors.by_record != NULL) {
        queue->errors.by_record->is_stored = false;
        forget(queue, queue->errors.by_record);
    }
}
