#include "shadow/runner/start_position.h"

#include <ctype.h>
#include <strings.h>

#include "shadow/runner/commands.h"

#define BY_DURATION "by_duration:"

enum {
    DAY_MS = 24 * 3600 * 1000,
    DURATION_DIGITS_MAX = 10, /* in each part, so that the sum cannot overflow */
};

/* The choice. */

static bool take_letter(struct slice *text, int letter)
{
    bool is_next = text->size > 0 && toupper(text->data[0]) == letter;
    *text = slice_skip(*text, is_next);
    return is_next;
}

/* Takes a number with that unit, if one comes next. */
static bool take_part(struct slice *text, int unit, uint64_t unit_ms, uint64_t *ms)
{
    struct slice rest = *text;
    (void)take_letter(&rest, '+');
    uint64_t whole = 0;
    size_t digits = 0;
    for (; rest.size > 0 && isdigit(rest.data[0]) && digits < DURATION_DIGITS_MAX; digits++) {
        whole = 10 * whole + (uint64_t)(rest.data[0] - '0');
        rest = slice_skip(rest, 1);
    }
    uint64_t part_ms = whole * unit_ms;
    if (unit == 'S' && (take_letter(&rest, '.') || take_letter(&rest, ','))) {
        for (uint64_t digit_ms = 100; rest.size > 0 && isdigit(rest.data[0]); digit_ms /= 10) {
            part_ms += digit_ms * (uint64_t)(rest.data[0] - '0');
            rest = slice_skip(rest, 1);
        }
    }
    if (digits == 0 || !take_letter(&rest, unit)) {
        return false;
    }
    *text = rest;
    *ms += part_ms;
    return true;
}

bool start_parse_duration(struct slice text, uint64_t *ms)
{
    *ms = 0;
    (void)take_letter(&text, '+');
    if (!take_letter(&text, 'P')) {
        return false;
    }
    bool ok = take_part(&text, 'D', DAY_MS, ms);
    if (take_letter(&text, 'T')) {
        ok = take_part(&text, 'H', UINT64_C(3600) * 1000, ms);
        ok |= take_part(&text, 'M', UINT64_C(60) * 1000, ms);
        ok |= take_part(&text, 'S', 1000, ms);
    }
    return ok && text.size == 0;
}

/* The broker has checked the value. One that is not understood here passes over nothing. */
static struct queue_start parse_share_reset(const char *text)
{
    struct queue_start start = {.kind = QUEUE_START_EARLIEST};
    if (strcasecmp(text, "latest") == 0) {
        start.kind = QUEUE_START_LATEST;
    } else if (strncasecmp(text, BY_DURATION, strlen(BY_DURATION)) == 0 &&
               start_parse_duration(slice_of(text + strlen(BY_DURATION)), &start.ago_ms)) {
        start.kind = QUEUE_START_AGO;
    }
    return start;
}

static struct start_survey chosen(struct queue_start choice, const char *source, bool is_binding)
{
    return (struct start_survey){choice, source, .is_binding = is_binding};
}

struct start_survey start_survey_of_known_queue(void)
{
    return chosen((struct queue_start){.kind = QUEUE_START_EARLIEST}, NULL, true);
}

static struct start_survey choose(struct queue_instance *s)
{
    struct queue_start setting = queue_instance_config(s).rule.start;
    bool is_share = s->handles.share_count > 0;
    const char *share_reset = is_share ? group_config_get(s, "share.auto.offset.reset") : NULL;
    if (s->start.has_run) {
        return start_survey_of_known_queue();
    }
    if (setting.kind != QUEUE_START_UNSET) {
        return chosen(setting, "the setting start", true);
    }
    if (is_share && !s->group_config.is_known) {
        return chosen(setting, NULL, true);
    }
    if (share_reset != NULL) {
        return chosen(parse_share_reset(share_reset), "the group's share.auto.offset.reset", true);
    }
    if (s->start.by_worker.kind != QUEUE_START_UNSET || !is_share) {
        return chosen(s->start.by_worker, "the worker's auto.offset.reset", false);
    }
    return chosen((struct queue_start){.kind = QUEUE_START_LATEST}, "a share group's default",
                  false);
}

bool start_is_awaited(struct queue_instance *s)
{
    return s->start.lacks_choice && s->handles.all != NULL &&
           choose(s).choice.kind == QUEUE_START_UNSET;
}

struct start_survey start_survey_plan(struct queue_instance *s)
{
    struct start_survey survey = choose(s);
    survey.unix_ms = s->runner->time.unix_ms;
    return survey;
}

/* The survey. */

static int64_t time_of(const struct start_survey *survey)
{
    int64_t time_ms = survey->choice.kind == QUEUE_START_TIME
                          ? survey->choice.unix_ms
                          : survey->unix_ms - (int64_t)survey->choice.ago_ms;
    return time_ms > 0 ? time_ms : 0;
}

/* Kafka does not say when a topic was made. It is young and whole if each partition that has had a
 * record still has its first, and that is of the last day. */
static bool ask_age(struct start_survey *survey, struct job *job, const struct topic_view *topic)
{
    size_t count = topic->partition_count;
    const int64_t *recent = job_list_offsets(job, topic, count, survey->unix_ms - DAY_MS);
    bool has_old = false;
    bool has_records = false;
    for (size_t i = 0; recent != NULL && i < count; i++) {
        has_records |= survey->ends[i] > 0;
        has_old |= survey->ends[i] > 0 && recent[i] != 0;
    }
    survey->is_young = has_records && !has_old;
    return recent != NULL;
}

