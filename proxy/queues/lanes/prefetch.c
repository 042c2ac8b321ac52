#include "proxy/queues/lanes/prefetch.h"

#include <math.h>

#include "base/bounds.h"

enum {
    PREFETCH_MIN = 2, /* one to work on, and one that is on its way */
    SPAN_MS_MIN = 20,
    GAP_MS_MIN = 250,
    USUAL_GAP_MS = 5000, /* auto.commit.interval.ms */

    /* Some clients start their commit timer before they join, so the first probe comes early. */
    FIRST_PROBE_MS = 4300,
    PROBE_LEAD_MS = 100,
    PROBE_GAP_MS_MIN = 500,   /* more frequent commits show the worker's speed by themselves */
    PROBE_AGE_MS_MAX = 35000, /* records that took longer were not just waiting for a commit */
};

void prefetch_init(struct prefetch *prefetch, size_t fixed, uint64_t now_ms)
{
    *prefetch = (struct prefetch){
        .fixed = fixed,
        .size = PREFETCH_MIN,
        .probe_ms = now_ms + FIRST_PROBE_MS,
        .commit_ms = now_ms,
    };
}

size_t prefetch_limit(const struct prefetch *prefetch, uint64_t now_ms)
{
    if (prefetch->fixed > 0) {
        return prefetch->fixed;
    }
    if (now_ms < prefetch->probe_ms) {
        return prefetch->size;
    }
    return smaller(larger(prefetch->size + prefetch->size / 2, PREFETCH_PROBE_MIN), PREFETCH_MAX);
}

/* One record is left out, because some clients commit the one that is still running. */
static double rate_per_ms(uint64_t acknowledged, uint64_t sent_ms, uint64_t now_ms)
{
    return (double)(acknowledged - 1) / (double)larger(now_ms - sent_ms, SPAN_MS_MIN);
}

static uint64_t next_probe_ms(const struct prefetch *prefetch, uint64_t age_ms, uint64_t now_ms)
{
    uint64_t gap_ms = now_ms - prefetch->commit_ms;
    if (gap_ms <= PROBE_GAP_MS_MIN || age_ms > PROBE_AGE_MS_MAX) {
        return PREFETCH_NO_PROBE;
    }
    /* A gap after idleness spans several intervals, and the first starts only at the join. So the
     * usual interval is assumed, unless the records have waited far longer or the gap is shorter.
     */
    uint64_t interval_ms = age_ms > USUAL_GAP_MS + USUAL_GAP_MS / 2 ? age_ms : USUAL_GAP_MS;
    if (prefetch->commits > 0 || gap_ms < FIRST_PROBE_MS) {
        interval_ms = smaller(interval_ms, gap_ms);
    }
    return now_ms + interval_ms - PROBE_LEAD_MS;
}

void prefetch_commit(struct prefetch *prefetch, const struct prefetch_sent *sent, size_t sent_count,
                     bool is_empty, uint64_t now_ms)
{
    if (sent_count == 0) {
        return;
    }
    prefetch->marks[prefetch->commits % PREFETCH_MARKS] =
        (struct prefetch_mark){sent[0].sent_ms, prefetch->acknowledged};

    double rate = 0;
    size_t count = 0;
    for (size_t i = sent_count; i-- > 0;) {
        count += sent[i].records;
        rate = fmax(rate, rate_per_ms(count, sent[i].sent_ms, now_ms));
    }
    prefetch->acknowledged += count;
    for (size_t i = 0; i < smaller(prefetch->commits + 1, PREFETCH_MARKS); i++) {
        const struct prefetch_mark *mark = &prefetch->marks[i];
        rate = fmax(rate, rate_per_ms(prefetch->acknowledged - mark->settled_before, mark->sent_ms,
                                      now_ms));
    }
    uint64_t gap_ms = smaller(larger(now_ms - prefetch->commit_ms, GAP_MS_MIN), USUAL_GAP_MS);
    prefetch->size =
        (size_t)fmin(fmax(ceil(2 * rate * (double)gap_ms), PREFETCH_MIN), PREFETCH_MAX);
    uint64_t since_ms = larger(sent[0].sent_ms, prefetch->commit_ms);
    if ((now_ms - since_ms) / count > PROBE_AGE_MS_MAX) {
        prefetch->size = 1;
    }

    prefetch->probe_ms =
        is_empty ? next_probe_ms(prefetch, now_ms - sent[0].sent_ms, now_ms) : PREFETCH_NO_PROBE;
    prefetch->commit_ms = now_ms;
    prefetch->commits++;
}
