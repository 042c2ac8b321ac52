/* The YAML reader and every option row. What they accept must keep the settings' invariants. */
#include "tests/proxy/cli/loading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *const environment[] = {"HOME=/h", "A=1", "HOLDFAST_PORTS_7=7", NULL};
    static const struct property upstream = {"upstream", "k:1"};
    /* Half of the inputs need not find the one required key. */
    struct loading l = {.environment = environment, .flags = &upstream, .flag_count = size % 2};
    if (loading_read(&l, (struct slice){data, size})) {
        const struct settings *s = l.settings;
        CHECK(s->upstream.bootstrap_count > 0 && s->upstream.bootstrap[0].port != 0);
        CHECK(s->advertise.port != 0 && !address_is_wildcard(&s->advertise));
        CHECK(s->admin.port != 0 && s->admin.port != s->listen.port);
        CHECK(s->state_dir != NULL && s->threads > 0);
        CHECK(s->limits.memory_bytes >= 2 * s->limits.frame_bytes);
        for (size_t i = 0; i < s->queues.rule_count; i++) {
            CHECK(s->queues.rules[i].group != NULL && s->queues.rules[i].lease_ms > 0);
        }
    }
    loading_fini(&l);
    return 0;
}
