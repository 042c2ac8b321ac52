#include "base/net/iobuf.h"

#include "base/mem.h"

enum {
    SPARE_BYTES_MAX = 64 * 1024
};

void iobuf_fini(struct iobuf *b, struct budget *budget)
{
    if (b->data != NULL) {
        budget_refund(budget, b->capacity);
        free(iobuf_move(b).data);
    }
}

struct iobuf iobuf_take_buffer(struct buffer *bytes, struct budget *budget)
{
    CHECK(bytes->size > 0);
    struct iobuf taken = {bytes->data, 0, bytes->size, bytes->capacity};
    budget_charge(budget, taken.capacity);
    *bytes = (struct buffer){0};
    return taken;
}

void iobuf_resize(struct iobuf *b, struct budget *budget, size_t size)
{
    size_t held = iobuf_size(b);
    CHECK(size >= held && size > 0);
    if (b->start > 0) {
        memmove(b->data, b->data + b->start, held);
    }
    budget_charge(budget, size);
    budget_refund(budget, b->capacity);
    *b = (struct iobuf){mem_resize(b->data, size, 1), 0, held, size};
}

void iobuf_append(struct iobuf *b, struct budget *budget, struct slice bytes)
{
    if (bytes.size == 0) {
        return;
    }
    if (bytes.size > b->capacity - b->end) {
        size_t held = iobuf_size(b);
        size_t spare = held < SPARE_BYTES_MAX ? held : SPARE_BYTES_MAX;
        iobuf_resize(b, budget, held + bytes.size + spare);
    }
    memcpy(b->data + b->end, bytes.data, bytes.size);
    b->end += bytes.size;
}

void iobuf_consume(struct iobuf *b, struct budget *budget, size_t size)
{
    CHECK(size <= iobuf_size(b));
    b->start += size;
    if (b->start == b->end) {
        iobuf_fini(b, budget);
    }
}