static bool ask(struct start_survey *survey, struct job *job, const struct topic_view *topic,
                const struct group_offset *committed)
{
    size_t count = topic->partition_count;
    if ((survey->log_starts = job_list_offsets(job, topic, count, QUEUE_ADMIN_START)) == NULL ||
        (survey->ends = job_list_offsets(job, topic, count, OFFSETS_STABLE_END)) == NULL ||
        (!survey->is_binding && !ask_age(survey, job, topic))) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (committed[i].offset >= 0) {
            survey->log_starts[i] = survey->ends[i] = 0; /* so that nothing is passed over */
        } else if ((survey->log_starts[i] < 0 || survey->ends[i] < 0) && !survey->is_young) {
            return failure_set(&job->failure,
                               "cannot tell where to start: partition %zu of %s has no leader", i,
                               topic->name);
        }
    }
    bool is_by_time =
        survey->choice.kind == QUEUE_START_TIME || survey->choice.kind == QUEUE_START_AGO;
    return !is_by_time ||
           (survey->at_time = job_list_offsets(job, topic, count, time_of(survey))) != NULL;
}

void start_survey_ask(struct start_survey *survey, struct job *job, const struct topic_view *topic,
                      const struct group_offset *committed)
{
    bool is_needed = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        is_needed |= committed[i].offset < 0 && survey->choice.kind != QUEUE_START_EARLIEST;
    }
    if (is_needed && !ask(survey, job, topic, committed)) {
        survey->has_failed = true;
        survey->error_kind = job->error_kind;
        survey->failure = job->failure;
    }
}

/* What was written since the first look was written for the queue, and so was a topic or a
 * partition that was made since. */
static void keep_first_look(struct start_survey *survey, struct queue_instance *s,
                            const struct topic_view *topic)
{
    if (s->start.ends == NULL) {
        s->start.topic_id = topic->id;
        s->start.end_count = topic->partition_count;
        s->start.ends = mem_array(topic->partition_count, sizeof *s->start.ends);
        memcpy(s->start.ends, survey->ends, topic->partition_count * sizeof *survey->ends);
    }
    bool is_same_log = uuid_equal(s->start.topic_id, topic->id);
    for (size_t i = 0; i < topic->partition_count; i++) {
        int64_t first_end = is_same_log && i < s->start.end_count ? s->start.ends[i] : 0;
        survey->ends[i] = first_end < survey->ends[i] ? first_end : survey->ends[i];
    }
}

bool start_survey_conclude(struct start_survey *survey, struct queue_instance *s,
                           const struct topic_view *topic)
{
    if (survey->has_failed || survey->ends == NULL) {
        return !survey->has_failed;
    }
    keep_first_look(survey, s, topic);
    bool has_history = false;
    for (size_t i = 0; i < topic->partition_count; i++) {
        has_history |= survey->ends[i] > survey->log_starts[i];
    }
    if (!has_history || survey->is_young) {
        survey->choice.kind = QUEUE_START_EARLIEST;
    }
    return survey->choice.kind != QUEUE_START_UNSET;
}

/* An operator's reset makes the queue too, and counts for itself what it passes over. */
static bool is_being_reset(const struct queue_instance *s, size_t partition)
{
    const struct queue_command *cmd = s->commands;
    return cmd != NULL && cmd->kind == QUEUE_COMMAND_SEEK && partition < cmd->target_count &&
           cmd->targets[partition] >= 0;
}

/* QUEUE_NO_OFFSET if the partition is to pass over nothing. */
static int64_t target_of(const struct start_survey *survey, size_t partition)
{
    if (survey->ends == NULL || survey->choice.kind == QUEUE_START_EARLIEST) {
        return QUEUE_NO_OFFSET;
    }
    int64_t target = survey->ends[partition];
    int64_t at_time = survey->at_time != NULL ? survey->at_time[partition] : -1;
    target = at_time >= 0 && at_time < target ? at_time : target;
    return target > survey->log_starts[partition] ? target : QUEUE_NO_OFFSET;
}

uint64_t start_survey_apply(const struct start_survey *survey, const struct queue_instance *s,
                            struct queue *queue, const struct queue_position *starts, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t target = is_being_reset(s, i) ? QUEUE_NO_OFFSET : target_of(survey, i);
        if (target == QUEUE_NO_OFFSET) {
            queue_add_partition(queue, starts[i].fetch_offset, starts[i].leader_epoch);
        } else {
            queue_add_partition(queue, survey->log_starts[i], QUEUE_NO_EPOCH);
            queue_seek(queue, (int32_t)i, target);
        }
    }
    return queue_stats(queue).totals[QUEUE_TOTAL_SKIPPED];
}

enum runner_start runner_start_state(const struct runner_queue *queue)
{
    struct queue_instance *s = handles_instance(queue);
    if (start_is_awaited(s)) {
        return RUNNER_START_ASK;
    }
    bool is_settled = s->is_stored || s->start.is_settled || s->down.is_refused ||
                      s->start.by_worker.kind != QUEUE_START_UNSET;
    return is_settled ? RUNNER_START_SETTLED : RUNNER_START_UNKNOWN;
}

void runner_choose_start(struct runner_queue *queue, struct queue_start start)
{
    struct queue_instance *s = handles_instance(queue);
    if (!s->is_stored && s->start.by_worker.kind == QUEUE_START_UNSET) {
        s->start.by_worker = start;
        queue_instance_schedule(s);
    }
}

void start_forget(struct queue_instance *s)
{
    free(s->start.ends);
    memset(&s->start, 0, sizeof s->start);
}
