#include "proxy/queues/lanes/lane_records.h"

enum {
    ORIGIN_BYTES = 128, /* what the origin headers add to a record, at most */
    NUMBER_TEXT_SIZE = 24,
};

struct origin {
    struct record_header headers[3];
    uint8_t texts[3][NUMBER_TEXT_SIZE];
};

/* snprintf would take as long as all the rest of a delivery. */
static inline struct record_header number_header(const char *name, int64_t value,
                                                 uint8_t text[NUMBER_TEXT_SIZE])
{
    size_t at = NUMBER_TEXT_SIZE;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do {
        text[--at] = (uint8_t)('0' + rest % 10);
    } while ((rest /= 10) > 0);
    if (value < 0) {
        text[--at] = '-';
    }
    return (struct record_header){slice_of(name), {&text[at], NUMBER_TEXT_SIZE - at}};
}

static void describe_origin(struct origin *origin, const struct delivery *delivery, uint32_t index)
{
    const struct record *first = delivery->held.record;
    origin->headers[0] = number_header("holdfast-partition", first->partition, origin->texts[0]);
    origin->headers[1] = number_header("holdfast-offset", first->offset + index, origin->texts[1]);
    origin->headers[2] =
        number_header("holdfast-deliveries", delivery->held.deliveries, origin->texts[2]);
}

/* False if the number would need another digit. */
static bool count_up(uint8_t *digits, size_t count)
{
    while (count > 0 && digits[count - 1] == '9') {
        digits[--count] = '0';
    }
    return count > 0 && ++digits[count - 1] <= '9';
}

/* The headers of a run's records differ only in the offset, which is counted up in place. */
INLINES_ALL static int64_t write_run(struct batch_writer *batch, const struct delivery *delivery,
                                     uint32_t index, struct queue_room room)
{
    const struct record *first = delivery->held.record;
    size_t end_size = batch->out->size + room.bytes;
    struct buffer bytes = {0};
    struct encoded_headers added = {0};
    size_t digit_count = 0;
    size_t digits_at = 0;
    for (; index < delivery->count; index++, room.takes_one = false) {
        size_t size = record_run_size(first, index + 1) - record_run_size(first, index);
        if (batch->out->size + size + ORIGIN_BYTES > end_size && !room.takes_one) {
            break;
        }
        if (added.count == 0 || !count_up(&bytes.data[digits_at], digit_count)) {
            struct origin origin;
            describe_origin(&origin, delivery, index);
            bytes.size = 0;
            digit_count = origin.headers[1].value.size;
            digits_at =
                batch_writer_encode_headers(origin.headers, 2, &bytes).bytes.size - digit_count;
            (void)batch_writer_encode_headers(&origin.headers[2], 1, &bytes);
            added = (struct encoded_headers){buffer_slice(&bytes), COUNT_OF(origin.headers)};
        }
        batch_writer_copy(batch, delivery->offset + index, first, index, added);
    }
    buffer_fini(&bytes);
    return delivery->offset + index;
}

int64_t lane_records_write(struct batch_writer *batch, const struct delivery *delivery,
                           int64_t offset, struct queue_room room)
{
    const struct record *record = delivery->held.record;
    int64_t first = offset > delivery->offset ? offset : delivery->offset;
    if (!batch_writer_reaches(batch, delivery->offset + delivery->count)) {
        return offset;
    }
    if (delivery->count > 1) {
        int64_t end = write_run(batch, delivery, (uint32_t)(first - delivery->offset), room);
        return end > first ? end : offset;
    }
    if (record->size + ORIGIN_BYTES > room.bytes && !room.takes_one) {
        return offset;
    }
    struct origin origin;
    describe_origin(&origin, delivery, 0);
    batch_writer_add(batch, first, record, origin.headers, COUNT_OF(origin.headers));
    return first + 1;
}
