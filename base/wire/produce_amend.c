#include "base/wire/produce_amend.h"

#include "base/wire/errors.h"

struct amendment {
    struct reader *reader;
    struct writer writer;
    int16_t version;
    struct slice uncopied;
    produce_amend_fn *amend;
    void *context;
    bool has_changed;
};

static void write_failure(struct writer *w, int16_t version, const struct produce_outcome *outcome)
{
    writer_int32(w, outcome->partition);
    writer_int16(w, outcome->error_code);
    writer_int64(w, -1); /* BaseOffset */
    if (version >= 2) {
        writer_int64(w, -1); /* LogAppendTimeMs */
    }
    if (version >= 5) {
        writer_int64(w, -1); /* LogStartOffset */
    }
    if (version >= 8) {
        writer_array(w, 0); /* RecordErrors */
        writer_nullable_string(w, outcome->error_message);
    }
    writer_tags(w);
}

static void visit(void *context, const struct produce_outcome *outcome)
{
    struct amendment *a = context;
    struct produce_outcome changed = *outcome;
    if (outcome->error_code == ERROR_NONE || !a->amend(a->context, &changed)) {
        return;
    }
    struct slice read = reader_since(a->reader, a->uncopied);
    writer_raw(&a->writer, slice_head(read, read.size - outcome->wire_bytes));
    write_failure(&a->writer, a->version, &changed);
    a->uncopied = a->reader->rest;
    a->has_changed = true;
}

bool produce_response_amend(struct reader *r, int16_t version, produce_amend_fn *amend,
                            void *context, struct buffer *out)
{
    struct amendment a = {
        .reader = r,
        .writer = api_writer(API_PRODUCE, version, out),
        .version = version,
        .uncopied = r->rest,
        .amend = amend,
        .context = context,
    };
    if (!produce_response_scan(r, version, visit, &a) || !a.has_changed) {
        return false;
    }
    writer_raw(&a.writer, a.uncopied);
    return true;
}
