#include "base/wire/mirror_checkpoint.h"

#include "base/wire/reader.h"

bool mirror_checkpoint_decode(struct slice key, struct slice value, struct mirror_checkpoint *m)
{
    struct reader k = reader_of(key, false);
    m->group = reader_string(&k);
    m->topic = reader_string(&k);
    m->partition = reader_int32(&k);

    struct reader v = reader_of(value, false);
    int16_t version = reader_int16(&v);
    m->upstream_offset = reader_int64(&v);
    m->downstream_offset = reader_int64(&v);
    return reader_ok(&k) && reader_ok(&v) && version == 0 && m->partition >= 0 &&
           m->upstream_offset >= 0 && m->downstream_offset >= 0;
}
