#include "proxy/wire/api_versions.h"

#include "proxy/wire/errors.h"

bool api_versions_cut(struct reader *r, struct versions *common, struct buffer *out)
{
    int16_t error_code = reader_int16(r);
    if (error_code == ERROR_UNSUPPORTED_VERSION) {
        r->flexible = false; /* this answer has version 0's layout, whatever was asked */
    }

    struct versions found = {0};
    struct buffer rows = {0};
    struct writer row = {&rows, r->flexible};
    size_t kept = 0;
    for (size_t left = reader_array(r); left > 0 && reader_ok(r); left--) {
        int16_t key = reader_int16(r);
        int16_t oldest = reader_int16(r);
        int16_t newest = reader_int16(r);
        reader_tags(r);

        const struct api *api = api_find(key);
        if (api != NULL && newest > api->max_version) {
            newest = api->max_version;
        }
        if (api != NULL && oldest >= 0 && oldest <= newest) {
            writer_int16(&row, key);
            writer_int16(&row, oldest);
            writer_int16(&row, newest);
            writer_tags(&row);
            found.above_newest[key] = (uint8_t)(newest + 1);
            kept++;
        }
    }

    struct writer w = {out, r->flexible};
    writer_int16(&w, error_code);
    writer_array(&w, kept);
    writer_raw(&w, buffer_slice(&rows));
    writer_raw(&w, r->rest);
    buffer_fini(&rows);
    if (reader_ok(r) && error_code == ERROR_NONE) {
        *common = found;
    }
    return reader_ok(r);
}
