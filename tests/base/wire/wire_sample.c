#include "tests/base/wire/wire_sample.h"

struct wire_sample wire_sample_of(enum api_key key, int16_t version, uint64_t seed,
                                  struct buffer *out)
{
    return (struct wire_sample){{seed}, api_writer(key, version, out), version, true};
}

static void write_noise(struct wire_sample *s, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        writer_int8(&s->w, (int8_t)prng_next(&s->prng));
    }
}

/* Some are long enough to need a second byte for a compact length. */
static struct slice some_text(struct wire_sample *s)
{
    static const uint8_t text[200] = "some text";
    size_t bound = prng_below(&s->prng, 8) == 0 ? sizeof text : 10;
    return (struct slice){text, prng_below(&s->prng, bound)};
}

static void write_tags(struct wire_sample *s)
{
    if (!s->w.flexible) {
        return;
    }
    uint32_t count = s->unknown_tags ? (uint32_t)prng_below(&s->prng, 3) : 0;
    writer_uvarint(&s->w, count);
    for (uint32_t i = 0; i < count; i++) {
        struct slice value = some_text(s);
        writer_uvarint(&s->w, 127 + i);
        writer_uvarint(&s->w, (uint32_t)value.size);
        writer_raw(&s->w, value);
    }
}

static void write_field(struct wire_sample *s, char kind)
{
    size_t choice = prng_below(&s->prng, 4);
    switch (kind) {
    case 'u':
        write_noise(s, sizeof(struct uuid));
        break;
    case 'b':
        writer_bool(&s->w, choice < 2);
        break;
    case 's':
    case 'n':
        writer_nullable_string(&s->w, kind == 'n' && choice < 2 ? SLICE_NULL : some_text(s));
        break;
    case 'r':
        writer_bytes(&s->w, some_text(s));
        break;
    case 'l':
        writer_array(&s->w, choice);
        write_noise(s, choice * sizeof(int32_t));
        break;
    case 't':
        write_tags(s);
        break;
    default:
        CHECK(kind >= '1' && kind <= '8');
        write_noise(s, (size_t)(kind - '0'));
    }
}

static bool take_versions(const char **layout, int16_t version)
{
    if (**layout != '@') {
        return true;
    }
    char *end = NULL;
    long first = strtol(*layout + 1, &end, 10);
    long last = *end == '-' ? strtol(end + 1, &end, 10) : INT16_MAX;
    *layout = end;
    return version >= first && version <= last;
}

/* Returns what follows the structure. With `wanted` false it only finds that. */
static const char *write_structure(struct wire_sample *s, const char *layout, bool wanted)
{
    for (;;) {
        layout += strspn(layout, " ");
        char kind = *layout++;
        if (kind == '\0' || kind == ']') {
            return layout;
        }
        bool present = take_versions(&layout, s->version) && wanted;
        if (kind != '[') {
            if (present) {
                write_field(s, kind);
            }
            continue;
        }
        if (present) {
            size_t count = prng_below(&s->prng, 3);
            writer_array(&s->w, count);
            for (size_t i = 0; i < count; i++) {
                write_structure(s, layout, true);
                write_tags(s);
            }
        }
        layout = write_structure(s, layout, false);
    }
}

void wire_sample_write(struct wire_sample *s, const char *layout)
{
    write_structure(s, layout, true);
}
