#include "proxy/relay/broker_map_file.h"

#include <unistd.h>

#include "base/file.h"

enum {
    FILE_BYTES_MAX = 2 * 1024 * 1024,
    LINES_MAX = 8192
};

static const char first_line[] = "holdfast brokers 1";

static char *path_of(const struct settings *settings)
{
    return mem_format("%s/brokers", settings->state_dir);
}

static void write_bootstrap(const struct settings *settings, struct buffer *out)
{
    buffer_format(out, "bootstrap");
    for (size_t i = 0; i < settings->upstream.bootstrap_count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        buffer_format(out, " %s", address_format(&settings->upstream.bootstrap[i], text));
    }
}

bool broker_map_file_save(const struct settings *settings,
                          const struct cluster_monitor_broker *brokers, size_t count,
                          struct failure *failure)
{
    struct buffer out = {0};
    buffer_format(&out, "%s\n", first_line);
    write_bootstrap(settings, &out);
    buffer_append_byte(&out, '\n');
    for (size_t i = 0; i < count; i++) {
        char text[ADDRESS_TEXT_SIZE];
        buffer_format(&out, "%d %s\n", brokers[i].node_id,
                      address_format(&brokers[i].address, text));
    }
    char *path = path_of(settings);
    bool saved = file_replace(path, buffer_slice(&out), failure);
    free(path);
    buffer_fini(&out);
    return saved;
}

static bool decode_broker(struct slice line, struct arena *arena,
                          struct cluster_monitor_broker *broker, struct failure *failure)
{
    int64_t node_id = 0;
    if (!slice_to_int64(slice_split(&line, ' '), &node_id) || node_id < 0 || node_id > INT32_MAX) {
        return failure_set(failure, "a line does not start with a node id");
    }
    broker->node_id = (int32_t)node_id;
    return address_parse(&broker->address, arena_string(arena, line), false, failure);
}

bool broker_map_file_decode(const struct settings *settings, struct slice text, struct arena *arena,
                            struct cluster_monitor_broker **brokers, size_t *count,
                            struct failure *failure)
{
    *count = 0;
    if (!slice_ends_with(text, slice_of("\n"))) { /* a port that is cut short is still a port */
        return failure_set(failure, "it is damaged: it is empty or cut short");
    }
    if (!slice_is(slice_split(&text, '\n'), first_line)) {
        return failure_set(failure, "it is damaged, or a newer holdfast wrote it");
    }
    struct buffer bootstrap = {0};
    write_bootstrap(settings, &bootstrap);
    bool is_ours = slice_equal(slice_split(&text, '\n'), buffer_slice(&bootstrap));
    buffer_fini(&bootstrap);

    size_t lines = 0;
    for (struct slice rest = text; is_ours && rest.size > 0; lines++) {
        (void)slice_split(&rest, '\n');
    }
    if (lines > LINES_MAX) {
        return failure_set(failure, "it has more than %d lines", LINES_MAX);
    }
    *brokers = arena_array(arena, lines, sizeof **brokers);
    for (; *count < lines; ++*count) {
        if (!decode_broker(slice_split(&text, '\n'), arena, &(*brokers)[*count], failure)) {
            return false;
        }
    }
    return true;
}

bool broker_map_file_load(const struct settings *settings, struct arena *arena,
                          struct cluster_monitor_broker **brokers, size_t *count,
                          struct failure *failure)
{
    *count = 0;
    char *path = path_of(settings);
    struct buffer text = {0};
    bool loaded =
        access(path, F_OK) != 0 ||
        (file_read(path, FILE_BYTES_MAX, &text, failure) &&
         broker_map_file_decode(settings, buffer_slice(&text), arena, brokers, count, failure));
    buffer_fini(&text);
    free(path);
    return loaded;
}
